//! Where a pod may go: node selector, required node affinity, taints and tolerations.

use std::fmt;

use serde::Serialize;

use super::{Labels, Requirement, Text, named_enum};

named_enum!(Effect { NoSchedule = "NoSchedule", PreferNoSchedule = "PreferNoSchedule", NoExecute = "NoExecute" });

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}:{}", self.key, if self.value.is_empty() { "" } else { "=" }, self.value, self.effect)
    }
}

/// Which taint values a toleration accepts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tolerated {
    Any,
    Equal(Text),
    Above(i64),
    Below(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// An empty key tolerates taints with any key.
    pub key: Text,
    pub value: Tolerated,
    pub effect: Option<Effect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match &self.value {
                Tolerated::Any => true,
                Tolerated::Equal(value) => *value == taint.value,
                Tolerated::Above(bound) => taint.value.parse().is_ok_and(|n: i64| n > *bound),
                Tolerated::Below(bound) => taint.value.parse().is_ok_and(|n: i64| n < *bound),
            }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeTerm {
    pub labels: Vec<Requirement>,
    /// Requirements on `metadata.name`, the only field that may be selected.
    pub names: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Placement {
    pub node_name: Option<Text>,
    pub node_selector: Labels,
    /// The terms of the required node affinity, of which any one must match. Empty and unparsable terms never match,
    /// and are left out.
    pub affinity: Option<Vec<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
}

/// The prefix of the node labels by which `pace` holds a DaemonSet's pods back.
pub const GATE_PREFIX: &str = "daemonset-exporter.io/pace-";

impl Placement {
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.affinity.iter().flatten().flat_map(|term| &term.labels)
    }

    /// The node affinity requirements that `pace` has added. They have nothing to do with a pod's scheduling gates.
    pub fn gates(&self) -> impl Iterator<Item = &Requirement> {
        self.requirements().filter(|requirement| requirement.key.starts_with(GATE_PREFIX))
    }

    /// The placement without the requirements of `pace`, which is where the pods will run once `pace` has finished.
    pub fn ungated(&self) -> Placement {
        let mut ungated = self.clone();
        for term in ungated.affinity.iter_mut().flatten() {
            term.labels.retain(|requirement| !requirement.key.starts_with(GATE_PREFIX));
        }
        ungated
    }
}
