//! Reads snapshots: the output of `kubectl get -o json` or `-o yaml`, or our own format, which adds a header to such a
//! list.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

pub use super::snapshot_writer::{Header, Writer};
use super::{
    document::{TopLevel, documents, elements, type_of},
    dump,
    input::{Input, MIB},
    json::{Piece, Splitter},
    missing,
    snapshot_writer::FORMAT,
    yaml,
};
use crate::{
    model::*,
    source::{decode::Decoder, endpoint::Endpoint, loaded::Loaded, shorten::shorten},
};

/// A snapshot that lacks one of these kinds is rejected.
const ESSENTIAL: &[Kind] = &[Kind::Node, Kind::Pod];
/// A snapshot that lacks one of these kinds gets a note, since it was probably taken without asking for the kind.
const EXPECTED: &[Kind] = &[
    Kind::DaemonSet,
    Kind::Revision,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::LimitRange,
    Kind::Quota,
    Kind::DisruptionBudget,
];
const LARGEST_YAML: u64 = 128 * MIB;
const HOW_TO_TAKE: &str = "daemonset-exporter snapshot --file cluster.json.gz, or kubectl get nodes,pods,daemonsets,\
controllerrevisions,priorityclasses,runtimeclasses,limitranges,resourcequotas,poddisruptionbudgets,namespaces,\
events,serviceaccounts,persistentvolumeclaims,persistentvolumes,storageclasses \
-A -o json --show-managed-fields";

#[derive(Debug, thiserror::Error)]
#[error("it holds something that is not a Kubernetes object; make a snapshot with: {HOW_TO_TAKE}")]
struct NotKubernetes;

/// What we learn about a snapshot from its headers and lists, apart from the objects themselves.
#[derive(Default)]
pub struct Contents {
    pub kinds: BTreeSet<Kind>,
    pub captured_at: Option<Time>,
    pub server_minor: Option<u32>,
    pub demo: bool,
    pub notes: Vec<String>,
    /// Whether some DaemonSet in the snapshot may have pods, because its `currentNumberScheduled` is not 0.
    expects_pods: bool,
    /// How many namespaces a `kubectl cluster-info dump` covers. We count its lists of ReplicationControllers, since it
    /// prints one for each namespace, and no other source has them.
    dumped_namespaces: usize,
    /// Whether the header of one of our own snapshots says that DaemonSets were listed. If so, having none is no error.
    has_all_daemonsets: bool,
}

/// Hands every object of a known kind to `each`.
pub fn read(paths: &[PathBuf], each: &mut dyn FnMut(Kind, &[u8]) -> Result<()>) -> Result<Contents> {
    let mut contents = Contents::default();
    let (mut files, mut passed_over) = (Vec::new(), Vec::new());
    for path in paths {
        files.extend(dump::files_of(path)?);
    }
    for path in &files {
        let mut input = Input::open(path)?;
        let read = read_one(&mut input, &mut contents, each);
        // Support bundles keep other files, such as version.json, beside the objects.
        if read.as_ref().is_err_and(|error| error.is::<NotKubernetes>()) && !paths.contains(path) {
            passed_over.push(input.name);
            continue;
        }
        read.map_err(|error| match error.downcast_ref::<std::io::Error>() {
            Some(closed) if closed.kind() == std::io::ErrorKind::BrokenPipe => error,
            _ => anyhow!("{}: {}", input.name, shorten(&error.to_string())),
        })?;
    }
    match &passed_over[..] {
        [] => {}
        [only] => contents.notes.push(format!("{only} is passed over, since it holds no Kubernetes objects")),
        [first, ..] => contents.notes.push(format!(
            "{} files are passed over, since they hold no Kubernetes objects; the first is {first}",
            passed_over.len()
        )),
    }
    // kubectl's output is the same whether a cluster has no pods or they were not asked for. If the snapshot has
    // PriorityClasses and Namespaces, and no DaemonSet expects pods, we assume that the cluster has none.
    let is_broad = contents.kinds.contains(&Kind::PriorityClass) && contents.kinds.contains(&Kind::Namespace);
    if is_broad && !contents.expects_pods && contents.kinds.insert(Kind::Pod) {
        let note = format!(
            "the snapshot has no pods, so every node counts as empty; if it should have some, use: {HOW_TO_TAKE}"
        );
        contents.notes.push(note);
    }
    let lacking = |wanted: &[Kind]| -> Vec<_> {
        wanted.iter().filter(|kind| !contents.kinds.contains(kind)).map(|kind| Endpoint::of(*kind).plural).collect()
    };
    let (essential, expected) = (lacking(ESSENTIAL), lacking(EXPECTED));
    if !essential.is_empty() {
        bail!("the snapshot has no {}; make a whole one with: {HOW_TO_TAKE}", essential.join(" or "));
    }
    if !expected.is_empty() {
        contents.notes.push(format!(
            "the snapshot has no {}; if the cluster has some, their effect is not seen",
            all_of(expected)
        ));
    }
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
    cluster.unread_kinds = Kind::all_but(&contents.kinds);
    let namespaces: HashSet<_> = cluster.pods().map(|pod| &pod.key.namespace).collect();
    if namespaces.len() == 1
        && contents.captured_at.is_none()
        && let Some(only) = namespaces.iter().next()
    {
        contents.notes.push(format!(
            "all of the snapshot's pods are in the namespace {only}; if it was taken without -A, nodes look emptier \
             than they are"
        ));
    }
    if (1..=2).contains(&contents.dumped_namespaces) && namespaces.len() > 1 {
        let note = "the dump covers two namespaces; if it was taken without --all-namespaces, nodes look emptier than they are";
        contents.notes.push(note.into());
    }
    check_references(&cluster, &mut contents)?;
    Ok(Loaded {
        cluster,
        now: contents.captured_at.unwrap_or(decoder.latest),
        demo: contents.demo,
        notes: contents.notes,
    })
}

/// Checks that the DaemonSets and nodes that pods refer to are in the snapshot. Without them, the cluster would wrongly
/// look healthy.
fn check_references(cluster: &Cluster, contents: &mut Contents) -> Result<()> {
    let has_none = |kind| cluster.keys(kind).next().is_none();
    let orphans = missing::pods_without_daemonset(cluster);
    if !orphans.is_empty() {
        let (pods, examples) = (count(orphans.len(), "pod"), some_of(orphans, 3));
        if has_none(Kind::DaemonSet) && !contents.has_all_daemonsets {
            bail!("the snapshot has no daemonsets, yet they own {pods} in it; make a whole one with: {HOW_TO_TAKE}");
        }
        contents
            .notes
            .push(format!("the snapshot lacks the DaemonSets of {pods} ({examples}), so nothing is said about those"));
    }
    let absent = missing::absent_nodes(cluster);
    if !absent.is_empty() {
        let (nodes, examples) = (count(absent.len(), "node"), some_of(absent, 3));
        if has_none(Kind::Node) {
            bail!("the snapshot has no nodes, yet its pods are bound to {nodes}; make a whole one with: {HOW_TO_TAKE}");
        }
        contents.notes.push(format!(
            "the snapshot lacks {nodes} that pods are bound to ({examples}), so nothing is said about those"
        ));
    }
    Ok(())
}

fn read_one(input: &mut Input, contents: &mut Contents, each: &mut dyn FnMut(Kind, &[u8]) -> Result<()>) -> Result<()> {
    let mut take = |piece: Piece| match piece {
        Piece::Item { json, list } => {
            // The items of a typed list, as the API server sends it, do not repeat their kind.
            let of_list =
                || type_of(list).and_then(|(version, kind)| Some((version, kind.strip_suffix("List")?.into())));
            let Some((api_version, kind)) = type_of(json).or_else(of_list).filter(|(_, kind)| !kind.is_empty()) else {
                bail!(NotKubernetes);
            };
            let Some(kind) = Endpoint::recognise(&api_version, &kind) else { return Ok(()) };
            contents.kinds.insert(kind);
            contents.expects_pods |= kind == Kind::DaemonSet && !says_it_has_no_pods(json);
            each(kind, json)
        }
        Piece::List(fields) => note_list(fields, contents),
    };
    if input.looks_like_json()? {
        return Splitter::new(&mut input.reader).split(&mut take);
    }
    let converted = yaml::to_json(&dump::without_logs(&input.text(LARGEST_YAML, "a YAML snapshot; use -o json")?)?)?;
    let Some(repeated) = converted.repeated_key else { return split_converted(&converted.json, &mut take) };
    split_converted(&converted.json, &mut |piece| match piece {
        // The decoder rejects a repeated field. A round trip through `Value` keeps only the last occurrence.
        Piece::Item { json, list } => {
            take(Piece::Item { json: serde_json::from_slice::<Value>(json)?.to_string().as_bytes(), list })
        }
        list => take(list),
    })?;
    contents.notes.push(format!("{}: {}", input.name, repeated.warning()));
    Ok(())
}

/// Splits JSON that was converted from YAML. There a list's `kind` comes after its items, which is too late for
/// [`Splitter`] to pass it on with them.
fn split_converted(json: &str, take: &mut dyn FnMut(Piece) -> Result<()>) -> Result<()> {
    for document in documents(json) {
        let document = document?;
        if !document.get().starts_with(['{', '[']) {
            bail!("it holds no Kubernetes objects; make a snapshot with: {HOW_TO_TAKE}");
        }
        let fields = TopLevel::of(document);
        match fields.get("items").and_then(elements) {
            // YAML that is cut short is often still valid, but the list then lacks its `kind`, which comes after the
            // items.
            Some(_) if fields.get("kind").is_none() => bail!("the list is cut short; take or copy the snapshot again"),
            Some(items) if fields.text("kind") != "List" => {
                let list = json!({"apiVersion": fields.text("apiVersion"), "kind": fields.text("kind")}).to_string();
                for item in items {
                    take(Piece::Item { json: item.get().as_bytes(), list: list.as_bytes() })?;
                }
            }
            _ => Splitter::new(document.get().as_bytes()).split(take)?,
        }
    }
    Ok(())
}

fn says_it_has_no_pods(daemonset: &[u8]) -> bool {
    serde_json::from_slice(daemonset).is_ok_and(|object: Value| object["status"]["currentNumberScheduled"] == 0)
}

/// Records in `contents` what a list's own fields say, including the header of one of our snapshots.
fn note_list(fields: &[u8], contents: &mut Contents) -> Result<()> {
    let list: Value = serde_json::from_slice(fields).context("not valid JSON")?;
    if list["metadata"]["continue"].as_str().is_some_and(|token| !token.is_empty()) {
        bail!("it is only the first page of a list; make a whole snapshot with: {HOW_TO_TAKE}");
    }
    let typed = list["kind"].as_str().and_then(|kind| kind.strip_suffix("List"));
    if typed == Some("ReplicationController") {
        contents.dumped_namespaces += 1;
    }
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
    contents.has_all_daemonsets |= header.kinds.iter().any(|kind| kind == Kind::DaemonSet.name());
    contents.captured_at = contents.captured_at.max(Some(header.captured_at));
    contents.server_minor = contents.server_minor.max(header.server_minor);
    contents.demo |= header.demo;
    Ok(())
}
