//! Flags and wiring.

mod explain;
mod input;
mod output;
mod pace;
mod plan;
mod report;
mod serve;
mod settings;
mod snapshot;
mod values;

use std::{collections::BTreeSet, path::Path, process::ExitCode, sync::Arc};

use anyhow::{Result, bail};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, parser::ValueSource};

use self::{
    input::SourceFlags,
    output::{OutputFlags, print},
    serve::ServeFlags,
    settings::{AnalysisFlags, MetricsFlags, ThresholdFlags},
};
use crate::{analysis::Settings, model::*, source::api::Api, status, terminal, web};

const NAME: &str = env!("CARGO_PKG_NAME");

/// Tells whether each DaemonSet's next pod will run on every node, and what fixes it if not.
#[derive(Parser)]
#[command(version, max_term_width = 120, after_help = "Exit status: 0 nothing found, 1 a finding, 2 could not answer.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    analysis: AnalysisFlags,
    #[command(flatten)]
    serve: ServeFlags,
    #[command(flatten)]
    thresholds: ThresholdFlags,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the cluster, and serve metrics and a status page (the default)
    Serve(Box<ServeFlags>),
    /// Print one scrape
    Metrics(MetricsFlags),
    /// Show what needs attention, then headroom by DaemonSet and by pool
    Report(OutputFlags),
    /// Show the arithmetic behind a figure, and the remedies
    #[command(subcommand)]
    Explain(explain::Subject),
    /// Show what applying manifests would do
    Plan(plan::PlanFlags),
    /// Release pods gradually where the controller would start them all at once
    #[command(subcommand)]
    Pace(pace::Mode),
    /// Write a snapshot without secrets, to share or to plan against offline
    Snapshot(snapshot::SnapshotFlags),
    /// Print the CustomResourceDefinition of NodePoolTemplate
    Crd,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// What every command gets.
struct Context {
    /// How we were called.
    program: &'static str,
    source: SourceFlags,
    analysis: AnalysisFlags,
    thresholds: ThresholdFlags,
}

/// Whether a command that could answer found something.
type Finding = bool;

impl Context {
    fn settings(&self, metrics: Option<&MetricsFlags>) -> Settings {
        self.analysis.settings(&self.thresholds, metrics)
    }

    /// For manifests and names that state none, as kubectl has it.
    fn namespace<'a>(&'a self, api: Option<&'a Api>) -> Result<&'a str> {
        match &self.analysis.namespace[..] {
            [] => Ok(api.map_or("default", Api::default_namespace)),
            [only] => Ok(only),
            _ => bail!("this command takes only one --namespace"),
        }
    }

    /// Charts often leave the namespace out, and then an update would pass for a second DaemonSet.
    fn warn_of_namesake(&self, cluster: &Cluster, planned: &Key, default_namespace: &str) -> Option<String> {
        let defaulted = self.analysis.namespace.is_empty() && *planned.namespace == *default_namespace;
        let is_new = defaulted && !cluster.daemonsets.contains_key(planned);
        let other = cluster.daemonsets.keys().find(|key| is_new && key.name == planned.name)?;
        let text = format!("{planned} would be new, but {other} exists; if you mean that, pass -n {}", other.namespace);
        terminal::note(&format!("warning: {text}"));
        Some(text)
    }

    /// A misspelt namespace would have nothing to report, which reads as an all-clear.
    fn ensure_namespaces_exist(&self, cluster: &Cluster) -> Result<()> {
        let of_daemonsets = cluster.daemonsets.keys().map(|key| &key.namespace);
        let known: BTreeSet<_> =
            cluster.namespaces.keys().map(|key| &key.name).chain(of_daemonsets).map(|it| it.to_string()).collect();
        match self.analysis.namespace.iter().find(|wanted| !known.contains(*wanted)) {
            Some(unknown) => Err(not_found("namespace", unknown, known.into_iter().collect())),
            None => Ok(()),
        }
    }

    /// Finds `NS/NAME`, or a bare name that `-n` or its being unique makes clear.
    fn daemonset<'a>(&self, cluster: &'a Cluster, name: &str) -> Result<&'a DaemonSet> {
        let Ok(wanted) = name.parse::<Key>();
        let in_scope = |namespace: &str| match &*wanted.namespace {
            "" => self.analysis.namespace.is_empty() || self.analysis.namespace.iter().any(|it| it == namespace),
            stated => stated == namespace,
        };
        let is_it = |key: &Key| key.name == wanted.name && in_scope(&key.namespace);
        if let Some(broken) = cluster.unreadable_of(Kind::DaemonSet).find(|it| is_it(&it.key)) {
            bail!("DaemonSet {} cannot be read: {}", broken.key, broken.error);
        }
        match cluster.daemonsets.values().filter(|ds| is_it(&ds.key)).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => Err(not_found("DaemonSet", name, cluster.daemonsets.keys().map(Key::to_string).collect())),
            ref several => bail!("{name} is ambiguous; write one of: {}", all_of(several.iter().map(|ds| &ds.key))),
        }
    }
}

fn not_found(kind: &str, name: &str, known: Vec<String>) -> anyhow::Error {
    let base = |name: &str| name.rsplit('/').next().unwrap_or_default().to_owned();
    let similar = |it: &&String| closest(&base(name), [&*base(it)]).is_some();
    let meant = closest(name, known.iter().map(|it| &**it)).or_else(|| known.iter().find(similar).map(|it| &**it));
    let help = match meant {
        Some(meant) => format!("did you mean {meant}?"),
        None if known.is_empty() => "the cluster has none".into(),
        None => format!("there are: {}", some_of(&known, 8)),
    };
    anyhow::anyhow!("there is no {kind} {name:?}; {help}")
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().on_thread_park(serve::nap::if_wanted).build()?)
}

/// Resolves on Ctrl-C or SIGTERM. Listening starts at the call.
fn interrupted() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

pub fn main() -> ExitCode {
    match run() {
        Ok(finding) => ExitCode::from(u8::from(finding)),
        Err(error) => {
            terminal::note(&format!("error: {error}"));
            ExitCode::from(2)
        }
    }
}

fn run() -> Result<Finding> {
    // kube builds its TLS configuration from the process's default.
    Arc::unwrap_or_clone(web::tls::provider()).install_default().ok();
    let called = std::env::args_os().next().unwrap_or_default();
    let plugin = Path::new(&called).file_stem().is_some_and(|name| name == "kubectl-headroom");
    let program = if plugin { "kubectl headroom" } else { NAME };
    let matches = Cli::command().bin_name(program).get_matches();
    if let Some(command) = matches.subcommand_name() {
        let of_serve = ServeFlags::augment_args(clap::Command::new("serve"));
        let given = |flag: &&clap::Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
        if let Some(flag) = of_serve.get_arguments().find(given) {
            bail!(
                "--{} cannot come before {command}; put it after the command that takes it",
                flag.get_long().unwrap_or_default()
            );
        }
    }
    let Cli { command, source, analysis, serve, thresholds } = Cli::from_arg_matches(&matches)?;
    let default = || if plugin { Command::Report(OutputFlags::default()) } else { Command::Serve(serve.into()) };
    let context = Context { program, source, analysis, thresholds };
    let runtime = runtime()?;
    let finding = runtime.block_on(dispatch(command.unwrap_or_else(default), &context));
    // A name lookup that hangs must not keep us from exiting.
    runtime.shutdown_background();
    finding
}

async fn dispatch(command: Command, context: &Context) -> Result<Finding> {
    match command {
        Command::Report(output) => return report::report(context, &output).await,
        Command::Explain(subject) => return explain::run(context, subject).await,
        Command::Plan(flags) => return plan::run(context, flags).await,
        Command::Pace(mode) => return pace::run(context, mode).await,
        Command::Serve(flags) => serve::run(context, *flags).await?,
        Command::Metrics(flags) => report::metrics(context, &flags).await?,
        Command::Snapshot(flags) => snapshot::run(context, flags).await?,
        Command::Crd => print(|out| out.write_all(terminal::yaml(&status::definition()).as_bytes()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), context.program.replace(' ', "-"), &mut script);
            print(|out| out.write_all(&script))?;
        }
    }
    Ok(false)
}
