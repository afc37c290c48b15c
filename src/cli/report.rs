//! The `report` and `metrics` commands, which print one Report for people and for Prometheus respectively.

use std::sync::Arc;

use anyhow::Result;

use super::{
    answer::{Answer, Asking},
    context::Context,
    output::print,
    settings::MetricsFlags,
};
use crate::{
    engine::{ClusterCopy, View},
    metrics::{Scrape, ScrapeFormat, Scraper},
    present::{self, Tone},
    report::{Report, analyze},
    simulate::suggestions::suggestions,
    source::now,
};

/// Answers `report`. `previous` is the exporter's latest Report, if the exporter is answering. It keeps the alerts of a
/// DaemonSet that has since become undecodable.
pub fn answer(asking: &Asking, previous: Option<&Report>) -> Result<Answer> {
    asking.scope.ensure_namespaces_exist(asking.inputs.cluster)?;
    let (report, _) = analyze(asking.inputs, previous);
    let is_finding = report.findings().next().is_some() || !report.is_complete();
    let suggestions = suggestions(asking.inputs, &report);
    let json = present::json::report(&report, &suggestions, asking.target.context.clone());
    asking.answer(is_finding, &json, |doc| {
        // Markdown is read elsewhere and later, so it says which cluster and time it describes.
        if asking.output.is_markdown() {
            let cluster = asking.target.context.as_ref().map(|name| format!(" of {name}")).unwrap_or_default();
            doc.lead(Tone::Plain, format!("The DaemonSets{cluster} at {}.", report.time));
        }
        present::report::write(doc, &report, &suggestions);
    })
}

pub async fn metrics(context: &Context, flags: &MetricsFlags) -> Result<()> {
    let loaded = context.source.load(context.source.connect().await?.as_ref()).await?;
    let copy = ClusterCopy::without_history(loaded.cluster, context.settings(Some(flags)), loaded.now);
    let view = Arc::new(View::frozen(copy.analyze(), loaded.demo));
    let pieces = Scraper::new(tokio::sync::watch::channel(view).1, flags.per_node(), vec![], None).scrape(
        now(),
        ScrapeFormat::Text,
        false,
    );
    print(|out| {
        if loaded.demo {
            writeln!(out, "# {}", present::DEMO_NOTICE)?;
        }
        pieces.iter().try_for_each(|piece| out.write_all(piece))
    })
}
