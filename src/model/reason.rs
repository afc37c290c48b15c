//! The vocabulary of verdicts and reasons that filters, metrics, JSON and alerts share.

use serde::{Serialize, Serializer};

use super::named_enum;

named_enum!(
    /// What would happen to a DaemonSet's next pod on a node. They sort worst first.
    Verdict {
        Blocked = "blocked",
        Preempts = "preempts",
        Unknown = "unknown",
        Fits = "fits",
        Excluded = "excluded",
        NotEligible = "not_eligible",
    }
);

impl Verdict {
    /// Whether a pod is wanted on the node and does not simply fit.
    pub fn is_trouble(self) -> bool {
        matches!(self, Verdict::Blocked | Verdict::Preempts | Verdict::Unknown)
    }
}

named_enum!(
    /// Why a node has no working pod. Where several apply, the pod counts under the one that is listed first.
    Reason {
        VirtualNode = "virtual_node",
        NodeNotReady = "node_not_ready",
        Gated = "gated",
        Preempting = "preempting",
        NodeMismatch = "node_mismatch",
        HostPort = "host_port",
        InsufficientPods = "insufficient_pods",
        InsufficientCpu = "insufficient_cpu",
        InsufficientMemory = "insufficient_memory",
        InsufficientOther = "insufficient_other",
        Volume = "volume",
        TopologySpread = "topology_spread",
        PodAffinity = "pod_affinity",
        Devices = "devices",
        ImagePull = "image_pull",
        ConfigError = "config_error",
        Starting = "starting",
        Unknown = "unknown",
        Quota = "quota",
        Admission = "admission",
        KubeletRejected = "kubelet_rejected",
        NotCreated = "not_created",
        Paced = "paced",
        NotEligible = "not_eligible",
        OomKilled = "oom_killed",
        CrashLoop = "crash_loop",
        NotReady = "not_ready",
    }
);

/// Decides the metric that a reason counts in, and the alert that it raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReasonCategory {
    /// The pod is Pending because its node is full.
    LackOfRoom,
    /// The pod is Pending for another reason.
    Pending,
    /// There is no pod.
    Missing,
    /// The pod has started, and is not Ready.
    Unhealthy,
}

impl Reason {
    pub fn category(self) -> ReasonCategory {
        use Reason::*;
        match self {
            Preempting | InsufficientPods | InsufficientCpu | InsufficientMemory | InsufficientOther => {
                ReasonCategory::LackOfRoom
            }
            VirtualNode | NodeNotReady | Gated | NodeMismatch | HostPort | Volume | TopologySpread | PodAffinity
            | Devices | ImagePull | ConfigError | Starting | Unknown => ReasonCategory::Pending,
            Quota | Admission | KubeletRejected | NotCreated | Paced | NotEligible => ReasonCategory::Missing,
            OomKilled | CrashLoop | NotReady => ReasonCategory::Unhealthy,
        }
    }

    pub fn is_pending(self) -> bool {
        matches!(self.category(), ReasonCategory::LackOfRoom | ReasonCategory::Pending)
    }

    pub fn is_missing(self) -> bool {
        self.category() == ReasonCategory::Missing
    }

    pub fn is_unhealthy(self) -> bool {
        self.category() == ReasonCategory::Unhealthy
    }

    pub fn is_lack_of_room(self) -> bool {
        self.category() == ReasonCategory::LackOfRoom
    }

    /// Whether the node has too little left of some resource.
    pub fn is_shortage(self) -> bool {
        self.is_lack_of_room() && self != Reason::Preempting
    }

    /// Whether evicting other pods from the node could remove this reason. The scheduler tries preemption only then.
    pub fn is_resolvable_by_eviction(self) -> bool {
        use Reason::*;
        self.is_shortage() || matches!(self, HostPort | TopologySpread | PodAffinity)
    }

    /// Whether a `blocked` verdict can have this reason.
    pub fn blocks(self) -> bool {
        use Reason::*;
        self.is_resolvable_by_eviction()
            || matches!(self, NodeMismatch | Volume | Devices | Quota | Admission | KubeletRejected)
    }

    /// Whether a healthy pod may have this reason for a short time, for example while it starts.
    pub fn is_transient(self) -> bool {
        matches!(self, Reason::Starting | Reason::Unknown | Reason::NotCreated | Reason::Paced | Reason::NotReady)
    }
}

/// A set of reasons, as one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reasons(u64);

impl Reasons {
    pub fn add(&mut self, reason: Reason) {
        self.0 |= 1 << reason as u32;
    }

    pub fn add_all(&mut self, others: Reasons) {
        self.0 |= others.0;
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn contains(self, reason: Reason) -> bool {
        self.0 & (1 << reason as u32) != 0
    }

    /// Yields the reasons in order of precedence, which is the order in which [`Reason`] lists them.
    pub fn iter(self) -> impl Iterator<Item = Reason> {
        Reason::ALL.iter().copied().filter(move |reason| self.contains(*reason))
    }

    pub fn first(self) -> Option<Reason> {
        self.iter().next()
    }

    pub fn are_resolvable_by_eviction(self) -> bool {
        self.iter().all(Reason::is_resolvable_by_eviction)
    }
}

impl From<Reason> for Reasons {
    fn from(reason: Reason) -> Reasons {
        let mut reasons = Reasons::default();
        reasons.add(reason);
        reasons
    }
}

impl Serialize for Reasons {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
