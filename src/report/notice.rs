//! The type of a notice: something worth knowing that raises no alert.

use std::fmt::Display;

use serde::Serialize;

use crate::model::Key;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    pub subject: String,
    pub text: String,
    #[serde(skip)]
    pub shared: Option<SharedWording>,
}

/// The wording with which the same notice for several DaemonSets is merged into one.
#[derive(Clone, Debug, PartialEq)]
pub struct SharedWording {
    /// The sentence that covers all of the DaemonSets.
    pub topic: String,
    /// The detail for this DaemonSet, such as "3 nodes".
    pub extent: String,
}

impl Notice {
    pub(super) fn new(subject: impl Display, text: String) -> Notice {
        Notice { subject: subject.to_string(), text, shared: None }
    }

    pub(super) fn of_daemonset(key: &Key, text: String, topic: String, extent: String) -> Notice {
        Notice { shared: Some(SharedWording { topic, extent }), ..Notice::new(key, text) }
    }
}
