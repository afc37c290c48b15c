//! The files in deploy/ that repeat something which the code states.

use std::{fs, process::Command};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_crd_is_what_the_command_prints() {
    let printed = Command::new(env!("CARGO_BIN_EXE_daemonset-exporter")).arg("crd").output().unwrap().stdout;
    let path = "deploy/crd/nodepooltemplates.yaml";
    assert!(fs::read(path).unwrap() == printed, "{path} is out of date; run: cargo run -- crd > {path}");
}

#[test]
fn the_image_tag_is_the_version_of_the_crate() {
    for (path, line) in [
        ("deploy/helm/daemonset-exporter/Chart.yaml", format!("appVersion: {VERSION}\n")),
        ("deploy/manifests/deployment.yaml", format!("image: daemonset-exporter:{VERSION}\n")),
    ] {
        assert!(fs::read_to_string(path).unwrap().contains(&line), "{path} lacks {line}");
    }
}
