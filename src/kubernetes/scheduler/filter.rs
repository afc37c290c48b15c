//! The interface of a scheduler filter, and the obstacles that filters report.
//!
//! Mirrors `FilterPlugin` and `PreFilterExtensions` in `pkg/scheduler/framework/interface.go`.

use std::fmt;

use super::node_info::NodeInfo;
use crate::{
    kubernetes::{dra::Objection, node_matching::Mismatch},
    model::*,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Pass,
    Fail(Reasons),
    /// The real filter might fail, and we do not model enough of it to tell.
    Unknown,
}

/// A filter is made once for a pod, by its `pre_filter`, which returns `None` if the pod can never fail it. It then
/// looks at one node at a time. Preemption takes pods off that node and puts them back.
pub trait Filter<'a> {
    /// Switches to another node, and counts every pod that occupies it.
    fn set_node(&mut self, node: &'a NodeInfo<'a>);

    fn remove_pod(&mut self, _pod: &'a Pod) {}

    fn add_pod(&mut self, _pod: &'a Pod) {}

    /// Supposes that `pod` has arrived on `node` (`by` is 1) or has left it (`by` is -1). The node need not be the
    /// current one. This takes effect at the next `set_node`, and matters only to filters that look beyond one node.
    fn assume(&mut self, _pod: &'a Pod, _node: &'a Node, _by: i64) {}

    /// Supposes that `pod` may have left `node`, so that it no longer satisfies our pod's required affinity. Unlike
    /// `assume`, this never lets a further node pass.
    fn stop_counting_on(&mut self, _pod: &'a Pod, _node: &'a Node) {}

    fn status(&self) -> Status;

    /// Explains a status other than `Pass`. It is called only for the nodes that are shown to the user.
    fn obstacles(&self) -> Vec<Obstacle<'a>>;
}

/// One specific reason why a filter fails on a node, or cannot tell.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle<'a> {
    /// The node lacks this amount of a resource.
    Short(Amount<'a>),
    NotAdvertised(&'a str),
    PortHeld(&'a HostPort, &'a Pod),
    Mismatch(Mismatch<'a>),
    /// This other pod has a required anti-affinity that selects our pod.
    AntiAffinityOf(&'a Pod),
    /// Our pod has a required anti-affinity that selects this other pod.
    AntiAffinityTo(&'a Pod),
    UnmetAffinity(&'a PodAffinityTerm),
    NoTopologyLabel(&'a str),
    /// A spread constraint, and the skew that our pod would cause.
    Skew(&'a SpreadConstraint, i64),
    /// A PersistentVolumeClaim's name, and the end of a sentence about it, such as "is not bound".
    Claim(&'a str, &'static str),
    Devices(Objection<'a>),
    UndeclaredFeature(&'a str),
    Unread(Kind),
}

impl fmt::Display for Obstacle<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::Short(amount) => write!(f, "short {amount}"),
            Obstacle::NotAdvertised(resource) => write!(f, "the node does not advertise {resource}"),
            Obstacle::PortHeld(port, holder) => write!(f, "port {port} is held by {}", holder.key),
            Obstacle::Mismatch(mismatch) => mismatch.fmt(f),
            Obstacle::AntiAffinityOf(pod) => write!(f, "required anti-affinity of {}", pod.key),
            Obstacle::AntiAffinityTo(pod) => write!(f, "its required anti-affinity to {}", pod.key),
            Obstacle::UnmetAffinity(term) => {
                write!(
                    f,
                    "its required affinity finds no pod with {} by {}",
                    all_of(&term.selector.0),
                    term.topology_key
                )
            }
            Obstacle::NoTopologyLabel(key) => write!(f, "the node has no label {key} to spread by"),
            Obstacle::Skew(SpreadConstraint { topology_key, max_skew, .. }, skew) => {
                write!(f, "the spread by {topology_key} would be off by {skew}, and maxSkew is {max_skew}")
            }
            Obstacle::Claim(name, what) => write!(f, "the claim {name} {what}"),
            Obstacle::Devices(objection) => objection.fmt(f),
            Obstacle::UndeclaredFeature(feature) => write!(f, "the node does not declare the feature {feature}"),
            Obstacle::Unread(kind) => write!(f, "{kind}s, which were not read"),
        }
    }
}
