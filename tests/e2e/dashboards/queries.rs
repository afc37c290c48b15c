//! Every query of a rule, panel or variable, against the declared metrics and on a real Prometheus.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use serde_json::json;

use super::{Dashboard, promql, text};
use crate::support::alertmanager::Alertmanager;
use crate::support::exporter::Exporter;
use crate::support::process::{Output, command};
use crate::support::prometheus::{Config, Prometheus};
use crate::support::rules;
use crate::support::wait::wait_for_eq;

type Labels = BTreeSet<String>;

/// The demo watches nothing, so it has no series of these.
const ONLY_WHEN_WATCHING: [&str; 2] = ["daemonset_exporter_watch_errors_total", "daemonset_exporter_degraded"];

const OF_CADVISOR: [&str; 2] = ["container_cpu_usage_seconds_total", "container_memory_working_set_bytes"];

/// From the table that a unit test keeps equal to the code.
fn declared_metrics() -> BTreeMap<String, Labels> {
    let row = |line: &str| {
        let cells: Vec<_> = line.strip_prefix("| `")?.split('|').collect();
        let own = cells[2].split('`').skip(1).step_by(2);
        let mut labels: Labels = own.chain(["cluster", "job", "instance"]).map(String::from).collect();
        if labels.contains("namespace") {
            labels.insert("exported_namespace".into());
        }
        Some((cells[0].trim_end_matches([' ', '`']).to_owned(), labels))
    };
    fs::read_to_string("docs/metrics.md").unwrap().lines().filter_map(row).collect()
}

/// Gives the labels that the query's result may have.
#[track_caller]
fn check_names(place: &str, query: &str, metrics: &BTreeMap<String, Labels>) -> Labels {
    let names = promql::names(query);
    assert!(!names.selectors.is_empty(), "{place} reads no metric");
    let mut available: Labels = names.strings.iter().map(|made| made.to_string()).collect();
    for selector in &names.selectors {
        let labels = metrics.get(selector.metric).unwrap_or_else(|| panic!("{place}: no metric {}", selector.metric));
        for [label, ..] in &selector.matchers {
            assert!(labels.contains(*label), "{place}: {} has no label {label}", selector.metric);
        }
        available.extend(labels.iter().cloned());
    }
    // `without` also names labels that a scrape configuration may add.
    for (keyword, labels) in names.groupings.iter().filter(|(keyword, _)| *keyword != "without") {
        assert!(labels.iter().all(|label| available.contains(*label)), "{place}: {keyword} {labels:?}");
    }
    available
}

#[test]
fn rules_name_only_declared_metrics_and_labels_and_keep_the_cluster() {
    let mut metrics = declared_metrics();
    for rule in rules::all() {
        let (name, query) = (rule["record"].as_str().unwrap_or(text(&rule["alert"])), text(&rule["expr"]));
        let labels = check_names(name, query, &metrics);
        metrics.insert(name.to_owned(), labels);
        for (keyword, labels) in promql::names(query).groupings {
            let drops = ["by", "on"].contains(&keyword) && !labels.is_empty() && !labels.contains(&"cluster");
            assert!(!drops, "{name}: {keyword} {labels:?} drops the cluster");
        }
    }
}

#[test]
fn the_rules_know_every_reason() {
    let (scrape, rules) = (Exporter::demo(&[]).scrape(), fs::read_to_string(rules::PATH).unwrap());
    for series in scrape.series("daemonset_uncovered_nodes", &[]) {
        assert!(rules.contains(&format!(r#""reason", "{}""#, series.label("reason"))), "{series:?}");
    }
}

#[test]
fn dashboards_name_only_declared_metrics_and_labels() {
    let mut metrics = declared_metrics();
    let of_alerts = "alertname alertstate severity cluster namespace daemonset reason nodepool";
    metrics.insert("ALERTS".into(), of_alerts.split(' ').map(String::from).collect());
    for metric in OF_CADVISOR {
        metrics.insert(metric.into(), ["cluster", "namespace", "pod", "container"].map(String::from).into());
    }
    for dashboard in Dashboard::all() {
        dashboard.queries().for_each(|(place, query)| drop(check_names(&place, query, &metrics)));
        for (selector, label) in dashboard.variable_queries() {
            assert!(check_names(&dashboard.name, selector, &metrics).contains(label), "{selector} has no {label}");
        }
    }
}

#[test]
fn panels_show_the_same_for_one_replica_for_two_and_without_a_cluster_label() {
    let (alertmanager, rules) = (Alertmanager::start(), rules::hastened());
    let [a, b] = [(); 2].map(|()| Exporter::demo(&["--alertmanager.url", &alertmanager.url]));
    let start = |targets: &[(&str, &str)]| {
        Prometheus::start(Config { targets, rule_files: &[rules.path().to_str().unwrap()], ..Config::default() })
    };
    let plain = start(&[(&a.address, "")]);
    let fleet = start(&[
        (&a.address, "cluster=one"),
        (&a.address, "cluster=two,namespace=monitoring,pod=a"),
        (&b.address, "cluster=two,namespace=monitoring,pod=b"),
    ]);
    for (prometheus, clusters) in [(&plain, 1.0), (&fleet, 2.0)] {
        // The demo stands still, so from here on the firing alerts do too.
        let settled = r#"count(group by (cluster) (ALERTS{alertname="DaemonSetRequestDrift", alertstate="firing"})
                         unless on (cluster) ALERTS{alertstate="pending"})"#;
        wait_for_eq("the clusters whose alerts all fire", Some(clusters), || prometheus.value(settled));
        assert!(prometheus.failing_rules().is_empty(), "{:#?}", prometheus.failing_rules());
    }

    for dashboard in Dashboard::all() {
        for (place, query) in dashboard.queries() {
            // Values alone, since `topk` breaks ties as it likes.
            let [alone, one, two] = [(&plain, ""), (&fleet, "one"), (&fleet, "two")].map(|(prometheus, cluster)| {
                let found = prometheus.query(&dashboard.interpolate(query, cluster));
                let mut values: Vec<_> = found.iter().map(|series| series.value).collect();
                values.sort_by(f64::total_cmp);
                values
            });
            if query.starts_with("max by (cluster, instance)") {
                assert_eq!([alone.len(), one.len(), two.len()], [1, 1, 2], "{place} shows each replica");
            } else {
                assert_eq!([&one, &two], [&alone, &alone], "{place}");
            }
        }
        // A misspelt label value would leave a panel empty for ever.
        let of_variables = dashboard.variable_queries().into_iter().map(|(selector, _)| selector);
        let queries = dashboard.queries().map(|(_, query)| query).chain(of_variables);
        let selectors = queries.flat_map(|query| promql::names(query).selectors);
        let exported =
            selectors.filter(|selector| ![ONLY_WHEN_WATCHING, OF_CADVISOR].concat().contains(&selector.metric));
        // The tests of `make-room --follow` cover the metrics that it serves.
        let exported = exported.filter(|selector| !selector.metric.starts_with("daemonset_make_room_"));
        // Nothing is worth changing in the demo, and `worth_changing.rs` covers that metric.
        for mut selector in exported.filter(|selector| selector.metric != "daemonset_worth_changing_nodes") {
            selector.matchers.retain(|[_, _, value]| !value.contains('$'));
            assert!(!plain.query(&selector.query()).is_empty(), "{selector:?} selects nothing");
        }
    }
}

#[test]
fn usage_adds_up_the_containers_of_each_of_the_daemonsets_pods() {
    // The series without a container is the pod's total, and the last pod is another DaemonSet's.
    let used =
        [("abcde", "main", 2), ("abcde", "proxy", 1), ("abcde", "", 3), ("fghij", "main", 1), ("x-abcde", "main", 9)];
    let mut series = Vec::new();
    for (suffix, container, amount) in used {
        let labels = format!(r#"{{namespace="logging", pod="fluent-bit-{suffix}", container="{container}"}}"#);
        series
            .push(json!({"series": format!("{}{labels}", OF_CADVISOR[0]), "values": format!("0+{}x20", amount * 15)}));
        series.push(json!({"series": format!("{}{labels}", OF_CADVISOR[1]), "values": format!("{amount}x20")}));
    }
    let mut checks = Vec::new();
    for dashboard in Dashboard::all() {
        for (_, query) in
            dashboard.queries().filter(|(_, query)| OF_CADVISOR.iter().any(|metric| query.contains(metric)))
        {
            let samples = json!([{"labels": "{}", "value": if query.starts_with("max") { 3 } else { 2 }}]);
            let rounded = format!("round({}, 0.5)", dashboard.interpolate(query, ""));
            checks.push(json!({"expr": rounded, "eval_time": "3m", "exp_samples": samples}));
        }
    }
    assert_eq!(checks.len(), 4);
    let file = tempfile::NamedTempFile::new().unwrap();
    let tests = json!({"tests": [{"interval": "15s", "input_series": series, "promql_expr_test": checks}]});
    fs::write(&file, tests.to_string()).unwrap();
    Output::of(command("promtool").args(["test", "rules"]).arg(file.path())).success();
}
