//! Builds the "Worth changing" list: for each weakness that the Report has found, one change and its predicted effect.

mod pools;
mod priority;
mod ranked;
mod rollouts;
mod suggestion;
#[cfg(test)]
mod tests;

pub use ranked::suggestions;
pub use suggestion::Suggestion;
