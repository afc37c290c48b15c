//! What a pod's status and events say about why it does not work. Messages are redacted, except that `explain` keeps
//! the whole text of a [`PodWarning`] when it prints to a terminal.

use std::{fmt, time::Duration};

use super::{Key, Text, Time, Uid, count, named_enum};

/// What the status of a DaemonSet's pod says is wrong with it.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// The pod has scheduling gates.
    Gated,
    Unschedulable {
        since: Time,
        message: Text,
    },
    /// The container with the worst problem, in a pod that is bound and Pending, or Running. The container may have
    /// recovered since.
    Container(ContainerTrouble),
    /// The pod's phase is Failed or Succeeded. A DaemonSet's pod is never meant to end.
    Ended {
        reason: Text,
        message: Text,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerTrouble {
    pub name: Text,
    pub image: Text,
    pub restarts: u32,
    /// The container is waiting or has terminated.
    pub is_down: bool,
    pub waiting_reason: Text,
    pub waiting_message: Text,
    pub last_exit: Option<Termination>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Termination {
    pub reason: Text,
    pub exit_code: i32,
    pub message: Text,
    /// When the container started. It is `Time::default()` if that is not known.
    pub started_at: Time,
    pub finished_at: Time,
}

/// Whether a container ended with this reason because the runtime could not start it.
pub fn is_start_error(reason: &str) -> bool {
    matches!(reason, "StartError" | "ContainerCannotRun")
}

impl Termination {
    /// Whether the container crashed. It did not if the kubelet merely lost track of it, as after a reboot.
    pub fn is_crash(&self) -> bool {
        !matches!(&*self.reason, "Unknown" | "ContainerStatusUnknown")
    }
}

named_enum!(
    /// The `reason` of an Event that `make-room --follow` records.
    EventReason {
        Working = "MakingRoom",
        Evicted = "EvictedForRoom",
        CannotHelp = "CannotMakeRoom",
    }
);

impl EventReason {
    /// How often the `MakingRoom` Event is repeated while the work goes on. `wait` relies on this to tell a current
    /// Event from an old one.
    pub const REPEATED_EVERY: Duration = Duration::from_secs(120);
}

/// A `FailedDaemonPod` event: the controller has deleted a pod that the kubelet had evicted or rejected.
#[derive(Clone, Debug, PartialEq)]
pub struct FailedPod {
    /// The key of the Event, not of the pod.
    pub key: Key,
    pub owner: Uid,
    pub pod: Key,
    pub node: Text,
    /// How many failed pods the Event stands for. It is more than 1 only if Kubernetes has combined a series of events
    /// over a long time. The Event then names only the last pod.
    pub times: usize,
    pub last: Time,
}

/// A warning event about a pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PodWarning {
    /// The key of the Event, not of the pod.
    pub key: Key,
    pub pod: Key,
    pub last: Time,
    pub reason: Text,
    pub message: Text,
}

impl PodWarning {
    /// Whether the warning says more than that the kubelet is backing off, or than a bare error code. The kubelet
    /// repeats those for as long as the problem lasts, and gives the cause far less often.
    pub fn names_a_cause(&self) -> bool {
        let is_bare_code = self.message.strip_prefix("Error: ").is_some_and(|rest| !rest.contains(' '));
        &*self.reason != "BackOff" && !is_bare_code
    }
}

/// Writes "Reason: message", or only one of the two if the other is empty.
pub fn reason_and_message(reason: &str, message: &str) -> String {
    if reason.is_empty() || message.is_empty() { format!("{reason}{message}") } else { format!("{reason}: {message}") }
}

impl fmt::Display for ContainerTrouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "container {}", self.name)?;
        match &self.last_exit {
            // The waiting message of a crash loop only repeats the container's name.
            Some(exit) if matches!(&*self.waiting_reason, "" | "CrashLoopBackOff") => {
                let how = reason_and_message(&exit.reason, &exit.message);
                write!(
                    f,
                    " last ended with code {} ({how}), after {}",
                    exit.exit_code,
                    count(self.restarts as usize, "restart")
                )
            }
            None if self.waiting_reason.is_empty() => f.write_str(" has not finished initializing the pod"),
            _ => write!(f, " waits with {}", reason_and_message(&self.waiting_reason, &self.waiting_message)),
        }
    }
}
