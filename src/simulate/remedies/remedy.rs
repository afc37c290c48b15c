//! The `Remedy` type, its kinds, and the command that goes with one.

use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    model::*,
    predict::{Judge, Tally},
    report::{Alert, AlertName, Component},
};

named_enum!(
    /// The kinds of remedy, from least to most harmful. Remedies are sorted in this order.
    RemedyKind {
    AddQuota = "add_quota",
    AddSelector = "add_selector",
    MakeRoom = "make_room",
    SetRolloutLimit = "set_rollout_limit",
    AddToleration = "add_toleration",
    RollBack = "roll_back",
    RaiseLimit = "raise_limit",
    StopSurging = "stop_surging",
    LowerRequests = "lower_requests",
    RaisePriority = "raise_priority",
    ReplaceNodes = "replace_nodes",
    /// Text without a patch: a step that we cannot express as one, or a warning that something will not help.
    Advice = "advice",
});

/// The command to suggest, for a remedy that is not a patch.
#[derive(Clone, Debug)]
pub enum Command {
    MakeRoom,
    ReplaceMakingRoom,
    /// Rolls back to `revision`. The current, faulty revision was created at `since`.
    RollBack {
        revision: i64,
        since: Time,
    },
    /// kubectl or oc, with its arguments.
    Other(&'static str, Vec<String>),
}

impl Command {
    pub(super) fn kubectl(arguments: &[&str]) -> Command {
        Command::Other("kubectl", arguments.iter().map(|argument| argument.to_string()).collect())
    }

    pub fn lease_of(component: Component) -> Command {
        Command::kubectl(&["-n", "kube-system", "describe", "lease", component.name()])
    }
}

impl RemedyKind {
    /// Whether the remedy edits the template, and so replaces every pod, without changing which nodes are eligible.
    pub(super) fn rolls_pods_on_same_nodes(self) -> bool {
        use RemedyKind::*;
        match self {
            LowerRequests | RaiseLimit | RaisePriority => true,
            AddQuota | AddSelector | MakeRoom | SetRolloutLimit | AddToleration | RollBack | StopSurging
            | ReplaceNodes | Advice => false,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Remedy {
    pub kind: RemedyKind,
    /// The sort key. It equals `kind`, unless this remedy does more or less harm than is usual for its kind.
    #[serde(skip)]
    pub rank: RemedyKind,
    pub summary: String,
    /// A patch of the DaemonSet: a strategic merge patch if it is an object, and a JSON patch if it is a list.
    pub patch: Option<Value>,
    /// An object to create before the patch is applied, such as a ResourceQuota.
    pub manifest: Option<Value>,
    #[serde(skip)]
    pub run: Option<Command>,
    /// Set if the remedy changes a DaemonSet that something such as Helm manages. The change must then be made there.
    pub managed_by: Option<Manager>,
    pub nodes: Vec<Text>,
    pub victims: Vec<Key>,
}

impl Remedy {
    pub(super) fn new(kind: RemedyKind, summary: impl Into<String>) -> Remedy {
        Remedy {
            kind,
            rank: kind,
            summary: summary.into(),
            patch: None,
            manifest: None,
            run: None,
            managed_by: None,
            nodes: vec![],
            victims: vec![],
        }
    }

    pub(super) fn advice(summary: impl Into<String>) -> Remedy {
        Remedy::new(RemedyKind::Advice, summary)
    }

    pub(super) fn ranked_as(self, rank: RemedyKind) -> Remedy {
        Remedy { rank, ..self }
    }

    /// Whether this remedy, which must be one of `Remedies::for_health`, addresses the alert's problem.
    pub(super) fn addresses(&self, alert: &Alert) -> bool {
        use RemedyKind::*;
        match self.kind {
            AddToleration => {
                alert.name == AlertName::BlocksNode && self.nodes.iter().any(|node| alert.nodes.contains(node))
            }
            RaiseLimit => alert.name == AlertName::PodsUnhealthy,
            AddSelector => alert.name == AlertName::PodsPending,
            RollBack => true,
            AddQuota | MakeRoom | SetRolloutLimit | StopSurging | LowerRequests | RaisePriority | ReplaceNodes
            | Advice => false,
        }
    }

    /// Whether an alert may include the remedy as a command to paste.
    pub fn is_recommended(&self) -> bool {
        self.kind != RemedyKind::Advice && self.rank != RemedyKind::Advice
    }

    /// If something such as Helm manages the DaemonSet, adds to the summary how to make the change there.
    pub(super) fn with_manager_instructions(mut self, judge: &Judge) -> Remedy {
        // Look at the stored DaemonSet, since a proposed manifest lacks the marks that a manager leaves on the object.
        let Some(manager) = &judge.inputs.cluster.daemonsets.get(&judge.daemonset.key).and_then(Manager::of) else {
            return self;
        };
        let instruction = match (&self.run, manager) {
            (Some(Command::RollBack { since, .. }), Manager::Helm(release)) => format!(
                "Use helm rollback: find the last revision before {since} with this command, and then run it again with \
                 \"rollback {0} REVISION\" in place of \"history {0}\".",
                release.name
            ),
            (Some(Command::RollBack { .. }), _) => format!("Revert the last change {}.", manager.place()),
            _ if self.patch.is_some() => format!("Make the change {}.", manager.place()),
            _ => return self,
        };
        self.summary += &format!(" It is managed by {manager}. {instruction}");
        Remedy { managed_by: Some(manager.clone()), ..self }
    }

    pub(super) fn patching_spec(self, spec: Value) -> Remedy {
        Remedy { patch: Some(json!({"spec": spec})), ..self }
    }
}

/// The last sentence of a remedy after which the pod is not blocked on any node. Like `plan`, it says that the pod fits
/// only if no node's verdict is unknown.
pub(super) fn fit_sentence(tally: Tally) -> String {
    if tally.fits_everywhere() {
        return "The pod then fits on every node and evicts nothing.".into();
    }
    format!("There is room for the pod then, but whether it runs is not known for {}.", count(tally.not_known, "node"))
}
