//! A proposed DaemonSet as the API server would store it, and the pod that the controller would create from it.

use crate::{
    model::*,
    predict::{ClusterIndex, DaemonSetInfo, DryRun, Inputs, Judge, NextPod},
};

#[derive(Clone, Default)]
pub struct Proposal {
    /// The manifest, merged with the fields of the live DaemonSet that survive an apply.
    pub daemonset: DaemonSet,
    /// The manifest before that merge. `None` if there was no merge.
    pub as_written: Option<DaemonSet>,
    /// The merge if every live field that the manifest omits were to survive. It is set only if we cannot tell which
    /// fields survive, and the template would differ.
    pub if_all_survives: Option<DaemonSet>,
    pub dry_run: Option<DryRun>,
    /// `make-room` is going to run for this DaemonSet.
    pub makes_room: bool,
    /// Why the API server would refuse to store the DaemonSet.
    pub refusals: Vec<String>,
    pub warnings: Vec<String>,
}

impl From<DaemonSet> for Proposal {
    fn from(daemonset: DaemonSet) -> Proposal {
        Proposal { daemonset, ..Proposal::default() }
    }
}

/// The next pod of a proposed DaemonSet, whose template may differ from that of the live one.
pub fn proposed_pod(
    inputs: &Inputs,
    index: &ClusterIndex,
    proposed: &DaemonSetInfo,
    dry_run: Option<&DryRun>,
) -> NextPod {
    let existing = inputs.cluster.daemonsets.get(&proposed.key);
    let mut next = inputs.next_pod(proposed);
    next.is_of_new_template = existing.is_none_or(|existing| existing.template.digest != proposed.template.digest);
    if let Some(dry_run) = dry_run {
        next.adopt(dry_run);
    }
    if let Some(existing) = existing
        && next.is_of_new_template
        && !matches!(dry_run, Some(DryRun::Admitted(_)))
    {
        next.doubts.extend(unexplained_refusal(inputs, index, existing));
    }
    next
}

fn unexplained_refusal(inputs: &Inputs, index: &ClusterIndex, existing: &DaemonSet) -> Option<String> {
    let present = inputs.daemonset(index, existing);
    // Return early if nothing is refused, to avoid the cost of building a Judge.
    present.refusal_of_every_pod()?;
    Judge::new(inputs, index, &present, &inputs.next_pod(&present)).unexplained_refusal()
}
