//! Merges a manifest with the cluster's DaemonSet, and decodes the result.

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    kubernetes::apply::{Merge, drop_ports_of_one_number},
    model::*,
    simulate::plan::Proposal,
    source::{decode::Decoder, files::manifest::Manifest},
};

/// Predicts the DaemonSet that the API server would store if `manifest` were applied to `live`. `live` is `None` if the
/// manifest creates the DaemonSet.
pub fn proposal(manifest: &Manifest, live: Option<&DaemonSet>) -> Result<Proposal> {
    let Object::DaemonSet(written) = &manifest.object else { bail!("only a DaemonSet can be proposed") };
    let mut proposal = Proposal::from(written.clone());
    let Some(live) = live else {
        proposal.refusals.extend(refusal_of_name(&written.key.name));
        return Ok(proposal);
    };
    let Some(live_spec) = live.spec_fields() else {
        if live.template.digest != written.template.digest {
            let text = "A snapshot of format 1 cannot tell which fields differ or survive. Take a new one.";
            proposal.warnings.push(text.into());
        }
        return Ok(proposal);
    };

    let merged_by = |ownership: &Ownership| {
        let mut json = manifest.json.clone();
        json["spec"] = Merge { ownership, nulls: &manifest.nulls }.specs(&manifest.json["spec"], &live_spec);
        json
    };
    let mut merged = merged_by(&live.ownership);
    if live.ownership.method.is_three_way() {
        let dropped = all_of(drop_ports_of_one_number(&mut merged["spec"], &live_spec));
        if !dropped.is_empty() {
            proposal.warnings.push(format!(
                "A client-side apply drops the port {dropped} without a word, since it tells ports apart by number \
                 alone. Apply it on the server's side."
            ));
        }
    }
    proposal
        .refusals
        .extend(refusal_of_strategy(&merged["spec"]["updateStrategy"], &manifest.json["spec"]["updateStrategy"]));
    proposal.as_written = Some(std::mem::replace(&mut proposal.daemonset, decoded(&merged)?));
    // Without knowing how the DaemonSet is applied, we cannot tell whether the fields that the manifest leaves out
    // survive. So also merge as if all of them did, and keep that result if its template differs.
    if live.ownership.method == ApplyMethod::Unknown {
        let mut everything = Ownership::default();
        Child::root(&live_spec).walk(&mut |field| _ = everything.surviving.insert(field.path.clone(), String::new()));
        let other = decoded(&merged_by(&everything))?;
        proposal.if_all_survives = Some(other).filter(|other| other.template != proposal.daemonset.template);
    }
    Ok(proposal)
}

/// Merges the manifest's spec into `stored`, the whole object from the API server. The result is complete, and so can
/// be sent as an update.
pub fn with_stored(manifest: &Manifest, ownership: &Ownership, stored: &Value) -> Value {
    let mut merged = stored.clone();
    merged["spec"] = Merge { ownership, nulls: &manifest.nulls }.specs(&manifest.json["spec"], &stored["spec"]);
    if ownership.method.is_three_way() {
        drop_ports_of_one_number(&mut merged["spec"], &stored["spec"]);
    }
    merged
}

pub fn decoded(json: &Value) -> Result<DaemonSet> {
    match Decoder::default().decode(Kind::DaemonSet, json.to_string().as_bytes()) {
        Change::Put(Object::DaemonSet(daemonset)) => Ok(daemonset),
        Change::Put(Object::Unreadable(unreadable)) => {
            bail!("DaemonSet {} cannot be read once it is applied: {}", unreadable.key, unreadable.error)
        }
        _ => bail!("a DaemonSet cannot be read once it is applied"),
    }
}

/// Says why the API server would refuse this name, if it would. Mirrors `IsDNS1123Subdomain` in k8s.io/apimachinery.
fn refusal_of_name(name: &str) -> Option<String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_label = |part: &str| !part.is_empty() && part.chars().all(is_allowed) && part.trim_matches('-') == part;
    if name.len() <= 253 && name.split('.').all(is_label) {
        return None;
    }
    Some(
        "its name must be up to 253 lower-case letters, digits, - and ., and begin and end with a letter or a digit"
            .into(),
    )
}

/// Says why the API server would refuse the merged update strategy, if it would. Exactly one of `maxUnavailable` and
/// `maxSurge` must be 0, and the merge can break that rule: a `maxSurge: 1` that somebody patched in survives beside
/// the manifest's `maxUnavailable: 1`.
fn refusal_of_strategy(merged: &Value, written: &Value) -> Option<String> {
    let limits = &merged["rollingUpdate"];
    let is_zero = |limit: &Value| *limit == 0 || limit == "0%";
    let surges = !limits["maxSurge"].is_null() && !is_zero(&limits["maxSurge"]);
    if merged["type"] == "OnDelete"
        || *limits == written["rollingUpdate"]
        || surges == is_zero(&limits["maxUnavailable"])
    {
        return None;
    }
    Some(format!("with what survives, rollingUpdate is {limits}; exactly one of maxUnavailable and maxSurge must be 0"))
}
