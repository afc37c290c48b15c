//! Credentials and proxy settings that work in kubectl.

use std::fs;
use std::sync::mpsc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ARGS, STALE};
use crate::support::client::Identity;
use crate::support::control_plane::{ControlPlane, Options};
use crate::support::exporter::{self, BINARY, Exporter};
use crate::support::kubeconfig;
use crate::support::objects::{Build, node};
use crate::support::process::{Output, free_port};
use crate::support::server::{Server, respond};
use crate::support::wait::wait_for;

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

/// What an exec plugin prints for an administrator's certificate. It states no expiry.
fn exec_credential(authority: &CertifiedIssuer<KeyPair>) -> String {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    let certificate = params.signed_by(&key, authority).unwrap();
    let status = json!({"clientCertificateData": certificate.pem(), "clientKeyData": key.serialize_pem()});
    json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}).to_string()
}

#[test]
fn asks_the_plugin_again_when_its_certificate_is_refused() {
    let (old, new, dir) = (authority("old"), authority("new"), TempDir::new().unwrap());
    let trusted = dir.path().join("clients.crt");
    fs::write(&trusted, old.pem()).unwrap();
    let api_server_flags = vec![format!("--client-ca-file={}", trusted.display())];
    let mut plane = ControlPlane::start_with(Options { api_only: true, api_server_flags, ..Options::default() });
    let file = plane.write_file("credential", &exec_credential(&old));
    let user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "cat", "args": [file]}});
    let exporter = Exporter::start(&plane.kubeconfig_for(&plane.url, &user), ARGS);

    plane.stop_api_server();
    fs::write(&trusted, new.pem()).unwrap();
    plane.start_api_server();
    wait_for("the refusal in the log", || exporter.process.log().contains("does not accept our credentials"));
    plane.write_file("credential", &exec_credential(&new));
    plane.api.create(&node("a", ""));
    wait_for("the new node", || !exporter.scrape().series("daemonset_node_headroom", &[("node", "a")]).is_empty());
    exporter.wait_for_value(STALE, &[], 0.0);
}

#[test]
fn a_loopback_server_is_not_proxied_and_a_token_file_may_end_in_a_newline() {
    let plane = ControlPlane::start_with(Options { api_only: true, ..Options::default() });
    let user = json!({"tokenFile": plane.write_file("token", &format!("{}\n", plane.token))});
    let mut report = exporter::command(BINARY, &plane.kubeconfig_for(&plane.url, &user), &["report", "-o", "json"]);
    report.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port())).env("NO_PROXY", "other.example,");
    assert_eq!(Output::of(&mut report).success().json()["daemonsets"], json!([]));
}

#[test]
fn the_proxy_of_the_kubeconfig_is_used_even_for_a_loopback_server() {
    let (port, server, (asked, tunnels)) = (free_port(), format!("127.0.0.1:{}", free_port()), mpsc::channel());
    let _proxy = Server::start(port, None, move |request, out| {
        asked.send(format!("{} {}", request.method, request.target)).ok();
        respond(out, 403, "")
    });
    let (dir, identity) = (TempDir::new().unwrap(), Identity::generate());
    let path = kubeconfig::write(dir.path(), &format!("https://{server}"), Some(&identity.certificate), &json!({}));
    let config: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    fs::write(&path, config.with("/clusters/0/cluster/proxy-url", format!("http://127.0.0.1:{port}")).to_string())
        .unwrap();
    assert_eq!(exporter::run(&path, &["report"]).code, Some(2));
    assert_eq!(tunnels.try_recv(), Ok(format!("CONNECT {server}")));
}
