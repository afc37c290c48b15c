//! Writes a [`Document`] as plain text or as Markdown.

use comfy_table::{CellAlignment, presets};

use super::document::{Block, Cell, Document, DocumentTable, Tone};
use crate::model::all_of;

const SEE_ALL: &str = "Add --all to see everything.";
const WIDTH: usize = 110;
/// GitHub takes 65,536 characters. This leaves some for what a CI job adds.
const LARGEST_COMMENT: usize = 64_000;

fn paint(text: &str, code: &str, colour: bool) -> String {
    if colour && !code.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.into() }
}

fn code_of(tone: Tone) -> &'static str {
    match tone {
        Tone::Plain => "",
        Tone::Good => "32",
        Tone::Warning => "33",
        Tone::Bad => "31",
        Tone::Faint => "2",
    }
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    let mut lines = vec![first.to_owned()];
    for (index, word) in text.split(' ').enumerate() {
        match lines.last_mut() {
            Some(line) if index == 0 => line.push_str(word),
            Some(line) if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("{rest}{word}")),
        }
    }
    lines.join("\n")
}

fn is_of_list(block: &Block) -> bool {
    matches!(block, Block::Item(..) | Block::Detail(_) | Block::Names { .. } | Block::Alert(..) | Block::Command(_))
}

/// Whether a code block is a single shell command. That can be indented, whereas indented YAML would paste wrongly.
fn is_one_command(language: &str, text: &str) -> bool {
    language == "sh" && !text.contains('\n')
}

fn listed(label: &str, names: &[Cell], more: usize) -> String {
    let rest = if more > 0 { format!(" and {more} more") } else { String::new() };
    format!("{label} {}{rest}", all_of(names.iter().map(|name| &name.text)))
}

/// Joins the blocks, with an empty line between those that do not belong together. Terminal text `is_compact`,
/// while Markdown needs more empty lines in order to parse.
fn join<'a>(
    blocks: impl IntoIterator<Item = &'a Block>,
    is_compact: bool,
    render: impl Fn(&Block) -> String,
) -> String {
    let (mut out, mut previous) = (String::new(), None);
    for block in blocks {
        let together = match (previous.replace(block), block) {
            (None, _) => true,
            (Some(Block::Command(_)), Block::Item(..)) => false,
            (Some(before), Block::Code(language, text)) if is_of_list(before) => {
                is_compact && is_one_command(language, text)
            }
            (Some(before), _) if is_of_list(before) && is_of_list(block) => true,
            (Some(Block::Heading(_)), _) | (Some(Block::Table(_)), Block::Cut(_)) => is_compact,
            _ => false,
        };
        out.extend([if together { "" } else { "\n" }, &render(block), "\n"]);
    }
    out
}

pub fn text(document: &Document, colour: bool) -> String {
    let unfolded = document.blocks.iter().filter(|block| !matches!(block, Block::Fold(_) | Block::EndFold));
    join(unfolded, true, |block| match block {
        Block::Fold(_) | Block::EndFold => String::new(),
        Block::Heading(text) => paint(text, "1", colour),
        Block::Paragraph(tone, text) => paint(&wrap(text, "", ""), code_of(*tone), colour),
        Block::Item(tone, text) => paint(&wrap(text, "- ", "  "), code_of(*tone), colour),
        Block::Command(text) => format!("  Run: {text}"),
        Block::Detail(text) => wrap(text, "  ", "  "),
        Block::Names { label, names, more } => wrap(&listed(label, names, *more), "  ", "  "),
        Block::Alert(name, status) => paint(&format!("  {name} ({status})"), code_of(Tone::Faint), colour),
        Block::Cut(text) => paint(&wrap(&format!("{text} {SEE_ALL}"), "", ""), code_of(Tone::Faint), colour),
        Block::Code(language, text) if is_one_command(language, text) => format!("    {text}"),
        Block::Code(_, text) => text.clone(),
        Block::Table(table) => text_table(table, colour),
    })
}

fn text_table(table: &DocumentTable, colour: bool) -> String {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).set_header(table.columns.iter().map(|column| &column.title));
    grid.add_rows(table.rows.iter().map(|row| row.cells.iter().map(|cell| &cell.text)));
    for (column, declared) in grid.column_iter_mut().zip(&table.columns) {
        column.set_padding((2, 0));
        column.set_cell_alignment(if declared.numeric { CellAlignment::Right } else { CellAlignment::Left });
    }
    let tones = [Tone::Faint].into_iter().chain(table.rows.iter().map(|row| row.tone));
    let lines = grid.lines().zip(tones).map(|(line, tone)| paint(line.trim_end(), code_of(tone), colour));
    lines.collect::<Vec<_>>().join("\n")
}

/// Keeps text from becoming markup, a link or a mention.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.replace("://", ":\u{200b}//").replace("www.", "www\u{200b}.").chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            '@' => escaped.push_str("@\u{200b}"),
            '\\' | '`' | '*' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', c]),
            // An underscore within a word is not markup, and a reason such as image_pull reads better unescaped.
            '_' if !escaped.ends_with(char::is_alphanumeric) => escaped.push_str("\\_"),
            c => escaped.push(c),
        }
    }
    escaped
}

/// Unless the document is to show everything, the result fits into a comment on GitHub.
pub fn markdown(document: &Document) -> String {
    let whole = markdown_of(&document.blocks);
    if whole.len() <= LARGEST_COMMENT || document.shows_all() {
        return whole;
    }
    // The folded blocks are dropped first, and then blocks from the end.
    let (mut kept, mut size, mut is_folded) = (Vec::new(), 0, false);
    for block in &document.blocks {
        match block {
            Block::Fold(_) => is_folded = true,
            Block::EndFold => is_folded = false,
            _ if is_folded => {}
            _ => {
                size += markdown_of([block]).len() + 1;
                if size > LARGEST_COMMENT {
                    break;
                }
                kept.push(block);
            }
        }
    }
    markdown_of(kept) + "\nDetails are left out, so that this fits into a comment. --all or -o json gives them.\n"
}

/// A fence with more backticks than the text has in a row, so that the text cannot end the code block early.
fn backticks_around(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

fn markdown_of<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> String {
    join(blocks, false, |block| match block {
        Block::Fold(summary) => format!("<details><summary>{}</summary>", escape(summary)),
        Block::EndFold => "</details>".into(),
        Block::Heading(text) => format!("### {}", escape(text)),
        Block::Paragraph(Tone::Bad, text) => format!("**{}**", escape(text)),
        Block::Paragraph(_, text) => escape(text),
        Block::Item(_, text) => format!("- {}", escape(text)),
        Block::Detail(text) => format!("  - {}", escape(text)),
        Block::Command(text) => format!("  - {0} {text} {0}", backticks_around(text, 1)),
        Block::Names { label, names, more } => format!("  - {}", escape(&listed(label, names, *more))),
        Block::Alert(name, status) => format!("  - {name} ({status})"),
        Block::Cut(text) => format!("{} {SEE_ALL}", escape(text)),
        Block::Code(language, text) => {
            let fence = backticks_around(text, 3);
            format!("{fence}{language}\n{text}\n{fence}")
        }
        Block::Table(DocumentTable { columns, rows }) => {
            let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
            let titles = line(columns.iter().map(|column| escape(&column.title)).collect());
            let rule = line(columns.iter().map(|column| if column.numeric { "--:" } else { "---" }.into()).collect());
            let rows = rows.iter().map(|row| line(row.cells.iter().map(|cell| escape(&cell.text)).collect()));
            [titles, rule].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
        }
    })
}

pub fn yaml(value: &serde_json::Value) -> String {
    // JSON is YAML too.
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}
