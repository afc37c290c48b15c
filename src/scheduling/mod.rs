//! Kubernetes' own rules, restated: what the API server, the DaemonSet controller and the scheduler will do.

pub mod admission;
pub mod eligibility;
pub mod fit;
pub mod limit_range;
pub mod preemption;
pub mod quota;
pub mod rolling;
