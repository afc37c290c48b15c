//! Writes whatever a deserializer reads straight out as JSON text. A tree of values would take up to a hundred times
//! the memory.
//!
//! We do not use the serde-transcode crate, because it turns the reader's errors into strings, and we need to match on
//! their variants.

use std::fmt;

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

/// Any number of JSON values, each on a line.
#[derive(Default)]
pub struct JsonLines(pub Vec<u8>);

impl<'de> Deserialize<'de> for JsonLines {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut line = Vec::new();
        Append(&mut line).deserialize(deserializer)?;
        line.push(b'\n');
        Ok(JsonLines(line))
    }
}

impl Extend<JsonLines> for JsonLines {
    fn extend<I: IntoIterator<Item = JsonLines>>(&mut self, more: I) {
        for mut lines in more {
            self.0.append(&mut lines.0);
        }
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl Append<'_> {
    fn scalar<E: Error>(self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    /// Ends an array or an object. A comma was written after every element, so the last comma is removed first.
    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Append(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(key) = fields.next_key::<String>()? {
            Append(self.0).scalar(key)?;
            self.0.push(b':');
            fields.next_value_seed(Append(self.0))?;
            self.0.push(b',');
        }
        self.close(b'}');
        Ok(())
    }
}
