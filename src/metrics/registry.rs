//! Puts the metric families together, for a Report and for the exporter itself.

use std::{fmt, sync::Arc};

use prometheus_client::{encoding::DescriptorEncoder, registry::Registry};

use super::{
    daemonsets,
    exporter::{self, ExporterState},
    family::{Collect, Family, Series},
    follower, nodes,
};
use crate::{reconcile::FollowStatus, report::Report};

/// Encodes each family with the series of all `items`. `identify` sets the leading label values that identify an item,
/// such as a node's name and pool.
fn encode<T>(
    encoder: &mut DescriptorEncoder,
    families: &[Family<T>],
    items: &[T],
    identify: fn(&T, &mut Series),
) -> fmt::Result {
    for family in families {
        family.encode(encoder, |out| {
            for item in items {
                identify(item, out);
                (family.series)(item, out);
            }
        })?;
    }
    Ok(())
}

fn registry(collect: impl Fn(&mut DescriptorEncoder) -> fmt::Result + Send + Sync + 'static) -> Registry {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(Collect(collect)));
    registry
}

pub fn of_cluster(report: Arc<Report>, per_node: bool) -> Registry {
    registry(move |encoder| {
        for family in daemonsets::FAMILIES {
            let last_known =
                if daemonsets::READ_BY_ALERTS.contains(&family.name) { &report.last_known[..] } else { &[] };
            family.encode(encoder, |out| {
                for ds in report.daemonsets.iter().chain(last_known) {
                    out.set_leading_labels([&ds.namespace, &ds.name]);
                    (family.series)(ds, out);
                }
            })?;
        }
        if per_node {
            encode(encoder, nodes::NODE, &report.nodes, |node, out| {
                out.set_leading_labels([&node.node, &node.nodepool])
            })?;
        }
        encode(encoder, nodes::POOL, &report.nodepools, |pool, out| {
            out.set_leading_labels([&pool.nodepool, &pool.instance_type])
        })?;
        encode(encoder, nodes::CLUSTER, std::slice::from_ref(&*report), |_, _| ())
    })
}

pub fn of_exporter(state: ExporterState) -> Registry {
    let reviews = state.reviews.clone();
    let mut registry =
        registry(move |encoder| encode(encoder, exporter::FAMILIES, std::slice::from_ref(&state), |_, _| ()));
    if let Some(reviews) = reviews {
        let (name, help) = exporter::REVIEW_DURATION;
        registry.register(name, help, reviews.seconds.clone());
    }
    registry
}

pub fn of_follower(status: FollowStatus) -> Registry {
    registry(move |encoder| {
        encode(encoder, follower::OWN, std::slice::from_ref(&status), |_, _| ())?;
        encode(encoder, follower::OF_DAEMONSET, &status.daemonsets, |ds, out| {
            out.set_leading_labels([&ds.key.namespace, &ds.key.name])
        })
    })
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
    fn an_unreadable_daemonset_keeps_the_series_that_the_rules_read() {
        let rules = std::fs::read_to_string("alerts/rules.yaml").unwrap();
        let words: Vec<_> = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != ':').collect();
        let read = daemonsets::FAMILIES.iter().map(|family| family.name).filter(|name| words.contains(name));
        assert_eq!(read.collect::<Vec<_>>(), daemonsets::READ_BY_ALERTS);
    }

    #[test]
    fn the_docs_list_exactly_the_declared_metrics() {
        let cluster = [rows(daemonsets::FAMILIES), rows(nodes::NODE), rows(nodes::POOL), rows(nodes::CLUSTER)];
        let (name, help) = exporter::REVIEW_DURATION;
        let histogram = format!("| `{name}` | histogram |  | {help}. |");
        let declared = [
            cluster.concat(),
            rows(exporter::FAMILIES),
            vec![histogram],
            rows(follower::OWN),
            rows(follower::OF_DAEMONSET),
        ]
        .concat();
        let docs = std::fs::read_to_string("docs/metrics.md").unwrap();
        let is_metric = |line: &&str| line.starts_with("| `daemonset_") || line.starts_with("| `process_");
        let documented: Vec<_> = docs.lines().filter(is_metric).collect();
        assert!(documented == declared, "docs/metrics.md should have these rows:\n{}", declared.join("\n"));
    }
}
