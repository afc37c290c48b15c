//! Splits the response to a watch into its events.

use bytes::{Buf, Bytes, BytesMut};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{error::ApiError, list_body::LARGEST_OBJECT};
use crate::source::decode::{
    Encoded, Encoding, Status,
    protobuf::{self, Malformed, Value},
};

const BROKEN: ApiError = ApiError::Garbled("a broken watch event");

pub enum WatchEvent<'a> {
    AddedOrModified(Encoded<'a>),
    Deleted(Encoded<'a>),
    Bookmark(Encoded<'a>),
}

impl<'a> WatchEvent<'a> {
    /// Parses one frame. An `ERROR` event is returned as the error that it holds.
    pub fn parse(encoding: Encoding, frame: &'a [u8]) -> Result<WatchEvent<'a>, ApiError> {
        let (kind, bytes) = match encoding {
            Encoding::Json => from_json(frame).map_err(|_| BROKEN)?,
            Encoding::Protobuf => from_protobuf(frame).map_err(|_| BROKEN)?,
        };
        let object = Encoded { encoding, bytes };
        match kind {
            b"ADDED" | b"MODIFIED" => Ok(WatchEvent::AddedOrModified(object)),
            b"DELETED" => Ok(WatchEvent::Deleted(object)),
            b"BOOKMARK" => Ok(WatchEvent::Bookmark(object)),
            b"ERROR" => {
                let status: Status = object.parse().unwrap_or_default();
                Err(ApiError::of_status(if status.code == 0 { 500 } else { status.code }, &status, None))
            }
            _ => Err(BROKEN),
        }
    }
}

fn from_json(frame: &[u8]) -> serde_json::Result<(&[u8], &[u8])> {
    #[derive(Deserialize)]
    struct Line<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let line: Line = serde_json::from_slice(frame)?;
    Ok((line.r#type.as_bytes(), line.object.get().as_bytes()))
}

/// Returns the type and the object of a `meta.v1.WatchEvent`. The object is wrapped in a `runtime.RawExtension`.
fn from_protobuf(frame: &[u8]) -> Result<(&[u8], &[u8]), Malformed> {
    let event = Value::Bytes(frame);
    Ok((event.field(1)?.bytes()?, protobuf::unwrap(event.field(2)?.field(1)?.bytes()?)?))
}

/// Splits a watch stream into frames of one event each. A JSON event ends with a newline, and a protobuf event starts
/// with its length in four bytes.
pub struct Frames {
    encoding: Encoding,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no newline.
    searched: usize,
}

impl Frames {
    pub fn new(encoding: Encoding) -> Frames {
        Frames { encoding, buffer: BytesMut::new(), searched: 0 }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// Returns the next frame, or `None` if it has not arrived in full yet.
    pub fn next_frame(&mut self) -> Result<Option<Bytes>, ApiError> {
        let frame = match self.encoding {
            Encoding::Json => self.next_line(),
            Encoding::Protobuf => self.next_message(),
        };
        if frame.is_none() && self.buffer.len() > LARGEST_OBJECT { Err(BROKEN) } else { Ok(frame) }
    }

    fn next_line(&mut self) -> Option<Bytes> {
        while let Some(end) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let line = self.buffer.split_to(self.searched + end + 1);
            self.searched = 0;
            if !line.trim_ascii().is_empty() {
                return Some(line.freeze());
            }
        }
        self.searched = self.buffer.len();
        None
    }

    fn next_message(&mut self) -> Option<Bytes> {
        let (length, rest) = self.buffer.split_first_chunk()?;
        let length = u32::from_be_bytes(*length) as usize;
        if rest.len() < length {
            return None;
        }
        self.buffer.advance(4);
        Some(self.buffer.split_to(length).freeze())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_of_any_size_give_the_same_frames() {
        for (encoding, stream, expected) in [
            (Encoding::Json, &b"one\n\r\nthree\nunfinished"[..], ["one\n", "three\n"]),
            (Encoding::Protobuf, b"\0\0\0\x03one\0\0\0\x05th\nee\0\0\0\x09unfin", ["one", "th\nee"]),
        ] {
            for size in 1..=stream.len() {
                let (mut frames, mut found) = (Frames::new(encoding), Vec::new());
                for chunk in stream.chunks(size) {
                    frames.push(chunk);
                    found.extend(std::iter::from_fn(|| frames.next_frame().unwrap()));
                }
                assert_eq!(found, expected);
            }
        }
    }

    #[test]
    fn a_version_that_is_too_large_is_known_by_its_cause() {
        let event =
            br#"{"type":"ERROR","object":{"code":504,"details":{"causes":[{"reason":"ResourceVersionTooLarge"}]}}}"#;
        assert_eq!(WatchEvent::parse(Encoding::Json, event).err(), Some(ApiError::VersionTooLarge));
    }
}
