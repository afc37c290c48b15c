//! The API server is down, overloaded or silent.

use std::net::TcpStream;
use std::time::Duration;

use super::{ARGS, BEFORE, Cluster, STALE, TIMEOUT, assert_alive_but_unready, headroom};
use crate::support::exporter::Exporter;
use crate::support::objects::pod;
use crate::support::pod_status::Behaviour;
use crate::support::proxy::Mode;
use crate::support::wait::{wait_for, wait_within};

const WATCH_ERRORS: &str = "daemonset_exporter_watch_errors_total";

/// The promise is a probe's interval plus its deadline. The rest allows for a busy machine.
#[track_caller]
fn assert_goes_stale_but_keeps_serving(exporter: &Exporter) {
    let limit = TIMEOUT + TIMEOUT / 3 + Duration::from_secs(3);
    wait_within(limit, "the exporter to say that it is stale", || exporter.scrape().value(STALE, &[]) == Some(1.0));
    assert_eq!(headroom(&exporter.scrape(), "a"), BEFORE);
    assert!(exporter.is_ready());
}

fn rides_out(fault: Mode) {
    let cluster = Cluster::start();
    let exporter = cluster.watching_exporter(ARGS);
    cluster.proxy.set(fault);
    assert_goes_stale_but_keeps_serving(&exporter);
    cluster.change();
    cluster.proxy.set(Mode::Pass);
    cluster.assert_recovers(&exporter);
}

#[test]
fn rides_out_throttling() {
    rides_out(Mode::Throttle);
}

#[test]
fn rides_out_silence_on_open_connections() {
    rides_out(Mode::Silent);
}

#[test]
fn rides_out_a_restart_of_the_api_server() {
    let mut cluster = Cluster::start();
    let exporter = Exporter::start(&cluster.plane.kubeconfig, ARGS);
    cluster.plane.stop_api_server();
    assert_goes_stale_but_keeps_serving(&exporter);
    cluster.plane.start_api_server();
    cluster.change();
    cluster.assert_recovers(&exporter);
}

#[test]
fn waits_for_an_api_server_that_is_down_at_start() {
    let cluster = Cluster::start();
    cluster.proxy.set(Mode::Refuse);
    let exporter = cluster.unready_exporter();
    wait_for("several failed attempts", || exporter.scrape().sum(WATCH_ERRORS, &[("kind", "Node")]) >= 3.0);
    assert_alive_but_unready(&exporter);
    cluster.change();
    cluster.proxy.set(Mode::Pass);
    exporter.wait_until_ready();
    cluster.assert_recovers(&exporter);
}

#[test]
fn lists_again_when_a_protobuf_watch_expires() {
    lists_again_when_the_watch_expires(Cluster::start());
}

#[test]
fn lists_again_when_a_json_watch_expires() {
    lists_again_when_the_watch_expires(Cluster::start().json_only());
}

fn lists_again_when_the_watch_expires(cluster: Cluster) {
    // With the default timeout no watch is renewed in time to deliver the change.
    let exporter = cluster.watching_exporter(&[]);
    cluster.proxy.set(Mode::SilentWatches);
    cluster.change();
    cluster.proxy.set(Mode::Pass);
    cluster.proxy.expire_pod_watches();
    cluster.assert_recovers(&exporter);
    assert_eq!(cluster.pod_lists(), 2);
}

#[test]
fn renews_a_silent_watch_without_listing_again() {
    let cluster = Cluster::start();
    let exporter = cluster.watching_exporter(ARGS);
    cluster.proxy.set(Mode::SilentWatches);
    cluster.change();
    cluster.proxy.set(Mode::Pass);
    cluster.assert_recovers(&exporter);
    assert_eq!(cluster.pod_lists(), 1);
}

#[test]
fn goes_stale_and_blames_a_proxy_that_holds_back_the_bodies_of_watches() {
    let cluster = Cluster::start();
    cluster.proxy.set(Mode::SilentWatches);
    let exporter = cluster.watching_exporter(ARGS);
    cluster.change();
    exporter.wait_for_value(STALE, &[], 1.0);
    assert!(exporter.process.log().contains("a proxy buffers them"), "{}", exporter.process.log());
    let watches = cluster.pod_watches();
    wait_for("further attempts", || {
        assert_eq!(exporter.scrape().value(STALE, &[]), Some(1.0));
        cluster.pod_watches() > watches + 2
    });
    cluster.proxy.set(Mode::Pass);
    cluster.assert_recovers(&exporter);
    assert_eq!(cluster.pod_lists(), 1);
}

#[test]
fn works_behind_a_proxy_that_sends_headers_only_with_the_first_event() {
    let cluster = Cluster::start();
    cluster.proxy.set(Mode::LateHeaders);
    let exporter = cluster.watching_exporter(ARGS);
    wait_for("six probes", || {
        assert_eq!(exporter.scrape().value(STALE, &[]), Some(0.0));
        cluster.proxy.count(|request| request.path() == "/version") >= 6
    });
    assert_eq!(exporter.scrape().sum(WATCH_ERRORS, &[]), 0.0);
    cluster.change();
    cluster.assert_recovers(&exporter);
}

#[test]
fn gives_up_a_first_list_that_hangs() {
    let cluster = Cluster::start();
    cluster.proxy.set(Mode::HangMidList);
    let exporter = cluster.unready_exporter();
    wait_for("a second attempt", || cluster.pod_lists() >= 2);
    assert_alive_but_unready(&exporter);
    cluster.change();
    cluster.proxy.set(Mode::Pass);
    exporter.wait_until_ready();
    cluster.assert_recovers(&exporter);
}

#[test]
fn never_shows_a_half_finished_relist_from_the_watch_cache() {
    never_shows_a_half_finished_relist(Cluster::start());
}

#[test]
fn never_shows_a_half_finished_relist_of_json_pages() {
    never_shows_a_half_finished_relist(Cluster::start().json_only());
}

fn never_shows_a_half_finished_relist(cluster: Cluster) {
    cluster.kubelet.set(|_| Behaviour::Ignore);
    // Enough for a second page, which is the one that hangs. The change adds a pod to the first.
    for index in 0..520 {
        cluster.plane.api.create(&pod(&format!("filler-{index}"), "b", "cpu=1m"));
    }
    let exporter = cluster.watching_exporter(ARGS);
    let whole = headroom(&exporter.scrape(), "b");
    cluster.proxy.set(Mode::HangMidList);
    cluster.proxy.expire_pod_watches();
    wait_for("the relist to begin", || cluster.pod_lists() >= 2);
    cluster.change();

    let lists = cluster.pod_lists();
    wait_for("a list that saw the change to be given up", || {
        let scrape = exporter.scrape();
        assert_eq!((headroom(&scrape, "a"), headroom(&scrape, "b")), (BEFORE, whole));
        cluster.pod_lists() >= lists + 2
    });
    assert_goes_stale_but_keeps_serving(&exporter);
    assert_eq!(exporter.scrape().value("daemonset_exporter_synced", &[("kind", "Pod")]), Some(0.0));
    cluster.proxy.set(Mode::Pass);
    cluster.assert_recovers(&exporter);
}

#[test]
fn backs_off_with_jitter_while_lists_fail() {
    let cluster = Cluster::start();
    cluster.proxy.set(Mode::Fail);
    let _exporter = cluster.unready_exporter();
    let attempts = wait_for("twelve attempts", || {
        Some(cluster.proxy.arrivals(|request| request.resource() == "nodes")).filter(|attempts| attempts.len() >= 12)
    });
    let gaps: Vec<_> = attempts.windows(2).map(|pair| pair[1] - pair[0]).collect();
    // Six doublings take the delay from a sixtieth of the timeout to all of it.
    let (shortest, longest) = (*gaps[6..].iter().min().unwrap(), *gaps[6..].iter().max().unwrap());
    assert!(gaps[0] < TIMEOUT / 4, "the first retry is slow: {gaps:?}");
    assert!(shortest > TIMEOUT / 4, "the delay does not grow: {gaps:?}");
    assert!(longest < TIMEOUT * 2, "the delay has no ceiling: {gaps:?}");
    assert!(longest - shortest > TIMEOUT / 100, "the delay has no jitter: {gaps:?}");
}

#[test]
fn a_quiet_cluster_is_not_stale() {
    let cluster = Cluster::start();
    let exporter = cluster.watching_exporter(ARGS);
    // Longer than the silence after which a watch is renewed.
    wait_for("six probes", || {
        assert_eq!(exporter.scrape().value(STALE, &[]), Some(0.0));
        cluster.proxy.count(|request| request.path() == "/version") >= 6
    });
    assert_eq!(exporter.scrape().sum(WATCH_ERRORS, &[]), 0.0);
    assert_eq!(cluster.pod_lists(), 1);
}

#[test]
fn sigterm_ends_it_cleanly_whether_ready_or_not() {
    let cluster = Cluster::start();
    let ready = cluster.watching_exporter(ARGS);
    cluster.proxy.set(Mode::Silent);
    for exporter in [ready, cluster.unready_exporter()] {
        let _idle_client = TcpStream::connect(&exporter.address).unwrap();
        exporter.process.signal("TERM");
        assert_eq!(exporter.process.wait_for_exit().code(), Some(0));
    }
}

#[test]
fn a_paused_process_is_stale_until_it_has_caught_up() {
    let cluster = Cluster::start();
    let exporter = cluster.watching_exporter(ARGS);
    exporter.process.signal("STOP");
    cluster.proxy.set(Mode::Silent);
    cluster.change();
    // The length of the pause is the fault itself. A shorter one passes for a busy machine.
    std::thread::sleep(Duration::from_secs(12));
    exporter.process.signal("CONT");
    assert_eq!(exporter.scrape().value(STALE, &[]), Some(1.0));
    wait_for("the log to name the pause", || exporter.process.log().contains("stood still"));
    assert_eq!(exporter.scrape().value(STALE, &[]), Some(1.0));
    cluster.proxy.set(Mode::Pass);
    cluster.assert_recovers(&exporter);
}
