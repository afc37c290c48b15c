//! What a pod asks of DRA: the claims made from its templates, and extended resources that a DeviceClass supplies.

use std::fmt;

use super::selector::{Allowance, Matcher};
use crate::{
    kubernetes::releases::{Feature, Release},
    model::*,
};

const ADMIN_ACCESS: &str = "resource.kubernetes.io/admin-access";

/// Why a claim cannot be allocated, or why we cannot tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Objection<'a> {
    of: Source<'a>,
    /// The end of a sentence whose subject is the claim, such as "does not exist".
    what: &'static str,
    /// True if the allocation certainly fails, and false if we cannot predict it.
    pub is_certain: bool,
}

/// The name of the ResourceClaimTemplate or the extended resource that a claim comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Source<'a> {
    Template(&'a str),
    ExtendedResource(&'a str),
}

impl<'a> Source<'a> {
    pub fn fails(self, what: &'static str) -> Objection<'a> {
        Objection { of: self, what, is_certain: true }
    }

    pub fn may_fail(self, what: &'static str) -> Objection<'a> {
        Objection { of: self, what, is_certain: false }
    }
}

impl fmt::Display for Objection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.of {
            Source::Template(name) => write!(f, "the ResourceClaimTemplate {name} {}", self.what),
            Source::ExtendedResource(name) => write!(f, "the request for {name} {}", self.what),
        }
    }
}

/// All DRA claims of one pod, with their selectors ready to evaluate.
pub struct Claims<'a>(pub(super) Vec<Claim<'a>>);

pub(super) struct Claim<'a> {
    pub source: Source<'a>,
    pub requests: Result<Vec<Request>, Objection<'a>>,
}

pub(super) struct Request {
    /// The DeviceClass's selectors, followed by the request's own.
    pub selectors: Vec<Matcher>,
    /// How many devices are wanted. `None` means all that match.
    pub count: Option<usize>,
    pub admin_access: bool,
}

/// The DeviceClass that supplies an extended resource. If several name it, the newest counts.
///
/// A class with `extendedResourceName` needs no check of the release: the API server drops that field while the feature
/// gate is off.
pub fn class_supplying<'a>(cluster: &'a Cluster, release: Release, resource: &str) -> Option<&'a DeviceClass> {
    if let Some(name) = resource.strip_prefix("deviceclass.resource.kubernetes.io/") {
        return cluster.device_classes.named(name).filter(|_| release.has(Feature::DraExtendedResource));
    }
    let classes = cluster.device_classes.values().filter(|class| class.extended_resource == resource);
    classes.min_by_key(|class| std::cmp::Reverse(class.created))
}

impl<'a> Claims<'a> {
    /// `None` if the pod asks for no device.
    pub fn of(pod: &'a Pod, cluster: &Cluster, release: Release) -> Option<Self> {
        let has_template =
            pod.info.constraints.as_ref().is_some_and(|constraints| !constraints.claim_templates.is_empty());
        if !has_template && !pod.info.request.iter().any(|Amount(resource, _)| resource.contains('/')) {
            return None;
        }
        let mut claims = Vec::new();
        let devices = cluster.device_slices.values().map(|slice| slice.devices.len()).sum();
        let allowance = &mut Allowance::for_devices(devices);
        for name in pod.info.constraints.iter().flat_map(|constraints| &constraints.claim_templates) {
            let source = Source::Template(name);
            claims.push(Claim {
                source,
                requests: of_template(cluster, &Key::new(&pod.key.namespace, name), source, allowance),
            });
        }
        for Amount(resource, count) in pod.info.request.iter().filter(|amount| amount.1 > 0 && amount.0.contains('/')) {
            let Some(class) = class_supplying(cluster, release, resource) else { continue };
            let (source, count) = (Source::ExtendedResource(resource), usize::try_from(count).ok());
            let request =
                DeviceRequest { class: class.key.name.clone(), selectors: vec![], count, admin_access: false };
            claims.push(Claim {
                source,
                requests: compile(cluster, &request, source, allowance).map(|request| vec![request]),
            });
        }
        if claims.is_empty() { None } else { Some(Claims(claims)) }
    }

    /// Whether the pod may keep devices from other pods. It cannot if all of its requests are for admin access.
    pub fn may_take_devices(&self) -> bool {
        self.0
            .iter()
            .any(|claim| !claim.requests.as_ref().is_ok_and(|all| all.iter().all(|request| request.admin_access)))
    }

    pub fn extended_resources(&self) -> Vec<&'a str> {
        let name =
            |claim: &Claim<'a>| if let Source::ExtendedResource(name) = claim.source { Some(name) } else { None };
        self.0.iter().filter_map(name).collect()
    }
}

fn of_template<'a>(
    cluster: &Cluster,
    key: &Key,
    source: Source<'a>,
    allowance: &mut Allowance,
) -> Result<Vec<Request>, Objection<'a>> {
    let Some(template) = cluster.claim_templates.get(key) else {
        let is_known = cluster.would_have_if_it_existed(Kind::ClaimTemplate, key);
        return Err(if is_known { source.fails("does not exist") } else { source.may_fail("was not read") });
    };
    if let Some(what) = template.unmodelled {
        return Err(source.may_fail(what));
    }
    let forbids_admin =
        cluster.namespaces.named(&key.namespace).is_some_and(|namespace| !namespace.labels.has(ADMIN_ACCESS, "true"));
    if forbids_admin && template.requests.iter().any(|request| request.admin_access) {
        return Err(source.fails("asks for admin access, which its namespace's labels do not allow"));
    }
    template.requests.iter().map(|request| compile(cluster, request, source, allowance)).collect()
}

fn compile<'a>(
    cluster: &Cluster,
    request: &DeviceRequest,
    source: Source<'a>,
    allowance: &mut Allowance,
) -> Result<Request, Objection<'a>> {
    let Some(class) = cluster.device_classes.named(&request.class) else {
        return Err(if cluster.would_have_if_it_existed(Kind::DeviceClass, &Key::new("", &request.class)) {
            source.fails("names a DeviceClass that does not exist")
        } else {
            source.may_fail("names a DeviceClass that was not read")
        });
    };
    let is_unread = |kind| cluster.unread_kinds.contains(&kind) || cluster.unreadable_of(kind).next().is_some();
    if is_unread(Kind::DeviceSlice) || is_unread(Kind::DeviceClaim) {
        return Err(source.may_fail("depends on ResourceSlices or ResourceClaims that were not read"));
    }
    let selectors = class.selectors.iter().chain(&request.selectors).map(|selector| Matcher::new(selector, allowance));
    let selectors = selectors.collect::<Result<_, _>>().map_err(|what| source.may_fail(what))?;
    Ok(Request { selectors, count: request.count, admin_access: request.admin_access })
}
