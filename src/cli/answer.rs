//! What `report`, `explain` and `plan` answer from, and what they answer with. It is the same whether the command has
//! read the cluster or the exporter has, so that the two cannot differ.

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::{
    context::{Context, Finding},
    output::{OutputFlags, print},
    scope::Scope,
    stderr::note,
};
use crate::{
    history::History,
    model::*,
    predict::{Inputs, Settings},
    present::{Document, commands::Target},
    source::Loaded,
};

/// A question is being put to a cluster.
pub struct Asking<'a> {
    pub inputs: &'a Inputs<'a>,
    pub scope: Scope<'a>,
    pub target: Target,
    pub output: OutputFlags,
    pub demo: bool,
    /// For JSON and Markdown.
    pub notes: Vec<String>,
    /// Lines that have yet to be said on standard error.
    pub stderr: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Answer {
    pub stdout: String,
    pub is_finding: Finding,
}

/// All that the command is to print.
#[derive(Deserialize, Serialize)]
pub struct Reply {
    pub stderr: Vec<String>,
    pub answer: Result<Answer, String>,
}

/// A cluster that the command has read itself.
pub struct OwnRead {
    /// It is never freed. The process is about to end, and half a million pods would take a tenth of a second.
    pub cluster: &'static Cluster,
    history: History,
    settings: Settings,
    now: Time,
    demo: bool,
    notes: Vec<String>,
}

impl OwnRead {
    pub fn new(context: &Context, Loaded { cluster, now, demo, notes }: Loaded) -> OwnRead {
        let (history, settings) = (History::of_present(&cluster, now), context.settings(None));
        OwnRead { cluster: Box::leak(Box::new(cluster)), history, settings, now, demo, notes }
    }

    pub fn inputs(&self) -> Inputs<'_> {
        Inputs::new(self.cluster, &self.history, &self.settings, self.now)
    }

    pub fn asking<'a>(&self, inputs: &'a Inputs<'a>, context: &'a Context, output: OutputFlags) -> Asking<'a> {
        let (scope, target, notes) = (context.scope(), context.target(), self.notes.clone());
        Asking { inputs, scope, target, output, demo: self.demo, notes, stderr: Vec::new() }
    }
}

impl Asking<'_> {
    pub fn note(&mut self, text: String) {
        self.stderr.push(format!("note: {text}"));
        self.notes.push(text);
    }

    pub fn warn(&mut self, text: String) {
        self.stderr.push(format!("warning: {text}"));
        self.notes.push(text);
    }

    pub fn answer(
        &self,
        is_finding: Finding,
        json: &impl Serialize,
        write: impl FnOnce(&mut Document),
    ) -> Result<Answer> {
        let stdout = self.output.render(self.demo, &self.notes, json, |doc| {
            doc.target = self.target.clone();
            write(doc);
        })?;
        Ok(Answer { stdout, is_finding })
    }

    pub fn reply(self, answer: Result<Answer>) -> Reply {
        Reply { stderr: self.stderr, answer: answer.map_err(|error| error.to_string()) }
    }
}

impl Reply {
    pub fn show(self) -> Result<Finding> {
        for line in &self.stderr {
            note(line);
        }
        let answer = self.answer.map_err(|error| anyhow!(error))?;
        print(|out| out.write_all(answer.stdout.as_bytes()))?;
        Ok(answer.is_finding)
    }
}
