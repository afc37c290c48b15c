//! What `explain` and `plan` take to find remedies for a blocked DaemonSet, and `make-room` to plan its evictions.

use std::path::Path;

use super::cluster::Unfriendly;
use super::shapes::Shape;
use crate::replay::Replay;
use crate::support::exporter;
use crate::support::process::Output;
use crate::table;

pub fn report(binary: &Path, shape: Shape, nodes: usize) {
    let replay = Unfriendly::replay(shape, nodes);
    let goal = if shape.name == "blocked" { 0.5 } else { 1.0 };
    let explain = seconds_beyond_loading(binary, &replay, &["explain", "daemonset", "agents/agent-0"]);
    table::at_most("`explain` with remedies, beyond loading", explain, goal, "s");
    let plan = seconds_beyond_loading(binary, &replay, &["plan", "agents/agent-0", "--requests", "cpu=700m"]);
    table::at_most("`plan` with remedies, beyond loading", plan, goal, "s");
    let make_room = seconds_beyond_loading(binary, &replay, &["make-room", "agents/agent-0"]);
    table::at_most("The preview of `make-room`, beyond loading", make_room, 1.0, "s");
}

/// From the last byte of the last list to the end of the process. Loading varies by more than the goal, so subtracting
/// another run's would not do. Decoding what the socket still held counts against the command.
fn seconds_beyond_loading(binary: &Path, replay: &Replay, args: &[&str]) -> f64 {
    let output = Output::of(&mut exporter::command(binary, &replay.kubeconfig, args));
    let seconds = replay.last_list_ended().elapsed().as_secs_f64();
    let has_planned =
        ["What to do", "this would evict", "are not enough"].iter().any(|phrase| output.stdout.contains(phrase));
    assert!(has_planned, "{args:?} gave no remedies and no evictions: {output:#?}");
    seconds
}
