//! Takes the questions of `--exporter`. They have a queue and a thread of their own, so they delay nothing else.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{StatusCode, header, request::Parts};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::Incoming;
use tokio::{sync::Semaphore, time::timeout};

use super::{
    answerer::{Answerer, PLAN_PATH, size_limit},
    pages::why_not_ready,
    queue::Queue,
};
use crate::{
    engine::{View, Views, Worker},
    model::*,
    source::now,
};

/// How many questions may be arriving, waiting or being answered.
const MAX_AT_ONCE: usize = 8;
const TIME_TO_ARRIVE: Duration = Duration::from_secs(10);

pub struct Questions {
    views: Views,
    answerer: Arc<dyn Answerer>,
    is_plan_enabled: bool,
    places: Semaphore,
    queue: Queue,
    worker: Worker,
}

impl Questions {
    pub fn new(views: Views, answerer: Arc<dyn Answerer>, is_plan_enabled: bool) -> Questions {
        let places = Semaphore::new(MAX_AT_ONCE);
        Questions { views, answerer, is_plan_enabled, places, queue: Queue::new(), worker: Worker::new() }
    }

    pub(super) async fn answer(&self, request: &Parts, body: Incoming) -> (StatusCode, Bytes) {
        let refuse = |status, why: &str| (status, format!("{why}\n").into());
        // A web page can make a browser post other content types to any address, without a CORS preflight.
        if !request
            .headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|value| value.as_bytes().starts_with(b"application/json"))
        {
            return refuse(StatusCode::UNSUPPORTED_MEDIA_TYPE, "A question is application/json.");
        }
        let Ok(_place) = self.places.try_acquire() else {
            return refuse(StatusCode::TOO_MANY_REQUESTS, "Too many questions are waiting.");
        };
        let limit = size_limit(request.uri.path());
        let question = match timeout(TIME_TO_ARRIVE, Limited::new(body, limit).collect()).await {
            Ok(Ok(whole)) => whole.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let why = format!("This question may have {} KiB at most.", limit >> 10);
                return refuse(StatusCode::PAYLOAD_TOO_LARGE, &why);
            }
            Ok(Err(_)) | Err(_) => return refuse(StatusCode::REQUEST_TIMEOUT, "The question did not arrive whole."),
        };
        let is_plan = request.uri.path() == PLAN_PATH;
        if is_plan && !self.is_plan_enabled {
            let why = "It does not answer plan. Start it with --web.enable-plan, or set the chart's web.enablePlan.";
            return refuse(StatusCode::FORBIDDEN, why);
        }
        let (views, answerer) = (self.views.clone(), self.answerer.clone());
        let job = move || {
            // The View is taken only now, since a newer one may have come while the question waited.
            let view = views.borrow().clone();
            match why_not_trusted(&view, now()) {
                Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
                None => answerer.answer(&view, is_plan, &question),
            }
        };
        self.queue.run(self.worker.run(job)).await
    }
}

fn why_not_trusted(view: &View, now: Time) -> Option<String> {
    if view.analysis.is_none() {
        return Some(format!("It is not ready. {}", why_not_ready(view)));
    }
    if let Some(since) = view.stale_since(now) {
        return Some(format!("Its figures have been stale for {}: {}", age(now - since), view.problem()));
    }
    // Metrics carry on when an optional kind cannot be read, but a CI check must not pass on outdated
    // PodDisruptionBudgets.
    let (kind, since) = view.health.failing_kind(now)?;
    Some(format!("It has not been able to read {kind} objects for {}; see its log.", age(now - since)))
}
