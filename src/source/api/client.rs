//! Requests to the API server, each with a deadline.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout;

use crate::{
    model::{Degradation, printable},
    source::decode::without_secrets,
};

#[derive(Clone)]
pub struct Api {
    pub(super) client: kube::Client,
    pub server: String,
    /// The unit of every deadline and probe interval.
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("cannot reach the API server at {server} ({cause}); check that it runs and that this is the right context")]
    Unreachable { server: String, cause: String },
    #[error("the API server does not accept our credentials; log in again or renew the token")]
    Unauthorized,
    #[error("{message}")]
    Status { code: u16, message: String, retry_after: Option<Duration> },
    #[error("the API server's answer is not what Kubernetes sends ({0}); check the server's address")]
    Garbled(&'static str),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        if let ApiError::Status { code, .. } = self { Some(*code) } else { None }
    }

    pub(super) fn degradation(&self) -> Degradation {
        match self.code() {
            Some(403) => Degradation::Forbidden,
            Some(404) => Degradation::Absent,
            _ => Degradation::Error,
        }
    }

    pub(super) fn of_status(code: u16, status: &[u8], retry_after: Option<Duration>) -> ApiError {
        let status: Value = serde_json::from_slice(status).unwrap_or_default();
        let message = status["message"].as_str().map(|message| printable(without_secrets(message)).into());
        match code {
            401 => ApiError::Unauthorized,
            _ => ApiError::Status {
                code,
                message: match message {
                    Some(message) if code < 500 => message,
                    Some(message) => format!("the API server answered with status {code}: {message}"),
                    None => format!("the API server answered with status {code}"),
                },
                retry_after,
            },
        }
    }
}

pub fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    printable(error.to_string().lines().next().unwrap_or_default()).into()
}

/// Percent-encodes a path segment or a query value.
pub fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.bytes().map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}

impl Api {
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    pub(super) fn unreachable(&self, cause: String) -> ApiError {
        ApiError::Unreachable { server: self.server.clone(), cause }
    }

    fn silent(&self, patience: Duration) -> ApiError {
        self.unreachable(format!("no answer for {patience:.1?}"))
    }

    /// Returns once the headers of a successful answer are in.
    pub(super) async fn open(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        patience: Duration,
    ) -> Result<Body, ApiError> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = (Request::builder().method(method).uri(path))
            .header(header::ACCEPT, "application/json")
            .header(header::CONTENT_TYPE, content_type)
            .body(body.map_or_else(Vec::new, |body| body.to_string().into_bytes()).into())
            .map_err(|error| self.unreachable(error.to_string()))?;
        let response = timeout(patience, self.client.send(request)).await.map_err(|_| self.silent(patience))?;
        let (head, body) = response.map_err(|error| self.unreachable(root_cause(&error)))?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut status = Vec::new();
        self.read(body, &mut status, patience).await?;
        Err(ApiError::of_status(head.status.as_u16(), &status, retry_after.map(Duration::from_secs)))
    }

    pub(super) async fn chunk(&self, body: &mut Body) -> Result<Option<Bytes>, ApiError> {
        let frame = body.frame().await.transpose().map_err(|error| self.unreachable(root_cause(&error)))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Appends the whole body. `patience` is for each chunk, so a slow transfer that makes progress goes on.
    pub(super) async fn read(&self, mut body: Body, into: &mut Vec<u8>, patience: Duration) -> Result<(), ApiError> {
        while let Some(chunk) = timeout(patience, self.chunk(&mut body)).await.map_err(|_| self.silent(patience))?? {
            into.extend_from_slice(&chunk);
        }
        Ok(())
    }

    async fn call_within(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        patience: Duration,
    ) -> Result<Value, ApiError> {
        let mut answer = Vec::new();
        self.read(self.open(method, path, body, patience).await?, &mut answer, patience).await?;
        serde_json::from_slice(&answer).map_err(|_| ApiError::Garbled("not JSON"))
    }

    /// A PATCH is a JSON merge patch.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        self.call_within(method, path, body, self.timeout).await
    }

    /// `None` if there is no such object.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.call(Method::GET, path, None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The server's minor release. Also the cheapest sign of life that every account may ask for.
    pub async fn minor(&self) -> Result<Option<u32>, ApiError> {
        let version = self.call_within(Method::GET, "/version", None, self.timeout / 3).await?;
        Ok(version["minor"].as_str().and_then(|minor| minor.trim_end_matches('+').parse().ok()))
    }
}
