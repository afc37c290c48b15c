//! etcd goes back in time.

use std::fs;

use serde_json::json;
use tempfile::TempDir;

use super::{ARGS, Cluster, headroom};
use crate::support::api::POD;
use crate::support::exporter::Exporter;
use crate::support::objects::{Build, pod};
use crate::support::process::{Output, command};
use crate::support::wait::wait_for_eq;

#[test]
fn follows_a_restore_of_etcd_to_an_older_revision() {
    let (mut cluster, dir) = (Cluster::start(), TempDir::new().unwrap());
    let backup = dir.path().join("backup");
    cluster.plane.with_etcd_stopped(|data| {
        Output::of(command("cp").arg("-a").arg(data).arg(&backup)).success();
    });
    // More revisions than the restored cluster makes during the test.
    for revision in 0..1000 {
        cluster.plane.api.patch(POD, "old", &json!({}).labels(&format!("revision={revision}")));
    }
    cluster.plane.api.create(&pod("lost", "a", "cpu=500m"));
    let exporter = Exporter::start(&cluster.plane.kubeconfig, ARGS);
    wait_for_eq("the headroom", Some(2.25), || headroom(&exporter.scrape(), "a"));

    cluster.plane.with_etcd_stopped(|data| {
        fs::remove_dir_all(data).unwrap();
        Output::of(command("cp").arg("-a").arg(&backup).arg(data)).success();
    });
    cluster.change();
    cluster.assert_recovers(&exporter);
    assert!(exporter.process.log().contains("gone back from revision"));
}
