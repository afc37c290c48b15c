//! Each of the pod's claims must be bound to a volume that the node can reach.
//!
//! Mirrors `pkg/scheduler/framework/plugins/volumebinding` and `volumezone`. The status is `Unknown` for a claim that
//! waits for its first consumer or is `ReadWriteOncePod`. A node's limit on attached volumes is not checked.

use crate::{
    kubernetes::{
        node_matching::term_matches,
        scheduler::{
            filter::{Filter, Obstacle, Status},
            node_info::NodeInfo,
        },
    },
    model::*,
};

pub struct VolumeBinding<'a> {
    claims: Vec<(&'a Text, Binding<'a>)>,
    node: Option<&'a Node>,
}

#[derive(Clone, Copy)]
enum Binding<'a> {
    To(&'a PersistentVolume),
    /// The claim cannot be used on any node. The text ends a sentence about the claim, such as "does not exist".
    Impossible(&'static str),
    /// We cannot tell where the claim can be used. The text says why, in the same form.
    Unknown(&'static str),
}

impl<'a> VolumeBinding<'a> {
    pub fn pre_filter(pod: &'a Pod, cluster: &'a Cluster) -> Option<Self> {
        let names = &pod.info.constraints.as_ref()?.volume_claims;
        if names.is_empty() {
            return None;
        }
        let claims = names.iter().map(|name| (name, binding(cluster, &Key::new(&pod.key.namespace, name))));
        Some(VolumeBinding { claims: claims.collect(), node: None })
    }

    fn failures(&self) -> impl Iterator<Item = Obstacle<'a>> {
        self.claims.iter().filter_map(|&(name, binding)| match binding {
            Binding::To(volume) if !reaches(self.node?, volume) => {
                Some(Obstacle::Claim(name, "is bound to a volume that this node cannot reach"))
            }
            Binding::Impossible(why) => Some(Obstacle::Claim(name, why)),
            _ => None,
        })
    }

    fn unknowns(&self) -> impl Iterator<Item = Obstacle<'a>> {
        self.claims.iter().filter_map(|&(name, binding)| match binding {
            Binding::Unknown(why) => Some(Obstacle::Claim(name, why)),
            _ => None,
        })
    }
}

fn binding<'a>(cluster: &'a Cluster, key: &Key) -> Binding<'a> {
    let would_know = |kind, name: &str| cluster.would_have_if_it_existed(kind, &Key::new("", name));
    let Some(claim) = cluster.volume_claims.get(key) else {
        return if cluster.would_have_if_it_existed(Kind::VolumeClaim, key) {
            Binding::Impossible("does not exist")
        } else {
            Binding::Unknown("was not read")
        };
    };
    match &claim.state {
        ClaimState::Unusable => Binding::Impossible("is being deleted or has lost its volume"),
        ClaimState::Planned => Binding::Unknown("is yet to be created and bound"),
        ClaimState::Unbound => match cluster.storage_classes.named(&claim.storage_class) {
            Some(class) if class.waits_for_first_consumer => Binding::Unknown("is bound only for its first pod"),
            None if !claim.storage_class.is_empty() && !would_know(Kind::StorageClass, &claim.storage_class) => {
                Binding::Unknown("has a StorageClass that was not read")
            }
            _ => Binding::Impossible("is not bound"),
        },
        ClaimState::Bound(_) if claim.access == ClaimAccess::OnePod => Binding::Unknown("is ReadWriteOncePod"),
        ClaimState::Bound(name) => match cluster.persistent_volumes.named(name) {
            Some(volume) => Binding::To(volume),
            None if would_know(Kind::PersistentVolume, name) => Binding::Impossible("has lost its volume"),
            None => Binding::Unknown("has a volume that was not read"),
        },
    }
}

/// Whether the node can reach every volume that the pod has. False also if a claim or a volume was not read.
pub fn reaches_volumes_of(pod: &Pod, node: &Node, cluster: &Cluster) -> bool {
    let mut names = pod.info.constraints.iter().flat_map(|constraints| &constraints.volume_claims);
    names.all(|name| match cluster.volume_claims.get(&Key::new(&pod.key.namespace, name)).map(|claim| &claim.state) {
        Some(ClaimState::Bound(name)) => {
            cluster.persistent_volumes.named(name).is_some_and(|volume| reaches(node, volume))
        }
        Some(ClaimState::Unbound | ClaimState::Planned) => true,
        Some(ClaimState::Unusable) | None => false,
    })
}

fn reaches(node: &Node, volume: &PersistentVolume) -> bool {
    let has_affinity =
        volume.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term_matches(term, node)));
    // Like the scheduler, we take a node without any zone or region label to be in a single-zone cluster.
    let is_in_a_zone = TOPOLOGY_LABELS.iter().any(|(label, _)| node.labels.get(label).is_some());
    let is_in_its_zone = TOPOLOGY_LABELS.iter().all(|(label, current_label)| {
        let Some(allowed) = volume.topology_labels.get(label) else { return true };
        let actual = node.labels.get(label).or_else(|| node.labels.get(current_label));
        actual.is_some_and(|actual| allowed.split("__").any(|zone| zone.trim() == actual))
    });
    has_affinity && (is_in_its_zone || !is_in_a_zone)
}

impl<'a> Filter<'a> for VolumeBinding<'a> {
    fn set_node(&mut self, node: &'a NodeInfo<'a>) {
        self.node = Some(node.node);
    }

    fn status(&self) -> Status {
        if self.failures().next().is_some() {
            Status::Fail(Reason::Volume.into())
        } else if self.unknowns().next().is_some() {
            Status::Unknown
        } else {
            Status::Pass
        }
    }

    fn obstacles(&self) -> Vec<Obstacle<'a>> {
        if self.status() == Status::Unknown { self.unknowns().collect() } else { self.failures().collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::*;

    #[test]
    fn a_claim_must_exist_and_be_bound_to_a_volume_that_the_node_reaches() {
        let bound =
            || volume_claim("data", "ReadWriteMany").with("/spec/volumeName", "disk").with("/status/phase", "Bound");
        let unbound = || volume_claim("data", "ReadWriteMany").with("/spec/storageClassName", "fast");
        let volume = || object(("v1", "PersistentVolume"), "disk", json!({}));
        let near = |zone: &str| {
            let terms = json!([{"matchExpressions": [requirement("topology.kubernetes.io/zone", "In", &[zone])]}]);
            volume().with("/spec/nodeAffinity/required/nodeSelectorTerms", terms)
        };
        let labelled = |zones: &str| volume().labels(&format!("failure-domain.beta.kubernetes.io/zone={zones}"));
        let class =
            |mode: &str| object(("storage.k8s.io/v1", "StorageClass"), "fast", json!({"volumeBindingMode": mode}));
        let cases: [(Vec<Value>, _, _); 11] = [
            (vec![], "volume", false),
            (vec![bound(), volume()], "", false),
            (vec![bound().terminating(), volume()], "volume", false),
            (vec![bound()], "volume", false),
            (vec![bound(), near("east")], "", false),
            (vec![bound(), near("west")], "volume", false),
            (vec![bound(), labelled("west__east")], "", false),
            (vec![bound(), labelled("west")], "volume", false),
            (vec![bound().with("/spec/accessModes", json!(["ReadWriteOncePod"])), volume()], "", true),
            (vec![unbound(), class("Immediate")], "volume", false),
            (vec![unbound(), class("WaitForFirstConsumer")], "", true),
        ];
        for (mut objects, reasons, is_unknown) in cases {
            objects.push(node("a").labels("topology.kubernetes.io/zone=east"));
            let filtered = filter(objects.clone(), pending(&daemonset("new", "").mounting("data"), "a"));
            assert_eq!((&*filtered.reasons, !filtered.unknowns.is_empty()), (reasons, is_unknown), "{objects:?}");
        }
    }
}
