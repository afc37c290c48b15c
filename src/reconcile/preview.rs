//! What a run would do, for when `--yes` is not given. A run's default limit on evictions comes from here too.

use super::{
    options::{Goal, RunOptions},
    steps::{Step, StepPlanner, with_judge},
};
use crate::{
    model::*,
    predict::Inputs,
    simulate::room::{Evictions, RoomPlan},
};

pub struct Preview {
    /// Their clearings have been moved to `room`.
    pub steps: Vec<Step>,
    pub room: RoomPlan,
    /// The most pods that a run would evict.
    pub max_evictions: usize,
}

/// `ds` may be a proposed one.
pub fn preview(inputs: &Inputs, ds: &DaemonSet, goal: &Goal, options: &RunOptions, evictions: &Evictions) -> Preview {
    with_judge(inputs, ds, goal, |judge| {
        let mut planner = StepPlanner::new(judge, goal, options, evictions);
        planner.looks_ahead = matches!(goal, Goal::MakeRoom { .. });
        let (mut steps, mut room) = (Vec::new(), RoomPlan::default());
        for (node, action) in planner.nodes_to_do() {
            let mut step = planner.step(node, action);
            room.clearings.extend(step.clearing.take());
            room.unhelped.extend(step.unhelped.take().filter(|_| step.why_left().is_some()));
            steps.push(step);
        }
        if let Some(planner) = &planner.room {
            planner.complete(&mut room);
        }
        let stated = options.make_room.as_ref().and_then(|policy| policy.max_evictions);
        Preview { max_evictions: stated.unwrap_or(2 * room.victims().count()), steps, room }
    })
}
