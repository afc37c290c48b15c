//! Where a DaemonSet's requests differ between its template, its running pods and its next pod.

use super::{
    document::{Document, Row, Tone},
    parts::{self, Columns},
};
use crate::{
    model::*,
    report::{DaemonSetReport, DriftCause},
    simulate::explain::{ContainerRequests, DaemonSetExplanation},
};

const ADMITTED: &str = "with LimitRange and RuntimeClass";

/// Writes nothing if the template, the running pods and the next pod all request the same.
pub fn write(doc: &mut Document, explanation: &DaemonSetExplanation) {
    let ds = &explanation.report;
    doc.section("Requests", |doc| {
        if let Some(sizer) = &ds.sized_by {
            doc.item(Tone::Plain, format!("{sizer} sets its requests."));
        }
        recommendations(doc, explanation);
        match request_of_old_pods(ds).filter(|_| !doc.shows_all()) {
            Some(old) => doc.say(format!("Pods of an earlier template still request {}.", parts::request(old))),
            None => {
                by_stage(doc, ds);
                drift(doc, ds);
                by_container(doc, &explanation.containers);
            }
        }
        let sizes = &explanation.requests_by_instance_type;
        let columns = Columns::of(sizes.iter().map(|size| &size.request)).without_pods();
        let rows = sizes.iter().map(|size| Row::new([&size.instance_type]).and(columns.cells(&size.request)));
        doc.table(columns.titles(&["NEXT POD ON"], &[]), rows);
    });
}

/// The request of the outdated pods, if an unfinished rollout is the only reason for which requests differ.
fn request_of_old_pods(ds: &DaemonSetReport) -> Option<&Resources> {
    let (drift, requests) = (ds.drift.as_ref()?, &ds.requests);
    let causes: Vec<_> = drift.parts.iter().filter(|(_, part)| !part.is_zero()).map(|(cause, _)| *cause).collect();
    let is_plain = requests.next == requests.template && drift.smallest == drift.largest;
    requests.observed.as_ref().filter(|_| is_plain && causes == [DriftCause::Outdated])
}

fn recommendations(doc: &mut Document, explanation: &DaemonSetExplanation) {
    for advised in &explanation.recommendations {
        let (source, request) = (&advised.source, parts::request(&advised.request));
        let (tone, fit) = match advised.troubled_nodes {
            0 => (Tone::Plain, "It would fit on every node".into()),
            nodes => {
                (Tone::Warning, format!("It would be blocked, evict pods or be in doubt on {}", count(nodes, "node")))
            }
        };
        doc.item(tone, format!("{source} recommends {request}, which is not applied. {fit}."));
    }
}

fn by_stage(doc: &mut Document, ds: &DaemonSetReport) {
    let requests = &ds.requests;
    let stages = [
        ("in the template", Some(&requests.template)),
        (ADMITTED, Some(&requests.admitted)),
        ("of the newest running pod", requests.observed.as_ref()),
        ("of the next pod", Some(&requests.next)),
        ("counted for a new node", Some(&requests.planning)),
    ];
    let stated = || stages.iter().filter_map(|(_, request)| *request);
    if stated().all(|request| *request == requests.template) && !doc.shows_all() {
        return;
    }
    let columns = Columns::of(stated()).without_pods();
    let says_something = |(stage, request): &&(&str, Option<&Resources>)| {
        doc.shows_all() || *stage != ADMITTED || *request != Some(&requests.template)
    };
    let rows =
        stages.iter().filter(says_something).map(|(stage, request)| Row::new([stage]).and(columns.cells(*request)));
    let rows: Vec<_> = rows.collect();
    doc.whole_table(columns.titles(&["THE POD'S REQUEST"], &[]), rows);
}

fn drift(doc: &mut Document, ds: &DaemonSetReport) {
    let Some(drift) = ds.drift.as_ref().filter(|drift| drift.drifted_pods > 0) else { return };
    let (smallest, largest) = (parts::request(&drift.smallest), parts::request(&drift.largest));
    let range = if smallest == largest { String::new() } else { format!(" They range from {smallest} to {largest}.") };
    doc.say(format!("The request of {} differs from the template's.{range}", count(drift.drifted_pods, "running pod")));

    let causes = || drift.parts.iter().filter(|(_, part)| !part.is_zero());
    let columns = Columns::of(causes().map(|(_, part)| part)).without_pods();
    let rows = causes().map(|(cause, part)| Row::new([in_words(*cause)]).and(columns.cells(part)));
    doc.whole_table(columns.titles(&[&format!("WHY POD {} DIFFERS", drift.pod.name)], &[]), rows);
}

fn in_words(cause: DriftCause) -> &'static str {
    match cause {
        DriftCause::Outdated => "an earlier template",
        DriftCause::LimitsDefault => "limits that stand in for missing requests",
        DriftCause::LimitRange => "a LimitRange",
        DriftCause::RuntimeOverhead => "the RuntimeClass's overhead",
        DriftCause::InjectedContainer => "an injected container",
        DriftCause::Mutated => "a webhook",
        DriftCause::Resized => "a resize in place",
    }
}

fn by_container(doc: &mut Document, containers: &[ContainerRequests]) {
    let mut rows = Vec::new();
    for container in containers {
        let figures = [
            &container.template,
            &container.admitted,
            &container.observed,
            &container.next,
            &container.smallest,
            &container.largest,
        ];
        let requested: Resources = figures.into_iter().flatten().sum();
        for Amount(resource, _) in requested.iter().filter(|amount| amount.1 != 0) {
            let amounts = figures.map(|set| set.as_ref().map(|set| Amount(resource, set.get(resource))));
            let is_as_in_template = amounts.iter().flatten().all(|amount| Some(*amount) == amounts[0]);
            let is_dropped = container.next.is_none();
            if is_as_in_template && !is_dropped && !doc.shows_all() {
                continue;
            }
            let role = if container.role == Role::App { "" } else { container.role.name() };
            let cells = amounts.map(|amount| amount.map_or("-".into(), Amount::human));
            rows.push(Row::new([&*container.name, role, parts::resource_name(resource)]).and(cells));
        }
    }
    let titles = [
        "CONTAINER",
        "ROLE",
        "RESOURCE",
        ">TEMPLATE",
        ">WITH DEFAULTS",
        ">NEWEST POD",
        ">NEXT POD",
        ">SMALLEST",
        ">LARGEST",
    ];
    doc.whole_table(titles, rows);
}
