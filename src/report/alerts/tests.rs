use std::time::Duration;

use serde_json::Value;

use crate::{model::*, report::AlertName, testing::*};

fn firing(watched: &mut Watched, minutes: u64) -> Vec<AlertName> {
    watched.now = NOW + Duration::from_secs(60 * minutes);
    watched.analyze().alerts.iter().filter(|alert| alert.firing).map(|alert| alert.name).collect()
}

#[test]
fn lack_of_room_pages_after_five_minutes_and_a_risk_warns_after_fifteen() {
    let agent = daemonset("agent", "cpu=2").on_delete();
    let small = running(&daemonset("agent", "cpu=1"), "b").labels("pod-template-generation=0");
    let full = ["a", "b"].into_iter().flat_map(|name| [node(name), pod(name, name, "cpu=3")]);
    let mut watched = Watched::of(full.chain([pending(&agent, "a").created(0), small, agent]));
    let (page, warning) = (AlertName::HeadroomExhausted, AlertName::NextPodWontFit);
    for (minutes, expected) in [(0, &[][..]), (4, &[]), (5, &[page]), (14, &[page]), (15, &[page, warning])] {
        assert_eq!(firing(&mut watched, minutes), expected, "after {minutes} minutes");
    }
}

#[test]
fn a_pod_that_finally_starts_raises_nothing_on_its_way() {
    let agent = daemonset("agent", "cpu=2");
    let mut watched = Watched::of([node("a"), pod("web", "a", "cpu=3"), pending(&agent, "a"), agent.clone()]);
    assert_eq!(firing(&mut watched, 0), [AlertName::HeadroomExhausted]);
    watched.remove(pod("web", "a", ""));
    watched.put(running(&agent, "a").with("/status/phase", "Pending"));
    assert_eq!(firing(&mut watched, 1), []);
    assert_eq!(firing(&mut watched, 4), [AlertName::PodsPending]);
}

/// The expression of the Prometheus rule with this name.
fn expression(name: &str) -> String {
    let file: Value = serde_saphyr::from_str(include_str!("../../../alerts/rules.yaml")).unwrap();
    let mut rules = file["groups"].as_array().unwrap().iter().flat_map(|group| group["rules"].as_array().unwrap());
    let rule = rules.find(|rule| rule["alert"] == name || rule["record"] == name);
    rule.unwrap_or_else(|| panic!("no rule {name}"))["expr"].as_str().unwrap().to_owned()
}

/// The quoted texts that follow `prefix`.
fn quoted_after<'a>(text: &'a str, prefix: &str) -> Vec<&'a str> {
    text.split(prefix).skip(1).map(|rest| rest.split('"').nth(1).unwrap()).collect()
}

/// For patterns of the form `a|b_.+`, which are all that the rules use.
fn pattern_matches(pattern: &str, reason: &str) -> bool {
    pattern.split('|').any(|choice| match choice.strip_suffix(".+") {
        Some(prefix) => reason.starts_with(prefix),
        None => choice == reason,
    })
}

#[test]
fn the_rules_know_every_reason_and_give_it_the_same_alert() {
    let labelled = expression("daemonset_reason:alert_labels:info");
    let labelled = labelled + &expression("daemonset_reason:unhealthy_alert_labels:info");
    assert_eq!(quoted_after(&labelled, "\"reason\", "), Vec::from_iter(Reason::ALL.iter().map(|reason| reason.name())));

    for (alert, category) in [
        (AlertName::HeadroomExhausted, ReasonCategory::LackOfRoom),
        (AlertName::PodsPending, ReasonCategory::Pending),
        (AlertName::PodsMissing, ReasonCategory::Missing),
    ] {
        let expression = expression(alert.name());
        let (wanted, unwanted) = (quoted_after(&expression, "reason=~"), quoted_after(&expression, "reason!~"));
        for reason in Reason::ALL.iter().filter(|reason| !reason.is_unhealthy()) {
            let is_selected = wanted.iter().all(|pattern| pattern_matches(pattern, reason.name()))
                && !unwanted.iter().any(|pattern| pattern_matches(pattern, reason.name()));
            assert_eq!(is_selected, reason.category() == category, "{alert} and {reason}");
        }
    }
}

#[test]
fn every_alert_has_a_rule() {
    for alert in AlertName::ALL {
        assert!(!expression(alert.name()).is_empty());
    }
}
