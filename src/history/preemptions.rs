//! Counts the pods that the scheduler evicts for each DaemonSet.
//!
//! The scheduler marks the pods that it preempts, but does not record for which pod. So we attribute each victim to the
//! pod of the highest priority that is nominated to its node. The watch may report the nomination before the victims or
//! after them.

use std::time::Duration;

use crate::model::*;

/// How long we keep a victim whose preemptor is not known, in case the nomination arrives later.
const NOMINATION_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Preemptions {
    by_daemonset: HashMap<Uid, VictimLog>,
    /// Victims whose preemptor is not known yet, by the name of their node.
    unattributed: HashMap<Text, Vec<Victim>>,
}

#[derive(Clone, Debug, Default)]
struct VictimLog {
    total: u64,
    recent: Vec<Victim>,
}

#[derive(Clone, Debug)]
struct Victim {
    key: Key,
    priority: i32,
    is_of_daemonset: bool,
    evicted_at: Time,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PreemptionCounts {
    pub total: u64,
    /// The victims within the window. Those that belong to a DaemonSet come first.
    pub recent: Vec<Key>,
    /// How many of the `recent` victims belong to a DaemonSet.
    pub recent_of_daemonsets: usize,
    /// When the oldest of the `recent` victims leaves the window.
    pub expires: Option<Time>,
}

impl Preemptions {
    /// Records a pod that is preempted or nominated. `old` is the pod of the same name that the cluster still holds.
    pub(super) fn pod_put(&mut self, cluster: &Cluster, old: Option<&Pod>, new: &Pod, now: Time) {
        if new.preempted && !old.is_some_and(|old| old.preempted) {
            let victim = Victim {
                key: new.key.clone(),
                priority: new.info.priority,
                is_of_daemonset: new.daemon.is_some(),
                evicted_at: now,
            };
            let nominated = cluster.pods_on(&new.node).iter().filter(|pod| pod.nominated);
            match nominated.max_by_key(|pod| pod.info.priority) {
                Some(preemptor) if preemptor.info.priority > victim.priority => self.attribute(preemptor, victim),
                _ => self.unattributed.entry(new.node.clone()).or_default().push(victim),
            }
        } else if new.nominated
            && let Some(waiting) = self.unattributed.get_mut(&new.node)
        {
            let victims: Vec<_> = waiting.extract_if(.., |victim| victim.priority < new.info.priority).collect();
            for victim in victims {
                self.attribute(new, victim);
            }
        }
    }

    fn attribute(&mut self, preemptor: &Pod, victim: Victim) {
        if let Some(daemonset) = preemptor.owner() {
            let log = self.by_daemonset.entry(daemonset).or_default();
            log.total += 1;
            log.recent.push(victim);
        }
    }

    pub(super) fn daemonset_removed(&mut self, uid: Uid) {
        self.by_daemonset.remove(&uid);
    }

    /// Forgets old victims. Call this regularly, or the logs grow without limit.
    pub fn expire(&mut self, window: Duration, now: Time) {
        for log in self.by_daemonset.values_mut() {
            log.recent.retain(|victim| now < victim.evicted_at + window);
        }
        self.unattributed.retain(|_, victims| {
            victims.retain(|victim| now < victim.evicted_at + NOMINATION_TIMEOUT);
            !victims.is_empty()
        });
    }

    pub fn of_daemonset(&self, uid: Uid, window: Duration, now: Time) -> PreemptionCounts {
        let Some(log) = self.by_daemonset.get(&uid) else { return PreemptionCounts::default() };
        let mut recent: Vec<_> = log.recent.iter().filter(|victim| now < victim.evicted_at + window).collect();
        recent.sort_by_key(|victim| !victim.is_of_daemonset);
        PreemptionCounts {
            total: log.total,
            recent_of_daemonsets: recent.iter().filter(|victim| victim.is_of_daemonset).count(),
            expires: recent.iter().map(|victim| victim.evicted_at + window).min(),
            recent: recent.into_iter().map(|victim| victim.key.clone()).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::Value;

    use crate::{report::AlertName, testing::*};

    fn agent() -> Value {
        daemonset("agent", "cpu=1").priority(10)
    }

    /// Plays the events, and returns the number of victims attributed to the agent and whether the alert fires.
    fn after(events: impl IntoIterator<Item = Value>) -> (u64, bool) {
        let mut watched = Watched::of([node("a"), node("b"), agent(), pending(&agent(), "a")]);
        for event in events {
            watched.put(event);
        }
        let report = watched.analyze();
        let fires = report.alerts.iter().any(|alert| alert.name == AlertName::PreemptedPods && alert.firing);

        watched.now = NOW + Duration::from_secs(600);
        let later = watched.analyze().daemonsets.remove(0).preemptions;
        assert_eq!((later.total, later.recent.len()), (report.daemonsets[0].preemptions.total, 0));
        (later.total, fires)
    }

    #[test]
    fn a_victim_is_charged_to_the_pod_that_is_nominated_before_or_after() {
        let victim = || pod("web", "a", "").preempted();
        let nominated = || pending(&agent(), "a").nominated_to("a");
        let workload = || pod("urgent", "", "").priority(20).nominated_to("a");
        for (case, events, total) in [
            ("nominated first", vec![nominated(), victim()], 1),
            ("evicted first", vec![victim(), nominated()], 1),
            ("updated again", vec![nominated(), victim(), victim().terminating(), nominated()], 1),
            ("only deleted", vec![nominated(), pod("web", "a", "").terminating()], 0),
            ("on another node", vec![nominated(), pod("web", "b", "").preempted()], 0),
            ("of a workload", vec![victim(), workload(), nominated()], 0),
            ("of a workload that outranks it", vec![nominated(), workload(), victim()], 0),
            ("not outranked", vec![victim().priority(10), nominated()], 0),
        ] {
            assert_eq!(after(events), (total, false), "{case}");
        }
    }

    #[test]
    fn ten_victims_raise_the_alert_and_so_does_one_of_another_daemonset() {
        let nominated = || [pending(&agent(), "a").nominated_to("a")].into_iter();
        let victims = |pods| (0..pods).map(|index| pod(&format!("web-{index}"), "a", "").preempted());
        assert_eq!(after(nominated().chain(victims(9))), (9, false));
        assert_eq!(after(nominated().chain(victims(10))), (10, true));
        assert_eq!(after(nominated().chain([running(&daemonset("other", ""), "a").preempted()])), (1, true));
    }
}
