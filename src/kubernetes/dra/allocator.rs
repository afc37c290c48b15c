//! Allocates a node's devices to a pod's requests, so that no two requests get the same device.
//!
//! Mirrors `Allocate` in k8s.io/dynamic-resource-allocation/structured, which searches by backtracking. We do not model
//! claims with constraints, and without them the problem is a bipartite matching. So we find an allocation exactly when
//! upstream does.

use super::claims::{Claims, Objection, Request, Source};
use crate::model::*;

const MAX_DEVICES_PER_CLAIM: usize = 32;

/// The devices of one node that match each request, whether or not they are in use.
#[derive(Default)]
pub struct Candidates<'a> {
    requests: Vec<Matched<'a>>,
    /// Why the remaining claims, which have no entry in `requests`, fail or cannot be predicted.
    objections: Vec<Objection<'a>>,
    /// How many devices the node has.
    devices: usize,
}

/// One request with the devices that match it.
struct Matched<'a> {
    /// The position of the request's claim among the pod's claims.
    claim: usize,
    source: Source<'a>,
    /// The matching plain devices (see [`Device::is_plain`]), as positions among the node's devices.
    devices: Vec<usize>,
    count: usize,
    admin_access: bool,
    /// The request also matches devices that are not plain, and whose allocation we cannot predict.
    matches_non_plain: bool,
}

impl<'a> Claims<'a> {
    pub fn candidates(&self, node: &Node, devices: &[&Device]) -> Candidates<'a> {
        let mut candidates = Candidates { devices: devices.len(), ..Candidates::default() };
        for (position, claim) in self.0.iter().enumerate() {
            if matches!(claim.source, Source::ExtendedResource(name) if node.allocatable.get(name) > 0) {
                continue;
            }
            let matched = |request| Matched::of(request, position, claim.source, devices);
            let requests = claim.requests.as_ref().map_err(|objection| *objection);
            match requests.and_then(|requests| requests.iter().map(matched).collect::<Result<Vec<_>, _>>()) {
                Ok(requests)
                    if requests.iter().any(|request| request.count > MAX_DEVICES_PER_CLAIM)
                        || total(&requests) > MAX_DEVICES_PER_CLAIM =>
                {
                    candidates.objections.push(claim.source.fails("comes to more than the 32 devices of one claim"));
                }
                Ok(requests) => candidates.requests.extend(requests),
                Err(objection) => candidates.objections.push(objection),
            }
        }
        candidates
    }

    /// Returns an uncertain objection if any request may match one of `devices`, which several nodes can reach. We do
    /// not model which node would get such a device.
    pub fn doubt_about_shared(&self, devices: &[&Device]) -> Option<Objection<'a>> {
        let may_match = |request: &Request| devices.iter().any(|device| matches(request, device) != Some(false));
        let claim = self.0.iter().find(|claim| claim.requests.iter().flatten().any(may_match))?;
        Some(claim.source.may_fail("matches devices that several nodes share"))
    }

    /// The uncertain objection for a node whose ResourceSlices are incomplete, because a driver is publishing them.
    pub fn doubt_about_changing_devices(&self) -> Option<Objection<'a>> {
        Some(self.0.first()?.source.may_fail("meets devices that their driver is still publishing"))
    }
}

fn total(requests: &[Matched]) -> usize {
    requests.iter().map(|request| request.count).sum()
}

/// Whether the device satisfies all of the request's selectors. `None` if a selector cannot be evaluated.
fn matches(request: &Request, device: &Device) -> Option<bool> {
    for selector in &request.selectors {
        if !selector.matches(device)? {
            return Some(false);
        }
    }
    Some(true)
}

impl<'a> Matched<'a> {
    fn of(request: &Request, claim: usize, source: Source<'a>, devices: &[&Device]) -> Result<Self, Objection<'a>> {
        let (mut plain, mut matches_non_plain) = (Vec::new(), false);
        for (position, device) in devices.iter().enumerate() {
            match matches(request, device) {
                None => {
                    return Err(source.may_fail("has a selector that fails on a device, or that we cannot evaluate"));
                }
                Some(true) if device.is_plain => plain.push(position),
                Some(true) => matches_non_plain = true,
                Some(false) => {}
            }
        }
        if matches_non_plain && request.count.is_none() {
            return Err(source.may_fail(NOT_PLAIN));
        }
        // A request for all matching devices needs at least one, so it fails on a node that has none.
        let count = request.count.unwrap_or(plain.len().max(1));
        Ok(Matched { claim, source, devices: plain, count, admin_access: request.admin_access, matches_non_plain })
    }
}

const NOT_PLAIN: &str = "matches devices that are tainted, partitioned, shareable or bound on a condition";

impl<'a> Candidates<'a> {
    /// Returns the positions of the devices that the pod would take. Devices that it gets by admin access are not
    /// listed, since they stay free for other pods.
    pub fn allocate(&self, is_free: impl Fn(usize) -> bool) -> Result<Vec<usize>, Objection<'a>> {
        if let Some(certain) = self.objections.iter().find(|objection| objection.is_certain) {
            return Err(*certain);
        }
        let taken = self.assign(self.requests.iter(), &is_free).map_err(|unmet| self.objection_to(unmet, &is_free))?;
        self.objections.first().map_or(Ok(taken), |doubt| Err(*doubt))
    }

    /// Explains why the request `unmet` got too few devices. The objection is uncertain if the scheduler might still
    /// find an allocation by means that we do not model.
    fn objection_to(&self, unmet: &Matched<'a>, is_free: &impl Fn(usize) -> bool) -> Objection<'a> {
        let is_met_alone = |request: &Matched| {
            self.assign(self.requests.iter().filter(|other| other.claim == request.claim), is_free).is_ok()
        };
        if self.requests.iter().any(|request| request.matches_non_plain) {
            unmet.source.may_fail(NOT_PLAIN)
        } else if self.requests.iter().any(|request| request.admin_access) && self.requests.iter().all(is_met_alone) {
            unmet.source.may_fail("shares devices with another claim of the pod, by admin access")
        } else if unmet.devices.is_empty() {
            unmet.source.fails("matches no device of the node")
        } else {
            unmet.source.fails("finds too few free devices")
        }
    }

    /// Assigns devices to `requests`, and returns the positions of those taken without admin access. The error is the
    /// first request that cannot be met.
    fn assign<'r>(
        &self,
        requests: impl Iterator<Item = &'r Matched<'a>>,
        is_free: &impl Fn(usize) -> bool,
    ) -> Result<Vec<usize>, &'r Matched<'a>> {
        let mut takers = vec![None; self.devices];
        for request in requests {
            for _ in 0..request.count {
                if !take_one(request, &mut takers, &mut vec![false; self.devices], is_free) {
                    return Err(request);
                }
            }
        }
        Ok((0..self.devices).filter(|device| takers[*device].is_some_and(|taker| !taker.admin_access)).collect())
    }
}

/// Assigns one more device to `request`, and returns whether that worked. It takes an unassigned device if there is
/// one, and otherwise a device whose request can be moved to another device (an augmenting path).
///
/// `takers` holds the request that each device is assigned to, and `tried` the devices that this search has visited.
fn take_one<'r, 'a>(
    request: &'r Matched<'a>,
    takers: &mut [Option<&'r Matched<'a>>],
    tried: &mut [bool],
    is_free: &impl Fn(usize) -> bool,
) -> bool {
    let usable = || request.devices.iter().copied().filter(|device| request.admin_access || is_free(*device));
    let untaken = usable().find(|device| takers[*device].is_none());
    let found = untaken.or_else(|| {
        usable().find(|device| {
            let is_first_try = !std::mem::replace(&mut tried[*device], true);
            is_first_try && takers[*device].is_some_and(|taker| take_one(taker, takers, tried, is_free))
        })
    });
    let Some(device) = found else { return false };
    takers[device] = Some(request);
    true
}
