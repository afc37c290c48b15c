//! Parses the command line, and runs the command that it names.

mod answer;
mod context;
mod explain;
mod exporter;
mod fail_on;
mod follow;
mod help;
mod input;
mod logging;
mod make_room;
mod output;
mod pace;
mod plan;
mod progress;
mod questions;
mod repeats;
mod report;
mod run_flags;
mod runs;
mod runtime;
mod scope;
mod serve;
mod settings;
mod snapshot;
mod stderr;
mod values;
mod wait;

use std::{path::Path, process::ExitCode, sync::Arc};

use anyhow::{Result, bail, ensure};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};

use self::{
    context::{Context, Finding},
    exporter::ExporterFlags,
    input::SourceFlags,
    output::{OutputFlags, print},
    serve::ServeFlags,
    settings::{GivenFlags, MetricsFlags, SettingsFlags},
};
use crate::{
    actions::nodepool_status,
    net::tls,
    present::{commands::PROGRAM, render},
};

/// Tells whether each DaemonSet's next pod will run on every node, and what fixes it if not.
#[derive(Parser)]
#[command(version, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    exporter: ExporterFlags,
    #[command(flatten)]
    settings_flags: SettingsFlags,
    #[command(flatten)]
    serve: ServeFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the cluster, and serve metrics and a status page. This is the default
    Serve(Box<ServeFlags>),
    /// Print the metrics once
    Metrics(MetricsFlags),
    /// Show what needs attention, then headroom by DaemonSet and by pool
    Report(OutputFlags),
    /// Show what is wrong with one DaemonSet, node or pool, and what to do
    #[command(subcommand)]
    Explain(explain::Topic),
    /// Predict what a change would do, before you apply it
    Plan(plan::PlanFlags),
    /// Wait for a rollout, and say whether it went well
    Wait(wait::WaitFlags),
    /// Evict workload pods that can be spared, so that a DaemonSet's Pending pods fit
    MakeRoom(Box<make_room::MakeRoomFlags>),
    /// Start a DaemonSet's pods in batches, where the controller would start them all at once
    #[command(subcommand)]
    Pace(pace::PaceCommand),
    /// Save the cluster without its secrets, to share or to plan against offline
    Snapshot(snapshot::SnapshotFlags),
    /// Print the CustomResourceDefinition of NodePoolTemplate
    Crd,
    /// Print a shell's completion script
    Completions {
        /// The shell that will load it
        shell: clap_complete::Shell,
    },
}

/// Runs the command. The exit status is 0 if it found nothing, 1 for a finding, and 2 if it could not answer.
pub fn main() -> ExitCode {
    match run() {
        Ok(finding) => ExitCode::from(u8::from(finding)),
        Err(error) => {
            stderr::note(&format!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<Finding> {
    // The kube crate builds its TLS configuration from the process's default crypto provider, so install ours first.
    Arc::unwrap_or_clone(tls::provider()).install_default().ok();
    let executable = std::env::args_os().next().unwrap_or_default();
    let is_plugin = Path::new(&executable).file_stem().is_some_and(|name| name == "kubectl-headroom");
    let program = if is_plugin { "kubectl headroom" } else { PROGRAM };
    let definition = help::customise(Cli::command(), program);
    let matches = definition.clone().get_matches();
    repeats::ensure_no_values_are_dropped(definition)?;
    // The top level accepts the flags of `serve`, since that is the default command. If a command follows them, they
    // would be silently ignored.
    if let Some(command) = matches.subcommand_name() {
        let serve_flags = ServeFlags::augment_args(clap::Command::new("serve"));
        let given = |flag: &&clap::Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
        if let Some(flag) = serve_flags.get_arguments().find(given) {
            bail!(
                "--{} cannot come before {command}; put it after the command that takes it",
                flag.get_long().unwrap_or_default()
            );
        }
    }
    let Cli { command, source, exporter, settings_flags, serve } = Cli::from_arg_matches(&matches)?;
    let default = || if is_plugin { Command::Report(OutputFlags::default()) } else { Command::Serve(serve.into()) };
    let command = command.unwrap_or_else(default);
    exporter.check()?;
    if exporter.is_given() {
        let is_question = matches!(command, Command::Report(_) | Command::Explain(_) | Command::Plan(_));
        ensure!(is_question, "--exporter works only with report, explain and plan");
        if let Some(flag) = source.flag_conflicting_with_exporter() {
            bail!("--exporter and {flag} exclude each other; give one of them");
        }
    }
    let context = Context { program, source, exporter, settings_flags, given_flags: GivenFlags::of(&matches) };
    runtime::block_on(dispatch(command, &context))
}

async fn dispatch(command: Command, context: &Context) -> Result<Finding> {
    match command {
        Command::Report(output) => return questions::report(context, output).await,
        Command::Explain(topic) => return questions::explain(context, topic).await,
        Command::Plan(flags) => return questions::plan(context, flags).await,
        Command::Wait(flags) => return wait::run(context, flags).await,
        Command::MakeRoom(flags) if flags.follow.follow => follow::run(context, *flags).await?,
        Command::MakeRoom(flags) => return make_room::run(context, *flags).await,
        Command::Pace(mode) => return pace::run(context, mode).await,
        Command::Serve(flags) => serve::run(context, *flags).await?,
        Command::Metrics(flags) => report::metrics(context, &flags).await?,
        Command::Snapshot(flags) => snapshot::run(context, flags).await?,
        Command::Crd => print(|out| out.write_all(render::yaml(&nodepool_status::definition()).as_bytes()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), context.program.replace(' ', "-"), &mut script);
            print(|out| out.write_all(&script))?;
        }
    }
    Ok(false)
}
