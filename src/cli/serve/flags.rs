//! The flags of `serve`.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use http::{
    HeaderName, HeaderValue,
    header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING},
};

use crate::{
    cli::{fail_on::FailOn, logging::LogFlags, settings::MetricsFlags, values::*},
    net::Credentials,
    notify::{self, Sender},
    web::PageOptions,
};

#[derive(Args)]
pub struct ServeFlags {
    #[command(flatten)]
    pub web: WebFlags,
    #[command(flatten)]
    pub metrics: MetricsFlags,
    #[command(flatten)]
    pub alerting: AlertingFlags,
    #[command(flatten)]
    pub webhook: WebhookFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Admission webhook")]
pub struct WebhookFlags {
    /// Serve POST /validate here, to warn of harmful changes to DaemonSets
    #[arg(id = "webhook_address", long = "webhook.listen-address", value_name = "ADDRESS")]
    #[arg(requires_all = ["webhook_cert", "webhook_key"])]
    pub listen_address: Option<String>,
    /// Its certificate, which is read again when it changes
    #[arg(id = "webhook_cert", long = "webhook.cert-file", value_name = "FILE", requires = "webhook_address")]
    pub cert_file: Option<PathBuf>,
    /// The certificate's key
    #[arg(id = "webhook_key", long = "webhook.key-file", value_name = "FILE", requires = "webhook_address")]
    pub key_file: Option<PathBuf>,
    /// Refuse a change that makes one of these worse; separate several by commas [default: only warn]
    #[arg(long = "webhook.deny-on", value_name = "WHAT", value_delimiter = ',', requires = "webhook_address")]
    pub deny_on: Vec<FailOn>,
    /// A pattern or a flag with which make-room --follow --yes runs, so that the webhook counts on its room. Repeatable
    #[arg(id = "webhook_make_room", long = "webhook.make-room", value_name = "ARGUMENT", requires = "webhook_address")]
    #[arg(allow_hyphen_values = true)]
    pub make_room: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Serving")]
pub struct WebFlags {
    /// HOST:PORT, or :PORT for every address
    #[arg(long = "web.listen-address", value_name = "ADDRESS", default_value = ":10076")]
    pub listen_address: String,
    /// Where the metrics are
    #[arg(long = "web.telemetry-path", value_name = "PATH", default_value = "/metrics", value_parser = telemetry_path)]
    pub telemetry_path: String,
    /// TLS and basic authentication, in the format of Prometheus' exporter-toolkit
    #[arg(long = "web.config.file", value_name = "FILE")]
    pub config_file: Option<PathBuf>,
    /// Also serve /livez and /readyz here, in plain HTTP
    #[arg(long = "web.probe-listen-address", value_name = "ADDRESS")]
    pub probe_listen_address: Option<String>,
    /// Answer plan --exporter. A caller can then try any pod against the cluster
    #[arg(long = "web.enable-plan")]
    pub enable_plan: bool,
    /// Write the status of NodePoolTemplate objects
    #[arg(long)]
    pub write_nodepool_status: bool,
    #[command(flatten)]
    pub log: LogFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Direct alerting")]
pub struct AlertingFlags {
    /// Send alerts to this Alertmanager. Repeat it for each replica
    #[arg(long = "alertmanager.url", value_name = "URL")]
    url: Vec<String>,
    /// A label for every alert. With cluster=NAME, printed commands say --context NAME. Repeatable
    #[arg(long = "alert.label", value_name = "NAME=VALUE", value_parser = alert_label)]
    label: Vec<(String, String)>,
    /// A header for every request, such as X-Scope-OrgID=TENANT for Mimir. Repeatable
    #[arg(long = "alertmanager.header", hide_short_help = true, value_name = "NAME=VALUE")]
    header: Vec<String>,
    /// A file with a bearer token
    #[arg(
        long = "alertmanager.bearer-token-file",
        hide_short_help = true,
        value_name = "FILE",
        conflicts_with = "user"
    )]
    bearer_token_file: Option<PathBuf>,
    /// The user for basic authentication
    #[arg(long = "alertmanager.basic-auth-user", hide_short_help = true, requires = "password_file")]
    user: Option<String>,
    /// A file with that user's password
    #[arg(
        long = "alertmanager.basic-auth-password-file",
        hide_short_help = true,
        value_name = "FILE",
        requires = "user"
    )]
    password_file: Option<PathBuf>,
    /// The certificate authorities to trust [default: the system's]
    #[arg(long = "alertmanager.ca-file", hide_short_help = true, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// A client certificate
    #[arg(long = "alertmanager.cert-file", hide_short_help = true, value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,
    /// The client certificate's key
    #[arg(long = "alertmanager.key-file", hide_short_help = true, value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,
    /// How often firing alerts are sent again. They expire after four intervals
    #[arg(long = "alert.resend-interval", hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    resend_interval: Duration,
    /// How long an alert keeps firing after its condition has ended
    #[arg(long = "alert.keep-firing-for", hide_short_help = true)]
    #[arg(value_name = "DURATION", default_value = "5m", value_parser = duration)]
    keep_firing_for: Duration,
    /// Where alerts and the status page find your copy of the runbooks [default: docs/runbooks.md]
    #[arg(long = "alert.runbook-url", hide_short_help = true, value_name = "URL")]
    runbook_url: Option<String>,
}

/// Reads `NAME=VALUE`, or curl's `NAME: VALUE`. It is not a clap value parser, since clap would print a value that it
/// refuses, and that may be a secret.
fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let malformed =
        || anyhow!("write --alertmanager.header as NAME=VALUE on one line, such as X-Scope-OrgID=my-tenant");
    let (name, value) = text.split_once(['=', ':']).ok_or_else(malformed)?;
    let name: HeaderName = name.trim().parse().map_err(|_| malformed())?;
    let value: HeaderValue = value.trim().parse().map_err(|_| malformed())?;
    ensure!(!value.is_empty(), "--alertmanager.header gives {name} no value");
    ensure!(
        name != AUTHORIZATION,
        "--alertmanager.header would show the secret to whoever can read the pod; use \
         --alertmanager.bearer-token-file or --alertmanager.basic-auth-user"
    );
    let describes_body = [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING, TRANSFER_ENCODING].contains(&name);
    ensure!(!describes_body, "--alertmanager.header cannot set {name}, which describes the exporter's own request");
    Ok((name, value))
}

impl AlertingFlags {
    pub fn senders(&self) -> Result<Vec<Sender>> {
        let credentials = Credentials {
            bearer_token_file: self.bearer_token_file.clone(),
            basic_auth: self.user.clone().zip(self.password_file.clone()),
            headers: self.header.iter().map(|text| header(text)).collect::<Result<_>>()?,
            ca_file: self.ca_file.clone(),
            client_certificate: self.cert_file.clone().zip(self.key_file.clone()),
            server_name: None,
        };
        let mut senders =
            self.url.iter().map(|url| Sender::new(url, credentials.clone())).collect::<Result<Vec<_>>>()?;
        senders.sort_by(|a, b| a.delivery.url.cmp(&b.delivery.url));
        senders.dedup_by(|a, b| a.delivery.url == b.delivery.url);
        Ok(senders)
    }

    pub fn page_options(&self, metrics_path: String) -> PageOptions {
        let cluster = self.label.iter().rfind(|(name, _)| name == "cluster").map(|(_, value)| value.clone());
        // The browser would resolve a relative URL against the status page, where no such file exists.
        let runbook_url =
            self.runbook_url.clone().filter(|url| url.starts_with("http://") || url.starts_with("https://"));
        PageOptions { metrics_path, runbook_url, cluster }
    }

    pub fn options(self, stale_hold: Duration) -> notify::NotifyOptions {
        notify::NotifyOptions {
            labels: self.label.into_iter().collect(),
            runbook_url: self.runbook_url.unwrap_or("docs/runbooks.md".into()),
            resend_interval: self.resend_interval,
            keep_firing: self.keep_firing_for,
            stale_hold,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistaken_header_is_refused_without_its_value() {
        for (text, complaint) in [
            ("hunter2", "NAME=VALUE"),
            ("X Key=hunter2", "NAME=VALUE"),
            ("X-Key=hunter2\r\nHost: b", "on one line"),
            ("X-Scope-OrgID=", "gives x-scope-orgid no value"),
            ("Authorization: Bearer hunter2", "--alertmanager.bearer-token-file"),
            ("Content-Length=hunter2", "cannot set content-length"),
        ] {
            let message = header(text).unwrap_err().to_string();
            assert!(message.contains(complaint) && !message.contains("hunter2"), "{message}");
        }
    }
}
