//! The shared string type, and helpers for escaping text and for writing counts and lists.

use std::{borrow::Cow, fmt::Display};

/// A string that many objects share. It is one pointer wide, where `Arc<str>` is two.
pub type Text = arcstr::ArcStr;

/// Escapes whatever could move a terminal's cursor or reorder a line. All cluster text passes through here.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(unsafe_char) {
        return text.into();
    }
    text.chars().map(|c| if unsafe_char(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Writes a number with its noun: "1 node", "2 nodes".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Lists at most `most` items, and counts the rest: "a, b, c and 4 more".
pub fn some_of<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Lists all items: "a, b, c".
pub fn all_of<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    some_of(items, usize::MAX)
}

/// The candidate that `word` is most likely a misspelling of.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let allowed = if word.len() < 6 { 1 } else { 2 };
    let word = word.to_lowercase();
    let distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        // The distance costs the product of the lengths. So a length that is too different is ruled out first, and the
        // start that thousands of node names share is skipped.
        if word.chars().count().abs_diff(candidate.chars().count()) > allowed {
            return None;
        }
        let shared: usize =
            word.chars().zip(candidate.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
        Some(strsim::damerau_levenshtein(&word[shared..], &candidate[shared..])).filter(|distance| *distance <= allowed)
    };
    candidates.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate))).min().map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_become_visible() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }
}
