//! Declares each wire struct once for both encodings, so that they cannot drift apart.

use serde::{Deserialize, Deserializer};

pub fn nullable<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Every field may be absent or null, and is left out when it is empty.
macro_rules! json {
    ($($name:ident { $($field:ident $(as $key:literal)?: $type:ty),* $(,)? })*) => {$(
        #[derive(Debug, Default, PartialEq, serde::Deserialize, serde::Serialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            #[serde(deserialize_with = "super::macros::nullable", skip_serializing_if = "super::macros::is_default")]
            $(#[serde(rename = $key)])?
            pub $field: $type,
        )*}
    )*};
}

/// Like `json!`, with each field's protobuf number. `Name in N beside text = M` has its fields one level down, in
/// field `N`, except for the string `text`.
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
                        $(($number, value) => self.$field.merge_from(value).map_err(|it| it.within(stringify!($field)))?,)*
                        _ => continue,
                    }
                }
                Ok(())
            }
        }
    )*};
}

/// The struct `Annotations`, which keeps a few keys of a map.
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

pub(super) use {annotations, json, json_and_protobuf};
