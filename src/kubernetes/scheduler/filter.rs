//! What every filter has in common.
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
    /// Turns to a node, with every pod that occupies it in place.
    fn set_node(&mut self, node: &'a NodeInfo<'a>);

    fn remove_pod(&mut self, _pod: &'a Pod) {}

    fn add_pod(&mut self, _pod: &'a Pod) {}

    /// Takes a pod to have come to any node, or with `by` of -1 to have left it. It holds from the next `set_node` on,
    /// and only filters that look beyond one node heed it.
    fn assume(&mut self, _pod: &'a Pod, _node: &'a Node, _by: i64) {}

    fn status(&self) -> Status;

    /// What lies behind a status other than `Pass`. Only asked for the nodes that are shown.
    fn obstacles(&self) -> Vec<Obstacle<'a>>;
}

#[derive(Clone, Copy, Debug)]
pub enum Obstacle<'a> {
    Short(Amount<'a>),
    NotAdvertised(&'a str),
    PortHeld(&'a HostPort, &'a Pod),
    Mismatch(Mismatch<'a>),
    /// The required anti-affinity of this pod selects ours.
    AntiAffinityOf(&'a Pod),
    AntiAffinityTo(&'a Pod),
    UnmetAffinity(&'a PodAffinityTerm),
    NoTopologyLabel(&'a str),
    Skew(&'a SpreadConstraint, i64),
    /// A claim's name, and the rest of the sentence.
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
