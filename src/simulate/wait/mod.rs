//! Decides for `wait` whether a rollout has succeeded, has failed or is still going on. docs/wait.md has the rules.

mod nodes;
mod outcome;
mod progress;
#[cfg(test)]
mod tests;
mod waiter;

pub use progress::{Progress, WaitOptions, WaitOutcome};
pub use waiter::{Waiter, check_all};
