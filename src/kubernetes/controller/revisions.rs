//! Which of a DaemonSet's pods are current.
//!
//! Mirrors `IsPodUpdated` in `pkg/controller/daemon/util/daemonset_util.go`, and `constructHistory` in `update.go`.

use crate::model::*;

/// A DaemonSet's ControllerRevisions.
#[derive(Clone)]
pub struct Revisions<'a> {
    daemonset: &'a DaemonSet,
    all: Vec<&'a Revision>,
    /// The revision that has the DaemonSet's present template. `None` until the controller has created it.
    pub current: Option<&'a Revision>,
}

impl<'a> Revisions<'a> {
    pub fn of(revisions: &'a Table<Revision>, daemonset: &'a DaemonSet) -> Self {
        let in_namespace = revisions.in_namespace(&daemonset.key.namespace);
        let all: Vec<_> = in_namespace.filter(|revision| revision.owner == daemonset.uid).collect();
        // Match by the template's digest. The highest revision number would be wrong during a rollback, and before the
        // controller has seen an edit.
        let matching = all.iter().filter(|revision| revision.template.digest == daemonset.template.digest);
        Revisions { daemonset, current: matching.max_by_key(|revision| revision.number).copied(), all }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Revision> {
        self.all.iter().copied()
    }

    pub fn is_current(&self, pod: &DaemonInfo) -> bool {
        let generation = &self.daemonset.template_generation;
        self.current.is_some_and(|revision| revision.hash == pod.meta.revision_hash)
            || (!generation.is_empty() && *generation == pod.meta.template_generation)
    }

    /// The template that the pod was made from, if it is still known.
    pub fn template_of(&self, pod: &DaemonInfo) -> Option<&'a Template> {
        if self.is_current(pod) {
            return Some(&self.daemonset.template);
        }
        self.all.iter().find(|revision| revision.hash == pod.meta.revision_hash).map(|revision| &*revision.template)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn after_a_rollback_a_pod_is_current_by_its_hash_or_by_its_generation() {
        let (first, second) = (daemonset("agent", "cpu=1"), daemonset("agent", "cpu=2"));
        let stranger = revision(&daemonset("other", "cpu=1"), "foreign", 9);
        let cluster = cluster([revision(&first, "first", 3), revision(&second, "second", 2), stranger]);
        let rolled_back = decoded_daemonset(first.clone().template_generation("3"));
        let revisions = Revisions::of(&cluster.revisions, &rolled_back);
        for (hash, generation, is_current, cpu) in [
            ("first", "1", true, Some(1000)),
            ("second", "2", false, Some(2000)),
            ("gone", "3", true, Some(1000)),
            ("gone", "2", false, None),
            ("foreign", "", false, None),
        ] {
            let labels = format!("controller-revision-hash={hash},pod-template-generation={generation}");
            let pod = decoded_pod(running(&first, "a").labels(&labels)).daemon.unwrap();
            let request = revisions.template_of(&pod).map(|template| template.spec.resources.request().cpu);
            assert_eq!((revisions.is_current(&pod), request), (is_current, cpu), "{labels}");
        }
    }

    #[test]
    fn an_absent_generation_matches_nothing() {
        let agent = daemonset("agent", "").template_generation("");
        let pod = decoded_pod(running(&agent, "a").labels("pod-template-generation=")).daemon.unwrap();
        assert!(!Revisions::of(&Table::default(), &decoded_daemonset(agent)).is_current(&pod));
    }
}
