//! The arithmetic behind the figures for one DaemonSet, node or pool.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    absence::absences,
    daemonset::DaemonSetReport,
    drift::is_running,
    next::NextPod,
    notices,
    pools::{self, Belief, Pool, Sizing},
    reason::{Reason, Verdict},
    remedies::{self, Ceiling, Remedy},
    report::growth,
    subject::{Post, Subject},
    survey::Survey,
    verdict::{Judge, NodeVerdict},
};
use crate::{history::Carried, model::*};

#[derive(Debug, Serialize)]
pub struct DaemonSetExplanation {
    #[serde(flatten)]
    pub report: DaemonSetReport,
    pub containers: Vec<ContainerRequests>,
    /// The pod headroom on the tightest node, term by term.
    pub tightest: Option<Sum>,
    pub refusals: Vec<String>,
    pub absent: Vec<AbsentPod>,
    /// The nodes that it leaves out, by why.
    pub not_covered: BTreeMap<String, Vec<Text>>,
    pub largest_requests: Vec<Ceiling>,
    pub remedies: Vec<Remedy>,
    pub warnings: Vec<String>,
    pub nodes: Vec<NodeVerdict>,
}

/// One container's requests. A figure is absent where the container is.
#[derive(Debug, Serialize)]
pub struct ContainerRequests {
    pub name: Text,
    pub role: Role,
    pub template: Option<Resources>,
    pub admitted: Option<Resources>,
    pub observed: Option<Resources>,
    pub next: Option<Resources>,
    /// Over the running pods.
    pub smallest: Option<Resources>,
    pub largest: Option<Resources>,
}

/// Terms that add up to `total`.
#[derive(Debug, Serialize)]
pub struct Sum {
    pub node: Text,
    pub terms: Vec<Term>,
    pub total: Resources,
}

#[derive(Debug, Serialize)]
pub struct Term {
    pub what: String,
    pub amount: Resources,
}

#[derive(Debug, Serialize)]
pub struct AbsentPod {
    pub node: Text,
    pub node_state: NodeState,
    pub pod: Option<Key>,
    pub reason: Reason,
    pub uncovered_since: Option<Time>,
    pub details: Vec<String>,
}

fn minus(what: String, amount: &Resources) -> Term {
    Term { what, amount: &Resources::default() - amount }
}

pub fn daemonset(survey: &Survey, key: &Key) -> Option<DaemonSetExplanation> {
    let subject = Subject::new(survey, survey.cluster.daemonsets.get(key)?);
    let next = NextPod::of(&subject);
    let judge = Judge::new(&subject, &next);
    let outcomes = judge.outcomes();
    let absences = absences(&judge, &mut Carried::default());
    let report = DaemonSetReport::new(&judge, &outcomes, &absences, &mut Carried::default());
    let nodes = judge.verdicts();
    let mut not_covered = BTreeMap::<_, Vec<_>>::new();
    for node in nodes.iter().filter(|node| node.verdict == Verdict::NotEligible) {
        not_covered.entry(all_of(&node.details)).or_default().push(node.node.clone());
    }
    not_covered.values_mut().for_each(|nodes| nodes.sort());
    let mut absent: Vec<_> = (absences.iter())
        .map(|absence| AbsentPod {
            node: absence.post.name().clone(),
            node_state: absence.post.view.state,
            pod: absence.pod.map(|member| member.pod.key.clone()),
            reason: absence.lasting_reason(&subject),
            uncovered_since: absence.uncovered_since,
            details: absence.details(&judge),
        })
        .collect();
    absent.sort_by_key(|absent| (absent.uncovered_since.is_none(), absent.uncovered_since));
    let tightest =
        outcomes.iter().filter(|(post, _)| post.counts()).min_by_key(|(post, outcome)| judge.rank(post, outcome));
    let largest_requests = remedies::ceilings(&judge, &outcomes);
    let notices = notices::of_daemonset(&subject, &report).into_iter().map(|notice| notice.text);
    Some(DaemonSetExplanation {
        containers: containers(&subject, &next),
        tightest: tightest.map(|(post, _)| pod_headroom_sum(&judge, post)),
        refusals: judge.objections(),
        absent,
        not_covered,
        remedies: remedies::remedies(&judge, &outcomes, &largest_requests),
        largest_requests,
        warnings: notices.chain(remedies::contested(&judge, &outcomes)).collect(),
        nodes,
        report,
    })
}

fn containers(subject: &Subject, next: &NextPod) -> Vec<ContainerRequests> {
    let observed = subject.newest(is_running).map(|member| &member.daemon.origin.spec);
    let running: HashSet<&Spec> =
        subject.members.iter().filter(|m| is_running(**m)).map(|m| &m.daemon.origin.spec).collect();
    let dropped =
        observed.iter().flat_map(|spec| &spec.containers).filter(|c| next.pod.spec.container(&c.name).is_none());
    let row = |container: &Container| {
        let of = |spec: &Spec| spec.container(&container.name).map(|found| Resources::rounded(&found.needs.requests));
        let extreme = |pick: fn(i64, i64) -> i64| {
            running.iter().filter_map(|spec| of(spec)).reduce(|mut kept, other| {
                kept.merge(&other, pick);
                kept
            })
        };
        ContainerRequests {
            name: container.name.clone(),
            role: container.role,
            template: of(&subject.ds.template.spec),
            admitted: of(&next.admitted),
            observed: observed.and_then(of),
            next: of(&next.pod.spec),
            smallest: extreme(i64::min),
            largest: extreme(i64::max),
        }
    };
    next.pod.spec.containers.iter().chain(dropped).map(row).collect()
}

fn pod_headroom_sum<'a>(judge: &Judge<'a>, post: &Post<'a>) -> Sum {
    let (site, request) = (&post.view.site, &judge.next.request);
    let (incoming, leaving) = (judge.next.incoming(judge.subject.survey.minor), judge.leaving(post));
    let mut groups = BTreeMap::<_, Vec<&Resources>>::new();
    for pod in site.pods.iter().filter(|pod| incoming.yields_to(pod) && !leaving.contains(pod)) {
        let group = match &pod.daemon {
            _ if !pod.bound => (4, "nominated pod"),
            Some(daemon) if daemon.owner == judge.subject.ds.uid => (3, "own pod, kept during the surge"),
            Some(_) => (1, "other DaemonSet pod"),
            None if pod.shape.per_node => (2, "static pod"),
            None => (0, "workload pod"),
        };
        groups.entry(group).or_default().push(&pod.shape.request);
    }
    let mut terms = vec![Term { what: "allocatable".into(), amount: site.node.allocatable.only(request) }];
    for ((_, noun), requests) in groups {
        terms.push(minus(count(requests.len(), noun), &requests.into_iter().sum::<Resources>().only(request)));
    }
    terms.push(minus("the next pod".into(), request));
    Sum { node: post.name().clone(), total: terms.iter().map(|term| &term.amount).sum(), terms }
}

#[derive(Debug, Serialize)]
pub struct NodeExplanation {
    pub node: Text,
    pub nodepool: Text,
    pub state: NodeState,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// Largest first.
    pub pods: Vec<Tenant>,
    pub free: Resources,
    /// The eligible ones, worst first.
    pub daemonsets: Vec<Prospect>,
    /// `None` if the node holds a pod that could not be read.
    pub headroom: Option<Resources>,
}

#[derive(Debug, Serialize)]
pub struct Tenant {
    pub pod: Key,
    pub priority: i32,
    pub terminating: bool,
    pub request: Resources,
}

#[derive(Debug, Serialize)]
pub struct Prospect {
    pub daemonset: Key,
    pub growth: Resources,
    #[serde(flatten)]
    pub next_pod: NodeVerdict,
}

pub fn node(survey: &Survey, name: &str) -> Option<NodeExplanation> {
    let index = survey.nodes.iter().position(|view| &*view.node.name == name)?;
    let view = &survey.nodes[index];
    let prospect = |ds| {
        let subject = Subject::new(survey, ds);
        let post = Some(&subject.posts[index]).filter(|post| post.eligible)?;
        let next = NextPod::of(&subject);
        let judge = Judge::new(&subject, &next);
        let next_pod = judge.describe(post, &judge.outcome(post));
        Some(Prospect { daemonset: ds.key.clone(), growth: growth(post, &next.request), next_pod })
    };
    let mut daemonsets: Vec<_> = survey.daemonsets().filter_map(prospect).collect();
    daemonsets.sort_by_key(|prospect| prospect.next_pod.verdict);
    let tenant = |pod: &Pod| Tenant {
        pod: pod.key.clone(),
        priority: pod.shape.priority,
        terminating: pod.deletion.is_some(),
        request: pod.shape.request.clone(),
    };
    let mut pods: Vec<_> = view.site.pods.iter().filter(|pod| pod.occupies()).map(tenant).collect();
    pods.sort_by_key(|tenant| std::cmp::Reverse((tenant.request.cpu, tenant.request.memory)));
    let growth: Resources = daemonsets.iter().map(|prospect| &prospect.growth).sum();
    Some(NodeExplanation {
        node: view.node.name.clone(),
        nodepool: survey.pool_of(view).clone(),
        state: view.state,
        taints: view.node.taints.clone(),
        allocatable: view.node.allocatable.clone(),
        pods,
        free: view.site.free.clone(),
        daemonsets,
        headroom: (!view.uncertain).then(|| &view.site.free - &growth),
    })
}

#[derive(Debug, Serialize)]
pub struct PoolExplanation {
    #[serde(flatten)]
    pub pool: Pool,
    pub estimates: Vec<Belief>,
    pub workload: Option<Workload>,
}

#[derive(Debug, Serialize)]
pub struct Workload {
    pub request: Resources,
    pub fits: bool,
    pub shortfall: Resources,
    /// The autoscalers that would come to the other answer.
    pub mistaken: Vec<&'static str>,
}

pub fn all_pools(survey: &Survey) -> Vec<Pool> {
    pools::pools(survey, &Sizing::all(survey), &mut Carried::default())
}

pub fn nodepool(survey: &Survey, pool: Pool, workload: Option<&Resources>) -> PoolExplanation {
    let estimates = pools::beliefs(survey, &pool);
    let workload = workload.map(|request| {
        let shortfall = |room: &Resources| {
            let mut lacking = Resources::default();
            (room - request).shortfalls(request).for_each(|short| lacking.set(short.0, short.1));
            lacking
        };
        let fits = shortfall(&pool.room).is_zero();
        let mistaken = estimates.iter().filter(|belief| shortfall(&belief.room).is_zero() != fits);
        Workload {
            request: request.clone(),
            fits,
            shortfall: shortfall(&pool.room),
            mistaken: mistaken.map(|b| b.autoscaler).collect(),
        }
    });
    PoolExplanation { pool, estimates, workload }
}
