//! Answers what-if questions on request: plans, remedies and explanations. These cost too much to compute for every
//! Report.

pub mod explain;
pub mod plan;
pub mod remedies;
pub mod room;
pub mod suggestions;
pub mod wait;
