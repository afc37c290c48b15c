//! Shows the rollouts' progress on standard error: as one bar for each DaemonSet on a terminal, and as lines elsewhere.

use std::{
    io::IsTerminal,
    time::{Duration, Instant},
};

use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};

use crate::{cli::stderr::note, model::*, simulate::wait::Progress};

/// The least time between two lines about one DaemonSet.
const SHORTEST_GAP: Duration = Duration::from_secs(10);
/// An unchanged line is repeated after this long, since some CI systems end a job that prints nothing.
const LONGEST_GAP: Duration = Duration::from_secs(60);

pub struct ProgressLines {
    terminal: Option<MultiProgress>,
    bars: HashMap<Key, ProgressBar>,
    /// Each DaemonSet's latest line, and when it was printed.
    last_printed: HashMap<Key, (String, Instant)>,
}

impl ProgressLines {
    pub fn new() -> ProgressLines {
        let terminal = Some(MultiProgress::new()).filter(|bars| std::io::stderr().is_terminal() && !bars.is_hidden());
        ProgressLines { terminal, bars: HashMap::default(), last_printed: HashMap::default() }
    }

    pub fn show(&mut self, progress: &Progress) {
        let (key, why) = (progress.key(), &progress.why);
        let Some(terminal) = &self.terminal else {
            let line = format!("{key}: {} of {} updated. {why}", progress.updated, count(progress.eligible, "node"));
            let is_due = |(last_line, printed_at): &(String, Instant)| {
                let gap = if *last_line == line { LONGEST_GAP } else { SHORTEST_GAP };
                printed_at.elapsed() >= gap
            };
            if self.last_printed.get(&key).is_none_or(is_due) {
                note(&line);
                self.last_printed.insert(key, (line, Instant::now()));
            }
            return;
        };
        let bar = self.bars.entry(key).or_insert_with_key(|key| {
            let style = ProgressStyle::with_template("{prefix} [{bar:20}] {pos}/{len} {wide_msg}");
            let bar = ProgressBar::new(0).with_style(style.expect("the template is valid").progress_chars("=> "));
            terminal
                .add(bar.with_prefix(printable(&key.to_string()).into_owned()).with_finish(ProgressFinish::AndClear))
        });
        bar.set_length(progress.eligible as u64);
        bar.set_position(progress.updated as u64);
        bar.set_message(printable(why).into_owned());
    }
}
