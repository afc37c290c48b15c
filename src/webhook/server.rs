//! Serves the webhook's `POST /validate`, within limits on size and time.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use rustls::ServerConfig;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use super::{
    certificate::Certificate,
    protocol::{Decision, Review},
    reviewer::Reviewer,
    reviews::{ReviewResult, Reviews},
};
use crate::net::{Response, Service};

/// The API server accepts objects of up to 3 MiB, and a review holds two: the old object and the new one.
const LARGEST_REQUEST: usize = 8 << 20;
/// The most bytes that the bodies of all requests in progress may hold together.
const MAX_BYTES: usize = 32 << 20;
/// The time for reading a request and deciding on it. The chart's `timeoutSeconds` is 3, so that we answer before the
/// API server gives up.
const DEADLINE: Duration = Duration::from_secs(2);

pub struct Webhook {
    reviewer: Reviewer,
    certificate: Mutex<Certificate>,
    reviews: Arc<Reviews>,
    /// One permit for each byte of [`MAX_BYTES`].
    byte_budget: Semaphore,
}

fn respond(status: StatusCode, content_type: &'static str, body: String) -> Response {
    let mut response = Response::new(Full::new(Bytes::from(body)).boxed());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

fn plain(status: StatusCode, text: &str) -> Response {
    respond(status, "text/plain; charset=utf-8", format!("{text}\n"))
}

impl Webhook {
    pub fn new(reviewer: Reviewer, certificate: Certificate, reviews: Arc<Reviews>) -> Webhook {
        Webhook { reviewer, certificate: certificate.into(), reviews, byte_budget: Semaphore::new(MAX_BYTES) }
    }

    /// Reads and parses the body, and returns it with its permits from `byte_budget`. Permits are taken as the bytes
    /// arrive, so that a slow client holds no more of the budget than it has sent.
    async fn read(&self, mut body: Incoming) -> Result<(Review, Vec<SemaphorePermit<'_>>), ReviewResult> {
        let (mut whole, mut permits) = (Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let chunk = frame.map_err(|_| ReviewResult::Undecodable)?.into_data().unwrap_or_default();
            if whole.len() + chunk.len() > LARGEST_REQUEST {
                return Err(ReviewResult::Undecodable);
            }
            permits.push(self.byte_budget.try_acquire_many(chunk.len() as u32).map_err(|_| ReviewResult::Overloaded)?);
            whole.extend_from_slice(&chunk);
        }
        // Drop the parser's error, since it could quote the pod template, which may hold secrets.
        Ok((serde_json::from_slice(&whole).map_err(|_| ReviewResult::Undecodable)?, permits))
    }

    async fn validate(&self, body: Incoming, began: Instant) -> (ReviewResult, Response) {
        let (Review { request }, _permits) = match timeout(DEADLINE, self.read(body))
            .await
            .unwrap_or(Err(ReviewResult::TimedOut))
        {
            Ok(read) => read,
            // A valid AdmissionReview must echo the request's UID, which we do not have. So answer with an HTTP error,
            // and `failurePolicy: Ignore` admits the change.
            Err(result) => {
                return (result, plain(StatusCode::BAD_REQUEST, &format!("No AdmissionReview was read: {result}.")));
            }
        };
        let uid = request.uid.clone();
        let decided = timeout(DEADLINE.saturating_sub(began.elapsed()), self.reviewer.review(request)).await;
        let decision = decided.unwrap_or_else(|_| Decision::from(ReviewResult::TimedOut));
        (decision.result, respond(StatusCode::OK, "application/json", decision.to_response(&uid).to_string()))
    }
}

impl Service for Webhook {
    fn tls(&self) -> Option<Arc<ServerConfig>> {
        Some(self.certificate.lock().unwrap_or_else(PoisonError::into_inner).current())
    }

    async fn answer(&self, request: http::Request<Incoming>) -> Response {
        if request.method() != Method::POST || request.uri().path() != "/validate" {
            return plain(StatusCode::NOT_FOUND, "This port serves only POST /validate.");
        }
        let began = Instant::now();
        let (result, response) = self.validate(request.into_body(), began).await;
        self.reviews.record(result, began.elapsed());
        response
    }
}
