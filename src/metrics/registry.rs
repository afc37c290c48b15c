//! Puts the metric families together, for a Report and for the exporter itself.

use std::{fmt, sync::Arc};

use prometheus_client::{encoding::DescriptorEncoder, registry::Registry};

use super::{
    daemonsets,
    exporter::{self, Vitals},
    family::{Collect, Family, Series},
    nodes,
};
use crate::report::Report;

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

pub fn of_cluster(report: Arc<Report>, per_node: bool) -> Registry {
    registry(move |to| {
        encode(to, daemonsets::FAMILIES, &report.daemonsets, |ds, out| out.about([&ds.namespace, &ds.name]))?;
        if per_node {
            encode(to, nodes::NODE, &report.nodes, |node, out| out.about([&node.node, &node.nodepool]))?;
        }
        encode(to, nodes::POOL, &report.nodepools, |pool, out| out.about([&pool.nodepool, &pool.instance_type]))?;
        encode(to, nodes::CLUSTER, std::slice::from_ref(&*report), |_, _| ())
    })
}

pub fn of_exporter(vitals: Vitals) -> Registry {
    registry(move |to| encode(to, exporter::FAMILIES, std::slice::from_ref(&vitals), |_, _| ()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::all_of;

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
