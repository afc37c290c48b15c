//! A made-up cluster of 40 nodes in which each of our jobs has something to show.
//!
//! - `fluent-bit` raised its CPU request, which stranded its pods on three packed nodes.
//! - `datadog-agent` is inflated by a VPA, whose latest recommendation does not fit everywhere.
//! - `falco` is stalled on an image that cannot be pulled.
//! - `otel-collector` is mostly unready, so its next edit restarts most pods at once. A webhook adds a proxy to it.
//! - `aws-node` crashes on one node, which stays NotReady.
//! - `node-exporter` is killed at its memory limit on the GPU nodes.
//! - `ebs-csi-node` has just evicted a pod of `otel-collector`.

mod agents;
mod cluster;
mod hosts;
mod parts;

pub use cluster::{MINOR, load, objects};
pub use parts::NOW;
