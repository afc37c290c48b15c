//! The flags that all commands share.

use super::{
    exporter::ExporterFlags,
    input::SourceFlags,
    scope::Scope,
    settings::{GivenFlags, MetricsFlags, SettingsFlags},
};
use crate::{predict::Settings, present::commands::Target};

/// The parsed shared flags, which every command is given.
pub struct Context {
    /// The name under which the program was called: `daemonset-exporter` or `kubectl headroom`.
    pub program: &'static str,
    pub source: SourceFlags,
    pub exporter: ExporterFlags,
    pub settings_flags: SettingsFlags,
    pub given_flags: GivenFlags,
}

/// Whether a command found something that needs attention, which makes the exit status 1.
pub type Finding = bool;

impl Context {
    pub fn settings(&self, metrics: Option<&MetricsFlags>) -> Settings {
        self.settings_flags.settings(metrics)
    }

    pub fn target(&self) -> Target {
        Target { exporter_flags: self.exporter.as_words(), ..self.source.target(self.program) }
    }

    pub fn scope(&self) -> Scope<'_> {
        self.settings_flags.scope()
    }
}
