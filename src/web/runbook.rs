//! The runbooks as a page, so that an alert's runbook is there wherever the exporter is.

use std::sync::LazyLock;

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd, TextMergeStream, html};

use super::html::anchor;

pub static HTML: LazyLock<String> = LazyLock::new(|| to_html(include_str!("../../docs/runbooks.md")));

/// The page's script copies the element that stands before the button.
const COPY_BUTTON: &str = r#"<button type="button">Copy</button>"#;

fn to_html(markdown: &str) -> String {
    let mut source = TextMergeStream::new(Parser::new_ext(markdown, Options::ENABLE_TABLES)).peekable();
    let (mut events, mut other_page) = (Vec::new(), None);
    while let Some(event) = source.next() {
        match (event, source.peek()) {
            // Headings get the anchors that GitHub gives them, which alerts link to.
            (Event::Start(Tag::Heading { level, classes, attrs, .. }), Some(Event::Text(title))) => {
                events.push(Event::Start(Tag::Heading { level, id: Some(anchor(title).into()), classes, attrs }));
            }
            (end @ Event::End(TagEnd::Heading(HeadingLevel::H1)), _) => {
                events.extend([end, Event::Html(contents(markdown).into())]);
            }
            // The rest of the manual is not served, so a link to another page becomes the name of its file.
            (Event::Start(Tag::Link { dest_url, .. }), _) if !dest_url.starts_with('#') => {
                other_page = dest_url.split('#').next().map(String::from);
            }
            (Event::End(TagEnd::Link), _) => events.push(match other_page.take() {
                Some(file) => Event::Text(format!(" (docs/{file})").into()),
                None => Event::End(TagEnd::Link),
            }),
            (Event::Code(code), _) if is_command(&code) => {
                events.extend([Event::Code(code), Event::InlineHtml(COPY_BUTTON.into())]);
            }
            (other, _) => events.push(other),
        }
    }
    let mut page = String::new();
    html::push_html(&mut page, events.into_iter());
    page.replace("<pre>", r#"<div class="command"><pre tabindex="0">"#)
        .replace("\n</code></pre>", &format!("</code></pre>{COPY_BUTTON}</div>"))
}

/// Whether inline code is a whole command, and not just the name of one such as `kubectl apply`.
fn is_command(code: &str) -> bool {
    let words = Vec::from_iter(code.split_whitespace());
    matches!(
        words[..],
        ["daemonset-exporter", "report"] | ["daemonset-exporter", _, _, ..] | ["kubectl" | "helm", _, _, _, ..]
    )
}

/// A list that links to each alert's section.
fn contents(markdown: &str) -> String {
    let titles = markdown.lines().filter_map(|line| line.strip_prefix("## "));
    let list: String = titles.map(|title| format!("- [{title}](#{})\n", anchor(title))).collect();
    let mut contents = String::from(r#"<nav aria-label="Contents">"#);
    html::push_html(&mut contents, Parser::new(&list));
    contents + "</nav>"
}
