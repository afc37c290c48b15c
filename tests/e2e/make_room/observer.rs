//! Replays the pod events of a run, and lists each breach of the rules for evictions.
//!
//! It is a second statement of those rules, from their description, and must never use the product's code or output.
//! It knows only what the seeded clusters hold: CPU is all that is scarce, and every PersistentVolume is local.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::mix::{Mix, NEW_AGENT, Workload};
use crate::support::api::key;
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, pod};
use crate::support::pod_status::{condition, is_ready};
use crate::support::pod_watch::{Change, PodEvent, daemonset_of};
use crate::support::rollout::is_unschedulable;
use crate::support::wait::wait_for;

/// What the run was given.
pub struct Terms<'a> {
    pub mix: &'a Mix,
    pub flags: &'a [&'a str],
    pub has_autoscaler: bool,
    pub max_evictions: usize,
}

/// Pods are named by their UIDs, since a StatefulSet's replacement has its victim's name.
pub struct Observer<'a> {
    terms: Terms<'a>,
    pods: BTreeMap<String, Arc<Value>>,
    created_with_node: BTreeSet<String>,
    replacements: BTreeSet<String>,
    /// The replacements that have been unschedulable.
    have_waited: BTreeSet<String>,
    has_got_new_node: bool,
    pub victims: Vec<Arc<Value>>,
    pub breaches: BTreeSet<String>,
}

/// All pod events up to now. A pod that no scheduler takes shows when the watch has caught up.
pub fn events_so_far(cluster: &Cluster, marker: &str) -> Vec<PodEvent> {
    let marker = format!("agents/{marker}");
    cluster.add([pod(&marker, "", "").with_pod_spec("/schedulerName", "none")]);
    wait_for("the watch to catch up", || {
        let mut events = cluster.kubelet.watch.events(0);
        events.truncate(events.iter().position(|event| key(&event.pod) == marker)?);
        Some(events)
    })
}

fn uid(pod: &Value) -> String {
    pod["metadata"]["uid"].to_string()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn bound_to(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

fn is_ending(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

fn is_serving(pod: &Value) -> bool {
    is_ready(pod) && !is_ending(pod)
}

fn parse_millicores(quantity: &Value) -> u64 {
    let text = quantity.as_str().unwrap_or("0");
    text.strip_suffix('m').map_or_else(|| text.parse::<u64>().unwrap() * 1000, |milli| milli.parse().unwrap())
}

fn millicores(pod: &Value) -> u64 {
    items(&pod["spec"]["containers"])
        .map(|container| parse_millicores(&container["resources"]["requests"]["cpu"]))
        .sum()
}

fn has_claim(pod: &Value) -> bool {
    items(&pod["spec"]["volumes"]).any(|volume| volume["persistentVolumeClaim"].is_object())
}

fn is_stateful(pod: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["kind"] != "ReplicaSet" || has_claim(pod)
}

fn has_local_data(pod: &Value) -> bool {
    let proxy = items(&pod["spec"]["containers"]).filter(|container| container["name"] == "istio-proxy");
    let of_mesh: Vec<_> = proxy.flat_map(|proxy| items(&proxy["volumeMounts"])).map(|mount| &mount["name"]).collect();
    let is_on_disk = |volume: &&Value| volume["emptyDir"].is_object() && volume["emptyDir"]["medium"] != "Memory";
    items(&pod["spec"]["volumes"]).filter(is_on_disk).any(|volume| !of_mesh.contains(&&volume["name"]))
}

impl<'a> Observer<'a> {
    /// `before` are all events up to the run's start.
    pub fn replay(terms: Terms<'a>, before: &[PodEvent], during: &[PodEvent]) -> Self {
        let (pods, created_with_node, replacements, have_waited, victims, breaches) = Default::default();
        let mut observer = Self {
            terms,
            pods,
            created_with_node,
            replacements,
            have_waited,
            has_got_new_node: false,
            victims,
            breaches,
        };
        for event in before {
            observer.record(event);
        }
        for event in during {
            observer.judge(event);
            observer.record(event);
        }
        if observer.victims.len() > observer.terms.max_evictions {
            let (evicted, limit) = (observer.victims.len(), observer.terms.max_evictions);
            observer.breaches.insert(format!("{evicted} pods were evicted, and the limit is {limit}"));
        }
        observer
    }

    fn record(&mut self, PodEvent { change, pod, .. }: &PodEvent) {
        if *change == Change::Added && bound_to(pod).is_some() {
            self.created_with_node.insert(uid(pod));
        }
        if *change == Change::Deleted {
            self.pods.remove(&uid(pod));
        } else {
            self.pods.insert(uid(pod), pod.clone());
        }
    }

    /// `self.pods` is the cluster just before the event.
    fn judge(&mut self, PodEvent { change, pod, .. }: &PodEvent) {
        if condition(pod, "DisruptionTarget").is_some_and(|disruption| disruption["reason"] == "PreemptionByScheduler")
        {
            self.breaches.insert(format!("{} was preempted", key(pod)));
            return;
        }
        if self.workload(pod).is_none() {
            return;
        }
        if *change == Change::Added {
            self.replacements.insert(uid(pod));
        }
        let earlier = self.pods.get(&uid(pod)).filter(|earlier| !is_ending(earlier)).cloned();
        if let Some(victim) = earlier.filter(|_| is_ending(pod) || *change == Change::Deleted) {
            if let Some(why) = self.objection(&victim) {
                self.breaches.insert(format!("{} was evicted, though {why}", key(pod)));
            }
            self.victims.push(victim);
        }

        let is_on_new_node = bound_to(pod).is_some_and(|node| !self.terms.mix.free.contains_key(node));
        self.has_got_new_node |= is_on_new_node && self.have_waited.contains(&uid(pod));
        if is_unschedulable(pod) && self.have_waited.insert(uid(pod)) && !self.has_got_new_node {
            let is_waiting = |other: &&Arc<Value>| self.have_waited.contains(&uid(other)) && is_unschedulable(other);
            if let Some(other) = self.pods.values().find(is_waiting) {
                self.breaches.insert(format!("{} and {} both waited for the first new node", key(other), key(pod)));
            }
        }
    }

    fn workload(&self, pod: &Value) -> Option<&'a Workload> {
        self.terms.mix.workloads.iter().find(|workload| pod["metadata"]["labels"]["app"] == workload.name)
    }

    fn pods_on(&self, node: &str) -> impl Iterator<Item = &Value> {
        self.pods.values().map(|pod| &**pod).filter(move |pod| bound_to(pod) == Some(node) && !is_ending(pod))
    }

    /// The first rule that forbids evicting the pod now, apart from those about where its replacement goes.
    fn objection(&self, pod: &Value) -> Option<&'static str> {
        let workload = self.workload(pod)?;
        let has_flag = |flag: &str| self.terms.flags.contains(&flag);
        let is_sibling = |other: &Value| other["metadata"]["labels"]["app"] == workload.name && uid(other) != uid(pod);
        let stay_ready = self.pods.values().filter(|other| is_sibling(other) && is_serving(other)).count();
        let unavailable = workload.replicas.saturating_sub(stay_ready);
        let allowance = workload.budget.unwrap_or((workload.replicas / 10).max(1));
        let is_last = workload.replicas == 1 || (is_ready(pod) && stay_ready == 0);
        let is_beside_primary = bound_to(pod).is_some_and(|node| self.has_primary(node));
        let is_from_node = |victim: &&Arc<Value>| bound_to(victim) == bound_to(pod);
        let rules = [
            (self.replacements.contains(&uid(pod)) && !has_flag("--follow"), "it replaced an earlier victim"),
            (has_flag("--follow") && self.victims.iter().filter(is_from_node).count() >= 3, "its node has lost three"),
            (is_last && !has_flag("--evict-last-replica"), "it is its workload's last Ready pod"),
            (is_ready(pod) && unavailable > allowance, "too many pods of its workload are unavailable"),
            (
                is_stateful(pod) && workload.budget.is_none() && !has_flag("--evict-stateful"),
                "it is stateful and has no budget",
            ),
            (is_stateful(pod) && unavailable > 1, "another pod of its stateful workload is unavailable"),
            (pod["spec"]["restartPolicy"] != "Always", "it runs once"),
            (has_local_data(pod), "it has local data"),
            (self.created_with_node.contains(&uid(pod)) || has_claim(pod), "it is tied to its node"),
            (has_flag(&format!("--exclude-pods=app={}", workload.name)), "it is excluded"),
            (is_beside_primary, "that takes a cordon on the node of a database's primary"),
        ];
        rules.into_iter().find_map(|(is_broken, why)| is_broken.then_some(why))
    }

    fn has_primary(&self, node: &str) -> bool {
        self.pods_on(node).any(|pod| pod["metadata"]["labels"]["cnpg.io/instanceRole"] == "primary")
    }

    fn has_new_agent(&self, node: &str) -> bool {
        self.pods_on(node).any(|pod| daemonset_of(pod).is_some() && millicores(pod) == NEW_AGENT)
    }

    pub fn check_cordons(&mut self, ever_cordoned: &BTreeSet<String>) {
        for node in ever_cordoned {
            if self.has_primary(node) {
                self.breaches.insert(format!("{node} was cordoned, though it has a database's primary"));
            }
        }
    }

    /// For `pace`, which deletes an agent only where its successor has room.
    pub fn check_no_agent_lost(&mut self) {
        for node in self.terms.mix.free.keys() {
            if !self.pods_on(node).any(|pod| daemonset_of(pod).is_some()) {
                self.breaches.insert(format!("{node} has lost its agent"));
            }
        }
    }

    /// Exit status 0 is for a run after which the agents are bound and the replacements Ready, and for no other.
    pub fn check_exit(&mut self, code: Option<i32>, nodes: &[Value]) {
        let mut open: Vec<_> = nodes.iter().map(key).filter(|node| !self.has_new_agent(node)).collect();
        let replacements = self.pods.values().filter(|pod| self.replacements.contains(&uid(pod)));
        open.extend(replacements.filter(|pod| !is_serving(pod)).map(|pod| key(pod)));
        if self.replacements.len() < self.victims.len() {
            open.push("a replacement that does not exist yet".into());
        }
        if code != Some(if open.is_empty() { 0 } else { 1 }) {
            self.breaches.insert(format!("the exit status is {code:?}, and this is still to do: {open:?}"));
        }
    }

    /// No node that `was_reached` may lack the new agent, if the rules still allow evictions that make room for it.
    pub fn check_coverage(&mut self, nodes: &[Value], was_reached: impl Fn(&str) -> bool) {
        // What each node has left once it has the new agent. It is negative where the agent does not fit.
        let left = |node: &Value| {
            let name = key(node);
            let used: u64 = self.pods_on(&name).filter(|pod| daemonset_of(pod).is_none()).map(millicores).sum();
            parse_millicores(&node["status"]["allocatable"]["cpu"]) as i64 - (used + NEW_AGENT) as i64
        };
        let (covered, uncovered): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| self.has_new_agent(&key(node)));
        let rooms: Vec<_> = covered.into_iter().map(left).collect();
        let mut breaches = Vec::new();
        for node in uncovered.into_iter().filter(|node| was_reached(&key(node))) {
            let Some(victims) = self.way_to_clear(&key(node), -left(node), rooms.clone()) else { continue };
            // A limit of 0 comes from a preview that has missed these victims too.
            let limit = self.terms.max_evictions;
            if limit == 0 || self.victims.len() + victims.len() <= limit {
                breaches.push(format!("{} lacks the agent, though the rules allow evicting {victims:?}", key(node)));
            }
        }
        self.breaches.extend(breaches);
    }

    /// Victims that free `short` millicores if they go one after the other. It is greedy, so it may miss a way.
    fn way_to_clear(&self, node: &str, mut short: i64, mut rooms: Vec<i64>) -> Option<Vec<String>> {
        let is_allowed = |pod: &&Value| self.workload(pod).is_some() && is_ready(pod) && self.objection(pod).is_none();
        let mut candidates: Vec<_> = self.pods_on(node).filter(is_allowed).collect();
        candidates.sort_by_key(|pod| Reverse(millicores(pod)));
        let mut victims = Vec::new();
        for pod in candidates {
            if short <= 0 {
                break;
            }
            let size = millicores(pod) as i64;
            // Without an autoscaler the one replacement that may wait never comes back, so its pod has to go last.
            let may_wait = self.terms.has_autoscaler || (self.have_waited.is_empty() && size >= short);
            match rooms.iter_mut().find(|room| **room >= size) {
                Some(room) => *room -= size,
                // A pod of a higher priority would preempt rather than wait.
                None if may_wait && pod["spec"]["priority"] == 0 => {}
                None => continue,
            }
            short -= size;
            victims.push(key(pod));
        }
        (short <= 0).then_some(victims)
    }
}
