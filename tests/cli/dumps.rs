//! Dumps as people have them: folders, `kubectl cluster-info dump`, and files that lack something.

use std::fs;

use serde_json::{Value, json};

use crate::objects::{Build, daemonset, node, pod};
use crate::run::run;
use crate::world::{ago, pending, running};

/// As the API server sends it: the kind comes first, and the items do not repeat it.
fn typed_list(api_version: &str, kind: &str, mut items: Vec<Value>) -> (String, String) {
    for item in &mut items {
        item.as_object_mut().unwrap().retain(|field, _| field != "kind" && field != "apiVersion");
    }
    let json =
        format!("{{\"kind\": \"{kind}List\", \"apiVersion\": \"{api_version}\", \"items\": {:#}}}\n", json!(items));
    (json, format!("---\napiVersion: {api_version}\nitems: {}\nkind: {kind}List\n", json!(items)))
}

#[test]
fn a_dump_gives_the_same_report_printed_or_written_and_whatever_its_logs_hold() {
    let agent = daemonset("agent", "cpu=2").with("/metadata/uid", "agent");
    let pods = vec![pending(&agent, "a"), pod("web", "a", "cpu=3").with("/metadata/creationTimestamp", ago(0))];
    let plain = json!([node("a", ""), agent, pods[0], pods[1]]).to_string();
    let nodes = typed_list("v1", "Node", vec![node("a", "")]);
    let (daemonsets, pods) = (typed_list("apps/v1", "DaemonSet", vec![agent]), typed_list("v1", "Pod", pods));
    let log = |text: &str| {
        let whose = "logs for container main of pod default/web ====";
        format!("==== START {whose}\n{text}==== END {whose}\n")
    };
    let logs = [log(""), log("{\"kind\": \"Node\"\n==== END logs for another ====\n"), log("no newline")].concat();

    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    };
    write("plain.json", &plain);
    write("printed.json", &[&*nodes.0, &pods.0, &logs, &daemonsets.0, &logs].concat());
    write("printed.yaml", &[&*nodes.1, &pods.1, &logs, &daemonsets.1, &logs].concat());
    write("written/nodes.json", &nodes.0);
    write("written/._nodes.json", "\0");
    write("written/default/pods.json", &pods.0);
    write("written/default/daemonsets.yaml", &daemonsets.1);
    write("written/default/web/logs.txt", &logs);
    write("cut.json", &[&*nodes.0, &pods.0, &logs[..logs.len() - 20]].concat());
    write("empty/notes.txt", "");
    write("bundle/objects.json", &plain);
    write("bundle/version.json", r#"{"major": "1"}"#);

    let report = |name: &str| run(&["--snapshot", folder.path().join(name).to_str().unwrap(), "report", "-o", "json"]);
    for name in ["printed.json", "printed.yaml", "written"] {
        let output = report(name);
        assert_eq!(output.code, 1, "{name}: {output:#?}");
        assert_eq!(output.stdout, report("plain.json").stdout, "{name}");
    }
    assert!(report("bundle").stderr.contains("version.json is passed over"));
    for (name, cause) in [("cut.json", "cut short"), ("empty", "holds no .json or .yaml file")] {
        let output = report(name);
        assert!(output.code == 2 && output.stderr.contains(cause), "{name}: {output:#?}");
    }
}

#[test]
fn pods_whose_daemonsets_or_nodes_are_left_out_are_an_error_or_a_note() {
    let (agent, other) = (daemonset("agent", "").with("/metadata/uid", "agent"), daemonset("other", ""));
    let no_nodes = json!({"apiVersion": "v1", "kind": "NodeList", "items": []});
    let folder = tempfile::tempdir().unwrap();
    for (objects, code, said) in [
        (vec![node("a", ""), running(&agent, "a")], 2, "has no daemonsets"),
        (vec![no_nodes, agent.clone(), running(&agent, "a")], 2, "has no nodes"),
        (
            vec![node("a", ""), agent.clone(), running(&agent, "a"), running(&other, "a")],
            0,
            "lacks the DaemonSets of 1 pod",
        ),
        (vec![node("a", ""), agent.clone(), running(&agent, "a"), running(&agent, "b")], 0, "lacks 1 node"),
    ] {
        let path = folder.path().join("objects.json");
        fs::write(&path, objects.iter().map(Value::to_string).collect::<String>()).unwrap();
        let output = run(&["--snapshot", path.to_str().unwrap(), "report"]);
        assert!(output.code == code && output.stderr.contains(said), "{output:#?}");
    }
}
