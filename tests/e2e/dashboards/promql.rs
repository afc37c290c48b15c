//! Finds the metrics and labels that a query names. Whether it is valid PromQL is for Prometheus to say.

const GROUPINGS: [&str; 6] = ["by", "without", "on", "ignoring", "group_left", "group_right"];
const OPERATORS: [&str; 4] = ["and", "or", "unless", "bool"];

#[derive(Debug)]
pub struct Selector<'a> {
    pub metric: &'a str,
    /// Label, operator and value.
    pub matchers: Vec<[&'a str; 3]>,
    /// The function that it is the first argument of, or nothing.
    pub function: &'a str,
    pub range: Option<&'a str>,
}

#[derive(Debug, Default)]
pub struct Names<'a> {
    pub selectors: Vec<Selector<'a>>,
    /// Each keyword such as `by`, with its labels.
    pub groupings: Vec<(&'a str, Vec<&'a str>)>,
    /// String arguments, among which are the labels that `label_replace` and `label_join` make.
    pub strings: Vec<&'a str>,
}

impl Selector<'_> {
    /// Without its range.
    pub fn query(&self) -> String {
        let matchers: Vec<_> =
            self.matchers.iter().map(|[label, how, value]| format!("{label}{how}\"{value}\"")).collect();
        format!("{}{{{}}}", self.metric, matchers.join(","))
    }

    pub fn value_of(&self, label: &str) -> Option<&str> {
        self.matchers.iter().find(|matcher| matcher[..2] == [label, "="]).map(|matcher| matcher[2])
    }
}

fn tokens(query: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_ascii_alphanumeric() || "_:.$".contains(c);
    let (mut tokens, mut rest) = (Vec::new(), query.trim());
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => rest[1..].find('"').unwrap() + 2,
            '=' | '!' => rest.find(|c| !"=!~".contains(c)).unwrap(),
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => 1,
        };
        tokens.push(&rest[..length]);
        rest = rest[length..].trim_start();
    }
    tokens
}

pub fn names(query: &str) -> Names<'_> {
    let (tokens, mut names, mut at) = (tokens(query), Names::default(), 0);
    let get = |index: usize| tokens.get(index).copied().unwrap_or_default();
    // Takes the tokens up to `close`, if `open` comes next.
    let enclosed = |at: &mut usize, open, close| {
        let rest = tokens[*at..].strip_prefix(&[open])?;
        let inner = &rest[..rest.iter().position(|token| *token == close)?];
        *at += inner.len() + 2;
        Some(inner.iter().copied().filter(|token| *token != ",").collect::<Vec<_>>())
    };
    while let Some(&token) = tokens.get(at) {
        let function = if at >= 2 && get(at - 1) == "(" { get(at - 2) } else { "" };
        at += 1;
        let is_call = ["(", "by", "without"].contains(&get(at));
        if GROUPINGS.contains(&token) {
            names.groupings.push((token, enclosed(&mut at, "(", ")").unwrap_or_default()));
        } else if token.starts_with('"') {
            names.strings.push(token.trim_matches('"'));
        } else if token.starts_with(char::is_alphabetic) && !is_call && !OPERATORS.contains(&token) {
            let matchers = enclosed(&mut at, "{", "}").unwrap_or_default();
            let matchers = matchers.chunks(3).map(|parts| [parts[0], parts[1], parts[2].trim_matches('"')]).collect();
            let range = enclosed(&mut at, "[", "]").map(|inner| inner[0]);
            names.selectors.push(Selector { metric: token, matchers, function, range });
        }
    }
    names
}

#[test]
fn finds_selectors_and_groupings() {
    let found = names(r#"sum by (a, b) (rate(x_total{c!~"d|e", f="g"}[5m])) > bool 2 and on (a) y:z"#);
    let selectors: Vec<_> =
        found.selectors.iter().map(|selector| (selector.query(), selector.function, selector.range)).collect();
    assert_eq!(selectors, [(r#"x_total{c!~"d|e",f="g"}"#.into(), "rate", Some("5m")), ("y:z{}".into(), "", None)]);
    assert_eq!(found.groupings, [("by", vec!["a", "b"]), ("on", vec!["a"])]);
}
