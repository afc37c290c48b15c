//! The files in `alerts/`, as Prometheus' and Alertmanager's own tools see them.

use std::fs;

use crate::support::process::{Output, command};
use crate::support::rules;

const ROUTE: &str = "alerts/alertmanager.yaml";

fn run(program: &str, args: &[&str]) -> String {
    Output::of(command(program).args(args)).success().stdout
}

#[test]
fn the_rules_pass_promtool() {
    run("promtool", &["check", "rules", "--lint-fatal", rules::PATH]);
    run("promtool", &["test", "rules", "alerts/rules.test.yaml"]);
}

#[test]
fn the_example_route_pages_only_for_harm() {
    run("amtool", &["check-config", ROUTE]);
    for (labels, receiver) in [
        ("severity=critical", "page"),
        ("severity=critical label_team=observability", "page"),
        ("severity=critical demo=true", "nobody"),
        ("severity=warning", "ticket"),
        ("severity=warning label_team=observability", "observability"),
        ("severity=info", "nobody"),
    ] {
        let args = ["config", "routes", "test", "--config.file", ROUTE].into_iter().chain(labels.split(' '));
        assert_eq!(run("amtool", &args.collect::<Vec<_>>()).trim(), receiver, "{labels}");
    }
}

#[test]
fn every_alert_has_a_rule_test_and_a_runbook() {
    let [tests, runbooks] =
        ["alerts/rules.test.yaml", "docs/runbooks.md"].map(|path| fs::read_to_string(path).unwrap());
    for rule in rules::all() {
        let Some(name) = rule["alert"].as_str() else { continue };
        assert!(tests.contains(&format!("alertname: {name}\n")), "{name} has no rule test");
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/runbooks.md#{}", name.to_lowercase()));
        let section = runbooks.split("\n## ").find(|section| section.lines().next() == Some(name));
        for part in ["**Meaning.**", "**Impact.**", "**Diagnosis.**", "**Remedies.**"] {
            assert!(section.is_some_and(|text| text.contains(part)), "the runbook of {name} lacks {part}");
        }
    }
}
