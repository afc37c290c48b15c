//! Cargo.toml, and the files in deploy/ that repeat something which is stated elsewhere.

use std::{collections::BTreeSet, fs, path::Path, process::Command};

const CHART_FILES: &str = "deploy/helm/daemonset-exporter/files";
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
        ("deploy/helm/daemonset-exporter/Chart.yaml", format!("\nversion: {VERSION}\n")),
        ("deploy/manifests/deployment.yaml", format!("image: daemonset-exporter:{VERSION}\n")),
    ] {
        assert!(fs::read_to_string(path).unwrap().contains(&line), "{path} lacks {line}");
    }
}

/// Each crate with its features, for these kinds of dependency.
fn crates(kinds: &str) -> BTreeSet<String> {
    let mut tree = Command::new(env!("CARGO"));
    tree.args(["tree", "--locked", "--offline", "--prefix=none", "--format={p} {f}", "--edges", kinds]);
    let listed = String::from_utf8(tree.output().unwrap().stdout).unwrap();
    listed.lines().map(|line| line.trim_end_matches(" (*)").to_owned()).collect()
}

#[test]
fn cargo_test_reuses_what_cargo_run_has_compiled() {
    let (of_binary, of_tests) = (crates("normal,build"), crates("normal,build,dev"));
    assert!(of_binary.len() > 100);
    let compiled_again: Vec<_> = of_binary.difference(&of_tests).collect();
    assert!(compiled_again.is_empty(), "a dev-dependency adds features to {compiled_again:?}");
}

/// The chart holds copies because Flux drops symbolic links when it reads a chart from Git.
#[test]
fn the_charts_files_are_real_copies_of_their_sources() {
    let mut copies = vec![
        ("alerts/rules.yaml".to_owned(), format!("{CHART_FILES}/rules.yaml")),
        ("deploy/crd/nodepooltemplates.yaml".to_owned(), format!("{CHART_FILES}/crd.yaml")),
    ];
    let dashboards = file_names("dashboards");
    for name in &dashboards {
        copies.push((format!("dashboards/{name}"), format!("{CHART_FILES}/dashboards/{name}")));
    }
    for (source, copy) in copies {
        let is_current = fs::read(&copy).ok() == Some(fs::read(&source).unwrap());
        assert!(is_current, "{copy} is out of date; run: cp {source} {copy}");
        let is_linked = Path::new(&copy).ancestors().any(Path::is_symlink);
        assert!(!is_linked, "{copy} is reached through a symbolic link; replace the link with a copy");
    }
    for name in file_names(&format!("{CHART_FILES}/dashboards")) {
        assert!(dashboards.contains(&name), "dashboards/{name} is gone; run: rm {CHART_FILES}/dashboards/{name}");
    }
}

fn file_names(folder: &str) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}
