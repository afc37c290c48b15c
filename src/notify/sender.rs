//! Delivers alerts to one Alertmanager. Each has a task of its own, so one that is slow holds up nothing else.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use http::{StatusCode, Uri};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{delivery::Delivery, ledger::Posted};
use crate::{net::Credentials, source::now};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sender {
    endpoint: Uri,
    credentials: Credentials,
    pub delivery: Arc<Delivery>,
}

impl Sender {
    pub fn new(url: &str, credentials: Credentials) -> Result<Sender> {
        ensure!(!url.contains('@'), "--alertmanager.url must not hold credentials; use --alertmanager.basic-auth-user");
        let base = url.trim_end_matches('/').trim_end_matches("/api/v2/alerts");
        let is_usable =
            |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.path().ends_with("/alerts");
        let Some(endpoint) = format!("{base}/api/v2/alerts").parse().ok().filter(is_usable) else {
            bail!("--alertmanager.url {url:?} is not an address such as http://alertmanager:9093");
        };
        credentials.check()?;
        Ok(Sender { endpoint, credentials, delivery: Arc::new(Delivery { url: base.into(), ..Delivery::default() }) })
    }

    pub async fn run(self, mut alerts: watch::Receiver<Vec<Posted>>, interval: Duration) {
        let mut failures = 0;
        loop {
            // An empty batch is posted too, so that a broken connection shows before an alert needs it.
            let mut batch = alerts.borrow_and_update().clone();
            for alert in &mut batch {
                alert.ends_at.get_or_insert(now() + interval * 4);
            }
            let answer = timeout(REQUEST_TIMEOUT, self.post(&batch))
                .await
                .unwrap_or(Err(anyhow!("no answer for {REQUEST_TIMEOUT:?}")));
            self.record(&answer, batch.len());
            // A 4xx answer is not retried, since Alertmanager may have taken some of the alerts, and would refuse the
            // rest again.
            if answer.is_ok_and(|status| !status.is_server_error()) {
                failures = 0;
                timeout(interval, alerts.changed()).await.ok();
            } else {
                sleep(Duration::from_millis(500 << failures).min(interval).mul_f64(0.6 + 0.4 * fastrand::f64())).await;
                failures = 5.min(failures + 1);
            }
        }
    }

    fn record(&self, answer: &Result<StatusCode>, alerts: usize) {
        let Delivery { url, failing, sent, errors } = &*self.delivery;
        let problem = match answer {
            Ok(status) if status.is_success() => None,
            Ok(status) => Some(format!("it answered {status}")),
            Err(error) => Some(error.to_string()),
        };
        match (failing.swap(problem.is_some(), Relaxed), &problem) {
            (false, Some(problem)) => tracing::error!("cannot send alerts to {url}: {problem}"),
            (true, None) => tracing::info!("{url} takes alerts again"),
            _ => {}
        }
        if problem.is_some() {
            errors.fetch_add(1, Relaxed)
        } else {
            sent.fetch_add(alerts as u64, Relaxed)
        };
    }

    async fn post(&self, alerts: &[Posted]) -> Result<StatusCode> {
        Ok(self.credentials.post_json(&self.endpoint, serde_json::to_vec(alerts)?.into()).await?.status())
    }
}
