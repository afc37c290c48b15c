//! The errors that a request to the API server can end in.

use std::time::Duration;

use crate::{
    model::{Degradation, printable},
    source::{decode::Status, shorten::shorten},
};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the API server at {server} ({cause}); check that it runs and that this is the right context")]
    Unreachable { server: String, cause: String },
    #[error(
        "cannot reach the API server at {server} (no answer for {max_wait:.1?}); check that it runs and that this is \
         the right context"
    )]
    Silent { server: String, max_wait: Duration },
    #[error("the API server does not accept our credentials; log in again or renew the token")]
    Unauthorized,
    #[error("cannot use the credentials for {server} ({cause}); check that kubectl works")]
    Credentials { server: String, cause: String },
    #[error("the API server is at an older revision than we have seen, as after a restore of etcd")]
    VersionTooLarge,
    #[error(
        "watches on {server} deliver nothing, though lists work; most likely a proxy buffers them, so turn off its \
         response buffering or bypass it"
    )]
    HeldBack { server: String },
    #[error("{message}")]
    Status { code: u16, message: String, cause: String, retry_after: Option<Duration> },
    #[error("the API server's answer is not what Kubernetes sends ({0}); check the server's address")]
    Garbled(&'static str),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let ApiError::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        if let ApiError::Status { retry_after, .. } = self { *retry_after } else { None }
    }

    pub(super) fn degradation(&self) -> Degradation {
        match self.code() {
            Some(403) => Degradation::Forbidden,
            Some(404) => Degradation::Absent,
            _ => Degradation::Error,
        }
    }

    pub(super) fn is_throttling(&self) -> bool {
        self.code() == Some(429)
    }

    /// Whether the server answered with 429 or 5xx, which means that it is running but cannot serve us at the moment.
    pub fn is_overload(&self) -> bool {
        matches!(self.code(), Some(429 | 500..))
    }

    /// Whether the same request is worth retrying. A timeout is not, since it has already cost a whole deadline.
    pub(super) fn is_transient(&self) -> bool {
        self.is_overload() || matches!(self, ApiError::Unreachable { .. })
    }

    pub(super) fn of_status(code: u16, status: &Status, retry_after: Option<Duration>) -> ApiError {
        if code == 401 {
            return ApiError::Unauthorized;
        }
        if status.details.causes.iter().any(|cause| cause.reason == "ResourceVersionTooLarge") {
            return ApiError::VersionTooLarge;
        }
        let server_message = shorten(&printable(&status.message));
        let message = if server_message.is_empty() {
            format!("the API server answered with status {code}")
        } else if code >= 500 {
            format!("the API server answered with status {code}: {server_message}")
        } else {
            server_message
        };
        let cause = status.details.causes.first().map(|cause| cause.reason.clone()).unwrap_or_default();
        ApiError::Status { code, message, cause, retry_after }
    }
}
