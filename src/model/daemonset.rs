//! A DaemonSet, its pod template and its ControllerRevisions, cut down to the fields that we need.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Fields, Key, Labels, Ownership, PodSpec, Selector, Text, Time, Uid, named_enum};

pub const ALLOW_HARM: &str = "daemonset-exporter.io/allow-harm";

/// This constant and the next are entries of [`Template::unmodelled`] that other code looks for.
pub const NAMED_DRA_CLAIM: &str = "a DRA claim that is not made from a template";
pub const OTHER_SCHEDULER: &str = "another scheduler";

named_enum!(Severity { Info = "info", Warning = "warning", Critical = "critical" });

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DaemonSet {
    pub key: Key,
    pub uid: Uid,
    pub created: Time,
    pub deleting: bool,
    /// The status is `None` in a manifest, and in a snapshot that an earlier release of this program wrote.
    pub status: Option<Box<DaemonSetStatus>>,
    pub labels: Labels,
    /// This is `None` in a snapshot of format 1, which does not record it.
    pub selector: Option<Selector>,
    pub template: Arc<Template>,
    pub template_generation: Text,
    pub strategy: Strategy,
    /// The spec has a `maxSurge` above 0. Unlike `strategy`, this shows it even while the strategy type is `OnDelete`.
    pub has_max_surge: bool,
    pub min_ready: Duration,
    /// `updateStrategy` and `minReadySeconds` as JSON, for merging a manifest into them.
    pub rollout_fields: Fields,
    pub ownership: Arc<Ownership>,
    /// The kind and name of the DaemonSet's controlling owner, or else of its first owner. This is usually an
    /// operator's custom resource.
    pub owner: Option<(Text, Text)>,
    pub argo_application: Text,
    pub helm_release: Option<Key>,
    /// Helm does not delete the DaemonSet when its release drops it (`helm.sh/resource-policy: keep`).
    pub is_kept_by_helm: bool,
    /// The DaemonSet has the annotation from which an interrupted `pace` resumes.
    pub has_pace_state: bool,
    /// How many pods a running `pace` may start in a minute.
    pub paced_rate: Option<NonZeroUsize>,
    /// The [`ALLOW_HARM`] annotation is set, so our webhook warns of a harmful change and does not deny it.
    pub allows_harm: bool,
    pub ignored: bool,
    /// The highest severity that the DaemonSet's alerts may have, from an annotation.
    pub severity: Option<Severity>,
    /// The `expect-all-nodes` annotation is set, so a node that is not eligible counts as missing its pod.
    pub expects_all_nodes: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonSetStatus {
    /// While `observedGeneration` is behind `generation`, the time of the last write to the DaemonSet that we know of.
    pub unobserved_change: Option<Time>,
    /// The controller has observed at least one generation of the DaemonSet.
    pub has_been_observed: bool,
    pub desired: usize,
    pub scheduled: usize,
}

impl DaemonSet {
    pub fn awaits_controller(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.unobserved_change.is_some())
    }

    /// Whether both have the same UID and the same template, and agree on whether they are being deleted.
    pub fn has_same_template(&self, other: &DaemonSet) -> bool {
        (self.uid, &self.template.digest, self.deleting) == (other.uid, &other.template.digest, other.deleting)
    }

    /// Whether both agree in everything that `pace` relies on: [`Self::has_same_template`], the update strategy, and
    /// the presence of its state annotation.
    pub fn is_same_version(&self, other: &DaemonSet) -> bool {
        self.has_same_template(other) && (self.strategy, self.has_pace_state) == (other.strategy, other.has_pace_state)
    }

    /// The DaemonSet's spec as JSON, without the selector. `None` in a snapshot of format 1.
    pub fn spec_fields(&self) -> Option<Value> {
        let mut spec = self.rollout_fields.parse()?;
        spec.as_object_mut()?.insert("template".into(), self.template.fields.parse()?);
        Some(spec)
    }
}

/// What a template needs from its namespace and its node. These fields are not in [`PodSpec`], because they are needed
/// only for templates and never for existing pods.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Needs {
    /// The name of the ServiceAccount, which is empty for `default`.
    pub service_account: Text,
    pub sysctls: Vec<Text>,
    /// The ports that the containers' probes connect to. Ports that a probe gives by name are left out.
    pub probe_ports: Vec<u16>,
    pub restarts_all_containers: bool,
    pub user_namespace: bool,
    pub scheduling_group: bool,
}

impl Needs {
    pub fn account(&self) -> &str {
        if self.service_account.is_empty() { "default" } else { &self.service_account }
    }
}

/// The pod template of a DaemonSet or a ControllerRevision.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Template {
    /// A digest of the whole template, including the fields that we do not keep. Equal digests mean that there is no
    /// rollout.
    pub digest: Text,
    /// A digest of `fields`. Unlike `digest`, it can also be computed for the result of merging a manifest into the
    /// live template. It is empty in a snapshot of format 1.
    pub fields_digest: Text,
    /// The template as JSON. It is empty in a ControllerRevision's template.
    pub fields: Fields,
    pub needs: Needs,
    pub labels: Labels,
    pub spec: PodSpec,
    /// The pod installs its node's network (CNI) plugin.
    pub is_network_agent: bool,
    /// Features for which the scheduler has filters that we do not model.
    pub unmodelled: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOrPercent {
    Int(usize),
    Percent(usize),
}

impl IntOrPercent {
    pub fn is_zero(self) -> bool {
        matches!(self, IntOrPercent::Int(0) | IntOrPercent::Percent(0))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Delete, then create, up to `maxUnavailable` at a time.
    Replace(IntOrPercent),
    /// Create, then delete, up to `maxSurge` at a time.
    Surge(IntOrPercent),
    OnDelete,
}

impl Default for Strategy {
    fn default() -> Self {
        Strategy::Replace(IntOrPercent::Int(1))
    }
}

impl Strategy {
    pub fn name(self) -> &'static str {
        if self == Strategy::OnDelete { "OnDelete" } else { "RollingUpdate" }
    }

    /// The field of a rolling update that limits how many nodes it takes at a time.
    pub fn limiting_field(self) -> &'static str {
        if self.surges() { "maxSurge" } else { "maxUnavailable" }
    }

    pub fn surges(self) -> bool {
        matches!(self, Strategy::Surge(_))
    }
}

/// A ControllerRevision of a DaemonSet.
#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    pub key: Key,
    pub owner: Uid,
    pub hash: Text,
    pub number: i64,
    pub created: Time,
    pub template: Arc<Template>,
}
