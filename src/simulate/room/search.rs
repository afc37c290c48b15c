//! Who should be evicted: the least harmful set of pods whose leaving lets a pod onto one node.

use std::ops::Add;

use crate::model::*;

/// A node with a hundred small pods has too many subsets to try. The search then keeps the best that it has found.
const MOST_STEPS: usize = 1_000;
/// It gives up sooner once it has a set that will do. The cheapest pods come first, so later sets gain little.
const MOST_STEPS_TO_IMPROVE: usize = 250;

/// What evicting a set of pods costs. The first field that differs decides, and none falls when a pod is added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cost {
    pub lacking_flags: usize,
    /// Not all of them are crashing anyway.
    pub stops_working_pod: bool,
    pub without_room: usize,
    pub stateful: usize,
    /// Their shares of their workloads together, in millionths.
    pub share: u64,
    pub pods: usize,
    pub highest_priority: i32,
    /// Their shares of the node's CPU and memory together, in millionths.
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

    /// The lesser of each field.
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

pub(super) fn size(pod: &Pod, node: &Node) -> u64 {
    let share = |requested: i64, allocatable: i64| requested as f64 / allocatable.max(1) as f64;
    let (request, whole) = (&pod.info.request, &node.allocatable);
    (1e6 * (share(request.cpu, whole.cpu) + share(request.memory, whole.memory))) as u64
}

/// What the candidates from some position on have to offer.
#[derive(Clone)]
struct Rest {
    together: Resources,
    /// The most that one of them requests of each resource.
    largest: Resources,
    /// None of them costs less.
    cheapest: Cost,
}

impl Rest {
    fn of(pod: &Pod, cost: Cost) -> Rest {
        Rest { together: pod.info.request.clone(), largest: pod.info.request.clone(), cheapest: cost }
    }

    fn add(&mut self, pod: &Pod, cost: Cost) {
        self.together += &pod.info.request;
        self.largest.merge(&pod.info.request, i64::max);
        self.cheapest = self.cheapest.floor(cost);
    }

    /// It takes at least this many of them to free `short`. `None` if all of them do not.
    fn fewest_for(&self, short: &Resources) -> Option<usize> {
        let pods_for = |short: i64, largest: i64| (short.max(1) as u64).div_ceil(largest.max(1) as u64) as usize;
        let fewest = || pods_for(short.cpu, self.largest.cpu).max(pods_for(short.memory, self.largest.memory));
        self.together.holds(short).then(fewest)
    }
}

struct Search<'s, 'a> {
    /// The cheapest first.
    candidates: Vec<(&'a Pod, Cost)>,
    /// One for each position in `candidates`.
    rests: Vec<Rest>,
    is_enough: &'s dyn Fn(&[&'a Pod]) -> bool,
    chosen: Vec<&'a Pod>,
    best: Option<(Vec<&'a Pod>, Cost)>,
    steps: usize,
}

/// The set must free at least `shortfall`, and satisfy `is_enough`. None of its pods can be spared.
pub(super) fn cheapest<'a>(
    mut candidates: Vec<(&'a Pod, Cost)>,
    shortfall: &Resources,
    is_enough: &dyn Fn(&[&'a Pod]) -> bool,
) -> Option<Vec<&'a Pod>> {
    candidates.sort_by_key(|(_, cost)| *cost);
    let &(last, last_cost) = candidates.last()?;
    let mut rests = vec![Rest::of(last, last_cost); candidates.len()];
    for (position, &(pod, cost)) in candidates.iter().enumerate().rev().skip(1) {
        rests[position] = rests[position + 1].clone();
        rests[position].add(pod, cost);
    }
    let mut search = Search { candidates, rests, is_enough, chosen: Vec::new(), best: None, steps: 0 };
    search.extend(0, Cost::NOTHING, shortfall);
    if search.is_out_of_steps() {
        search.try_largest_first();
    }
    Some(search.best?.0)
}

impl<'a> Search<'_, 'a> {
    fn is_out_of_steps(&self) -> bool {
        self.steps >= if self.best.is_some() { MOST_STEPS_TO_IMPROVE } else { MOST_STEPS }
    }

    fn could_improve(&self, cost: Cost) -> bool {
        self.best.as_ref().is_none_or(|(_, best)| cost < *best)
    }

    /// The fewest pods from `position` on that free `short`, if adding so many to a set of this cost could be best.
    fn fewest_worth_adding(&self, position: usize, cost: Cost, short: &Resources) -> Option<usize> {
        let rest = self.rests.get(position).filter(|_| !self.is_out_of_steps())?;
        rest.fewest_for(short).filter(|&pods| self.could_improve(cost + rest.cheapest.times(pods)))
    }

    /// Tries every way to add pods from position `first` on. The chosen ones cost `cost`, and leave `short` to free.
    fn extend(&mut self, first: usize, cost: Cost, short: &Resources) {
        // Single pods come first, since the best of them rules most larger sets out.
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

    /// Spares each chosen pod that is not needed, the dearest first, and keeps the rest if they are the best so far.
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
