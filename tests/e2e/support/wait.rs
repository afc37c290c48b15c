//! Waiting for conditions, so that no test guesses how long something takes.

use std::fmt::Debug;
use std::thread::sleep;
use std::time::{Duration, Instant};

/// Generous, because a loaded machine is slow and only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

/// One look at a condition: a `bool`, an `Option` or a `Result`, whose last error is shown on a timeout.
pub trait Attempt {
    type Output;
    fn outcome(self) -> Result<Self::Output, String>;
}

impl Attempt for bool {
    type Output = ();
    fn outcome(self) -> Result<(), String> {
        self.then_some(()).outcome()
    }
}

impl<T> Attempt for Option<T> {
    type Output = T;
    fn outcome(self) -> Result<T, String> {
        self.ok_or_else(String::new)
    }
}

impl<T, E: Debug> Attempt for Result<T, E> {
    type Output = T;
    fn outcome(self) -> Result<T, String> {
        self.map_err(|error| format!(": {error:?}"))
    }
}

#[track_caller]
pub fn wait_for<A: Attempt>(description: &str, attempt: impl FnMut() -> A) -> A::Output {
    wait_within(DEADLINE, description, attempt)
}

#[track_caller]
pub fn wait_within<A: Attempt>(limit: Duration, description: &str, mut attempt: impl FnMut() -> A) -> A::Output {
    let start = Instant::now();
    loop {
        match attempt().outcome() {
            Ok(output) => return output,
            Err(last) => assert!(start.elapsed() < limit, "waited {limit:?} for {description}{last}"),
        }
        sleep(POLL);
    }
}

/// Waits until `observe` gives `expected`, and shows the last value if it never does.
#[track_caller]
pub fn wait_for_eq<T: PartialEq + Debug>(description: &str, expected: T, mut observe: impl FnMut() -> T) {
    wait_for(&format!("{description} to be {expected:?}"), || {
        let seen = observe();
        if seen == expected { Ok(()) } else { Err(seen) }
    });
}
