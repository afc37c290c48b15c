//! The table of known causes: phrases in messages from the kubelet, container runtimes and admission, each with advice.

use crate::model::Reason;

pub(super) struct Cause {
    /// If set, the cause applies only to a pod that fails for this reason.
    pub reason: Option<Reason>,
    /// Alternative lists of phrases. The cause matches if one message contains every phrase of one list, ignoring case.
    /// Messages are redacted first, so a phrase must use only words that redaction keeps.
    pub phrases: &'static [&'static [&'static str]],
    pub advice: &'static str,
    pub inspect: Inspect,
}

/// The kubectl command to suggest for finding out more.
#[derive(Clone, Copy)]
pub(super) enum Inspect {
    Nothing,
    Describe,
    /// The log of the container's previous run, which has crashed.
    Logs,
    CurrentLogs,
    Webhooks,
}

const WRONG_ARCHITECTURE: Cause = Cause {
    reason: None,
    phrases: &[&["exec format error"]],
    advice: "The image is built for another architecture than the node's. Use one that has both, or add a \
                 selector on kubernetes.io/arch.",
    inspect: Inspect::Nothing,
};

/// The causes that are looked for in a container's termination message, which the agent itself may have written.
pub(super) const TERMINATION_MESSAGE_CAUSES: &[Cause] = &[
    WRONG_ARCHITECTURE,
    Cause {
        reason: None,
        phrases: &[&["address already in use"]],
        advice: "Another process on the node listens on the agent's port. Give one of the two another port.",
        inspect: Inspect::Logs,
    },
];

/// The causes that are looked for in messages from Kubernetes and the runtime. The first match wins, so order matters.
pub(super) const CAUSES: &[Cause] = &[
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["InvalidImageName"]],
        advice: "The image's name is not valid. Correct it in the template. Credentials belong in a pull secret, \
                 not in the name.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["ErrImageNeverPull"]],
        advice: "The image is not on the node, and imagePullPolicy is Never. Load it there, or change the policy.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["no match for platform"], &["no matching manifest"]],
        advice: "The image is not built for the node's architecture or system. Use one that is, or keep the \
                 DaemonSet off those nodes with a selector on kubernetes.io/arch or kubernetes.io/os.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["toomanyrequests"], &["too many requests"], &["rate limit"], &["QPS exceeded"]],
        advice: "Pulls are being rate-limited. Log in to the registry with a pull secret, or use a mirror.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["certificate has expired"]],
        advice: "The registry's certificate has expired, or the node's clock is wrong. Renew the one, or set the other.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["x509"]],
        advice: "The node does not trust the registry's certificate. Give the container runtime that authority's \
                 certificate.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["no space left"]],
        advice: "The node's disk has no space for the image. Free some, or give the nodes larger disks.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["no such host"], &["i/o timeout"], &["connection refused"], &["unreachable"]],
        advice: "The node cannot reach the registry. Check its DNS, proxy and firewall.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[
            &["unauthorized"],
            &["access denied"],
            &["forbidden"],
            &["authentication required"],
            &["failed to authorize"],
        ],
        advice: "The registry refuses the pull. Check the pod's imagePullSecrets or the node's own credentials. \
                 Some registries also answer so for a misspelt repository.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["not found"], &["manifest unknown"]],
        advice: "The registry has no such image. Correct its name or tag, or push it.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::ImagePull),
        phrases: &[&["FailedToRetrieveImagePullSecret"]],
        advice: "A pull secret that the pod names does not exist. Create it in the DaemonSet's namespace.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: None,
        phrases: &[&["couldn't find key"], &["secret \"", "not found"], &["configmap \"", "not found"]],
        advice: "Create the Secret, ConfigMap or key that the pod waits for. The pod then starts by itself.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["hostPath type check failed"]],
        advice: "A hostPath of the template does not exist on the node, or is of another type. Set it to where this \
                 distribution keeps that file or folder. If the pod may create it, use the type DirectoryOrCreate.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["mkdir", "read-only file system"]],
        advice: "The runtime cannot create a hostPath or a mount point, since that place is read-only. Use a \
                 hostPath that exists on the node or lies under a writable folder such as /var. Mount no volume \
                 inside a read-only one.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["not a shared", "mount"]],
        advice: "A volume asks for mountPropagation, and the node's mount is private. Remove that setting, or the \
                 volume, or make the mount shared on the node with mount --make-rshared.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["not found in the list of registered"]],
        advice: "A volume needs a CSI driver that does not run on the node. Get that driver's own DaemonSet to work \
                 there first.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["runAsNonRoot"]],
        advice: "The pod demands runAsNonRoot, and the image's user is root or has no number. Set a numeric \
                 runAsUser, or drop the demand.",
        inspect: Inspect::Nothing,
    },
    WRONG_ARCHITECTURE,
    Cause {
        reason: None,
        phrases: &[&["executable file not found"], &["exec", "no such file or directory"]],
        advice: "The container's command is not in the image. Correct the command, or the image's tag.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[
            &["init was OOM-killed"],
            &["/proc/", "/ns/", "no such file"],
            &["memory limit too low"],
            &["minimum memory"],
        ],
        advice: "The runtime fails while it sets the container up, which is how a very low memory or CPU limit \
                 shows. Check the units, since 100m is a tenth of a byte, and raise the limits.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["services have not yet been read"]],
        advice: "The kubelet cannot list Services, which it needs to start any container. Check that it reaches the \
                 API server, and that it is no newer than that.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["no runtime for"], &["failed to find runtime handler"]],
        advice: "The node's runtime lacks the handler of the pod's RuntimeClass. Install it there, or keep the \
                 DaemonSet to the nodes that have it.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: None,
        phrases: &[&["no IP addresses available"], &["failed to assign an IP address"]],
        advice: "The network plugin has no address for the pod. If the node runs few pods, addresses have leaked: \
                 find the first error in the plugin's log, mend that, and clear its allocations. Otherwise the \
                 node's range or subnet is too small.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: Some(Reason::Starting),
        phrases: &[&["FailedCreatePodSandBox", "network"], &["NetworkNotReady"]],
        advice: "The network plugin fails to set the pod up. Look at the network agent on that node.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: None,
        phrases: &[&["FailedPostStartHook"]],
        advice: "The container's postStart hook fails, so the kubelet kills the container. Mend the hook, or let it \
                 succeed where its work is optional.",
        inspect: Inspect::Describe,
    },
    Cause {
        reason: Some(Reason::CrashLoop),
        phrases: &[&["Liveness probe failed"], &["Startup probe failed"]],
        advice: "The kubelet kills the container because its liveness or startup probe fails. Check the probe's \
                 host, port and time limits against what the agent listens on.",
        inspect: Inspect::Logs,
    },
    Cause {
        reason: Some(Reason::NotReady),
        phrases: &[&["Readiness probe failed"]],
        advice: "The agent's readiness probe fails, and the probe's answer says what the agent lacks. Its log may \
                 say more.",
        inspect: Inspect::CurrentLogs,
    },
    Cause {
        reason: Some(Reason::CrashLoop),
        phrases: &[&["ended with code 0 "]],
        advice: "The container ends without an error, and a DaemonSet restarts it for ever. Unless a probe kills \
                 it, its work is simply done: move that to an init container, and keep one container running.",
        inspect: Inspect::Logs,
    },
    Cause {
        reason: Some(Reason::KubeletRejected),
        phrases: &[
            &["ephemeral local storage usage exceeds"],
            &["exceeded its local ephemeral storage limit"],
            &["Usage of EmptyDir volume"],
        ],
        advice: "The pod is evicted for passing its own storage limit, so another node would not help. Raise its \
                 ephemeral-storage limit or the emptyDir's sizeLimit, or have it write less.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::KubeletRejected),
        phrases: &[&["The node was low on resource"], &["The node had condition"]],
        advice: "The node is short of disk, memory or process IDs, so the kubelet evicts or refuses the pod. Free \
                 what it names, or replace the node. It spares pods of the system priority classes.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::KubeletRejected),
        phrases: &[&["SysctlForbidden"]],
        advice: "The kubelet does not allow one of the pod's sysctls. Remove it, or add it to the kubelet's \
                 allowedUnsafeSysctls.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::Admission),
        phrases: &[&["violates PodSecurity"]],
        advice: "The namespace's Pod Security level forbids what the pod asks for. If the agent needs it, run the \
                 DaemonSet in a namespace with the label pod-security.kubernetes.io/enforce=privileged.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::Admission),
        phrases: &[&["serviceaccount", "not found"], &["ServiceAccount", "does not exist"]],
        advice: "Create the pod's ServiceAccount. The controller then tries again by itself, within about 17 \
                 minutes.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::Admission),
        phrases: &[&["denied the request"], &["denied request"]],
        advice: "A policy refuses the pod. Change the template to meet it, or have its owner exempt this DaemonSet.",
        inspect: Inspect::Nothing,
    },
    Cause {
        reason: Some(Reason::Admission),
        phrases: &[&["failed calling webhook"], &["did not complete within"], &["deadline exceeded"]],
        advice: "An admission webhook does not answer, so no pod can be created. Mend that webhook's service or the \
                 network path to it. The DaemonSet itself needs no change.",
        inspect: Inspect::Webhooks,
    },
];
