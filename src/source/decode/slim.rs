//! The trait through which the decoder turns each kind's wire struct into its slim form in `model`.

use serde::{Serialize, de::DeserializeOwned};

use super::{intern::Interner, wire};
use crate::model::*;

/// The error says why an object cannot be read, and starts with the path of the faulty field if that is known.
pub type DecodeResult<T> = Result<T, String>;

/// The top-level wire struct of a kind, which has the shape of the API's own object.
pub trait Wire: DeserializeOwned + Serialize {
    fn meta(&self) -> &wire::Meta;

    /// Converts the object to its slim form. Returns `None` for an object that we ignore, such as a Job's finished pod.
    fn slim(&self, key: Key, interner: &mut Interner) -> DecodeResult<Option<Object>>;

    /// The latest timestamp in the object, from which we estimate when a snapshot was taken.
    fn latest(&self) -> Time {
        self.meta().creation_timestamp
    }

    /// Drops free text that we do not use, before the object goes into a snapshot.
    fn redact(&mut self) {}
}
