//! Applies a change that is given by flags, such as `--requests`, instead of by a manifest.

use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{cli::values, model::*};

#[derive(Args, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
#[group(id = "edit", requires = "daemonset")]
pub struct EditFlags {
    /// New requests for a container, such as cpu=500m,memory=1Gi
    #[arg(long, value_parser = values::requests)]
    pub requests: Option<Quantities>,
    /// The container that --requests is for, if there are several
    #[arg(short, long, value_name = "NAME", requires = "requests")]
    container: Option<String>,
    /// A new priority class. To try one that does not exist yet, add its manifest with -f
    #[arg(long, value_name = "NAME")]
    pub priority_class: Option<String>,
}

impl EditFlags {
    /// Returns the name of the container that `--requests` is for: that of `--container`, or the only app container.
    fn container_of<'a>(&'a self, ds: &'a DaemonSet) -> Result<&'a str> {
        let (spec, key) = (&ds.template.spec.resources, &ds.key);
        let names = || all_of(spec.containers.iter().map(|container| &container.name));
        let apps: Vec<_> = spec.containers.iter().filter(|container| container.role == Role::App).collect();
        match (&self.container, &apps[..]) {
            (Some(name), _) if spec.container(name).is_some() => Ok(name),
            (Some(name), _) => bail!("{key} has no container {name:?}; it has: {}", names()),
            (None, [only]) => Ok(&only.name),
            (None, _) => bail!("{key} has several containers; choose one with --container: {}", names()),
        }
    }

    pub fn apply(&self, ds: &DaemonSet) -> Result<DaemonSet> {
        let mut template = Template::clone(&ds.template);
        if let Some(requests) = &self.requests
            && let Some(container) = template.spec.resources.container_mut(self.container_of(ds)?)
        {
            container.resources.requests.extend(requests.clone());
        }
        if let Some(class) = self.priority_class.as_deref().filter(|class| **class != *template.spec.priority_class) {
            template.spec.priority_class = class.into();
            template.spec.priority = None;
            template.spec.preemption_policy = None;
        }
        if template != *ds.template {
            // The digest cannot be recomputed, since we keep only part of the template. Any different value makes the
            // change count as a new revision.
            template.digest = format!("{} edited", template.digest).into();
            template.fields_digest = Text::default();
            if let Some(fields) = template.fields.parse() {
                let mut json = json!({"spec": {"template": fields}});
                self.apply_to_json(ds, &mut json)?;
                template.fields = Fields::of(&json["spec"]["template"]);
            }
        }
        Ok(DaemonSet { template: Arc::new(template), ..ds.clone() })
    }

    /// Makes the same change as [`Self::apply`] to the DaemonSet's JSON, which a dry run sends to the API server.
    pub fn apply_to_json(&self, ds: &DaemonSet, json: &mut Value) -> Result<()> {
        let Some(spec) = json["spec"]["template"]["spec"].as_object_mut() else { return Ok(()) };
        if let Some(class) = &self.priority_class {
            spec.retain(|field, _| field != "priority" && field != "preemptionPolicy");
            spec.insert("priorityClassName".into(), class.clone().into());
        }
        for (resource, amount) in self.requests.iter().flatten() {
            let name = self.container_of(ds)?;
            let lists = spec.iter_mut().filter(|(field, _)| matches!(&***field, "containers" | "initContainers"));
            let containers = lists.filter_map(|(_, list)| list.as_array_mut()).flatten();
            for container in containers.filter(|container| container["name"] == name) {
                container["resources"]["requests"][&**resource] = amount.to_string().into();
            }
        }
        Ok(())
    }
}
