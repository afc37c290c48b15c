//! The flags that all commands share.

use super::{
    exporter::ExporterFlags,
    input::SourceFlags,
    scope::Scope,
    settings::{GivenFlags, MetricsFlags, SettingsFlags},
};
use crate::{predict::Settings, present::commands::Target};

/// What every command gets.
pub struct Context {
    /// How we were called.
    pub program: &'static str,
    pub source: SourceFlags,
    pub exporter: ExporterFlags,
    pub settings_flags: SettingsFlags,
    pub given_flags: GivenFlags,
}

/// Whether a command that could answer found something.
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
