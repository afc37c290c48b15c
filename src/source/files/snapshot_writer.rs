//! Writes our own snapshots: a list as kubectl prints it, cut down to the fields that we read, with a header.

use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::*,
    source::decode::{Decoder, Encoded},
};

pub const FORMAT: u32 = 2;
const FAILING_PODS_PER_DAEMONSET: usize = 3;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pub(super) format: u32,
    pub(super) captured_at: Time,
    pub(super) server_minor: Option<u32>,
    /// The kinds that were listed, including those that had no objects.
    pub(super) kinds: Vec<String>,
    pub(super) demo: bool,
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
    /// The first few pods of each DaemonSet that are failing on their nodes, by the DaemonSet's UID.
    failing_pods: HashMap<Option<Uid>, Vec<Key>>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W) -> Result<Self> {
        out.write_all(br#"{"apiVersion":"v1","kind":"List","items":["#)?;
        Ok(Writer { out, decoder: Decoder::default(), separator: "\n", failing_pods: HashMap::default() })
    }

    pub fn add<'a>(&mut self, kind: Kind, object: impl Into<Encoded<'a>>) -> Result<()> {
        if let Some((slim, redacted)) = self.decoder.redact(kind, object.into()) {
            if let Object::Pod(pod) = slim
                && pod.may_have_warnings()
            {
                let of_owner = self.failing_pods.entry(pod.owner()).or_default();
                if of_owner.len() < FAILING_PODS_PER_DAEMONSET {
                    of_owner.push(pod.key);
                }
            }
            self.out.write_all(std::mem::replace(&mut self.separator, ",\n").as_bytes())?;
            self.out.write_all(&redacted)?;
        }
        Ok(())
    }

    /// Returns the failing pods whose Events are worth adding to the snapshot.
    pub fn failing_pods(&self) -> Vec<Key> {
        let mut pods: Vec<Key> = self.failing_pods.values().flatten().cloned().collect();
        pods.sort();
        pods
    }

    /// The latest timestamp in the objects that have been added so far.
    pub fn latest(&self) -> Time {
        self.decoder.latest
    }

    /// Ends the list and writes the header. The header comes last, since only then do we know which kinds could be
    /// read.
    pub fn finish(mut self, header: &Header) -> Result<W> {
        writeln!(self.out, "\n],\"daemonsetExporter\":{}}}", serde_json::to_string(header)?)?;
        Ok(self.out)
    }
}
