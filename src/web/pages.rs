//! What each status page says: mostly the terminal's documents, under banners about the state of the data.

use std::sync::{Arc, Weak};

use askama::Template;
use http::StatusCode;
use tokio::sync::Mutex;

use super::{
    freshness::{age_of_data, banners},
    html::{HtmlPage, Section},
    overview::{self, Card},
    runbook, search,
};
use crate::{
    engine::{Analysis, View, Views, Worker},
    model::*,
    present::{self, Document, Tone, commands::Target},
    report::Report,
    simulate::{
        explain,
        suggestions::{Suggestion, suggestions},
    },
    source::now,
};

/// How many entries of a list are shown until the reader asks for all.
const LIST_LIMIT: usize = 25;

pub struct PageOptions {
    pub metrics_path: String,
    /// The operator's own copy of the runbooks. Without one, we serve ours.
    pub runbook_url: Option<String>,
    /// The name that printed commands give as their context.
    pub cluster: Option<String>,
}

pub struct Pages {
    views: Views,
    worker: Worker,
    /// The suggestions that were last simulated, and the analysis that they are of.
    suggestions: Mutex<(Weak<Analysis>, Arc<[Suggestion]>)>,
    pub options: PageOptions,
}

fn front_page(
    report: &Report,
    suggestions: &[Suggestion],
    is_stale: bool,
    document: impl Fn() -> Document,
) -> Vec<Section> {
    let (mut attention, mut daemonsets, mut rest) = (document(), document(), document());
    let card = |alert| Card::of(alert, report.time, document());
    let cards: Vec<_> = report.findings().take(attention.limit).map(card).collect();
    let findings = match (cards.len(), report.findings().count()) {
        (_, 0) if is_stale => {
            attention.heading("Needs attention");
            attention.paragraph(Tone::Warning, "Not known. Nothing did when the exporter last saw the cluster.");
            Section::Text(attention)
        }
        (_, 0) => {
            present::report::attention(&mut attention, report);
            Section::Text(attention)
        }
        (shown, all) => Section::Findings(cards, all - shown),
    };
    present::suggestions::write(&mut daemonsets, suggestions);
    present::report::daemonsets(&mut daemonsets, report);
    present::report::pools(&mut rest, report);
    present::report::notices(&mut rest, report);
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

/// The page that explains a DaemonSet, a node or a pool, or that lists the results of a search.
fn page_of_name(mut doc: Document, view: &View, path: &str, name: &str) -> (StatusCode, Vec<Section>) {
    let (Some(inputs), Some(report)) = (view.inputs(), view.report()) else {
        return (StatusCode::SERVICE_UNAVAILABLE, Vec::new());
    };
    match path {
        "/search" => search::write_results(&mut doc, inputs.cluster, report, name),
        "/daemonset" => {
            let Ok(key) = name.parse();
            if let Some(explanation) = explain::daemonset(&inputs, &key) {
                present::daemonset::write(&mut doc, &explanation, inputs.clock.now);
            }
        }
        "/node" => {
            if let Some(explanation) = explain::node(&inputs, name) {
                present::node::write(&mut doc, &explanation);
            }
        }
        _ => present::nodepool::write(&mut doc, &explain::nodepool(&inputs, name, None, None)),
    }
    if doc.blocks.is_empty() {
        doc.paragraph(Tone::Warning, format!("There is no {} {name:?}.", &path[1..]));
        search::write_near_matches(&mut doc, inputs.cluster, report, name);
        return (StatusCode::NOT_FOUND, vec![Section::Text(doc), Section::WayBack]);
    }
    if view.is_stale(now()) {
        doc.lead(Tone::Warning, "This is how things stood when the exporter last saw the cluster.");
    }
    (StatusCode::OK, vec![Section::Text(doc)])
}

impl Pages {
    pub fn new(views: Views, options: PageOptions) -> Pages {
        Pages { views, worker: Worker::new(), suggestions: Mutex::default(), options }
    }

    pub fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    fn target(&self, view: &View) -> Target {
        let source_flags = if view.demo { vec!["--demo".into()] } else { Vec::new() };
        Target { source_flags, ..Target::of_exporter(self.options.cluster.clone(), !view.frozen) }
    }

    /// Simulating them takes long on a large cluster, so it is done once for each analysis, and not on the thread that
    /// serves scrapes.
    pub async fn suggestions(&self, view: &Arc<View>) -> Arc<[Suggestion]> {
        let Some(analysis) = view.analysis.as_ref().map(Arc::downgrade) else { return Arc::default() };
        let mut cached = self.suggestions.lock().await;
        if !cached.0.ptr_eq(&analysis) {
            let view = view.clone();
            let work = move || Some(suggestions(&view.inputs()?, view.report()?));
            *cached = (analysis, self.worker.run(work).await.unwrap_or_default().into());
        }
        cached.1.clone()
    }

    async fn sections(&self, view: &Arc<View>, path: &str, name: &str, all: bool) -> (StatusCode, Vec<Section>) {
        let document = || {
            let mut doc = Document::new(if all { usize::MAX } else { LIST_LIMIT });
            doc.target = self.target(view);
            doc
        };
        let message = |text: &str| {
            let mut doc = document();
            doc.paragraph(Tone::Warning, text);
            Section::Text(doc)
        };
        match (path, view.report()) {
            ("/runbook", _) => (StatusCode::OK, vec![Section::Runbook(&runbook::HTML)]),
            ("/" | "/search" | "/daemonset" | "/node" | "/nodepool", None) => {
                (StatusCode::SERVICE_UNAVAILABLE, vec![message(&why_not_ready(view))])
            }
            ("/", Some(report)) => {
                let suggestions = self.suggestions(view).await;
                (StatusCode::OK, front_page(report, &suggestions, view.is_stale(now()), document))
            }
            ("/search" | "/daemonset" | "/node" | "/nodepool", _) => {
                let (doc, view, path, name) = (document(), view.clone(), path.to_owned(), name.to_owned());
                self.worker.run(move || page_of_name(doc, &view, &path, &name)).await
            }
            _ => (StatusCode::NOT_FOUND, vec![message("There is no such page."), Section::WayBack]),
        }
    }

    pub async fn render(&self, path: &str, query: &str) -> (StatusCode, String) {
        let view = self.view();
        let (name, all) = (parameter(query, "name").unwrap_or_default(), parameter(query, "all").is_some());
        let (status, sections) = self.sections(&view, path, &name, all).await;
        let root = format!("./{}", "../".repeat(path.matches('/').count().saturating_sub(1)));
        let is_runbook = path == "/runbook";
        let short_link =
            form_urlencoded::Serializer::for_suffix(String::from("?"), 1).append_pair("name", &name).finish();
        let page = HtmlPage {
            title: match (is_runbook, name.is_empty()) {
                (true, _) => "Runbooks".into(),
                (false, true) => "Status".into(),
                (false, false) => printable(&name).into(),
            },
            metrics_link: self.options.metrics_path.trim_start_matches('/'),
            runbook_link: self.options.runbook_url.clone().unwrap_or(format!("{root}runbook")),
            root,
            short_link,
            shows_all: all,
            has_lists: !is_runbook && status == StatusCode::OK,
            query: if path == "/search" { printable(&name).into() } else { String::new() },
            age: age_of_data(&view, now()),
            is_live: !view.frozen,
            banners: banners(&view, now()),
            sections,
        };
        page.render().map_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()), |html| (status, html))
    }
}
