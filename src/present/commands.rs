//! The shell commands that we suggest. Every word that comes from a cluster is quoted.

use std::borrow::Cow;

use crate::{
    model::*,
    report::{Alert, AlertName},
    simulate::remedies::Remedy,
};

/// How to call us, where nothing more is known.
pub const PROGRAM: &str = env!("CARGO_PKG_NAME");

/// Quotes a word of a printed command, so that pasting the command runs nothing else.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''")).into()
    }
}

/// What to run next. `program` is how to call us on the same cluster.
pub fn for_alert(alert: &Alert, program: &str) -> String {
    match (&alert.daemonset, &alert.nodepool) {
        (Some(daemonset), _) => format!("{program} explain daemonset {}", shell_word(&daemonset.to_string())),
        (None, Some(pool)) => format!("{program} explain nodepool {}", shell_word(pool)),
        (None, None) if alert.name == AlertName::ExporterIncomplete => format!("{program} report"),
        (None, None) => format!("kubectl get pods -A -l app.kubernetes.io/name={PROGRAM}"),
    }
}

/// The command that applies the remedy, if it is a patch.
pub fn for_remedy(daemonset: &Key, remedy: &Remedy) -> Option<String> {
    let patch = remedy.patch.as_ref()?;
    let patch_type = if patch.is_array() { " --type=json" } else { "" };
    let (namespace, name) = (shell_word(&daemonset.namespace), shell_word(&daemonset.name));
    Some(format!("kubectl -n {namespace} patch daemonset {name}{patch_type} -p {}", shell_word(&patch.to_string())))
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
