//! Sets up logging for the commands that keep running: `serve` and `make-room --follow`.

use std::io::IsTerminal;

use clap::{Args, ValueEnum};
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(Args)]
pub struct LogFlags {
    /// error, warn, info or debug
    #[arg(long = "log.level", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
    /// The form of log lines
    #[arg(long = "log.format", value_name = "FORM", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    #[value(alias = "logfmt")]
    Text,
    Json,
}

impl LogFlags {
    pub fn start(&self) {
        // Keep only this crate's lines, since libraries log requests and objects, which may hold a pod's environment.
        let only_ours =
            tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level));
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => only_ours.with(lines.with_ansi(std::io::stderr().is_terminal())).init(),
            LogFormat::Json => only_ours.with(lines.json().flatten_event(true)).init(),
        }
    }
}
