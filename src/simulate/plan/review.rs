//! A reduced plan for the admission webhook. It computes only counts, without names or remedies, because the API
//! request is waiting for the answer.

use super::{
    harm::Harm,
    impact::Impact,
    proposal::proposed_pod,
    risks,
    successor::{Edit, as_successor},
    victims, with_room,
};
use crate::{
    model::*,
    predict::{ClusterIndex, DaemonSetNode, Inputs, Judge, NodeOutcome},
    simulate::room::EvictionPolicy,
};

/// Victims are chosen on at most this many nodes. Each takes about 0.1 ms, so this adds up to 50 ms to the request.
const MAX_NODES_EXAMINED: usize = 500;

/// A DaemonSet as the API server is about to store it.
pub struct Review<'a> {
    inputs: &'a Inputs<'a>,
    cluster: Cluster,
    proposed: DaemonSet,
    edit: Edit,
}

impl<'a> Review<'a> {
    /// `stored` is the API server's present version, which may be newer than ours.
    pub fn new(inputs: &'a Inputs<'a>, stored: Option<DaemonSet>, mut proposed: DaemonSet) -> Self {
        let mut cluster = inputs.cluster.clone();
        match stored {
            Some(stored) => cluster.put(Object::DaemonSet(stored)),
            None => cluster.remove_daemonset(&proposed.key),
        }
        let edit = as_successor(&mut cluster, &mut proposed);
        Review { inputs, cluster, proposed, edit }
    }

    /// Returns the change's impact, and the harms in `denied` that the change makes worse than they are with the stored
    /// DaemonSet. A rollback returns no harms. `None` if the DaemonSet is unchanged.
    ///
    /// `make_room` is set if `make-room --follow` looks after the DaemonSet. The impact then assumes its evictions.
    pub fn judge(&self, denied: &[Harm], make_room: Option<&EvictionPolicy>) -> Option<(Impact, Vec<Harm>)> {
        if self.edit == Edit::Unchanged {
            return None;
        }
        let inputs = self.inputs.with_cluster(&self.cluster);
        let index = inputs.index();
        let mut impact = impact_of(&inputs, &index, &self.proposed, self.edit, make_room.is_some());
        // If more nodes are blocked than the follower may evict pods, it would halt, so no room is assumed. This also
        // bounds the time spent on planning.
        if let Some(policy) =
            make_room.filter(|policy| (1..=policy.max_evictions.unwrap_or(0)).contains(&impact.blocked))
        {
            let (room, cleared) = with_room::make_room(&inputs, &self.proposed.clone().into(), policy);
            let inputs = inputs.with_cluster(&cleared);
            impact = impact_of(&inputs, &inputs.index(), &self.proposed, self.edit, true);
            (impact.evictions_for_room, impact.cleared_nodes) = (room.victims().count(), room.clearings.len());
            impact.replacements_without_room = room.replacements_without_room();
        }
        // Refusing a rollback would leave the broken revision running.
        let denied = if self.returns_to_a_revision() { &[] } else { denied };
        let mut worsened: Vec<Harm> =
            Harm::ALL.iter().copied().filter(|harm| denied.contains(harm) && impact.has(*harm)).collect();
        if let Some(stored) = self.cluster.daemonsets.get(&self.proposed.key).filter(|_| !worsened.is_empty()) {
            let present = impact_of(&inputs, &index, stored, Edit::Update, false);
            worsened.retain(|harm| impact.is_worse_than(&present, *harm));
        }
        Some((impact, worsened))
    }

    fn returns_to_a_revision(&self) -> bool {
        let Some(stored) = self.cluster.daemonsets.get(&self.proposed.key) else { return false };
        let digest = &self.proposed.template.digest;
        let mut own =
            self.cluster.revisions.in_namespace(&stored.key.namespace).filter(|revision| revision.owner == stored.uid);
        *digest != stored.template.digest && own.any(|revision| revision.template.digest == *digest)
    }
}

/// The impact on the nodes whose pod the rollout would create or replace. A bound pod that stays cannot be harmed.
fn impact_of(inputs: &Inputs, index: &ClusterIndex, ds: &DaemonSet, edit: Edit, makes_room: bool) -> Impact {
    let daemonset = inputs.daemonset(index, ds);
    let next = proposed_pod(inputs, index, &daemonset, None);
    let judge = Judge::new(inputs, index, &daemonset, &next);
    let keeps_its_pod = |node: &DaemonSetNode| {
        let stays = |pod: DaemonPod| pod.bound && (ds.strategy == Strategy::OnDelete || daemonset.is_current(pod));
        node.live_pods().any(stays)
    };
    let rolling: Vec<&NodeOutcome> =
        judge.outcomes().iter().filter(|outcome| outcome.node.needs_pod() && !keeps_its_pod(outcome.node)).collect();

    let evicting: Vec<_> = rolling.iter().filter(|outcome| outcome.evicts).collect();
    let (examined, unexamined) = evicting.split_at(evicting.len().min(MAX_NODES_EXAMINED));
    let victims = victims::of(inputs.cluster, index, examined.iter().flat_map(|outcome| judge.victims(outcome)));
    let has_risk = !rolling.is_empty() && !risks::of_stall(&judge, makes_room).is_empty();
    let mut impact = Impact::new(&judge, edit, &rolling, &victims, has_risk);
    impact.victims += unexamined.len();
    impact.unexamined_nodes = unexamined.len();
    impact
}

/// Whether the template names an object that the cluster does not have. One apply often creates both that object and
/// the DaemonSet, so the webhook then waits for its watches to catch up.
pub fn lacks_an_object(cluster: &Cluster, ds: &DaemonSet) -> bool {
    let (spec, namespace) = (&ds.template.spec, &*ds.key.namespace);
    let lacks = |kind, namespace: &str, name: &Text| {
        let key = Key::new(namespace, name);
        !name.is_empty() && cluster.would_have_if_it_existed(kind, &key) && !cluster.contains(kind, &key)
    };
    lacks(Kind::ServiceAccount, namespace, &ds.template.needs.service_account)
        || lacks(Kind::PriorityClass, "", &spec.priority_class)
        || lacks(Kind::RuntimeClass, "", &spec.runtime_class)
        || spec.constraints.volume_claims.iter().any(|claim| lacks(Kind::VolumeClaim, namespace, claim))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::*;

    #[test]
    fn beyond_the_examined_nodes_the_victims_are_a_lower_bound() {
        let full = |name: String| {
            [node(&name), pod(&format!("{name}-a"), &name, "cpu=2"), pod(&format!("{name}-b"), &name, "cpu=2")]
        };
        let cluster = cluster((0..MAX_NODES_EXAMINED + 3).map(|number| format!("n{number}")).flat_map(full));
        let agent = decoded_daemonset(daemonset("agent", "cpu=3").priority_class(NODE_CRITICAL));
        let (impact, _) = with_inputs(&cluster, |inputs| Review::new(inputs, None, agent).judge(&[], None)).unwrap();
        assert_eq!((impact.victims, impact.unexamined_nodes), (2 * MAX_NODES_EXAMINED + 3, 3));
    }
}
