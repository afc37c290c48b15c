//! Manifests and snapshots as people really have them.

use std::io::Write;

use serde_json::json;

use crate::run::{Output, fixture, run, run_with_input};
use crate::world::assert_has;

pub const CLEAN: &str = include_str!("fixtures/agent.yaml");

pub fn plan(manifest: impl AsRef<[u8]>) -> Output {
    run_with_input(&["--demo", "plan", "-o", "json", "-f", "-"], manifest)
}

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_spelling_reads_as_the_clean_file() {
    let clean = plan(CLEAN);
    assert_has(&clean.json(), json!({"daemonsets": [{"request": {"cpu": 0.5, "memory": 128 << 20}}]}));
    let as_json: serde_json::Value = serde_saphyr::from_str(CLEAN).unwrap();
    let anchored = CLEAN
        .replace("matchLabels:", "matchLabels: &labels")
        .replace("  labels:\n        app: agent", "  labels:\n        <<: *labels");
    let texts = [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        format!("---\n# Source: chart/empty.yaml\n---\napiVersion: v1\nkind: Secret\n---\n{CLEAN}---\n"),
        anchored,
        format!(
            "Pulled: charts.example/agent:1\nDigest: sha256:0\n---\n{CLEAN}---\nkind: ConfigMap\ndata: {{commit: \
             123e4567}}"
        ),
        CLEAN.replace("500m", "0.5 # cores"),
        as_json.to_string(),
        json!({"apiVersion": "v1", "kind": "List", "items": [as_json]}).to_string(),
    ];
    let encodings = [utf16(CLEAN, u16::to_le_bytes), utf16(CLEAN, u16::to_be_bytes)];
    for form in texts.map(String::into_bytes).into_iter().chain(encodings) {
        assert_eq!(plan(&form), clean, "{}", String::from_utf8_lossy(&form));
    }
    let request = |manifest: &str| plan(manifest).json()["daemonsets"][0]["request"]["cpu"].take();
    assert_eq!(request(&CLEAN.replace("500m", "1")), 1.0);
    assert_eq!(request(CLEAN.split("            requests").next().unwrap()), 0.0);
}

#[test]
fn a_folder_is_read_and_a_flag_supplies_the_namespace() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("agent.yml"), CLEAN.replace("  namespace: tools\n", "")).unwrap();
    std::fs::write(folder.path().join("README.md"), "# Not: [a manifest").unwrap();
    assert_eq!(
        run(&["--demo", "plan", "-o", "json", "-n", "tools", "-f", folder.path().to_str().unwrap()]),
        plan(CLEAN)
    );
}

#[test]
fn likely_slips_get_a_warning() {
    let old = plan(CLEAN.replace("apps/v1", "extensions/v1beta1"));
    assert!(old.stderr.contains("extensions/v1beta1"), "{old:?}");
    assert_has(&old.json(), json!({"daemonsets": [{"rollout": "on_delete"}]}));
    assert!(plan(CLEAN.replace("128Mi", "128m")).stderr.contains("128Mi"));
    assert!(run(&["--demo", "explain", "pool", "gpu", "--requests=memory=512"]).stderr.contains("512Mi"));
}

#[test]
fn a_snapshot_answers_as_its_source_in_any_encoding() {
    let (snapshot, report) = (run(&["--demo", "snapshot"]).stdout, run(&["--demo", "report", "-o", "json"]));
    for form in [gzip(snapshot.as_bytes()), utf16(&snapshot, u16::to_le_bytes), snapshot.into_bytes()] {
        assert_eq!(run_with_input(&["report", "-o", "json", "--snapshot", "-"], form), report);
    }
}

/// The file is never regenerated: it stands for the snapshots that users have kept.
#[test]
fn a_snapshot_of_format_1_still_opens() {
    let report = run(&["report", "-o", "json", "--snapshot", &fixture("snapshot-format-1.json")]);
    assert_eq!(report.stderr, "");
    let agent = json!({"name": "agent", "headroom": {"cpu": -0.1}, "pending": {"insufficient_cpu": 1}});
    let pools = json!([{"nodepool": "empty", "source": "remembered", "room": {"cpu": 1.4}}, {"source": "live"}]);
    assert_has(&report.json(), json!({"daemonsets": [agent], "nodepools": pools}));
    // The template's digest is stored too, here and in the state of `pace`.
    let args = ["plan", "-o", "json", "-f", &fixture("agent.yaml"), "--snapshot", &fixture("snapshot-format-1.json")];
    assert_has(&run(&args).json(), json!({"daemonsets": [{"change": "unchanged"}]}));
}
