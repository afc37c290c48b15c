//! Reads protobuf into the same structs as JSON, with the same results.
//!
//! prost's derive would need a second set of structs, since it cannot fill a `Time`, a `u16` or only a few keys of a
//! map. So prost decodes only field keys and varints, and each type implements [`Merge`] to read its own value.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

use crate::model::{Time, pool_template::QuantityText};

/// Kubernetes starts every protobuf response with these bytes, followed by a `runtime.Unknown` as an envelope.
pub const MAGIC: &[u8] = b"k8s\0";
/// The field of `runtime.Unknown` that holds the object.
pub const RAW: u32 = 2;

/// A decoding error. It holds the path to the faulty field, innermost name first.
#[derive(Debug, Default)]
pub struct Malformed(Vec<&'static str>);

impl Malformed {
    #[cold]
    pub fn within(mut self, field: &'static str) -> Malformed {
        self.0.push(field);
        self
    }
}

impl From<prost::DecodeError> for Malformed {
    fn from(_: prost::DecodeError) -> Malformed {
        Malformed::default()
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<_> = self.0.iter().rev().copied().collect();
        if !path.is_empty() {
            write!(f, "{}: ", path.join("."))?;
        }
        f.write_str("not valid protobuf")
    }
}

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Integer(i64),
    /// A string or a message.
    Bytes(&'a [u8]),
    /// A wire type that none of our fields has.
    Other,
}

pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Returns the next field's number and value. Decoding a list spends most of its time here, hence the inlining.
    #[inline(always)]
    pub fn next_field(&mut self) -> Result<Option<(u32, Value<'a>)>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let (number, wire_type) = decode_key(&mut self.0)?;
        let value = match wire_type {
            WireType::Varint => Value::Integer(decode_varint(&mut self.0)?.cast_signed()),
            WireType::LengthDelimited => {
                let length = usize::try_from(decode_varint(&mut self.0)?).unwrap_or(usize::MAX);
                Value::Bytes(self.0.split_off(..length).ok_or_else(Malformed::default)?)
            }
            other => {
                skip_field(other, number, &mut self.0, DecodeContext::default())?;
                Value::Other
            }
        };
        Ok(Some((number, value)))
    }
}

impl<'a> Value<'a> {
    const EMPTY: Value<'static> = Value::Bytes(&[]);

    pub fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let Value::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed::default()) }
    }

    /// Reads a string. Go's strings need not be UTF-8, and we replace invalid bytes as Go's JSON encoder does.
    pub fn text(self) -> Result<Cow<'a, str>, Malformed> {
        let bytes = self.bytes()?;
        Ok(str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed))
    }

    pub fn fields(self) -> Result<Fields<'a>, Malformed> {
        self.bytes().map(Fields)
    }

    /// Returns the first occurrence of a field of this message. An absent field reads as empty bytes.
    pub fn field(self, wanted: u32) -> Result<Value<'a>, Malformed> {
        let mut fields = self.fields()?;
        while let Some((number, value)) = fields.next_field()? {
            if number == wanted {
                return Ok(value);
            }
        }
        Ok(Value::EMPTY)
    }

    pub fn map_entry(self) -> Result<(Cow<'a, str>, Value<'a>), Malformed> {
        let (mut key, mut value) = (Value::EMPTY, Value::EMPTY);
        let mut fields = self.fields()?;
        while let Some(field) = fields.next_field()? {
            match field {
                (1, found) => key = found,
                (2, found) => value = found,
                _ => {}
            }
        }
        Ok((key.text()?, value))
    }
}

/// A type that can be read from a protobuf field.
pub trait Merge: Default {
    /// Merges one occurrence of the field into `self`. A list or a map has one occurrence for each entry.
    fn merge_from(&mut self, value: Value) -> Result<(), Malformed>;

    /// Whether the JSON encoding would have `null` for this value, as it does for a zero time.
    fn is_null(_: Value) -> bool {
        false
    }
}

pub fn parse<T: Merge>(message: &[u8]) -> Result<T, Malformed> {
    let mut parsed = T::default();
    parsed.merge_from(Value::Bytes(message))?;
    Ok(parsed)
}

/// Returns the object's bytes from inside Kubernetes' envelope.
pub fn unwrap(envelope: &[u8]) -> Result<&[u8], Malformed> {
    Value::Bytes(envelope.strip_prefix(MAGIC).ok_or_else(Malformed::default)?).field(RAW)?.bytes()
}

impl Merge for String {
    fn merge_from(&mut self, value: Value) -> Result<(), Malformed> {
        *self = value.text()?.into_owned();
        Ok(())
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Merge for $type {
            fn merge_from(&mut self, value: Value) -> Result<(), Malformed> {
                let Value::Integer(integer) = value else { return Err(Malformed::default()) };
                *self = Self::try_from(integer).map_err(|_| Malformed::default())?;
                Ok(())
            }
        }
    )*};
}
integers!(i64, i32, u32, u16);

impl Merge for bool {
    fn merge_from(&mut self, value: Value) -> Result<(), Malformed> {
        let Value::Integer(integer) = value else { return Err(Malformed::default()) };
        *self = integer != 0;
        Ok(())
    }
}

impl Merge for Time {
    /// Reads only the seconds, since the JSON encoding has no fractions either.
    fn merge_from(&mut self, value: Value) -> Result<(), Malformed> {
        if let Value::Integer(seconds) = value.field(1)? {
            *self = Time(seconds.saturating_mul(1000));
        }
        Ok(())
    }

    fn is_null(value: Value) -> bool {
        matches!(value, Value::Bytes([]))
    }
}

impl<T: Merge> Merge for Option<T> {
    fn merge_from(&mut self, value: Value) -> Result<(), Malformed> {
        if T::is_null(value) { Ok(()) } else { self.get_or_insert_default().merge_from(value) }
    }
}

impl<T: Merge> Merge for Vec<T> {
    fn merge_from(&mut self, value: Value) -> Result<(), Malformed> {
        let mut item = T::default();
        item.merge_from(value)?;
        self.push(item);
        Ok(())
    }
}

impl Merge for BTreeMap<String, String> {
    fn merge_from(&mut self, entry: Value) -> Result<(), Malformed> {
        let (key, value) = entry.map_entry()?;
        self.insert(key.into_owned(), value.text()?.into_owned());
        Ok(())
    }
}

impl Merge for BTreeMap<String, QuantityText> {
    fn merge_from(&mut self, entry: Value) -> Result<(), Malformed> {
        let (key, quantity) = entry.map_entry()?;
        self.insert(key.into_owned(), QuantityText(quantity.field(1)?.text()?.into_owned()));
        Ok(())
    }
}

/// Builds a length-delimited field.
#[cfg(test)]
pub fn field(number: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &content.as_ref().to_vec(), &mut out);
    out
}
