//! Splits the response to a list into its items, without decoding them.

use bytes::{Buf, Bytes, BytesMut};
use prost::encoding::{WireType, decode_key};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::error::ApiError;
use crate::source::decode::{Encoded, Encoding, ListMeta, protobuf};

const BROKEN: ApiError = ApiError::Garbled("a broken list");
/// This is far more than etcd stores for one object, so a greater length means that the response is corrupt.
pub const LARGEST_OBJECT: usize = 64 << 20;

/// A batch of a list's objects, still encoded.
pub struct Items {
    encoding: Encoding,
    objects: Vec<Bytes>,
}

impl Items {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Encoded<'_>> {
        self.objects.iter().map(|bytes| Encoded { encoding: self.encoding, bytes })
    }
}

pub struct Page {
    pub metadata: ListMeta,
    pub items: Items,
}

impl Page {
    pub fn parse(encoding: Encoding, body: Bytes) -> Result<Page, ApiError> {
        #[derive(Deserialize)]
        struct JsonList<'a> {
            metadata: ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        match encoding {
            Encoding::Json => {
                let JsonList { metadata, items } = serde_json::from_slice(&body).map_err(|_| BROKEN)?;
                let objects = items.iter().flatten().map(|item| body.slice_ref(item.get().as_bytes())).collect();
                Ok(Page { metadata, items: Items { encoding, objects } })
            }
            Encoding::Protobuf => {
                let mut list = ProtobufList { buffer: body.into(), ..ProtobufList::default() };
                Ok(Page { items: list.take_items()?, metadata: list.finish()? })
            }
        }
    }

    pub fn encoding(&self) -> Encoding {
        self.items.encoding
    }

    pub fn is_last(&self) -> bool {
        self.metadata.continue_token.is_empty()
    }
}

/// Parses a protobuf list as it arrives, so that only a few items are in memory at a time, however long the list is.
#[derive(Default)]
pub struct ProtobufList {
    buffer: BytesMut,
    position: Position,
    metadata: ListMeta,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    Magic,
    Envelope,
    List {
        remaining: usize,
    },
    /// The list is complete. The rest of the envelope holds nothing that we need.
    End,
}

/// The key and the length that start a length-delimited field. Every field of an envelope or a list is of that type.
struct FieldHeader {
    number: u32,
    size: usize,
    content_size: usize,
}

impl ProtobufList {
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// Returns the items that have arrived in full since the last call.
    pub fn take_items(&mut self) -> Result<Items, ApiError> {
        let mut objects = Vec::new();
        while let Some(position) = self.advance(&mut objects)? {
            self.position = position;
        }
        Ok(Items { encoding: Encoding::Protobuf, objects })
    }

    /// Returns the list's metadata. Fails if the list was cut short, even exactly between two items.
    pub fn finish(&mut self) -> Result<ListMeta, ApiError> {
        if self.position == Position::End { Ok(std::mem::take(&mut self.metadata)) } else { Err(BROKEN) }
    }

    /// Consumes the next part of the buffer and returns the new position, or `None` if more bytes are needed.
    fn advance(&mut self, objects: &mut Vec<Bytes>) -> Result<Option<Position>, ApiError> {
        match self.position {
            Position::Magic if self.buffer.len() < protobuf::MAGIC.len() => Ok(None),
            Position::Magic if self.buffer.split_to(protobuf::MAGIC.len()) == protobuf::MAGIC => {
                Ok(Some(Position::Envelope))
            }
            Position::Magic => Err(BROKEN),
            Position::Envelope => {
                let Some(header) = self.header()? else { return Ok(None) };
                if header.number == protobuf::RAW {
                    self.buffer.advance(header.size);
                    return Ok(Some(Position::List { remaining: header.content_size }));
                }
                Ok(self.content(&header)?.map(|_| Position::Envelope))
            }
            Position::List { remaining: 0 } => Ok(Some(Position::End)),
            Position::List { remaining } => {
                let Some(header) = self.header()? else { return Ok(None) };
                let Some(content) = self.content(&header)? else { return Ok(None) };
                match header.number {
                    1 => self.metadata = protobuf::parse(&content).map_err(|_| BROKEN)?,
                    2 => objects.push(content),
                    _ => {}
                }
                let remaining = remaining.checked_sub(header.size + header.content_size).ok_or(BROKEN)?;
                Ok(Some(Position::List { remaining }))
            }
            Position::End => {
                self.buffer.clear();
                Ok(None)
            }
        }
    }

    fn header(&self) -> Result<Option<FieldHeader>, ApiError> {
        // The key and the length are varints of at most 10 bytes each, and a varint ends with its first byte under 128.
        let has_both_varints = self.buffer.iter().take(20).filter(|byte| **byte < 0x80).nth(1).is_some();
        if !has_both_varints && self.buffer.len() < 20 {
            return Ok(None);
        }
        let mut rest = &self.buffer[..];
        let Ok((number, WireType::LengthDelimited)) = decode_key(&mut rest) else { return Err(BROKEN) };
        let content_size = prost::decode_length_delimiter(&mut rest).map_err(|_| BROKEN)?;
        Ok(Some(FieldHeader { number, size: self.buffer.len() - rest.len(), content_size }))
    }

    /// Removes the field from the buffer and returns its content, or `None` if it has not arrived in full yet.
    fn content(&mut self, header: &FieldHeader) -> Result<Option<Bytes>, ApiError> {
        if header.content_size > LARGEST_OBJECT {
            return Err(BROKEN);
        }
        if self.buffer.len() < header.size + header.content_size {
            return Ok(None);
        }
        self.buffer.advance(header.size);
        Ok(Some(self.buffer.split_to(header.content_size).freeze()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::decode::protobuf::field;

    fn body(items: &[Vec<u8>]) -> Vec<u8> {
        let mut list = field(1, field(2, "7"));
        list.extend(items.iter().flat_map(|item| field(2, item)));
        [protobuf::MAGIC, &field(1, field(2, "PodList")), &field(2, list)].concat()
    }

    #[test]
    fn chunks_of_any_size_give_the_same_items() {
        let items = [vec![1; 300], vec![], vec![0xff; 5]];
        let body = [body(&items), field(3, ""), field(4, "")].concat();
        for size in 1..=body.len() {
            let (mut list, mut found) = (ProtobufList::default(), Vec::new());
            for chunk in body.chunks(size) {
                list.push(chunk);
                found.extend(list.take_items().unwrap().objects);
            }
            assert_eq!(found, items);
            assert_eq!(list.finish().unwrap().resource_version, "7");
        }
    }

    #[test]
    fn a_list_that_is_cut_anywhere_is_broken() {
        let body = Bytes::from(body(&[vec![1; 300], vec![2; 5]]));
        for end in 0..body.len() {
            assert_eq!(Page::parse(Encoding::Protobuf, body.slice(..end)).err(), Some(BROKEN), "cut at {end}");
        }
    }
}
