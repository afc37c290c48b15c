//! Delivers alerts to one Alertmanager. Each has a task of its own, so one that is slow holds up nothing else.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::{Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, Uri, header};
use http_body_util::Full;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustls::{ClientConfig, RootCertStore};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::ledger::Posted;
use crate::{
    net::{Delivery, tls},
    source::{api::root_cause, files::secret, now},
};

const PATIENCE: Duration = Duration::from_secs(10);

/// The files are read for each request, so that rotated ones are picked up.
#[derive(Clone, Debug, Default)]
pub struct AlertmanagerCredentials {
    pub bearer_token_file: Option<PathBuf>,
    /// The user, and the file with the password.
    pub basic_auth: Option<(String, PathBuf)>,
    pub ca_file: Option<PathBuf>,
    /// The files with the certificate and with its key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
}

impl AlertmanagerCredentials {
    fn authorization(&self) -> Result<Option<HeaderValue>> {
        let value = match (&self.bearer_token_file, &self.basic_auth) {
            (Some(file), _) => format!("Bearer {}", secret(file)?),
            (_, Some((user, file))) => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", secret(file)?))),
            _ => return Ok(None),
        };
        value.parse().map(Some).map_err(|_| anyhow!("the Alertmanager bearer token must be one line of text"))
    }

    fn tls(&self, needed: bool) -> Result<ClientConfig> {
        let mut roots = self.ca_file.as_deref().map_or(Ok(RootCertStore::empty()), tls::roots)?;
        if needed && roots.is_empty() {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let config = ClientConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
        let config = config.with_root_certificates(roots);
        let Some((chain, key)) = &self.client_certificate else { return Ok(config.with_no_client_auth()) };
        let config = config.with_client_auth_cert(tls::certificates(chain)?, tls::private_key(key)?);
        config
            .map_err(|error| anyhow!("cannot use {} with {} ({})", key.display(), chain.display(), root_cause(&error)))
    }
}

pub struct Sender {
    endpoint: Uri,
    credentials: AlertmanagerCredentials,
    pub delivery: Arc<Delivery>,
}

impl Sender {
    pub fn new(url: &str, credentials: AlertmanagerCredentials) -> Result<Sender> {
        ensure!(!url.contains('@'), "--alertmanager.url must not hold credentials; use --alertmanager.basic-auth-user");
        let base = url.trim_end_matches('/').trim_end_matches("/api/v2/alerts");
        let is_usable =
            |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.path().ends_with("/alerts");
        let Some(endpoint) = format!("{base}/api/v2/alerts").parse().ok().filter(is_usable) else {
            bail!("--alertmanager.url {url:?} is not an address such as http://alertmanager:9093");
        };
        credentials.authorization()?;
        credentials.tls(false)?;
        Ok(Sender { endpoint, credentials, delivery: Arc::new(Delivery { url: base.into(), ..Delivery::default() }) })
    }

    pub async fn run(self, mut alerts: watch::Receiver<Vec<Posted>>, interval: Duration) {
        let mut failures = 0;
        loop {
            // Also when there is none, so that a broken route shows before it is needed.
            let mut batch = alerts.borrow_and_update().clone();
            for alert in &mut batch {
                alert.ends_at.get_or_insert(now() + interval * 4);
            }
            let answer =
                timeout(PATIENCE, self.post(&batch)).await.unwrap_or(Err(anyhow!("no answer for {PATIENCE:?}")));
            self.record(&answer, batch.len());
            // A refusal may be a partial success, and would only be repeated.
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
        let mut request = Request::post(&self.endpoint)
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, concat!("daemonset-exporter/", env!("CARGO_PKG_VERSION")))
            .body(Full::<Bytes>::from(serde_json::to_vec(alerts)?))?;
        request.headers_mut().extend(self.credentials.authorization()?.map(|value| (header::AUTHORIZATION, value)));
        let tls = self.credentials.tls(self.endpoint.scheme_str() == Some("https"))?;
        let connector = hyper_rustls::HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let response = Client::builder(TokioExecutor::new()).build(connector.build()).request(request).await;
        Ok(response.map_err(|error| anyhow!(root_cause(&error)))?.status())
    }
}
