//! From an object's JSON to its slim form. An object that cannot be read becomes [`Unreadable`] and harms no other.

mod autoscaling;
mod daemonset;
mod digest;
mod intern;
mod node;
mod parts;
mod pod;
mod policy;
mod pool_template;
mod wire;

use serde::{Serialize, de::DeserializeOwned};

pub use self::daemonset::without_secrets;
use self::intern::Interner;
use super::Endpoint;
use crate::model::*;

/// Why an object cannot be read, starting with the field where that is known.
type Slim<T> = Result<T, String>;

/// A kind as it is on the wire.
trait Wire: DeserializeOwned + Serialize {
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

/// Calls a generic function with the wire type of a kind.
macro_rules! dispatch {
    ($kind:expr, $this:ident.$function:ident($($argument:expr),*)) => {
        match $kind {
            Kind::Node => $this.$function::<wire::Node>($($argument),*),
            Kind::Pod => $this.$function::<wire::Pod>($($argument),*),
            Kind::DaemonSet => $this.$function::<wire::DaemonSet>($($argument),*),
            Kind::Revision => $this.$function::<wire::Revision>($($argument),*),
            Kind::PriorityClass => $this.$function::<wire::PriorityClass>($($argument),*),
            Kind::RuntimeClass => $this.$function::<wire::RuntimeClass>($($argument),*),
            Kind::LimitRange => $this.$function::<wire::LimitRange>($($argument),*),
            Kind::Quota => $this.$function::<wire::Quota>($($argument),*),
            Kind::DisruptionBudget => $this.$function::<wire::Budget>($($argument),*),
            Kind::Refusal => $this.$function::<wire::Event>($($argument),*),
            Kind::Namespace => $this.$function::<wire::Namespace>($($argument),*),
            Kind::Vpa => $this.$function::<wire::Vpa>($($argument),*),
            Kind::PoolTemplate => $this.$function::<wire::PoolTemplate>($($argument),*),
            Kind::KarpenterPool => $this.$function::<wire::KarpenterPool>($($argument),*),
            Kind::DeviceSlice => $this.$function::<wire::DeviceSlice>($($argument),*),
        }
    };
}

#[derive(Default)]
pub struct Decoder {
    interner: Interner,
    /// The latest moment that any object so far has told of.
    pub latest: Time,
    /// That of the last object.
    pub resource_version: String,
}

impl Decoder {
    pub fn decode(&mut self, kind: Kind, json: &[u8]) -> Change {
        dispatch!(kind, self.decode_as(kind, json))
    }

    /// The object as a snapshot holds it, or `None` if it does not concern us.
    pub fn redact(&mut self, kind: Kind, json: &[u8]) -> Option<Vec<u8>> {
        dispatch!(kind, self.redact_as(kind, json))
    }

    fn decode_as<W: Wire>(&mut self, kind: Kind, json: &[u8]) -> Change {
        match serde_json::from_slice::<W>(json) {
            Ok(object) => self.slim(kind, &object, json),
            Err(_) => {
                // Tracking the path is slow, so it is done only on the second try.
                let again = serde_path_to_error::deserialize::<_, W>(&mut serde_json::Deserializer::from_slice(json));
                let error = again.err().map_or("trailing characters".into(), |error| error.to_string());
                self.unreadable(kind, json, error.rsplit_once(" at line ").map_or(&error, |(what, _)| what))
            }
        }
    }

    fn slim<W: Wire>(&mut self, kind: Kind, object: &W, json: &[u8]) -> Change {
        let meta = object.meta();
        self.latest = self.latest.max(object.latest());
        self.resource_version.clone_from(&meta.resource_version);
        let key = self.interner.key(&meta.namespace, &meta.name);
        match object.slim(key.clone(), &mut self.interner) {
            _ if meta.name.is_empty() => self.unreadable(kind, json, "metadata.name: missing"),
            Ok(Some(object)) => Change::Put(object),
            Ok(None) => Change::Remove(kind, key),
            Err(error) => self.unreadable(kind, json, &error),
        }
    }

    fn unreadable(&mut self, kind: Kind, json: &[u8], error: &str) -> Change {
        let wire::Stub { metadata, spec } = stub(json);
        let key = self.interner.key(&metadata.namespace, &metadata.name);
        self.resource_version = metadata.resource_version;
        // Other controllers keep whatever they like in their revisions.
        if kind == Kind::Revision
            && serde_json::from_slice(json).is_ok_and(|it: wire::Namespace| it.metadata.daemonset().is_none())
        {
            return Change::Remove(kind, key);
        }
        let (node, error) = (self.interner.text(&spec.node_name), printable(error).chars().take(300).collect());
        Change::Put(Object::Unreadable(Unreadable { kind, key, node, error }))
    }

    fn redact_as<W: Wire>(&mut self, kind: Kind, json: &[u8]) -> Option<Vec<u8>> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Typed<T> {
            api_version: String,
            kind: Kind,
            #[serde(flatten)]
            object: T,
        }
        let api_version = Endpoint::of(kind).api_version();
        let Ok(mut object) = serde_json::from_slice::<W>(json) else {
            let Change::Put(_) = self.decode_as::<W>(kind, json) else { return None };
            // It must stay unreadable, or the snapshot would claim to know more than the cluster told us.
            let mut object = serde_json::to_value(stub(json)).ok()?;
            object["metadata"]["creationTimestamp"] = "unreadable when captured".into();
            return serde_json::to_vec(&Typed { api_version, kind, object }).ok();
        };
        let Change::Put(_) = self.slim(kind, &object, json) else { return None };
        object.redact();
        serde_json::to_vec(&Typed { api_version, kind, object }).ok()
    }
}

fn stub(json: &[u8]) -> wire::Stub {
    serde_json::from_slice(json).unwrap_or_else(|_| {
        let whole: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        wire::Stub {
            metadata: serde::Deserialize::deserialize(&whole["metadata"]).unwrap_or_default(),
            ..Default::default()
        }
    })
}
