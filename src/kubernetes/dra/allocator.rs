//! Gives each of a pod's requests devices of its own.
//!
//! Mirrors `Allocate` in k8s.io/dynamic-resource-allocation/structured. Upstream backtracks. Without constraints that
//! comes to a bipartite matching, which finds an allocation exactly when upstream does.

use super::claims::{Claims, Objection, Request, Source};
use crate::model::*;

const MOST_PER_CLAIM: usize = 32;

/// Which devices of one node each request could have, whoever holds them now.
#[derive(Default)]
pub struct Candidates<'a> {
    requests: Vec<Matched<'a>>,
    /// What is wrong with the claims that are not among `requests`.
    objections: Vec<Objection<'a>>,
    devices: usize,
}

struct Matched<'a> {
    claim: usize,
    source: Source<'a>,
    /// Positions among the node's devices.
    devices: Vec<usize>,
    count: usize,
    admin_access: bool,
    /// Further devices match that are not plain.
    has_others: bool,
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
                    if requests.iter().any(|it| it.count > MOST_PER_CLAIM) || total(&requests) > MOST_PER_CLAIM =>
                {
                    candidates.objections.push(claim.source.fails("comes to more than the 32 devices of one claim"));
                }
                Ok(requests) => candidates.requests.extend(requests),
                Err(objection) => candidates.objections.push(objection),
            }
        }
        candidates
    }

    /// A doubt, if some request could be met from these devices, which belong to no single node.
    pub fn doubt_about_shared(&self, devices: &[&Device]) -> Option<Objection<'a>> {
        let may_match = |request: &Request| devices.iter().any(|device| matches(request, device) != Some(false));
        let claim = self.0.iter().find(|claim| claim.requests.iter().flatten().any(may_match))?;
        Some(claim.source.may_fail("matches devices that several nodes share"))
    }

    pub fn doubt_about_changing_devices(&self) -> Option<Objection<'a>> {
        Some(self.0.first()?.source.may_fail("meets devices that their driver is still publishing"))
    }
}

fn total(requests: &[Matched]) -> usize {
    requests.iter().map(|request| request.count).sum()
}

/// `None` if a selector fails.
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
        let (mut plain, mut has_others) = (Vec::new(), false);
        for (position, device) in devices.iter().enumerate() {
            match matches(request, device) {
                None => {
                    return Err(source.may_fail("has a selector that fails on a device, or that we cannot evaluate"));
                }
                Some(true) if device.is_plain => plain.push(position),
                Some(true) => has_others = true,
                Some(false) => {}
            }
        }
        if has_others && request.count.is_none() {
            return Err(source.may_fail(NOT_PLAIN));
        }
        // A request for all devices fails where there is none.
        let count = request.count.unwrap_or(plain.len().max(1));
        Ok(Matched { claim, source, devices: plain, count, admin_access: request.admin_access, has_others })
    }
}

const NOT_PLAIN: &str = "matches devices that are tainted, partitioned, shareable or bound on a condition";

impl<'a> Candidates<'a> {
    /// The positions of the devices that the pod would keep from others.
    pub fn allocate(&self, is_free: impl Fn(usize) -> bool) -> Result<Vec<usize>, Objection<'a>> {
        if let Some(certain) = self.objections.iter().find(|objection| objection.is_certain) {
            return Err(*certain);
        }
        let taken = self.assign(self.requests.iter(), &is_free).map_err(|unmet| self.why_not(unmet, &is_free))?;
        self.objections.first().map_or(Ok(taken), |doubt| Err(*doubt))
    }

    fn why_not(&self, unmet: &Matched<'a>, is_free: &impl Fn(usize) -> bool) -> Objection<'a> {
        let is_met_alone =
            |it: &Matched| self.assign(self.requests.iter().filter(|o| o.claim == it.claim), is_free).is_ok();
        if self.requests.iter().any(|request| request.has_others) {
            unmet.source.may_fail(NOT_PLAIN)
        } else if self.requests.iter().any(|request| request.admin_access) && self.requests.iter().all(is_met_alone) {
            unmet.source.may_fail("shares devices with another claim of the pod, by admin access")
        } else if unmet.devices.is_empty() {
            unmet.source.fails("matches no device of the node")
        } else {
            unmet.source.fails("finds too few free devices")
        }
    }

    /// The error is the first request that cannot be met.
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

/// Takes the first device that nobody has, or else one whose taker can make do with another.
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
    found.inspect(|device| takers[*device] = Some(request)).is_some()
}
