//! The requests and limits in a pod's spec, and the effective request that results from them.

use super::{Quantities, Quantity, Resources, Text, named_enum};

named_enum!(Role {
    App = "container",
    Init = "init",
    /// An init container with `restartPolicy: Always`.
    Sidecar = "sidecar",
});

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResourceRequirements {
    pub requests: Quantities,
    pub limits: Quantities,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Text,
    pub role: Role,
    pub resources: ResourceRequirements,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodResources {
    /// The init containers and sidecars in the order in which they start, and then the app containers. The order
    /// matters, because an init container runs beside only the sidecars that precede it.
    pub containers: Vec<Container>,
    pub pod_level: ResourceRequirements,
    pub overhead: Quantities,
}

fn add(total: &mut Quantities, more: &Quantities) {
    for (name, quantity) in more {
        total.entry(name.clone()).or_default().0 += quantity.0;
    }
}

/// Raises each amount in `highest` to at least that in `other`.
pub fn raise(highest: &mut Quantities, other: &Quantities) {
    for (name, quantity) in other {
        let entry = highest.entry(name.clone()).or_default();
        *entry = (*entry).max(*quantity);
    }
}

impl PodResources {
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| &*container.name == name)
    }

    pub fn container_mut(&mut self, name: &str) -> Option<&mut Container> {
        self.containers.iter_mut().find(|container| &*container.name == name)
    }

    /// The containers' total of the requests or limits that `pick` selects. For each resource, that is the larger of
    /// two sums: all app containers and sidecars, or any one init container and the sidecars that start before it.
    ///
    /// For example, containers of 100m and 50m CPU with an init container of 200m CPU give 200m CPU.
    pub fn of_containers(&self, pick: fn(&ResourceRequirements) -> &Quantities) -> Quantities {
        let (mut steady, mut sidecars, mut peak) = (Quantities::new(), Quantities::new(), Quantities::new());
        for container in &self.containers {
            let own = pick(&container.resources);
            match container.role {
                Role::App => add(&mut steady, own),
                Role::Sidecar => add(&mut sidecars, own),
                Role::Init => {
                    let mut step = sidecars.clone();
                    add(&mut step, own);
                    raise(&mut peak, &step);
                }
            }
        }
        add(&mut steady, &sidecars);
        raise(&mut steady, &peak);
        steady
    }

    /// Like [`Self::of_containers`], but a pod-level value replaces the containers' total. Overhead is left out.
    pub fn total(&self, pick: fn(&ResourceRequirements) -> &Quantities) -> Quantities {
        let mut total = self.of_containers(pick);
        total.extend(pick(&self.pod_level).clone());
        total
    }

    pub fn exact_request(&self) -> Quantities {
        let mut request = self.total(|resources| &resources.requests);
        add(&mut request, &self.overhead);
        request
    }

    /// The pod's total limits. Overhead is added only to the resources that have a limit.
    pub fn exact_limits(&self) -> Quantities {
        let mut limits = self.total(|resources| &resources.limits);
        for (name, limit) in limits.iter_mut().filter(|(_, limit)| limit.0 != 0) {
            limit.0 += self.overhead.get(name).unwrap_or(&Quantity(0)).0;
        }
        limits
    }

    /// What the scheduler reserves for the pod, including its one pod slot.
    pub fn request(&self) -> Resources {
        let mut request = Resources::rounded(&self.exact_request());
        request.pods = 1;
        request
    }
}
