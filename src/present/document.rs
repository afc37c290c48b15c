//! What every command and the status page say, before it takes the form of text, Markdown or HTML.
//!
//! All text passes through [`printable`] on its way in, so no renderer can be handed a control character.

use std::fmt::Display;

use super::commands::Target;
use crate::{model::*, report::AlertName};

pub const DEMO_NOTICE: &str = "This is demo data: a made-up cluster.";

named_enum!(Tone { Plain = "plain", Good = "good", Warning = "warning", Bad = "bad", Faint = "faint" });

pub enum Block {
    Heading(String),
    Paragraph(Tone, String),
    Item(Tone, String),
    /// An indented line that belongs to the item before it.
    Detail(String),
    /// A detail that names nodes, pools or DaemonSets after a label, and counts those that it leaves out.
    Names {
        label: String,
        names: Vec<Cell>,
        more: usize,
    },
    /// A detail that names an alert, with its severity and age. A page links the name to its runbook.
    Alert(AlertName, String),
    /// A detail that is a command to run.
    Command(String),
    /// A language, and text in it. The reader will paste this, so no line break is ever added.
    Code(&'static str, String),
    Table(DocumentTable),
    /// Says how much of the preceding list was left out. Each renderer adds how to see the rest.
    Cut(String),
    /// The summary of the blocks up to the next `EndFold`. Markdown and HTML hide those blocks until it is clicked.
    Fold(String),
    EndFold,
}

pub struct DocumentTable {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

pub struct Column {
    pub title: String,
    pub numeric: bool,
}

/// The kinds of thing that have a page of their own.
#[derive(Clone, Copy)]
pub enum Page {
    DaemonSet,
    Node,
    Pool,
}

impl Page {
    /// The URL of the named thing's page, relative to the front page.
    pub fn address(self, name: &str) -> String {
        let path = match self {
            Page::DaemonSet => "daemonset",
            Page::Node => "node",
            Page::Pool => "nodepool",
        };
        format!("{path}?name={}", String::from_iter(form_urlencoded::byte_serialize(name.as_bytes())))
    }
}

pub struct Cell {
    pub text: String,
    /// The URL of the page of the node, pool or DaemonSet that the text names.
    pub link: Option<String>,
}

impl Cell {
    pub fn linked(page: Page, name: impl Display) -> Cell {
        Cell { text: clean(&name), link: Some(page.address(&name.to_string())) }
    }
}

pub struct Row {
    pub cells: Vec<Cell>,
    pub tone: Tone,
}

impl Row {
    pub fn new<T: Display>(cells: impl IntoIterator<Item = T>) -> Row {
        Row { cells: Vec::new(), tone: Tone::Plain }.and(cells)
    }

    /// Starts with a name that links to its page.
    pub fn about(page: Page, name: impl Display) -> Row {
        Row { cells: vec![Cell::linked(page, name)], tone: Tone::Plain }
    }

    /// Appends cells.
    pub fn and<T: Display>(mut self, cells: impl IntoIterator<Item = T>) -> Row {
        self.cells.extend(cells.into_iter().map(|text| Cell { text: clean(text), link: None }));
        self
    }

    /// Appends a name that links to its page.
    pub fn and_link(mut self, page: Page, name: impl Display) -> Row {
        self.cells.push(Cell::linked(page, name));
        self
    }

    pub fn tone(self, tone: Tone) -> Row {
        Row { tone, ..self }
    }
}

fn clean(text: impl Display) -> String {
    printable(&text.to_string()).into()
}

pub struct Document {
    pub blocks: Vec<Block>,
    /// How many entries of a list or table are shown.
    pub limit: usize,
    has_lead: bool,
    pub target: Target,
    /// The URL of another page that shows this document's lists in full. A card on the front page has one.
    pub whole_page: Option<String>,
}

impl Document {
    pub fn new(limit: usize) -> Document {
        Document { blocks: Vec::new(), limit, has_lead: false, target: Target::default(), whole_page: None }
    }

    /// Whether the reader has asked for whole lists, and for rows that are usually of no interest (`--all`).
    pub fn shows_all(&self) -> bool {
        self.limit == usize::MAX
    }

    /// The line that the whole document opens with.
    pub fn lead(&mut self, tone: Tone, text: impl Display) {
        self.blocks.insert(0, Block::Paragraph(tone, clean(text)));
        self.has_lead = true;
    }

    /// Repeats the notes from standard error, for a reader who sees only the document. They stand at the top, so that
    /// shortening it for a GitHub comment cuts none of them.
    pub fn notes(&mut self, notes: &[String]) {
        let top = usize::from(self.has_lead);
        let notes = notes.iter().map(|note| Block::Paragraph(Tone::Warning, clean(format!("Note: {note}"))));
        self.blocks.splice(top..top, notes);
    }

    pub fn folded(&mut self, summary: impl Display, content: impl FnOnce(&mut Document)) {
        self.blocks.push(Block::Fold(clean(summary)));
        content(self);
        if matches!(self.blocks.last(), Some(Block::Fold(_))) {
            self.blocks.pop();
        } else {
            self.blocks.push(Block::EndFold);
        }
    }

    /// A heading and what stands under it, or nothing if there is no content.
    pub fn section(&mut self, heading: &str, content: impl FnOnce(&mut Document)) {
        self.heading(heading);
        let length = self.blocks.len();
        content(self);
        if self.blocks.len() == length {
            self.blocks.pop();
        }
    }

    pub fn heading(&mut self, text: impl Display) {
        self.blocks.push(Block::Heading(clean(text)));
    }

    pub fn say(&mut self, text: impl Display) {
        self.paragraph(Tone::Plain, text);
    }

    pub fn paragraph(&mut self, tone: Tone, text: impl Display) {
        self.blocks.push(Block::Paragraph(tone, clean(text)));
    }

    pub fn item(&mut self, tone: Tone, text: impl Display) {
        self.blocks.push(Block::Item(tone, clean(text)));
    }

    pub fn command(&mut self, text: impl Display) {
        self.blocks.push(Block::Command(clean(text)));
    }

    pub fn detail(&mut self, text: impl Display) {
        self.blocks.push(Block::Detail(clean(text)));
    }

    /// As many names as the limit allows, each with a link to its page.
    pub fn links<T: Display>(&mut self, label: &str, page: Page, names: impl IntoIterator<Item = T>) {
        let mut names = names.into_iter();
        let shown: Vec<_> = names.by_ref().take(self.names_limit()).map(|name| Cell::linked(page, name)).collect();
        if !shown.is_empty() {
            self.blocks.push(Block::Names { label: label.into(), names: shown, more: names.count() });
        }
    }

    pub fn code(&mut self, language: &'static str, text: &str) {
        self.blocks.push(Block::Code(language, text.lines().map(printable).collect::<Vec<_>>().join("\n")));
    }

    /// Calls `each` for as many items as the limit allows.
    pub fn list<T>(&mut self, items: impl IntoIterator<Item = T>, mut each: impl FnMut(&mut Document, T)) {
        let mut items = items.into_iter();
        for item in items.by_ref().take(self.limit) {
            each(self, item);
        }
        self.rest(items.count());
    }

    /// A table of as many rows as the limit allows. A title that starts with `>` is that of a numeric column.
    pub fn table<T: Display>(&mut self, titles: impl IntoIterator<Item = T>, rows: impl IntoIterator<Item = Row>) {
        let mut rows = rows.into_iter();
        self.whole_table(titles, rows.by_ref().take(self.limit));
        self.rest(rows.count());
    }

    /// A table of `rows`, which are some of `total`.
    pub fn partial_table<T: Display>(&mut self, titles: impl IntoIterator<Item = T>, mut rows: Vec<Row>, total: usize) {
        rows.truncate(self.limit);
        let more = total - rows.len();
        self.whole_table(titles, rows);
        self.rest(more);
    }

    /// A table of all the rows. Empty columns are left out, and so is a table without rows.
    pub fn whole_table<T: Display>(
        &mut self,
        titles: impl IntoIterator<Item = T>,
        rows: impl IntoIterator<Item = Row>,
    ) {
        let column =
            |title: String| Column { numeric: title.starts_with('>'), title: title.trim_start_matches('>').into() };
        let mut columns: Vec<_> = titles.into_iter().map(clean).map(column).collect();
        let mut rows: Vec<_> = rows.into_iter().collect();
        for index in (0..columns.len()).rev() {
            if rows.iter().all(|row| row.cells[index].text.is_empty()) {
                columns.remove(index);
                for row in &mut rows {
                    row.cells.remove(index);
                }
            }
        }
        if !rows.is_empty() {
            self.blocks.push(Block::Table(DocumentTable { columns, rows }));
        }
    }

    /// Names within a sentence, as many as the limit allows.
    pub fn names<T: Display>(&self, names: impl IntoIterator<Item = T>) -> String {
        some_of(names, self.names_limit())
    }

    fn names_limit(&self) -> usize {
        if self.shows_all() { usize::MAX } else { 5 }
    }

    pub fn cut(&mut self, what_is_left_out: impl Display) {
        self.blocks.push(Block::Cut(clean(what_is_left_out)));
    }

    fn rest(&mut self, more: usize) {
        if more > 0 {
            self.cut(format!("... and {more} more."));
        }
    }
}
