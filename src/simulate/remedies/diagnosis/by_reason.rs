//! General advice for each `Reason`, for when the messages match no known cause.

use super::causes::Inspect;
use crate::model::Reason;

pub(super) fn for_reason(reason: Reason) -> Option<(&'static str, Inspect)> {
    use Inspect::*;
    use Reason::*;
    Some(match reason {
        // These reasons either have simulated remedies, or raise no alert.
        InsufficientPods | InsufficientCpu | InsufficientMemory | InsufficientOther | VirtualNode | NodeNotReady => {
            return None;
        }
        Gated => ("Ask the controller that owns the pod's scheduling gate to lift it.", Describe),
        Preempting => ("Wait for the evicted pods to end, or delete them with a shorter grace period.", Nothing),
        NodeMismatch => (
            "Find what adds a selector to the pod, such as a namespace's default, or has changed the node's labels.",
            Nothing,
        ),
        HostPort => ("Give the pod another host port, or move the pod that holds this one.", Nothing),
        Volume => ("Create or bind the claim, or keep the DaemonSet to the nodes that reach its volume.", Nothing),
        TopologySpread => ("Remove the topology spread constraint, or give the node its label.", Nothing),
        PodAffinity => ("Narrow the pod affinity term, or move the pod that it is about.", Nothing),
        Devices => ("Free a device on the node, or keep the DaemonSet to the nodes that have what it claims.", Nothing),
        ImagePull => {
            ("Check the image's name and tag, the pull secret, and that the node reaches the registry.", Describe)
        }
        ConfigError => ("The kubelet or the runtime cannot create the container. Read its whole message.", Describe),
        Starting => ("If the pod stays like this, see which volume, network or init container it waits for.", Describe),
        Unknown => {
            ("Read the scheduler's message on the pod. If there is none, check that its scheduler runs.", Describe)
        }
        Quota => ("Raise the namespace's ResourceQuota, or add what it demands to the template.", Nothing),
        Admission => {
            ("Change the template or the policy that refuses it, or create the object that it lacks.", Nothing)
        }
        KubeletRejected => {
            ("Read why the kubelet has refused the pod, and mend that on the node or in the template.", Describe)
        }
        NotCreated => (
            "The controller has created no pod. Look in the DaemonSet's events for a refusal, and check that \
             kube-controller-manager runs.",
            Describe,
        ),
        Paced => ("Run the pace command again, to release the nodes that it holds back.", Nothing),
        NotEligible => ("Add a toleration or widen the selector, or remove the expect-all-nodes annotation.", Nothing),
        OomKilled | CrashLoop => ("Read what the container did before it ended.", Logs),
        NotReady => ("See which readiness probe or gate fails, and how.", Describe),
    })
}
