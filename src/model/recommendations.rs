//! Optional objects by which an admission webhook sets the requests of a DaemonSet's pods.

use super::{Key, Quantities, Quantity, ResourceRequirements, Text, Time};

/// A VerticalPodAutoscaler for a DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct Vpa {
    pub key: Key,
    /// The kind and name in `targetRef`, which is either a DaemonSet or the owner of one.
    pub target: (Text, Text),
    pub created: Time,
    /// The update mode is `Off`, so the recommendations are not applied. A startup boost still is.
    pub is_off: bool,
    pub boost: Option<Boost>,
    pub policies: Vec<ContainerPolicy>,
    /// The recommended requests, by container.
    pub targets: Vec<(Text, Quantities)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerPolicy {
    /// The container's name. `*` stands for all containers that have no policy of their own.
    pub container: Text,
    pub is_off: bool,
    /// With `controlledValues: RequestsOnly`, the limits stay as they are and cap the request. Otherwise they are
    /// scaled in proportion to the request.
    pub requests_only: bool,
    pub min_allowed: Quantities,
    pub max_allowed: Quantities,
    pub boost: Option<Boost>,
}

/// A VPA's startup boost: extra CPU that a pod requests until it has started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Boost {
    Factor(u32),
    Add(Quantity),
}

impl Vpa {
    pub fn policy(&self, container: &str) -> Option<&ContainerPolicy> {
        let named = |name: &str| self.policies.iter().find(|policy| policy.container == name);
        named(container).or_else(|| named("*"))
    }

    pub fn has_boost(&self) -> bool {
        self.boost.is_some() || self.policies.iter().any(|policy| policy.boost.is_some())
    }
}

/// A Recommendation of CAST AI's workload autoscaler, for a DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct CastRecommendation {
    pub key: Key,
    pub target: Text,
    pub created: Time,
    /// CAST AI's webhook does not apply this Recommendation to pods.
    pub is_read_only: bool,
    pub containers: Vec<ContainerRecommendation>,
    /// The key of a node label. If a node's value for it has an entry in `groups`, that entry takes precedence over
    /// `containers`.
    pub scope_label: Text,
    pub groups: Vec<(Text, Vec<ContainerRecommendation>)>,
    /// Pairs of a substring and a container name. A container whose name contains the substring gets the recommendation
    /// for that container name.
    pub aliases: Vec<(Text, Text)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerRecommendation {
    pub container: Text,
    pub resources: ResourceRequirements,
    pub shares: Vec<NodeShare>,
}

/// A request as a share of the node's allocatable.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeShare {
    pub resource: &'static str,
    pub percent: Quantity,
    pub min: Option<Quantity>,
    pub max: Option<Quantity>,
    /// The limit is the request multiplied by this ratio. `None` means that there is no limit.
    pub limit_ratio: Option<Quantity>,
}

impl CastRecommendation {
    pub fn depends_on_node(&self) -> bool {
        !self.groups.is_empty() || self.containers.iter().any(|container| !container.shares.is_empty())
    }
}
