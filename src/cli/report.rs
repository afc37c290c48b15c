//! `report` and `metrics`: one Report, for people and for Prometheus.

use std::{sync::Arc, time::Instant};

use anyhow::Result;

use super::{
    Context, Finding,
    output::{OutputFlags, print},
    settings::MetricsFlags,
};
use crate::{
    analysis::{Survey, View, analyze},
    history::History,
    metrics::{Format, Scraper},
    source::{Loaded, now},
    terminal,
};

pub async fn report(context: &Context, output: &OutputFlags) -> Result<Finding> {
    let Loaded { cluster, now, demo, notes } = context.source.load(context.source.connect().await?.as_ref()).await?;
    context.ensure_namespaces_exist(&cluster)?;
    let (report, _) = analyze(&Survey::new(&cluster, &History::default(), &context.settings(None), now));
    let program = format!("{}{}", context.program, context.source.repeated());
    output.show(demo, &notes, &report, |doc| terminal::report::write(doc, &report, &program))?;
    Ok(report.findings().next().is_some() || !report.is_complete())
}

pub async fn metrics(context: &Context, flags: &MetricsFlags) -> Result<()> {
    let loaded = context.source.load(context.source.connect().await?.as_ref()).await?;
    let began = Instant::now();
    let (report, _) =
        analyze(&Survey::new(&loaded.cluster, &History::default(), &context.settings(Some(flags)), loaded.now));
    let (report, analysis_took) = (Some(Arc::new(report)), began.elapsed());
    let view = View { report, demo: loaded.demo, frozen: true, analysed_at: now(), analysis_took, ..View::default() };
    let pieces = Scraper::new(flags.per_node(), vec![]).scrape(&view.into(), now(), Format::Text, false);
    print(|out| {
        if loaded.demo {
            writeln!(out, "# {}", terminal::DEMO_NOTICE)?;
        }
        pieces.iter().try_for_each(|piece| out.write_all(piece))
    })
}
