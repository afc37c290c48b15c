//! Refusals, stalls and competition between DaemonSets, which do not depend on one node alone.

use serde_json::{Value, json};

use crate::support::api::{DAEMONSET, key};
use crate::support::cluster::Cluster;
use crate::support::objects::{Build, container, daemonset, limit_range, namespace, node, pod, priority_class, quota};
use crate::support::pod_status::is_ready;
use crate::support::rollout::{is_unschedulable, pods_of, wait_for_rollout};
use crate::support::wait::{wait_for, wait_for_eq};

fn wait_for_refusal(cluster: &Cluster, daemonset: &Value) {
    let query = format!(
        "fieldSelector=reason=FailedCreate,involvedObject.name={}",
        daemonset["metadata"]["name"].as_str().unwrap()
    );
    wait_for(&format!("a refusal of {}", key(daemonset)), || !cluster.api.list(("v1", "Event"), &query).is_empty());
}

fn count(cluster: &Cluster, daemonset: &str, wanted: fn(&Value) -> bool) -> usize {
    pods_of(&cluster.api, daemonset).into_iter().filter(wanted).count()
}

#[test]
fn admission_refuses_as_many_pods_as_predicted() {
    let cluster = Cluster::start();
    cluster.add_nodes("node", 0..5);
    cluster.add(["tight", "partial", "max", "min", "ratio"].map(namespace));
    cluster.add([quota("tight", "requests.cpu=350m"), quota("partial", "limits.memory=10Gi")]);
    cluster.add([limit_range("max", "max", "cpu=1"), limit_range("min", "min", "memory=10Mi")]);
    cluster.add([limit_range("ratio", "maxLimitRequestRatio", "cpu=2")]);
    for namespace in ["tight", "partial"] {
        let status = || cluster.api.get(("v1", "ResourceQuota"), &format!("{namespace}/budget"))["status"].take();
        wait_for("the quota controller", || status()["used"].is_object());
    }
    for (ds, reason, admitted) in [
        (daemonset("tight/a", "cpu=100m"), "quota", 3),
        (daemonset("partial/b", "cpu=100m"), "quota", 0),
        (daemonset("max/c", "cpu=1001m"), "admission", 0),
        (daemonset("min/d", "memory=9Mi"), "admission", 0),
        (daemonset("ratio/e", "cpu=100m").limits("cpu=201m"), "admission", 0),
        (daemonset("f", "").priority_class("absent"), "admission", 0),
        (daemonset("g", "").with_pod_spec("/runtimeClassName", "absent"), "admission", 0),
    ] {
        let plan = cluster.plan(&ds, &[]);
        let verdicts = (&plan["verdicts"]["fits"], &plan["verdicts"]["blocked"], &plan["nodes"][0]["reasons"]);
        assert_eq!(verdicts, (&json!(admitted), &json!(5 - admitted), &json!([reason])), "{}", key(&ds));
        cluster.api.create(&ds);
        wait_for_refusal(&cluster, &ds);
        wait_for_eq("the admitted pods", admitted, || count(&cluster, &key(&ds), is_ready));
    }
    for ds in [daemonset("max/h", "cpu=1"), daemonset("ratio/i", "cpu=100m").limits("cpu=200m")] {
        assert_eq!(cluster.plan(&ds, &[])["verdicts"]["fits"], 5);
        cluster.deploy(&ds, 5);
    }
}

#[test]
fn a_rollout_stalls_and_daemonsets_compete_as_predicted() {
    let cluster = Cluster::start();
    cluster.add_nodes("full", 0..6);
    let agent = |requests| daemonset("agent", requests).on("group=full").rolling_update(2, 0);
    cluster.deploy(&agent("cpu=100m"), 6);
    cluster.add((0..5).map(|n| pod(&format!("filler-{n}"), &format!("full-{n:03}"), "cpu=3800m")));
    let plan = cluster.plan(&agent("cpu=300m"), &[]);
    assert_eq!((&plan["rollout"], &plan["nodes_left_without_pod"]), (&json!("stalls"), &json!(2)));
    let exporter = cluster.exporter(&[]);
    cluster.api.apply(&agent("cpu=300m"));
    exporter.wait_for_breakdown("state", "daemonset_rollout_state", &[], "stalled=1");
    wait_for_eq("the stranded pods", 2, || count(&cluster, "agent", is_unschedulable));
    assert_eq!(count(&cluster, "agent", is_ready), 4);
    let holders = cluster.explain("default/agent")["rollout"]["holders"].take();
    assert_eq!(holders.as_array().unwrap().iter().filter(|holder| holder["why"] == "insufficient_cpu").count(), 2);

    // A rollback replaces the stranded pods at once.
    assert_eq!(cluster.plan(&agent("cpu=100m"), &[])["rollout"], "completes");
    cluster.kubectl(&["rollout", "undo", "daemonset/agent"]).success();
    wait_for_rollout(&cluster.api, "agent", 6);
    exporter.wait_for_breakdown("state", "daemonset_rollout_state", &[], "complete=1");
    cluster.api.delete(DAEMONSET, "agent");

    cluster.add_nodes("empty", 0..1);
    let (class, loser) = (priority_class("first", 10), daemonset("loser", "cpu=3").on("group=empty"));
    let winner = daemonset("winner", "cpu=3").on("group=empty").priority_class("first");
    let list = cluster.manifest(&json!({"apiVersion": "v1", "kind": "List", "items": [class, loser, winner]}));
    let plan = cluster.run(&["plan", "-f", &list, "-o", "json"]).json();
    assert_eq!([0, 1].map(|n| &plan["daemonsets"][n]["nodes"][0]["verdict"]), ["blocked", "fits"]);
    cluster.kubectl(&["apply", "-f", &list]).success();
    wait_for_rollout(&cluster.api, "winner", 1);
    wait_for_eq("the loser's stranded pods", 1, || count(&cluster, "loser", is_unschedulable));
}

/// Huge pages give the pod a limit, so its memory request is fixed before the LimitRange adds to the containers'.
#[test]
fn pod_level_requests_are_defaulted_before_a_limit_range_applies() {
    let cluster = Cluster::start();
    cluster.add([node("a", "hugepages-2Mi=8Mi"), limit_range("default", "defaultRequest", "memory=70Mi")]);
    let containers = json!([container("main", "memory=10Mi"), container("bare", "")]);
    let plain = |name| {
        daemonset(name, "")
            .with_pod_spec("/containers", containers.clone())
            .with_pod_spec("/resources/requests/cpu", "1")
    };
    assert_eq!(cluster.plan(&plain("plain"), &[])["nodes"][0]["verdict"], "fits");
    // Not strictly, so that a release without the field drops it.
    let create =
        |ds: &Value| cluster.api.try_request("POST", "/apis/apps/v1/namespaces/default/daemonsets", ds).unwrap();
    create(&plain("plain"));
    wait_for_rollout(&cluster.api, "plain", 1);

    let huge = plain("huge").limits("hugepages-2Mi=2Mi");
    let reasons = cluster.plan(&huge, &[])["nodes"][0]["reasons"].take();
    create(&huge);
    if cluster.minor >= 34 {
        wait_for_refusal(&cluster, &huge);
        assert_eq!(reasons, json!(["admission"]));
    } else {
        wait_for_rollout(&cluster.api, "huge", 1);
        assert_eq!(reasons, json!([]));
    }
}
