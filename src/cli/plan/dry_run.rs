//! `--server-dry-run`: asks the API server about a DaemonSet and its pod, and judges whether its answers hold for the
//! plan.

use anyhow::{Result, bail};
use serde_json::Value;

use super::{edit::EditFlags, merge};
use crate::{
    actions::try_pod,
    model::*,
    predict::DryRun,
    simulate::plan::Proposal,
    source::{
        Endpoint,
        api::{Api, DaemonSetDryRun, PodDryRun, dry_run_write},
        files::manifest::Manifest,
    },
};

/// The API server on which a plan's DaemonSets and their pods are tried. Nothing is stored.
pub struct Server<'a> {
    pub api: &'a Api,
    pub cluster: &'a Cluster,
    /// The manifests' objects other than DaemonSets, such as PriorityClasses and LimitRanges.
    pub policies: &'a [Object],
}

impl Server<'_> {
    /// Dry-runs the apply of `manifest`, and then the creation of its pod. The API server's result replaces our own
    /// merge in `proposal`. `live` is the DaemonSet that the manifest updates, or `None` if it creates one.
    pub async fn try_manifest(
        &self,
        manifest: &Manifest,
        live: Option<&DaemonSet>,
        proposal: &mut Proposal,
    ) -> Result<()> {
        let stored = self.stored(&proposal.daemonset.key).await?;
        let mut json = manifest.json.clone();
        let answer = match live {
            Some(live) => {
                let merged = merge::with_stored(manifest, &live.ownership, &stored);
                let is_server_side = live.ownership.method == ApplyMethod::ServerSide;
                let applier = Some(&*live.ownership.applier).filter(|_| is_server_side);
                let answer = dry_run_write(self.api, if is_server_side { &json } else { &merged }, applier).await?;
                json = merged;
                Some(answer)
            }
            None if stored.is_null() => Some(dry_run_write(self.api, &json, None).await?),
            // The old DaemonSet holds the name until it is deleted, so a create would fail. Try only the pod.
            None => None,
        };
        match answer {
            Some(DaemonSetDryRun::As(result)) => {
                proposal.daemonset = merge::decoded(&result)?;
                json = result;
            }
            Some(DaemonSetDryRun::Refused(why)) => {
                proposal.refusals.push(why);
                return Ok(());
            }
            Some(DaemonSetDryRun::NotAllowed(verb)) => proposal.warnings.push(format!(
                "Only its pod was tried on the API server. Trying the apply needs the permission to {verb} DaemonSets."
            )),
            Some(DaemonSetDryRun::NoNamespace) | None => {}
        }
        json["metadata"]["uid"] = stored["metadata"]["uid"].clone();
        proposal.dry_run = Some(self.try_pod(&proposal.daemonset, &json).await?);
        Ok(())
    }

    /// Dry-runs the creation of a pod from the stored DaemonSet, as `edit` changes it.
    pub async fn try_edit(&self, edit: &EditFlags, proposal: &mut Proposal) -> Result<()> {
        let mut json = self.stored(&proposal.daemonset.key).await?;
        edit.apply_to_json(&proposal.daemonset, &mut json)?;
        proposal.dry_run = Some(self.try_pod(&proposal.daemonset, &json).await?);
        Ok(())
    }

    /// Fetches the whole DaemonSet from the API server. Returns JSON null if it does not exist.
    async fn stored(&self, key: &Key) -> Result<Value> {
        Ok(self.api.get(&Endpoint::of(Kind::DaemonSet).path(key)).await?.unwrap_or_default())
    }

    async fn try_pod(&self, ds: &DaemonSet, json: &Value) -> Result<DryRun> {
        let Server { api, cluster, policies } = *self;
        let admission = try_pod(api, cluster, ds, json).await?;

        // The API server admits the pod under the policies that it has stored. If the manifests would add or change one
        // that affects the pod, its answer says nothing about the plan.
        let affects_pod = |policy: &&Object| match policy {
            Object::PriorityClass(class) => class.key.name == ds.template.spec.priority_class || class.global_default,
            Object::RuntimeClass(class) => class.key.name == ds.template.spec.runtime_class,
            Object::Namespace(new) if new.key.name == ds.key.namespace => {
                cluster.namespaces.get(&new.key).is_some_and(|old| old.labels.with(&new.labels) != old.labels)
            }
            _ => false,
        };
        let is_new_limit_range = |policy: &&Object| {
            matches!(policy, Object::LimitRange(new) if new.key.namespace == ds.key.namespace
            && cluster.limit_ranges.get(&new.key).is_none_or(|old| old.items != new.items))
        };
        let unapplied = policies
            .iter()
            .find(|policy| (affects_pod(policy) && !cluster.holds(policy)) || is_new_limit_range(policy));
        if let Some((kind, key)) = unapplied.map(Object::identity) {
            return Ok(DryRun::Inconclusive(format!("{kind} {key} is not applied yet")));
        }
        Ok(match admission {
            PodDryRun::NotAllowed => bail!(
                "--server-dry-run needs the permission to create pods in {}; nothing would be stored",
                ds.key.namespace
            ),
            PodDryRun::Admitted(pod) => DryRun::Admitted(pod),
            PodDryRun::Refused(why) => match RefusalCause::of_message(&why) {
                RefusalCause::MissingNamespaceOrServiceAccount if lacks_service_account(cluster, policies, ds) => {
                    DryRun::Refused(why.into())
                }
                // These refusals may not apply to the real pod. It is created after the old pod has given back its
                // share of the quota, and after the rest of the chart has been applied.
                RefusalCause::QuotaExceeded | RefusalCause::MissingNamespaceOrServiceAccount => {
                    DryRun::Inconclusive(why)
                }
                _ => DryRun::Refused(why.into()),
            },
        })
    }
}

/// Whether the pod names a ServiceAccount that is neither in the cluster nor in the manifests.
fn lacks_service_account(cluster: &Cluster, policies: &[Object], ds: &DaemonSet) -> bool {
    let key = Key { namespace: ds.key.namespace.clone(), name: ds.template.needs.service_account.clone() };
    let account = Object::ServiceAccount(ServiceAccount { key: key.clone() });
    !key.name.is_empty() && !cluster.holds(&account) && !policies.contains(&account)
}
