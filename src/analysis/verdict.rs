//! What would happen to a DaemonSet's next pod on a node.

use serde::Serialize;
use smallvec::SmallVec;

use super::{
    next::NextPod,
    quota_room::{QuotaRoom, quota_room},
    reason::{Reason, Reasons, Verdict},
    subject::{Post, Subject},
};
use crate::{
    model::*,
    scheduling::{admission, eligibility::mismatch, fit::Fit, preemption},
};

/// Holds what is the same for all of a DaemonSet's nodes.
pub struct Judge<'a> {
    pub subject: &'a Subject<'a>,
    pub next: &'a NextPod,
    /// Why admission would refuse the pod.
    pub refusals: Vec<String>,
    pub quota: QuotaRoom<'a>,
    /// What the API server says about pods that are missing now.
    reported: Option<Reason>,
    reported_for_all: bool,
    /// Admission narrows where the pod may go.
    narrowed: bool,
    /// By topology key and value: a pod whose anti-affinity selects ours.
    repelled: HashMap<&'a str, HashMap<&'a str, &'a Pod>>,
}

pub struct Outcome<'a> {
    pub verdict: Verdict,
    pub reasons: Reasons,
    pub fit: Fit<'a>,
    pub victims: Vec<&'a Pod>,
}

/// An [`Outcome`] for people and for JSON.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NodeVerdict {
    pub node: Text,
    pub nodepool: Text,
    pub verdict: Verdict,
    pub reasons: Reasons,
    pub headroom: Resources,
    pub victims: Vec<Key>,
    /// The shortfalls, who holds a port, what is not modelled, or why the node is left out.
    pub details: Vec<String>,
}

impl<'a> Judge<'a> {
    pub fn new(subject: &'a Subject<'a>, next: &'a NextPod) -> Self {
        let mut refusals = next.pod.refusals.clone();
        refusals.extend(admission::refusals(subject.survey.cluster, &subject.ds.key.namespace, &next.pod.spec));
        Judge {
            subject,
            next,
            refusals,
            quota: quota_room(subject, next),
            reported: subject.refusal().filter(|_| !next.untried).map(|refusal| Reason::of_refusal(&refusal.message)),
            reported_for_all: subject.standing_refusal().is_some(),
            narrowed: next.pod.placement.node_selector != subject.placement.node_selector,
            repelled: repelled(subject),
        }
    }

    /// The DaemonSet's own pods that are gone by the time the next one needs room.
    pub fn leaving(&self, post: &Post<'a>) -> SmallVec<[&'a Pod; 2]> {
        let staying = self.subject.ds.strategy.surges().then(|| {
            let bound = || post.live().filter(|member| member.pod.bound);
            // The controller deletes an old pod that is not ready as soon as its successor exists.
            bound()
                .find(|member| self.subject.is_current(*member))
                .or_else(|| bound().find(|member| member.daemon.ready))
        });
        let stays = |pod: &Pod| staying.flatten().is_some_and(|member| std::ptr::eq(member.pod, pod));
        post.pods.iter().map(|member| member.pod).filter(|pod| !stays(pod)).collect()
    }

    pub fn outcome(&self, post: &Post<'a>) -> Outcome<'a> {
        let (survey, next, site) = (self.subject.survey, self.next, &post.view.site);
        let (incoming, leaving) = (next.incoming(survey.minor), self.leaving(post));
        let fit = site.fit(&incoming, &leaving);
        if !post.counts() {
            let verdict = if post.eligible { Verdict::Excluded } else { Verdict::NotEligible };
            return Outcome { verdict, reasons: Reasons::default(), fit, victims: vec![] };
        }

        let mut reasons = Reasons::of_fit(&fit, &next.request);
        reasons.add_if(self.narrowed && mismatch(&next.pod.placement, site.node).is_some(), Reason::NodeMismatch);
        reasons.add_if(!self.refusals.is_empty(), Reason::Admission);
        reasons.add_if(!self.quota.refused.is_empty() && self.quota.refused.contains(post.name()), Reason::Quota);
        next.refused.iter().for_each(|message| reasons.add(Reason::of_refusal(message)));
        let reported = self.reported.filter(|_| self.reported_for_all || post.pods.is_empty());
        reported.into_iter().for_each(|reason| reasons.add(reason));

        // A pod that names its node bypasses the scheduler. The kubelet evicts for it only if it is critical.
        let bypasses = next.pod.placement.node_name.is_some();
        let may_preempt = if bypasses { next.pod.priority >= CRITICAL_PRIORITY } else { !next.pod.never_preempts };
        let victims = match reasons {
            _ if reasons.is_empty() => Some(vec![]),
            _ if may_preempt && reasons.are_about_room() => {
                preemption::victims(survey.cluster, site, &incoming, &leaving)
            }
            _ => None,
        };
        let verdict = match &victims {
            None => Verdict::Blocked,
            Some(victims) if !next.pod.doubts.is_empty() || self.doubt(post, victims).is_some() => Verdict::Unknown,
            Some(victims) if victims.is_empty() => Verdict::Fits,
            Some(_) => Verdict::Preempts,
        };
        Outcome { verdict, reasons, fit, victims: victims.unwrap_or_default() }
    }

    /// What could overturn the verdict on this node in particular.
    fn doubt(&self, post: &Post, victims: &[&Pod]) -> Option<String> {
        let (node, pod, os) = (post.view.node, &self.next.pod, &self.subject.ds.template.os);
        if post.view.uncertain {
            Some("an unreadable pod on the node".into())
        } else if node.under_pressure && pod.priority < CRITICAL_PRIORITY {
            Some("kubelet admission under disk or PID pressure".into())
        } else if !os.is_empty() && node.labels.get("kubernetes.io/os").is_some_and(|actual| actual != os) {
            Some(format!("kubelet admission of a pod for {os}"))
        } else if pod.placement.node_name.is_some() && !victims.is_empty() {
            Some("preemption by the kubelet".into())
        } else if let Some(victim) = victims.iter().find(|victim| victim.shape.is_static) {
            Some(format!("preemption of the static pod {}, which keeps running", victim.key))
        } else {
            let repeller = self.repelled.iter().filter_map(|(key, domains)| domains.get(&**node.labels.get(key)?));
            repeller.map(|pod| &pod.key).min().map(|key| format!("required anti-affinity of {key}"))
        }
    }

    pub fn describe(&self, post: &Post<'a>, outcome: &Outcome) -> NodeVerdict {
        let (next, node) = (self.next, post.view.node);
        let mut details = Vec::new();
        match outcome.verdict {
            Verdict::NotEligible if post.paced => details.push("held back by pace".into()),
            Verdict::NotEligible => details.extend(mismatch(&self.subject.placement, node).map(|why| why.to_string())),
            Verdict::Excluded => details.push(format!("the node is {}", post.view.state)),
            _ => {
                details.extend(obstacles(&outcome.fit, &next.incoming(self.subject.survey.minor), node));
                let narrowed = mismatch(&next.pod.placement, node).filter(|_| self.narrowed);
                details.extend(narrowed.map(|why| format!("admission adds the {why}")));
            }
        }
        if outcome.verdict == Verdict::Unknown {
            let doubts = next.pod.doubts.iter().cloned().chain(self.doubt(post, &outcome.victims));
            details.extend(doubts.map(|doubt| format!("not modelled: {doubt}")));
        }
        let mut victims: Vec<Key> = outcome.victims.iter().map(|pod| pod.key.clone()).collect();
        victims.sort();
        NodeVerdict {
            node: node.name.clone(),
            nodepool: self.subject.survey.pool_of(post.view).clone(),
            verdict: outcome.verdict,
            reasons: outcome.reasons,
            headroom: outcome.fit.headroom.clone(),
            victims,
            details,
        }
    }

    /// The outcome on every eligible node.
    pub fn outcomes(&self) -> Vec<(&'a Post<'a>, Outcome<'a>)> {
        let mut outcomes = Vec::with_capacity(self.subject.eligible);
        outcomes.extend(self.subject.posts.iter().filter(|post| post.eligible).map(|post| (post, self.outcome(post))));
        outcomes
    }

    /// Every node, worst first.
    pub fn verdicts(&self) -> Vec<NodeVerdict> {
        let mut all: Vec<_> = self.subject.posts.iter().map(|post| (post, self.outcome(post))).collect();
        all.sort_by_cached_key(|(post, outcome)| self.rank(post, outcome));
        all.iter().map(|(post, outcome)| self.describe(post, outcome)).collect()
    }

    /// Sorts by verdict, then by the smallest share of the node that is left of a requested resource.
    pub fn rank(&self, post: &Post, outcome: &Outcome) -> (Verdict, i64) {
        let requested = outcome.fit.headroom.iter().filter(|left| self.next.request.get(left.0) > 0);
        let share = |left: Amount| (1e9 * left.1 as f64 / post.view.node.allocatable.get(left.0).max(1) as f64) as i64;
        (outcome.verdict, requested.map(share).min().unwrap_or_default())
    }

    /// Everything that the API server holds against the pod.
    pub fn objections(&self) -> Vec<String> {
        let refused = self.next.refused.iter().map(|message| message.to_string());
        self.refusals.iter().chain(&self.quota.shortages).cloned().chain(refused).collect()
    }
}

/// The shortfalls and port conflicts of a fit, in words.
pub fn obstacles(fit: &Fit, incoming: &crate::scheduling::fit::Incoming, node: &Node) -> Vec<String> {
    let shortfalls = fit.headroom.shortfalls(incoming.request).map(|short| match node.allocatable.get(short.0) {
        0 => format!("the node does not advertise {}", short.0),
        _ => format!("short {short}"),
    });
    let ports = fit
        .port_holders
        .iter()
        .filter_map(|holder| Some(format!("port {} is held by {}", incoming.clash(&holder.shape.ports)?, holder.key)));
    shortfalls.chain(ports).collect()
}

fn repelled<'a>(subject: &Subject<'a>) -> HashMap<&'a str, HashMap<&'a str, &'a Pod>> {
    let (survey, namespace) = (subject.survey, &subject.ds.key.namespace);
    let namespace_labels = survey.cluster.namespaces.get(&Key::new("", namespace)).map(|known| &known.labels);
    let mut domains: HashMap<_, HashMap<_, _>> = HashMap::default();
    for replicas in &survey.repellers {
        let first = replicas[0].0;
        for term in &first.shape.anti_affinity {
            let in_scope = match &term.namespace_selector {
                None if term.namespaces.is_empty() => first.key.namespace == *namespace,
                None => false,
                Some(selector) => namespace_labels.is_none_or(|labels| selector.matches(labels)),
            };
            if !(in_scope || term.namespaces.contains(namespace)) || !term.selector.matches(&subject.ds.template.labels)
            {
                continue;
            }
            let foreign = |pod: &Pod| pod.daemon.as_ref().is_none_or(|daemon| daemon.owner != subject.ds.uid);
            for (pod, node) in replicas.iter().filter(|(pod, _)| foreign(pod)) {
                if let Some(value) = node.labels.get(&term.topology_key) {
                    let named: &mut &Pod =
                        domains.entry(&*term.topology_key).or_default().entry(&**value).or_insert(pod);
                    *named = std::cmp::min_by_key(*named, *pod, |pod| &pod.key);
                }
            }
        }
    }
    domains
}
