use crate::model::Time;

/// The wall clock.
pub fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}
