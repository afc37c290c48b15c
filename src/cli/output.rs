//! Prints a command's answer in the form that was asked for.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::present::{DEMO_NOTICE, Document, Tone, render};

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
    /// The form of the answer. markdown suits a pull request comment
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
    /// Show whole lists and every table
    #[arg(long)]
    all: bool,
}

impl OutputFlags {
    /// For a command that has no Markdown, and cuts no list.
    pub fn text_or_json(json: bool) -> OutputFlags {
        OutputFlags { output: if json { Form::Json } else { Form::Text }, all: true }
    }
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
        let mut doc = document(demo, self.all);
        write(&mut doc);
        if self.output == Form::Text {
            return print_text(&doc);
        }
        doc.notes(notes);
        print(|out| out.write_all(render::markdown(&doc).as_bytes()))
    }
}

pub fn document(demo: bool, all: bool) -> Document {
    let mut doc = Document::new(if all { usize::MAX } else { 15 });
    if demo {
        doc.paragraph(Tone::Faint, DEMO_NOTICE);
    }
    doc
}

pub fn print_text(doc: &Document) -> Result<()> {
    let declined =
        env::var_os("NO_COLOR").is_some_and(|it| !it.is_empty()) || env::var_os("TERM").is_some_and(|it| it == "dumb");
    print(|out| out.write_all(render::text(doc, io::stdout().is_terminal() && !declined).as_bytes()))
}
