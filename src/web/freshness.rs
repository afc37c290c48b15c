//! What every page says about the age and the gaps of its data.

use std::time::Duration;

use crate::{
    engine::View,
    model::*,
    present::{self, Tone},
};

/// From this age on, a snapshot's banner is a warning.
const OLD_SNAPSHOT: Duration = Duration::from_secs(3600);

pub fn banners(view: &View, now: Time) -> Vec<(Tone, String)> {
    let mut banners = Vec::new();
    if view.demo {
        banners.push((Tone::Plain, present::DEMO_NOTICE.into()));
    } else if let Some(time) = view.as_of().filter(|_| view.frozen) {
        let tone = if now - time < OLD_SNAPSHOT { Tone::Plain } else { Tone::Warning };
        banners.push((
            tone,
            format!("This is a snapshot from {} ago. The cluster may have changed since.", age(now - time)),
        ));
    }
    if view.stale_since(now).is_some() {
        let stale = "Stale: the exporter cannot see the cluster, so these figures may be out of date.";
        banners.push((Tone::Bad, format!("{stale} The last error: {}", view.problem())));
    }
    let degraded = all_of(view.degraded().map(|(kind, how)| format!("{kind} ({how})")));
    if !degraded.is_empty() {
        banners.push((Tone::Warning, format!("The figures leave out what the exporter cannot read: {degraded}.")));
    }
    let skipped: usize = view.report().map_or(0, |report| report.unreadable_objects());
    if skipped > 0 {
        let withheld = format!("{} cannot be decoded, so some figures are withheld.", count(skipped, "object"));
        banners.push((Tone::Warning, withheld));
    }
    banners
}

pub fn age_of_data(view: &View, now: Time) -> String {
    let (Some(analysis), Some(time)) = (&view.analysis, view.as_of()) else { return "No data yet".into() };
    if view.demo {
        format!("Data of {time}")
    } else if view.frozen {
        format!("Data of {time}, {} old", age(now - time))
    } else if view.is_stale(now) {
        format!("Data is {} old", age(now - time))
    } else {
        let second = Time(time.0 - time.0 % 1000);
        format!("Current at {second}; last change {} ago", age(time - analysis.finished_at))
    }
}
