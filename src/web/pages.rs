//! The status pages: the terminal's documents as HTML. The template escapes all text.

use askama::Template;
use http::StatusCode;

use super::{
    Feed,
    overview::{self, Card, MapRow, Total},
};
use crate::{
    analysis::{Report, Survey, View, explain},
    model::*,
    source::now,
    terminal::{self, Block, Document, Tone, link},
};

pub struct Pages {
    pub feed: Feed,
    pub metrics_path: String,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: String,
    metrics_link: &'a str,
    /// The address of this page with nothing cut.
    all_link: Option<String>,
    age: String,
    /// A tab that is left open must not go on showing the past.
    reloads: bool,
    banners: Vec<(Tone, String)>,
    sections: Vec<Section>,
}

enum Section {
    Text(Document),
    Totals(Vec<Total>),
    /// With the number of those that were left out.
    Findings(Vec<Card>, usize),
    Map(Vec<MapRow>),
}

fn front_page(report: &Report, document: impl Fn() -> Document) -> Vec<Section> {
    let (mut attention, mut daemonsets, mut rest) = (document(), document(), document());
    let cards: Vec<_> = report.findings().take(attention.limit).map(|alert| Card::of(alert, report.time)).collect();
    let findings = match (cards.len(), report.findings().count()) {
        (_, 0) => {
            terminal::report::attention(&mut attention, report, "");
            Section::Text(attention)
        }
        (shown, all) => Section::Findings(cards, all - shown),
    };
    terminal::report::daemonsets(&mut daemonsets, report);
    terminal::report::pools(&mut rest, report);
    terminal::report::notices(&mut rest, report);
    let (totals, map) = (Section::Totals(overview::totals(report)), Section::Map(overview::map(report)));
    vec![totals, findings, Section::Text(daemonsets), map, Section::Text(rest)]
}

fn parameter(query: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

pub fn why_not_ready(view: &View) -> String {
    let problem = view.health.problem.as_ref().map(|problem| format!(" The last error: {problem}"));
    format!("The cluster has not been read yet.{}", problem.unwrap_or_default())
}

fn banners(view: &View) -> Vec<(Tone, String)> {
    let mut banners = Vec::from_iter(view.demo.then(|| (Tone::Plain, terminal::DEMO_NOTICE.into())));
    if view.stale_since.is_some() {
        let problem = view.health.problem.as_deref().unwrap_or("no answer");
        banners.push((Tone::Bad, format!("Stale: the cluster may have changed since. The last error: {problem}")));
    }
    let degraded = all_of(view.degraded().map(|(kind, how)| format!("{kind} ({how})")));
    banners.extend((!degraded.is_empty()).then(|| (Tone::Warning, format!("Cannot read: {degraded}."))));
    let skipped: usize = view.report.iter().flat_map(|report| report.skipped_objects.values()).sum();
    let withheld = format!("{} cannot be decoded, so some figures are withheld.", count(skipped, "object"));
    banners.extend((skipped > 0).then_some((Tone::Warning, withheld)));
    banners
}

/// Says whether there is such a thing.
fn explanation(doc: &mut Document, survey: &Survey, path: &str, name: &str) -> bool {
    match path {
        "/daemonset" => {
            let Ok(key) = name.parse();
            explain::daemonset(survey, &key).map(|it| terminal::daemonset::write(doc, &it, survey.now)).is_some()
        }
        "/node" => explain::node(survey, name).map(|it| terminal::node::write(doc, &it)).is_some(),
        _ => {
            let pools = explain::all_pools(survey).into_iter().filter(|pool| &*pool.nodepool == name);
            pools.for_each(|pool| terminal::nodepool::write(doc, &explain::nodepool(survey, pool, None)));
            !doc.blocks.is_empty()
        }
    }
}

impl Pages {
    pub async fn render(&self, path: &str, query: &str) -> (StatusCode, String) {
        let view = self.feed.view();
        let (name, all) = (parameter(query, "name").unwrap_or_default(), parameter(query, "all").is_some());
        let document = move || Document::new(if all { usize::MAX } else { 25 }, "\"Show all\" lists them.");
        let message = |status, text: &str| {
            let mut doc = document();
            doc.paragraph(Tone::Warning, text);
            (status, vec![Section::Text(doc)])
        };
        let (status, sections) = match (path, &view.report) {
            ("/" | "/daemonset" | "/node" | "/nodepool", None) => {
                message(StatusCode::SERVICE_UNAVAILABLE, &why_not_ready(&view))
            }
            ("/", Some(report)) => (StatusCode::OK, front_page(report, document)),
            ("/daemonset" | "/node" | "/nodepool", _) => {
                let (kind, wanted, mut doc) = (path.to_owned(), name.clone(), document());
                match self.feed.ask(move |survey| explanation(&mut doc, survey, &kind, &wanted).then_some(doc)).await {
                    Some(Some(doc)) => (StatusCode::OK, vec![Section::Text(doc)]),
                    Some(None) => message(StatusCode::NOT_FOUND, &format!("There is no {} {name:?}.", &path[1..])),
                    None => message(StatusCode::SERVICE_UNAVAILABLE, "Too many pages are being asked for. Try again."),
                }
            }
            _ => message(StatusCode::NOT_FOUND, "There is no such page."),
        };
        let age = match view.as_of(now()) {
            None => "No data yet".into(),
            Some(time) if view.frozen => format!("Data of {time}"),
            Some(time) if view.is_stale() => format!("Data is {} old", age(now() - time)),
            Some(time) => {
                let second = Time(time.0 - time.0 % 1000);
                format!("Current at {second}; last change {} ago", age(time - view.analysed_at))
            }
        };
        let page = Page {
            title: if name.is_empty() { "Status".into() } else { printable(&name).into() },
            metrics_link: self.metrics_path.trim_start_matches('/'),
            all_link: (!all && status.is_success()).then(|| format!("{}&all", link("", &name))),
            age,
            reloads: path == "/" && !view.frozen,
            banners: banners(&view),
            sections,
        };
        page.render().map_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()), |html| (status, html))
    }
}
