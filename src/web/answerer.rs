//! What `--exporter` and the web server agree on, and what the web server asks of whatever answers.

use http::StatusCode;

use crate::engine::View;

/// For `report` and `explain`.
pub const EXPLAIN_PATH: &str = "/api/v1/explain";
/// A path of its own, so that a proxy can restrict it.
pub const PLAN_PATH: &str = "/api/v1/plan";

/// In bytes. What a question costs grows with its size, and only manifests have reason to be large.
pub const LARGEST_QUESTION: usize = 16 << 10;
pub const LARGEST_PLAN: usize = 2 << 20;

pub fn size_limit(path: &str) -> usize {
    if path == PLAN_PATH { LARGEST_PLAN } else { LARGEST_QUESTION }
}

pub trait Answerer: Send + Sync {
    /// The body is JSON if the status is 200, and otherwise says why there is no answer. `view` is not stale.
    fn answer(&self, view: &View, is_plan: bool, question: &[u8]) -> (StatusCode, String);
}
