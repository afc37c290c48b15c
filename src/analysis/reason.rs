//! The vocabulary of verdicts and reasons that metrics, JSON and alerts share.

use serde::{Serialize, Serializer};

use crate::{model::*, scheduling::fit::Fit};

named_enum!(
    /// Worst first.
    Verdict {
        Blocked = "blocked",
        Preempts = "preempts",
        Unknown = "unknown",
        Fits = "fits",
        Excluded = "excluded",
        NotEligible = "not_eligible",
    }
);

named_enum!(
    /// In order of precedence: the reasons of Pending pods, then those of missing ones.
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
    }
);

impl Reason {
    pub fn is_pending(self) -> bool {
        self <= Reason::Unknown
    }

    pub fn is_lack_of_room(self) -> bool {
        self == Reason::Preempting || (Reason::InsufficientPods..=Reason::InsufficientOther).contains(&self)
    }

    /// Whether a `blocked` verdict can have this reason.
    pub fn blocks(self) -> bool {
        (Reason::NodeMismatch..=Reason::InsufficientOther).contains(&self)
            || matches!(self, Reason::Quota | Reason::Admission)
    }

    /// Whether healthy pods pass through this state.
    pub fn is_transient(self) -> bool {
        matches!(self, Reason::Starting | Reason::Unknown | Reason::NotCreated | Reason::Paced)
    }

    pub fn of_refusal(message: &str) -> Reason {
        if is_quota_refusal(message) { Reason::Quota } else { Reason::Admission }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reasons(u32);

impl Reasons {
    pub fn of_fit(fit: &Fit, request: &Resources) -> Reasons {
        let mut reasons = Reasons::default();
        reasons.add_if(!fit.port_holders.is_empty(), Reason::HostPort);
        for short in fit.headroom.shortfalls(request) {
            reasons.add(match short.0 {
                PODS => Reason::InsufficientPods,
                CPU => Reason::InsufficientCpu,
                MEMORY => Reason::InsufficientMemory,
                _ => Reason::InsufficientOther,
            });
        }
        reasons
    }

    pub fn add(&mut self, reason: Reason) {
        self.0 |= 1 << reason as u32;
    }

    pub fn add_if(&mut self, applies: bool, reason: Reason) {
        self.0 |= u32::from(applies) << reason as u32;
    }

    pub fn has(self, reason: Reason) -> bool {
        self.0 & 1 << reason as u32 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Reason> {
        Reason::ALL.iter().copied().filter(move |reason| self.has(*reason))
    }

    pub fn first(self) -> Option<Reason> {
        Reason::ALL.get(self.0.trailing_zeros() as usize).copied()
    }

    /// Whether other pods' leaving could lift them all.
    pub fn are_about_room(self) -> bool {
        !self.has(Reason::NodeMismatch) && !self.has(Reason::Quota) && !self.has(Reason::Admission)
    }
}

impl Serialize for Reasons {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
