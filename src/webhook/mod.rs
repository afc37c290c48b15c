//! A validating admission webhook that warns of a harmful change to a DaemonSet.
//!
//! It must never be the outage, so whatever goes wrong admits the change. It has its own port, thread and Worker, and
//! shares only the latest View with the rest.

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
