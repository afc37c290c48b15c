//! The shell commands that we suggest. Every word that comes from a cluster is quoted.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    model::*,
    report::{Alert, AlertName},
    simulate::remedies::{Command, Remedy},
};

/// The program's name in printed commands, unless it was run under another, such as `kubectl headroom`.
pub const PROGRAM: &str = env!("CARGO_PKG_NAME");

pub const CHECK_CONTEXT: &str = "Commands act on your current context. Check first that it is this cluster.";

/// Quotes a word of a printed command, so that pasting the command runs nothing else.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// The command that tells the reader of an alert more.
pub fn for_alert(alert: &Alert, target: &Target) -> String {
    let program = target.for_asking();
    if let Some(Command::Other(program, arguments)) = alert.component.map(Command::lease_of) {
        return target.other(program, &arguments);
    }
    match (&alert.daemonset, &alert.nodepool) {
        (Some(daemonset), _) => to_explain(daemonset, target),
        (None, Some(pool)) => format!("{program} explain nodepool {}", shell_word(pool)),
        (None, None) if alert.name == AlertName::ExporterIncomplete => format!("{program} report"),
        (None, None) => format!("{} get pods -A -l app.kubernetes.io/name={PROGRAM}", target.kubectl()),
    }
}

pub fn to_explain(daemonset: &Key, target: &Target) -> String {
    format!("{} explain daemonset {}", target.for_asking(), shell_word(&daemonset.to_string()))
}

/// How printed commands reach the cluster that was asked about.
#[derive(Clone, Deserialize, Serialize)]
pub struct Target {
    pub program: String,
    pub kubeconfig: Option<String>,
    pub context: Option<String>,
    /// Further flags that were given to say what to read, such as `--snapshot FILE`. Each is quoted already.
    pub source_flags: Vec<String>,
    /// `--exporter URL` and its credentials, also quoted. Only `report`, `explain` and `plan` take them.
    pub exporter_flags: Vec<String>,
    /// False for a snapshot or the demo, where the reader's kubeconfig leads to some other cluster.
    pub is_live: bool,
    /// True if the commands name no context, so that the reader's current one may lead to another cluster.
    pub may_lead_elsewhere: bool,
}

impl Default for Target {
    fn default() -> Self {
        Target {
            program: PROGRAM.into(),
            kubeconfig: None,
            context: None,
            source_flags: Vec::new(),
            exporter_flags: Vec::new(),
            is_live: true,
            may_lead_elsewhere: false,
        }
    }
}

impl Target {
    /// For the reader of an alert or a page, whose current context may be any cluster. If their context for this
    /// cluster is not named `cluster`, the command fails, which is better than acting on the wrong cluster.
    pub fn of_exporter(cluster: Option<String>, is_live: bool) -> Target {
        Target { may_lead_elsewhere: cluster.is_none(), context: cluster, is_live, ..Target::default() }
    }

    pub fn ours(&self) -> String {
        self.with_flags(&self.program, "--context")
    }

    /// For our commands that only read, and so work on a snapshot too.
    pub fn for_reading(&self) -> String {
        let mut command = self.ours();
        command.extend(self.source_flags.iter().map(|flag| format!(" {flag}")));
        command
    }

    /// For `report`, `explain` and `plan`, which the exporter can answer.
    pub fn for_asking(&self) -> String {
        let mut command = self.for_reading();
        command.extend(self.exporter_flags.iter().map(|flag| format!(" {flag}")));
        command
    }

    pub fn kubectl(&self) -> String {
        self.with_flags("kubectl", "--context")
    }

    fn other(&self, program: &str, arguments: &[String]) -> String {
        let mut command = self.with_flags(program, "--context");
        command.extend(arguments.iter().map(|argument| format!(" {}", shell_word(argument))));
        command
    }

    fn with_flags(&self, program: &str, context_flag: &str) -> String {
        let mut command = program.to_owned();
        command.extend(self.kubeconfig.iter().map(|file| format!(" --kubeconfig {}", shell_word(file))));
        command.extend(self.context.iter().map(|name| format!(" {context_flag} {}", shell_word(name))));
        command
    }
}

/// The command that makes room. It lacks `--yes`, so that the reader first sees which pods would be evicted.
pub fn to_make_room(daemonset: &Key, is_on_delete: bool, target: &Target) -> String {
    let (ours, key) = (target.for_reading(), daemonset.to_string());
    let key = shell_word(&key);
    if is_on_delete { format!("{ours} pace replace {key} --make-room") } else { format!("{ours} make-room {key}") }
}

/// The command that applies the remedy. There is none for a change that the DaemonSet's manager would undo.
pub fn for_remedy(daemonset: &Key, remedy: &Remedy, target: &Target) -> Option<String> {
    let (namespace, name) = (shell_word(&daemonset.namespace), shell_word(&daemonset.name));
    let kubectl = target.kubectl();
    match (&remedy.run, &remedy.managed_by) {
        (Some(Command::Other(program, arguments)), _) => Some(target.other(program, arguments)),
        (Some(Command::MakeRoom), _) => Some(to_make_room(daemonset, false, target)),
        (Some(Command::ReplaceMakingRoom), _) => Some(to_make_room(daemonset, true, target)),
        (Some(Command::RollBack { .. }), Some(Manager::Helm(release))) => {
            let helm = target.with_flags("helm", "--kube-context");
            Some(format!("{helm} -n {} history {}", shell_word(&release.namespace), shell_word(&release.name)))
        }
        (_, Some(_)) => None,
        (Some(Command::RollBack { revision, .. }), None) => {
            Some(format!("{kubectl} -n {namespace} rollout undo daemonset {name} --to-revision={revision}"))
        }
        (None, None) => {
            let patch = remedy.patch.as_ref()?;
            let patch_type = if patch.is_array() { " --type=json" } else { "" };
            Some(format!(
                "{kubectl} -n {namespace} patch daemonset {name}{patch_type} -p {}",
                shell_word(&patch.to_string())
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shell_words_are_quoted_only_when_needed() {
        assert_eq!(shell_word("kube-system/agent"), "kube-system/agent");
        assert_eq!(shell_word("a'; $(b)"), r"'a'\''; $(b)'");
    }
}
