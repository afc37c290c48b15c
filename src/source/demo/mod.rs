//! A made-up cluster of 40 nodes, with an example of each main problem that we detect.
//!
//! - `fluent-bit` raised its CPU request, which left its pods Pending on three full nodes.
//! - `datadog-agent` has its requests raised by a VPA, whose latest recommendation does not fit everywhere.
//! - `falco` is stalled on an image that cannot be pulled.
//! - `otel-collector` is mostly unready, so its next edit restarts most pods at once. A webhook adds a proxy to it.
//! - `aws-node` crashes on one node, which stays NotReady.
//! - `node-exporter` is killed at its memory limit on the GPU nodes.
//! - `ebs-csi-node` has just preempted a pod of `otel-collector`.

mod agents;
mod cluster;
mod hosts;
mod parts;

pub use cluster::{MINOR, load, objects};
pub use parts::NOW;
