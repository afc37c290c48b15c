//! `--web.config.file`, in the format of Prometheus' exporter-toolkit.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use rustls::{
    ServerConfig,
    server::WebPkiClientVerifier,
    version::{TLS12, TLS13},
};
use serde::Deserialize;

use crate::{net::tls, source::files};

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

/// From the laxest to the strictest.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum ClientCertificates {
    #[default]
    Ignored,
    Optional,
    Required,
}

#[derive(Default)]
pub struct Config {
    pub tls: Option<Arc<ServerConfig>>,
    client_certificates: ClientCertificates,
    /// bcrypt hashes by user.
    pub users: BTreeMap<String, String>,
}

impl Config {
    fn read(path: &Path) -> Result<Config> {
        let parse = |json: serde_json::Value| {
            // A file or a section that has lost its content must not leave the server open.
            let sections =
                json.as_object().context("expected the keys tls_server_config and basic_auth_users, or {}")?;
            if let Some((key, _)) = sections.iter().find(|(_, section)| section.is_null()) {
                bail!("nothing is indented under {key}; fill it in or remove it");
            }
            let file: File = serde_path_to_error::deserialize(json).map_err(|error| {
                // A message about a value would quote it, and it may be a password.
                let secret = error.path().to_string().starts_with("basic_auth_users");
                if secret { anyhow!("{}: expected user: HASH", error.path()) } else { anyhow!("{error}") }
            })?;
            let File { tls_server_config, basic_auth_users } = file;
            let users = basic_auth_users.unwrap_or_default();
            if let Some((user, _)) = users.iter().find(|(_, hash)| !is_bcrypt(hash)) {
                bail!("basic_auth_users.{user}: not a bcrypt hash; make one with htpasswd -nBC 10 \"\"");
            }
            let folder = path.parent().unwrap_or(Path::new(""));
            let tls = tls_server_config.map(|tls| tls.load(folder)).transpose();
            let (tls, clients) = tls.map_err(|error| anyhow!("tls_server_config: {error}"))?.unzip();
            Ok(Config { tls, client_certificates: clients.unwrap_or_default(), users })
        };
        parse(files::settings(path)?).map_err(|error| anyhow!("{}: {error}", path.display()))
    }

    /// A file that is being rewritten is empty or cut short for a moment, which must not let everybody in.
    fn may_follow(&self, old: &Config) -> bool {
        self.tls.is_some() == old.tls.is_some()
            && self.client_certificates >= old.client_certificates
            && (old.users.is_empty() || !self.users.is_empty())
    }
}

fn is_bcrypt(hash: &str) -> bool {
    hash.parse::<bcrypt::HashParts>().is_ok_and(|parts| (4..=31).contains(&parts.get_cost()))
}

impl Tls {
    /// Relative paths start at `folder`.
    fn load(self, folder: &Path) -> Result<(Arc<ServerConfig>, ClientCertificates)> {
        let versions: &[_] = match self.min_version.as_deref() {
            None | Some("TLS12") => &[&TLS13, &TLS12],
            Some("TLS13") => &[&TLS13],
            Some(other) => bail!("min_version {other:?} is not implemented; use TLS12 or TLS13"),
        };
        let clients = match self.client_auth_type.as_deref() {
            None | Some("NoClientCert" | "") => ClientCertificates::Ignored,
            Some("VerifyClientCertIfGiven") => ClientCertificates::Optional,
            Some("RequireAndVerifyClientCert") => ClientCertificates::Required,
            Some(other) => bail!(
                "client_auth_type {other:?} is not implemented; use NoClientCert, VerifyClientCertIfGiven or \
                 RequireAndVerifyClientCert"
            ),
        };
        let verifier = match (clients, self.client_ca_file) {
            (ClientCertificates::Ignored, None) => WebPkiClientVerifier::no_client_auth(),
            (ClientCertificates::Ignored, Some(_)) => bail!("client_ca_file has no effect without client_auth_type"),
            (_, None) => bail!("client_auth_type needs client_ca_file"),
            (_, Some(ca)) => {
                let roots = tls::roots(&folder.join(ca))?.into();
                let verifier = WebPkiClientVerifier::builder_with_provider(roots, tls::provider());
                let optional = clients == ClientCertificates::Optional;
                if optional { verifier.allow_unauthenticated() } else { verifier }.build()?
            }
        };
        let (chain, key) =
            (tls::certificates(&folder.join(self.cert_file))?, tls::private_key(&folder.join(self.key_file))?);
        let config = ServerConfig::builder_with_provider(tls::provider()).with_protocol_versions(versions)?;
        let config = config.with_client_cert_verifier(verifier).with_single_cert(chain, key);
        Ok((config.map_err(|error| anyhow!("cannot use key_file with cert_file ({error})"))?.into(), clients))
    }
}

/// Reads the config file again when it changes. A version that cannot be used leaves the last good one in force.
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
        if let Some(path) = &self.path
            && self.read_at.elapsed() >= REREAD
        {
            let problem = match Config::read(path) {
                Ok(new) if !new.may_follow(&self.config) => {
                    Some(format!("{}: switching TLS or relaxing authentication needs a restart", path.display()))
                }
                Ok(new) => {
                    self.config = new.into();
                    None
                }
                Err(error) => Some(error.to_string()),
            };
            if problem != self.problem
                && let Some(problem) = &problem
            {
                tracing::error!("{problem}. The previous web configuration stays in force");
            }
            (self.problem, self.read_at) = (problem, Instant::now());
        }
        self.config.clone()
    }
}
