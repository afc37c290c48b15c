//! Finds the cluster through a kubeconfig or the pod's service account. Each error is one line that says what to do.

use std::{env, path::Path, time::Duration};

use anyhow::{Result, anyhow, bail};
use kube::config::{Config, Kubeconfig, KubeconfigError};

use super::{client::Api, kubeconfig::config_of};
use crate::model::some_of;

const ALTERNATIVES: &str = "pass --kubeconfig FILE, or work without a cluster with --snapshot FILE or --demo";

pub async fn connect(kubeconfig: Option<&Path>, context: Option<&str>, timeout: Duration) -> Result<Api> {
    let discoverable = env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
        || env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
    let config = match kubeconfig {
        Some(path) => from_file(Kubeconfig::read_from(path), context)?,
        None if discoverable => from_file(Kubeconfig::read(), context)?,
        None if context.is_none() && env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
            Config::incluster().map_err(|error| {
                anyhow!("cannot use the pod's service account ({error}); mount its token, or {ALTERNATIVES}")
            })?
        }
        None => bail!("no kubeconfig found; set KUBECONFIG, {ALTERNATIVES}"),
    };
    Ok(Api::new(config, timeout)?)
}

fn from_file(read: Result<Kubeconfig, KubeconfigError>, context: Option<&str>) -> Result<Config> {
    let kubeconfig = read.map_err(|error| match error {
        KubeconfigError::ReadConfig(error, path) => {
            anyhow!("cannot read the kubeconfig {} ({error}); {ALTERNATIVES}", path.display())
        }
        // The parser's own message quotes the file, which holds credentials.
        KubeconfigError::Parse(error) => {
            let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
            anyhow!("the kubeconfig is not valid{line}; check it with kubectl config view")
        }
        error => anyhow!("cannot use the kubeconfig ({error}); {ALTERNATIVES}"),
    })?;
    let names: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    let name = match context.or(kubeconfig.current_context.as_deref()).filter(|name| !name.is_empty()) {
        Some(name) if names.contains(&name) => name,
        _ if names.is_empty() => bail!("the kubeconfig has no contexts; {ALTERNATIVES}"),
        Some(name) => {
            bail!("the kubeconfig has no context {name:?}; pass --context with one of: {}", some_of(names, 10))
        }
        None => bail!("the kubeconfig has no current context; pass --context with one of: {}", some_of(names, 10)),
    };
    let config = config_of(&kubeconfig, name);
    config.map_err(|error| anyhow!("cannot use the kubeconfig ({error}); check it with kubectl config view"))
}
