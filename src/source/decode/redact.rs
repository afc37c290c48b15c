//! Makes a message from a cluster safe to show. Every such message passes through here as it is decoded.
//!
//! Webhooks, validation errors, container runtimes and dying programs may all quote a pod's environment or arguments.
//! No list of dangerous phrases could be complete, so only what is known to be harmless is kept, and each run of
//! anything else becomes `…`. Redacting twice changes nothing, so a snapshot gives the same answers as its cluster.

use std::sync::LazyLock;

use crate::{model::*, source::shorten::shorten};

const WITHHELD: &str = "…";

/// The prefixes of messages that Kubernetes builds only from names, amounts and taints. Such a message is kept whole.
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
    // The DaemonSet controller
    "Found failed daemon pod ",
    // The scheduler
    "0/",
    // The kubelet
    "The node was low on resource: ",
    "The node had condition: ",
    "Pod was rejected: ",
    "Pod ephemeral local storage usage exceeds ",
    "Usage of EmptyDir volume ",
    "services have not yet been read at least once",
    "couldn't find key ",
    "Unable to retrieve some image pull secrets ",
    "Predicate ",
    "Pod Predicate ",
    "Back-off restarting failed container ",
];

/// In Kubernetes' own messages, a quoted string after one of these words is the name of an object or an image.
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
    "serviceaccount",
    "validatingadmissionpolicy",
    "volume",
    "webhook",
];

/// In the messages of the kubelet and the container runtimes, a path on the node or in the container follows these
/// words.
const BEFORE_PATHS: &[&str] =
    &["mkdir", "stat", "lstat", "open", "path", "mounting", "mount", "at", "on", "exec", "exec:", "failed:", "Statfs"];

/// The text after one of these phrases was written by a webhook, a policy, a probe or a hook, and not by Kubernetes.
const QUOTATIONS: &[&str] =
    &["denied the request", "denied request", "error occurred", "probe failed", "probe errored", " hook"];

static ORDINARY_WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("ordinary_words.txt").split_whitespace().collect());

/// Who wrote a message, which decides how much of it is kept.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// The API server, the scheduler, a controller or the kubelet, which may be quoting somebody else.
    Kubernetes,
    /// A container or a webhook. Its text can be anything, so we never assume from the context that a word is a name.
    Anybody,
}

impl Author {
    /// Returns the author of a termination message. The runtime writes it only if it could not start the container, and
    /// otherwise the container does.
    pub fn of_exit(reason: &str) -> Author {
        if is_start_error(reason) { Author::Kubernetes } else { Author::Anybody }
    }
}

pub fn redact(message: &str, author: Author) -> String {
    let message = on_one_line(message);
    if author == Author::Anybody {
        return shorten(&keep_harmless_words(&text_of_log_line(&message), author));
    }
    // Kubernetes' event recorder adds this prefix when it combines similar Events.
    let message = message.trim_start_matches("(combined from similar events): ");
    let message = &without_unusable_constraints(message);
    if is_harmless_message(without_preamble(message)) {
        return shorten(message);
    }
    let quotation = QUOTATIONS.iter().filter_map(|words| message.find(words)).min();
    let (own, quoted) = message.split_at(quotation.unwrap_or(message.len()));
    let parts = [keep_harmless_words(own, Author::Kubernetes), keep_harmless_words(quoted, Author::Anybody)];
    shorten(parts.join(" ").trim())
}

/// Removes from an OpenShift denial the security context constraints that the account may not use. OpenShift lists them
/// all, and shortening the message would then cut out the fields that caused the denial.
fn without_unusable_constraints(message: &str) -> String {
    let Some((start, list)) = message.split_once("security context constraint: [") else { return message.into() };
    let clauses = list.trim_end_matches(']').split(", ");
    let relevant = clauses.filter(|clause| !clause.ends_with("not usable by user or serviceaccount"));
    format!("{start}security context constraint: [{}]", all_of(relevant))
}

/// Replaces a `user:password` before an image's registry with `…`. Some people write one, though no runtime reads it.
pub fn without_credentials(image: &str) -> String {
    let name = image.split("@sha256:").next().unwrap_or_default();
    match name.rfind('@') {
        Some(at) => format!("{WITHHELD}{}", &image[at..]),
        None => image.into(),
    }
}

fn is_harmless_message(message: &str) -> bool {
    let words: Vec<&str> = message.trim_start_matches('[').splitn(5, ' ').collect();
    let is_of_limit_range = matches!(words[..], ["maximum" | "minimum", _, "usage", "per", _]);
    let is_of_authorization = matches!(words[..], ["User", _, "cannot", _, _]);
    is_of_limit_range || is_of_authorization || HARMLESS_MESSAGES.iter().any(|start| message.starts_with(start))
}

/// Extracts the `msg` or `message` of the last structured log line, or returns the input if it has none. A termination
/// message is often the end of such a log, and its text would otherwise be withheld for being in quotes.
fn text_of_log_line(message: &str) -> String {
    let text = ["msg=\"", "\"msg\":\"", "\"message\":\""].iter().find_map(|key| Some(message.rsplit_once(key)?.1));
    let Some(text) = text else { return message.into() };
    text.replace("\\\"", "`").split('"').next().unwrap_or_default().into()
}

/// Redacts a reason such as `OOMKilled` or `OutOfnvidia.com/gpu`: it is kept only if it looks like a name.
pub fn code(reason: &str) -> &str {
    if reason.is_empty() || is_name(reason) { reason } else { WITHHELD }
}

/// Joins the message into one line, and removes control characters and characters that reorder or hide text.
pub fn on_one_line(message: &str) -> String {
    let is_invisible = |c: char| {
        c.is_control()
            || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
    };
    let words = message.split_whitespace().map(|word| word.replace(is_invisible, ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Removes a prefix such as `Error creating: pods "agent-" is forbidden: `, or either half of it.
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
    let words: Vec<&str> = message.split_whitespace().collect();
    for (position, &word) in words.iter().enumerate() {
        let bare = word.trim_start_matches(['(', '[']).trim_end_matches([':', ',', '.', ';', '!', '?', ')', ']']);
        let is_harmless = open_quote.is_none()
            && (bare.is_empty()
                || is_ordinary(bare)
                || is_small_number(bare)
                || is_path(bare)
                || is_field(word)
                || (author == Author::Kubernetes
                    && (is_path_of_template(&kept, bare) || is_named_thing(&kept, bare, &words[position + 1..]))));
        if is_harmless {
            kept.push(word);
        } else if kept.last() != Some(&WITHHELD) {
            kept.push(WITHHELD);
        }
        open_quote = quote_after(word, open_quote);
    }
    kept.join(" ")
}

/// Returns the quote that is still open after `word`, given the one that was `open` before it. Quoted text is a value,
/// and is withheld however ordinary its words are.
fn quote_after(word: &str, mut open: Option<char>) -> Option<char> {
    // An apostrophe counts as a quote only at the start or the end of a word, and so not in "can't".
    let ends_quote = word.len() > 1 && word.trim_end_matches([':', ',', '.', ';', ')']).ends_with('\'');
    if open == Some('\'') || (open.is_none() && word.starts_with('\'')) {
        return if ends_quote { None } else { Some('\'') };
    }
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

/// Whether the word is a number too short to be a key: up to 3 digits, as in an exit code or an HTTP status, or up to 6
/// digits with a unit, as in `512Mi`.
fn is_small_number(word: &str) -> bool {
    let unit = word.trim_start_matches(|c: char| c.is_ascii_digit());
    match word.len() - unit.len() {
        0 => false,
        digits if unit.is_empty() => digits <= 3,
        digits => digits <= 6 && ["m", "Ki", "Mi", "Gi", "ms", "s", "%"].contains(&unit),
    }
}

/// Whether the word is a plain path under one of the system's folders.
fn is_path(word: &str) -> bool {
    let folders = ["/bin/", "/dev/", "/etc/", "/host/", "/lib/", "/opt/", "/proc/", "/run/", "/sys/", "/usr/", "/var/"];
    folders.iter().any(|folder| word.starts_with(folder)) && is_plain_path(word)
}

/// Whether the word is a plain path that follows one of [`BEFORE_PATHS`]. This keeps a hostPath or a mount point, which
/// can be in any folder.
fn is_path_of_template(before: &[&str], word: &str) -> bool {
    before.last().is_some_and(|last| BEFORE_PATHS.contains(last))
        && is_plain_path(word.strip_prefix('"').and_then(|quoted| quoted.strip_suffix('"')).unwrap_or(word))
}

/// Whether the word is an absolute path in lower case, with no part that looks like a key or a UUID.
fn is_plain_path(word: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "/._-".contains(c);
    let may_be_key = |part: &str| part.len() > 8 && part.contains(|c: char| c.is_ascii_digit());
    let may_be_uuid = |segment: &str| segment.len() > 16 && segment.matches(|c: char| c.is_ascii_digit()).count() > 5;
    word.starts_with('/')
        && word.chars().all(is_plain)
        && !word.split(['/', '.', '-', '_']).any(may_be_key)
        && !word.split('/').any(may_be_uuid)
}

/// Whether the word is a field path such as `spec.containers[0].env[1].name:`, or OpenShift's
/// `.containers[0].hostPort:`.
fn is_field(word: &str) -> bool {
    let word = word.trim_start_matches(['[', '.']);
    ["spec.", "metadata.", "containers[", "initContainers[", "volumes["].iter().any(|start| word.starts_with(start))
        && word.trim_end_matches(':').chars().all(|c| c.is_ascii_alphanumeric() || ".[]".contains(c))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._/:".contains(c))
}

fn is_object_or_image(text: &str) -> bool {
    let without_digest = text.split("@sha256:").next().unwrap_or_default();
    let is_container_id = text.len() >= 32 && text.chars().all(|c| c.is_ascii_hexdigit());
    is_name(&text.replace("@sha256:", ""))
        && !is_container_id
        && !without_digest.split(':').next().unwrap_or_default().contains(char::is_uppercase)
}

fn is_quoted_name(word: &str) -> bool {
    ['"', '\'']
        .into_iter()
        .any(|quote| word.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote)).is_some_and(is_object_or_image))
}

/// Whether `word` is a name, going by the words around it.
fn is_named_thing(before: &[&str], word: &str, after: &[&str]) -> bool {
    match before {
        // A driver may write `secret "hunter2"` for a password. So the name is kept only in Kubernetes' own phrases,
        // which say that a Secret is not found or is forbidden.
        [earlier @ .., last] if last.eq_ignore_ascii_case("secret") => {
            let is_lacking = matches!(after, ["not", found, ..] if found.starts_with("found"))
                || matches!(after, ["is", "forbidden:", ..]);
            let starts_clause = earlier.last().is_none_or(|word| word.ends_with(':'));
            starts_clause && word.starts_with('"') && is_quoted_name(word) && is_lacking
        }
        [.., "provider" | "[provider"] => is_object_or_image(word) && after.first().is_some_and(|next| is_field(next)),
        [.., "runtime", "handler"] if is_object_or_image(word) => true,
        [.., "runtime", "for"] => is_quoted_name(word),
        [.., last] => is_quoted_name(word) && NAMED_THINGS.contains(&&*last.to_ascii_lowercase()),
        [] => false,
    }
}

#[cfg(test)]
mod tests;
