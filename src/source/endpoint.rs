//! The API's names and URLs for the kinds that we read.

use crate::model::*;

/// Where the API serves a kind.
pub struct Endpoint {
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
}

impl Endpoint {
    pub fn of(kind: Kind) -> Endpoint {
        let (group, version, plural) = match kind {
            Kind::Node => ("", "v1", "nodes"),
            Kind::Pod => ("", "v1", "pods"),
            Kind::DaemonSet => ("apps", "v1", "daemonsets"),
            Kind::Revision => ("apps", "v1", "controllerrevisions"),
            Kind::PriorityClass => ("scheduling.k8s.io", "v1", "priorityclasses"),
            Kind::RuntimeClass => ("node.k8s.io", "v1", "runtimeclasses"),
            Kind::LimitRange => ("", "v1", "limitranges"),
            Kind::Quota => ("", "v1", "resourcequotas"),
            Kind::DisruptionBudget => ("policy", "v1", "poddisruptionbudgets"),
            Kind::Event => ("", "v1", "events"),
            Kind::Namespace => ("", "v1", "namespaces"),
            Kind::ServiceAccount => ("", "v1", "serviceaccounts"),
            Kind::VolumeClaim => ("", "v1", "persistentvolumeclaims"),
            Kind::PersistentVolume => ("", "v1", "persistentvolumes"),
            Kind::StorageClass => ("storage.k8s.io", "v1", "storageclasses"),
            Kind::Vpa => ("autoscaling.k8s.io", "v1", "verticalpodautoscalers"),
            Kind::PoolTemplate => (pool_template::GROUP, pool_template::VERSION, "nodepooltemplates"),
            Kind::KarpenterPool => ("karpenter.sh", "v1", "nodepools"),
            Kind::DeviceSlice => ("resource.k8s.io", "v1", "resourceslices"),
            Kind::DeviceClass => ("resource.k8s.io", "v1", "deviceclasses"),
            Kind::ClaimTemplate => ("resource.k8s.io", "v1", "resourceclaimtemplates"),
            Kind::DeviceClaim => ("resource.k8s.io", "v1", "resourceclaims"),
            Kind::CastRecommendation => ("autoscaling.cast.ai", "v1", "recommendations"),
        };
        Endpoint { group, version, plural }
    }

    /// Returns the kind that an `apiVersion` and a `kind` stand for, if we read it. Other projects reuse names such as
    /// `DaemonSet` and `NodePool`, so the group must match too, unless `api_version` is empty.
    pub fn recognise(api_version: &str, kind: &str) -> Option<Kind> {
        let kind = *Kind::ALL.iter().find(|known| known.name() == kind)?;
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let legacy = kind == Kind::DaemonSet && group == "extensions";
        if api_version.is_empty() || legacy || group == Endpoint::of(kind).group { Some(kind) } else { None }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.into() } else { format!("{}/{}", self.group, self.version) }
    }

    /// The URL path of an object. Without a name it is that of the collection, in the namespace if there is one.
    pub fn path(&self, key: &Key) -> String {
        let mut path = format!("/{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version());
        if !key.namespace.is_empty() {
            path += &format!("/namespaces/{}", escape(&key.namespace));
        }
        path += &format!("/{}", self.plural);
        if !key.name.is_empty() {
            path += &format!("/{}", escape(&key.name));
        }
        path
    }
}

/// Percent-encodes a path segment or a query value.
pub fn escape(text: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    text.bytes().map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}
