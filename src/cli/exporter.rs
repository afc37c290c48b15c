//! `--exporter`: how a command reaches the running exporter.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use clap::Args;
use http::{StatusCode, Uri, header};
use http_body_util::{BodyExt, Limited};
use rustls::pki_types::ServerName;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use super::values::positive_duration;
use crate::{net::Credentials, present::commands::shell_word, web::answerer::size_limit};

const LARGEST_ANSWER: usize = 256 << 20;

#[derive(Args)]
#[command(next_help_heading = "Asking the exporter")]
pub struct ExporterFlags {
    /// Get the answer from the exporter at this address, instead of reading the cluster. It needs no kubeconfig
    #[arg(id = "exporter", long, global = true, value_name = "URL")]
    url: Option<String>,
    /// The certificate authorities to trust [default: the system's]
    #[arg(id = "exporter_ca", long = "exporter.ca-file", global = true, hide_short_help = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// The name in the exporter's certificate, if the URL has another, as it has with kubectl port-forward
    #[arg(long = "exporter.server-name", global = true, hide_short_help = true, value_name = "NAME")]
    server_name: Option<String>,
    /// A client certificate
    #[arg(
        id = "exporter_cert",
        long = "exporter.cert-file",
        global = true,
        hide_short_help = true,
        value_name = "FILE"
    )]
    cert_file: Option<PathBuf>,
    /// The client certificate's key
    #[arg(id = "exporter_key", long = "exporter.key-file", global = true, hide_short_help = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(id = "exporter_user", long = "exporter.basic-auth-user", global = true, hide_short_help = true)]
    #[arg(value_name = "USER")]
    user: Option<String>,
    /// A file with that user's password
    #[arg(id = "exporter_password", long = "exporter.basic-auth-password-file", global = true)]
    #[arg(hide_short_help = true, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// A file with a bearer token, for a proxy in front of the exporter
    #[arg(id = "exporter_token", long = "exporter.bearer-token-file", global = true)]
    #[arg(hide_short_help = true, value_name = "FILE")]
    bearer_token_file: Option<PathBuf>,
    /// How long to wait for the answer
    #[arg(id = "exporter_timeout", long = "exporter.timeout", global = true, hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    timeout: Duration,
}

impl ExporterFlags {
    pub fn is_given(&self) -> bool {
        self.url.is_some()
    }

    /// Returns these flags as suggested commands must repeat them, each with its shell-quoted value.
    /// `--exporter.timeout` is left out.
    pub fn as_words(&self) -> Vec<String> {
        let path = |file: &Option<PathBuf>| file.as_ref().map(|path| path.to_string_lossy().into_owned());
        let flags = [
            ("", self.url.clone()),
            (".ca-file", path(&self.ca_file)),
            (".server-name", self.server_name.clone()),
            (".cert-file", path(&self.cert_file)),
            (".key-file", path(&self.key_file)),
            (".basic-auth-user", self.user.clone()),
            (".basic-auth-password-file", path(&self.password_file)),
            (".bearer-token-file", path(&self.bearer_token_file)),
        ];
        flags
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--exporter{name} {}", shell_word(&value?))))
            .collect()
    }

    /// Checks which flags need or exclude each other. clap cannot do that, since one flag may come before the command
    /// and the other after it.
    pub fn check(&self) -> Result<()> {
        ensure!(self.is_given() || self.as_words().is_empty(), "the flags --exporter.* need --exporter URL");
        ensure!(
            self.user.is_some() == self.password_file.is_some(),
            "give --exporter.basic-auth-user together with --exporter.basic-auth-password-file"
        );
        ensure!(
            self.cert_file.is_some() == self.key_file.is_some(),
            "give --exporter.cert-file together with --exporter.key-file"
        );
        ensure!(self.user.is_none() || self.bearer_token_file.is_none(), "give a password or a bearer token, not both");
        Ok(())
    }

    /// Posts `question` to the exporter, and decodes its reply. While the exporter is busy (429), this tries again
    /// after a random pause, until `--exporter.timeout` is nearly up.
    pub async fn ask<T: DeserializeOwned>(&self, path: &str, question: Bytes) -> Result<T> {
        ensure!(
            question.len() <= size_limit(path),
            "the question is larger than the {} KiB that the exporter takes; give fewer manifests or names at a time",
            size_limit(path) >> 10
        );
        let url = self.url.as_deref().unwrap_or_default().trim().trim_end_matches('/');
        let (uri, credentials) = (endpoint(url, path)?, self.credentials()?);
        let has_tls_flags = self.ca_file.is_some() || self.cert_file.is_some() || self.server_name.is_some();
        ensure!(!has_tls_flags || uri.scheme_str() == Some("https"), "the flags for TLS need an https:// address");
        let deadline = Instant::now() + self.timeout;
        loop {
            let answer = timeout_at(deadline, post(&credentials, &uri, question.clone())).await;
            let answer =
                answer.map_err(|_| anyhow!("no answer from the exporter at {url} within --exporter.timeout"))?;
            let (status, body) = answer.map_err(|error| {
                anyhow!(
                    "cannot reach the exporter at {url} ({error}); check the address, and whether it is http or https"
                )
            })?;
            let pause = Duration::from_millis(fastrand::u64(200..1000));
            if status == StatusCode::TOO_MANY_REQUESTS && Instant::now() + pause * 2 < deadline {
                sleep(pause).await;
            } else if status == StatusCode::OK {
                let not_ours =
                    |_| anyhow!("what answers at {url} is not the exporter; check the address and any proxy");
                return serde_json::from_slice(&body).map_err(not_ours);
            } else {
                bail!("the exporter at {url} gave no answer ({status}). {}", why_refused(status, &body));
            }
        }
    }

    fn credentials(&self) -> Result<Credentials> {
        let server_name = self.server_name.clone().map(ServerName::try_from).transpose();
        let credentials = Credentials {
            bearer_token_file: self.bearer_token_file.clone(),
            basic_auth: self.user.clone().zip(self.password_file.clone()),
            ca_file: self.ca_file.clone(),
            client_certificate: self.cert_file.clone().zip(self.key_file.clone()),
            server_name: server_name.map_err(|_| anyhow!("--exporter.server-name is not a host name"))?,
            ..Credentials::default()
        };
        credentials.check()?;
        Ok(credentials)
    }
}

fn endpoint(url: &str, path: &str) -> Result<Uri> {
    ensure!(!url.contains('@'), "--exporter must not hold credentials; use --exporter.basic-auth-user");
    let is_usable = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.path().ends_with(path);
    let uri = format!("{url}{path}").parse().ok().filter(is_usable);
    uri.ok_or_else(|| anyhow!("--exporter {url:?} is not an address such as http://localhost:10076"))
}

/// Sends one request. An HTML body is dropped, since it is a proxy's page for a browser and is of no use in an error
/// message.
async fn post(credentials: &Credentials, uri: &Uri, question: Bytes) -> Result<(StatusCode, Bytes)> {
    let (head, body) = credentials.post_json(uri, question).await?.into_parts();
    if head.headers.get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"text/html")) {
        return Ok((head.status, Bytes::new()));
    }
    let body = Limited::new(body, LARGEST_ANSWER).collect().await.map_err(|error| anyhow!(error))?;
    Ok((head.status, body.to_bytes()))
}

fn why_refused(status: StatusCode, body: &[u8]) -> String {
    match status {
        // An exporter from before `--exporter` answers every POST with 405.
        StatusCode::METHOD_NOT_ALLOWED => {
            "It is too old for --exporter, or the URL has a path that it does not know. Upgrade it, or check the URL."
                .into()
        }
        StatusCode::UNAUTHORIZED => "Check --exporter.basic-auth-user and --exporter.basic-auth-password-file.".into(),
        _ if status.is_redirection() => "Redirects are not followed, so give the final address.".into(),
        _ => String::from_utf8_lossy(body).trim().chars().take(500).collect(),
    }
}
