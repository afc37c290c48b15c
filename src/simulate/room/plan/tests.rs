//! Tests which pods the planner evicts, and what it says when it cannot make room.

use serde_json::{Value, json};

use super::RoomPlanner;
use crate::testing::*;
use crate::{model::*, predict::Judge, simulate::room::*};

/// Plans room in a cluster of `objects` and three defaults: the node `a`, an agent that needs one core there, and a
/// large node `spare` on which the agent does not run.
fn planned(objects: impl IntoIterator<Item = Value>, policy: &EvictionPolicy) -> RoomPlan {
    let fixed =
        [node("a").labels("agent=true"), agent("cpu=1"), node("spare").allocatable("cpu=640,memory=999,pods=999")];
    let cluster = cluster(fixed.into_iter().chain(objects));
    with_inputs(&cluster, |inputs| {
        let index = inputs.index();
        let daemonset = inputs.daemonset(&index, &cluster.daemonsets[&key("agent")]);
        let next = inputs.next_pod(&daemonset);
        let judge = Judge::new(inputs, &index, &daemonset, &next);
        RoomPlanner::new(&judge, policy, &Evictions::default()).plan(daemonset.eligible_nodes())
    })
}

/// The plan as text: each node's victims, or why room cannot be made there.
fn outcome_with(objects: impl IntoIterator<Item = Value>, policy: &EvictionPolicy) -> String {
    let plan = planned(objects, policy);
    let cleared = plan.clearings.iter().map(|clearing| all_of(clearing.victims.iter().map(|victim| &victim.pod.name)));
    Vec::from_iter(cleared.chain(plan.unhelped.into_iter().map(|unhelped| unhelped.why))).join(" | ")
}

fn outcome(objects: impl IntoIterator<Item = Value>) -> String {
    outcome_with(objects, &EvictionPolicy::default())
}

#[track_caller]
fn assert_has(outcome: String, part: &str) {
    assert!(outcome.contains(part), "{outcome:?} lacks {part:?}");
}

fn agent(requests: &str) -> Value {
    daemonset("agent", requests).on("agent=true")
}

fn replica(workload: &str, name: &str, node: &str, requests: &str) -> Value {
    pod(name, node, requests).labels(&format!("app={workload}")).member_of("ReplicaSet", workload)
}

/// `pod`, and enough siblings on the node `far` to make that many replicas. That node takes no further pod.
fn among(replicas: usize, pod: Value) -> Vec<Value> {
    let name = pod["metadata"]["name"].as_str().unwrap().to_owned();
    let sibling = |number| {
        let ready = pod.clone().readiness("True").with("/status/containerStatuses", Value::Null);
        ready.with("/metadata/name", format!("{name}-{number}")).with("/spec/nodeName", "far")
    };
    (1..replicas)
        .map(sibling)
        .chain([pod.clone(), node("far").allocatable("pods=0").taint("far", "", "NoSchedule")])
        .collect()
}

/// A pod of that name on node `a`, in a workload of its own with that many replicas.
fn one_of(replicas: usize, name: &str, requests: &str) -> Vec<Value> {
    among(replicas, replica(name, name, "a", requests))
}

fn no_room_elsewhere() -> Vec<Value> {
    vec![node("spare").allocatable("cpu=0")]
}

fn every_flag() -> EvictionPolicy {
    EvictionPolicy {
        without_controller: true,
        run_once: true,
        with_local_data: true,
        marked_do_not_disrupt: true,
        last_replica: true,
        stateful_without_budget: true,
        switchover: true,
        ..EvictionPolicy::default()
    }
}

fn crashing(pod: Value) -> Value {
    let state = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    pod.not_ready().with("/status/containerStatuses", json!([{"name": "main", "restartCount": 3, "state": state}]))
}

#[test]
fn no_gentler_set_would_do() {
    let mut helped = 0;
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Each pod is its CPU, its memory, its priority, and its workload's number of replicas.
        let pods: Vec<_> = (0..rng.usize(1..8))
            .map(|_| (rng.i64(1..9), rng.i64(1..9), rng.i32(0..3), [1, 2, 4, 5][rng.usize(..4)]))
            .collect();
        let wanted = (rng.i64(1..16), rng.i64(1..16));
        let total = |set: &[usize]| set.iter().fold((0, 0), |sum, at| (sum.0 + pods[*at].0, sum.1 + pods[*at].1));
        let (cpu, memory) = total(&Vec::from_iter(0..pods.len()));
        let mut objects = vec![
            node("a").labels("agent=true").allocatable(&format!("cpu={cpu},memory={memory}")),
            agent(&format!("cpu={},memory={}", wanted.0, wanted.1)),
        ];
        for (at, (cpu, memory, priority, replicas)) in pods.iter().enumerate() {
            let (name, requests) = (at.to_string(), format!("cpu={cpu},memory={memory}"));
            objects.extend(among(*replicas, replica(&name, &name, "a", &requests).priority(*priority)));
        }
        let plan = planned(objects, &EvictionPolicy::default());
        let chosen = plan
            .clearings
            .first()
            .map(|clearing| clearing.victims.iter().map(|victim| victim.pod.name.parse().unwrap()).collect());

        let will_do = |set: &Vec<usize>| {
            total(set).0 >= wanted.0 && total(set).1 >= wanted.1 && set.iter().all(|at| pods[*at].3 > 1)
        };
        let cost = |set: Vec<usize>| {
            let share: usize = set.iter().map(|at| 20 / pods[*at].3).sum();
            (share, set.len(), set.iter().map(|at| pods[*at].2).max(), total(&set).0 * memory + total(&set).1 * cpu)
        };
        let subsets = (0..1 << pods.len()).map(|bits| (0..pods.len()).filter(|at| bits >> at & 1 == 1).collect());
        assert!(chosen.as_ref().is_none_or(will_do), "seed {seed}");
        helped += usize::from(chosen.is_some());
        assert_eq!(chosen.map(cost), subsets.filter(will_do).map(cost).min(), "seed {seed}");
    }
    assert!(helped > 40, "{helped}");
}

#[test]
fn a_node_of_many_small_pods_gets_an_answer_without_a_spare_victim() {
    let small =
        (0..100).map(|number| replica("small", &format!("p{number}"), "a", &format!("cpu={}m", 30 + number % 20)));
    // The agent needs 1000m. The node has 50m free, and the twenty largest pods request 950m.
    assert_eq!(planned(small, &EvictionPolicy::default()).clearings[0].victims.len(), 20);
}

#[test]
fn each_preference_outweighs_the_later_ones() {
    let with = |better: Vec<Value>, worse: Vec<Value>| outcome([better, worse].concat());
    let better = || replica("better", "better", "a", "cpu=2");
    let pooled = |pod: Value| pod.on("agent=true");
    let budget = vec![disruption_budget("all", "", 1), node("b").labels("agent=true,b=1").allocatable("cpu=1")];
    assert_eq!(
        with([among(2, crashing(pooled(better()))), budget.clone()].concat(), one_of(20, "worse", "cpu=2")),
        "better"
    );
    let stateful = || better().member_of("StatefulSet", "better");
    let roomless = among(20, pooled(replica("worse", "worse", "a", "cpu=2")));
    assert_eq!(with([among(2, stateful()), budget.clone()].concat(), roomless), "better");
    let stateful = among(20, replica("worse", "worse", "a", "cpu=2").member_of("StatefulSet", "worse"));
    assert_eq!(with([among(2, better()), budget].concat(), stateful), "better");
    assert_eq!(
        with([one_of(30, "x", "cpu=500m"), one_of(30, "y", "cpu=500m")].concat(), one_of(5, "worse", "cpu=3")),
        "x, y"
    );
}

#[test]
fn a_flag_lifts_only_its_own_rule() {
    let large = || replica("large", "large", "a", "cpu=4");
    let annotated = |key: &str, value: &str| large().with("/metadata/annotations", json!({key: value}));
    let with_volume = |volume: Value| large().with_pod_spec("/volumes", json!([volume]));
    for (objects, flags) in [
        (vec![pod("large", "a", "cpu=4")], "--force"),
        (among(1, large()), "--evict-last-replica"),
        (among(3, large().member_of("Job", "large")), "--evict-jobs"),
        (among(3, large().with_pod_spec("/restartPolicy", "OnFailure")), "--evict-jobs"),
        (
            among(1, large().member_of("TaskRun", "large").with_pod_spec("/restartPolicy", "Never")),
            "--evict-jobs --evict-last-replica --evict-stateful",
        ),
        (among(3, large().member_of("StatefulSet", "large")), "--evict-stateful"),
        (
            [among(3, large().mounting("data")), vec![volume_claim("data", "ReadWriteMany")]].concat(),
            "--evict-stateful",
        ),
        (among(3, with_volume(json!({"name": "v", "emptyDir": {}}))), "--delete-emptydir-data"),
        (among(3, with_volume(json!({"name": "istio-data", "emptyDir": {}}))), "--delete-emptydir-data"),
        (among(3, with_volume(json!({"hostPath": {"path": "/d"}}))), "--delete-emptydir-data"),
        (among(3, annotated("karpenter.sh/do-not-disrupt", "true")), "--ignore-do-not-disrupt"),
        (among(3, annotated("karpenter.sh/do-not-disrupt", "1h30m").started(5000)), "--ignore-do-not-disrupt"),
        (among(3, annotated("karpenter.sh/do-not-disrupt", "an hour").started(5000)), "--ignore-do-not-disrupt"),
        (among(3, annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false")), "--ignore-do-not-disrupt"),
    ] {
        assert_eq!(outcome(objects.clone()), format!("evicting default/large needs {flags}"));
        assert_eq!(outcome_with(objects, &every_flag()), "large");
    }
}

#[test]
fn some_volumes_and_marks_protect_nothing() {
    let large = || replica("large", "large", "a", "cpu=4");
    let with_volume = |name: &str, medium: &str| {
        large().with_pod_spec("/volumes", json!([{"name": name, "emptyDir": {"medium": medium}}]))
    };
    let annotation = |key: &str, value: &str| json!({format!("cluster-autoscaler.kubernetes.io/{key}"): value});
    for pod in [
        with_volume("cache", "Memory"),
        with_volume("workload-socket", "").with_pod_spec("/initContainers", json!([container("istio-proxy", "")])),
        with_volume("linkerd-proxy-init-xtables-lock", "")
            .with_pod_spec("/initContainers", json!([container("linkerd-proxy", "")])),
        with_volume("cache", "").with("/metadata/annotations", annotation("safe-to-evict", "true")),
        with_volume("cache", "").with("/metadata/annotations", annotation("safe-to-evict-local-volumes", "tmp,cache")),
        large().with("/metadata/annotations", json!({"karpenter.sh/do-not-disrupt": "1h"})).started(5000),
    ] {
        assert_eq!(outcome(among(3, pod)), "large");
    }
}

#[test]
fn no_flag_evicts_some_pods() {
    let large = || replica("large", "large", "a", "cpu=4");
    let named_node = json!([{"manager": "kube-controller-manager", "fieldsV1": {"f:spec": {"f:nodeName": {}}}}]);
    let beside_unavailable = [among(5, large()), vec![replica("large", "queued", "", "cpu=9999")]].concat();
    let mut policy = every_flag();
    policy.excluded_namespaces.push("kept".into());
    policy.excluded_pods.push(Selector(vec![Requirement {
        key: "kept".into(),
        operator: Operator::Exists,
        values: vec![],
    }]));
    for (objects, why) in [
        (among(3, large().with("/metadata/annotations", json!({"kubernetes.io/config.mirror": "x"}))), "not enough"),
        (vec![running(&daemonset("other", "cpu=4"), "a")], "not enough"),
        (among(3, large().priority(CRITICAL_PRIORITY)), "system priority"),
        (among(3, large().labels("kept=yes")), "excluded"),
        (among(3, large().with("/metadata/namespace", "kept")), "excluded"),
        (among(3, large().on("kubernetes.io/hostname=a")), "could run on no other node"),
        (among(3, large().with("/metadata/managedFields", named_node)), "could run on no other node"),
        (among(3, large().mounting("unread")), "could run on no other node"),
        (beside_unavailable, "1 unavailable pod already"),
        ([among(3, large()), vec![disruption_budget("none", "app=large", 0)]].concat(), "allows no eviction"),
        ([among(3, large()), vec![disruption_budget("x", "", 1), disruption_budget("y", "", 1)]].concat(), "two Pod"),
        ([among(3, large().priority(10)), no_room_elsewhere()].concat(), "would preempt"),
    ] {
        assert_has(outcome_with(objects, &policy), why);
    }
}

#[test]
fn a_replacement_without_room_may_preempt_nobody_on_any_node() {
    let important = [
        among(3, replica("web", "web", "a", "cpu=4").priority(10)),
        vec![priority_class("high", 100), agent("cpu=1").priority_class("high")],
    ]
    .concat();
    let on_spare = |priority| vec![node("spare"), pod("batch", "spare", "cpu=4").priority(priority)];
    assert_has(outcome([important.clone(), on_spare(5)].concat()), "would preempt");
    assert_eq!(outcome([important, on_spare(10)].concat()), "web");
}

#[test]
fn the_nodes_are_tested_for_a_volume_whatever_its_label_is_called() {
    let zone = "topology.kubernetes.io/zone";
    for (label, on_spare, expected) in [(zone, "other", "db"), ("rack", "1", "db"), ("openebs.io/nodeid", "2", "web")] {
        let terms = json!([{"matchExpressions": [requirement(label, "In", &["1"])]}]);
        let objects = vec![
            node("a").labels(&format!("agent=true,{label}=1")),
            node("spare").labels(&format!("{label}={on_spare}")).allocatable("cpu=0"),
            volume_claim("data", "ReadWriteOnce").with("/spec/volumeName", "disk").with("/status/phase", "Bound"),
            object(("v1", "PersistentVolume"), "disk", json!({}))
                .with("/spec/nodeAffinity/required/nodeSelectorTerms", terms),
        ];
        let db = among(9, replica("db", "db", "a", "cpu=1").mounting("data"));
        let web = among(2, replica("web", "web", "a", "cpu=3").member_of("StatefulSet", "web"));
        assert_eq!(outcome_with([objects, db, web].concat(), &every_flag()), expected, "{label}");
    }
}

#[test]
fn a_crashing_pod_is_not_charged_where_the_eviction_api_would_let_it_go() {
    let pods = among(3, crashing(replica("web", "web", "a", "cpu=4")));
    let spent = || disruption_budget("web", "app=web", 0).with("/status/desiredHealthy", 2);
    for (budget, is_free) in [
        (spent().with("/status/currentHealthy", 2), true),
        (spent().with("/status/currentHealthy", 1), false),
        (spent().with("/spec/unhealthyPodEvictionPolicy", "AlwaysAllow"), true),
    ] {
        assert_eq!(outcome([pods.clone(), vec![budget]].concat()) == "web", is_free);
    }
}

#[test]
fn replacements_are_judged_together() {
    let spread = pod_term("app=web", HOSTNAME).with("", json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    let plain = |node: &str| replica("web", &format!("web-{node}"), node, "cpu=4");
    type PodNamed<'a> = &'a dyn Fn(&str) -> Value;
    let variants: [(PodNamed, _, _); 5] = [
        (&plain, "cpu=8", 0),
        (&plain, "cpu=7", 1),
        (&|node| plain(node).avoiding(pod_term("app=web", HOSTNAME)), "cpu=8", 1),
        (&|node| plain(node).host_port(80), "cpu=8", 1),
        (&|node| plain(node).with_pod_spec("/topologySpreadConstraints", json!([spread])), "cpu=8", 1),
    ];
    for (number, (web, spare, without_room)) in variants.into_iter().enumerate() {
        let objects = [node("b").labels("agent=true"), node("spare").allocatable(spare), web("a"), web("b")];
        let plan = planned(objects, &EvictionPolicy::default());
        assert_eq!((plan.victims().count(), plan.replacements_without_room()), (2, without_room), "variant {number}");
        assert!(plan.victims().all(|victim| (victim.stay_ready, victim.replicas) == (1, 2)));
    }
}

#[test]
fn the_replica_sets_of_a_deployment_are_one_workload() {
    let of = |hash: &str, node| {
        replica(&format!("web-{hash}"), hash, node, "cpu=4").labels(&format!("pod-template-hash={hash}"))
    };
    let plan = planned([of("old", "a"), of("new", "spare")], &EvictionPolicy::default());
    assert_eq!(plan.clearings[0].victims[0].workload.as_ref().unwrap().to_string(), "Deployment default/web");
}

#[test]
fn a_pod_that_is_ending_is_waited_for_unless_it_is_stuck() {
    let ending = replica("x", "x", "a", "cpu=2").terminating();
    assert_eq!(outcome([vec![ending.clone()], one_of(3, "web", "cpu=2")].concat()), "");
    let stuck = ending.with("/metadata/deletionTimestamp", ago(600));
    assert_eq!(outcome([vec![stuck], one_of(3, "web", "cpu=2")].concat()), "web");
}

#[test]
fn a_ports_holder_is_evicted() {
    let holder = among(2, replica("y", "y", "a", "cpu=1").host_port(80));
    assert_eq!(outcome([vec![agent("").host_port(80)], one_of(9, "x", ""), holder].concat()), "y");
}

#[test]
fn nothing_is_evicted_in_vain() {
    let a = || node("a").labels("agent=true");
    let pressure = json!([{"type": "Ready", "status": "True"}, {"type": "DiskPressure", "status": "True"}]);
    let sysctls = json!([{"name": "net.core.somaxconn", "value": "1"}]);
    let tolerant = || agent("cpu=1").with_pod_spec("/tolerations", json!([{"operator": "Exists"}]));
    let failing = running(&agent("cpu=1"), "spare").not_ready().crashed("Error", 5);
    for (objects, why) in [
        (vec![a().with("/status/conditions", pressure)], "pressure"),
        (vec![agent("cpu=1").with_pod_spec("/securityContext/sysctls", sysctls)], "somaxconn) needs --allow-unknown"),
        (vec![a().taint("ToBeDeletedByClusterAutoscaler", "", "NoSchedule"), tolerant()], "being removed"),
        (vec![a().not_ready()], "NotReady"),
        (vec![failing], "works) needs --allow-unknown"),
    ] {
        assert_has(outcome([objects, one_of(3, "web", "cpu=4")].concat()), why);
    }
}

#[test]
fn room_is_made_for_another_daemonsets_pending_pod_too_since_no_cordon_keeps_it_out() {
    let other = daemonset("other", "cpu=1");
    let webs = (0..4).map(|number| replica("web", &format!("web-{number}"), "a", "cpu=1"));
    assert_eq!(outcome(webs.chain([pending(&other, "a")])), "web-0, web-1");
}

#[test]
fn a_node_is_cordoned_only_where_something_could_take_the_room() {
    let old = || running(&agent("cpu=1"), "a").labels("pod-template-generation=0");
    let primary = || pod("db", "a", "cpu=3").labels("cnpg.io/instanceRole=primary");
    let queued = || pod("queued", "", "cpu=1").on("agent=true");
    assert!(planned([old(), primary()], &EvictionPolicy::default()).clearings.is_empty());
    assert_has(outcome([old(), primary(), queued()]), "default/db needs --allow-switchover");
    let plan = planned([old(), primary(), queued()], &every_flag());
    assert!(plan.clearings[0].cordon && plan.clearings[0].victims.is_empty());
}

#[test]
fn a_node_past_the_limit_on_evictions_is_not_begun() {
    let webs = (0..8).map(|number| replica("web", &format!("web-{number}"), "a", "cpu=500m"));
    let policy = EvictionPolicy { max_evictions: Some(1), ..EvictionPolicy::default() };
    assert_eq!(outcome_with(webs, &policy), "going past 1 eviction in all needs a higher --max-evictions");
}

#[test]
fn a_pod_that_tolerates_the_cordon_goes_only_if_its_replacement_is_bound_elsewhere_first() {
    let tolerant = |pod: Value| pod.with("/spec/tolerations", json!([{"operator": "Exists"}]));
    let stateless = among(3, tolerant(replica("web", "web", "a", "cpu=4")));
    assert_eq!(outcome(stateless.clone()), "web");
    assert_has(outcome([stateless, no_room_elsewhere()].concat()), "its replacement would come back");
    let stateful = among(3, tolerant(pod("db", "a", "cpu=4").member_of("StatefulSet", "db")));
    assert_has(outcome_with(stateful, &every_flag()), "its replacement could come back");
}

#[test]
fn no_pod_goes_whose_replacement_a_quota_would_refuse() {
    for (entry, used, expected) in
        [("pods", "3", "web"), ("pods", "4", "over its ResourceQuota"), ("secrets", "4", "web")]
    {
        let quota = quota("shop", &format!("{entry}=3")).with("/status/used", json!({entry: used}));
        let pods = among(3, replica("web", "web", "a", "cpu=4").with("/metadata/namespace", "shop"));
        let outcome = outcome(pods.into_iter().chain([quota]));
        assert!(outcome == "web" || expected != "web", "{outcome}");
        assert_has(outcome, expected);
    }
}

#[test]
fn a_replacement_does_not_count_on_its_affinity_to_a_pod_that_is_evicted_too() {
    // The replacements are placed one after another, and either may come first.
    for (cache, name, web) in
        [("cpu=3,memory=2", "web", "cpu=1"), ("cpu=1,memory=2", "web", "cpu=3"), ("cpu=2,memory=2", "api", "cpu=2")]
    {
        let following = replica(name, name, "a", web).following(pod_term("app=cache", "zone"));
        let nodes = [
            node("a").labels("agent=true,zone=1"),
            // It has room for web, but not for the cache, which has to leave the zone.
            node("near").labels("zone=1").allocatable("cpu=9999,memory=1,pods=9"),
            node("spare").labels("zone=2").allocatable("cpu=640,memory=999,pods=999"),
            agent("cpu=4"),
        ];
        let plan = planned(
            [nodes.into(), one_of(2, "cache", cache), among(2, following)].concat(),
            &EvictionPolicy::default(),
        );
        let places = all_of(plan.victims().map(|victim| format!("{} {:?}", victim.pod.name, victim.replacement)));
        assert!(places.contains("cache") && !places.contains("near"), "{places}");
    }
}

#[test]
fn a_group_with_affinity_to_itself_has_no_room_outside_its_zone() {
    let member = |name| replica("db", name, "a", "cpu=2").following(pod_term("app=db", "zone"));
    let objects = [
        node("a").labels("agent=true,zone=1"),
        node("spare").labels("zone=2").allocatable("cpu=640,memory=999,pods=999"),
        agent("cpu=4"),
        member("db-0"),
        member("db-1"),
    ];
    let plan = planned(objects, &EvictionPolicy { last_replica: true, ..EvictionPolicy::default() });
    let places = all_of(plan.victims().map(|victim| format!("{:?}", victim.replacement)));
    assert_eq!(places, "NewNode, NewNode");
}

#[test]
fn room_that_a_replacement_may_take_is_not_promised_to_another() {
    let web = replica("web", "web", "a", "cpu=1").following(pod_term("app=cache", "zone"));
    let nodes = [
        node("a").labels("agent=true,zone=1").allocatable("cpu=3,memory=9,pods=9"),
        node("spare").labels("zone=1").allocatable("cpu=2,memory=9,pods=9"),
        agent("cpu=3"),
    ];
    let objects = [nodes.into(), one_of(2, "cache", "cpu=1"), among(2, web), one_of(2, "worker", "cpu=1")].concat();
    let plan = planned(objects, &EvictionPolicy::default());
    let places = all_of(plan.victims().map(|victim| format!("{} {:?}", victim.pod.name, victim.replacement)));
    assert_eq!(places, r#"cache Node("spare"), web NotChecked, worker NewNode"#);
}
