//! Reads JSON into the wire structs, with the results and the error messages of serde's derive.
//!
//! The derive compiles a parser for each pair of struct and deserializer, which for over a hundred structs is megabytes
//! of code. Here a struct only maps each key to a [`Slot`], and one parser for each deserializer fills every struct.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use crate::model::{
    Needs, Ownership, Time,
    pool_template::{AttributeValue, QuantityText},
};

/// A struct may have at most this many fields, since repeated keys are detected with one bit of a `u64` for each field.
pub const MAX_FIELDS: usize = u64::BITS as usize;

/// A type that a field of a wire struct can have.
pub trait Field: Default {
    fn slot(&mut self) -> Slot<'_>;
}

/// A wire struct. The macro `json!` implements this.
pub trait Record {
    fn name(&self) -> &'static str;

    /// The JSON keys, in the order in which the fields are declared.
    fn keys(&self) -> &'static [&'static str];

    /// Returns the position in `keys` and the slot of the field with this key, or `None` for an unknown key.
    fn field(&mut self, key: &str) -> Option<(usize, Slot<'_>)>;
}

/// A type that needs its whole JSON value as a tree, for example to compute a digest of it.
pub trait FromTree {
    fn fill(&mut self, whole: Value) -> Result<(), String>;
}

pub trait List {
    fn append(&mut self) -> Slot<'_>;
}

pub trait Map {
    /// Sets the key to a default value, replacing any earlier one, and returns that value's slot.
    fn put(&mut self, key: String) -> Slot<'_>;
}

pub trait Optional {
    fn set(&mut self) -> Slot<'_>;
}

/// Declares `Slot`, with a variant for each of the given types. These types are read by their own `Deserialize`.
macro_rules! slots {
    ($($variant:ident($type:ty)),* $(,)?) => {
        /// The place into which the next JSON value is read. Until then the place holds its type's default.
        pub enum Slot<'a> {
            Record(&'a mut dyn Record),
            Tree(&'a mut dyn FromTree),
            List(&'a mut dyn List),
            Map(&'a mut dyn Map),
            Optional(&'a mut dyn Optional),
            $($variant(&'a mut $type),)*
        }

        $(impl Field for $type {
            fn slot(&mut self) -> Slot<'_> {
                Slot::$variant(self)
            }
        })*

        impl<'de> DeserializeSeed<'de> for Slot<'_> {
            type Value = ();

            fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
                match self {
                    Slot::Record(record) => from.deserialize_struct(record.name(), record.keys(), Fields(record)),
                    Slot::Tree(place) => place.fill(Value::deserialize(from)?).map_err(D::Error::custom),
                    Slot::List(list) => from.deserialize_seq(Items(list)),
                    Slot::Map(map) => from.deserialize_map(Entries(map)),
                    // An `Option` occurs only as a struct's field, where `Nullable` has already dealt with null.
                    Slot::Optional(optional) => optional.set().deserialize(from),
                    $(Slot::$variant(place) => <$type>::deserialize(from).map(|value| *place = value),)*
                }
            }
        }
    };
}

slots! {
    String(String), Bool(bool), I32(i32), I64(i64), U16(u16), U32(u32), Usize(usize), Time(Time),
    Quantity(QuantityText), Json(Value), Attribute(AttributeValue), Needs(Needs), Ownership(Ownership),
}

pub fn read<'de, T: Field, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    let mut value = T::default();
    value.slot().deserialize(from)?;
    Ok(value)
}

impl<T: Field> Field for Vec<T> {
    fn slot(&mut self) -> Slot<'_> {
        Slot::List(self)
    }
}

impl<T: Field> List for Vec<T> {
    fn append(&mut self) -> Slot<'_> {
        self.push_mut(T::default()).slot()
    }
}

impl<T: Field> Field for BTreeMap<String, T> {
    fn slot(&mut self) -> Slot<'_> {
        Slot::Map(self)
    }
}

impl<T: Field> Map for BTreeMap<String, T> {
    fn put(&mut self, key: String) -> Slot<'_> {
        self.entry(key).insert_entry(T::default()).into_mut().slot()
    }
}

impl<T: Field> Field for Option<T> {
    fn slot(&mut self) -> Slot<'_> {
        Slot::Optional(self)
    }
}

impl<T: Field> Optional for Option<T> {
    fn set(&mut self) -> Slot<'_> {
        self.get_or_insert_default().slot()
    }
}

struct Fields<'a>(&'a mut dyn Record);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "struct {}", self.0.name())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut seen = 0_u64;
        while let Some(field) = map.next_key_seed(FieldKey(self.0))? {
            match field {
                Some((position, _)) if seen & (1 << position) != 0 => {
                    return Err(A::Error::duplicate_field(self.0.keys()[position]));
                }
                Some((position, slot)) => {
                    seen |= 1 << position;
                    map.next_value_seed(Nullable(slot))?;
                }
                None => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    /// Like serde's derive, this accepts an array as the values of the fields in their declared order.
    fn visit_seq<A: SeqAccess<'de>>(self, mut values: A) -> Result<(), A::Error> {
        for key in self.0.keys() {
            if let Some((_, slot)) = self.0.field(key) {
                values.next_element_seed(Nullable(slot))?;
            }
        }
        Ok(())
    }
}

struct FieldKey<'a>(&'a mut dyn Record);

impl<'de, 'a> DeserializeSeed<'de> for FieldKey<'a> {
    type Value = Option<(usize, Slot<'a>)>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_identifier(self)
    }
}

impl<'a> Visitor<'_> for FieldKey<'a> {
    type Value = Option<(usize, Slot<'a>)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("field identifier")
    }

    fn visit_str<E: Error>(self, key: &str) -> Result<Self::Value, E> {
        Ok(self.0.field(key))
    }
}

/// Reads a struct's field, and leaves its default in place if the value is null.
struct Nullable<'a>(Slot<'a>);

impl<'de> DeserializeSeed<'de> for Nullable<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for Nullable<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("option")
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.0.deserialize(from)
    }
}

struct Items<'a>(&'a mut dyn List);

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(NextItem(self.0))?.is_some() {}
        Ok(())
    }
}

/// Appends to the list only once there is an item to read.
struct NextItem<'a>(&'a mut dyn List);

impl<'de> DeserializeSeed<'de> for NextItem<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        self.0.append().deserialize(from)
    }
}

struct Entries<'a>(&'a mut dyn Map);

impl<'de> Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key()? {
            entries.next_value_seed(self.0.put(key))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::{encoded::Encoded, wire};

    fn pod(json: &str) -> Result<wire::Pod, String> {
        Encoded::from(json.as_bytes()).parse_json()
    }

    #[test]
    fn null_and_unknown_fields_read_as_absent() {
        let json = r#"{"metadata": null, "spec": {"priority": null, "volumes": null, "node_name": "a"}, "x": [{}]}"#;
        assert_eq!(pod(json), Ok(wire::Pod::default()));
    }

    #[test]
    fn the_last_value_of_a_repeated_label_counts() {
        assert_eq!(pod(r#"{"metadata": {"labels": {"a": "1", "a": "2"}}}"#).unwrap().metadata.labels["a"], "2");
    }

    #[test]
    fn an_error_names_the_field_and_what_was_expected() {
        for (spec, error) in [
            ("1", "spec: invalid type: integer `1`, expected struct PodSpec"),
            (r#"{"nodeName": null, "nodeName": "a"}"#, "spec: duplicate field `nodeName`"),
            (r#"{"containers": {}}"#, "spec.containers: invalid type: map, expected a sequence"),
            (r#"{"containers": [{}, null]}"#, "spec.containers[1]: invalid type: null, expected struct Container"),
            (r#"{"nodeSelector": []}"#, "spec.nodeSelector: invalid type: sequence, expected a map"),
            (r#"{"nodeSelector": {"a": null}}"#, "spec.nodeSelector.a: invalid type: null, expected a string"),
            (r#"{"priority": true}"#, "spec.priority: invalid type: boolean `true`, expected i32"),
            (r#"{"os": [1]}"#, "spec.os[0]: invalid type: integer `1`, expected a string"),
        ] {
            assert_eq!(pod(&format!(r#"{{"spec": {spec}}}"#)), Err(error.into()));
        }
    }
}
