//! Gives advice for a pod that does not work, based on the messages in its status and its events.

mod by_reason;
mod cases;
mod causes;
#[cfg(test)]
mod tests;

pub use cases::{Case, advice, cases};
