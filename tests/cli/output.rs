//! What the commands print.

use std::collections::BTreeMap;

use serde_json::json;

use crate::objects::{Build, daemonset, node};
use crate::run::{BINARY, command, file, finish, fixture, path, run};
use crate::world::{World, pending};

#[test]
fn the_demo_scrape_is_as_recorded() {
    let scrape = run(&["--demo", "metrics"]).stdout;
    let varies = ["process_", "daemonset_exporter_analysis_", "daemonset_exporter_build_info"];
    let steady: Vec<_> = scrape.lines().filter(|line| !varies.iter().any(|name| line.starts_with(name))).collect();
    let steady = steady.into_iter().filter(|line| !line.contains(" process_"));
    insta::assert_snapshot!("demo_scrape", steady.collect::<Vec<_>>().join("\n"));
}

#[test]
fn the_demos_tables_are_as_recorded() {
    insta::assert_snapshot!("report", run(&["--demo", "report"]).stdout);
    insta::assert_snapshot!("explain", run(&["--demo", "explain", "ds", "logging/fluent-bit"]).stdout);
    insta::assert_snapshot!("plan", run(&["--demo", "plan", "-o", "markdown", "-f", &fixture("agent.yaml")]).stdout);
}

#[test]
fn every_output_of_the_demo_says_so() {
    let agent = fixture("agent.yaml");
    let commands: [&[&str]; 4] =
        [&["report"], &["explain", "node", "ip-10-0-16-20"], &["explain", "pool", "gpu"], &["plan", "-f", &agent]];
    for args in commands {
        let output = |format| run(&[&["--demo"], args, &["-o", format]].concat());
        assert_eq!(output("json").json()["demo"], true);
        for text in ["text", "markdown"].map(|format| output(format).stdout) {
            assert!(text.to_lowercase().contains("demo data") && !text.contains('\u{1b}'), "{text}");
        }
    }
    assert!(run(&["--demo", "metrics"]).stdout.contains("\ndaemonset_exporter_demo 1"));
}

#[test]
fn long_lists_are_cut_unless_all_is_asked_for() {
    let world = World::of((0..40).map(|n| node(&format!("node-{n}"), "")));
    let lines = |flags: &[&str]| {
        let text = world.run_plan(&daemonset("agent", "cpu=5"), flags).stdout;
        (text.lines().filter(|line| line.contains("blocked  ")).count(), text.contains("--all"))
    };
    assert_eq!((lines(&[]), lines(&["--all"])), ((15, true), (40, false)));
}

#[test]
fn text_from_the_cluster_stays_text() {
    let hostile = "x\u{1b}[2J|<b>$(reboot)\"\n";
    let agent = daemonset("agent", "cpu=5").with("/metadata/name", "it's $(x)");
    let world = World::of([
        node("a", "").with("/metadata/labels", json!({"karpenter.sh/nodepool": hostile})),
        pending(&agent, "a"),
        agent,
    ]);
    let (text, markdown) = (world.run(&["report"]).stdout, world.run(&["report", "-o", "markdown"]).stdout);
    assert!(!text.contains('\u{1b}') && text.contains(r"'default/it'\''s $(x)'"), "{text}");
    let tables = markdown.lines().filter(|line| line.starts_with('|')).collect::<String>();
    assert!(tables.contains("reboot") && !tables.contains("<b>") && !tables.contains("J|"), "{markdown}");
    assert!(world.run(&["metrics"]).stdout.contains(r#"<b>$(reboot)\"\\n""#));
}

#[test]
fn a_closed_pipe_is_no_error() {
    for (args, code) in [("metrics", 0), ("snapshot", 0), ("report", 1)] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = finish(command(BINARY).args(["--demo", args]).stdout(writer));
        assert!(output.code == code && !output.stderr.contains("pipe"), "{args}: {output:?}");
    }
}

#[cfg(unix)]
#[test]
fn it_works_as_a_kubectl_plugin_and_has_completions() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-headroom");
    std::os::unix::fs::symlink(BINARY, &plugin).unwrap();
    assert!(finish(command(&plugin).arg("--help")).stdout.contains("Usage: kubectl headroom"));
    assert_eq!(
        finish(command(&plugin).args(["--demo", "-A"])).stdout.lines().nth(2),
        run(&["--demo", "report"]).stdout.lines().nth(2)
    );
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(&["completions", shell]).stdout.contains("server-dry-run"));
    }
}

#[test]
fn series_stay_within_their_bounds_when_every_pod_is_stranded() {
    let agent = daemonset("agent", "cpu=5,memory=9Gi");
    let on_node = |n| {
        let name = format!("n{n}");
        [node(&name, "").labels(&format!("karpenter.sh/nodepool=p{}", n % 3)), pending(&agent, &name)]
    };
    let world = World::of((0..200).flat_map(on_node)).and([agent.clone()]);
    let scrape = world.run(&["metrics"]).stdout;
    let mut counts = BTreeMap::new();
    for line in scrape.lines().filter(|line| !line.starts_with('#')) {
        let owner = ["daemonset=", "nodepool=", "instance_type="].map(|label| line.contains(label));
        *counts.entry(owner).or_insert(0) += 1;
    }
    assert!(counts[&[false, true, false]] <= 9 * 200, "{counts:?}");
    assert!(counts[&[true, false, false]] <= 250, "{counts:?}");
    assert!(counts[&[true, true, false]] <= 10 * 3, "{counts:?}");
    assert!(counts[&[false, true, true]] <= 30 * 3, "{counts:?}");
    assert!(!world.run(&["metrics", "--metrics.node-headroom=none"]).stdout.contains("daemonset_node_headroom{"));
}

#[test]
fn a_failed_snapshot_keeps_the_earlier_one_also_behind_a_symbolic_link() {
    let folder = tempfile::TempDir::new().unwrap();
    let (earlier, link, broken) = (file("earlier"), folder.path().join("latest"), file("{"));
    std::os::unix::fs::symlink(earlier.path(), &link).unwrap();
    assert_eq!(run(&["--snapshot", path(&broken), "snapshot", "-f", link.to_str().unwrap()]).code, 2);
    assert_eq!(std::fs::read_to_string(&link).unwrap(), "earlier");
    assert_eq!(run(&["--demo", "snapshot", "-f", link.to_str().unwrap()]).code, 0);
    assert!(link.is_symlink() && std::fs::read_to_string(earlier.path()).unwrap().contains("fluent-bit"));
}
