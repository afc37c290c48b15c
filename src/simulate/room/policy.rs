//! The rules on which pods may be evicted that depend only on the pod and on the user's flags.

use smallvec::SmallVec;

use crate::model::*;

/// The evictions that the user's flags allow or rule out.
#[derive(Clone, Debug, Default)]
pub struct EvictionPolicy {
    pub without_controller: bool,
    pub run_once: bool,
    pub with_local_data: bool,
    pub marked_do_not_disrupt: bool,
    pub last_replica: bool,
    pub stateful_without_budget: bool,
    pub switchover: bool,
    /// `--allow-unknown`: make room even if the DaemonSet's pod may not work afterwards, because it uses something that
    /// we do not model, or because its revision is failing.
    pub allow_unknown: bool,
    pub excluded_pods: Vec<Selector>,
    pub excluded_namespaces: Vec<String>,
    /// `--max-evictions`. The planner takes `None` as no limit, and a run replaces it with twice the number of
    /// evictions in its preview.
    pub max_evictions: Option<usize>,
    /// Set for `make-room --follow`.
    pub unattended: Option<Unattended>,
}

/// The extra limits of `make-room --follow`, where nobody reviews a preview before pods are evicted.
#[derive(Clone, Debug, Default)]
pub struct Unattended {
    /// The most pods that may be evicted from one node within an hour.
    pub per_node: usize,
    /// How many pods have been evicted from each node within the hour.
    pub evicted_from: HashMap<Text, usize>,
}

/// The command-line flags that an eviction needs and the user has not passed.
pub(super) type Flags = SmallVec<[&'static str; 2]>;

impl EvictionPolicy {
    /// How many more pods may be evicted from the node.
    pub(super) fn allowance_on(&self, node: &Text) -> usize {
        let left = |limits: &Unattended| limits.per_node.saturating_sub(*limits.evicted_from.get(node).unwrap_or(&0));
        self.unattended.as_ref().map_or(usize::MAX, left)
    }

    /// The flags that are missing for the pod to be evicted, or as `Err`, why no flag would allow that.
    pub(super) fn lacking_flags(&self, pod: &Pod, now: Time) -> Result<Flags, &'static str> {
        if pod.info.priority >= CRITICAL_PRIORITY {
            return Err("has a system priority");
        }
        if self.excluded_pods.iter().any(|selector| selector.matches(&pod.labels))
            || self.excluded_namespaces.iter().any(|namespace| **namespace == *pod.key.namespace)
        {
            return Err("is excluded by a flag");
        }
        let traits = &pod.info.eviction;
        let flags = [
            ("--force", traits.workload.is_none() && !self.without_controller),
            ("--evict-jobs", traits.runs_once && !self.run_once),
            ("--delete-emptydir-data", traits.has_local_data && !self.with_local_data),
            ("--ignore-do-not-disrupt", traits.do_not_disrupt.holds(pod.started, now) && !self.marked_do_not_disrupt),
        ];
        Ok(flags.into_iter().filter(|(_, is_lacking)| *is_lacking).map(|(flag, _)| flag).collect())
    }
}

pub(super) fn is_stateful(pod: &Pod) -> bool {
    let has_claim = pod.info.constraints.as_ref().is_some_and(|constraints| !constraints.volume_claims.is_empty());
    has_claim || pod.workload().is_some_and(|workload| !workload.is_stateless())
}

/// CloudNativePG and Zalando's operator switch a database over when the node of its primary is cordoned.
pub(super) fn is_database_primary(pod: &Pod) -> bool {
    let labels = &pod.labels;
    labels.has("cnpg.io/instanceRole", "primary")
        || (labels.get("cnpg.io/cluster").is_some() && labels.has("role", "primary"))
        || labels.has("spilo-role", "master")
        || labels.has("spilo-role", "primary")
}
