//! Reads Kubernetes objects from an API server, from files or from the demo, and turns them into changes to the model.
//! Every source goes through the same [`decode::Decoder`].

pub mod api;
mod clock;
pub mod decode;
pub mod demo;
mod endpoint;
pub mod files;
mod loaded;
mod shorten;

pub use clock::now;
pub use endpoint::{Endpoint, escape};
pub use loaded::Loaded;
