//! Keeps a message readable when it quotes a value of any length.

const LONGEST_WORD: usize = 200;
const LONGEST_MESSAGE: usize = 600;

/// Limits the length of each word and of the whole message. Text is cut from the middle, since a message starts with
/// the field and ends with the advice.
pub fn shorten(message: &str) -> String {
    let mut shortened = String::new();
    for word in message.split_inclusive(' ') {
        push_within(&mut shortened, word, LONGEST_WORD);
    }
    let mut whole = String::new();
    push_within(&mut whole, &shortened, LONGEST_MESSAGE);
    whole
}

fn push_within(out: &mut String, text: &str, max_bytes: usize) {
    if text.len() <= max_bytes {
        out.push_str(text);
        return;
    }
    out.push_str(&text[..text.floor_char_boundary(max_bytes / 3)]);
    out.push('…');
    out.push_str(&text[text.ceil_char_boundary(text.len() - max_bytes / 3)..]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_field_and_the_advice_survive() {
        assert_eq!(shorten("cpu: \"1x\" is wrong; write 1"), "cpu: \"1x\" is wrong; write 1");
        for value in ["é".repeat(100_000), "a b ".repeat(100_000)] {
            let message = shorten(&format!("cpu: {value:?} is wrong; write 1"));
            assert!(message.starts_with("cpu: \"") && message.ends_with("\" is wrong; write 1"), "{message}");
            assert!(message.len() <= LONGEST_MESSAGE);
        }
    }
}
