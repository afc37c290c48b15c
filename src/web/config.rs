//! `--web.config.file`, in the format of Prometheus' exporter-toolkit.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, bail};
use rustls::{
    ServerConfig,
    server::WebPkiClientVerifier,
    version::{TLS12, TLS13},
};
use serde::Deserialize;

use super::tls;
use crate::source::files;

const REREAD: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    tls_server_config: Option<Tls>,
    basic_auth_users: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tls {
    cert_file: PathBuf,
    key_file: PathBuf,
    client_auth_type: Option<String>,
    client_ca_file: Option<PathBuf>,
    min_version: Option<String>,
}

#[derive(Default)]
pub struct Config {
    pub tls: Option<Arc<ServerConfig>>,
    /// bcrypt hashes by user.
    pub users: BTreeMap<String, String>,
}

impl Config {
    fn read(path: &Path) -> Result<Config> {
        let parse = |json| {
            let file: Option<File> = serde_path_to_error::deserialize(json).map_err(|error| {
                // A message about a value would quote it, and it may be a password.
                let secret = error.path().to_string().starts_with("basic_auth_users");
                if secret { anyhow!("{}: expected user: HASH", error.path()) } else { anyhow!("{error}") }
            })?;
            let File { tls_server_config, basic_auth_users } = file.unwrap_or_default();
            let users = basic_auth_users.unwrap_or_default();
            if let Some((user, _)) = users.iter().find(|(_, hash)| hash.parse::<bcrypt::HashParts>().is_err()) {
                bail!("basic_auth_users.{user}: not a bcrypt hash; make one with htpasswd -nBC 10 \"\"");
            }
            let folder = path.parent().unwrap_or(Path::new(""));
            let tls = tls_server_config.map(|tls| tls.load(folder)).transpose();
            Ok(Config { tls: tls.map_err(|error| anyhow!("tls_server_config: {error}"))?, users })
        };
        parse(files::settings(path)?).map_err(|error| anyhow!("{}: {error}", path.display()))
    }
}

impl Tls {
    /// Relative paths start at `folder`.
    fn load(self, folder: &Path) -> Result<Arc<ServerConfig>> {
        let versions: &[_] = match self.min_version.as_deref() {
            None | Some("TLS12") => &[&TLS13, &TLS12],
            Some("TLS13") => &[&TLS13],
            Some(other) => bail!("min_version {other:?} is not implemented; use TLS12 or TLS13"),
        };
        let verifier = match (self.client_auth_type.as_deref().unwrap_or("NoClientCert"), self.client_ca_file) {
            ("NoClientCert" | "", None) => WebPkiClientVerifier::no_client_auth(),
            ("NoClientCert" | "", Some(_)) => bail!("client_ca_file has no effect without client_auth_type"),
            (kind @ ("RequireAndVerifyClientCert" | "VerifyClientCertIfGiven"), ca) => {
                let ca = ca.ok_or_else(|| anyhow!("client_auth_type {kind} needs client_ca_file"))?;
                let roots = tls::roots(&folder.join(ca))?.into();
                let verifier = WebPkiClientVerifier::builder_with_provider(roots, tls::provider());
                if kind == "VerifyClientCertIfGiven" { verifier.allow_unauthenticated() } else { verifier }.build()?
            }
            (other, _) => bail!(
                "client_auth_type {other:?} is not implemented; use NoClientCert, VerifyClientCertIfGiven or \
                 RequireAndVerifyClientCert"
            ),
        };
        let (chain, key) =
            (tls::certificates(&folder.join(self.cert_file))?, tls::private_key(&folder.join(self.key_file))?);
        let config = ServerConfig::builder_with_provider(tls::provider()).with_protocol_versions(versions)?;
        let config = config.with_client_cert_verifier(verifier);
        Ok(config
            .with_single_cert(chain, key)
            .map_err(|error| anyhow!("cannot use key_file with cert_file ({error})"))?
            .into())
    }
}

/// Follows the file. A version that cannot be used leaves the last good one in force.
pub struct Reloading {
    path: Option<PathBuf>,
    config: Arc<Config>,
    read_at: Instant,
    problem: Option<String>,
}

impl Reloading {
    pub fn open(path: Option<PathBuf>) -> Result<Reloading> {
        let config = path.as_deref().map(Config::read).transpose()?.unwrap_or_default().into();
        Ok(Reloading { path, config, read_at: Instant::now(), problem: None })
    }

    pub fn current(&mut self) -> Arc<Config> {
        if let Some(path) = self.path.as_ref().filter(|_| self.read_at.elapsed() >= REREAD) {
            // A file that is being rewritten is empty for a moment, which must not open the door.
            let guarded = |config: &Config| (config.tls.is_some(), !config.users.is_empty());
            let problem = match Config::read(path) {
                Ok(new) if guarded(&new).0 != guarded(&self.config).0 || guarded(&new) < guarded(&self.config) => {
                    Some(format!("{}: switching TLS or turning authentication off needs a restart", path.display()))
                }
                Ok(new) => {
                    self.config = new.into();
                    None
                }
                Err(error) => Some(error.to_string()),
            };
            if let Some(problem) = problem.as_ref().filter(|_| problem != self.problem) {
                tracing::error!("{problem}. The previous web configuration stays in force");
            }
            (self.problem, self.read_at) = (problem, Instant::now());
        }
        self.config.clone()
    }
}
