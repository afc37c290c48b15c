//! Manifests as people have them: files, folders and pipes, of YAML or JSON, with other kinds mixed in.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use serde_json::{Value, json};

use super::{
    input::{Input, MIB, STANDARD_INPUT},
    strict, validate, yaml,
};
use crate::{
    model::*,
    source::{Endpoint, decode::Decoder},
};

const LARGEST: u64 = 64 * MIB;

pub struct Manifest {
    pub object: Object,
    /// Ready to be sent to the API server.
    pub json: Value,
}

#[derive(Default)]
pub struct Manifests {
    /// In the order of the input. Of two with the same name, the later one counts.
    pub items: Vec<Manifest>,
    pub warnings: Vec<String>,
}

pub struct Reading<'a> {
    /// Others are passed over.
    pub kinds: &'a [Kind],
    /// For objects that state none.
    pub namespace: &'a str,
}

impl Reading<'_> {
    pub fn read(&self, paths: &[PathBuf]) -> Result<Manifests> {
        let mut manifests = Manifests::default();
        for path in paths {
            let in_folder = path.is_dir();
            let mut files = Vec::new();
            collect_files(path, 0, &mut files).map_err(|error| anyhow!("cannot read {} ({error})", path.display()))?;
            if files.is_empty() {
                bail!("{} holds no .yaml, .yml or .json file", path.display());
            }
            for file in files {
                let mut input = Input::open(&file)?;
                let mut warnings = Vec::new();
                let read = self.read_one(&mut input, in_folder, &mut manifests.items, &mut warnings);
                read.map_err(|error| anyhow!("{}: {error}", input.name))?;
                manifests.warnings.extend(warnings.into_iter().map(|warning| format!("{}: {warning}", input.name)));
            }
        }
        Ok(manifests)
    }

    fn read_one(
        &self,
        input: &mut Input,
        in_folder: bool,
        items: &mut Vec<Manifest>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let text = input.text(LARGEST, "a manifest")?;
        if text.is_empty() && input.name == STANDARD_INPUT {
            bail!("it is empty; check the command that should have written to it");
        }
        let as_json: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(&text).into_iter().collect();
        let mut pending = match as_json {
            Ok(documents) => documents,
            Err(error) => yaml::documents(&text, warnings).map_err(|not_yaml| match text.trim_start().get(..2) {
                Some("{\"" | "{\n" | "{\r") => anyhow!("not valid JSON: {error}"),
                _ => not_yaml,
            })?,
        };
        pending.reverse();
        while let Some(mut document) = pending.pop() {
            let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
            if let Some(list) =
                if is_list { document.get_mut("items") } else { Some(&mut document) }.and_then(Value::as_array_mut)
            {
                let mut list = std::mem::take(list);
                // The items of a typed list do not repeat their kind.
                let kind = document["kind"]
                    .as_str()
                    .and_then(|kind| kind.strip_suffix("List"))
                    .filter(|kind| !kind.is_empty());
                for item in list.iter_mut().filter(|item| item.is_object() && kind.is_some() && item["kind"].is_null())
                {
                    (item["kind"], item["apiVersion"]) = (json!(kind), document["apiVersion"].clone());
                }
                pending.extend(list.into_iter().rev());
            } else if let Some(manifest) = self.manifest(document, in_folder, warnings)? {
                let (kind, key) = manifest.object.identity();
                if let Some(earlier) = items.iter().position(|item| item.object.identity() == (kind, key.clone())) {
                    warnings.push(format!("{kind} {key} is given more than once; the last one counts"));
                    items.remove(earlier);
                }
                items.push(manifest);
            }
        }
        Ok(())
    }

    fn manifest(&self, mut json: Value, in_folder: bool, warnings: &mut Vec<String>) -> Result<Option<Manifest>> {
        let text = |field: &str| json[field].as_str().unwrap_or_default().to_owned();
        let (api_version, kind_name) = (text("apiVersion"), text("kind"));
        let Some(kind) = Endpoint::recognise(&api_version, &kind_name).filter(|kind| self.kinds.contains(kind)) else {
            // Passing over a slip would report that nothing is wrong with a DaemonSet that we never looked at.
            let meant = closest(&kind_name, self.kinds.iter().map(|kind| kind.name()))
                .and_then(|name| Endpoint::recognise("", name));
            match meant.map(|kind| (kind, Endpoint::of(kind).api_version())) {
                Some((kind, right)) if !api_version.contains('.') || api_version == right => {
                    bail!(
                        "kind {kind_name:?} of {api_version:?} does not exist; write kind: {kind} and apiVersion: \
                         {right}"
                    )
                }
                Some(_) => {
                    warnings.push(format!("{kind_name} of {api_version} is not Kubernetes' own, so it is passed over"))
                }
                // Helm announces a chart from a registry before it prints it.
                None if json["Pulled"].is_string() => {}
                // A folder may also hold values files and the like.
                None if kind_name.is_empty() && (!in_folder || !json["spec"].is_null()) && !json.is_null() => {
                    bail!(
                        "a document has no kind, so it is no Kubernetes object; check the \"---\" lines and the \
                         indentation"
                    )
                }
                None => {}
            }
            return Ok(None);
        };
        drop_nulls(&mut json);
        let Some(name) = json["metadata"]["name"].as_str().map(String::from) else {
            bail!("a {kind} has no metadata.name, or one that is not a string");
        };
        let about = |text: &dyn std::fmt::Display| format!("{kind} {name}: {text}");
        if !matches!(kind, Kind::DaemonSet | Kind::LimitRange | Kind::Quota) {
            json["metadata"].as_object_mut().and_then(|metadata| metadata.remove("namespace"));
        } else if json["metadata"].get("namespace").is_none_or(|namespace| namespace == "") {
            json["metadata"]["namespace"] = self.namespace.into();
        }
        let current = Endpoint::of(kind).api_version();
        if kind == Kind::DaemonSet && api_version != current && json["spec"].is_object() {
            warnings.push(about(&upgrade(&mut json["spec"], &api_version)));
        }
        json["apiVersion"] = current.into();
        warnings.extend(
            strict::check(kind, &json).map_err(|error| anyhow!(about(&error)))?.iter().map(|warning| about(warning)),
        );
        if kind == Kind::DaemonSet {
            warnings.extend(
                validate::daemonset(&json["spec"])
                    .map_err(|error| anyhow!(about(&error)))?
                    .map(|warning| about(&warning)),
            );
        }
        match Decoder::default().decode(kind, json.to_string().as_bytes()) {
            Change::Put(Object::Unreadable(unreadable)) => bail!(about(&unreadable.error)),
            Change::Put(object) => Ok(Some(Manifest { object, json })),
            Change::Remove(..) => Ok(None),
        }
    }
}

fn collect_files(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default().to_lowercase();
        files.extend((depth == 0 || matches!(&*extension, "yaml" | "yml" | "json")).then(|| path.into()));
        return Ok(());
    }
    if depth > 20 {
        return Err(std::io::Error::other("folders are nested more than 20 deep"));
    }
    let mut entries: Vec<PathBuf> = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    entries.retain(|entry| !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    entries.iter().try_for_each(|entry| collect_files(entry, depth + 1, files))
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// Applies the defaults of a DaemonSet API that no cluster serves any more, and returns the warning.
fn upgrade(spec: &mut Value, api_version: &str) -> String {
    let mut warning = format!("apiVersion {api_version:?} is not served any more; write apps/v1 before applying");
    spec.as_object_mut().and_then(|spec| spec.remove("templateGeneration"));
    if spec["selector"].is_null() {
        spec["selector"] = json!({"matchLabels": spec["template"]["metadata"]["labels"]});
    }
    let settable = spec.get("updateStrategy").is_none_or(Value::is_object);
    if api_version == "extensions/v1beta1" && settable && spec["updateStrategy"]["type"].is_null() {
        spec["updateStrategy"]["type"] = "OnDelete".into();
        warning += ". Its default update strategy, OnDelete, is assumed";
    }
    warning
}
