//! Prints a command's answer in the form that was asked for.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::present::{DEMO_NOTICE, Document, Tone, render};

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
enum Form {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Args, Clone, Copy, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// The form of the answer. markdown suits a pull request comment
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
    /// Show whole lists and every table
    #[arg(long)]
    all: bool,
    #[arg(skip = wants_colour())]
    colour: bool,
}

impl Default for OutputFlags {
    fn default() -> Self {
        OutputFlags { output: Form::Text, all: false, colour: wants_colour() }
    }
}

impl OutputFlags {
    /// The output flags for `pace` and `make-room`, which offer no Markdown and never shorten a list.
    pub fn text_or_json(json: bool) -> OutputFlags {
        OutputFlags { output: if json { Form::Json } else { Form::Text }, all: true, colour: wants_colour() }
    }
}

/// Writes to standard output. A closed pipe, as with `| head`, is not an error and does not change the exit status.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(anyhow!("cannot write the output ({error})")),
        _ => Ok(()),
    }
}

impl OutputFlags {
    pub fn is_markdown(&self) -> bool {
        self.output == Form::Markdown
    }

    pub fn is_for_terminal(&self) -> bool {
        self.output == Form::Text && io::stdout().is_terminal()
    }

    pub fn is_json(&self) -> bool {
        self.output == Form::Json
    }

    pub fn show(
        &self,
        demo: bool,
        notes: &[String],
        json: &impl Serialize,
        write: impl FnOnce(&mut Document),
    ) -> Result<()> {
        let text = self.render(demo, notes, json, write)?;
        print(|out| out.write_all(text.as_bytes()))
    }

    /// Formats the answer: `json` is serialised for JSON, and `write` fills the document for text and Markdown.
    ///
    /// The caller prints `notes` on standard error. JSON and Markdown include them too, since such output is often
    /// passed on without standard error.
    pub fn render(
        &self,
        demo: bool,
        notes: &[String],
        json: &impl Serialize,
        write: impl FnOnce(&mut Document),
    ) -> Result<String> {
        #[derive(Serialize)]
        struct Envelope<'a, T> {
            demo: bool,
            notes: &'a [String],
            #[serde(flatten)]
            answer: T,
        }
        if self.is_json() {
            return Ok(serde_json::to_string_pretty(&Envelope { demo, notes, answer: json })? + "\n");
        }
        let mut doc = Document::new(if self.all { usize::MAX } else { 15 });
        if demo {
            doc.paragraph(Tone::Faint, DEMO_NOTICE);
        }
        write(&mut doc);
        if self.output == Form::Text {
            return Ok(render::text(&doc, self.colour));
        }
        doc.notes(notes);
        Ok(render::markdown(&doc))
    }
}

fn wants_colour() -> bool {
    let declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
        || env::var_os("TERM").is_some_and(|term| term == "dumb");
    io::stdout().is_terminal() && !declined
}
