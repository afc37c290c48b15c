//! Works out what a run would do, which is shown when `--yes` is not given. A run also takes its default limit on
//! evictions from here.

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
    /// One step for each node. Every `clearing` is `None`, since the clearings have been moved to `room`.
    pub steps: Vec<Step>,
    pub room: RoomPlan,
    /// The limit on evictions: `--max-evictions`, or else twice the number of victims in `room`.
    pub max_evictions: usize,
}

/// `ds` may be a proposed version of the DaemonSet that the cluster does not have yet.
pub fn preview(inputs: &Inputs, ds: &DaemonSet, goal: &Goal, options: &RunOptions, evictions: &Evictions) -> Preview {
    with_judge(inputs, ds, goal, |judge| {
        let mut planner = StepPlanner::new(judge, goal, options, evictions);
        planner.looks_ahead = matches!(goal, Goal::MakeRoom { .. });
        let (mut steps, mut room) = (Vec::new(), RoomPlan::default());
        for (node, action) in planner.nodes_to_do() {
            let mut step = planner.step(node, action);
            room.clearings.extend(step.clearing.take());
            let unhelped = step.unhelped.take();
            if step.why_left().is_some() {
                room.unhelped.extend(unhelped);
            }
            steps.push(step);
        }
        if let Some(planner) = &planner.room {
            planner.complete(&mut room);
        }
        let stated = options.make_room.as_ref().and_then(|policy| policy.max_evictions);
        Preview { max_evictions: stated.unwrap_or(2 * room.victims().count()), steps, room }
    })
}
