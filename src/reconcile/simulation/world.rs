//! The simulated cluster: its objects, and stand-ins for the controllers, the scheduler, the kubelets and an
//! autoscaler. CPU is the only resource that can run short.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fastrand::Rng;

use crate::{model::*, reconcile::gate, testing::NOW};

pub const TICK: Duration = Duration::from_millis(500);
pub const NODE_CPU: i64 = 4000;

/// A version of a DaemonSet, with a pod of that version.
#[derive(Clone)]
pub struct Agent {
    pub daemonset: DaemonSet,
    pub pod: Pod,
}

/// A workload, with the pod that its controller makes copies of.
pub struct App {
    pub workload: Workload,
    pub replicas: usize,
    pub pod: Pod,
    /// The `maxUnavailable` of its PodDisruptionBudget.
    pub budget: Option<usize>,
    /// A quota refuses its new pods.
    pub cannot_grow: bool,
}

#[derive(Clone)]
pub struct StoredLease {
    pub holder: String,
    pub renewed: Time,
    pub ledger: String,
    /// The Lease has at some point gone unrenewed for its whole duration, so other runs may consider its holder dead.
    pub has_lapsed: bool,
}

/// What the simulation records about a pod in addition to its object.
#[derive(Clone, Default)]
pub struct PodRecord {
    pub created: Time,
    /// When the kubelet makes the pod Ready, or removes it if it is terminating.
    pub due: Time,
    /// If the pod replaces an evicted one, the identity of the run that evicted it.
    pub replaces_victim_of: Option<String>,
}

pub struct World {
    pub rng: Rng,
    pub now: Time,
    store: Store,
    /// Every change so far, for the watches.
    pub log: Vec<(Time, Kind, Change)>,
    pub agents: Vec<Agent>,
    pub apps: Vec<App>,
    pub pod_records: HashMap<Key, PodRecord>,
    pub leases: BTreeMap<Key, StoredLease>,
    /// The victims that have yet to be replaced, each with the run that has evicted it.
    pub unreplaced_victims: Vec<(Pod, String)>,
    pub has_autoscaler: bool,
    pub pods_never_end: bool,
    /// While this is set, DaemonSet pods crash instead of becoming Ready.
    pub agents_crash: bool,
    /// The pods that the scheduler has bound in the last step.
    pub just_bound: Vec<Pod>,
    serial: usize,
}

pub fn cpu(pod: &Pod) -> i64 {
    pod.info.request.cpu
}

pub fn is_stateful(pod: &Pod) -> bool {
    pod.workload().is_some_and(|workload| workload.kind == "StatefulSet")
}

fn with_trouble(mut pod: Pod, trouble: Option<Trouble>) -> Pod {
    if let Some(daemon) = &mut pod.daemon {
        daemon.trouble = trouble.map(Box::new);
    }
    pod
}

impl Agent {
    pub fn owns(&self, pod: &Pod) -> bool {
        pod.owner() == Some(self.daemonset.uid)
    }

    pub fn is_current(&self, pod: &Pod) -> bool {
        pod.daemon.as_ref().is_some_and(|daemon| daemon.meta.template_generation == self.daemonset.template_generation)
    }

    pub fn wants(&self, node: &Node) -> bool {
        let open = gate::open(&self.daemonset.key);
        node.labels.has("pool", "packed") && (!gate::has(&self.daemonset, &open) || open.matches(&node.labels))
    }
}

impl World {
    pub fn new(seed: u64) -> World {
        World {
            rng: Rng::with_seed(seed),
            now: NOW,
            store: Store::default(),
            log: Vec::new(),
            agents: Vec::new(),
            apps: Vec::new(),
            pod_records: HashMap::default(),
            leases: BTreeMap::new(),
            unreplaced_victims: Vec::new(),
            has_autoscaler: false,
            pods_never_end: false,
            agents_crash: false,
            just_bound: Vec::new(),
            serial: 0,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.store.cluster()
    }

    pub fn lease_of(&self, claim: &NodeClaim) -> Option<&StoredLease> {
        self.leases.get(&claim.follower_lease().unwrap_or_else(|| claim.daemonset_key()))
    }

    pub fn pod(&self, key: &Key) -> Option<&Pod> {
        self.store.pod(key)
    }

    pub fn agent(&self, key: &Key) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.daemonset.key == *key)
    }

    pub fn app(&self, pod: &Pod) -> Option<&App> {
        self.apps.iter().find(|app| pod.workload() == Some(&app.workload))
    }

    pub fn pods_of<'a>(&'a self, app: &'a App) -> impl Iterator<Item = &'a Pod> {
        self.cluster().pods().filter(|pod| pod.workload() == Some(&app.workload))
    }

    pub fn ready(&self, app: &App) -> usize {
        self.pods_of(app).filter(|pod| pod.is_ready()).count()
    }

    pub fn free(&self, node: &Node) -> i64 {
        node.allocatable.cpu - self.cluster().pods_on(&node.name).iter().filter(|pod| pod.bound).map(cpu).sum::<i64>()
    }

    pub fn chance(&mut self, percent: f64) -> bool {
        self.rng.f64() * 100.0 < percent
    }

    pub fn soon(&mut self, most_ticks: u32) -> Time {
        self.now + TICK * self.rng.u32(..=most_ticks)
    }

    pub fn put(&mut self, object: Object) {
        let kind = object.identity().0;
        self.change(kind, Change::Put(object));
    }

    pub fn change(&mut self, kind: Kind, change: Change) {
        if self.store.is_changed_by(&change) {
            self.log.push((self.now, kind, change.clone()));
            self.store.apply(change);
        }
    }

    pub fn add_node(&mut self, pool: &str, cpu: i64) -> Text {
        let name = Text::from(format!("{pool}-{}", self.cluster().nodes().count()));
        let labels = Labels::from_iter([("pool".into(), pool.into()), (HOSTNAME.into(), name.clone())]);
        let allocatable = Resources::new(cpu, 0, 110);
        self.put(Object::Node(Node {
            name: name.clone(),
            labels,
            allocatable,
            readiness: Readiness::Ready,
            ..Node::default()
        }));
        name
    }

    pub fn set_agent(&mut self, agent: Agent) {
        self.agents.retain(|other| other.daemonset.key != agent.daemonset.key);
        self.put(Object::DaemonSet(agent.daemonset.clone()));
        self.agents.push(agent);
    }

    /// Creates a Pending copy of `like`, pinned to `node` unless that is empty.
    pub fn create(&mut self, like: &Pod, node: &str, name: Option<Text>) -> Pod {
        self.serial += 1;
        let name = name.unwrap_or_else(|| format!("{}-{:03}", like.key.name, self.serial).into());
        let mut pod = Pod { key: Key { name, ..like.key.clone() }, node: node.into(), ..like.clone() };
        if let Some(daemon) = &mut pod.daemon {
            (daemon.uid, daemon.created) = (Uid(self.serial as u64), self.now);
        }
        let is_replaced =
            |victim: &Pod| victim.workload() == pod.workload() && (victim.key == pod.key || !is_stateful(victim));
        let position = self.unreplaced_victims.iter().rposition(|(victim, _)| is_replaced(victim));
        let replaces_victim_of = position.map(|position| self.unreplaced_victims.remove(position).1);
        self.pod_records.insert(pod.key.clone(), PodRecord { created: self.now, due: Time(0), replaces_victim_of });
        self.put(Object::Pod(pod.clone()));
        pod
    }

    pub fn bind(&mut self, pod: &Pod, node: &Text) {
        let due = self.soon(6);
        self.pod_records.entry(pod.key.clone()).or_default().due = due;
        let bound =
            Pod { node: node.clone(), bound: true, phase: Phase::Running, started: Some(self.now), ..pod.clone() };
        self.just_bound.push(bound.clone());
        self.put(Object::Pod(with_trouble(bound, None)));
    }

    pub fn set_health(&mut self, pod: &Pod, health: PodHealth) {
        let mut pod = Pod { health, ..pod.clone() };
        if let Some(daemon) = pod.daemon.as_mut().filter(|daemon| daemon.ready != (health == PodHealth::Ready)) {
            (daemon.ready, daemon.ready_changed) = (!daemon.ready, self.now);
        }
        self.put(Object::Pod(pod));
    }

    pub fn delete(&mut self, pod: &Pod) {
        if !pod.bound {
            return self.change(Kind::Pod, Change::Remove(Kind::Pod, pod.key.clone()));
        }
        let due = if self.pods_never_end && pod.is_workload() { Time(i64::MAX) } else { self.soon(6) };
        self.pod_records.entry(pod.key.clone()).or_default().due = due;
        self.put(Object::Pod(Pod { deletion: Some(self.now + Duration::from_secs(30)), ..pod.clone() }));
    }

    /// Advances time by one tick. The components run in random order, and each sometimes skips the tick, so that every
    /// order of events occurs.
    pub fn step(&mut self) {
        self.now = self.now + TICK;
        self.just_bound.clear();
        let mut parts: [fn(&mut World); 5] =
            [World::run_kubelets, World::sync_agents, World::sync_apps, World::schedule, World::sync_budgets];
        self.rng.shuffle(&mut parts);
        for part in parts {
            if self.chance(75.0) {
                part(self);
            }
        }
        let can_grow = |pod: &Pod| pod.info.placement.node_selector.is_empty();
        if self.has_autoscaler && self.cluster().queued_pods.values().any(can_grow) && self.chance(10.0) {
            self.add_node("new", NODE_CPU);
        }
    }

    fn run_kubelets(&mut self) {
        let has_work = |pod: &&Pod| pod.bound && (!pod.is_live() || pod.health == PodHealth::NotReady);
        let due = self.cluster().pods().filter(has_work).filter(|pod| self.pod_records[&pod.key].due <= self.now);
        for pod in Vec::from_iter(due.cloned()) {
            if pod.is_live() {
                let crashes = self.agents_crash && pod.daemon.is_some();
                self.set_health(&pod, if crashes { PodHealth::Crashing } else { PodHealth::Ready });
            } else {
                self.change(Kind::Pod, Change::Remove(Kind::Pod, pod.key));
            }
        }
    }

    fn sync_agents(&mut self) {
        let (mut to_create, mut to_delete) = (Vec::new(), Vec::new());
        for agent in &self.agents {
            let (mut unavailable, mut outdated) = (0, Vec::new());
            for node in self.cluster().nodes().filter(|node| agent.wants(node)) {
                let pod = self.cluster().pods_on(&node.name).iter().find(|pod| agent.owns(pod));
                unavailable += usize::from(!pod.is_some_and(Pod::is_ready));
                match pod {
                    None => to_create.push((agent.pod.clone(), node.name.clone())),
                    Some(pod) if pod.is_live() && !agent.is_current(pod) => outdated.push(pod),
                    Some(_) => {}
                }
            }
            if let Strategy::Replace(IntOrPercent::Int(budget)) = agent.daemonset.strategy {
                let (ready, broken): (Vec<&Pod>, Vec<_>) = outdated.into_iter().partition(|pod| pod.is_ready());
                to_delete.extend(
                    broken.into_iter().chain(ready.into_iter().take(budget.saturating_sub(unavailable))).cloned(),
                );
            }
        }
        let is_orphan =
            |pod: &&Pod| pod.daemon.is_some() && pod.is_live() && self.agents.iter().all(|agent| !agent.owns(pod));
        to_delete.extend(self.cluster().pods().filter(is_orphan).cloned());
        for (like, node) in to_create {
            self.create(&like, &node, None);
        }
        for pod in to_delete {
            self.delete(&pod);
        }
    }

    fn sync_apps(&mut self) {
        for position in 0..self.apps.len() {
            let app = &self.apps[position];
            // A StatefulSet replaces a pod only once that has ended, and under the same name.
            let pods: Vec<&Pod> = self.pods_of(app).filter(|pod| pod.is_live() || is_stateful(pod)).collect();
            if pods.len() > app.replicas && !is_stateful(&app.pod) {
                let surplus = pods.into_iter().min_by_key(|pod| (pod.bound, pod.is_ready())).cloned();
                self.delete(&surplus.unwrap());
            } else if pods.len() < app.replicas && !app.cannot_grow {
                let like = app.pod.clone();
                let name = self.free_name(app);
                self.create(&like, "", name);
            }
        }
    }

    pub fn free_name(&self, app: &App) -> Option<Text> {
        let mut names = (0..).map(|ordinal| Text::from(format!("{}-{ordinal}", app.workload.name)));
        is_stateful(&app.pod).then(|| names.find(|name| self.pods_of(app).all(|pod| pod.key.name != *name)).unwrap())
    }

    fn sync_budgets(&mut self) {
        for position in 0..self.apps.len() {
            let app = &self.apps[position];
            let Some(max_unavailable) = app.budget else { continue };
            let (ready, desired) = (self.ready(app), app.replicas.saturating_sub(max_unavailable));
            let label =
                Requirement { key: "app".into(), operator: Operator::In, values: vec![app.workload.name.clone()] };
            self.put(Object::DisruptionBudget(DisruptionBudget {
                key: Key::new("default", &app.workload.name),
                selector: Some(Selector(vec![label])),
                allowed: ready.saturating_sub(desired) as i64,
                disrupted: Vec::new(),
                frees_unhealthy_pods: desired > 0 && ready >= desired,
            }));
        }
    }

    /// The nodes that the scheduler could give the pod now.
    pub fn nodes_for<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Node> {
        self.cluster().nodes().filter(|node| {
            let is_selected = pod.info.placement.node_selector.iter().all(|(key, value)| node.labels.has(key, value));
            let is_open =
                if pod.daemon.is_some() { node.name == pod.node } else { !node.cordoned && node.taints.is_empty() };
            is_selected && is_open && self.free(node) >= cpu(pod)
        })
    }

    /// Binds the Pending pods by priority, and in random order within a priority. There is no preemption: the checks
    /// fail where a real scheduler would have preempted.
    fn schedule(&mut self) {
        let mut pending: Vec<Pod> = self.cluster().pods().filter(|pod| !pod.bound).cloned().collect();
        self.rng.shuffle(&mut pending);
        pending.sort_by_key(|pod| -pod.info.priority);
        for pod in pending {
            let nodes: Vec<Text> = self.nodes_for(&pod).map(|node| node.name.clone()).collect();
            if let Some(node) = self.rng.choice(nodes) {
                self.bind(&pod, &node);
            } else if pod.daemon.is_some() {
                let refusal = Trouble::Unschedulable { since: Time(0), message: Text::default() };
                self.put(Object::Pod(with_trouble(pod, Some(refusal))));
            }
        }
    }

    pub fn add_app(&mut self, kind: &str, cpu: i64, edit: impl FnOnce(&mut PodInfo)) -> usize {
        let name = Text::from(format!("{}{}", kind.to_lowercase(), self.apps.len()));
        let workload = Workload { namespace: "default".into(), kind: kind.into(), name: name.clone() };
        let mut info = PodInfo { request: Resources::new(cpu, 0, 1), ..PodInfo::default() };
        info.eviction.workload = Some(workload.clone());
        edit(&mut info);
        let labels = Arc::new(Labels::from_iter([("app".into(), name.clone())]));
        let pod = Pod { key: Key::new("default", &name), labels, info: Arc::new(info), ..Pod::default() };
        self.apps.push(App { workload, replicas: 0, pod, budget: None, cannot_grow: false });
        self.apps.len() - 1
    }
}
