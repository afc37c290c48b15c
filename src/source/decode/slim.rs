//! What each kind provides to the decoder.

use serde::{Serialize, de::DeserializeOwned};

use super::{intern::Interner, wire};
use crate::model::*;

/// Why an object cannot be read, starting with the field where that is known.
pub type Slim<T> = Result<T, String>;

/// A kind as it is on the wire.
pub trait Wire: DeserializeOwned + Serialize {
    fn meta(&self) -> &wire::Meta;

    /// `None` for an object that does not concern us.
    fn slim(&self, key: Key, interner: &mut Interner) -> Slim<Option<Object>>;

    /// The latest moment that the object tells of.
    fn latest(&self) -> Time {
        self.meta().creation_timestamp
    }

    /// Drops free text that we do not use, before the object goes into a snapshot.
    fn redact(&mut self) {}
}
