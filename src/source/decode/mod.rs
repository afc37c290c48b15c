//! Decodes an object's JSON or protobuf into its slim form in `model`, which has only the fields that we need. An
//! object that cannot be decoded becomes `Unreadable`, and does not affect the others.

mod cni;
mod daemonset;
mod decoder;
mod devices;
mod digest;
mod encoded;
mod event;
mod eviction;
mod fields;
mod intern;
mod karpenter;
mod macros;
mod needs;
mod node;
mod normalise;
mod ownership;
mod parts;
mod pod;
mod pod_spec;
mod pod_status;
mod policy;
mod pool_template;
pub mod protobuf;
mod recommendations;
mod record;
pub mod redact;
mod slim;
mod storage;
mod wire;

pub use decoder::Decoder;
pub use encoded::{Encoded, Encoding};
pub use event::unredacted_message;
pub use wire::{ListMeta, Status};
