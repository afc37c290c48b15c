//! What the present state cannot tell: how long things have lasted, what started, and what was there before.
//!
//! Two things feed it. [`History::observe`] sees every change as it happens, and each analysis hands back the
//! [`Carried`] state that the next one starts from.

mod health;
mod mirror;
mod starts;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

pub use health::Health;
pub use mirror::Mirror;
pub use starts::{Cause, StartCounts, Starts};

use crate::{
    model::*,
    scheduling::fit::{Incoming, Site},
};

/// A DaemonSet on a node.
pub type Seat = (Uid, Text);

#[derive(Clone, Debug, Default)]
pub struct History {
    /// `None` until the first analysis, which has only the objects' timestamps to go by.
    pub carried: Option<Carried>,
    pub starts: Starts,
    /// Why the kubelet rejected the last pod, until one runs there. The failed pod itself is soon deleted.
    pub rejections: HashMap<Seat, Text>,
    /// How pods that were resized in place had been admitted.
    pub before_resize: HashMap<Uid, Arc<Origin>>,
    /// Pods that the scheduler bound although we saw no room for them.
    pub surprises: HashSet<Uid>,
}

/// State that each analysis rebuilds from the last, so that what has ended is forgotten.
#[derive(Clone, Debug, Default)]
pub struct Carried {
    /// Since when no pod has run there.
    pub uncovered: HashMap<Seat, Time>,
    /// Since when the scheduler's answer for a pod has contradicted ours.
    pub contradicted: HashMap<Uid, Time>,
    /// Since when an alert's condition has held, by the alert's identity.
    pub conditions: HashMap<String, Time>,
    /// Kept while pods are missing, because events expire.
    pub refusals: HashMap<Uid, Refusal>,
    pub rollouts: HashMap<Uid, RolloutMemory>,
    pub pools: BTreeMap<Text, PoolMemory>,
}

#[derive(Clone, Debug)]
pub struct RolloutMemory {
    pub digest: Text,
    pub began: Time,
    pub complete: bool,
}

#[derive(Clone, Debug)]
pub struct PoolMemory {
    pub samples: Vec<Sample>,
    /// Since when the pool has had no node.
    pub empty_since: Option<Time>,
}

/// How we learnt of a change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    /// From a watch: it happened just now.
    Live,
    /// From comparing a new list with what we had: it happened at some time since.
    Late,
}

impl History {
    /// Call before `change` is applied to `cluster`, and not for the first lists.
    pub fn observe(&mut self, cluster: &Cluster, change: &Change, seen: Seen, now: Time) {
        match change {
            Change::Put(Object::Pod(pod)) => {
                let Some(new) = pod.member() else { return };
                let old = cluster.pod(&pod.key).and_then(Pod::member).filter(|old| old.daemon.uid == new.daemon.uid);
                self.starts.pod_put(cluster, old, new, seen, now);
                self.note_status(new);
                if let Some(old) = old {
                    self.note_edit(cluster, old, new, seen);
                }
            }
            Change::Remove(Kind::Pod, key) => {
                let Some(old) = cluster.pod(key).and_then(Pod::member) else { return };
                self.starts.pod_removed(cluster, old, now);
                self.before_resize.remove(&old.daemon.uid);
                self.surprises.remove(&old.daemon.uid);
            }
            Change::Put(Object::Node(node)) => self.starts.node_put(cluster.node(&node.name), node, now),
            Change::Remove(Kind::Node, key) => {
                self.starts.node_removed(&key.name);
                self.rejections.retain(|(_, node), _| *node != key.name);
            }
            Change::Put(Object::DaemonSet(new)) => match cluster.daemonsets.get(&new.key) {
                Some(old) if old.uid == new.uid => {}
                replaced => {
                    replaced.into_iter().for_each(|old| self.forget(old.uid));
                    self.starts.daemonset_created(new.uid, now);
                }
            },
            Change::Remove(Kind::DaemonSet, key) => {
                cluster.daemonsets.get(key).into_iter().for_each(|old| self.forget(old.uid))
            }
            _ => {}
        }
    }

    fn forget(&mut self, daemonset: Uid) {
        self.starts.daemonset_removed(daemonset);
        self.rejections.retain(|(owner, _), _| *owner != daemonset);
    }

    fn note_status(&mut self, Member { pod, daemon }: Member) {
        let seat = (daemon.owner, pod.node.clone());
        if let Some(reason) = rejection(pod) {
            self.rejections.insert(seat, reason.clone());
        } else if pod.phase == Phase::Running {
            self.rejections.remove(&seat);
        }
    }

    fn note_edit(&mut self, cluster: &Cluster, old: Member, new: Member, seen: Seen) {
        if old.daemon.origin.spec != new.daemon.origin.spec && !old.daemon.resized {
            self.before_resize.entry(new.daemon.uid).or_insert_with(|| old.daemon.origin.clone());
        }
        if let Some(node) =
            cluster.node(&new.pod.node).filter(|_| seen == Seen::Live && !old.pod.bound && new.pod.bound)
        {
            let incoming = Incoming::of(new.pod, cluster.minor());
            let fit = Site::new(node, cluster.pods_on(&node.name)).fit(&incoming, &[old.pod]);
            if !fit.succeeds(incoming.request) {
                self.surprises.insert(new.daemon.uid);
            }
        }
    }

    /// Takes over from an analysis.
    pub fn advance(&mut self, cluster: &Cluster, carried: Carried, now: Time) {
        self.carried = Some(carried);
        self.starts.expire(cluster, now);
    }

    /// Takes a time in which we could not see the cluster off every timer.
    pub fn skip(&mut self, blind: Duration) {
        let Some(carried) = &mut self.carried else { return };
        let timers = carried.uncovered.values_mut().chain(carried.contradicted.values_mut());
        timers.chain(carried.conditions.values_mut()).for_each(|since| *since = *since + blind);
    }
}

/// Why the kubelet refused or evicted the pod, if it did.
pub fn rejection(pod: &Pod) -> Option<&Text> {
    match pod.daemon.as_ref()?.trouble.as_deref()? {
        // A node that shuts down fails its pods too, which is no fault.
        Trouble::Failed { reason } if !matches!(&**reason, "" | "Terminated" | "NodeShutdown") => Some(reason),
        _ => None,
    }
}
