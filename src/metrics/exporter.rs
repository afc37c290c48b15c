//! The exporter's metrics about itself. They are read at each scrape.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use super::family::{Family, Series};
use crate::{
    engine::View,
    model::*,
    notify::Delivery,
    webhook::{ReviewResult, Reviews},
};

/// The values from which the exporter's own metrics are written, as of one scrape.
pub struct ExporterState {
    pub view: Arc<View>,
    pub deliveries: Vec<Arc<Delivery>>,
    /// The webhook's counters, or `None` if the webhook is turned off.
    pub reviews: Option<Arc<Reviews>>,
    pub now: Time,
    pub process: Option<Process>,
}

pub struct Process {
    cpu_seconds: f64,
    resident_bytes: f64,
    started: f64,
}

impl Process {
    #[cfg(target_os = "linux")]
    pub fn read() -> Option<Process> {
        let stat = procfs::process::Process::myself().ok()?.stat().ok()?;
        let ticks = procfs::ticks_per_second() as f64;
        Some(Process {
            cpu_seconds: (stat.utime + stat.stime) as f64 / ticks,
            resident_bytes: (stat.rss * procfs::page_size()) as f64,
            started: procfs::boot_time_secs().ok()? as f64 + stat.starttime as f64 / ticks,
        })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn read() -> Option<Process> {
        None
    }
}

fn put_if_known(out: &mut Series, value: Option<f64>) {
    if let Some(value) = value {
        out.put(&[], value);
    }
}

/// The name and help of our only histogram.
pub const REVIEW_DURATION: (&str, &str) =
    ("daemonset_exporter_webhook_review_duration_seconds", "How long the webhook took to answer");

pub const FAMILIES: &[Family<ExporterState>] = &[
    Family {
        name: "daemonset_exporter_build_info",
        labels: "version",
        help: "Always 1.",
        series: |_, out| out.put(&[env!("CARGO_PKG_VERSION")], 1.0),
    },
    Family {
        name: "daemonset_exporter_demo",
        labels: "",
        help: "1 if the figures are made-up demo data.",
        series: |state, out| out.flag(&[], state.view.demo),
    },
    Family {
        name: "daemonset_exporter_stale",
        labels: "",
        help: "1 before the first lists are complete, and whenever the exporter cannot see the cluster or keep up.",
        series: |state, out| out.flag(&[], state.view.is_stale(state.now)),
    },
    Family {
        name: "daemonset_exporter_data_timestamp_seconds",
        labels: "",
        help: "The last moment for which the figures are known to hold. It stands still while they are stale.",
        series: |state, out| put_if_known(out, state.view.as_of().map(Time::seconds)),
    },
    Family {
        name: "daemonset_exporter_synced",
        labels: "kind",
        help: "1 while changes to objects of the kind reach the exporter.",
        series: |state, out| {
            for (kind, health) in &state.view.health.kinds {
                out.flag(&[kind.name()], health.is_synced());
            }
        },
    },
    Family {
        name: "daemonset_exporter_degraded",
        labels: "kind reason",
        help: "1 if the kind cannot be read: it is forbidden, absent from the cluster, or there is another error.",
        series: |state, out| {
            for (kind, health) in &state.view.health.kinds {
                for how in Degradation::ALL {
                    out.flag(&[kind.name(), how.name()], health.degraded == Some(*how));
                }
            }
        },
    },
    Family {
        name: "daemonset_exporter_watch_errors_total",
        labels: "kind",
        help: "Failed lists and watches.",
        series: |state, out| {
            for (kind, health) in &state.view.health.kinds {
                out.put(&[kind.name()], health.errors as f64);
            }
        },
    },
    Family {
        name: "daemonset_exporter_skipped_objects",
        labels: "kind",
        help: "Objects that cannot be decoded at present. Figures that depend on them are withheld.",
        series: |state, out| {
            let skipped = state.view.report().into_iter().flat_map(|report| &report.skipped_objects);
            for (kind, objects) in skipped {
                out.count(&[kind.name()], *objects);
            }
        },
    },
    Family {
        name: "daemonset_exporter_analysis_duration_seconds",
        labels: "",
        help: "How long the last analysis of the whole cluster took.",
        series: |state, out| {
            put_if_known(out, state.view.analysis.as_ref().map(|analysis| analysis.took.as_secs_f64()))
        },
    },
    Family {
        name: "daemonset_exporter_analysis_timestamp_seconds",
        labels: "",
        help: "When the last analysis ran. None runs while nothing changes.",
        series: |state, out| {
            put_if_known(out, state.view.analysis.as_ref().map(|analysis| analysis.finished_at.seconds()))
        },
    },
    Family {
        name: "daemonset_exporter_alertmanager_up",
        labels: "alertmanager",
        help: "0 if the last request to the Alertmanager failed.",
        series: |state, out| {
            for delivery in &state.deliveries {
                out.flag(&[&delivery.url], !delivery.failing.load(Relaxed));
            }
        },
    },
    Family {
        name: "daemonset_exporter_alertmanager_alerts_sent_total",
        labels: "alertmanager",
        help: "Alerts that the Alertmanager accepted, repeats included.",
        series: |state, out| {
            for delivery in &state.deliveries {
                out.put(&[&delivery.url], delivery.sent.load(Relaxed) as f64);
            }
        },
    },
    Family {
        name: "daemonset_exporter_alertmanager_errors_total",
        labels: "alertmanager",
        help: "Failed requests to the Alertmanager.",
        series: |state, out| {
            for delivery in &state.deliveries {
                out.put(&[&delivery.url], delivery.errors.load(Relaxed) as f64);
            }
        },
    },
    Family {
        name: "daemonset_exporter_webhook_reviews_total",
        labels: "result",
        help: "Changes that the webhook was asked about. Every result but denied admits the change.",
        series: |state, out| {
            let Some(reviews) = &state.reviews else { return };
            for result in ReviewResult::ALL {
                out.put(&[result.name()], reviews.count(*result) as f64);
            }
        },
    },
    Family {
        name: "process_cpu_seconds_total",
        labels: "",
        help: "The exporter's CPU time.",
        series: |state, out| put_if_known(out, state.process.as_ref().map(|process| process.cpu_seconds)),
    },
    Family {
        name: "process_resident_memory_bytes",
        labels: "",
        help: "The exporter's resident memory.",
        series: |state, out| put_if_known(out, state.process.as_ref().map(|process| process.resident_bytes)),
    },
    Family {
        name: "process_start_time_seconds",
        labels: "",
        help: "When the exporter started.",
        series: |state, out| put_if_known(out, state.process.as_ref().map(|process| process.started)),
    },
];
