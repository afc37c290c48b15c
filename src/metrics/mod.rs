//! Presents a Report as metrics. Series are written straight from it, so those of vanished objects vanish too.

mod body;
mod daemonsets;
mod exporter;
mod family;
mod nodes;

use std::{collections::BTreeMap, fmt, sync::Arc};

pub use body::{Format, Scraper};
pub use exporter::Delivery;
use prometheus_client::{encoding::DescriptorEncoder, registry::Registry};

use self::{
    exporter::Vitals,
    family::{Collect, Family, Series, identifier},
};
use crate::{analysis::Report, model::*};

/// A DaemonSet's allowed labels under the names that they have in metrics and alerts.
pub fn daemonset_labels(labels: &Labels) -> BTreeMap<String, Text> {
    let present = labels.iter().filter(|(_, value)| !value.is_empty());
    present.map(|(name, value)| (format!("label_{}", identifier(name)), value.clone())).collect()
}

/// `about` sets the label values that say which item a series is about.
fn encode<T>(
    encoder: &mut DescriptorEncoder,
    families: &[Family<T>],
    items: &[T],
    about: fn(&T, &mut Series),
) -> fmt::Result {
    families.iter().try_for_each(|family| {
        family.encode(encoder, |out| {
            for item in items {
                about(item, out);
                (family.series)(item, out);
            }
        })
    })
}

fn registry(collect: impl Fn(&mut DescriptorEncoder) -> fmt::Result + Send + Sync + 'static) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Collect(collect)));
    registry
}

fn of_cluster(report: Arc<Report>, per_node: bool) -> Registry {
    registry(move |to| {
        encode(to, daemonsets::FAMILIES, &report.daemonsets, |ds, out| out.about([&ds.namespace, &ds.name]))?;
        if per_node {
            encode(to, nodes::NODE, &report.nodes, |node, out| out.about([&node.node, &node.nodepool]))?;
        }
        encode(to, nodes::POOL, &report.nodepools, |pool, out| out.about([&pool.nodepool, &pool.instance_type]))?;
        encode(to, nodes::CLUSTER, std::slice::from_ref(&*report), |_, _| ())
    })
}

fn of_exporter(vitals: Vitals) -> Registry {
    registry(move |to| encode(to, exporter::FAMILIES, std::slice::from_ref(&vitals), |_, _| ()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows<T>(families: &[Family<T>]) -> Vec<String> {
        let row = |family: &Family<T>| {
            let labels = all_of(family.labels.split_whitespace().map(|label| format!("`{label}`")));
            format!("| `{}` | {} | {labels} | {} |", family.name, family.kind().as_str(), family.help)
        };
        families.iter().map(row).collect()
    }

    #[test]
    fn the_docs_list_exactly_the_declared_metrics() {
        let cluster = [rows(daemonsets::FAMILIES), rows(nodes::NODE), rows(nodes::POOL), rows(nodes::CLUSTER)];
        let declared = [cluster.concat(), rows(exporter::FAMILIES)].concat();
        let docs = std::fs::read_to_string("docs/metrics.md").unwrap();
        let is_metric = |line: &&str| line.starts_with("| `daemonset_") || line.starts_with("| `process_");
        let documented: Vec<_> = docs.lines().filter(is_metric).collect();
        assert!(documented == declared, "docs/metrics.md should have these rows:\n{}", declared.join("\n"));
    }
}
