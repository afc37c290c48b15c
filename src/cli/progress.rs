//! Says on standard error how far loading is, once it takes long enough to wonder.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use indicatif::ProgressBar;

use crate::model::Kind;

pub struct Spinner {
    bar: ProgressBar,
    next: Cell<Instant>,
}

impl Spinner {
    pub fn start() -> Spinner {
        Spinner { bar: ProgressBar::new_spinner(), next: Cell::new(Instant::now() + Duration::from_millis(700)) }
    }

    pub fn update(&self, kind: Kind, objects: usize) {
        if Instant::now() < self.next.get() {
            return;
        }
        let message = format!("Reading {kind}s: {objects} objects so far");
        if self.bar.is_hidden() {
            // A CI log gets a line now and then.
            super::stderr::note(&message);
            self.next.set(Instant::now() + Duration::from_secs(5));
        } else {
            self.bar.set_message(message);
            self.bar.tick();
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
