//! The rules of Grafana's dashboard-linter, and a few of our own.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Dashboard, expressions, items, promql, text};

const UNITS: [&str; 6] = ["none", "short", "bytes", "percentunit", "s", "ops"];

#[test]
fn dashboards_have_stable_uids_and_link_to_each_other() {
    let all = Dashboard::all();
    for Dashboard { name, json } in &all {
        assert_eq!(json["uid"], format!("daemonset-exporter-{name}"));
        let path = |uid| format!("/d/{}", text(uid));
        let linked = items(&json["links"]).iter().filter_map(|link| text(&link["url"]).split('?').next());
        let others = all.iter().filter(|other| other.name != *name).map(|other| path(&other.json["uid"]));
        assert_eq!(linked.map(String::from).collect::<BTreeSet<_>>(), others.collect(), "{name}");
        for link in json.to_string().split("\"/d/").skip(1) {
            assert!(all.iter().any(|to| link.split('?').next() == to.json["uid"].as_str()), "{name}: {link:.60}");
        }
    }
}

#[test]
fn variables_refresh_with_the_time_range_and_are_used() {
    for dashboard in Dashboard::all() {
        let names: Vec<_> = dashboard.variables().iter().map(|variable| text(&variable["name"])).collect();
        assert_eq!(names[..5], ["datasource", "cluster", "namespace", "daemonset", "nodepool"]);
        let (source, others) = dashboard.variables().split_first().unwrap();
        assert_eq!([&source["type"], &source["label"], &source["query"]], ["datasource", "Data source", "prometheus"]);
        for variable in others {
            assert_eq!(variable["refresh"], 2, "{variable}");
            assert_eq!(variable["datasource"]["uid"], "${datasource}", "{variable}");
            assert!(variable["multi"] == false || variable["allValue"] == ".+", "{variable}");
            let reference = format!("${}", text(&variable["name"]));
            let is_in_link = dashboard.json["links"].to_string().contains(&format!("${{{}:", text(&variable["name"])));
            let is_in_query = dashboard.queries().any(|(_, query)| query.contains(&reference));
            assert!(is_in_query || is_in_link, "{variable} is not used");
            // Several values, or All, make a regular expression.
            let compared = dashboard.queries().find(|(_, query)| query.contains(&format!("=\"{reference}")));
            assert!(variable["multi"] == false || compared.is_none(), "{compared:?}");
        }
    }
}

#[test]
fn panels_have_a_title_a_description_a_unit_and_a_target() {
    for dashboard in Dashboard::all() {
        let mut ids = BTreeSet::new();
        for panel in dashboard.panels() {
            let place = dashboard.place(panel);
            assert!(ids.insert(panel["id"].as_u64().unwrap()), "{place}");
            assert!(!text(&panel["title"]).is_empty() && !text(&panel["description"]).is_empty(), "{place}");
            if panel["type"] != "text" {
                assert!(UNITS.contains(&text(&panel["fieldConfig"]["defaults"]["unit"])), "{place}");
                assert!(expressions(panel).next().is_some(), "{place}");
                for user in items(&panel["targets"]).iter().chain([panel]) {
                    assert_eq!(user["datasource"], json!({"type": "prometheus", "uid": "${datasource}"}), "{place}");
                }
            }
        }
    }
}

#[test]
fn queries_select_the_cluster_and_take_rates_of_counters() {
    for (place, query) in Dashboard::all().iter().flat_map(Dashboard::queries) {
        for selector in promql::names(query).selectors {
            let by_cluster = |[label, _, value]: &[&str; 3]| *label == "cluster" && value.contains("$cluster");
            assert!(selector.matchers.iter().any(by_cluster), "{place}: {selector:?}");
            let is_rate = ["rate", "increase"].contains(&selector.function);
            assert_eq!(is_rate, selector.metric.ends_with("_total"), "{place}: {selector:?}");
            assert!(!is_rate || selector.range == Some("$__rate_interval"), "{place}: {selector:?}");
        }
    }
}

#[test]
fn cores_and_bytes_have_separate_panels() {
    for dashboard in Dashboard::all() {
        for panel in dashboard.panels() {
            let selectors: Vec<_> = expressions(panel).flat_map(|query| promql::names(query).selectors).collect();
            // The excess only chooses the rows of a table, which does not show it.
            let shown = selectors.iter().filter(|selector| selector.metric != "daemonset_request_excess");
            let resources: BTreeSet<_> = shown.filter_map(|selector| selector.value_of("resource")).collect();
            let unit = text(&panel["fieldConfig"]["defaults"]["unit"]);
            let suits = |resource: &&str| unit == "percentunit" || (unit == "bytes") == (*resource == "memory");
            assert!(resources.len() <= 1 && resources.iter().all(suits), "{}", dashboard.place(panel));
        }
    }
}

/// Otherwise Grafana gives a name that looks like a number the panel's unit, and the pool 2024 becomes "2.02 K".
#[test]
fn tables_show_names_as_text() {
    let as_text = json!({
        "matcher": {"id": "byType", "options": "string"},
        "properties": [{"id": "unit", "value": "string"}],
    });
    for dashboard in Dashboard::all() {
        for panel in dashboard.panels().filter(|panel| panel["type"] == "table") {
            assert!(items(&panel["fieldConfig"]["overrides"]).contains(&as_text), "{}", dashboard.place(panel));
        }
    }
}

#[test]
fn no_panel_shows_every_node() {
    for (place, query) in Dashboard::all().iter().flat_map(Dashboard::queries) {
        let per_node =
            ["daemonset_node_headroom", "daemonset_pod_headroom"].iter().any(|metric| query.contains(metric));
        let bounded = ["topk(", "bottomk(", "sum(", "min(", "quantile("].iter().any(|call| query.starts_with(call));
        assert!(bounded || !per_node, "{place}");
    }
}
