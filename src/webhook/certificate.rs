//! Reloads the webhook's certificate and key, since cert-manager renews them in place.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use rustls::ServerConfig;

use crate::net::tls;

const REREAD_INTERVAL: Duration = Duration::from_secs(1);

pub struct Certificate {
    cert_file: PathBuf,
    key_file: PathBuf,
    config: Arc<ServerConfig>,
    read_at: Instant,
    /// Whether the last read failed. It keeps the error from being logged again at each read.
    is_failing: bool,
}

fn read(cert_file: &Path, key_file: &Path) -> Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
    let config =
        builder.with_no_client_auth().with_single_cert(tls::certificates(cert_file)?, tls::private_key(key_file)?);
    Ok(config.map_err(|error| anyhow!("cannot use --webhook.key-file with --webhook.cert-file ({error})"))?.into())
}

impl Certificate {
    pub fn open(cert_file: PathBuf, key_file: PathBuf) -> Result<Certificate> {
        let config = read(&cert_file, &key_file)?;
        Ok(Certificate { cert_file, key_file, config, read_at: Instant::now(), is_failing: false })
    }

    /// Returns the TLS configuration, reading the files again at most once a second. If they cannot be used, as in the
    /// middle of a renewal, the last good certificate and key stay in use.
    pub(super) fn current(&mut self) -> Arc<ServerConfig> {
        if self.read_at.elapsed() >= REREAD_INTERVAL {
            match read(&self.cert_file, &self.key_file) {
                Ok(config) => (self.config, self.is_failing) = (config, false),
                Err(error) if !self.is_failing => {
                    tracing::error!("{error}. The webhook keeps its previous certificate");
                    self.is_failing = true;
                }
                Err(_) => {}
            }
            self.read_at = Instant::now();
        }
        self.config.clone()
    }
}
