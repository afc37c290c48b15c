//! Takes the steps batch by batch. This is the same for every mode.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    Mode, Options, Outcome,
    session::{Session, TICK},
    steps::{Pacer, Standing, Step, hopeless, own_pods, standings},
};
use crate::{
    analysis::{Settings, Survey, plan},
    history::{Carried, Mirror},
    model::*,
    source::now,
};

pub struct Batches<'a> {
    /// As it must stay.
    pub ds: DaemonSet,
    pub mode: Mode,
    pub surges: bool,
    pub options: &'a Options,
    pub settings: &'a Settings,
}

/// The nodes whose pods decide whether it is safe to go on.
#[derive(Default)]
struct Watchlist {
    /// With since when the pod has not been available.
    nodes: BTreeMap<Text, Option<Time>>,
    hopeless: BTreeMap<Text, String>,
    last_batch: Time,
}

pub const MEDDLED: &str = "somebody else has changed the DaemonSet's template or strategy, or deleted it";

pub fn is_same(a: &DaemonSet, b: &DaemonSet) -> bool {
    (a.uid, &a.template.digest, a.strategy, a.deleting) == (b.uid, &b.template.digest, b.strategy, b.deleting)
}

impl Batches<'_> {
    pub async fn run(&self, session: &mut Session<'_>) -> Result<Outcome> {
        let (mut list, mut said) = (self.watchlist(&session.mirror), String::new());
        let mut say = |session: &Session, line: String| {
            if std::mem::replace(&mut said, line) != said {
                (session.say)(&said);
            }
        };
        loop {
            session.pause(TICK).await?;
            if self.is_meddled_with(session) {
                return Ok(Outcome::Stopped(MEDDLED.into()));
            }
            let (waiting, failed) = self.review(&session.mirror.cluster, &mut list);
            if failed.len() > self.options.max_failures {
                let (nodes, time) = (some_of(&failed, 5), age(self.options.batch_timeout));
                return Ok(Outcome::Stopped(format!(
                    "no pod became available within {time} on {nodes}, which is more than --max-failures"
                )));
            }
            if waiting > 0 {
                say(session, format!("Waiting for {} to become available.", count(waiting, "pod")));
                continue;
            }
            let (refused, todo): (Vec<_>, Vec<_>) =
                self.steps(session, None).into_iter().partition(|step| step.refusal.is_some());
            if todo.is_empty() {
                let failed = failed.into_iter().map(|node| (node, "its pod did not become available".into()));
                let refused = refused.into_iter().filter_map(|step| Some((step.node, step.refusal?)));
                let left: Vec<_> = refused.chain(failed).chain(list.hopeless.clone()).collect();
                if !self.options.follow {
                    return Ok(if left.is_empty() { Outcome::Done } else { Outcome::Left(left) });
                }
                let left = left.iter().map(|(node, why)| format!(" {node}: {why}."));
                say(session, format!("Watching for new nodes.{}", left.take(3).collect::<String>()));
                session.pause(TICK * 10).await?;
                continue;
            }
            let early = list.last_batch + self.options.interval - now();
            if !early.is_zero() {
                session.pause(early.min(TICK * 10)).await?;
                continue;
            }
            let batch = &todo[..todo.len().min(self.options.batch)];
            let names = some_of(batch.iter().map(|step| &step.node), 3);
            say(
                session,
                format!("Releasing {} ({names}); {} more to go.", count(batch.len(), "node"), todo.len() - batch.len()),
            );
            for planned in batch {
                self.take(session, &planned.node, &mut list).await?;
            }
            list.last_batch = now();
        }
    }

    fn is_meddled_with(&self, session: &Session) -> bool {
        session.mirror.cluster.daemonsets.get(&self.ds.key).is_none_or(|live| !is_same(live, &self.ds))
    }

    fn steps(&self, session: &mut Session, only: Option<&str>) -> Vec<Step> {
        let mirror = &mut session.mirror;
        // No Report is made here, but a run that follows for months must still let go of old starts.
        mirror.history.advance(&mirror.cluster, Carried::default(), now());
        let survey = Survey::new(&mirror.cluster, &mirror.history, self.settings, now());
        let ds = mirror.cluster.daemonsets.get(&self.ds.key).unwrap_or(&self.ds);
        Pacer { survey: &survey, ds, mode: self.mode, options: self.options, surges: self.surges }.steps(only)
    }

    /// Judges the node afresh, since the batch was chosen a while ago.
    async fn take(&self, session: &mut Session<'_>, node: &Text, list: &mut Watchlist) -> Result<()> {
        session.pause(TICK / 20).await?;
        let step = self.steps(session, Some(node)).pop().filter(|step| step.refusal.is_none());
        if let Some(step) = step.filter(|_| !self.is_meddled_with(session)) {
            session.act(node, &step.action).await?;
            match step.hopeless {
                Some(why) => drop(list.hopeless.insert(step.node, why)),
                None => drop(list.nodes.insert(step.node, Some(now()))),
            }
        }
        Ok(())
    }

    /// Picks up what an earlier run left under way.
    fn watchlist(&self, Mirror { cluster, history, .. }: &Mirror) -> Watchlist {
        let (standing, mut list) = (standings(cluster, &self.ds, self.mode, now()), Watchlist::default());
        for node in cluster.nodes() {
            let (created, since) = match standing(&node.name) {
                Standing::Irrelevant | Standing::Outdated => continue,
                Standing::Available(created) => (Some(created), None),
                Standing::Unavailable(created) => (created, Some(created.unwrap_or_else(now))),
            };
            list.last_batch = list.last_batch.max(created.unwrap_or_default().min(now()));
            // A scale-out does not answer for pods that were failing long before it.
            if self.mode != Mode::ScaleOut || since.is_some_and(|since| now() < since + self.options.batch_timeout) {
                list.nodes.insert(node.name.clone(), since);
            }
        }
        let unplaced = |node: &str| own_pods(cluster, self.ds.uid, node).any(|it| !it.pod.bound);
        let survey = Survey::new(cluster, history, self.settings, now());
        for next in plan::verdicts(&survey, &self.ds, unplaced) {
            if let Some(why) = hopeless(&next).filter(|_| list.nodes.contains_key(&next.node)) {
                list.nodes.remove(&next.node);
                list.hopeless.insert(next.node, why);
            }
        }
        list
    }

    /// How many pods are still awaited, and the nodes of those that have failed.
    fn review(&self, cluster: &Cluster, list: &mut Watchlist) -> (usize, Vec<Text>) {
        let (now, standing) = (now(), standings(cluster, &self.ds, self.mode, now()));
        let unavailable = |node: &Text| matches!(standing(node), Standing::Unavailable(_));
        list.hopeless.retain(|node, _| unavailable(node));
        list.nodes.retain(|node, since| {
            *since = unavailable(node).then(|| since.unwrap_or(now));
            // A new version whose pods crash after they were ready is failing too.
            since.is_some() || self.mode != Mode::ScaleOut
        });
        let overdue = |since: &Time| now >= *since + self.ds.min_ready + self.options.batch_timeout;
        let awaited = list.nodes.iter().filter_map(|(node, since)| Some((node, (*since)?)));
        let (failed, waiting): (Vec<_>, Vec<_>) = awaited.partition(|(_, since)| overdue(since));
        (waiting.len(), failed.into_iter().map(|(node, _)| node.clone()).collect())
    }
}
