//! Holds an object's bytes as JSON or protobuf, and parses them into a wire struct.

use serde::de::DeserializeOwned;

use super::protobuf::{self, Merge};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Json,
    Protobuf,
}

#[derive(Clone, Copy)]
pub struct Encoded<'a> {
    pub encoding: Encoding,
    /// For protobuf, the message without its envelope.
    pub bytes: &'a [u8],
}

impl<'a> From<&'a [u8]> for Encoded<'a> {
    fn from(json: &'a [u8]) -> Self {
        Encoded { encoding: Encoding::Json, bytes: json }
    }
}

impl Encoded<'_> {
    /// Parses either encoding. An error message starts with the path of the faulty field, if that is known.
    pub fn parse<T: DeserializeOwned + Merge>(self) -> Result<T, String> {
        match self.encoding {
            Encoding::Json => self.parse_json(),
            Encoding::Protobuf => protobuf::parse(self.bytes).map_err(|error| error.to_string()),
        }
    }

    /// Parses the bytes as JSON, for the kinds that we never request as protobuf.
    pub fn parse_json<T: DeserializeOwned>(self) -> Result<T, String> {
        serde_json::from_slice(self.bytes).map_err(|error| {
            // Tracking the path is slow, so we parse again with tracking only after a failure.
            let again = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(self.bytes));
            let (message, error) = match again {
                Err(located) => (located.to_string(), located.into_inner()),
                Ok(_) => (error.to_string(), error),
            };
            // Drop the line and column. They count from the start of this object, and the user would look for them in
            // the whole file.
            message.trim_end_matches(&format!(" at line {} column {}", error.line(), error.column())).to_owned()
        })
    }
}
