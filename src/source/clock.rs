//! Reads the wall clock.

use crate::model::Time;

pub fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}
