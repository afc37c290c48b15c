//! Our own snapshots: a list as kubectl prints it, cut down to the fields that we read, with a header.

use std::io::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    model::*,
    source::decode::{Decoder, Encoded},
};

pub const FORMAT: u32 = 1;

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Header {
    pub(super) format: u32,
    pub(super) captured_at: Time,
    pub(super) server_minor: Option<u32>,
    /// The kinds that were read, including those of which there was no object.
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
