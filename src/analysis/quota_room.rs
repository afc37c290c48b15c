//! How many of a DaemonSet's pods its namespace's quotas can hold.
//!
//! A quota is shared by all nodes, and the controller picks nodes at random. So the number of refused pods is
//! predicted, while the nodes that they are charged to are our choice: those without a pod, then the last by name.

use std::sync::Arc;

use super::{next::NextPod, rollout, subject::Subject};
use crate::{model::*, scheduling::quota::Consumer};

#[derive(Default)]
pub struct QuotaRoom<'a> {
    pub refused: HashSet<&'a Text>,
    /// Which quota is short of what.
    pub shortages: Vec<String>,
}

pub fn quota_room<'a>(subject: &Subject<'a>, next: &NextPod) -> QuotaRoom<'a> {
    let mut result = QuotaRoom::default();
    let cross_namespace_affinity = subject.ds.template.cross_namespace_affinity;
    let new = Consumer { spec: &next.pod.spec, priority_class: &next.pod.priority_class, cross_namespace_affinity };
    let quotas = in_namespace(&subject.survey.cluster.quotas, &subject.ds.key.namespace);
    for quota in quotas.filter(|quota| new.falls_under(quota)) {
        if let Some(omission) = new.omission(quota) {
            result.refused.extend(subject.posts.iter().map(|post| post.name()));
            result.shortages.push(omission);
        }
        for (entry, hard) in &quota.hard {
            let each = new.usage(entry);
            if each.0 == 0 {
                continue;
            }
            let used = quota.used.get(entry).copied().unwrap_or_default();
            let refused = refused_nodes(subject, next, each.0, hard.0 - used.0, |origin| {
                let old = Consumer { spec: &origin.spec, priority_class: &origin.priority_class, ..new };
                if old.falls_under(quota) { old.usage(entry).0 } else { 0 }
            });
            if !refused.is_empty() {
                result.shortages.push(format!(
                    "ResourceQuota {} is short of {entry} for {}: {used} of {hard} is used, and a pod takes {each}",
                    quota.key.name,
                    count(refused.len(), "pod"),
                ));
                result.refused.extend(refused);
            }
        }
    }
    result
}

fn refused_nodes<'a>(
    subject: &Subject<'a>,
    next: &NextPod,
    each: i128,
    unused: i128,
    usage: impl Fn(&Origin) -> i128,
) -> Vec<&'a Text> {
    let mut by_origin = HashMap::default();
    let mut held_by = |pods: &[Member]| -> i128 {
        let origins = pods.iter().filter(|member| !member.pod.is_terminal()).map(|member| &member.daemon.origin);
        origins.map(|origin| *by_origin.entry(Arc::as_ptr(origin)).or_insert_with(|| usage(origin))).sum()
    };
    let mut nodes: Vec<_> =
        subject.posts.iter().filter(|post| post.eligible).map(|post| (post, held_by(post.pods))).collect();
    nodes.sort_by_key(|(_, held)| *held == 0);

    let unused = unused + subject.unwanted().map(|(member, _)| held_by(&[member])).sum::<i128>();
    let first_wave = if next.untried {
        let mut shares: Vec<_> = nodes.iter().map(|(_, held)| *held).collect();
        shares.sort_unstable();
        shares.iter().rev().take(rollout::burst(subject).max(1)).sum()
    } else {
        0
    };

    let surges = subject.ds.strategy.surges();
    let mut room = unused + if surges { 0 } else { nodes.iter().map(|(_, held)| held).sum() };
    let mut refused = Vec::new();
    for (post, held) in nodes {
        // A lone restart finds only its own share, and a rollout at first only that of the pods that it begins with.
        let alone = !surges && unused + held.max(first_wave) < each && held > 0;
        if room < each || alone {
            refused.push(post.name());
        } else {
            room -= each - if surges { held } else { 0 };
        }
    }
    refused
}
