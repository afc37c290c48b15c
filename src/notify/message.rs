//! The labels and annotations with which an alert goes to Alertmanager.

use std::time::Duration;

use super::ledger::Pairs;
use crate::{
    model::*,
    present::{
        DEMO_NOTICE,
        commands::{self, Target},
        labels::daemonset_labels,
    },
    report::{Alert, NAMED_NODES},
    simulate::remedies::Remedy,
};

pub struct NotifyOptions {
    pub labels: Pairs,
    pub runbook_url: String,
    pub resend_interval: Duration,
    pub keep_firing: Duration,
    pub stale_hold: Duration,
}

pub(super) fn labels(alert: &Alert, options: &NotifyOptions, demo: bool) -> Pairs {
    let mut labels = options.labels.clone();
    labels.extend(daemonset_labels(&alert.labels).into_iter().map(|(name, value)| (name, value.to_string())));
    let mut set = |name: &str, value: &str| labels.insert(name.into(), value.into());
    set("alertname", alert.name.name());
    set("severity", alert.severity.name());
    if let Some(daemonset) = &alert.daemonset {
        set("namespace", &daemonset.namespace);
        set("daemonset", &daemonset.name);
    }
    if let Some(reason) = alert.reason {
        set("reason", reason.name());
    }
    if let Some(pool) = &alert.nodepool {
        set("nodepool", pool);
    }
    if demo {
        set("demo", "true");
    }
    labels
}

pub(super) fn annotations(alert: &Alert, remedies: &[Remedy], options: &NotifyOptions, demo: bool) -> Pairs {
    let demo_notice = if demo { format!(" {DEMO_NOTICE}") } else { String::new() };
    let target = Target::of_exporter(options.labels.get("cluster").cloned(), !demo);
    let mut annotations = vec![
        ("summary", alert.name.declaration().summary.into()),
        ("description", format!("{}{demo_notice} Run: {}", alert.description, commands::for_alert(alert, &target))),
        ("runbook_url", format!("{}#{}", options.runbook_url, alert.name.anchor())),
        ("nodes", all_of(alert.nodes.iter().take(NAMED_NODES))),
        ("in_common", all_of(&alert.in_common)),
        ("victims", all_of(&alert.victims)),
        ("remedy", remedies.iter().map(|remedy| &*remedy.summary).collect::<Vec<_>>().join(" ")),
    ];
    if let Some(daemonset) = &alert.daemonset
        && let Some(first) = remedies.iter().find(|remedy| remedy.is_recommended())
    {
        annotations.push(("remedy_command", commands::for_remedy(daemonset, first, &target).unwrap_or_default()));
        annotations.push(("remedy_victims", some_of(&first.victims, 10)));
    }
    annotations.into_iter().filter(|(_, text)| !text.is_empty()).map(|(name, text)| (name.into(), text)).collect()
}
