//! OpenShift's built-in security context constraints (SCCs).

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::*;

const HOST_NETWORK: &str = "hostNetwork";
const HOST_PORT: &str = "a host port";
const ROOT: &str = "the root user";
const FIXED_USER: &str = "a fixed user";
const FIXED_GROUP: &str = "a fixed fsGroup";

/// OpenShift assigns each namespace a range of user and group IDs, and all those ranges start at or above this ID.
const LOWEST_ASSIGNED_ID: u64 = 1_000_000_000;

/// The features of the template that OpenShift's default SCC, `restricted-v2`, does not allow.
pub fn forbidden_by_default_scc(template: &Template) -> BTreeSet<&'static str> {
    let fields = template.fields.parse().unwrap_or_default();
    let spec = &fields["spec"];
    let containers = items(&spec["initContainers"]).iter().chain(items(&spec["containers"]));
    let contexts = Vec::from_iter(containers.chain([spec]).map(|part| &part["securityContext"]));
    let any_context = |has: fn(&Value) -> bool| contexts.iter().any(|context| has(context));
    let adds_capability =
        |context: &Value| items(&context["capabilities"]["add"]).iter().any(|added| added != "NET_BIND_SERVICE");
    let all = [
        (HOST_NETWORK, spec["hostNetwork"] == true),
        ("hostPID", spec["hostPID"] == true),
        ("hostIPC", spec["hostIPC"] == true),
        (HOST_PORT, !template.spec.ports.is_empty()),
        ("a hostPath", items(&spec["volumes"]).iter().any(|volume| !volume["hostPath"].is_null())),
        ("a privileged container", any_context(|context| context["privileged"] == true)),
        ("added capabilities", any_context(adds_capability)),
        ("privilege escalation", any_context(|context| context["allowPrivilegeEscalation"] == true)),
        ("an SELinux type", any_context(|context| context["seLinuxOptions"]["type"].is_string())),
        (ROOT, any_context(|context| context["runAsUser"] == 0)),
        (FIXED_USER, any_context(|context| context["runAsUser"] != 0 && is_unassigned(&context["runAsUser"]))),
        (FIXED_GROUP, any_context(|context| is_unassigned(&context["fsGroup"]))),
    ];
    all.into_iter().filter(|(_, is_used)| *is_used).map(|(what, _)| what).collect()
}

fn is_unassigned(id: &Value) -> bool {
    id.as_u64().is_some_and(|id| id < LOWEST_ASSIGNED_ID)
}

/// The name of the narrowest common SCC that allows the template. `None` if we find nothing in the template that
/// `restricted-v2` forbids.
pub fn suitable(template: &Template) -> Option<&'static str> {
    let needs = forbidden_by_default_scc(template);
    let narrow: [(&str, &[&str]); 3] = [
        ("nonroot-v2", &[FIXED_USER, FIXED_GROUP]),
        ("hostnetwork-v2", &[HOST_NETWORK, HOST_PORT]),
        ("anyuid", &[ROOT, FIXED_USER, FIXED_GROUP]),
    ];
    let fitting = narrow.into_iter().find(|(_, allowed)| needs.iter().all(|need| allowed.contains(need)));
    (!needs.is_empty()).then(|| fitting.map_or("privileged", |(name, _)| name))
}
