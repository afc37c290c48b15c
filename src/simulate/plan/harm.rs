//! The kinds of harm that a plan can find, by which a gate decides.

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
