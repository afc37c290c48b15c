//! Snapshots: what `kubectl get -o json` or `-o yaml` prints, or our own, which is such a list with a header.

use std::{cell::Cell, collections::BTreeSet, io::Write, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, IgnoredAny, MapAccess, Visitor},
};

use super::{
    input::{Input, MIB},
    json::{Piece, Splitter},
    yaml,
};
use crate::{
    model::*,
    source::{
        decode::{Decoder, Encoded},
        endpoint::Endpoint,
        loaded::Loaded,
    },
};

const FORMAT: u32 = 1;
const LARGEST_YAML: u64 = 128 * MIB;
const HOW_TO_TAKE: &str = "daemonset-exporter snapshot --file cluster.json.gz, or kubectl get nodes,pods,daemonsets,\
controllerrevisions,priorityclasses,runtimeclasses,limitranges,resourcequotas,poddisruptionbudgets,namespaces \
-A -o json --show-managed-fields";

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    format: u32,
    captured_at: Time,
    server_minor: Option<u32>,
    /// The kinds that were read, including those of which there was no object.
    kinds: Vec<String>,
    demo: bool,
}

impl Header {
    pub fn new(captured_at: Time, server_minor: Option<u32>, kinds: &[Kind], demo: bool) -> Header {
        Header { format: FORMAT, captured_at, server_minor, kinds: kinds.iter().map(Kind::to_string).collect(), demo }
    }
}

pub struct Writer<W: Write> {
    out: W,
    decoder: Decoder,
    separator: &'static str,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> Result<Self> {
        out.write_all(br#"{"apiVersion":"v1","kind":"List","items":["#)?;
        Ok(Writer { out, decoder: Decoder::default(), separator: "\n" })
    }

    pub fn add<'a>(&mut self, kind: Kind, object: impl Into<Encoded<'a>>) -> Result<()> {
        if let Some(redacted) = self.decoder.redact(kind, object.into()) {
            self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
            self.out.write_all(&redacted)?;
        }
        Ok(())
    }

    /// The latest moment that the objects so far tell of.
    pub fn latest(&self) -> Time {
        self.decoder.latest
    }

    /// The header comes last, since only then is it known what could be read.
    pub fn finish(mut self, header: &Header) -> Result<W> {
        writeln!(self.out, "\n],\"daemonsetExporter\":{}}}", serde_json::to_string(header)?)?;
        Ok(self.out)
    }
}

/// What the files said about themselves.
#[derive(Default)]
pub struct Contents {
    pub kinds: BTreeSet<Kind>,
    pub captured_at: Option<Time>,
    pub server_minor: Option<u32>,
    pub demo: bool,
    pub notes: Vec<String>,
    /// A DaemonSet in it does not say that it has no pods.
    expects_pods: bool,
}

/// Hands every object of a known kind to `each`.
pub fn read(paths: &[PathBuf], each: &mut dyn FnMut(Kind, &[u8]) -> Result<()>) -> Result<Contents> {
    let mut contents = Contents::default();
    for path in paths {
        let mut input = Input::open(path)?;
        read_one(&mut input, &mut contents, each).map_err(|error| match error.downcast_ref::<std::io::Error>() {
            Some(closed) if closed.kind() == std::io::ErrorKind::BrokenPipe => error,
            _ => anyhow!("{}: {error}", input.name),
        })?;
    }
    // kubectl prints a cluster without pods just as it does one whose pods were not asked for.
    let is_broad = contents.kinds.contains(&Kind::PriorityClass) && contents.kinds.contains(&Kind::Namespace);
    if is_broad && !contents.expects_pods && contents.kinds.insert(Kind::Pod) {
        let note = format!(
            "the snapshot has no pods, so every node counts as empty; if it should have some, use: {HOW_TO_TAKE}"
        );
        contents.notes.push(note);
    }
    let lacking = |wanted: fn(Kind) -> bool| {
        all_of(
            Kind::ALL
                .iter()
                .filter(|kind| wanted(**kind) && !contents.kinds.contains(kind))
                .map(|kind| Endpoint::of(*kind).plural),
        )
    };
    let (essential, other) = (lacking(|kind| kind <= Kind::Pod), lacking(|kind| kind <= Kind::DisruptionBudget));
    if !essential.is_empty() {
        bail!("the snapshot has no {}; make a whole one with: {HOW_TO_TAKE}", essential.replace(", ", " or "));
    }
    contents
        .notes
        .extend((!other.is_empty()).then(|| format!("the snapshot has no {other}; taking the cluster to have none")));
    Ok(contents)
}

pub fn load(paths: &[PathBuf], progress: &dyn Fn(Kind, usize)) -> Result<Loaded> {
    let (mut store, mut decoder, mut objects) = (Store::default(), Decoder::default(), 0);
    let mut contents = read(paths, &mut |kind, json| {
        store.apply(decoder.decode(kind, json));
        objects += 1;
        if objects % 1000 == 0 {
            progress(kind, objects);
        }
        Ok(())
    })?;
    let mut cluster = store.into_cluster();
    cluster.server_minor = contents.server_minor;
    let namespaces: HashSet<_> = cluster.pods().map(|pod| &pod.key.namespace).collect();
    if let Some(only) = namespaces.iter().next().filter(|_| namespaces.len() == 1 && contents.captured_at.is_none()) {
        contents.notes.push(format!(
            "all of the snapshot's pods are in the namespace {only}; if it was taken without -A, nodes look emptier \
             than they are"
        ));
    }
    Ok(Loaded {
        cluster,
        now: contents.captured_at.unwrap_or(decoder.latest),
        demo: contents.demo,
        notes: contents.notes,
    })
}

fn read_one(input: &mut Input, contents: &mut Contents, each: &mut dyn FnMut(Kind, &[u8]) -> Result<()>) -> Result<()> {
    let mut warnings = Vec::new();
    let mut take = |piece: Piece| match piece {
        Piece::Item { json, list } => {
            // The items of a typed list, as the API server sends it, do not repeat their kind.
            let of_list =
                || type_of(list).and_then(|(version, kind)| Some((version, kind.strip_suffix("List")?.into())));
            let Some((api_version, kind)) = type_of(json).or_else(of_list).filter(|(_, kind)| !kind.is_empty()) else {
                bail!("it holds something that is not a Kubernetes object; make a snapshot with: {HOW_TO_TAKE}");
            };
            Endpoint::recognise(&api_version, &kind).map_or(Ok(()), |kind| {
                contents.kinds.insert(kind);
                contents.expects_pods |= kind == Kind::DaemonSet && !says_it_has_no_pods(json);
                each(kind, json)
            })
        }
        Piece::List(fields) => note_list(fields, contents),
    };
    if input.looks_like_json()? {
        return Splitter::new(&mut input.reader).split(&mut take);
    }
    let text = input.text(LARGEST_YAML, "a YAML snapshot; use -o json")?;
    for document in yaml::documents(&text, &mut warnings)? {
        // kubectl writes `kind: List` after the items, and YAML that is cut short is often still valid.
        if document["items"].is_array() && document["kind"].is_null() {
            bail!("the list is cut short; take or copy the snapshot again");
        }
        if !document.is_object() && !document.is_array() {
            bail!("it holds no Kubernetes objects; make a snapshot with: {HOW_TO_TAKE}");
        }
        match &document["items"] {
            serde_json::Value::Array(items) if document["kind"] != "List" => {
                let list =
                    serde_json::json!({"apiVersion": document["apiVersion"], "kind": document["kind"]}).to_string();
                items.iter().try_for_each(|item| {
                    take(Piece::Item { json: item.to_string().as_bytes(), list: list.as_bytes() })
                })?;
            }
            _ => Splitter::new(document.to_string().as_bytes()).split(&mut take)?,
        }
    }
    contents.notes.extend(warnings.into_iter().map(|warning| format!("{}: {warning}", input.name)));
    Ok(())
}

fn says_it_has_no_pods(daemonset: &[u8]) -> bool {
    serde_json::from_slice(daemonset).is_ok_and(|it: serde_json::Value| it["status"]["currentNumberScheduled"] == 0)
}

fn note_list(fields: &[u8], contents: &mut Contents) -> Result<()> {
    let list: serde_json::Value = serde_json::from_slice(fields).context("not valid JSON")?;
    if list["metadata"]["continue"].as_str().is_some_and(|token| !token.is_empty()) {
        bail!("it is only the first page of a list; make a whole snapshot with: {HOW_TO_TAKE}");
    }
    let typed = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    contents.kinds.extend(typed.and_then(|kind| Endpoint::recognise(list["apiVersion"].as_str()?, kind)));
    let Some(header) = list.get("daemonsetExporter") else { return Ok(()) };
    if header["format"].as_u64().is_some_and(|format| format > FORMAT.into()) {
        bail!(
            "it is in snapshot format {}, and this release reads up to {FORMAT}; upgrade daemonset-exporter",
            header["format"]
        );
    }
    let header = serde_path_to_error::deserialize::<_, Header>(header)
        .map_err(|error| anyhow!("its daemonsetExporter header is damaged: {error}"))?;
    contents.kinds.extend(header.kinds.iter().filter_map(|kind| Endpoint::recognise("", kind)));
    contents.captured_at = contents.captured_at.max(Some(header.captured_at));
    contents.server_minor = contents.server_minor.max(header.server_minor);
    contents.demo |= header.demo;
    Ok(())
}

/// `apiVersion` and `kind`. They usually come first, so this stops as soon as it has both.
fn type_of(json: &[u8]) -> Option<(String, String)> {
    struct Peek<'a>(&'a Cell<Option<(String, String)>>);
    impl<'de> Visitor<'de> for Peek<'_> {
        type Value = ();

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
            let (mut api_version, mut kind) = (None, None);
            while (api_version.is_none() || kind.is_none())
                && let Some(key) = map.next_key::<String>()?
            {
                match &*key {
                    "apiVersion" => api_version = Some(map.next_value()?),
                    "kind" => kind = Some(map.next_value()?),
                    _ => drop(map.next_value::<IgnoredAny>()?),
                }
            }
            self.0.set(kind.map(|kind| (api_version.unwrap_or_default(), kind)));
            Err(de::Error::custom(""))
        }
    }
    let found = Cell::new(None);
    serde_json::Deserializer::from_slice(json).deserialize_map(Peek(&found)).ok();
    found.take()
}
