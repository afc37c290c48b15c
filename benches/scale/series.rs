//! How many series each thing adds to a scrape.

use std::collections::HashMap;

use crate::support::scrape::Scrape;
use crate::table;

/// A series counts towards the first entry whose labels it has.
const BOUNDS: [(&str, &[&str], f64); 4] = [
    ("(DaemonSet, pool)", &["daemonset", "nodepool"], 10.0),
    ("DaemonSet", &["daemonset"], 250.0),
    ("node", &["node"], 9.0),
    ("(pool, instance type)", &["nodepool", "instance_type"], 30.0),
];

pub fn report(scrape: &Scrape) {
    let mut counts = BOUNDS.map(|_| HashMap::<Vec<&str>, f64>::new());
    for series in &scrape.all {
        let has_all = |labels: &[&str]| labels.iter().all(|label| series.labels.contains_key(*label));
        if let Some(bound) = BOUNDS.iter().position(|(_, labels, _)| has_all(labels)) {
            *counts[bound].entry(BOUNDS[bound].1.iter().map(|label| series.label(label)).collect()).or_default() += 1.0;
        }
    }
    table::note("Series", scrape.all.len() as f64, "");
    for ((thing, _, limit), counts) in BOUNDS.iter().zip(counts) {
        table::at_most(&format!("Most series for one {thing}"), counts.into_values().fold(0.0, f64::max), *limit, "");
    }
}
