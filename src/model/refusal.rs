//! The API server's refusals to create a pod.

use super::{Key, Reason, Text, Time, Uid};

/// A `FailedCreate` event: the API server refused one of a DaemonSet's pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub key: Key,
    pub owner: Uid,
    pub first: Time,
    pub last: Time,
    pub cause: RefusalCause,
    pub message: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RefusalCause {
    /// A quota is used up.
    QuotaExceeded,
    /// The cluster admits the pod's priority class only under a quota for it, and there is none.
    NoCoveringQuota,
    /// The pod omits a value that a quota counts, or the quota has no status yet.
    QuotaUnsatisfied,
    MissingNamespaceOrServiceAccount,
    Other,
}

impl RefusalCause {
    /// Classifies an event's message, which is the only place that gives the cause. No other code should depend on its
    /// wording.
    pub fn of_message(message: &str) -> RefusalCause {
        let names_missing_object = message.starts_with("namespaces ") || message.contains("serviceaccount ");
        if message.contains("exceeded quota") {
            RefusalCause::QuotaExceeded
        } else if message.contains("insufficient quota") {
            RefusalCause::NoCoveringQuota
        } else if message.contains("failed quota") || message.contains("status unknown for quota") {
            RefusalCause::QuotaUnsatisfied
        } else if names_missing_object && message.ends_with("not found") {
            RefusalCause::MissingNamespaceOrServiceAccount
        } else {
            RefusalCause::Other
        }
    }

    pub fn reason(self) -> Reason {
        match self {
            Self::QuotaExceeded | Self::NoCoveringQuota | Self::QuotaUnsatisfied => Reason::Quota,
            Self::MissingNamespaceOrServiceAccount | Self::Other => Reason::Admission,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{RefusalCause::*, *};

    #[test]
    fn the_admission_plugins_messages_are_told_apart() {
        for (message, cause, reason) in [
            ("pods \"a\" is forbidden: exceeded quota: q, requested: pods=1", QuotaExceeded, Reason::Quota),
            ("insufficient quota to match these scopes: [{PriorityClass In [x]}]", NoCoveringQuota, Reason::Quota),
            ("pods \"a\" is forbidden: failed quota: q: must specify cpu", QuotaUnsatisfied, Reason::Quota),
            ("status unknown for quota: q", QuotaUnsatisfied, Reason::Quota),
            ("namespaces \"tools\" not found", MissingNamespaceOrServiceAccount, Reason::Admission),
            ("forbidden: serviceaccount \"a\" not found", MissingNamespaceOrServiceAccount, Reason::Admission),
            ("RuntimeClass \"a\" not found", Other, Reason::Admission),
        ] {
            assert_eq!((RefusalCause::of_message(message), cause.reason()), (cause, reason), "{message}");
        }
    }
}
