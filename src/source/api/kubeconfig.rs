//! Builds the client's configuration from one context of a kubeconfig.
//!
//! kube's own loader applies the proxy variables differently from kubectl, and fails on a `NO_PROXY` value that kubectl
//! accepts.

use anyhow::{Context, Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::{Cluster, Config, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::proxy;

pub fn config_of(kubeconfig: &Kubeconfig, context: &str) -> Result<Config> {
    let named = kubeconfig.contexts.iter().find(|entry| entry.name == context);
    let context =
        named.and_then(|entry| entry.context.as_ref()).with_context(|| format!("context {context:?} is empty"))?;
    let named = kubeconfig.clusters.iter().find(|entry| entry.name == context.cluster);
    let cluster = named.and_then(|entry| entry.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let server = cluster.server.as_ref().with_context(|| format!("cluster {:?} has no server", context.cluster))?;

    let mut config = Config::new(server.parse().context("the server is not a URL")?);
    if let Some(namespace) = &context.namespace {
        config.default_namespace.clone_from(namespace);
    }
    config.root_cert = authorities(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.tls_server_name.clone_from(&cluster.tls_server_name);
    config.proxy_url =
        proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;

    // Like kubectl, go on without credentials if the user is missing.
    let user = kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
    config.auth_info = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
    if let Some(exec) = &mut config.auth_info.exec
        && exec.provide_cluster_info
    {
        exec.cluster = Some(cluster.try_into()?);
    }
    Ok(config)
}

/// The cluster's CA certificates as DER. `None` means that the system's trust store is used.
fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let data = cluster.certificate_authority_data.as_ref().filter(|data| !data.is_empty());
    let file = cluster.certificate_authority.as_ref().filter(|path| !path.is_empty());
    let pem = match (data, file) {
        (Some(data), _) => {
            let unwrapped: String = data.split_whitespace().collect();
            BASE64_STANDARD.decode(unwrapped).context("certificate-authority-data is not base64")?
        }
        (None, Some(path)) => std::fs::read(path).map_err(|error| anyhow!("cannot read {path}: {error}"))?,
        (None, None) => return Ok(None),
    };
    let certificates = CertificateDer::pem_slice_iter(&pem).map(|certificate| certificate.map(|der| der.to_vec()));
    certificates.collect::<Result<_, _>>().map(Some).context("the certificate authority is not valid PEM")
}
