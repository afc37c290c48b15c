//! A point in time. The layers without I/O take the time as an argument, and never read a clock.

use std::{
    fmt,
    ops::{Add, Sub},
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Milliseconds since the Unix epoch. The default, the epoch itself, stands for "long ago".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// How far another machine's clock may run ahead of ours and still be believed.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

impl Time {
    /// Kubernetes' timestamps are cut to whole seconds.
    pub const TIMESTAMP_STEP: Duration = Duration::from_secs(1);

    /// Returns this time, or "long ago" if it is more than a minute after `now`. Such a timestamp comes from a wrong
    /// clock, and believing it would hold back alerts until that time came.
    pub fn unless_far_ahead_of(self, now: Time) -> Time {
        if self > now + CLOCK_SKEW { Time::default() } else { self }
    }

    /// The second as a 16-bit number that is never 0. It wraps around every 18 hours, so it serves only to tell whether
    /// two things happened at the same moment.
    pub fn short_second(self) -> u16 {
        (self.seconds() as u64 % u64::from(u16::MAX)) as u16 + 1
    }

    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Add<Duration> for Time {
    type Output = Time;
    fn add(self, duration: Duration) -> Time {
        Time(self.0.saturating_add(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}

impl Sub<Duration> for Time {
    type Output = Time;

    fn sub(self, duration: Duration) -> Time {
        Time(self.0.saturating_sub(i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)))
    }
}

impl Sub for Time {
    type Output = Duration;
    /// Zero if `earlier` is later, as it can be when clocks differ.
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX).fmt(f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let time: jiff::Timestamp =
            text.parse().map_err(|_| serde::de::Error::custom(format_args!("{text:?} is not an RFC 3339 time")))?;
        Ok(Time(time.as_millisecond()))
    }
}

/// Formats a duration as "45 s", "12 min", "3 h 20 min" or "5 days". Kubernetes' own "12m" could be mistaken for
/// millicores.
pub fn age(duration: Duration) -> String {
    match duration.as_secs() {
        s @ ..120 => format!("{s} s"),
        s @ ..3600 => format!("{} min", s / 60),
        s @ ..172_800 if s % 3600 < 60 => format!("{} h", s / 3600),
        s @ ..172_800 => format!("{} h {} min", s / 3600, s % 3600 / 60),
        s => format!("{} days", s / 86_400),
    }
}
