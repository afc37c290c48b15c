//! Who manages a DaemonSet, and so where a change to it has to be made.

use std::fmt;

use serde::{Serialize, Serializer};

use super::{ApplyMethod, DaemonSet, Key, Text};

#[derive(Clone, Debug, PartialEq)]
pub enum Manager {
    /// The kind and name of the custom resource or other object that owns the DaemonSet.
    Operator(Text, Text),
    /// A program that may reconcile the DaemonSet, known only from a `managed-by` label.
    Controller(Text),
    /// The cluster's add-on manager, such as that of EKS or AKS.
    Addons,
    /// k3s, RKE2 or Rancher. The key is the Service for which k3s created the DaemonSet, or `None` if the DaemonSet
    /// comes from one of their manifests.
    Rancher(Option<Key>),
    /// Terraform, OpenTofu or Pulumi.
    Provisioner(&'static str),
    /// Argo CD, with the name of the application, which is empty if it is not known.
    ArgoCd(Text),
    /// Flux, with the kind (`HelmRelease` or `Kustomization`) and the key of its object.
    Flux(&'static str, Key),
    Helm(Key),
    /// The DaemonSet was rendered from a Helm chart, but applied by something other than Helm.
    Chart,
    /// The field manager that applies the DaemonSet server-side. A patch would make its next apply conflict.
    ServerSideApply(String),
}

/// Values of a `managed-by` label that name a tool which people run by hand, and which does not revert a patch by
/// itself.
const APPLIED_BY_HAND: &[&str] = &["kubectl", "kustomize", "manual", "none", "skaffold", "tilt"];

/// The value of `app.kubernetes.io/managed-by`, or else of another label whose key ends in `managed-by`. Those other
/// labels often name a team, so they count only if the value looks like a program.
fn managed_by(ds: &DaemonSet) -> Text {
    let is_program = |name: &str| {
        ["operator", "controller", "manager", "terraform", "tofu", "pulumi"].iter().any(|word| name.contains(word))
    };
    let other = ds.labels.iter().find(|(key, value)| key.ends_with("managed-by") && is_program(&value.to_lowercase()));
    ds.labels.get("app.kubernetes.io/managed-by").or(other.map(|(_, value)| value)).cloned().unwrap_or_default()
}

impl Manager {
    /// Finds the DaemonSet's manager. Of several it returns the outermost, such as Flux and not the Helm that Flux
    /// runs.
    pub fn of(ds: &DaemonSet) -> Option<Manager> {
        let label = |key: &str| ds.labels.get(key).cloned().unwrap_or_default();
        let flux = |group: &str| Key {
            namespace: label(&format!("{group}/namespace")),
            name: label(&format!("{group}/name")),
        };
        let (release, kustomization) = (flux("helm.toolkit.fluxcd.io"), flux("kustomize.toolkit.fluxcd.io"));
        let application = if ds.argo_application.is_empty() {
            label("argocd.argoproj.io/instance")
        } else {
            ds.argo_application.clone()
        };
        let applier = &ds.ownership.applier;
        let managed_by = managed_by(ds);
        let is_by = |word: &str| [&**applier, &*managed_by].iter().any(|name| name.to_lowercase().contains(word));
        let is_addon = label("addonmanager.kubernetes.io/mode") == "Reconcile"
            || label("kubernetes.azure.com/managedby") == "aks"
            || applier == "eks";
        let service = Key {
            namespace: label("svccontroller.k3s.cattle.io/svcnamespace"),
            name: label("svccontroller.k3s.cattle.io/svcname"),
        };
        Some(if is_addon {
            Manager::Addons
        } else if !service.name.is_empty() {
            Manager::Rancher(Some(service))
        } else if let Some((kind, name)) = &ds.owner {
            if kind == "DatadogAgentInternal" {
                // Datadog's operator derives that object from the DatadogAgent, and overwrites it.
                Manager::Operator(
                    "DatadogAgent".into(),
                    ds.labels.get("agent.datadoghq.com/name").unwrap_or(name).clone(),
                )
            } else {
                Manager::Operator(kind.clone(), name.clone())
            }
        } else if !application.is_empty() || applier.starts_with("argocd") {
            Manager::ArgoCd(application)
        } else if !release.name.is_empty() {
            Manager::Flux("HelmRelease", release)
        } else if !kustomization.name.is_empty() {
            Manager::Flux("Kustomization", kustomization)
        } else if let Some(release) = &ds.helm_release {
            Manager::Helm(release.clone())
        } else if ds.labels.get("objectset.rio.cattle.io/hash").is_some() {
            Manager::Rancher(None)
        } else if is_by("terraform") || applier == "HashiCorp" {
            Manager::Provisioner("Terraform")
        } else if is_by("tofu") {
            Manager::Provisioner("OpenTofu")
        } else if is_by("pulumi") {
            Manager::Provisioner("Pulumi")
        } else if managed_by == "Helm" {
            Manager::Chart
        } else if !managed_by.is_empty() && !APPLIED_BY_HAND.contains(&&*managed_by.to_lowercase()) {
            Manager::Controller(managed_by)
        } else if ds.ownership.method == ApplyMethod::ServerSide {
            Manager::ServerSideApply(applier.clone())
        } else {
            return None;
        })
    }

    /// Where a lasting change has to be made, and why. The text completes the sentence "Make the change …".
    pub fn place(&self) -> &'static str {
        match self {
            Manager::Operator(..) => "in that object, since its operator reverts a patch",
            Manager::Controller(_) => {
                "in the custom resource or the settings that it reads, since it may revert a patch"
            }
            Manager::Rancher(Some(_)) => "in that Service or in k3s's settings, since a patch is reverted",
            Manager::Rancher(None) => "in the manifest on the server nodes or in Rancher, since a patch is reverted",
            Manager::Provisioner(_) => "in its configuration, since the next run reverts a patch",
            Manager::Addons => "in the add-on's settings at your provider, since a patch is reverted",
            Manager::ArgoCd(_) | Manager::Flux(..) => "in Git, since a sync reverts a patch",
            Manager::Helm(_) | Manager::Chart => {
                "in the chart's values, since a patch is undone by the next upgrade or makes it fail"
            }
            Manager::ServerSideApply(_) => "in the manifest, since a patch makes the next apply fail on a conflict",
        }
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Manager::Operator(kind, name) => write!(f, "{kind} {name}"),
            Manager::Controller(name) => f.write_str(name),
            Manager::Rancher(Some(service)) => write!(f, "k3s, for the Service {service}"),
            Manager::Rancher(None) => f.write_str("k3s, RKE2 or Rancher"),
            Manager::Provisioner(name) => f.write_str(name),
            Manager::Addons => f.write_str("the cluster's add-on manager"),
            Manager::ArgoCd(application) if application.is_empty() => f.write_str("Argo CD"),
            Manager::ArgoCd(application) => write!(f, "the Argo CD application {application}"),
            Manager::Flux(kind, key) => write!(f, "Flux's {kind} {key}"),
            Manager::Helm(release) => write!(f, "the Helm release {release}"),
            Manager::Chart => f.write_str("a Helm chart"),
            Manager::ServerSideApply(applier) => write!(f, "server-side apply ({applier})"),
        }
    }
}

impl Serialize for Manager {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[test]
    fn the_outermost_manager_is_named() {
        let annotations = json!({"meta.helm.sh/release-name": "logs", "meta.helm.sh/release-namespace": "ops"});
        let of_helm = daemonset("agent", "").with("/metadata/annotations", annotations);
        let tracked = json!({"argocd.argoproj.io/tracking-id": "logs:apps/DaemonSet:default/agent"});
        for (ds, expected) in [
            (daemonset("agent", ""), None),
            (of_helm.clone(), Some("the Helm release ops/logs")),
            (
                of_helm.clone().labels("helm.toolkit.fluxcd.io/name=logs,helm.toolkit.fluxcd.io/namespace=flux"),
                Some("Flux's HelmRelease flux/logs"),
            ),
            (of_helm.clone().with("/metadata/annotations", tracked), Some("the Argo CD application logs")),
            (of_helm.clone().labels("addonmanager.kubernetes.io/mode=Reconcile"), Some("the cluster's add-on manager")),
            (
                of_helm.clone().labels("helm.toolkit.fluxcd.io/name=logs,kubernetes.azure.com/managedby=aks"),
                Some("the cluster's add-on manager"),
            ),
            (
                of_helm.clone().controlled_by("DatadogAgentInternal").labels("agent.datadoghq.com/name=main"),
                Some("DatadogAgent main"),
            ),
            (of_helm.controlled_by("DatadogAgent"), Some("DatadogAgent owner")),
            (daemonset("agent", "").labels("app.kubernetes.io/managed-by=gpu-operator"), Some("gpu-operator")),
            (daemonset("agent", "").labels("app.kubernetes.io/managed-by=terraform"), Some("Terraform")),
            (daemonset("agent", "").labels("app.kubernetes.io/managed-by=kustomize"), None),
            (daemonset("agent", "").labels("objectset.rio.cattle.io/hash=1"), Some("k3s, RKE2 or Rancher")),
            (daemonset("agent", "").labels("addonmanager.kubernetes.io/mode=EnsureExists"), None),
        ] {
            assert_eq!(Manager::of(&decoded_daemonset(ds)).map(|manager| manager.to_string()).as_deref(), expected);
        }
    }
}
