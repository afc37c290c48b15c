//! One DaemonSet, existing or proposed, laid over the surveyed nodes.

use super::survey::{NodeView, Survey};
use crate::{
    model::*,
    scheduling::{
        eligibility::{Mismatch, controller_placement, mismatch},
        rolling::{self, Revisions},
    },
};

pub struct Subject<'a> {
    pub survey: &'a Survey<'a>,
    pub ds: &'a DaemonSet,
    pub revisions: Revisions<'a>,
    /// What the controller goes by.
    pub placement: Placement,
    /// One for every node, in the survey's order.
    pub posts: Vec<Post<'a>>,
    pub eligible: usize,
    pub members: &'a [Member<'a>],
    pub strays: &'a [Member<'a>],
}

/// A DaemonSet's place on one node.
#[derive(Clone, Copy)]
pub struct Post<'a> {
    pub view: &'a NodeView<'a>,
    pub pods: &'a [Member<'a>],
    pub eligible: bool,
    /// It would be eligible if `pace` did not hold it back.
    pub paced: bool,
}

impl<'a> Post<'a> {
    pub fn name(&self) -> &'a Text {
        &self.view.node.name
    }

    /// Whether its figures enter minimums and plans.
    pub fn counts(&self) -> bool {
        self.eligible && self.view.state.is_real()
    }

    pub fn live(&self) -> impl Iterator<Item = Member<'a>> + use<'a> {
        self.pods.iter().copied().filter(|member| member.pod.is_live())
    }

    /// Whether a pod has started here and not finished.
    pub fn is_covered(&self) -> bool {
        self.pods.iter().any(|member| member.pod.phase == Phase::Running)
    }
}

impl<'a> Subject<'a> {
    pub fn new(survey: &'a Survey<'a>, ds: &'a DaemonSet) -> Self {
        let (members, nodes, strays): (&[Member], &[usize], &[Member]) = match survey.rosters.get(&ds.uid) {
            Some(roster) => (&roster.members, &roster.nodes, &roster.strays),
            None => (&[], &[], &[]),
        };
        let placement = controller_placement(&ds.template);
        let ungated = placement.gates().next().map(|_| placement.ungated());
        let mut at = 0;
        let posts: Vec<Post> = (survey.nodes.iter().enumerate())
            .map(|(index, view)| {
                let pods = &members[at..][..nodes[at..].iter().take_while(|node| **node == index).count()];
                at += pods.len();
                let eligible = mismatch(&placement, view.node).is_none();
                let paced = !eligible && ungated.as_ref().is_some_and(|open| mismatch(open, view.node).is_none());
                Post { view, pods, eligible, paced }
            })
            .collect();
        let eligible = posts.iter().filter(|post| post.eligible).count();
        Subject {
            survey,
            ds,
            revisions: Revisions::of(survey.cluster, ds),
            placement,
            posts,
            eligible,
            members,
            strays,
        }
    }

    pub fn budget(&self) -> usize {
        rolling::budget(self.ds.strategy, self.eligible)
    }

    pub fn is_current(&self, member: Member) -> bool {
        self.revisions.is_current(member.daemon)
    }

    pub fn is_available(&self, member: Member) -> bool {
        member.daemon.available_from(self.ds.min_ready).is_some_and(|from| self.survey.has_passed(from))
    }

    pub fn newest(&self, wanted: impl Fn(Member) -> bool) -> Option<Member<'a>> {
        // Timestamps have a resolution of one second, so ties are common.
        let mut newest: Option<Member> = None;
        for &member in self.members {
            let later = |than: Member| match member.daemon.created.cmp(&than.daemon.created) {
                std::cmp::Ordering::Equal => self.is_current(member) || !self.is_current(than),
                order => order.is_gt(),
            };
            if wanted(member) && newest.is_none_or(later) {
                newest = Some(member);
            }
        }
        newest
    }

    /// The pods that the controller deletes and does not replace.
    pub fn unwanted(&self) -> impl Iterator<Item = (Member<'a>, Mismatch<'_>)> {
        let left_out = self.posts.iter().filter(|post| !post.eligible && !post.pods.is_empty());
        let pods = left_out.filter_map(|post| Some((post, mismatch(&self.placement, post.view.node)?)));
        // A pod that a NoSchedule taint lets stay is still rolled, and then has no successor.
        let rolled = |member: Member| self.ds.strategy != Strategy::OnDelete && !self.is_current(member);
        let pods = pods.flat_map(|(post, why)| post.live().map(move |member| (member, why)));
        pods.filter(move |(member, why)| why.evicts() || rolled(*member))
    }

    /// A refusal that keeps a node bare now, and would meet any pod of this template. A quota's is left out, since
    /// a replacement gets its predecessor's share.
    pub fn standing_refusal(&self) -> Option<&'a Refusal> {
        let bare = || self.posts.iter().any(|post| post.eligible && post.pods.is_empty());
        self.refusal().filter(|refusal| !refusal.message.contains("exceeded quota") && bare())
    }

    /// The API server's latest refusal of its pods, unless a pod has been created since.
    pub fn refusal(&self) -> Option<&'a Refusal> {
        let events = in_namespace(&self.survey.cluster.refusals, &self.ds.key.namespace);
        let latest = events.filter(|event| event.owner == self.ds.uid).max_by_key(|event| event.last);
        let fresh = latest.filter(|event| self.members.iter().all(|member| member.daemon.created <= event.last));
        fresh.or_else(|| self.survey.carried()?.refusals.get(&self.ds.uid))
    }
}
