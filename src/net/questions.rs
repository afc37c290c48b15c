//! What `--exporter` and the web server agree on, and what the web server asks of whatever answers.

use http::StatusCode;

use crate::engine::View;

/// For `report` and `explain`.
pub const EXPLAIN_PATH: &str = "/api/v1/explain";
/// A path of its own, so that a proxy can restrict it.
pub const PLAN_PATH: &str = "/api/v1/plan";

pub const LARGEST_QUESTION: usize = 2 << 20;

pub trait Answerer: Send + Sync {
    /// The body is JSON if the status is 200, and otherwise says why there is no answer. `view` is not stale.
    fn answer(&self, view: &View, is_plan: bool, question: &[u8]) -> (StatusCode, String);
}
