//! Macros that declare each wire struct once for both JSON and protobuf, so that the two cannot drift apart.

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A field's name as serde's `rename_all = "camelCase"` spells it, worked out at compile time.
pub struct CamelCase {
    bytes: [u8; 64],
    length: usize,
}

impl CamelCase {
    pub const fn of(snake_case: &str) -> CamelCase {
        let mut name = CamelCase { bytes: [0; 64], length: 0 };
        let (mut rest, mut starts_word) = (snake_case.as_bytes(), false);
        while let [byte, tail @ ..] = rest {
            if *byte != b'_' {
                name.bytes[name.length] = if starts_word { byte.to_ascii_uppercase() } else { *byte };
                name.length += 1;
            }
            (rest, starts_word) = (tail, *byte == b'_');
        }
        name
    }

    pub const fn as_str(&self) -> &str {
        match str::from_utf8(self.bytes.split_at(self.length).0) {
            Ok(name) => name,
            Err(_) => panic!("only ASCII letters were changed"),
        }
    }
}

/// A field's key in JSON.
macro_rules! key {
    ($field:ident) => {{
        const KEY: &str = super::macros::CamelCase::of(stringify!($field)).as_str();
        KEY
    }};
    ($field:ident $key:literal) => {
        $key
    };
}

/// Declares wire structs that are read from JSON. Every field may be absent or null, and a field that has its default
/// value is not written.
macro_rules! json {
    ($($name:ident { $($field:ident $(as $key:literal)?: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Default, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name {$(
            #[serde(skip_serializing_if = "super::macros::is_default")]
            $(#[serde(rename = $key)])?
            pub $field: $type,
        )*}

        impl super::record::Record for $name {
            fn name(&self) -> &'static str {
                stringify!($name)
            }

            fn keys(&self) -> &'static [&'static str] {
                const KEYS: &[&str] = &[$(super::macros::key!($field $($key)?)),*];
                const { assert!(KEYS.len() <= super::record::MAX_FIELDS) };
                KEYS
            }

            #[allow(unused, reason = "a struct may have no fields")]
            fn field(&mut self, key: &str) -> Option<(usize, super::record::Slot<'_>)> {
                let mut position = 0;
                $(
                    if key == super::macros::key!($field $($key)?) {
                        return Some((position, super::record::Field::slot(&mut self.$field)));
                    }
                    position += 1;
                )*
                None
            }
        }

        impl super::record::Field for $name {
            fn slot(&mut self) -> super::record::Slot<'_> {
                super::record::Slot::Record(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                super::record::read(deserializer)
            }
        }
    )*};
}

/// Like `json!`, with each field's protobuf number after `=`. `Volume in 2 beside name = 1` means that in protobuf the
/// string `name` is field 1, and all the other fields are inside the message in field 2.
macro_rules! json_and_protobuf {
    ($($name:ident $(in $outer:literal beside $beside:ident = $beside_number:literal)? {
        $($field:ident $(as $key:literal)?: $type:ty = $number:literal),* $(,)?
    })*) => {$(
        json! { $name { $($beside: String,)? $($field $(as $key)?: $type),* } }

        impl super::protobuf::Merge for $name {
            fn merge_from(&mut self, value: super::protobuf::Value) -> Result<(), super::protobuf::Malformed> {
                $(
                    self.$beside.merge_from(value.field($beside_number)?)?;
                    let value = value.field($outer)?;
                )?
                let mut fields = value.fields()?;
                while let Some(field) = fields.next_field()? {
                    match field {
                        $(($number, value) => {
                            self.$field.merge_from(value).map_err(|error| error.within(stringify!($field)))?
                        })*
                        _ => continue,
                    }
                }
                Ok(())
            }
        }
    )*};
}

/// Declares the struct `Annotations`, which keeps the listed keys of an object's annotations and drops all others.
macro_rules! annotations {
    ($($field:ident as $key:literal: $type:ty),* $(,)?) => {
        json! { Annotations { $($field as $key: $type),* } }

        impl super::protobuf::Merge for Annotations {
            fn merge_from(&mut self, entry: super::protobuf::Value) -> Result<(), super::protobuf::Malformed> {
                let (key, value) = entry.map_entry()?;
                match &*key {
                    $($key => self.$field.merge_from(value),)*
                    _ => Ok(()),
                }
            }
        }
    };
}

pub(super) use {annotations, json, json_and_protobuf, key};
