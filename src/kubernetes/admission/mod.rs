//! Admission: what the API server adds to a new pod, and the built-in checks by which it may refuse the pod.

mod chain;
pub mod defaults;
pub mod limit_range;
pub mod pod_security;
pub mod priority;
pub mod quota;
mod runtime_class;
pub mod scc;
mod validation;

pub use chain::{Admitted, admit, invalid_template, refusals_of_resources, refusals_of_template};
