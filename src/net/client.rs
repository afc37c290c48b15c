//! Posts JSON to an Alertmanager or to the exporter, with TLS and credentials from files.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use rustls::{ClientConfig, RootCertStore, pki_types::ServerName};

use super::tls;
use crate::source::{api::root_cause, files::secret};

/// The files are read for each request, so that rotated ones are picked up.
#[derive(Clone, Debug, Default)]
pub struct Credentials {
    pub bearer_token_file: Option<PathBuf>,
    /// The user, and the file with the password.
    pub basic_auth: Option<(String, PathBuf)>,
    /// Sent with every request, such as the header that names a tenant.
    pub headers: HeaderMap,
    pub ca_file: Option<PathBuf>,
    /// The files with the certificate and with its key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    /// The name that the server's certificate must have, if that is not the URL's host.
    pub server_name: Option<ServerName<'static>>,
}

impl Credentials {
    /// Fails if a file cannot be used, so that a mistake shows at start-up and not at the first request.
    pub fn check(&self) -> Result<()> {
        self.authorization()?;
        self.tls(false).map(drop)
    }

    /// Returns once the answer's headers are in. It follows no redirect.
    pub async fn post_json(&self, uri: &Uri, json: Bytes) -> Result<Response<Incoming>> {
        let mut request = Request::post(uri)
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::USER_AGENT, concat!("daemonset-exporter/", env!("CARGO_PKG_VERSION")))
            .body(Full::new(json))?;
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().extend(self.authorization()?.map(|value| (header::AUTHORIZATION, value)));
        let tls = self.tls(uri.scheme_str() == Some("https"))?;
        let mut connector = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
        if let Some(name) = &self.server_name {
            connector = connector.with_server_name_resolver(FixedServerNameResolver::new(name.clone()));
        }
        let client = Client::builder(TokioExecutor::new()).build(connector.enable_http1().build());
        client.request(request).await.map_err(|error| anyhow!(root_cause(&error)))
    }

    fn authorization(&self) -> Result<Option<HeaderValue>> {
        let value = match (&self.bearer_token_file, &self.basic_auth) {
            (Some(file), _) => format!("Bearer {}", secret(file)?),
            (_, Some((user, file))) => format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", secret(file)?))),
            _ => return Ok(None),
        };
        value.parse().map(Some).map_err(|_| anyhow!("the bearer token must be one line of text"))
    }

    fn tls(&self, is_https: bool) -> Result<ClientConfig> {
        let mut roots = self.ca_file.as_deref().map_or(Ok(RootCertStore::empty()), tls::roots)?;
        if is_https && roots.is_empty() {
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
