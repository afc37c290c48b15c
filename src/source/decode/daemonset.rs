use std::{sync::Arc, time::Duration};

use super::{
    intern::Interner,
    parts,
    slim::{Slim, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::DaemonSet {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> Slim<Option<Object>> {
        let (meta, annotations) = (&self.metadata, &self.metadata.annotations);
        Ok(Some(Object::DaemonSet(DaemonSet {
            key,
            uid: Uid::of(&meta.namespace, &meta.name, &meta.uid),
            created: meta.creation_timestamp,
            deleting: meta.deletion_timestamp.is_some(),
            labels: interner.labels(&meta.labels),
            template: template(&self.spec.template.0, interner)?,
            template_generation: interner.text(&annotations.template_generation),
            strategy: strategy(&self.spec.update_strategy)?,
            min_ready: Duration::from_secs(self.spec.min_ready_seconds.into()),
            ignored: annotations.ignore.eq_ignore_ascii_case("true"),
            severity: Severity::ALL
                .iter()
                .copied()
                .find(|level| annotations.severity.eq_ignore_ascii_case(level.name())),
            expects_all_nodes: annotations.expect_all_nodes.eq_ignore_ascii_case("true"),
        })))
    }
}

fn strategy(wire: &wire::UpdateStrategy) -> Slim<Strategy> {
    let budget = |field: &str, text: &Option<pool_template::QuantityText>, default| {
        let Some(pool_template::QuantityText(text)) = text else { return Ok(IntOrPercent::Int(default)) };
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(IntOrPercent::Percent),
            None => text.parse::<u32>().ok().map(|pods| IntOrPercent::Int(pods as usize)),
        };
        parsed.ok_or(format!(
            "spec.updateStrategy.rollingUpdate.{field}: {text:?} is neither a count nor a percentage up to 100%"
        ))
    };
    match &*wire.kind {
        "OnDelete" => Ok(Strategy::OnDelete),
        "RollingUpdate" | "" => match budget("maxSurge", &wire.rolling_update.max_surge, 0)? {
            surge if !surge.is_zero() => Ok(Strategy::Surge(surge)),
            _ => budget("maxUnavailable", &wire.rolling_update.max_unavailable, 1).map(Strategy::Replace),
        },
        other => parts::unknown("spec.updateStrategy.type", other),
    }
}

fn template(wire: &wire::Template, interner: &mut Interner) -> Slim<Arc<Template>> {
    let spec = &wire.spec;
    let features = [
        ("required inter-pod affinity", !spec.affinity.pod_affinity.required.is_empty()),
        ("required inter-pod anti-affinity", !spec.affinity.pod_anti_affinity.required.is_empty()),
        ("topology spread", spec.topology_spread_constraints.iter().any(|c| c.when_unsatisfiable == "DoNotSchedule")),
        ("volume binding and limits", spec.volumes.iter().any(|volume| *volume != wire::Volume::default())),
        ("DRA resource claims", !spec.resource_claims.is_empty()),
        ("scheduling gates", !spec.scheduling_gates.is_empty()),
        ("another scheduler", !matches!(&*spec.scheduler_name, "" | "default-scheduler")),
    ];
    Ok(Arc::new(Template {
        digest: interner.text(&wire.digest),
        labels: interner.labels(&wire.metadata.labels),
        spec: parts::pod_spec(spec, false, interner)?,
        is_network_agent: wire.network_agent,
        unmodelled: features.into_iter().filter(|(_, used)| *used).map(|(feature, _)| feature).collect(),
    }))
}

impl Wire for wire::Revision {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> Slim<Option<Object>> {
        let meta = &self.metadata;
        let Some(owner) = meta.daemonset() else { return Ok(None) };
        Ok(Some(Object::Revision(Revision {
            key,
            owner: Uid::of(&meta.namespace, &owner.name, &owner.uid),
            hash: interner.text(meta.labels.get("controller-revision-hash").unwrap_or(&meta.name)),
            number: self.revision,
            created: meta.creation_timestamp,
            template: template(&self.data.spec.template.0, interner)?,
        })))
    }
}
