//! Reads manifests from files, folders and pipes, in YAML or JSON, and skips the kinds that were not asked for.
//!
//! A document stays text until its kind is known, so a skipped one costs little memory.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, value::RawValue};

pub use super::manifest_object::Manifest;
use super::{
    document::{TopLevel, count_values, documents, elements, is_null},
    input::{Input, MIB, STANDARD_INPUT},
    json::MAX_DEPTH,
    yaml,
};
use crate::{
    model::*,
    source::{endpoint::Endpoint, shorten::shorten},
};

const MAX_FILE_BYTES: u64 = 64 * MIB;
/// The limit on fields and list entries, summed over all the objects that we keep. A DaemonSet has a few hundred.
const MAX_VALUES: usize = 1_000_000;

/// How many of the skipped objects are named in [`Manifests::passed_over`].
const MAX_SKIPPED_NAMES: usize = 20;

pub struct Manifests {
    /// The objects in the order of the input. If two have the same kind, namespace and name, only the later one is
    /// kept.
    pub items: Vec<Manifest>,
    pub warnings: Vec<String>,
    /// The names of the first few skipped objects, such as "ConfigMap agent", and the total number skipped.
    pub passed_over: (Vec<String>, usize),
    /// The ConfigMaps and Secrets in the input. Only [`Reading::read_with_configuration`] fills this.
    pub configuration: Vec<Value>,
}

/// The options for reading manifests.
pub struct Reading<'a> {
    /// The kinds to keep. Objects of other kinds are skipped.
    pub kinds: &'a [Kind],
    /// The default namespace, for objects that state none.
    pub namespace: &'a str,
}

impl Reading<'_> {
    pub fn read(&self, paths: &[PathBuf]) -> Result<Manifests> {
        self.read_into(Found::default(), paths)
    }

    pub fn read_with_configuration(&self, paths: &[PathBuf]) -> Result<Manifests> {
        self.read_into(Found { configuration: Some(Vec::new()), ..Found::default() }, paths)
    }

    fn read_into(&self, mut found: Found, paths: &[PathBuf]) -> Result<Manifests> {
        let mut warnings = Vec::new();
        for path in paths {
            let mut files = Vec::new();
            collect_files(path, 0, &mut files).map_err(|error| anyhow!("cannot read {} ({error})", path.display()))?;
            if files.is_empty() {
                bail!("{} holds no .yaml, .yml or .json file", path.display());
            }
            for file in files {
                let mut input = Input::open(&file)?;
                let mut reader =
                    FileReader { reading: self, in_folder: path.is_dir(), found: &mut found, warnings: vec![] };
                let read = reader.read(&mut input);
                let located = |message: &str| format!("{}: {}", input.name, shorten(message));
                read.map_err(|error| anyhow!(located(&error.to_string())))?;
                warnings.extend(reader.warnings.iter().map(|warning| located(warning)));
            }
        }
        let (items, configuration) =
            (found.items.into_iter().flatten().collect(), found.configuration.unwrap_or_default());
        Ok(Manifests { items, warnings, passed_over: found.passed_over, configuration })
    }
}

#[derive(Default)]
struct Found {
    /// An entry becomes `None` when a later object with the same identity replaces it.
    items: Vec<Option<Manifest>>,
    positions: HashMap<(Kind, Key), usize>,
    values: usize,
    passed_over: (Vec<String>, usize),
    configuration: Option<Vec<Value>>,
}

#[derive(Clone)]
struct TypeMeta {
    api_version: String,
    kind: String,
}

struct FileReader<'a> {
    reading: &'a Reading<'a>,
    in_folder: bool,
    found: &'a mut Found,
    warnings: Vec<String>,
}

impl FileReader<'_> {
    fn read(&mut self, input: &mut Input) -> Result<()> {
        let mut text = input.text(MAX_FILE_BYTES, "a manifest")?;
        if text.is_empty() && input.name == STANDARD_INPUT {
            bail!("it is empty; check the command that should have written to it");
        }
        let not_json = documents(&text).find_map(Result::err);
        if let Some(not_json) = not_json {
            let converted = yaml::to_json(&text).map_err(|not_yaml| match text.trim_start().get(..2) {
                Some("{\"" | "{\n" | "{\r") => anyhow!("not valid JSON: {not_json}"),
                _ => not_yaml,
            })?;
            if let Some(repeated) = converted.repeated_key {
                self.warnings.push(repeated.warning());
            }
            text = converted.json;
        }
        for document in documents(&text) {
            self.take(document?, None, 0)?;
        }
        Ok(())
    }

    /// Reads one document, which may be an object, a list or an array. The items of a typed list such as a
    /// `DaemonSetList` do not state their kind, so the list passes it down as `implied`.
    fn take(&mut self, document: &RawValue, implied: Option<&TypeMeta>, depth: usize) -> Result<()> {
        ensure!(depth <= MAX_DEPTH, "lists are nested more than {MAX_DEPTH} levels deep");
        if let Some(items) = elements(document) {
            return self.take_all(items, None, depth);
        }
        let fields = TopLevel::of(document);
        let stated;
        let type_meta = match implied {
            Some(implied) if fields.get("kind").is_none() && document.get().starts_with('{') => implied,
            _ => {
                // A list's type is copied into each of its items, so its length is limited. No real name is that long.
                let text = |field| shorten(&fields.text(field));
                stated = TypeMeta { api_version: text("apiVersion"), kind: text("kind") };
                &stated
            }
        };
        if let Some(kind) = type_meta.kind.strip_suffix("List")
            && let Some(items) = fields.get("items").and_then(elements)
        {
            let implied = TypeMeta { kind: kind.into(), ..type_meta.clone() };
            let implied = if implied.kind.is_empty() { None } else { Some(&implied) };
            return self.take_all(items, implied, depth);
        }
        if type_meta.api_version == "v1" && matches!(&*type_meta.kind, "ConfigMap" | "Secret") {
            self.keep_configuration(&type_meta.kind, document)?;
        }
        match Endpoint::recognise(&type_meta.api_version, &type_meta.kind) {
            Some(kind) if self.reading.kinds.contains(&kind) => self.keep(kind, &type_meta.api_version, document),
            _ => self.pass_over(type_meta, &fields),
        }
    }

    fn take_all(&mut self, items: Vec<&RawValue>, implied: Option<&TypeMeta>, depth: usize) -> Result<()> {
        for item in items.into_iter().filter(|item| !is_null(item)) {
            self.take(item, implied, depth + 1)?;
        }
        Ok(())
    }

    fn parse(&mut self, kind: &str, document: &RawValue) -> Result<Value> {
        self.found.values += count_values(document);
        ensure!(
            self.found.values <= MAX_VALUES,
            "the objects that we read have more than {MAX_VALUES} fields and list entries in all, which is the limit; \
             give fewer at a time"
        );
        let mut json: Value = serde_json::from_str(document.get()).map_err(|error| anyhow!("a {kind}: {error}"))?;
        json["kind"] = kind.into();
        Ok(json)
    }

    fn keep_configuration(&mut self, kind: &str, document: &RawValue) -> Result<()> {
        if self.found.configuration.is_some() {
            let json = self.parse(kind, document)?;
            if non_upgrade_hook(&json).is_none() {
                self.found.configuration.get_or_insert_default().push(json);
            }
        }
        Ok(())
    }

    fn keep(&mut self, kind: Kind, api_version: &str, document: &RawValue) -> Result<()> {
        let mut json = self.parse(kind.name(), document)?;
        let found = &mut *self.found;
        json["apiVersion"] = api_version.into();
        if let Some(hook) = non_upgrade_hook(&json) {
            let name = json["metadata"]["name"].as_str().unwrap_or_default();
            self.warnings
                .push(format!("{kind} {name} is a Helm hook for {hook}, which no upgrade runs, so it is passed over"));
            return Ok(());
        }
        let Some(manifest) = Manifest::new(kind, json, self.reading.namespace, &mut self.warnings)? else {
            return Ok(());
        };
        let (_, key) = manifest.object.identity();
        if let Some(earlier) = found.positions.insert((kind, key.clone()), found.items.len()) {
            self.warnings.push(format!("{kind} {key} is given more than once; the last one counts"));
            found.items[earlier] = None;
        }
        found.items.push(Some(manifest));
        Ok(())
    }

    /// Records an object that we skip, but fails if its kind or `apiVersion` looks mistyped. Skipping a mistyped
    /// DaemonSet would report that nothing is wrong with an object that we never looked at.
    fn pass_over(&mut self, TypeMeta { api_version, kind: name }: &TypeMeta, fields: &TopLevel) -> Result<()> {
        let meant = closest(name, self.reading.kinds.iter().map(|kind| kind.name()));
        if let Some(kind) = meant.and_then(|meant| Endpoint::recognise("", meant)) {
            let right = Endpoint::of(kind).api_version();
            if !api_version.contains('.') || *api_version == right {
                bail!("kind {name:?} of {api_version:?} does not exist; write kind: {kind} and apiVersion: {right}");
            }
            self.warnings.push(format!("{name} of {api_version} is not Kubernetes' own, so it is passed over"));
            return Ok(());
        }
        // Two documents without a kind are harmless: the `Pulled:` notice that Helm prints before a chart from a
        // registry, and a values file in a folder of manifests.
        let is_expected = fields.get("Pulled").is_some() || self.in_folder && fields.get("spec").is_none();
        if name.is_empty() && !is_expected {
            bail!("a document has no kind, so it is no Kubernetes object; check the \"---\" lines and the indentation");
        }
        let (first_few, all) = &mut self.found.passed_over;
        if !name.is_empty() {
            *all += 1;
            if first_few.len() < MAX_SKIPPED_NAMES {
                let object = fields.get("metadata").map(|metadata| TopLevel::of(metadata).text("name"));
                first_few.push(shorten(&format!("{name} {}", object.unwrap_or_default())));
            }
        }
        Ok(())
    }
}

/// Returns the object's Helm hook annotation if it runs only for a deletion, a rollback or a test. `helm template`
/// renders such hooks too, although no upgrade applies them.
fn non_upgrade_hook(object: &Value) -> Option<&str> {
    let hook = object["metadata"]["annotations"]["helm.sh/hook"].as_str()?;
    let is_other = |event: &str| {
        let event = event.trim().to_lowercase();
        matches!(&*event, "pre-delete" | "post-delete" | "pre-rollback" | "post-rollback" | "test" | "test-success")
    };
    hook.split(',').all(is_other).then_some(hook)
}

fn collect_files(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.is_dir() {
        let extension = path.extension().and_then(|extension| extension.to_str()).unwrap_or_default().to_lowercase();
        if depth == 0 || matches!(&*extension, "yaml" | "yml" | "json") {
            files.push(path.into());
        }
        return Ok(());
    }
    if depth > 20 {
        return Err(std::io::Error::other("folders are nested more than 20 deep"));
    }
    let mut entries: Vec<PathBuf> = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    entries.retain(|entry| !entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    entries.sort();
    for entry in entries {
        collect_files(&entry, depth + 1, files)?;
    }
    Ok(())
}
