//! The current time of one analysis, and when the next analysis is due.

use std::cell::Cell;

use crate::model::*;

/// A clock that stands still at `now`. It remembers the earliest future time that it was asked about, because the
/// analysis must run again at that time even if no object changes.
pub struct Clock {
    pub now: Time,
    due: Cell<Option<Time>>,
}

impl Clock {
    pub fn at(now: Time) -> Clock {
        Clock { now, due: Cell::new(None) }
    }

    pub fn has_passed(&self, time: Time) -> bool {
        self.wake_at(time);
        time <= self.now
    }

    pub fn wake_at(&self, time: Time) {
        if time > self.now && self.due.get().is_none_or(|due| time < due) {
            self.due.set(Some(time));
        }
    }

    /// The earliest future time that was passed to `has_passed` or `wake_at`.
    pub fn due(&self) -> Option<Time> {
        self.due.get()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_due_at_the_earliest_time_that_had_not_passed() {
        let clock = Clock::at(Time(100));
        assert_eq!(
            [50, 100, 300, 200, 400].map(|time| clock.has_passed(Time(time))),
            [true, true, false, false, false]
        );
        assert_eq!(clock.due(), Some(Time(200)));
    }
}
