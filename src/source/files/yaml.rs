//! YAML as kubectl reads it, within limits.

use anyhow::{Result, anyhow};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use crate::model::printable;

fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    let mut options = Options::default();
    options.duplicate_keys = duplicate_keys;
    options.legacy_octal_numbers = true;
    // Such as the commit 123e4567.
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    // A snippet might show a secret from a neighbouring line.
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = 1_000_000;
    if let Some(budget) = &mut options.budget {
        // The size of the input bounds these.
        (budget.max_events, budget.max_nodes, budget.max_documents) = (usize::MAX, usize::MAX, usize::MAX);
        budget.max_total_scalar_bytes = 256 << 20;
        budget.enforce_alias_anchor_ratio = false;
        budget.max_depth = 100;
    }
    options
}

fn describe(error: &serde_saphyr::Error, text: &str) -> String {
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let line =
        error.location().and_then(|at| text.lines().nth((at.line() as usize).checked_sub(1)?)).unwrap_or_default();
    let advice = match () {
        () if ["budget", "limit", "too "].iter().any(|word| message.contains(word)) => {
            "the file is past our limits of nesting or alias expansion"
        }
        () if text.contains("{{") && (line.contains("{{") || !text.contains("# Source:")) => {
            "if this is a Helm template, render it with helm template first"
        }
        () if line.contains('\t') => "indent with spaces, not tabs",
        () => "check the indentation and quoting there",
    };
    format!("{}; {advice}", printable(message.lines().next().unwrap_or_default()))
}

/// The documents that are not empty.
pub fn documents(text: &str, warnings: &mut Vec<String>) -> Result<Vec<Value>> {
    // Files that were joined with `cat` keep their byte order marks.
    let text = &text.replace("\n\u{feff}", "\n");
    let parse = |duplicates| serde_saphyr::from_multiple_with_options::<Value>(text, options(duplicates));
    let parsed = parse(DuplicateKeyPolicy::Error).or_else(|error| {
        if !matches!(error.without_snippet(), serde_saphyr::Error::DuplicateMappingKey { .. }) {
            return Err(error);
        }
        let line = error.location().map_or(0, |at| at.line());
        warnings.push(format!("line {line}: a key is repeated; the last one counts, as it does for Helm"));
        parse(DuplicateKeyPolicy::LastWins)
    });
    let mut documents = parsed.map_err(|error| anyhow!("not valid YAML: {}", describe(&error, text)))?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
