//! Answers to lists, whole or in pages. They are sent as they are written, because a whole one can take a gigabyte.

use std::io::{self, Write};
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::{Phase, State, number};
use crate::support::server::{Request, chunk, start_stream};
use crate::workload::PodId;

const CHUNK_BYTES: usize = 64 << 10;

/// The size of the page, or `None` for the whole list. The watch cache, which serves version 0, ignores a limit.
pub fn limit(request: &Request) -> Option<usize> {
    if request.parameter("resourceVersion") == Some("0") {
        return None;
    }
    number(request, "limit").filter(|&limit| limit > 0)
}

impl State {
    pub(super) fn list(&self, request: &Request, api_version: &str, kind: &str, out: &mut dyn Write) -> io::Result<()> {
        let total = self.count(kind);
        let first = number(request, "continue").unwrap_or(0);
        let end = limit(request).map_or(total, |limit| total.min(first + limit));
        let more = if end < total { format!(r#","continue":"{end}""#) } else { String::new() };
        // A version behind that of the watches would look like a restore of etcd.
        let metadata = format!(r#"{{"resourceVersion":"{}"{more}}}"#, self.version.load(Ordering::Relaxed));
        let mut text = format!(r#"{{"kind":"{kind}List","apiVersion":"{api_version}","metadata":{metadata},"items":["#);

        start_stream(out)?;
        for index in first..end {
            if index > first {
                text.push(',');
            }
            self.write_item(&mut text, kind, index);
            if text.len() >= CHUNK_BYTES {
                chunk(out, text.as_bytes())?;
                text.clear();
            }
        }
        text.push_str("]}\n");
        chunk(out, text.as_bytes())?;
        // Noted before the closing chunk, so that no client can be done before it is noted.
        *self.last_list_ended.lock().unwrap() = Some(Instant::now());
        chunk(out, b"")
    }

    fn count(&self, kind: &str) -> usize {
        match kind {
            "Node" => self.cluster.nodes(),
            "Pod" => self.cluster.nodes() * self.cluster.slots(),
            _ => self.others.get(kind).map_or(0, Vec::len),
        }
    }

    fn write_item(&self, out: &mut String, kind: &str, index: usize) {
        match kind {
            "Node" => self.cluster.write_node(out, index, 1),
            "Pod" => {
                // Neighbours are on different nodes, as in a list by name.
                let nodes = self.cluster.nodes();
                let pod = PodId { node: index % nodes, slot: index / nodes, generation: 0 };
                self.cluster.write_pod(out, pod, pod.node, Phase::Running, 1);
            }
            _ => out.push_str(&self.others[kind][index]),
        }
    }
}
