//! Shows a spinner once reading the cluster has taken 700 ms. indicatif draws it only if standard error is a terminal.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::model::Kind;

pub struct Spinner {
    bar: ProgressBar,
    shown_from: Instant,
}

impl Spinner {
    pub fn start() -> Spinner {
        Spinner { bar: ProgressBar::new_spinner(), shown_from: Instant::now() + Duration::from_millis(700) }
    }

    pub fn update(&self, kind: Kind, objects: usize) {
        if Instant::now() >= self.shown_from {
            self.bar.set_message(format!("Reading {kind}s: {objects} objects so far"));
            self.bar.tick();
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
