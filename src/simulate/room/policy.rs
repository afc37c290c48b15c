//! Which pods may be evicted.

use crate::model::*;

#[derive(Clone, Debug, Default)]
pub struct EvictionPolicy {
    pub without_controller: bool,
    pub of_jobs: bool,
    pub with_local_data: bool,
    pub marked_do_not_disrupt: bool,
    /// Also for a pod that something we do not model may keep from running.
    pub despite_doubts: bool,
    /// The API server has refused to evict these.
    pub refused: HashSet<Key>,
}

impl EvictionPolicy {
    /// With every flag given.
    pub(super) fn widest(&self) -> EvictionPolicy {
        EvictionPolicy {
            without_controller: true,
            of_jobs: true,
            with_local_data: true,
            marked_do_not_disrupt: true,
            ..self.clone()
        }
    }

    pub(super) fn allows(&self, pod: &Pod) -> bool {
        pod.is_workload()
            && pod.info.priority < CRITICAL_PRIORITY
            && !self.refused.contains(&pod.key)
            && self.lacking_flags(pod).next().is_none()
    }

    pub(super) fn lacking_flags(&self, pod: &Pod) -> impl Iterator<Item = &'static str> {
        let flags = [
            ("--force", pod.workload().is_none() && !self.without_controller),
            ("--evict-jobs", pod.info.eviction.runs_once && !self.of_jobs),
            ("--delete-emptydir-data", pod.info.eviction.has_local_data && !self.with_local_data),
            (
                "--ignore-do-not-disrupt",
                pod.info.eviction.do_not_disrupt != DoNotDisrupt::No && !self.marked_do_not_disrupt,
            ),
        ];
        flags.into_iter().filter(|(_, is_lacking)| *is_lacking).map(|(flag, _)| flag)
    }
}

/// Whether a successor could run on another node. Where a volume was not read, we take it that it could not.
pub(super) fn can_move(cluster: &Cluster, pod: &Pod) -> bool {
    let is_on_any_node = |name: &Text| {
        let Some(claim) = cluster.volume_claims.get(&Key::new(&pod.key.namespace, name)) else { return false };
        let ClaimState::Bound(volume) = &claim.state else { return true };
        let volume = cluster.persistent_volumes.named(volume);
        volume.is_some_and(|it| {
            it.node_affinity
                .as_ref()
                .is_none_or(|terms| terms.iter().flat_map(|term| &term.labels).all(|label| label.key != HOSTNAME))
        })
    };
    pod.info.placement.node_selector.get(HOSTNAME).is_none()
        && pod.info.constraints.iter().flat_map(|it| &it.volume_claims).all(is_on_any_node)
}
