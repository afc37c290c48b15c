//! Things worth knowing that are no reason to alert.

use std::time::Duration;

use serde::Serialize;

use super::{
    daemonset::DaemonSetReport,
    pools::{Pool, is_startup_taint},
    reason::{Reason, Verdict},
    subject::Subject,
    survey::Survey,
};
use crate::model::*;

/// A startup taint that is still there this long after the node settled has been forgotten.
const STARTUP: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    pub subject: String,
    pub text: String,
}

pub fn of_daemonset(subject: &Subject, report: &DaemonSetReport) -> Vec<Notice> {
    let mut texts = Vec::new();
    if let Some(pods) = report.pending.get(&Reason::VirtualNode) {
        texts.push(format!(
            "{} can never run, on virtual nodes. Exclude them by required node affinity: \
             eks.amazonaws.com/compute-type NotIn [fargate], type NotIn [virtual-kubelet].",
            count(*pods, "pod")
        ));
    }
    let ports = &subject.ds.template.ports;
    if let Some(port) = ports.first().filter(|_| subject.ds.strategy.surges()) {
        texts.push(format!("It surges and takes host port {port}, so a new pod cannot start beside a ready old one."));
    }
    let nodes = |verdict| Some(report.nodes(verdict)).filter(|nodes| *nodes > 0).map(|nodes| count(nodes, "node"));
    texts.extend(nodes(Verdict::Preempts).map(|nodes| format!("Its next pod would evict other pods on {nodes}.")));
    texts.extend(nodes(Verdict::Unknown).map(|nodes| format!("Whether its next pod runs is not known for {nodes}.")));
    if report.outranked_nodes > 0 {
        let nodes = count(report.outranked_nodes, "node");
        texts.push(format!("Workloads outrank its priority of {} on {nodes}, and may preempt it.", report.priority));
    }
    texts.into_iter().map(|text| Notice { subject: subject.ds.key.to_string(), text }).collect()
}

pub fn of_cluster(survey: &Survey, pools: &[Pool]) -> Vec<Notice> {
    let mut notices = Vec::new();
    for kind in Kind::ALL {
        let objects: Vec<_> = survey.cluster.unreadable_of(*kind).collect();
        notices.extend(objects.first().map(|first| Notice {
            subject: format!("{kind} {}", some_of(objects.iter().map(|object| &object.key), 3)),
            text: format!("Could not be read, so figures that depend on it are withheld: {}", first.error),
        }));
    }
    for template in survey.cluster.pool_templates.values() {
        let subject = format!("NodePoolTemplate {}", template.key);
        notices
            .extend(template.spec.as_ref().err().map(|error| Notice { subject, text: format!("Not in use: {error}") }));
    }
    let mut tainted = std::collections::BTreeMap::<_, Vec<_>>::new();
    for view in survey.nodes.iter().filter(|view| view.state == NodeState::Healthy) {
        let lingers = || survey.has_passed(view.node.settles(survey.settings.node_grace) + STARTUP);
        let startup = view.node.taints.iter().filter(|taint| is_startup_taint(survey, survey.pool_of(view), taint));
        startup.filter(|_| lingers()).for_each(|taint| tainted.entry(taint).or_default().push(&view.node.name));
    }
    notices.extend(tainted.into_iter().map(|(taint, nodes)| Notice {
        subject: some_of(nodes, 3),
        text: format!("The startup taint {taint} was never removed, and keeps other DaemonSets away."),
    }));
    for pool in pools {
        for share in pool.daemonsets.iter().filter(|share| !share.undeclared_labels.is_empty()) {
            let text = format!(
                "Karpenter does not budget for it in NodePool {}, which does not declare the label {}.",
                pool.nodepool,
                all_of(&share.undeclared_labels)
            );
            let notice = Notice { subject: share.daemonset.to_string(), text };
            if !notices.contains(&notice) {
                notices.push(notice);
            }
        }
    }
    notices
}
