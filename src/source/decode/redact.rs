//! Makes a message from a cluster safe to show. Every such message passes through here as it is decoded.
//!
//! Webhooks, validation errors, container runtimes and dying programs may all quote a pod's environment or arguments.
//! No list of dangerous phrases could be complete, so only what is known to be harmless is kept, and each run of
//! anything else becomes `…`. Redacting twice changes nothing, so a snapshot gives the same answers as its cluster.

use std::sync::LazyLock;

use crate::{model::*, source::shorten::shorten};

const WITHHELD: &str = "…";

/// Messages that Kubernetes builds from names, amounts and taints alone. They are kept whole.
const HARMLESS_MESSAGES: &[&str] = &[
    // A conflict
    "Operation cannot be fulfilled on ",
    // Admission
    "exceeded quota: ",
    "failed quota: ",
    "insufficient quota to match these scopes",
    "status unknown for quota",
    "violates PodSecurity",
    "error looking up service account ",
    "no PriorityClass with name ",
    "pod rejected: RuntimeClass ",
    // The scheduler
    "0/",
    // The kubelet
    "The node was low on resource: ",
    "The node had condition: ",
    "Pod was rejected: ",
    "couldn't find key ",
    "Predicate ",
    "Pod Predicate ",
    "Back-off restarting failed container ",
];

/// The words that a quoted name of an object, or of an image, follows in Kubernetes' own messages.
const NAMED_THINGS: &[&str] = &[
    "binding",
    "configmap",
    "container",
    "daemonset",
    "daemonset.apps",
    "daemonsets.apps",
    "handler",
    "image",
    "namespace",
    "namespaces",
    "node",
    "persistentvolumeclaim",
    "pod",
    "pods",
    "runtimeclass",
    "runtimehandler",
    "secret",
    "serviceaccount",
    "validatingadmissionpolicy",
    "volume",
    "webhook",
];

/// What follows these was written by a webhook, a policy, a probe or a hook.
const QUOTATIONS: &[&str] =
    &["denied the request", "denied request", "error occurred", "probe failed", "probe errored", " hook"];

static ORDINARY_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("ordinary_words.txt").split_whitespace().collect());

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// The API server, the scheduler, a controller or the kubelet, which may be quoting somebody else.
    Kubernetes,
    /// A container or a webhook, whose wording vouches for nothing.
    Anybody,
}

pub fn redact(message: &str, author: Author) -> String {
    let message = on_one_line(message);
    if author == Author::Anybody {
        return shorten(&keep_harmless_words(&text_of_log_line(&message), author));
    }
    // The recorder puts this before an event that recurs.
    let message = message.trim_start_matches("(combined from similar events): ");
    if is_harmless_message(without_preamble(message)) {
        return shorten(message);
    }
    let quotation = QUOTATIONS.iter().filter_map(|words| message.find(words)).min();
    let (own, quoted) = message.split_at(quotation.unwrap_or(message.len()));
    let parts = [keep_harmless_words(own, Author::Kubernetes), keep_harmless_words(quoted, Author::Anybody)];
    shorten(parts.join(" ").trim())
}

fn is_harmless_message(message: &str) -> bool {
    let words: Vec<&str> = message.trim_start_matches('[').splitn(5, ' ').collect();
    let is_of_limit_range = matches!(words[..], ["maximum" | "minimum", _, "usage", "per", _]);
    let is_of_authorization = matches!(words[..], ["User", _, "cannot", _, _]);
    is_of_limit_range || is_of_authorization || HARMLESS_MESSAGES.iter().any(|start| message.starts_with(start))
}

/// A termination message is often the end of a structured log. All of its text would be withheld as a value.
fn text_of_log_line(message: &str) -> String {
    let text = ["msg=\"", "\"msg\":\"", "\"message\":\""].iter().find_map(|key| Some(message.rsplit_once(key)?.1));
    let Some(text) = text else { return message.into() };
    text.replace("\\\"", "`").split('"').next().unwrap_or_default().into()
}

/// For a reason such as `OOMKilled` or `OutOfnvidia.com/gpu`.
pub fn code(reason: &str) -> &str {
    if reason.is_empty() || is_name(reason) { reason } else { WITHHELD }
}

/// Without control characters, and without those that reorder or hide text.
pub fn on_one_line(message: &str) -> String {
    let is_invisible = |c: char| {
        c.is_control()
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let words = message.split_whitespace().map(|word| word.replace(is_invisible, ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Takes off `Error creating: pods "agent-" is forbidden: `, or any part of that.
fn without_preamble(message: &str) -> &str {
    let message = message.strip_prefix("Error creating: ").or(message.strip_prefix("Error: ")).unwrap_or(message);
    let is_object = |text: &str| match text.split_once(' ') {
        Some((resource, name)) => is_name(resource) && is_quoted_name(name),
        None => is_name(text),
    };
    match message.split_once(" is forbidden: ") {
        Some((object, rest)) if is_object(object) => rest,
        _ => message,
    }
}

fn keep_harmless_words(message: &str, author: Author) -> String {
    let mut kept: Vec<&str> = Vec::new();
    let mut open_quote = None;
    for word in message.split_whitespace() {
        let bare = word.trim_start_matches(['(', '[']).trim_end_matches([':', ',', '.', ';', '!', '?', ')', ']']);
        let is_harmless = open_quote.is_none()
            && (bare.is_empty()
                || is_ordinary(bare)
                || is_small_number(bare)
                || is_path(bare)
                || is_field(word)
                || (author == Author::Kubernetes && is_named_thing(&kept, bare)));
        if is_harmless {
            kept.push(word);
        } else if kept.last() != Some(&WITHHELD) {
            kept.push(WITHHELD);
        }
        open_quote = quote_after(word, open_quote);
    }
    kept.join(" ")
}

/// What is in quotes is a value, however ordinary its words are.
fn quote_after(word: &str, mut open: Option<char>) -> Option<char> {
    for quote in word.chars().filter(|c| matches!(c, '"' | '`')) {
        if open.is_none() {
            open = Some(quote);
        } else if open == Some(quote) {
            open = None;
        }
    }
    open
}

fn is_ordinary(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let stems = ["", "s", "es", "d", "ed", "ing"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.into_iter().any(|stem| ORDINARY_WORDS.contains(stem))
}

/// Exit codes, HTTP statuses and amounts, and nothing long enough to be a key.
fn is_small_number(word: &str) -> bool {
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
    match word.len() - unit.len() {
        0 => false,
        digits if unit.is_empty() => digits <= 3,
        digits => digits <= 6 && ["m", "Ki", "Mi", "Gi", "ms", "s", "%"].contains(&unit),
    }
}

/// A file under one of the system's folders.
fn is_path(word: &str) -> bool {
    let folders = ["/bin/", "/dev/", "/etc/", "/host/", "/lib/", "/opt/", "/proc/", "/run/", "/sys/", "/usr/", "/var/"];
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "/._-".contains(c);
    let may_be_key = |part: &str| part.len() > 8 && part.contains(|c: char| c.is_ascii_digit());
    folders.iter().any(|folder| word.starts_with(folder))
        && word.chars().all(is_plain)
        && !word.split(['/', '.', '-', '_']).any(may_be_key)
}

/// Such as `spec.containers[0].env[1].name:`.
fn is_field(word: &str) -> bool {
    let word = word.trim_start_matches('[');
    (word.starts_with("spec.") || word.starts_with("metadata."))
        && word.trim_end_matches(':').chars().all(|c| c.is_ascii_alphanumeric() || ".[]".contains(c))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._/:".contains(c))
}

fn is_object_or_image(text: &str) -> bool {
    let without_digest = text.split("@sha256:").next().unwrap_or_default();
    is_name(&text.replace("@sha256:", ""))
        && !without_digest.split(':').next().unwrap_or_default().contains(char::is_uppercase)
}

fn is_quoted_name(word: &str) -> bool {
    ['"', '\'']
        .into_iter()
        .any(|quote| word.strip_prefix(quote).and_then(|it| it.strip_suffix(quote)).is_some_and(is_object_or_image))
}

/// Whether `word` is a name, going by the words before it.
fn is_named_thing(before: &[&str], word: &str) -> bool {
    match before {
        [.., "runtime", "handler"] if is_object_or_image(word) => true,
        [.., "runtime", "for"] => is_quoted_name(word),
        [.., last] => is_quoted_name(word) && NAMED_THINGS.contains(&&*last.to_ascii_lowercase()),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_survive() {
        for message in [
            r#"secret "agent-key" not found"#,
            "couldn't find key API_KEY in Secret agents/agent-key",
            r#"Back-off pulling image "registry.example/agent:2.1""#,
            r#"MountVolume.SetUp failed for volume "config" : configmap "agent-config" not found"#,
            r#"Failed to create pod sandbox: failed to get sandbox runtime: no runtime for "gvisor" is configured"#,
            "The node was low on resource: ephemeral-storage. Threshold quantity: 1Gi, available: 12Mi.",
            "Pod was terminated in response to imminent node shutdown.",
            r#"Error creating: pods "agent-" is forbidden: exceeded quota: cap, requested: cpu=1, used: cpu=1"#,
            r#"Error creating: admission webhook "policy.example" denied the request: privileged pods are not allowed"#,
            r#"namespaces "agents" not found"#,
            "failed to find runtime handler nvidia",
            r#"pods "a" is forbidden: maximum cpu usage per Container is 1, but limit is 2"#,
            "Readiness probe failed: HTTP probe failed with statuscode: 503",
        ] {
            assert_eq!(redact(message, Author::Kubernetes), message);
        }
        for message in ["exec /usr/bin/agent: exec format error", "panic: cannot open /dev/kmsg: permission denied"] {
            assert_eq!(redact(message, Author::Anybody), message);
        }
    }

    #[test]
    fn a_value_is_withheld_however_it_is_quoted_and_whoever_quotes_it() {
        let ways = [
            "DB_PASSWORD=§ is not allowed",
            "the password is §",
            r#"Invalid value: "§": must not be empty"#,
            r#"env: [{"name":"A","value":"§"}]"#,
            "cannot connect to postgres://app:§@db/app",
            "exceeded quota: §",
            r#"secret "§" is in the environment"#,
            "--token §",
        ];
        for secret in ["hunter2", "swordfish", "48213377", "/9j/4AAQSk", "xk-29f"] {
            for way in ways.map(|way| way.replace('§', secret)) {
                let by_webhook = format!(r#"Error creating: admission webhook "a.example" denied the request: {way}"#);
                let by_policy =
                    format!(r#"pods "a" is forbidden: ValidatingAdmissionPolicy 'a' denied request: {way}"#);
                for (message, author) in
                    [(by_webhook, Author::Kubernetes), (by_policy, Author::Kubernetes), (way, Author::Anybody)]
                {
                    let redacted = redact(&message, author);
                    assert!(!redacted.contains(secret), "{redacted}");
                    assert_eq!(redact(&redacted, author), redacted);
                }
            }
        }
    }

    #[test]
    fn the_cause_is_found_in_a_recurring_event_and_in_a_structured_log() {
        let quota = "Error creating: exceeded quota: cap, requested: cpu=1";
        assert_eq!(redact(&format!("(combined from similar events): {quota}"), Author::Kubernetes), quota);
        for line in [r#"level=fatal msg="invalid token \"a b\" given" key=1"#, r#"{"msg":"invalid token xk29 given"}"#]
        {
            assert_eq!(redact(line, Author::Anybody), "invalid token … given");
        }
    }

    #[test]
    fn what_kubernetes_merely_passes_on_gets_none_of_its_trust() {
        for message in [
            "Liveness probe failed: invalid client secret 'hunter2'",
            r#"Internal error occurred: bad secret "hunter2""#,
            r#"Failed to pull image "user:hunter2@registry.example/a:1""#,
            "Error creating: maximum retries exceeded for PASSWORD=hunter2",
            "cannot open /var/run/secrets/hunter2f3a7c",
        ] {
            assert!(!redact(message, Author::Kubernetes).contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn a_validation_error_keeps_its_field_and_loses_its_value() {
        let message = r#"Pod "a" is invalid: spec.containers[0].args[1]: Invalid value: "open the file now": too long"#;
        let expected = r#"Pod "a" is invalid: spec.containers[0].args[1]: Invalid value: … too long"#;
        assert_eq!(redact(message, Author::Kubernetes), expected);
    }

    #[test]
    fn nothing_moves_the_cursor_or_reorders_the_line() {
        assert_eq!(redact("0/1 \x1b[2J\r\nnow\u{202e}\u{200f}", Author::Kubernetes), "0/1 [2J now");
        assert_eq!(code("Evicted\u{202e}"), WITHHELD);
    }
}
