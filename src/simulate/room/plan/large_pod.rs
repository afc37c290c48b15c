//! Detects a request that may be a typing error, such as 4 CPUs for 400m, so that `make-room --follow` evicts nothing
//! for it. Where nodes run a few large workload pods, the limit on evictions per node would not catch the error, and
//! the cluster would be emptied node by node.

use std::time::Duration;

use crate::{model::*, predict::Judge};

/// Each resource with two thresholds. From the first on (1 CPU, 1Gi), a request is suspect if it has jumped. Above the
/// second (2 CPUs, 8Gi), it is also suspect if most nodes run no pod of a similar size yet.
const BOUNDS: [(&str, i64, i64); 2] = [(CPU, 1000, 2000), (MEMORY, 1024 * MI, 8 * 1024 * MI)];

/// A request has jumped if it has grown by this factor. A wrong unit or an extra digit makes it about ten times as
/// large.
const JUMP: i64 = 8;

/// A request is similar to the new one if it is at least 1 / `ONE_IN` as large: 1 CPU or more, for a new request of 4.
const ONE_IN: i64 = 4;

/// A revision of this age counts as intended, since somebody would have noticed a mistake by then.
const ACCEPTED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The message for the user, if the next pod's request looks like a typing error.
pub(super) fn suspected_typo(judge: &Judge) -> Option<String> {
    let request = judge.next.request();
    let is_doubted = |(resource, least, usual): &(&str, i64, i64)| {
        let amount = request.get(resource);
        (amount >= *least && has_jumped(judge, resource)) || (amount > *usual && is_new_size(judge, resource))
    };
    let (resource, ..) = BOUNDS.into_iter().find(is_doubted)?;
    Some(format!(
        "the pod requests {}, far more than before; if that is meant, run make-room by hand",
        Amount(resource, request.get(resource))
    ))
}

/// Whether the request is at least [`JUMP`] times that of some revision. It has not jumped if a smaller revision
/// requests at least a quarter as much, or if most nodes run a similar pod and a revision of at least half the size is
/// older than [`ACCEPTED_AFTER`]. This compares templates and not pods, since the mistyped pod may already run on the
/// nodes that had room for it.
fn has_jumped(judge: &Judge, resource: &str) -> bool {
    let of = |template: &Template| template.spec.resources.request().get(resource);
    let (now, revisions) = (of(&judge.daemonset.template), &judge.daemonset.revisions);
    let is_far_smaller = |revision: &Revision| (1..=now / JUMP).contains(&of(&revision.template));
    let is_accepted = |revision: &Revision| {
        of(&revision.template) >= now / 2 && judge.inputs.clock.has_passed(revision.created + ACCEPTED_AFTER)
    };
    let is_in_use = || !is_new_size(judge, resource) && revisions.all().any(is_accepted);
    let is_gradual = revisions.all().any(|revision| (now / ONE_IN..now).contains(&of(&revision.template)));
    revisions.all().any(is_far_smaller) && !is_gradual && !is_in_use()
}

/// Whether at least half of the eligible nodes have no running pod of the DaemonSet with a similar request.
fn is_new_size(judge: &Judge, resource: &str) -> bool {
    let least = judge.next.request().get(resource) / ONE_IN;
    let is_alike = |pod: DaemonPod| pod.is_running() && pod.info.request.get(resource) >= least;
    let with_alike_pod = judge.daemonset.eligible_nodes().filter(|node| node.live_pods().any(is_alike)).count();
    2 * with_alike_pod <= judge.daemonset.eligible
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn a_tenfold_request_is_doubted_for_a_day_even_where_most_nodes_had_room_for_it() {
        for (before, after, changed_ago, is_doubted) in [
            ("cpu=400m", "cpu=4", 60, true),
            ("cpu=200m", "cpu=2", 60, true),
            ("memory=400Mi", "memory=4Gi", 60, true),
            ("cpu=400m", "cpu=4", 90_000, false),
            ("cpu=50m", "cpu=500m", 60, false),
            ("cpu=2", "cpu=3", 60, false),
            ("", "cpu=1", 60, false),
        ] {
            let (old, agent) = (daemonset("agent", before), daemonset("agent", after));
            let revisions = [revision(&old, "old", 1).created(99_000), revision(&agent, "new", 2).created(changed_ago)];
            let cluster = cluster([node("a"), running(&agent, "a"), agent].into_iter().chain(revisions));
            let doubt = with_inputs(&cluster, |inputs| {
                let index = inputs.index();
                let daemonset = inputs.daemonset(&index, cluster.daemonsets.get(&key("agent")).unwrap());
                suspected_typo(&Judge::new(inputs, &index, &daemonset, &inputs.next_pod(&daemonset)))
            });
            assert_eq!(doubt.is_some(), is_doubted, "{before} to {after}");
        }
    }
}
