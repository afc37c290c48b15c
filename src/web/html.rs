//! A page as HTML. The template escapes all text.

use std::sync::LazyLock;

use askama::{Template, filters::HtmlSafe};
use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256};

use super::overview::{Card, MapRow, Total};
use crate::present::{Block, Document, Tone};

const SCRIPT: &str = include_str!("templates/page.js");

/// Allows our own script and no other, should some text ever escape the template.
pub static CONTENT_SECURITY_POLICY: LazyLock<String> = LazyLock::new(|| {
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    format!(
        "default-src 'none'; script-src 'sha256-{script}'; connect-src 'self'; style-src 'unsafe-inline'; \
         img-src data:; form-action 'self'"
    )
});

#[derive(Template)]
#[template(path = "page.html")]
pub struct HtmlPage<'a> {
    pub title: String,
    /// The relative URL of the front page. Links are relative, so that they work under a proxy's prefix.
    pub root: String,
    pub metrics_link: &'a str,
    pub runbook_link: String,
    /// The address of this page with its long lists cut. Adding `&all` shows them in full.
    pub short_link: String,
    pub shows_all: bool,
    pub has_lists: bool,
    /// The text in the search box.
    pub query: String,
    pub age: String,
    /// Whether the page refreshes itself. That of a snapshot or the demo never changes.
    pub is_live: bool,
    pub banners: Vec<(Tone, String)>,
    pub sections: Vec<Section>,
}

pub enum Section {
    Text(Document),
    Totals(Vec<Total>),
    /// The findings that are shown, and how many more there are.
    Findings(Vec<Card>, usize),
    Map(Vec<MapRow>),
    /// Our own text, as HTML.
    Runbook(&'static str),
    WayBack,
}

impl HtmlPage<'_> {
    /// Where to find the rest of the list that the block at `position` has cut. The link leads to the same heading, so
    /// that the reader keeps their place.
    fn link_to_rest(&self, document: &Document, position: &usize) -> String {
        if let Some(other_page) = &document.whole_page {
            return other_page.clone();
        }
        let heading = document.blocks[..*position].iter().rev().find_map(|block| match block {
            Block::Heading(text) => Some(anchor(text)),
            _ => None,
        });
        format!("{}&all#{}", self.short_link, heading.unwrap_or_default())
    }
}

/// The `id` of a heading.
pub fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

/// Text whose names stay on one line. A browser would otherwise break ip-10-0-1-5 after any hyphen.
#[derive(Template)]
#[template(path = "prose.html")]
struct Prose<'a> {
    text: &'a str,
}

impl HtmlSafe for Prose<'_> {}

fn prose(text: &str) -> Prose<'_> {
    Prose { text }
}

/// Also any word that is too long for a narrow column, since only a name's box limits its width.
fn is_name(word: &str) -> bool {
    word.len() > 20 || (word.len() > 2 && word.contains(['-', '/']))
}
