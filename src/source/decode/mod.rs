//! From an object's JSON or protobuf to its slim form. One that cannot be read becomes `Unreadable` and harms no other.

mod autoscaling;
mod daemonset;
mod decoder;
mod digest;
mod encoded;
mod intern;
mod macros;
mod node;
mod parts;
mod pod;
mod policy;
mod pool_template;
pub mod protobuf;
mod slim;
mod wire;

pub use daemonset::without_secrets;
pub use decoder::Decoder;
pub use encoded::{Encoded, Encoding};
pub use wire::{ListMeta, Status};
