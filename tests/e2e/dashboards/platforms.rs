//! The same scrape gives the same alerts and panels on Prometheus and VictoriaMetrics, with and without `honor_labels`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Dashboard, expressions, items};
use crate::support::alertmanager::Alertmanager;
use crate::support::exporter::Exporter;
use crate::support::process::free_port;
use crate::support::prometheus::{self, Config, Prometheus};
use crate::support::rules;
use crate::support::server::{Server, respond_as};
use crate::support::victoria_metrics::VictoriaMetrics;
use crate::support::wait::wait_for;

/// What Google Managed Prometheus, OpenShift and common scrape configurations add, except for `cluster`. The rules do
/// not know `zone`.
const TARGET_LABELS: &str = "namespace=exporter,pod=a,container=exporter,node=host,service=exporter,endpoint=web,\
                             prometheus=user-workload,project_id=p,location=l,top_level_controller_name=exporter,\
                             top_level_controller_type=Deployment,zone=z";

/// The demo's metrics, changed so that every alert about the cluster fires and DaemonSets share their names.
fn troubled_scrape() -> String {
    let (_, mut text) = Exporter::demo(&[]).get("/metrics");
    for (name, shared) in [
        ("falco", "fluent-bit"),
        ("otel-collector", "fluent-bit"),
        ("datadog-agent", "fluent-bit"),
        ("ebs-csi-node", "fluent-bit"),
        ("aws-node", "node-exporter"),
    ] {
        text = text.replace(&format!(r#"daemonset="{name}""#), &format!(r#"daemonset="{shared}""#));
    }
    text = text
        .replace(r#"daemonset_info{namespace="logging""#, r#"daemonset_info{label_team="logs",namespace="logging""#);

    with_values(
        &text,
        &[
            ("daemonset_exporter_demo ", "0"),
            (r#"daemonset_herd_pods{namespace="logging""#, "30"),
            (r#"daemonset_revision_failing_nodes{namespace="tracing""#, "3"),
            (r#"daemonset_nodepool_fits{nodepool="gpu""#, "0"),
            // Far in the future, so that every problem has lasted for its hold and the data's age is always 0.
            ("daemonset_exporter_data_timestamp_seconds ", "4000000000"),
        ],
    )
}

/// The metrics of a second replica that has lost sight of the cluster. Its wrong figure must show nowhere.
fn stale_scrape(in_sync: &str) -> String {
    with_values(
        in_sync,
        &[
            ("daemonset_exporter_stale ", "1"),
            ("daemonset_exporter_data_timestamp_seconds ", "3900000000"),
            (r#"daemonset_herd_pods{namespace="logging""#, "99"),
        ],
    )
}

/// Gives a new value to the first series that starts with each text.
fn with_values(scrape: &str, values: &[(&str, &str)]) -> String {
    let mut lines: Vec<_> = scrape.lines().map(String::from).collect();
    for (start, value) in values {
        let line = lines.iter_mut().find(|line| line.starts_with(start)).expect(start);
        *line = format!("{} {value}", line.rsplit_once(' ').unwrap().0);
    }
    lines.join("\n") + "\n"
}

/// Gives the server and its address.
fn serve(scrape: String) -> (Server, String) {
    let port = free_port();
    let server =
        Server::start(port, None, move |_, out| respond_as(out, 200, "text/plain; version=0.0.4", scrape.as_bytes()));
    (server, format!("127.0.0.1:{port}"))
}

/// The description of each firing alert, by its labels.
fn alerts(alertmanager: &Alertmanager) -> BTreeMap<String, Value> {
    let entry = |alert: &Value| (alert["labels"].to_string(), alert["annotations"]["description"].clone());
    alertmanager.alerts().iter().map(entry).collect()
}

/// The sorted rows of a panel's query.
fn rows(url: &str, query: &str) -> Vec<String> {
    let mut rows = Vec::new();
    for mut series in prometheus::query(url, query) {
        // Ties for the last places are broken at random.
        if query.starts_with("topk") || query.starts_with("bottomk") {
            series.labels.retain(|label, _| label != "node" && label != "nodepool");
        }
        // VictoriaMetrics gives 0 where Prometheus gives -0, and rounds differently.
        rows.push(format!("{:?} {:.6e}", series.labels, series.value + 0.0));
    }
    rows.sort();
    rows
}

/// What each panel and variable shows, by words that say where it is.
fn shown(url: &str) -> BTreeMap<String, Vec<String>> {
    let mut shown = BTreeMap::new();
    for dashboard in Dashboard::all() {
        for (index, (place, query)) in dashboard.queries().enumerate() {
            shown.insert(format!("{place}, query {index}"), rows(url, &dashboard.interpolate(query, "")));
        }
        for (query, label) in dashboard.variable_queries() {
            let found = prometheus::query(url, &dashboard.interpolate(query, ""));
            let values: BTreeSet<_> = found.iter().map(|series| series.label(label).to_owned()).collect();
            shown.insert(format!("{}, variable {label}", dashboard.name), values.into_iter().collect());
        }
    }
    shown
}

/// Gives the entries that differ, as the expected and the actual value.
fn compare<T: Clone + PartialEq>(
    expected: &BTreeMap<String, T>,
    actual: &BTreeMap<String, T>,
) -> Result<(), Differences<T>> {
    let mut differences = BTreeMap::new();
    for key in expected.keys().chain(actual.keys()) {
        if expected.get(key) != actual.get(key) {
            differences.insert(key.clone(), [expected.get(key).cloned(), actual.get(key).cloned()]);
        }
    }
    if differences.is_empty() { Ok(()) } else { Err(differences) }
}

type Differences<T> = BTreeMap<String, [Option<T>; 2]>;

/// Waits until every alert about the cluster fires, and none is still pending.
fn wait_until_settled(prometheus: &Prometheus, alertmanager: &Alertmanager) {
    let is_about_us = |name: &String| name.contains("Exporter") || name.contains("MakeRoom");
    let expected: BTreeSet<_> = rules::alert_names().into_iter().filter(|name| !is_about_us(name)).collect();
    wait_for("every alert to fire", || {
        let active = prometheus.query("ALERTS");
        let names: BTreeSet<_> = active.iter().map(|alert| alert.label("alertname").to_owned()).collect();
        let all_fire = active.iter().all(|alert| alert.label("alertstate") == "firing");
        let all_sent = alertmanager.alerts().len() == active.len();
        if names == expected && all_fire && all_sent { Ok(()) } else { Err(active) }
    });
}

/// The overview must name the demo's drift, under the DaemonSet's own namespace.
fn assert_drift_needs_attention(prometheus: &Prometheus) {
    let overview = Dashboard::all().into_iter().find(|dashboard| dashboard.name == "overview").unwrap();
    let panel = overview.panels().find(|panel| panel["title"] == "What needs attention").unwrap();
    let properties = items(&panel["fieldConfig"]["overrides"]).iter().flat_map(|entry| items(&entry["properties"]));
    let mappings: Vec<_> = properties.filter(|property| property["id"] == "mappings").collect();
    let problems = &mappings[0]["value"][0]["options"];
    let found = prometheus.query(&overview.interpolate(expressions(panel).next().unwrap(), ""));
    let drifted = found.iter().filter(|row| problems[row.label("problem")]["text"] == "Request drift");
    assert_eq!(drifted.map(|row| row.label("namespace")).collect::<Vec<_>>(), ["tracing"]);
}

/// Most of its time is spent waiting for VictoriaMetrics, which takes up to 10 seconds to show each new series.
#[test]
fn alerts_and_panels_are_the_same_on_every_platform() {
    let (scrape, rules) = (troubled_scrape(), rules::with_least_holds());
    let (_stale, stale_address) = serve(stale_scrape(&scrape));
    let (_in_sync, in_sync_address) = serve(scrape);
    let targets = [(in_sync_address.as_str(), TARGET_LABELS), (stale_address.as_str(), TARGET_LABELS)];
    let rule_files = [rules.path().to_str().unwrap()];
    let alertmanagers = [(); 4].map(|()| Alertmanager::start());
    let addresses = alertmanagers.each_ref().map(|alertmanager| [alertmanager.address.as_str()]);
    let config = |index: usize, without_honor_labels| Config {
        targets: &targets,
        without_honor_labels,
        rule_files: &rule_files,
        alertmanagers: &addresses[index],
    };
    let reference = Prometheus::start(config(0, false));
    let prometheus = Prometheus::start(config(1, true));
    let victoria = [VictoriaMetrics::start(config(2, false)), VictoriaMetrics::start(config(3, true))];

    wait_until_settled(&reference, &alertmanagers[0]);
    // The reference may still change for a second, as it scrapes its second target, so it is read again each time.
    let (expected_alerts, expected_panels) = (|| alerts(&alertmanagers[0]), || shown(&reference.url));
    let namespaces = &expected_panels()["overview, variable namespace"];
    assert_eq!(*namespaces, ["kube-system", "logging", "monitoring", "security", "tracing"]);
    assert!(expected_alerts().keys().any(|labels| labels.contains("label_team")));
    wait_for("the figure of the replica that is in sync", || {
        expected_alerts().values().any(|description| description.to_string().contains("started on 30 nodes"))
    });
    assert_drift_needs_attention(&reference);

    for (name, url, ruler_url, alertmanager) in [
        ("Prometheus without honor_labels", &prometheus.url, &prometheus.url, &alertmanagers[1]),
        ("VictoriaMetrics", &victoria[0].url, &victoria[0].vmalert_url, &alertmanagers[2]),
        ("VictoriaMetrics without honor_labels", &victoria[1].url, &victoria[1].vmalert_url, &alertmanagers[3]),
    ] {
        wait_for(&format!("the same alerts from {name}"), || compare(&expected_alerts(), &alerts(alertmanager)));
        wait_for(&format!("the same panels from {name}"), || compare(&expected_panels(), &shown(url)));
        assert_eq!(prometheus::failing_rules(ruler_url), Vec::<Value>::new(), "{name}");
    }
}
