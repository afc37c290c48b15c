//! Turns the bytes of one object into a change to the cluster, or into an entry of a snapshot.

use serde::Serialize;

use super::{
    encoded::{Encoded, Encoding},
    intern::Interner,
    protobuf::{Merge, Value},
    slim::{DecodeResult, Wire},
    wire,
};
use crate::{
    model::*,
    source::{endpoint::Endpoint, shorten::shorten},
};

/// Parses an object as the wire type of its kind, and calls a generic method with the result.
macro_rules! dispatch {
    ($this:ident.$method:ident($kind:ident, $object:ident)) => {
        match $kind {
            Kind::Node => $this.$method::<wire::Node>($kind, $object, $object.parse()),
            Kind::Pod => $this.$method::<wire::Pod>($kind, $object, $object.parse()),
            Kind::DaemonSet => $this.$method::<wire::WholeDaemonSet>($kind, $object, $object.parse_json()),
            Kind::Revision => $this.$method::<wire::Revision>($kind, $object, $object.parse_json()),
            Kind::PriorityClass => $this.$method::<wire::PriorityClass>($kind, $object, $object.parse_json()),
            Kind::RuntimeClass => $this.$method::<wire::RuntimeClass>($kind, $object, $object.parse_json()),
            Kind::LimitRange => $this.$method::<wire::LimitRange>($kind, $object, $object.parse_json()),
            Kind::Quota => $this.$method::<wire::Quota>($kind, $object, $object.parse_json()),
            Kind::DisruptionBudget => $this.$method::<wire::Budget>($kind, $object, $object.parse_json()),
            Kind::Event => $this.$method::<wire::Event>($kind, $object, $object.parse_json()),
            Kind::Namespace => $this.$method::<wire::Namespace>($kind, $object, $object.parse_json()),
            Kind::ServiceAccount => $this.$method::<wire::ServiceAccount>($kind, $object, $object.parse_json()),
            Kind::VolumeClaim => $this.$method::<wire::VolumeClaim>($kind, $object, $object.parse_json()),
            Kind::PersistentVolume => $this.$method::<wire::PersistentVolume>($kind, $object, $object.parse_json()),
            Kind::StorageClass => $this.$method::<wire::StorageClass>($kind, $object, $object.parse_json()),
            Kind::Vpa => $this.$method::<wire::Vpa>($kind, $object, $object.parse_json()),
            Kind::PoolTemplate => $this.$method::<wire::PoolTemplate>($kind, $object, $object.parse_json()),
            Kind::KarpenterPool => $this.$method::<wire::KarpenterPool>($kind, $object, $object.parse_json()),
            Kind::DeviceSlice => $this.$method::<wire::DeviceSlice>($kind, $object, $object.parse_json()),
            Kind::DeviceClass => $this.$method::<wire::DeviceClass>($kind, $object, $object.parse_json()),
            Kind::ClaimTemplate => $this.$method::<wire::ClaimTemplate>($kind, $object, $object.parse_json()),
            Kind::DeviceClaim => $this.$method::<wire::DeviceClaim>($kind, $object, $object.parse_json()),
            Kind::CastRecommendation => $this.$method::<wire::CastRecommendation>($kind, $object, $object.parse_json()),
        }
    };
}

/// Decodes objects of every kind. The objects from one decoder share their equal strings and specs.
#[derive(Default)]
pub struct Decoder {
    interner: Interner,
    /// The latest timestamp in any object so far. A snapshot without a header uses it as the current time.
    pub latest: Time,
    /// The resourceVersion of the object that was decoded last.
    pub resource_version: String,
}

impl Decoder {
    /// Whether we can decode the kind from protobuf. Only nodes and pods are numerous enough for that to pay.
    pub fn reads_protobuf(kind: Kind) -> bool {
        matches!(kind, Kind::Node | Kind::Pod)
    }

    pub fn decode(&mut self, kind: Kind, json: &[u8]) -> Change {
        self.decode_encoded(kind, json.into())
    }

    pub fn decode_encoded(&mut self, kind: Kind, object: Encoded) -> Change {
        dispatch!(self.decode_as(kind, object))
    }

    /// Returns the decoded object, and its redacted JSON for a snapshot. Returns `None` for an object that we ignore.
    pub fn redact(&mut self, kind: Kind, object: Encoded) -> Option<(Object, Vec<u8>)> {
        dispatch!(self.redact_as(kind, object))
    }

    fn decode_as<W: Wire>(&mut self, kind: Kind, encoded: Encoded, parsed: DecodeResult<W>) -> Change {
        match &parsed {
            Ok(object) => self.slim(kind, object, encoded),
            Err(error) => self.unreadable(kind, encoded, error),
        }
    }

    fn slim<W: Wire>(&mut self, kind: Kind, object: &W, encoded: Encoded) -> Change {
        let meta = object.meta();
        self.latest = self.latest.max(object.latest());
        self.resource_version.clone_from(&meta.resource_version);
        if meta.name.is_empty() {
            return self.unreadable(kind, encoded, "metadata.name: missing");
        }
        let key = self.interner.key(&meta.namespace, &meta.name);
        match object.slim(key.clone(), &mut self.interner) {
            Ok(Some(object)) => Change::Put(object),
            Ok(None) => Change::Remove(kind, key),
            Err(error) => self.unreadable(kind, encoded, &error),
        }
    }

    fn unreadable(&mut self, kind: Kind, encoded: Encoded, error: &str) -> Change {
        let wire::Stub { metadata, spec } = stub(encoded);
        let key = self.interner.key(&metadata.namespace, &metadata.name);
        self.resource_version = metadata.resource_version;
        // Other controllers store data of any shape in their ControllerRevisions, so only a DaemonSet's counts as
        // unreadable. `wire::Namespace` serves here as a struct that has only metadata.
        if kind == Kind::Revision
            && encoded.parse_json().is_ok_and(|revision: wire::Namespace| revision.metadata.daemonset().is_none())
        {
            return Change::Remove(kind, key);
        }
        let node = match spec.affinity.pin() {
            Some(pinned) if spec.node_name.is_empty() => pinned,
            _ => &spec.node_name,
        };
        let (node, error) = (self.interner.text(node), shorten(&printable(error)));
        Change::Put(Object::Unreadable(Unreadable { kind, key, node, error }))
    }

    fn redact_as<W: Wire>(
        &mut self,
        kind: Kind,
        encoded: Encoded,
        parsed: DecodeResult<W>,
    ) -> Option<(Object, Vec<u8>)> {
        match parsed {
            Ok(mut object) => {
                let Change::Put(slim) = self.slim(kind, &object, encoded) else { return None };
                object.redact();
                Some((slim, with_type(kind, object)?))
            }
            Err(error) => {
                let Change::Put(slim) = self.unreadable(kind, encoded, &error) else { return None };
                // An invalid timestamp keeps the object unreadable in the snapshot. Otherwise the stub would decode as
                // a valid object, and the snapshot would give other answers than the cluster.
                let mut object = serde_json::to_value(stub(encoded)).ok()?;
                object["metadata"]["creationTimestamp"] = "unreadable when captured".into();
                Some((slim, with_type(kind, object)?))
            }
        }
    }
}

fn with_type(kind: Kind, object: impl Serialize) -> Option<Vec<u8>> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Typed<T> {
        api_version: String,
        kind: Kind,
        #[serde(flatten)]
        object: T,
    }
    serde_json::to_vec(&Typed { api_version: Endpoint::of(kind).api_version(), kind, object }).ok()
}

/// Reads as much as it can of the name, the resourceVersion and the node of an object that failed to decode.
fn stub(encoded: Encoded) -> wire::Stub {
    let mut stub = wire::Stub::default();
    match encoded.encoding {
        // The fields before the fault are kept, and protobuf has the metadata first.
        Encoding::Protobuf => stub.merge_from(Value::Bytes(encoded.bytes)).unwrap_or_default(),
        Encoding::Json => match encoded.parse_json() {
            Ok(whole) => stub = whole,
            Err(_) => {
                let whole: serde_json::Value = encoded.parse_json().unwrap_or_default();
                // We do not need the error's path, but reusing this deserializer avoids compiling another one.
                stub.metadata = serde_path_to_error::deserialize(&whole["metadata"]).unwrap_or_default();
            }
        },
    }
    stub
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::{super::protobuf::field, *};

    fn protobuf(bytes: &[u8]) -> Encoded<'_> {
        Encoded { encoding: Encoding::Protobuf, bytes }
    }

    fn pod(container: &[u8], status: &[u8]) -> Vec<u8> {
        let metadata = [field(1, "web"), field(3, "shop")].concat();
        [field(1, metadata), field(2, [field(2, container), field(10, "a")].concat()), field(3, status)].concat()
    }

    #[test]
    fn a_broken_pod_still_names_itself_its_node_and_the_field() {
        // The container's resources hold a field that declares nine bytes and has only one.
        let change = Decoder::default().decode_encoded(Kind::Pod, protobuf(&pod(&field(8, [0x12, 9, 0]), &[])));
        let (key, error) = (Key::new("shop", "web"), "spec.containers.resources: not valid protobuf".into());
        assert_eq!(
            change,
            Change::Put(Object::Unreadable(Unreadable { kind: Kind::Pod, key, node: "a".into(), error }))
        );
    }

    #[test]
    fn what_go_writes_differently_in_the_two_encodings_reads_the_same() {
        // The status has bytes that are not UTF-8, a zero time, and a fixed-width field such as a later release may
        // add.
        let status = [field(4, b"a\xffb"), field(7, []), vec![0xfd, 0x07, 0, 0, 0, 0]].concat();
        let json = json!({
            "metadata": {"name": "web", "namespace": "shop"},
            "spec": {"containers": [{}], "nodeName": "a"},
            "status": {"reason": "a\u{fffd}b", "startTime": null},
        });
        assert_eq!(protobuf(&pod(&[], &status)).parse(), Ok(wire::Pod::deserialize(json).unwrap()));
    }

    #[test]
    fn a_volume_is_read_from_its_source() {
        let volume = [field(1, "data"), field(2, field(10, field(1, "claim")))].concat();
        let expected =
            wire::Volume::deserialize(json!({"name": "data", "persistentVolumeClaim": {"claimName": "claim"}}))
                .unwrap();
        assert_eq!(protobuf(&volume).parse(), Ok(expected));
    }
}
