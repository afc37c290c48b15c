//! What each path answers.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderName, HeaderValue, Method, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use rustls::ServerConfig;
use serde::Serialize;

use super::{
    answerer::{EXPLAIN_PATH, PLAN_PATH},
    auth::Authenticator,
    config::{Config, Reloading},
    html::CONTENT_SECURITY_POLICY,
    pages::{self, PageOptions, Pages},
    questions::Questions,
    queue::Queue,
};
use crate::{
    engine::Views,
    metrics::{Scrape, ScrapeFormat},
    model::*,
    net::{Response, Service},
    present::json,
    source::now,
};

pub const FIXED_PATHS: [&str; 7] = ["/", "/livez", "/readyz", "/api/v1/report", "/daemonset", "/node", "/nodepool"];

const PLAIN: &str = "text/plain; charset=utf-8";

/// One of the ports that the Router answers on.
pub struct Port {
    pub router: Arc<Router>,
    /// True for the kubelet's port, which speaks plain HTTP and serves only the probes.
    pub probes_only: bool,
}

impl Service for Port {
    fn tls(&self) -> Option<Arc<ServerConfig>> {
        if self.probes_only { None } else { self.router.config().tls.clone() }
    }

    async fn answer(&self, request: http::Request<Incoming>) -> Response {
        self.router.answer(request, self.probes_only).await
    }
}

/// All that the exporter serves beside metrics and probes.
pub struct Site {
    pages: Pages,
    questions: Questions,
    queue: Queue,
}

pub struct Router {
    /// `None` for `make-room --follow`.
    site: Option<Site>,
    metrics_path: String,
    scraper: Mutex<Box<dyn Scrape>>,
    config: Mutex<Reloading>,
    authenticator: Authenticator,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn respond(status: StatusCode, content_type: &'static str, pieces: Vec<Bytes>) -> Response {
    let length: usize = pieces.iter().map(Bytes::len).sum();
    let frames = stream::iter(pieces.into_iter().map(|piece| Ok(Frame::data(piece))));
    let mut response = Response::new(BodyExt::boxed(StreamBody::new(frames)));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
    let response = with(response, header::CONTENT_TYPE, content_type);
    with(with(response, header::X_CONTENT_TYPE_OPTIONS, "nosniff"), header::CACHE_CONTROL, "no-store")
}

fn with(mut response: Response, name: HeaderName, value: &'static str) -> Response {
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}

fn plain(status: StatusCode, text: &str) -> Response {
    respond(status, PLAIN, vec![format!("{text}\n").into()])
}

fn json_or_refusal((status, body): (StatusCode, Bytes)) -> Response {
    respond(status, if status.is_success() { "application/json" } else { PLAIN }, vec![body])
}

/// The `q` weight that a header such as `Accept` gives to `value`, or 0 if it does not list it.
fn quality(request: &Parts, header: HeaderName, value: &str) -> f32 {
    let offers =
        request.headers.get_all(header).iter().filter_map(|list| list.to_str().ok()).flat_map(|list| list.split(','));
    let qualities = offers.filter_map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        if !parts.next()?.eq_ignore_ascii_case(value) {
            return None;
        }
        Some(parts.find_map(|part| part.strip_prefix("q=")?.parse().ok()).unwrap_or(1.0))
    });
    qualities.fold(0.0, f32::max)
}

impl Site {
    pub fn new(views: Views, pages: PageOptions, questions: Questions) -> Site {
        Site { pages: Pages::new(views, pages), questions, queue: Queue::new() }
    }

    async fn answer(&self, request: &Parts, body: Incoming) -> Response {
        match request.uri.path() {
            _ if request.method == Method::POST => json_or_refusal(self.questions.answer(request, body).await),
            "/api/v1/report" => json_or_refusal(self.queue.run(report(&self.pages)).await),
            path => {
                let query = request.uri.query().unwrap_or_default();
                let (status, html) = self.queue.run(self.pages.render(path, query)).await;
                let page = respond(status, "text/html; charset=utf-8", vec![html]);
                with(page, header::CONTENT_SECURITY_POLICY, &CONTENT_SECURITY_POLICY)
            }
        }
    }
}

impl Router {
    pub fn new(site: Option<Site>, metrics_path: String, scraper: Box<dyn Scrape>, config: Reloading) -> Router {
        Router {
            site,
            metrics_path,
            scraper: scraper.into(),
            config: config.into(),
            authenticator: Authenticator::new(),
        }
    }

    fn config(&self) -> Arc<Config> {
        lock(&self.config).current()
    }

    async fn answer(&self, request: http::Request<Incoming>, probes_only: bool) -> Response {
        let (request, body) = request.into_parts();
        let is_question = request.method == Method::POST && [EXPLAIN_PATH, PLAN_PATH].contains(&request.uri.path());
        if !is_question && !matches!(request.method, Method::GET | Method::HEAD) {
            return with(
                plain(StatusCode::METHOD_NOT_ALLOWED, "Only GET and HEAD are served."),
                header::ALLOW,
                "GET, HEAD",
            );
        }
        // The kubelet has no password, so the probes need none, and tell nothing about the cluster.
        match request.uri.path() {
            "/livez" => plain(StatusCode::OK, "ok"),
            "/readyz" if lock(&self.scraper).is_ready() => plain(StatusCode::OK, "ok"),
            "/readyz" => plain(StatusCode::SERVICE_UNAVAILABLE, "The first lists are not complete."),
            _ if probes_only => plain(StatusCode::NOT_FOUND, "This port serves only /livez and /readyz."),
            _ if !self.authenticator.admits(&self.config(), request.headers.get(header::AUTHORIZATION)).await => {
                let refusal = plain(StatusCode::UNAUTHORIZED, "Unauthorized.");
                with(refusal, header::WWW_AUTHENTICATE, "Basic realm=\"daemonset-exporter\"")
            }
            path if path == self.metrics_path && !is_question => self.metrics(&request),
            _ => match &self.site {
                Some(site) => site.answer(&request, body).await,
                None => plain(StatusCode::NOT_FOUND, "This port serves only /metrics, /livez and /readyz."),
            },
        }
    }

    fn metrics(&self, request: &Parts) -> Response {
        let wanted = |media| quality(request, header::ACCEPT, media);
        let format = if wanted("application/openmetrics-text") > wanted("text/plain") {
            ScrapeFormat::OpenMetrics
        } else {
            ScrapeFormat::Text
        };
        let gzip = quality(request, header::ACCEPT_ENCODING, "gzip") > 0.0;
        let body = lock(&self.scraper).scrape(now(), format, gzip);
        let response =
            with(respond(StatusCode::OK, format.content_type(), body), header::VARY, "Accept, Accept-Encoding");
        if gzip { with(response, header::CONTENT_ENCODING, "gzip") } else { response }
    }
}

async fn report(pages: &Pages) -> (StatusCode, String) {
    #[derive(Serialize)]
    struct Body<R> {
        demo: bool,
        stale: bool,
        as_of: Option<Time>,
        #[serde(flatten)]
        report: R,
    }
    let view = &pages.view();
    let Some(report) = view.report() else {
        return (StatusCode::SERVICE_UNAVAILABLE, pages::why_not_ready(view) + "\n");
    };
    match serde_json::to_string(&Body {
        demo: view.demo,
        stale: view.is_stale(now()),
        as_of: view.as_of(),
        report: json::report(report, &pages.suggestions(view).await, pages.options.cluster.clone()),
    }) {
        Ok(json) => (StatusCode::OK, json),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}
