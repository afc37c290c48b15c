//! Predicts a DaemonSet's next pod from its template, from what admission did to its latest pods, and from
//! recommendations.

use std::sync::Arc;

use super::{DaemonSetInfo, IndexedNode, Sizer, mutations, siblings};
use crate::{
    history::History,
    kubernetes::{
        admission::{self, Admitted, pod_security},
        scheduler::required_node_features,
    },
    model::*,
};

/// The pod that the DaemonSet's controller would create now, after admission, webhooks and recommendations.
#[derive(Clone)]
pub struct NextPod {
    /// The predicted pod, which has no name or node. If its size depends on the node, this is the largest size, and
    /// [`NextPod::pod_on`] gives the pod for a particular node.
    pub pod: Pod,
    pub spec: Arc<PodSpec>,
    /// The resources after built-in admission alone.
    pub admitted: PodResources,
    pub sizer: Option<Sizer>,
    /// One node of each type, with the pod that such a node gets. Empty if all nodes get the same pod.
    sized: Vec<(Node, Pod)>,
    /// Maps a node's position in the cluster index to a position in `sized`.
    sized_by_node: Vec<usize>,
    /// The things that are not modelled and could affect this pod. Any doubt turns `fits` or `preempts` into `unknown`.
    pub doubts: Vec<String>,
    /// The pod's PriorityClass could not be read, so we do not know whether the pod can preempt.
    pub has_unknown_priority: bool,
    /// Why built-in admission would refuse the pod, for reasons other than its requests and limits.
    pub refusals: Vec<String>,
    /// The message with which the API server refused a dry run. The refusal applies to every node.
    pub dry_run_refusal: Option<Text>,
    /// No pod has been created from this template yet, so earlier refusals were about another template.
    pub is_of_new_template: bool,
    /// `pace` is deleting the outdated pods, so this pod replaces them even under `OnDelete`.
    pub is_paced: bool,
}

/// The API server's answer to creating a pod without storing it.
#[derive(Clone, Debug)]
pub enum DryRun {
    Admitted(Pod),
    Refused(Text),
    /// The dry run says nothing about the pod, for the reason given.
    Inconclusive(String),
}

impl NextPod {
    pub(super) fn of(cluster: &Cluster, history: &History, daemonset: &DaemonSetInfo) -> NextPod {
        let (namespace, template) = (&daemonset.key.namespace, &daemonset.template);
        let created = PodSpec { placement: daemonset.placement.clone(), ..template.spec.clone() };
        let Admitted { mut spec, mut doubts, has_unknown_priority, mut refusals } =
            admission::admit(cluster, daemonset.release, namespace, created);
        let admitted = spec.resources.clone();
        refusals.extend(admission::refusals_of_template(cluster, daemonset.release, namespace, template));
        refusals.extend(refusal_by_pod_security(cluster, daemonset));
        spec.constraints.node_features = required_node_features(template, daemonset.release);

        mutations::repeat_injections(&mut spec, cluster, history, daemonset);
        mutations::repeat_overrides(&mut spec, cluster, history, daemonset);
        doubts.extend(template.unmodelled.iter().map(|feature| feature.to_string()));

        let pod = Pod {
            key: Key { namespace: namespace.clone(), name: Text::default() },
            labels: Arc::new(pod_labels(daemonset)),
            daemon: Some(Box::new(DaemonInfo { owner: daemonset.uid, ..DaemonInfo::default() })),
            ..Pod::default()
        };
        narrow_selectors(&mut spec, &pod.labels);
        doubts.extend(siblings::remove_races(&mut spec, &pod, cluster, daemonset));
        let mut next = NextPod {
            pod,
            spec: Arc::default(),
            admitted,
            sizer: None,
            sized: Vec::new(),
            sized_by_node: Vec::new(),
            doubts,
            has_unknown_priority,
            refusals,
            dry_run_refusal: None,
            is_of_new_template: false,
            is_paced: false,
        };
        next.size(Sizer::in_force(cluster, history, daemonset), spec, cluster, daemonset);
        next
    }

    /// Applies `sizer` to `spec`. If the size depends on the node, one pod is built for each type of node.
    fn size(&mut self, sizer: Option<Sizer>, mut spec: PodSpec, cluster: &Cluster, daemonset: &DaemonSetInfo) {
        (self.sized, self.sized_by_node) = (Vec::new(), Vec::new());
        if let Some(sizer) = &sizer {
            sizer.apply(&cluster.limit_ranges, &self.admitted, &mut spec.resources);
        }
        if let Some(sizer) = sizer.as_ref().filter(|sizer| sizer.depends_on_node() && daemonset.eligible > 0) {
            let mut positions = HashMap::default();
            self.sized_by_node = vec![0; daemonset.nodes.len()];
            for IndexedNode { node, position, .. } in daemonset.eligible_nodes().map(|node| node.indexed) {
                let labels = [INSTANCE_TYPE, sizer.node_label()].map(|label| node.labels.get(label));
                self.sized_by_node[*position] = *positions.entry((labels, &node.allocatable)).or_insert_with(|| {
                    self.sized.push((Node::clone(node), Pod::default()));
                    self.sized.len() - 1
                });
            }
        }
        self.sizer = sizer;
        self.set_spec(spec);
    }

    fn set_spec(&mut self, spec: PodSpec) {
        self.spec = Arc::new(spec);
        self.pod = with_spec(&self.pod, self.spec.clone());
        for position in 0..self.sized.len() {
            let spec = PodSpec { resources: self.resources_on(&self.sized[position].0), ..PodSpec::clone(&self.spec) };
            self.sized[position].1 = with_spec(&self.pod, Arc::new(spec));
        }
        let largest =
            self.sized.iter().map(|(_, pod)| pod).max_by_key(|pod| (pod.info.request.cpu, pod.info.request.memory));
        if let Some(largest) = largest.and_then(Pod::as_daemon_pod) {
            (self.pod, self.spec) = (largest.pod.clone(), largest.daemon.spec.clone());
        }
    }

    /// Returns the pod that the DaemonSet would get if `sizer` set its requests.
    pub fn sized_by(&self, sizer: Sizer, cluster: &Cluster, daemonset: &DaemonSetInfo) -> NextPod {
        let mut other = self.clone();
        other.size(Some(sizer), PodSpec::clone(&self.spec), cluster, daemonset);
        other
    }

    pub fn depends_on_node(&self) -> bool {
        self.sizer.as_ref().is_some_and(Sizer::depends_on_node)
    }

    /// The pod's resources on `node`, which need not exist yet.
    pub fn resources_on(&self, node: &Node) -> PodResources {
        let mut resources = self.spec.resources.clone();
        if let Some(sizer) = &self.sizer {
            sizer.apply_on(node, &mut resources);
        }
        resources
    }

    pub fn pod_on(&self, node: &IndexedNode) -> &Pod {
        self.sized_by_node.get(node.position).map_or(&self.pod, |position| &self.sized[*position].1)
    }

    pub fn request_on(&self, node: &IndexedNode) -> &Resources {
        &self.pod_on(node).info.request
    }

    pub fn spec_on(&self, node: &IndexedNode) -> &Arc<PodSpec> {
        self.pod_on(node).daemon.as_ref().map_or(&self.spec, |daemon| &daemon.spec)
    }

    /// One node of each type, with the pod that such a node gets. Empty if all nodes get the same pod.
    pub fn sizes(&self) -> &[(Node, Pod)] {
        &self.sized
    }

    pub fn vpa(&self) -> Option<&Key> {
        match &self.sizer {
            Some(Sizer::Vpa(vpa)) => Some(&vpa.key),
            _ => None,
        }
    }

    /// The pod that an edit of the template would give instead.
    pub fn edited(&self, edit: impl FnOnce(&mut PodSpec)) -> NextPod {
        let mut spec = PodSpec::clone(&self.spec);
        edit(&mut spec);
        let mut edited = NextPod { is_of_new_template: true, ..self.clone() };
        edited.set_spec(spec);
        edited
    }

    /// Replaces the prediction with the result of a server-side dry run.
    pub fn adopt(&mut self, dry_run: &DryRun) {
        match dry_run {
            DryRun::Admitted(real) => {
                let Some(daemon) = &real.daemon else { return };
                // The dry run's pod is pinned to one node, so only its selector tells where others may go.
                let mut placement = self.spec.placement.clone();
                placement.node_selector = placement.node_selector.with(&daemon.spec.placement.node_selector);
                // That pod also lacks the controller's labels, which `matchLabelKeys` may refer to, so we keep our own
                // affinity and spread rules.
                let (anti_affinity, constraints) = (self.spec.anti_affinity.clone(), self.spec.constraints.clone());
                self.set_spec(PodSpec { placement, anti_affinity, constraints, ..PodSpec::clone(&daemon.spec) });
                self.refusals.clear();
            }
            DryRun::Refused(message) => self.dry_run_refusal = Some(message.clone()),
            DryRun::Inconclusive(why) => self.doubts.push(format!("webhooks, since the dry run told nothing: {why}")),
        }
    }

    pub fn request(&self) -> &Resources {
        &self.pod.info.request
    }

    pub fn priority(&self) -> i32 {
        self.pod.info.priority
    }
}

fn with_spec(pod: &Pod, spec: Arc<PodSpec>) -> Pod {
    let mut pod = Pod { info: Arc::new(PodInfo::of(&spec)), ..pod.clone() };
    if let Some(daemon) = &mut pod.daemon {
        daemon.spec = spec;
    }
    pod
}

/// The template's labels, plus those that the controller adds.
fn pod_labels(daemonset: &DaemonSetInfo) -> Labels {
    let or_new = |value: Option<&Text>| value.filter(|text| !text.is_empty()).cloned().unwrap_or_else(|| "new".into());
    daemonset.template.labels.with(&Labels::from_iter([
        ("controller-revision-hash".into(), or_new(daemonset.revisions.current.map(|revision| &revision.hash))),
        ("pod-template-generation".into(), or_new(Some(&daemonset.template_generation))),
    ]))
}

/// Merges `matchLabelKeys` and `mismatchLabelKeys` into the label selectors of affinity terms and spread constraints.
fn narrow_selectors(spec: &mut PodSpec, labels: &Labels) {
    for term in spec.anti_affinity.iter_mut().chain(&mut spec.constraints.affinity) {
        term.label_keys.narrow(&mut term.selector, labels);
    }
    for constraint in &mut spec.constraints.spread {
        constraint.label_keys.narrow(&mut constraint.selector, labels);
    }
}

fn refusal_by_pod_security(cluster: &Cluster, daemonset: &DaemonSetInfo) -> Option<String> {
    let namespace = cluster.namespaces.named(&daemonset.key.namespace)?;
    let refusal = pod_security::refusal(namespace, &daemonset.template, daemonset.release)?;
    // Exemptions from Pod Security cannot be read from the API. We infer one if a pod that violates the level was
    // admitted after the namespace last changed.
    let is_exempt = cluster.daemonsets.get(&daemonset.key).is_some_and(|stored| {
        let is_of_stored = |pod: DaemonPod| pod.daemon.meta.template_generation == stored.template_generation;
        daemonset.newest_pod(is_of_stored).is_some_and(|pod| pod.daemon.created > namespace.changed)
            && pod_security::refusal(namespace, &stored.template, daemonset.release).is_some()
    });
    if is_exempt { None } else { Some(refusal) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    fn next_cpu(objects: impl IntoIterator<Item = Value>) -> i64 {
        analyze([node("a")].into_iter().chain(objects)).daemonsets[0].requests.next.cpu
    }

    #[test]
    fn the_next_pod_repeats_what_webhooks_did_and_not_a_resize() {
        let agent = daemonset("agent", "cpu=100m");
        let with_containers = |containers| running(&agent, "a").with_pod_spec("/containers", containers);
        let injected = with_containers(json!([container("main", "cpu=100m"), container("proxy", "cpu=50m")]));
        let raised = with_containers(json!([container("main", "cpu=300m")]));
        for (case, pod, expected) in [
            ("untouched", running(&agent, "a"), 100),
            ("with an injected container", injected, 150),
            ("with a raised request", raised.clone(), 300),
            ("resized", raised.clone().with("/metadata/generation", 2), 100),
            ("of an earlier revision", raised.labels("pod-template-generation=0"), 100),
        ] {
            assert_eq!(next_cpu([agent.clone(), pod]), expected, "a pod {case}");
        }
    }
}
