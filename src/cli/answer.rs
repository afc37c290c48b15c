//! The input and the result of `report`, `explain` and `plan`.
//!
//! The same types serve whether the command reads the cluster itself or asks the exporter, so that the two answers
//! cannot differ.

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

/// Everything that is needed to answer one question, and the notes that are collected along the way.
pub struct Asking<'a> {
    pub inputs: &'a Inputs<'a>,
    pub scope: Scope<'a>,
    pub target: Target,
    pub output: OutputFlags,
    pub demo: bool,
    /// The notes and warnings to include in JSON and Markdown output.
    pub notes: Vec<String>,
    /// The lines that the command has yet to print on standard error.
    pub stderr: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub struct Answer {
    pub stdout: String,
    pub is_finding: Finding,
}

/// Everything that the command is to print. With `--exporter`, this is the body of the exporter's response.
#[derive(Deserialize, Serialize)]
pub struct Reply {
    pub stderr: Vec<String>,
    pub answer: Result<Answer, String>,
}

/// A cluster that the command has read itself, instead of asking the exporter.
pub struct LoadedCluster {
    /// The cluster is leaked on purpose. The process is about to end, and freeing half a million pods would take a
    /// tenth of a second.
    pub cluster: &'static Cluster,
    history: History,
    settings: Settings,
    now: Time,
    demo: bool,
    notes: Vec<String>,
}

impl LoadedCluster {
    pub fn new(context: &Context, Loaded { cluster, now, demo, notes }: Loaded) -> LoadedCluster {
        let (history, settings) = (History::from_current_objects(&cluster, now), context.settings(None));
        LoadedCluster { cluster: Box::leak(Box::new(cluster)), history, settings, now, demo, notes }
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
