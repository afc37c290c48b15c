//! The flags that shape the analysis.

use std::{collections::BTreeMap, time::Duration};

use clap::{ArgMatches, Args, CommandFactory, Parser, ValueEnum, parser::ValueSource};
use serde::{Deserialize, Serialize};

use super::{
    scope::Scope,
    values::{duration, ratio},
};
use crate::{
    model::*,
    predict::{DEFAULT_POOL_LABELS, Settings, Thresholds},
    present::commands::PROGRAM,
};

#[derive(Parser)]
pub struct SettingsFlags {
    #[command(flatten)]
    analysis: AnalysisFlags,
    #[command(flatten)]
    thresholds: ThresholdFlags,
}

/// The [`SettingsFlags`] that were given on a command line, by long name and with their unparsed values. A command
/// sends these with `--exporter`, and they override the exporter's own flags for that question.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct GivenFlags(BTreeMap<String, Vec<String>>);

impl GivenFlags {
    pub fn of(matches: &ArgMatches) -> GivenFlags {
        let mut given = BTreeMap::new();
        for flag in SettingsFlags::command().get_arguments() {
            let (id, name) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                let values = matches.get_raw(id).into_iter().flatten().filter(|_| flag.get_action().takes_values());
                given.insert(name.into(), values.map(|value| value.to_string_lossy().into()).collect());
            }
        }
        GivenFlags(given)
    }

    /// Combines the exporter's flags (`self`) with a caller's, which take precedence. The exporter's namespace flags
    /// are dropped, so that the caller gets the same namespaces as if it had read the cluster itself.
    pub fn overridden_by(&self, callers: &GivenFlags) -> Result<SettingsFlags, clap::Error> {
        let mut flags = self.0.clone();
        flags.retain(|name, _| !matches!(&**name, "namespace" | "all-namespaces" | "exclude-namespace"));
        flags.extend(callers.0.clone());
        let mut words = vec![PROGRAM.to_owned()];
        for (name, values) in flags {
            if values.is_empty() {
                words.push(format!("--{name}"));
            }
            words.extend(values.iter().map(|value| format!("--{name}={value}")));
        }
        SettingsFlags::try_parse_from(words)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Analysis")]
struct AnalysisFlags {
    /// Report only on DaemonSets of these namespaces
    #[arg(short, long, global = true, value_name = "NS", value_delimiter = ',')]
    namespace: Vec<String>,
    /// Report on all namespaces, which is the default
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,
    /// Do not report on DaemonSets of these namespaces. Their pods still count on the nodes
    #[arg(long, global = true, value_name = "NS", value_delimiter = ',')]
    exclude_namespace: Vec<String>,
    /// A node label that names the pool; the first one present counts [default: those of the known providers]
    #[arg(long, global = true, value_name = "KEY", value_delimiter = ',')]
    nodepool_label: Vec<String>,
    /// How long a node counts as new, and raises no alert, after it joins or becomes Ready
    #[arg(long, global = true, value_name = "DURATION", default_value = "5m", value_parser = duration)]
    node_grace: Duration,
    /// Cluster Autoscaler's --scale-down-utilization-threshold. Pass 1 if it ignores DaemonSets, or does not run
    #[arg(long, global = true, hide_short_help = true, value_name = "RATIO", default_value = "0.5", value_parser = ratio)]
    scale_down_threshold: f64,
    /// A DaemonSet label, such as team, to put on daemonset_info and on alerts
    #[arg(long, global = true, value_name = "KEY", value_delimiter = ',')]
    daemonset_label: Vec<String>,
}

impl SettingsFlags {
    pub fn scope(&self) -> Scope<'_> {
        Scope(&self.analysis.namespace)
    }

    pub fn settings(&self, metrics: Option<&MetricsFlags>) -> Settings {
        let SettingsFlags { analysis, thresholds } = self;
        let default_labels = || DEFAULT_POOL_LABELS.map(String::from).into();
        let amount = |resource: &str, quantity| Resources::rounded(&[(resource.into(), quantity)].into()).get(resource);
        Settings {
            pool_labels: if analysis.nodepool_label.is_empty() {
                default_labels()
            } else {
                analysis.nodepool_label.clone()
            },
            node_grace: analysis.node_grace,
            scale_down_threshold: analysis.scale_down_threshold,
            namespaces: if analysis.all_namespaces { vec![] } else { analysis.namespace.clone() },
            excluded_namespaces: analysis.exclude_namespace.clone(),
            daemonset_labels: analysis.daemonset_label.clone(),
            all_pod_headroom: metrics.is_some_and(|flags| flags.pod_headroom == PodHeadroom::All),
            thresholds: Thresholds {
                critical_hold: thresholds.critical_hold,
                warning_hold: thresholds.warning_hold,
                drift_ratio: thresholds.drift_ratio,
                drift_cpu: amount(CPU, thresholds.drift_cpu),
                drift_memory: amount(MEMORY, thresholds.drift_memory),
                herd_pods: thresholds.herd_pods.get(),
                herd_min_pods: thresholds.herd_min_pods.get(),
                herd_ratio: thresholds.herd_ratio,
                preempted_pods: thresholds.preempted_pods.get(),
                preemption_window: thresholds.preemption_window,
            },
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Alert thresholds")]
struct ThresholdFlags {
    /// How long the condition of a critical alert lasts before it fires
    #[arg(long = "alert.critical-hold", global = true, hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "5m", value_parser = duration)]
    critical_hold: Duration,
    /// How long the condition of a warning lasts before it fires
    #[arg(long = "alert.warning-hold", global = true, hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "15m", value_parser = duration)]
    warning_hold: Duration,
    /// DaemonSetRequestDrift needs pods to request this much more than the template, where 0.2 means 20%
    #[arg(long = "alert.drift-ratio", global = true, hide_short_help = true)]
    #[arg(value_name = "RATIO", default_value = "0.2", value_parser = ratio)]
    drift_ratio: f64,
    /// CPU drift up to this amount never alerts
    #[arg(
        long = "alert.drift-cpu",
        global = true,
        hide_short_help = true,
        value_name = "QUANTITY",
        default_value = "50m"
    )]
    drift_cpu: Quantity,
    /// Memory drift up to this amount never alerts
    #[arg(
        long = "alert.drift-memory",
        global = true,
        hide_short_help = true,
        value_name = "QUANTITY",
        default_value = "64Mi"
    )]
    drift_memory: Quantity,
    /// This many pod starts in a minute are always a thundering herd
    #[arg(long = "alert.herd-pods", global = true, hide_short_help = true, value_name = "N", default_value = "100")]
    herd_pods: std::num::NonZeroUsize,
    /// This many starts are a herd too, if they are also --alert.herd-ratio of the DaemonSet's nodes
    #[arg(long = "alert.herd-min-pods", global = true, hide_short_help = true, value_name = "N", default_value = "20")]
    herd_min_pods: std::num::NonZeroUsize,
    /// The share of the DaemonSet's nodes for --alert.herd-min-pods, where 0.25 means 25%
    #[arg(long = "alert.herd-ratio", global = true, hide_short_help = true)]
    #[arg(value_name = "RATIO", default_value = "0.25", value_parser = ratio)]
    herd_ratio: f64,
    /// DaemonSetPreemptedPods fires once the scheduler has evicted this many pods for one DaemonSet
    #[arg(
        long = "alert.preempted-pods",
        global = true,
        hide_short_help = true,
        value_name = "N",
        default_value = "10"
    )]
    preempted_pods: std::num::NonZeroUsize,
    /// For how long an evicted pod counts as recent
    #[arg(long = "alert.preemption-window", global = true, hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "10m", value_parser = duration)]
    preemption_window: Duration,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum PodHeadroom {
    Worst,
    All,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum NodeHeadroom {
    All,
    None,
}

#[derive(Args)]
#[command(next_help_heading = "Metrics")]
pub struct MetricsFlags {
    /// The nodes that get daemonset_pod_headroom: the worst 20 on which the pod does not simply fit, or all
    #[arg(long = "metrics.pod-headroom", value_name = "WHICH", default_value = "worst")]
    pod_headroom: PodHeadroom,
    /// The nodes that get daemonset_node_headroom
    #[arg(long = "metrics.node-headroom", value_name = "WHICH", default_value = "all")]
    node_headroom: NodeHeadroom,
}

impl MetricsFlags {
    pub fn per_node(&self) -> bool {
        self.node_headroom == NodeHeadroom::All
    }
}
