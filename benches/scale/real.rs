//! Cold starts of kube-scheduler and of the exporter on one real API server, a relist, and `plan` on a snapshot.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::api::POD;
use crate::support::control_plane::ControlPlane;
use crate::support::process::{self, Process};
use crate::support::proxy::Proxy;
use crate::support::server::Request;
use crate::support::wait::wait_within;
use crate::support::{exporter, objects};
use crate::usage::{ColdStart, PATIENCE, Usage, cores};
use crate::workload::node_name;
use crate::{fill, series, table};

/// The goals relative to the scheduler are set for this size.
const GOAL_NODES: usize = 5000;

pub fn run(binary: &Path, cache: &Path, nodes: usize) -> ColdStart {
    let plane = fill::filled_control_plane(cache, nodes);
    // A list at version 0 needs the watch cache, so it succeeds once that is full.
    wait_within(PATIENCE, "the API server to load its pods", || {
        plane.api.try_text("/api/v1/pods?resourceVersion=0&fieldSelector=metadata.name=none")
    });
    table::heading(&format!("Real API server (Kubernetes 1.{}), {nodes} nodes", plane.minor));
    let page = plane.api.try_text("/api/v1/pods?limit=500").unwrap();
    table::note("JSON of a pod, in the first page", page.len() as f64 / 500e3, "KB");
    let against = |figure: &str, value: f64, limit: f64, unit: &str| match nodes {
        GOAL_NODES => table::at_most(figure, value, limit, unit),
        _ => table::note(figure, value, unit),
    };

    let (scheduler, for_scheduler) = with_api_server_cost(&plane, "kube-scheduler", || scheduler_baseline(&plane));
    let ((start, exporter), for_us) =
        with_api_server_cost(&plane, "the exporter", || ColdStart::measure(binary, &plane.kubeconfig, &[]));
    against("API server CPU time for our start (no more than for the scheduler's)", for_us, for_scheduler, "s");
    table::note("Time to first ready", start.seconds, "s");
    against(
        "CPU time to first ready (1/8 of the scheduler's)",
        start.usage.cpu_seconds,
        scheduler.cpu_seconds / 8.0,
        "s",
    );
    table::at_most("Analysis of the whole cluster", start.analysis_ms, 100.0, "ms");
    let scrape = exporter.scrape();
    assert_eq!(scrape.series("daemonset_node_headroom", &[("resource", "cpu")]).len(), nodes);
    series::report(&scrape);
    let first_peak = Usage::of(&exporter.process).peak_mib;
    drop(exporter);

    table::note("Peak memory to first scrape", first_peak, "MiB");
    let peak = first_peak.max(peak_with_relist(binary, &plane));
    against("Peak memory, a relist included (1/64 of the scheduler's)", peak, scheduler.peak_mib / 64.0, "MiB");
    plan_on_snapshot(binary, plane);
    start
}

/// Also gives the CPU seconds that the API server spent meanwhile.
fn with_api_server_cost<T>(plane: &ControlPlane, client: &str, start: impl FnOnce() -> T) -> (T, f64) {
    let server = plane.api_server();
    wait_within(PATIENCE, "the API server to be idle", || {
        cores(server, || std::thread::sleep(Duration::from_secs(1))) < 0.15
    });
    let before = Usage::of(server);
    let result = start();
    let after = Usage::of(server);
    let cpu_seconds = after.cpu_seconds - before.cpu_seconds;
    table::note(&format!("API server CPU time for the start of {client}"), cpu_seconds, "s");
    let growth = after.resident_mib - before.resident_mib;
    table::note(&format!("API server memory growth over the start of {client}"), growth, "MiB");
    (result, cpu_seconds)
}

/// What the scheduler has used when it binds its first pod.
fn scheduler_baseline(plane: &ControlPlane) -> Usage {
    // An interrupted run may have left the pod behind.
    let _ = plane.api.try_delete(POD, "first", &json!({"gracePeriodSeconds": 0}));
    plane.api.create(&objects::pod("first", "", "cpu=1m"));
    let (start, scheduler) = (Instant::now(), plane.spawn_scheduler());
    scheduler.wait_until_ready(PATIENCE, || plane.api.get(POD, "first")["spec"]["nodeName"].is_string());
    let usage = Usage::of(&scheduler);
    table::note("kube-scheduler: time to first binding", start.elapsed().as_secs_f64(), "s");
    table::note("kube-scheduler: CPU time to first binding", usage.cpu_seconds, "s");
    table::note("kube-scheduler: peak memory", usage.peak_mib, "MiB");
    plane.api.delete_now(POD, "first");
    usage
}

/// A start of its own, since expiring a watch takes the proxy, which would spare the timed start its TLS.
fn peak_with_relist(binary: &Path, plane: &ControlPlane) -> f64 {
    let proxy = Proxy::start(plane);
    let (_, exporter) = ColdStart::measure(binary, &proxy.kubeconfig, &[]);
    let watches = || proxy.count(|request: &Request| request.resource() == "pods" && request.is_watch());
    wait_within(PATIENCE, "the pod watch", || watches() > 0);
    table::note("API requests to first ready", proxy.count(|_| true) as f64, "");

    let analysed = || exporter.scrape().sum("daemonset_exporter_analysis_timestamp_seconds", &[]);
    let before = watches();
    proxy.expire_pod_watches();
    wait_within(PATIENCE, "the relist", || watches() > before);
    // A change makes sure that an analysis and a scrape follow the relist.
    let last = analysed();
    plane.api.create(&objects::pod("first", &node_name(0), "cpu=1m"));
    wait_within(PATIENCE, "an analysis after the relist", || analysed() > last);
    plane.api.delete_now(POD, "first");
    Usage::of(&exporter.process).peak_mib
}

fn plan_on_snapshot(binary: &Path, plane: ControlPlane) {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("cluster.json.gz");
    let file = file.to_str().unwrap();
    let (seconds, usage) =
        timed(&mut exporter::command(binary, &plane.kubeconfig, &["snapshot", "--file", file]), &[0]);
    table::note("`snapshot`: time", seconds, "s");
    table::note("`snapshot`: peak memory", usage.peak_mib, "MiB");
    table::note("`snapshot`: size", std::fs::metadata(file).unwrap().len() as f64 / f64::from(1 << 20), "MiB");
    drop(plane);

    // This DaemonSet runs everywhere and can preempt, which makes for the most work.
    let args = ["plan", "--snapshot", file, "agents/agent-0", "--requests", "cpu=500m"];
    let (seconds, usage) = timed(process::command(binary).args(args), &[0, 1]);
    table::at_most("`plan` on the snapshot: time", seconds, 5.0, "s");
    table::at_most("`plan` on the snapshot: peak memory", usage.peak_mib, 300.0, "MiB");
}

fn timed(command: &mut Command, good_codes: &[i32]) -> (f64, Usage) {
    let (start, process) = (Instant::now(), Process::spawn(command));
    let usage = Usage::at_exit(&process);
    let seconds = start.elapsed().as_secs_f64();
    let status = process.wait_for_exit();
    assert!(status.code().is_some_and(|code| good_codes.contains(&code)), "{command:?} ended with {status}");
    (seconds, usage)
}
