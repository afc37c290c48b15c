//! Finds the least harmful set of pods to evict from one node so that a pod fits there, by a branch-and-bound search.

use std::ops::Add;

use crate::model::*;

/// A node with a hundred small pods has too many subsets to try. If this many steps find no set that is enough, the
/// search falls back on taking the largest pods first.
const MAX_STEPS: usize = 1_000;
/// Once a sufficient set has been found, the search stops after this many steps in all, and then also tries the largest
/// pods first. The cheapest pods are tried first, so later sets are seldom much better.
const MAX_STEPS_TO_IMPROVE: usize = 250;

/// The harm of evicting a set of pods. Costs are compared field by field, in the order of declaration. No field
/// decreases when a pod is added, which is what lets the search prune.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    /// How many flags, such as `--evict-jobs`, the pods need that the user has not passed, summed over the pods.
    pub lacking_flags: usize,
    /// At least one of the pods is not crashing.
    pub stops_working_pod: bool,
    /// How many of the pods have no room on another node for their replacement.
    pub without_room: usize,
    pub stateful: usize,
    /// The sum of each pod's share of its workload, in millionths. Two pods of 40 replicas make 50,000.
    pub share: u64,
    pub pods: usize,
    pub highest_priority: i32,
    /// The sum of the pods' shares of the node's CPU and of its memory, in millionths.
    pub size: u64,
}

impl Cost {
    const NOTHING: Cost = Cost {
        lacking_flags: 0,
        stops_working_pod: false,
        without_room: 0,
        stateful: 0,
        share: 0,
        pods: 0,
        highest_priority: i32::MIN,
        size: 0,
    };

    /// The minimum of each field, which is a lower bound for both costs.
    fn floor(self, other: Cost) -> Cost {
        Cost {
            lacking_flags: self.lacking_flags.min(other.lacking_flags),
            stops_working_pod: self.stops_working_pod && other.stops_working_pod,
            without_room: self.without_room.min(other.without_room),
            stateful: self.stateful.min(other.stateful),
            share: self.share.min(other.share),
            pods: self.pods.min(other.pods),
            highest_priority: self.highest_priority.min(other.highest_priority),
            size: self.size.min(other.size),
        }
    }

    /// The cost of `pods` pods that each cost `self`.
    fn times(self, pods: usize) -> Cost {
        Cost {
            lacking_flags: self.lacking_flags * pods,
            without_room: self.without_room * pods,
            stateful: self.stateful * pods,
            share: self.share * pods as u64,
            pods: self.pods * pods,
            size: self.size * pods as u64,
            ..self
        }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, other: Cost) -> Cost {
        Cost {
            lacking_flags: self.lacking_flags + other.lacking_flags,
            stops_working_pod: self.stops_working_pod || other.stops_working_pod,
            without_room: self.without_room + other.without_room,
            stateful: self.stateful + other.stateful,
            share: self.share + other.share,
            pods: self.pods + other.pods,
            highest_priority: self.highest_priority.max(other.highest_priority),
            size: self.size + other.size,
        }
    }
}

/// The pod's share of the node's CPU plus its share of the memory, in millionths: 10% and 5% make 150,000.
pub(super) fn size(pod: &Pod, node: &Node) -> u64 {
    let share = |requested: i64, allocatable: i64| requested as f64 / allocatable.max(1) as f64;
    let (request, whole) = (&pod.info.request, &node.allocatable);
    (1e6 * (share(request.cpu, whole.cpu) + share(request.memory, whole.memory))) as u64
}

/// A summary of the candidates from some index to the end. It bounds what adding any of them can free and cost.
#[derive(Clone)]
struct Remaining {
    /// The sum of their requests.
    together: Resources,
    /// For each resource, the largest request of a single candidate.
    largest: Resources,
    /// A lower bound on the cost of any one of these candidates.
    cheapest: Cost,
}

impl Remaining {
    fn of(pod: &Pod, cost: Cost) -> Remaining {
        Remaining { together: pod.info.request.clone(), largest: pod.info.request.clone(), cheapest: cost }
    }

    fn add(&mut self, pod: &Pod, cost: Cost) {
        self.together += &pod.info.request;
        self.largest.merge(&pod.info.request, i64::max);
        self.cheapest = self.cheapest.floor(cost);
    }

    /// A lower bound on how many of these candidates must go to free `short`: 3 for 500m CPU, if the largest requests
    /// 200m. `None` if all of them together free too little.
    fn fewest_for(&self, short: &Resources) -> Option<usize> {
        let pods_for = |short: i64, largest: i64| (short.max(1) as u64).div_ceil(largest.max(1) as u64) as usize;
        let fewest = || pods_for(short.cpu, self.largest.cpu).max(pods_for(short.memory, self.largest.memory));
        self.together.holds(short).then(fewest)
    }
}

struct Search<'s, 'a> {
    /// Sorted by cost, cheapest first.
    candidates: Vec<(&'a Pod, Cost)>,
    /// `remaining[i]` summarises `candidates[i..]`.
    remaining: Vec<Remaining>,
    is_enough: &'s dyn Fn(&[&'a Pod]) -> bool,
    chosen: Vec<&'a Pod>,
    best: Option<(Vec<&'a Pod>, Cost)>,
    steps: usize,
}

/// The cheapest set of candidates that frees at least `shortfall` and satisfies `is_enough`. A search that is cut short
/// may miss the cheapest, but every pod in the result is needed.
pub(super) fn cheapest<'a>(
    mut candidates: Vec<(&'a Pod, Cost)>,
    shortfall: &Resources,
    is_enough: &dyn Fn(&[&'a Pod]) -> bool,
) -> Option<Vec<&'a Pod>> {
    candidates.sort_by_key(|(_, cost)| *cost);
    let &(last, last_cost) = candidates.last()?;
    let mut remaining = vec![Remaining::of(last, last_cost); candidates.len()];
    for (position, &(pod, cost)) in candidates.iter().enumerate().rev().skip(1) {
        remaining[position] = remaining[position + 1].clone();
        remaining[position].add(pod, cost);
    }
    let mut search = Search { candidates, remaining, is_enough, chosen: Vec::new(), best: None, steps: 0 };
    search.extend(0, Cost::NOTHING, shortfall);
    if search.is_out_of_steps() {
        search.try_largest_first();
    }
    Some(search.best?.0)
}

impl<'a> Search<'_, 'a> {
    fn is_out_of_steps(&self) -> bool {
        self.steps >= if self.best.is_some() { MAX_STEPS_TO_IMPROVE } else { MAX_STEPS }
    }

    fn could_improve(&self, cost: Cost) -> bool {
        self.best.as_ref().is_none_or(|(_, best)| cost < *best)
    }

    /// A lower bound on how many pods from `position` on are needed to free `short`. `None` if this branch is not worth
    /// searching: they cannot free that much, adding them to `cost` cannot beat the best set, or the steps have run
    /// out.
    fn fewest_worth_adding(&self, position: usize, cost: Cost, short: &Resources) -> Option<usize> {
        let rest = self.remaining.get(position).filter(|_| !self.is_out_of_steps())?;
        rest.fewest_for(short).filter(|&pods| self.could_improve(cost + rest.cheapest.times(pods)))
    }

    /// Tries every way to extend `self.chosen` with candidates from index `first` on. The pods chosen so far cost
    /// `cost`, and `short` remains to be freed.
    fn extend(&mut self, first: usize, cost: Cost, short: &Resources) {
        // Try adding a single pod first, since the best such set prunes most of the larger ones.
        let mut position = first;
        while self.fewest_worth_adding(position, cost, short) == Some(1) {
            let (pod, own_cost) = self.candidates[position];
            if pod.info.request.holds(short) && self.could_improve(cost + own_cost) {
                self.steps += 1;
                self.chosen.push(pod);
                if (self.is_enough)(&self.chosen) {
                    self.keep_chosen();
                }
                self.chosen.pop();
            }
            position += 1;
        }
        let mut position = first;
        while self.fewest_worth_adding(position, cost, short).is_some() {
            let (pod, own_cost) = self.candidates[position];
            self.steps += 1;
            position += 1;
            self.chosen.push(pod);
            self.extend(position, cost + own_cost, &(short - &pod.info.request));
            self.chosen.pop();
        }
    }

    /// Drops each chosen pod that is not needed, costliest first, and records the rest if they are the best set so far.
    fn keep_chosen(&mut self) {
        let mut needed = self.chosen.clone();
        let mut cost = Cost::NOTHING;
        for &(pod, own_cost) in self.candidates.iter().rev().filter(|(pod, _)| pod.is_among(&self.chosen)) {
            let others: Vec<&Pod> = needed.iter().copied().filter(|other| !std::ptr::eq(*other, pod)).collect();
            if !others.is_empty() && (self.is_enough)(&others) {
                needed = others;
            } else {
                cost = cost + own_cost;
            }
        }
        if self.could_improve(cost) {
            self.best = Some((needed, cost));
        }
    }

    /// The greedy fallback for a search that has run out of steps. Pods that need the fewest flags are taken first.
    fn try_largest_first(&mut self) {
        let mut by_size = self.candidates.clone();
        by_size.sort_by_key(|(_, cost)| (cost.lacking_flags, std::cmp::Reverse(cost.size)));
        for (pod, _) in by_size {
            self.chosen.push(pod);
            if (self.is_enough)(&self.chosen) {
                return self.keep_chosen();
            }
        }
    }
}
