//! `--exporter` on a live cluster, and while the exporter cannot see it.

use serde_json::Value;

use super::{ARGS, Cluster, STALE};
use crate::support::exporter::{self, BINARY};
use crate::support::objects::{daemonset, node, pod};
use crate::support::process::{Output, command};
use crate::support::proxy::Mode;
use crate::support::wait::wait_for_eq;

/// Leaves out when the answer was made, and what only the exporter has seen happen.
fn without_history(mut value: Value) -> Value {
    fn strip(value: &mut Value) {
        match value {
            Value::Object(fields) => {
                fields.retain(|name, _| !["time", "since", "starts"].contains(&&**name));
                for field in fields.values_mut() {
                    strip(field);
                }
            }
            Value::Array(items) => {
                for item in items {
                    strip(item);
                }
            }
            _ => {}
        }
    }
    strip(&mut value);
    value
}

#[test]
fn the_exporter_answers_as_a_direct_read_does_without_the_api_server_and_never_while_stale() {
    let (cluster, mut rng) = (Cluster::start(), fastrand::Rng::with_seed(25));
    for number in 0..6 {
        let name = format!("packed-{number}");
        cluster.plane.api.create(&node(&name, ""));
        let requests = format!("cpu={}m,memory={}Mi", rng.u32(2000..3700), rng.u32(100..8000));
        cluster.plane.api.create(&pod(&format!("on-{name}"), &name, &requests));
    }
    crate::support::rollout::wait_for_rollout(&cluster.plane.api, "agent", 8);
    let exporter = cluster.watching_exporter(&["--web.enable-plan", "--node-grace=0s"]);
    let ask = |url: &str, args: &[&str]| {
        Output::of(command(BINARY).env("KUBECONFIG", "/nonexistent").args(args).args(["--exporter", url]))
    };
    // The exporter's own probes and retries go on.
    let reads = || cluster.proxy.count(|request| ["pods", "nodes", "daemonsets"].contains(&request.resource()));
    let (reads_before, folder) = (reads(), tempfile::tempdir().unwrap());
    let mut codes = Vec::new();
    for round in 0..15 {
        let requests = format!("cpu={}m,memory={}Mi", rng.u32(1..600), rng.u32(1..500));
        let (manifest, node) = (folder.path().join("manifest.json"), format!("packed-{}", rng.u32(..6)));
        std::fs::write(&manifest, daemonset(rng.choice(["agent", "other"]).unwrap(), &requests).to_string()).unwrap();
        let mut args = match round % 5 {
            0 => vec!["report"],
            1 => vec!["explain", "daemonset", "agent"],
            2 => vec!["explain", "node", &node],
            3 => vec!["plan", "agent", "--requests", &requests],
            _ => vec!["plan", "-f", manifest.to_str().unwrap()],
        };
        args.extend(["-o", "json"]);
        let direct = exporter::run(&cluster.plane.kubeconfig, &[&args[..], &["--node-grace=0s"]].concat());
        let expected = direct.stdout.replace(&format!(" --kubeconfig {}", cluster.plane.kubeconfig), "");
        let expected = (direct.code, without_history(serde_json::from_str(&expected).unwrap()));
        wait_for_eq(&format!("the same answer to {args:?}"), expected, || {
            let asked = ask(&exporter.url(""), &args);
            (asked.code, without_history(asked.json()))
        });
        codes.extend(direct.code);
    }
    assert!(codes.contains(&0) && codes.contains(&1), "{codes:?}");
    assert_eq!(reads(), reads_before);

    let exporter = cluster.watching_exporter(&[ARGS, &["--web.enable-plan"]].concat());
    cluster.proxy.set(Mode::Refuse);
    exporter.wait_for_value(STALE, &[], 1.0);
    let refused = ask(&exporter.url(""), &["plan", "agent", "--requests", "cpu=1m"]);
    assert!(refused.code == Some(2) && refused.stderr.contains("stale"), "{refused:#?}");
}
