//! The scheduler's resource and host port filters, for a pod that is pinned to one node.

use crate::model::*;

/// The pod that asks for room.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub request: &'a Resources,
    pub ports: &'a [HostPort],
    pub priority: i32,
    /// The cluster's minor release.
    pub minor: u32,
}

impl<'a> Incoming<'a> {
    pub fn of(pod: &'a Pod, minor: u32) -> Self {
        Incoming { request: &pod.shape.request, ports: &pod.shape.ports, priority: pod.shape.priority, minor }
    }

    /// The port that `holder` would deny it.
    pub fn clash(&self, holder: &[HostPort]) -> Option<&'a HostPort> {
        let counts = |port: &&HostPort| self.minor >= 34 || !port.of_sidecar;
        self.ports.iter().filter(counts).find(|port| holder.iter().filter(counts).any(|held| port.conflicts(held)))
    }

    /// Bound pods are in the way, and so are nominated ones of equal or higher priority.
    pub fn yields_to(&self, pod: &Pod) -> bool {
        pod.occupies() || pod.nominated && !pod.bound && pod.is_live() && pod.shape.priority >= self.priority
    }
}

/// A node with its pods summed up once, for any number of questions.
pub struct Site<'a> {
    pub node: &'a Node,
    pub pods: &'a [Pod],
    /// Allocatable minus the requests of the bound, non-terminal pods.
    pub free: Resources,
    nominated: Vec<&'a Pod>,
    with_ports: Vec<&'a Pod>,
}

#[derive(Clone, Debug, Default)]
pub struct Fit<'a> {
    /// What would be left of each resource that the pod requests, and of CPU, memory and slots.
    pub headroom: Resources,
    pub port_holders: Vec<&'a Pod>,
}

impl Fit<'_> {
    pub fn succeeds(&self, request: &Resources) -> bool {
        self.port_holders.is_empty() && self.headroom.shortfalls(request).next().is_none()
    }
}

pub fn is_among(pod: &Pod, pods: &[&Pod]) -> bool {
    pods.iter().any(|other| std::ptr::eq(*other, pod))
}

impl<'a> Site<'a> {
    pub fn new(node: &'a Node, pods: &'a [Pod]) -> Self {
        let mut site = Site { node, pods, free: node.allocatable.clone(), nominated: vec![], with_ports: vec![] };
        for pod in pods {
            if pod.occupies() {
                site.free -= &pod.shape.request;
            } else if pod.nominated {
                site.nominated.push(pod);
            }
            if !pod.shape.ports.is_empty() {
                site.with_ports.push(pod);
            }
        }
        site
    }

    /// How `incoming` fits once the pods in `gone` have left.
    pub fn fit(&self, incoming: &Incoming, gone: &[&Pod]) -> Fit<'a> {
        let in_the_way = |pod: &&&Pod| incoming.yields_to(pod) && !is_among(pod, gone);
        let mut headroom = self.free.only(incoming.request);
        for pod in gone.iter().filter(|pod| pod.occupies()) {
            headroom += &pod.shape.request.only(incoming.request);
        }
        for pod in self.nominated.iter().filter(in_the_way) {
            headroom -= &pod.shape.request.only(incoming.request);
        }
        headroom -= incoming.request;
        let candidates = if incoming.ports.is_empty() { &[] } else { &self.with_ports[..] };
        let holders = candidates.iter().filter(in_the_way).filter(|pod| incoming.clash(&pod.shape.ports).is_some());
        Fit { headroom, port_holders: holders.copied().collect() }
    }
}
