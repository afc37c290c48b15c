//! The kinds of harm that a plan can find. `plan --fail-on` and the webhook decide by these.

use crate::model::*;

named_enum!(Harm {
    Blocked = "blocked",
    Preempts = "preempts",
    Disrupts = "disrupts",
    Stalls = "stalls",
    Removes = "removes",
    Herd = "herd",
    Unknown = "unknown",
});
