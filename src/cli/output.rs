//! Prints a command's answer in the form that was asked for.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::terminal::{DEMO_NOTICE, Document, Tone, render};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Form {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// markdown suits a pull request comment
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
    /// Do not cut long lists
    #[arg(long)]
    all: bool,
}

/// Writes to standard output. A reader that has gone is no error, and changes no exit status.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(anyhow!("cannot write the output ({error})")),
        _ => Ok(()),
    }
}

impl OutputFlags {
    /// `notes` have been said on standard error already, which JSON and Markdown may travel without.
    pub fn show(
        &self,
        demo: bool,
        notes: &[String],
        json: &impl Serialize,
        write: impl FnOnce(&mut Document),
    ) -> Result<()> {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            demo: bool,
            notes: &'a [String],
            #[serde(flatten)]
            answer: T,
        }
        if self.output == Form::Json {
            return print(|out| {
                serde_json::to_writer_pretty(&mut *out, &Envelope { demo, notes, answer: json })?;
                writeln!(out)
            });
        }
        let mut doc = Document::new(if self.all { usize::MAX } else { 15 }, "--all shows them.");
        if demo {
            doc.paragraph(Tone::Faint, DEMO_NOTICE);
        }
        write(&mut doc);
        if self.output == Form::Markdown {
            notes.iter().for_each(|note| doc.paragraph(Tone::Faint, format!("Note: {note}")));
        }
        let wanted = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let colour = io::stdout().is_terminal()
            && !wanted("NO_COLOR")
            && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        let text = if self.output == Form::Markdown { render::markdown(&doc) } else { render::text(&doc, colour) };
        print(|out| out.write_all(text.as_bytes()))
    }
}
