//! Checks the change that `plan` is asked about, resolves it against the cluster, and answers with the plan.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{deletions::DeletionFlags, dry_run::Server, edit::EditFlags, merge};
use crate::{
    cli::{
        answer::{Answer, Asking},
        fail_on::FailOn,
        run_flags::EvictionFlags,
        runs::check_exclusions,
    },
    kubernetes::admission::priority::class_named,
    model::*,
    present,
    simulate::plan::{self, Changes, PoolEffect},
    source::{api::Api, files::manifest::Manifest},
};

/// The kinds that are kept from the manifests. Objects of other kinds, such as Secrets, are dropped, and so are never
/// sent to the exporter.
pub const KINDS: &[Kind] = &[
    Kind::DaemonSet,
    Kind::PriorityClass,
    Kind::LimitRange,
    Kind::Quota,
    Kind::RuntimeClass,
    Kind::Namespace,
    Kind::ServiceAccount,
    Kind::VolumeClaim,
    Kind::DeviceClass,
    Kind::ClaimTemplate,
    Kind::KarpenterPool,
    Kind::PoolTemplate,
];

const MAX_DAEMONSETS: usize = 50;
const MAX_OBJECTS: usize = 500;
const MAX_RESOURCES: usize = 200;

const NO_DAEMONSET: &str = "the manifests hold no DaemonSet; check the path, or pass --allow-empty if that is expected";

/// The manifests and flags of one `plan` command, in a form that can be sent to the exporter.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct PlanQuestion {
    pub(super) manifests: Vec<Manifest>,
    /// The warnings from reading the manifests. The command has already printed them on standard error.
    pub(super) warnings: Vec<String>,
    /// The namespace that was filled in for manifests that state none.
    pub(super) namespace: String,
    pub(super) daemonset: Option<String>,
    pub(super) edit: EditFlags,
    pub(super) deletions: DeletionFlags,
    pub(super) fail_on: Vec<FailOn>,
    pub(super) allow_empty: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) make_room: Option<EvictionFlags>,
}

impl PlanQuestion {
    fn daemonsets(&self) -> impl Iterator<Item = &Manifest> {
        self.manifests.iter().filter(|manifest| matches!(manifest.object, Object::DaemonSet(_)))
    }

    /// Returns the manifests' objects other than DaemonSets.
    fn policies(&self) -> impl Iterator<Item = &Object> {
        self.manifests.iter().map(|manifest| &manifest.object).filter(|object| !matches!(object, Object::DaemonSet(_)))
    }

    fn pool_templates(&self) -> impl Iterator<Item = &PoolTemplate> {
        self.policies().filter_map(|object| match object {
            Object::PoolTemplate(template) => Some(&**template),
            _ => None,
        })
    }

    /// Whether the PriorityClass is certainly in neither the cluster nor the manifests.
    fn lacks_priority_class(&self, cluster: &Cluster, name: &str) -> bool {
        let key = Key::new("", name);
        let is_planned = self.policies().any(|object| object.identity() == (Kind::PriorityClass, key.clone()));
        let is_known = name.is_empty() || class_named(&cluster.priority_classes, name).is_some();
        !is_known && !is_planned && cluster.would_have_if_it_existed(Kind::PriorityClass, &key)
    }

    /// Whether there is a DaemonSet or a pool to plan, or `--allow-empty` permits none. Deletions are not counted.
    fn has_subject(&self) -> bool {
        let has_pools =
            self.policies().any(|object| matches!(object, Object::KarpenterPool(_) | Object::PoolTemplate(_)));
        self.daemonsets().next().is_some() || self.daemonset.is_some() || has_pools || self.allow_empty
    }

    /// Makes the checks that need no cluster. The exporter repeats them, since its caller may be of another version.
    pub fn check(&self) -> Result<()> {
        for (kind, _) in self.policies().map(Object::identity) {
            ensure!(KINDS.contains(&kind), "this version of the exporter does not plan with a {kind}; upgrade it");
        }
        for template in self.pool_templates() {
            if let Err(error) = &template.spec {
                bail!("NodePoolTemplate {}: {error}", template.key);
            }
        }
        ensure!(self.has_subject() || self.deletions.are_given(), NO_DAEMONSET);
        Ok(())
    }

    /// Limits the size of a plan that the exporter takes on, since other questions wait while it is worked out. No real
    /// change comes near these limits.
    pub fn ensure_affordable(&self) -> Result<()> {
        ensure!(self.daemonsets().count() <= MAX_DAEMONSETS, "It plans at most {MAX_DAEMONSETS} DaemonSets at a time.");
        ensure!(self.manifests.len() <= MAX_OBJECTS, "It plans with at most {MAX_OBJECTS} objects at a time.");
        let mut resources = self.edit.requests.as_ref().map_or(0, Quantities::len);
        for manifest in self.daemonsets() {
            let Object::DaemonSet(daemonset) = &manifest.object else { continue };
            let containers = &daemonset.template.spec.resources.containers;
            let counts = containers
                .iter()
                .map(|container| 1 + container.resources.requests.len() + container.resources.limits.len());
            resources = resources.max(counts.sum());
        }
        ensure!(
            resources <= MAX_RESOURCES,
            "It plans a pod with at most {MAX_RESOURCES} containers, requests and limits in all."
        );
        Ok(())
    }

    /// Resolves the question against the cluster. The manifests' proposals come first, in their order, and the one from
    /// the edit flags comes last. [`Self::dry_run`] relies on that order.
    pub fn changes(&self, asking: &mut Asking) -> Result<Changes> {
        let (cluster, scope) = (asking.inputs.cluster, asking.scope);
        asking.notes.extend(self.warnings.iter().cloned());
        let planned: Vec<Key> = self.daemonsets().map(|manifest| manifest.object.identity().1).collect();
        for warning in planned.iter().filter_map(|key| scope.wrong_namespace_warning(cluster, key, &self.namespace)) {
            asking.warn(warning);
        }
        let deletions = self.deletions.resolve(asking, &planned)?;
        ensure!(self.has_subject() || !deletions.is_empty(), NO_DAEMONSET);

        let mut proposals = Vec::new();
        for manifest in self.daemonsets() {
            proposals.push(merge::proposal(manifest, applied_to(manifest, cluster, &deletions))?);
        }
        if let Some(name) = &self.daemonset {
            let daemonset = scope.daemonset(cluster, name)?;
            ensure!(
                !planned.contains(&daemonset.key),
                "the manifests hold {} too; change it there, or by flags",
                daemonset.key
            );
            if let Some(class) =
                self.edit.priority_class.as_deref().filter(|class| self.lacks_priority_class(cluster, class))
            {
                asking.warn(format!("there is no PriorityClass {class}; to try a new one, add its manifest with -f"));
            }
            proposals.push(self.edit.apply(daemonset)?.into());
        }
        let make_room = self.make_room.as_ref().map(|flags| flags.policy(false)).transpose()?;
        for warning in check_exclusions(cluster, make_room.as_ref())? {
            asking.warn(warning);
        }
        Ok(Changes { proposals, policies: self.policies().cloned().collect(), deletions, make_room })
    }

    pub async fn dry_run(&self, api: &Api, cluster: &Cluster, changes: &mut Changes) -> Result<()> {
        let server = Server { api, cluster, policies: &changes.policies };
        let mut manifests = self.daemonsets();
        for proposal in &mut changes.proposals {
            match manifests.next() {
                Some(manifest) => {
                    server.try_manifest(manifest, applied_to(manifest, cluster, &changes.deletions), proposal).await?;
                }
                None => server.try_edit(&self.edit, proposal).await?,
            }
        }
        Ok(())
    }

    pub fn answer(&self, asking: &Asking, changes: Changes) -> Result<Answer> {
        let plan = plan::plan(asking.inputs, changes);
        for PoolTemplate { key, pool, spec, .. } in self.pool_templates() {
            let applies = |effect: &PoolEffect| {
                effect.nodepool == *pool && spec.as_ref().is_ok_and(|spec| spec.applies_to(&effect.instance_type))
            };
            let known = some_of(
                plan.nodepools.iter().map(|effect| format!("{} ({})", effect.nodepool, effect.instance_type)),
                10,
            );
            ensure!(
                plan.nodepools.iter().any(applies),
                "NodePoolTemplate {key} has no scaleFromZero, and matches none of: {known}"
            );
        }
        let failing = FailOn::harms(&self.fail_on);
        let json = present::json::plan(&plan, &failing, &asking.target);
        asking.answer(plan.has_any(&failing), &json, |doc| present::plan::write(doc, &plan, &failing))
    }
}

/// Returns the DaemonSet that the manifest updates. It is `None` if the manifest creates one, also in place of a
/// DaemonSet that is being deleted or that the plan deletes.
fn applied_to<'a>(manifest: &Manifest, cluster: &'a Cluster, deletions: &[Key]) -> Option<&'a DaemonSet> {
    let (_, key) = manifest.object.identity();
    cluster.daemonsets.get(&key).filter(|live| !live.deleting && !deletions.contains(&key))
}
