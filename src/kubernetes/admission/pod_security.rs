//! The Pod Security level that a namespace enforces.
//!
//! Mirrors `policy/check_*.go` in `staging/src/k8s.io/pod-security-admission`. Exemptions are in the API server's
//! configuration and not in API objects, so we cannot see them.

use serde_json::Value;

use crate::{
    kubernetes::{kubelet::is_safe_sysctl, releases::Release},
    model::*,
};

const BASELINE_CAPABILITIES: &[&str] = &[
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];
const RESTRICTED_VOLUMES: &[&str] = &[
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// Why the namespace's level would refuse a pod of this template, if it would.
pub fn refusal(namespace: &Namespace, template: &Template, release: Release) -> Option<String> {
    let level = namespace.labels.get("pod-security.kubernetes.io/enforce").filter(|level| *level != "privileged")?;
    let pinned = namespace.labels.get("pod-security.kubernetes.io/enforce-version");
    let minor = pinned.and_then(|version| version.strip_prefix("v1.")?.parse().ok()).unwrap_or(u32::MAX);
    let fields = template.fields.parse()?;
    let pod = Checks { metadata: &fields["metadata"], spec: &fields["spec"], minor: minor.min(release.0) };

    let mut checks = pod.baseline();
    // Kubernetes treats an unknown level as `restricted`.
    if level != "baseline" {
        checks.extend(pod.restricted());
    }
    let broken = all_of(checks.into_iter().filter(|(_, is_broken)| *is_broken).map(|(what, _)| what));
    if broken.is_empty() {
        return None;
    }
    Some(format!("namespace {} enforces the Pod Security level {level}, which forbids {broken}", namespace.key))
}

struct Checks<'a> {
    metadata: &'a Value,
    spec: &'a Value,
    /// The minor version of the policy: that of the `enforce-version` label, but no later than the cluster's release.
    minor: u32,
}

fn is_none_of(value: &Value, allowed: &[&str]) -> bool {
    value.as_str().is_some_and(|text| !allowed.contains(&text))
}

impl Checks<'_> {
    fn containers(&self) -> impl Iterator<Item = &Value> {
        items(&self.spec["initContainers"]).iter().chain(items(&self.spec["containers"]))
    }

    fn any_container(&self, is_broken: impl Fn(&Value) -> bool) -> bool {
        self.containers().any(|container| is_broken(&container["securityContext"]))
    }

    /// Whether `is_broken` holds for the pod's security context or for that of any container.
    fn any_context(&self, is_broken: impl Fn(&Value) -> bool) -> bool {
        is_broken(&self.spec["securityContext"]) || self.any_container(is_broken)
    }

    /// Whether the pod has its own user namespace, for which policies from 1.35 on relax some checks: root in a user
    /// namespace is not root on the node.
    fn is_relaxed(&self) -> bool {
        self.minor >= 35 && self.spec["hostUsers"] == false
    }

    /// The checks of the `baseline` level. Each is a phrase for what it forbids, and whether the pod violates it.
    fn baseline(&self) -> Vec<(&'static str, bool)> {
        let spec = self.spec;
        let mut ports = self.containers().flat_map(|container| items(&container["ports"]));
        let mut sysctls =
            items(&spec["securityContext"]["sysctls"]).iter().filter_map(|sysctl| sysctl["name"].as_str());
        let adds_capability = |context: &Value| {
            items(&context["capabilities"]["add"]).iter().any(|added| is_none_of(added, BASELINE_CAPABILITIES))
        };
        vec![
            ("host namespaces", ["hostNetwork", "hostPID", "hostIPC"].iter().any(|field| spec[field] == true)),
            ("privileged containers", self.any_container(|context| context["privileged"] == true)),
            ("hostPath volumes", items(&spec["volumes"]).iter().any(|volume| volume["hostPath"].is_object())),
            ("host ports", ports.any(|port| !port["hostPort"].is_null())),
            ("these added capabilities", self.any_container(adds_capability)),
            ("host processes", self.any_context(|context| context["windowsOptions"]["hostProcess"] == true)),
            ("this AppArmor profile", self.breaks_app_armor()),
            ("these SELinux options", self.any_context(|context| self.breaks_se_linux(&context["seLinuxOptions"]))),
            ("an unmasked /proc", !self.is_relaxed() && self.unmasks_proc()),
            ("unconfined seccomp", self.any_context(|context| context["seccompProfile"]["type"] == "Unconfined")),
            // Unlike the kubelet, Pod Security does not accept slashes in place of dots in a sysctl's name.
            ("unsafe sysctls", sysctls.any(|name| name.contains('/') || !is_safe_sysctl(name, Release(self.minor)))),
            ("a host in a probe or a hook", self.minor >= 34 && self.containers().any(names_a_host)),
        ]
    }

    /// The checks that the `restricted` level adds to `baseline`, in the same form.
    fn restricted(&self) -> Vec<(&'static str, bool)> {
        let of_pod = &self.spec["securityContext"];
        let is_linux = self.minor < 25 || self.spec["os"]["name"] != "windows";
        // `baseline` already reports hostPath volumes, so they are not reported twice.
        let is_other_volume =
            |volume: &Value| RESTRICTED_VOLUMES.iter().chain(&["hostPath"]).all(|source| volume[source].is_null());
        let may_be_root = self.any_context(|context| context["runAsNonRoot"] == false)
            || (of_pod["runAsNonRoot"] != true && self.any_container(|context| context["runAsNonRoot"] != true));
        let lacks_seccomp =
            of_pod["seccompProfile"].is_null() && self.any_container(|context| context["seccompProfile"].is_null());
        let keeps_capabilities = |context: &Value| {
            !items(&context["capabilities"]["drop"]).iter().any(|dropped| dropped == "ALL")
                || items(&context["capabilities"]["add"]).iter().any(|added| added != "NET_BIND_SERVICE")
        };
        vec![
            ("this type of volume", items(&self.spec["volumes"]).iter().any(is_other_volume)),
            (
                "a container without allowPrivilegeEscalation: false",
                self.minor >= 8
                    && is_linux
                    && self.any_container(|context| context["allowPrivilegeEscalation"] != false),
            ),
            ("a container without runAsNonRoot: true", may_be_root && !self.is_relaxed()),
            (
                "runAsUser: 0",
                self.minor >= 23 && !self.is_relaxed() && self.any_context(|context| context["runAsUser"] == 0),
            ),
            ("a container without a seccomp profile", self.minor >= 19 && is_linux && lacks_seccomp),
            (
                "a container that does not drop ALL capabilities",
                self.minor >= 22 && is_linux && self.any_container(keeps_capabilities),
            ),
            ("an unmasked /proc", self.is_relaxed() && self.unmasks_proc()),
        ]
    }

    fn unmasks_proc(&self) -> bool {
        self.any_container(|context| is_none_of(&context["procMount"], &["Default"]))
    }

    fn breaks_app_armor(&self) -> bool {
        let annotations = self.metadata["annotations"].as_object().into_iter().flatten();
        let of_app_armor =
            annotations.filter(|(key, _)| key.starts_with("container.apparmor.security.beta.kubernetes.io/"));
        let mut profiles = of_app_armor.filter_map(|(_, profile)| profile.as_str());
        profiles.any(|profile| !matches!(profile, "" | "runtime/default") && !profile.starts_with("localhost/"))
            || self.any_context(|context| context["appArmorProfile"]["type"] == "Unconfined")
    }

    fn breaks_se_linux(&self, options: &Value) -> bool {
        let is_allowed_engine = self.minor >= 31 && options["type"] == "container_engine_t";
        (is_none_of(&options["type"], &["container_t", "container_init_t", "container_kvm_t"]) && !is_allowed_engine)
            || options["user"].is_string()
            || options["role"].is_string()
    }
}

fn names_a_host(container: &Value) -> bool {
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| &container[probe]);
    let hooks = ["postStart", "preStop"].map(|hook| &container["lifecycle"][hook]);
    probes
        .iter()
        .chain(&hooks)
        .any(|handler| handler["httpGet"]["host"].is_string() || handler["tcpSocket"]["host"].is_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

    #[test]
    fn the_level_and_its_version_decide() {
        let plain = daemonset("agent", "");
        let probing = plain.clone().with_pod_spec("/containers/0/livenessProbe/httpGet/host", "127.0.0.1");
        let hardened = plain
            .clone()
            .with_pod_spec(
                "/securityContext",
                json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}}),
            )
            .with_pod_spec(
                "/containers/0/securityContext",
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}),
            );
        for (level, version, ds, forbidden) in [
            ("privileged", "latest", plain.clone().network_agent(), None),
            ("baseline", "latest", plain.clone().network_agent(), Some("host namespaces, hostPath volumes")),
            ("baseline", "latest", plain.clone(), None),
            ("baseline", "latest", probing.clone(), Some("a host in a probe or a hook")),
            ("baseline", "v1.33", probing, None),
            ("restricted", "latest", hardened.clone(), None),
            ("restricted", "latest", hardened.with_pod_spec("/securityContext/runAsUser", 0), Some("runAsUser: 0")),
            ("restricted", "v1.7", plain, Some("a container without runAsNonRoot: true")),
        ] {
            let labels = format!(
                "pod-security.kubernetes.io/enforce={level},pod-security.kubernetes.io/enforce-version={version}"
            );
            let Object::Namespace(namespace) = decoded(namespace("default").labels(&labels)) else { panic!() };
            let refusal = refusal(&namespace, &decoded_daemonset(ds).template, Release(34));
            assert_eq!(
                refusal.as_ref().map(|message| message.split_once("forbids ").unwrap().1),
                forbidden,
                "{labels}"
            );
        }
    }
}
