//! Decodes the objects that govern admission and eviction: PriorityClasses, RuntimeClasses, LimitRanges,
//! ResourceQuotas, PodDisruptionBudgets, Namespaces and ServiceAccounts.

use super::{
    intern::Interner,
    parts,
    slim::{DecodeResult, Wire},
    wire,
};
use crate::model::*;

impl Wire for wire::PriorityClass {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, _: &mut Interner) -> DecodeResult<Option<Object>> {
        let preemption_policy = parts::preemption_policy(&self.preemption_policy)?.unwrap_or_default();
        Ok(Some(Object::PriorityClass(PriorityClass {
            key,
            value: self.value,
            global_default: self.global_default,
            preemption_policy,
        })))
    }
}

impl Wire for wire::RuntimeClass {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        Ok(Some(Object::RuntimeClass(RuntimeClass {
            key,
            handler: interner.text(&self.handler),
            overhead: parts::quantities("overhead.podFixed", &self.overhead.pod_fixed, interner)?,
            node_selector: interner.labels(&self.scheduling.node_selector),
            tolerations: parts::tolerations(&self.scheduling.tolerations, interner)?,
        })))
    }
}

impl Wire for wire::LimitRange {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let item = |wire: &wire::LimitItem| {
            let mut parse = |field, texts| parts::quantities(field, texts, interner);
            let (min, max) = (parse("limits.min", &wire.min)?, parse("limits.max", &wire.max)?);
            // Repeat the API server's defaulting, which a manifest has not been through. The default limit falls back
            // to the maximum. The default request falls back to the default limit, and then to the minimum.
            let default_limits: Quantities =
                max.clone().into_iter().chain(parse("limits.default", &wire.default)?).collect();
            let stated = parse("limits.defaultRequest", &wire.default_request)?;
            let default_requests = min.clone().into_iter().chain(default_limits.clone()).chain(stated).collect();
            let max_ratio = parse("limits.maxLimitRequestRatio", &wire.max_limit_request_ratio)?;
            Ok(LimitItem { whole_pod: wire.kind == "Pod", min, max, default_limits, default_requests, max_ratio })
        };
        let items = self.spec.limits.iter().filter(|item| matches!(&*item.kind, "Container" | "Pod"));
        Ok(Some(Object::LimitRange(LimitRange {
            key,
            changed: self.metadata.changed(),
            items: items.map(item).collect::<DecodeResult<_>>()?,
        })))
    }

    fn latest(&self) -> Time {
        self.metadata.last_write()
    }
}

impl Wire for wire::Quota {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let mut scopes = parts::requirements(&self.spec.scope_selector.match_expressions, interner)?;
        let named = |key| Requirement { key, operator: Operator::Exists, values: vec![] };
        scopes.extend(interner.texts(&self.spec.scopes).into_iter().map(named));
        Ok(Some(Object::Quota(Quota {
            key,
            hard: parts::quantities("spec.hard", &self.spec.hard, interner)?,
            used: parts::quantities("status.used", &self.status.used, interner)?,
            scopes,
        })))
    }
}

impl Wire for wire::Budget {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        Ok(Some(Object::DisruptionBudget(DisruptionBudget {
            key,
            selector: parts::optional_selector(&self.spec.selector, interner)?,
            allowed: self.status.disruptions_allowed,
            disrupted: self.status.disrupted_pods.keys().map(|pod| interner.text(pod)).collect(),
            frees_unhealthy_pods: self.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
                || (1..=self.status.current_healthy).contains(&self.status.desired_healthy),
        })))
    }
}

impl Wire for wire::Namespace {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>> {
        let (labels, changed) = (interner.labels(&self.metadata.labels), self.metadata.changed());
        let is_exempt = labels.get("openshift.io/run-level").is_some_and(|level| !level.is_empty());
        let has_sccs = self.metadata.annotations.scc_range.is_some() && !is_exempt;
        Ok(Some(Object::Namespace(Namespace { key, labels, has_sccs, changed })))
    }
}

impl Wire for wire::ServiceAccount {
    fn meta(&self) -> &wire::Meta {
        &self.metadata
    }

    fn slim(&self, key: Key, _: &mut Interner) -> DecodeResult<Option<Object>> {
        Ok(Some(Object::ServiceAccount(ServiceAccount { key })))
    }
}
