//! Sends a Report's alerts to Alertmanager, with what a Prometheus rule cannot know: names and remedies.

mod delivery;
mod ledger;
mod message;
mod notifier;
mod sender;

pub use delivery::Delivery;
pub use message::NotifyOptions;
pub use notifier::spawn;
pub use sender::Sender;
