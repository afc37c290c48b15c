//! Requests to the API server, each with a deadline.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;
use tokio::time::timeout;

use super::{cause::root_cause, credentials::Credentials, error::ApiError};
use crate::{
    model::Kind,
    source::decode::{
        Decoder, Encoding, Status, protobuf,
        redact::{Author, redact},
    },
};

const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";

/// A client for one API server. Clones share their credentials.
#[derive(Clone)]
pub struct Api {
    credentials: Arc<Credentials>,
    pub server: String,
    /// The value of `--kube.timeout`. Every deadline and the probe's interval are multiples or fractions of it.
    pub timeout: Duration,
}

/// A successful response whose headers have arrived, and whose body has yet to be read.
pub(super) struct Answer {
    pub encoding: Encoding,
    pub body: Body,
}

struct Call<'a> {
    method: Method,
    path: &'a str,
    accept: &'static str,
    content_type: &'static str,
    body: Option<&'a Value>,
}

impl Api {
    pub(super) fn new(mut config: kube::Config, timeout: Duration) -> Result<Api, ApiError> {
        // We do our own retries, with backoff. Compressing lists would cost the API server more than it saves.
        config.default_retry = false;
        config.disable_compression = true;
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        match Credentials::new(config, timeout / 6) {
            Ok(credentials) => Ok(Api { credentials: Arc::new(credentials), server, timeout }),
            Err(cause) => Err(ApiError::Credentials { server, cause }),
        }
    }

    pub fn default_namespace(&self) -> &str {
        self.credentials.default_namespace()
    }

    /// Sends one request and returns the response as JSON. The body of a PATCH is sent as a JSON merge patch.
    pub async fn call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { JSON };
        self.call_within(Call { method, path, accept: JSON, content_type, body }, self.timeout).await
    }

    /// Sends a server-side apply. The query in `path` must name the field manager.
    pub async fn apply(&self, path: &str, object: &Value) -> Result<Value, ApiError> {
        let content_type = "application/apply-patch+yaml";
        let call = Call { method: Method::PATCH, path, accept: JSON, content_type, body: Some(object) };
        self.call_within(call, self.timeout).await
    }

    /// Fetches one object. Returns `None` if it does not exist.
    pub async fn get(&self, path: &str) -> Result<Option<Value>, ApiError> {
        match self.call(Method::GET, path, None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Fetches the server's minor version, such as 34 for 1.34. This also serves as the probe, since `/version` is
    /// cheap and every account may read it.
    pub(super) async fn minor(&self) -> Result<Option<u32>, ApiError> {
        let call = Call { method: Method::GET, path: "/version", accept: JSON, content_type: JSON, body: None };
        let version = self.call_within(call, self.timeout / 3).await?;
        let number = |field: &str| version[field].as_str()?.trim_end_matches('+').parse().ok();
        // A server that emulates an earlier release follows the rules of that release.
        Ok(number("emulationMinor").or_else(|| number("minor")))
    }

    /// Begins a list or a watch. Asks for protobuf if we can decode the kind from it, but the server may still send
    /// JSON.
    pub(super) async fn open(&self, kind: Kind, path: &str, max_wait: Duration) -> Result<Answer, ApiError> {
        let accept = if Decoder::reads_protobuf(kind) { PROTOBUF_OR_JSON } else { JSON };
        self.ask(Call { method: Method::GET, path, accept, content_type: JSON, body: None }, max_wait).await
    }

    /// Waits for the next chunk of the body, without a deadline. Returns `None` at the end of the body.
    pub(super) async fn chunk(&self, body: &mut Body) -> Result<Option<Bytes>, ApiError> {
        let frame = body.frame().await.transpose().map_err(|error| self.unreachable(root_cause(&error)))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub(super) async fn chunk_within(&self, body: &mut Body, max_wait: Duration) -> Result<Option<Bytes>, ApiError> {
        timeout(max_wait, self.chunk(body)).await.map_err(|_| self.silent(max_wait))?
    }

    /// Reads the whole body. `max_wait` applies to each chunk, so a slow transfer continues as long as it makes
    /// progress.
    pub(super) async fn read(&self, mut body: Body, max_wait: Duration) -> Result<Vec<u8>, ApiError> {
        let mut whole = Vec::new();
        while let Some(chunk) = self.chunk_within(&mut body, max_wait).await? {
            whole.extend_from_slice(&chunk);
        }
        Ok(whole)
    }

    pub(super) fn unreachable(&self, cause: String) -> ApiError {
        ApiError::Unreachable { server: self.server.clone(), cause }
    }

    fn silent(&self, max_wait: Duration) -> ApiError {
        ApiError::Silent { server: self.server.clone(), max_wait }
    }

    async fn call_within(&self, call: Call<'_>, max_wait: Duration) -> Result<Value, ApiError> {
        let answer = self.read(self.ask(call, max_wait).await?.body, max_wait).await?;
        serde_json::from_slice(&answer).map_err(|_| ApiError::Garbled("not JSON"))
    }

    /// Sends the request, and returns as soon as the headers of a successful response have arrived. Any other status
    /// becomes an error.
    async fn ask(&self, call: Call<'_>, max_wait: Duration) -> Result<Answer, ApiError> {
        let response = timeout(max_wait, self.send_renewing(&call)).await.map_err(|_| self.silent(max_wait))??;
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let is_protobuf = header(header::CONTENT_TYPE).starts_with(PROTOBUF);
        let encoding = if is_protobuf { Encoding::Protobuf } else { Encoding::Json };
        if head.status.is_success() {
            return Ok(Answer { encoding, body });
        }
        let retry_after = header(header::RETRY_AFTER).parse().ok().map(Duration::from_secs);
        let body = self.read(body, max_wait).await?;
        let mut status: Status = match encoding {
            Encoding::Json => serde_json::from_slice(&body).unwrap_or_default(),
            Encoding::Protobuf => protobuf::unwrap(&body).and_then(protobuf::parse).unwrap_or_default(),
        };
        // The server's message may quote the object that we sent, including its environment variables.
        if call.body.is_some() {
            status.message = redact(&status.message, Author::Kubernetes);
        }
        Err(ApiError::of_status(head.status.as_u16(), &status, retry_after))
    }

    /// Sends the request, and after a 401 sends it once more if the credentials could be renewed. The server does not
    /// carry out a request that gets a 401, so repeating a write is safe.
    async fn send_renewing(&self, call: &Call<'_>) -> Result<Response<Body>, ApiError> {
        let unusable = |cause| ApiError::Credentials { server: self.server.clone(), cause };
        let client = self.credentials.client(None).await.map_err(unusable)?;
        let response = self.send(&client, call).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let renewed = self.credentials.client(Some(&client)).await.map_err(unusable)?;
        if Arc::ptr_eq(&client, &renewed) { Ok(response) } else { self.send(&renewed, call).await }
    }

    async fn send(&self, client: &kube::Client, call: &Call<'_>) -> Result<Response<Body>, ApiError> {
        let mut request = (Request::builder().method(&call.method).uri(call.path))
            .header(header::ACCEPT, call.accept)
            .header(header::CONTENT_TYPE, call.content_type)
            .header(header::USER_AGENT, concat!("daemonset-exporter/", env!("CARGO_PKG_VERSION")));
        if let Some(authorization) = self.credentials.authorization() {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let body = call.body.map_or_else(Vec::new, |body| body.to_string().into_bytes());
        let request = request.body(body.into()).map_err(|error| self.unreachable(error.to_string()))?;
        client.send(request).await.map_err(|error| self.unreachable(root_cause(&error)))
    }
}
