//! The events of a watch as they are on the wire.

use std::io::BufRead;

use prost::encoding::{bytes, int32};

use super::server::expired_event;

#[derive(Clone, Copy)]
pub enum Framing {
    Json,
    Protobuf,
}

impl Framing {
    pub fn of(content_type: &str) -> Self {
        if content_type.contains("protobuf") { Self::Protobuf } else { Self::Json }
    }

    /// One event, with its newline or its length.
    pub fn read(self, stream: &mut impl BufRead) -> Option<Vec<u8>> {
        let mut frame = Vec::new();
        match self {
            Self::Json => {
                stream.read_until(b'\n', &mut frame).ok().filter(|length| *length > 0)?;
            }
            Self::Protobuf => {
                let mut length = [0; 4];
                stream.read_exact(&mut length).ok()?;
                frame.extend(length);
                frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
                stream.read_exact(&mut frame[4..]).ok()?;
            }
        }
        Some(frame)
    }

    /// The event that tells a client to list again.
    pub fn expired_event(self) -> Vec<u8> {
        let Self::Protobuf = self else { return expired_event().into() };
        let mut status = field(3, b"Expired".into());
        int32::encode(6, &410, &mut status);
        let object = [b"k8s\0".into(), field(2, status)].concat();
        let event = [field(1, b"ERROR".into()), field(2, field(1, object))].concat();
        [(event.len() as u32).to_be_bytes().into(), event].concat()
    }
}

fn field(number: u32, content: Vec<u8>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(number, &content, &mut encoded);
    encoded
}
