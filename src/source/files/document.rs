//! Looks at the top level of a JSON document, and leaves the rest as text.

use std::{cell::Cell, collections::BTreeMap};

use serde::{
    Deserializer,
    de::{self, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Iterates over the JSON values in `json` and skips nulls, which is what empty YAML documents become.
pub fn documents(json: &str) -> impl Iterator<Item = serde_json::Result<&RawValue>> {
    let all = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
    all.filter(|document| !document.as_ref().is_ok_and(|document| is_null(document)))
}

pub fn is_null(value: &RawValue) -> bool {
    value.get() == "null"
}

/// Returns the elements of an array, or `None` for any other value.
pub fn elements(value: &RawValue) -> Option<Vec<&RawValue>> {
    if value.get().starts_with('[') { serde_json::from_str(value.get()).ok() } else { None }
}

/// The fields of a JSON object, with their values unparsed. A value that is not an object has no fields.
pub struct TopLevel<'a>(BTreeMap<String, &'a RawValue>);

impl<'a> TopLevel<'a> {
    pub fn of(document: &'a RawValue) -> TopLevel<'a> {
        TopLevel(serde_json::from_str(document.get()).unwrap_or_default())
    }

    /// Returns `None` if the field is absent or null.
    pub fn get(&self, field: &str) -> Option<&'a RawValue> {
        self.0.get(field).copied().filter(|value| !is_null(value))
    }

    /// Returns the field's string, or an empty one if the field is absent or of another type.
    pub fn text(&self, field: &str) -> String {
        self.get(field).and_then(|value| serde_json::from_str(value.get()).ok()).unwrap_or_default()
    }
}

/// Estimates how many fields and list entries a document has at all levels, without parsing it. That number decides how
/// much memory the parsed tree would take.
pub fn count_values(document: &RawValue) -> usize {
    let (mut values, mut in_string) = (0, false);
    let mut bytes = document.get().bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b'{' | b'[' | b',' if !in_string => values += 1,
            _ => {}
        }
    }
    values
}

/// Reads an object's `apiVersion` and `kind`. They usually come first, so parsing stops as soon as both are found.
pub fn type_of(json: &[u8]) -> Option<(String, String)> {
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
            // The error only stops the parser. The result is in the cell.
            Err(de::Error::custom(""))
        }
    }
    let found = Cell::new(None);
    serde_json::Deserializer::from_slice(json).deserialize_map(Peek(&found)).ok();
    found.take()
}
