//! The `plan` command, which predicts what a change would do before it is applied.

mod deletions;
mod dry_run;
mod edit;
mod flags;
mod merge;
mod question;

pub use flags::PlanFlags;
pub use question::PlanQuestion;
