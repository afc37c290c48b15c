//! The methods by which the follower controls a run that it has started. Such a run ends as soon as it holds no node
//! and can claim none.

use std::{collections::BTreeSet, sync::Arc};

use super::state::Run;
use crate::{
    model::*,
    reconcile::{
        evictor::Evictor,
        options::{Goal, RunOptions},
    },
    simulate::room::{Unhelped, Victim},
};

impl Run {
    /// Hands the run the evictor of the follower's previous run, so that the limits on evictions hold across runs.
    pub(in crate::reconcile) fn with_evictor(self, evictor: Evictor) -> Run {
        Run { evictor, ..self }
    }

    pub(in crate::reconcile) fn into_evictor(self) -> Evictor {
        self.evictor
    }

    pub(in crate::reconcile) fn held_nodes(&self) -> impl Iterator<Item = &Text> {
        self.claims.held.keys()
    }

    /// Sets the nodes and the limits for the next pass. `nodes` must not be empty, since an empty set means every node.
    pub(in crate::reconcile) fn set_scope(&mut self, nodes: BTreeSet<Text>, options: RunOptions) {
        if self.goal != Goal::CleanUp {
            self.goal = Goal::MakeRoom { only: nodes };
        }
        self.options = Arc::new(options);
    }

    pub(in crate::reconcile) fn take_unhelped(&mut self) -> Vec<Unhelped> {
        std::mem::take(&mut self.unhelped)
    }

    pub(in crate::reconcile) fn take_evicted(&mut self) -> Vec<Victim> {
        std::mem::take(&mut self.evictor.evictions.done)
    }

    /// Whether the pod has an open eviction, which is one that has gone through or may have.
    pub(in crate::reconcile) fn is_open(&self, pod: &Key) -> bool {
        self.evictor.evictions.open.iter().any(|open| open.key() == *pod)
    }
}
