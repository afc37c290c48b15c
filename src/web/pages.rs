//! The status pages: the terminal's documents as HTML, with a map of the nodes. The template escapes all text.

use std::collections::BTreeMap;

use askama::Template;
use http::StatusCode;

use super::Feed;
use crate::{
    analysis::{NodeReport, Report, Survey, View, explain},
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
    banners: Vec<(Tone, String)>,
    sections: Vec<Section>,
}

enum Section {
    Text(Document),
    Map(BTreeMap<Text, Vec<Cell>>),
}

struct Cell {
    class: &'static str,
    title: String,
    link: String,
}

impl Cell {
    fn of(node: &NodeReport) -> Cell {
        let class = match node.headroom_ratio {
            _ if node.blocked_daemonsets > 0 => "blocked",
            None => "unmeasured",
            Some(..0.0) => "short",
            Some(..0.05) => "tight",
            Some(..0.2) => "snug",
            Some(_) => "roomy",
        };
        let headroom = match &node.headroom {
            Some(left) => format!("headroom {}", all_of(left.iter())),
            None => format!("{}, headroom not known", node.state),
        };
        Cell { class, title: printable(&format!("{}: {headroom}", node.node)).into(), link: link("node", &node.node) }
    }
}

/// By pool, the tightest first.
fn map(report: &Report) -> Section {
    let mut nodes: Vec<_> = report.nodes.iter().collect();
    let ratio = |node: &NodeReport| node.headroom_ratio.unwrap_or(f64::INFINITY);
    nodes.sort_by(|a, b| {
        (a.blocked_daemonsets == 0).cmp(&(b.blocked_daemonsets == 0)).then(ratio(a).total_cmp(&ratio(b)))
    });
    let mut pools = BTreeMap::<_, Vec<_>>::new();
    nodes.into_iter().for_each(|node| pools.entry(node.nodepool.clone()).or_default().push(Cell::of(node)));
    Section::Map(pools)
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
            ("/", Some(report)) => {
                let (mut above, mut below) = (document(), document());
                terminal::report::attention(
                    &mut above,
                    report,
                    if view.demo { "daemonset-exporter --demo" } else { "daemonset-exporter" },
                );
                terminal::report::daemonsets(&mut above, report);
                terminal::report::pools(&mut below, report);
                terminal::report::notices(&mut below, report);
                (StatusCode::OK, vec![Section::Text(above), map(report), Section::Text(below)])
            }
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
            Some(_) => format!("Data is current; last change {} ago", age(now() - view.analysed_at)),
        };
        let page = Page {
            title: if name.is_empty() { "Status".into() } else { printable(&name).into() },
            metrics_link: self.metrics_path.trim_start_matches('/'),
            all_link: (!all && status.is_success()).then(|| format!("{}&all", link("", &name))),
            age,
            banners: banners(&view),
            sections,
        };
        page.render().map_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()), |html| (status, html))
    }
}
