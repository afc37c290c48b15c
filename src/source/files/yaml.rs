//! Converts YAML to JSON as kubectl reads it, with limits on nesting, size and aliases.

use std::fmt;

use anyhow::{Result, anyhow};
use serde_saphyr::{
    DuplicateKeyPolicy, Error, ExternalMessageSource, NonFiniteFloatPolicy, Options, budget::BudgetBreach,
    granit_parser::ErrorKind,
};

use super::transcode::JsonLines;
use crate::{model::printable, source::shorten::shorten};

const MAX_DEPTH: usize = 100;

pub struct Converted {
    /// The JSON text, with one line for each YAML document.
    pub json: String,
    /// The first key that a mapping repeats, if any. Such keys are repeated in `json` too.
    pub repeated_key: Option<RepeatedKey>,
}

pub struct RepeatedKey {
    line: u64,
}

impl fmt::Display for RepeatedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}: a key is repeated", self.line)
    }
}

impl RepeatedKey {
    pub fn warning(&self) -> String {
        format!("{self}; the last one counts, as it does for Helm")
    }
}

pub fn to_json(text: &str) -> Result<Converted> {
    // YAML lets every document start with a byte order mark, as in files joined with `cat`. The parser does not.
    let text = &text.replace("\n\u{feff}", "\n");
    let parse = |duplicates| serde_saphyr::from_str_multiple_with_options::<JsonLines, _>(text, options(duplicates));
    let (parsed, repeated_key) = match parse(DuplicateKeyPolicy::Error) {
        Err(error) if matches!(innermost(&error), Error::DuplicateMappingKey { .. }) => {
            let line = error.location().map_or(0, |at| at.line());
            (parse(DuplicateKeyPolicy::LastWins), Some(RepeatedKey { line }))
        }
        parsed => (parsed, None),
    };
    let JsonLines(json) = parsed.map_err(|error| anyhow!(describe(&error, text)))?;
    Ok(Converted { json: String::from_utf8(json)?, repeated_key })
}

fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    let mut options = Options::default();
    options.duplicate_keys = duplicate_keys;
    options.legacy_octal_numbers = true;
    // An unquoted commit hash such as 123e4567 looks like a float that overflows. Keep it as a string.
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    // An error must not quote the lines around it, since they may hold a secret.
    options.with_snippet = false;
    options.alias_limits.max_total_replayed_events = 1_000_000;
    if let Some(budget) = &mut options.budget {
        // These counts need no limits of their own, since the size of the input is limited.
        (budget.max_events, budget.max_nodes, budget.max_documents) = (usize::MAX, usize::MAX, usize::MAX);
        budget.max_total_scalar_bytes = 256 << 20;
        budget.enforce_alias_anchor_ratio = false;
        budget.max_depth = MAX_DEPTH;
    }
    options
}

fn innermost(error: &Error) -> &Error {
    match error.without_snippet() {
        Error::AliasError { error, .. } => innermost(error),
        error => error,
    }
}

/// Names the limit that the file has gone past. The parser's own text for these is meant for programmers.
fn exceeded_limit(error: &Error) -> Option<String> {
    let too_deep = || format!("it is nested more than {MAX_DEPTH} levels deep");
    match innermost(error) {
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Some(too_deep()),
        Error::Budget {
            breach:
                BudgetBreach::ScalarBytes { .. } | BudgetBreach::CommentBytes { .. } | BudgetBreach::InputBytes { .. },
            ..
        } => Some("it holds too much text".into()),
        Error::Budget { .. }
        | Error::AliasReplayCounterOverflow { .. }
        | Error::AliasReplayLimitExceeded { .. }
        | Error::AliasExpansionLimitExceeded { .. }
        | Error::AliasReplayStackDepthExceeded { .. } => {
            Some("its anchors (&name) and aliases (*name) are too many, or expand to too much".into())
        }
        Error::ExternalMessage { source, .. } => match &**source {
            ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => {
                Some(too_deep())
            }
            _ => None,
        },
        _ => None,
    }
}

fn describe(error: &Error, text: &str) -> String {
    if let Some(limit) = exceeded_limit(error) {
        let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
        return format!("the YAML is past our limits{line}: {limit}");
    }
    let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    let line =
        error.location().and_then(|at| text.lines().nth((at.line() as usize).checked_sub(1)?)).unwrap_or_default();
    let advice = if text.contains("{{") && (line.contains("{{") || !text.contains("# Source:")) {
        "if this is a Helm template, render it with helm template first"
    } else if line.contains('\t') {
        "indent with spaces, not tabs"
    } else {
        "check the indentation and quoting there"
    };
    format!("not valid YAML: {}; {advice}", shorten(&printable(message.lines().next().unwrap_or_default())))
}
