//! What `scripts/publish` pushes, to a registry on loopback.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::NAME;
use crate::support::client::{Identity, agent};
use crate::support::process::{Output, Process, command, free_port};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Stands in for `scripts/package` on a machine of that architecture, with an image that holds one small file.
fn package(work: &Path, architecture: &str) {
    let buildah = |args: &[&str]| {
        let store = ["--storage-driver=vfs", "--root=storage", "--runroot=run"];
        Output::of(command("buildah").current_dir(work).args(store).args(args)).success();
    };
    let prefix = format!("dist/{NAME}-{VERSION}-linux-{architecture}");
    fs::write(work.join(format!("{prefix}.tar.gz")), architecture).unwrap();
    buildah(&["from", "--name", architecture, "scratch"]);
    buildah(&["copy", architecture, &format!("{prefix}.tar.gz"), "/file"]);
    buildah(&["config", "--arch", architecture, architecture]);
    buildah(&["commit", "--rm", architecture, &format!("oci-archive:{prefix}.oci.tar")]);
}

#[test]
fn a_tag_publishes_one_image_for_both_architectures_and_a_chart_that_names_it() {
    let (folder, identity, address) =
        (TempDir::new().unwrap(), Identity::generate(), format!("127.0.0.1:{}", free_port()));
    let (work, dist) = (folder.path(), folder.path().join("dist"));
    let config = json!({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": work.join("registry")}},
        "http": {"addr": address, "tls": {"certificate": "tls.crt", "key": "tls.key"}},
    });
    for (file, text) in
        [("tls.crt", &identity.certificate), ("tls.key", &identity.key), ("config", &config.to_string())]
    {
        fs::write(work.join(file), text).unwrap();
    }
    let registry = Process::spawn(command("docker-registry").current_dir(work).args(["serve", "config"]));
    let get = |path: &str| -> Option<Value> {
        let request = agent(Some(&identity.certificate)).get(format!("https://{address}/v2/{path}"));
        let mut response = request.header("Accept", "application/vnd.oci.image.index.v1+json").call().ok()?;
        serde_json::from_reader(response.body_mut().as_reader()).ok()
    };
    registry.wait_until_ready(Duration::from_secs(30), || get("").is_some());
    let run = |program: &str, args: &[&str]| {
        Output::of(command(program).env("HOME", work).env("SSL_CERT_FILE", work.join("tls.crt")).args(args))
    };
    let publish = |tag: &str| run("scripts/publish", &[tag, &format!("{address}/Team"), dist.to_str().unwrap()]);
    let tag = format!("v{VERSION}");

    fs::create_dir(&dist).unwrap();
    package(work, "amd64");
    assert!(publish(&tag).stderr.contains("run scripts/package on arm64"));
    package(work, "arm64");
    assert!(publish("v99.0.0").stderr.contains("version in Chart.yaml differs"));
    assert_eq!(get("_catalog").unwrap()["repositories"], json!([]));

    publish(&tag).success();
    let index = get(&format!("team/{NAME}/manifests/{VERSION}")).unwrap();
    let platforms =
        Vec::from_iter(index["manifests"].as_array().unwrap().iter().map(|image| &image["platform"]["architecture"]));
    assert_eq!(platforms, ["amd64", "arm64"]);
    let (chart, no_cluster) = (format!("oci://{address}/team/charts/{NAME}"), work.join("none"));
    let rendered =
        run("helm", &["template", &chart, "--version", VERSION, "--kubeconfig", no_cluster.to_str().unwrap()]);
    assert!(rendered.success().stdout.contains(&format!("image: \"{address}/team/{NAME}:{VERSION}\"")));
    let checked = Output::of(command("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(&dist)).success();
    assert_eq!(checked.stdout.lines().count(), dist.read_dir().unwrap().count() - 1);
}
