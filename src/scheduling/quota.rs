//! How ResourceQuotas count a pod.

use super::admission::is_extended;
use crate::model::*;

/// The facts about a pod that quotas look at.
#[derive(Clone, Copy)]
pub struct Consumer<'a> {
    pub spec: &'a Spec,
    pub priority_class: &'a str,
    pub cross_namespace_affinity: bool,
}

impl Consumer<'_> {
    fn is_best_effort(&self) -> bool {
        let all = self.spec.containers.iter().map(|container| &container.needs).chain([&self.spec.pod_level]);
        !all.flat_map(|needs| needs.requests.iter().chain(&needs.limits))
            .any(|(name, quantity)| matches!(&**name, CPU | MEMORY) && quantity.0 > 0)
    }

    pub fn falls_under(&self, quota: &Quota) -> bool {
        quota.scopes.iter().all(|scope| match &*scope.key {
            // A DaemonSet's pod cannot have an active deadline.
            "NotTerminating" => true,
            "BestEffort" => self.is_best_effort(),
            "NotBestEffort" => !self.is_best_effort(),
            "PriorityClass" => scope.accepts(Some(self.priority_class).filter(|class| !class.is_empty())),
            "CrossNamespacePodAffinity" => self.cross_namespace_affinity,
            _ => false,
        })
    }

    /// How much of a quota's `entry`, such as `requests.cpu`, the pod uses.
    pub fn usage(&self, entry: &str) -> Quantity {
        let standard = |name: &str| matches!(name, CPU | MEMORY | "ephemeral-storage");
        let huge = |name: &str| name.starts_with("hugepages-");
        let amount = match entry.split_once('.') {
            _ if matches!(entry, PODS | "count/pods") => Some(Quantity(1000)),
            Some(("limits", name)) if standard(name) => self.spec.exact_limits().remove(name),
            Some(("requests", name)) if standard(name) || huge(name) || is_extended(name) => {
                self.spec.exact_request().remove(name)
            }
            _ if standard(entry) || huge(entry) => self.spec.exact_request().remove(entry),
            _ => None,
        };
        amount.unwrap_or_default()
    }

    /// A quota on CPU or memory refuses a pod in which any container leaves that value out.
    pub fn omission(&self, quota: &Quota) -> Option<String> {
        if self.spec.pod_level != Needs::default() {
            return None;
        }
        quota.hard.keys().find_map(|entry| {
            let (side, name) = entry.split_once('.').unwrap_or(("requests", entry));
            let lacks = |container: &&Container| match (side, name) {
                ("requests", CPU | MEMORY) => !container.needs.requests.contains_key(name),
                ("limits", CPU | MEMORY) => !container.needs.limits.contains_key(name),
                _ => false,
            };
            let container = self.spec.containers.iter().find(lacks)?;
            Some(format!("ResourceQuota {} needs {side}.{name} on container {}", quota.key.name, container.name))
        })
    }
}
