//! The exporter in its worst hour: on packed clusters, in incidents, and with objects that share nothing.

mod alerting;
mod check;
mod cluster;
mod commands;
mod pods;
mod reviews;
mod running;
mod shapes;

use std::path::Path;

use clap::builder::{PossibleValue, PossibleValuesParser, RangedU64ValueParser};

use crate::table;
use running::Running;
use shapes::{DENSE, Rollout, SHAPES};

#[derive(clap::Args)]
#[command(next_help_heading = "The stage unfriendly")]
pub struct Flags {
    /// A shape of cluster to measure. Repeatable [default: all]
    #[arg(long = "shape", value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(
        SHAPES.map(|shape| PossibleValue::new(shape.name).help(shape.about))
    ))]
    shapes: Vec<String>,
    /// The size of each cluster. Growth is measured from a tenth of it
    #[arg(long, value_name = "N", default_value_t = 5000)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(10..))]
    nodes: usize,
    /// Measure only the webhook
    #[arg(long)]
    only_reviews: bool,
    /// Measure only `explain`, `plan` and `make-room`
    #[arg(long)]
    only_commands: bool,
}

pub fn run(binary: &Path, flags: &Flags) {
    let (nodes, tenth) = (flags.nodes, flags.nodes / 10);
    let mut dense_ms = None;
    for shape in SHAPES {
        if !flags.shapes.is_empty() && !flags.shapes.iter().any(|name| name == shape.name) {
            continue;
        }
        table::heading(&format!("`{}`, {nodes} nodes, 100 pod events a second: {}", shape.name, shape.about));
        if flags.only_reviews {
            Running::start(binary, shape, nodes).reviews_only();
            continue;
        }
        if flags.only_commands {
            Running::start(binary, shape, nodes).questions();
            if shape.rollout == Rollout::Blocked {
                commands::report(binary, shape, nodes);
            }
            continue;
        }
        let analysis_ms = Running::start(binary, shape, nodes).report();

        let small_ms = Running::start(binary, shape, tenth).analysis_only();
        table::note(&format!("Analysis at {tenth} nodes"), small_ms, "ms");
        table::at_most(&format!("Growth in analysis time from {tenth} nodes"), analysis_ms / small_ms, 15.0, "×");

        if shape.name == DENSE.name {
            dense_ms = Some(analysis_ms);
        }
        if shape.compared_with_dense {
            // The baseline is measured even if `dense` was not asked for.
            let dense_ms = *dense_ms.get_or_insert_with(|| Running::start(binary, DENSE, nodes).analysis_only());
            table::at_most("Analysis against that of `dense`", analysis_ms / dense_ms, 4.0, "×");
        }
        if shape.rollout == Rollout::Blocked {
            commands::report(binary, shape, nodes);
        }
        if shape.alerting {
            alerting::report(binary, shape, nodes);
        }
    }
}
