//! End-to-end tests on a real control plane, with a stand-in only for the kubelet. Run them with `scripts/e2e`.

mod alerting;
mod dashboards;
mod deploy;
mod faults;
mod support;
