//! A validating admission webhook that warns of a harmful change to a DaemonSet.
//!
//! The webhook must never cause an outage, so it admits the change whenever something goes wrong. It has its own port,
//! thread and Worker, and shares only the latest View with the rest of the exporter.

mod certificate;
mod protocol;
mod reviewer;
mod reviews;
mod server;
mod wording;

pub use certificate::Certificate;
pub use reviewer::Reviewer;
pub use reviews::{ReviewResult, Reviews};
pub use server::Webhook;
