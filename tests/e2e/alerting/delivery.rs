//! How direct alerts get to Alertmanager. The demo supplies an alert that fires from the start.

use std::collections::BTreeSet;
use std::fs;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::identity;
use crate::support::alertmanager::Alertmanager;
use crate::support::client::Identity;
use crate::support::exporter::Exporter;
use crate::support::process::{Process, command, free_port};
use crate::support::server::{Request, Server, respond};
use crate::support::wait::{wait_for, wait_for_eq};

const UP: &str = "daemonset_exporter_alertmanager_up";
const SENT: &str = "daemonset_exporter_alertmanager_alerts_sent_total";
const ERRORS: &str = "daemonset_exporter_alertmanager_errors_total";
const NO_ROOM: &str = "DaemonSetHeadroomExhausted daemonset=fluent-bit demo=true namespace=logging \
                       reason=insufficient_cpu severity=critical";
const OFTEN: &str = "--alert.resend-interval=500ms";
const HANG: u16 = 0;

/// Records requests, and answers them with `status`.
struct Mock {
    url: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<Request>>>,
    _server: Server,
}

impl Mock {
    fn start(identity: Option<&Identity>, status: u16) -> Self {
        let (port, status, requests) = (free_port(), Arc::new(AtomicU16::new(status)), Arc::<Mutex<Vec<_>>>::default());
        let (answer, log) = (status.clone(), requests.clone());
        let server = Server::start(port, identity, move |request, out| {
            let status = answer.load(Ordering::SeqCst);
            log.lock().unwrap().push(request.clone());
            if status == HANG { Ok(()) } else { respond(out, status, "{}") }
        });
        let url = format!("http{}://127.0.0.1:{port}", if identity.is_some() { "s" } else { "" });
        Self { url, status, requests, _server: server }
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// Each time that the demo's alert was posted.
    fn posts(&self) -> Vec<Value> {
        let alerts = |request: &Request| serde_json::from_str::<Vec<Value>>(&request.body).unwrap();
        self.requests().iter().flat_map(alerts).filter(|alert| identity(alert) == NO_ROOM).collect()
    }

    #[track_caller]
    fn wait_for_authorization(&self, expected: &str) {
        wait_for_eq("the authorization", Some(expected.to_owned()), || {
            self.requests().last()?.headers.get("authorization").cloned()
        });
    }
}

fn count(exporter: &Exporter, metric: &str, url: &str) -> f64 {
    exporter.scrape().value(metric, &[("alertmanager", url)]).unwrap()
}

fn write(dir: &TempDir, name: &str, content: &str) -> String {
    let path = dir.path().join(name);
    fs::write(&path, content).unwrap();
    path.to_str().unwrap().to_owned()
}

#[track_caller]
fn wait_for_the_alert(alertmanager: &Alertmanager) {
    wait_for("the alert", || alertmanager.alerts().iter().any(|alert| identity(alert) == NO_ROOM));
}

#[test]
fn an_alertmanager_that_was_down_gets_what_still_fires_and_holds_up_no_other() {
    let (mut flaky, steady) = (Alertmanager::start(), Alertmanager::start());
    flaky.stop();
    let url = flaky.url.clone();
    let exporter = Exporter::demo(&[OFTEN, "--alertmanager.url", &url, "--alertmanager.url", &steady.url]);
    wait_for_the_alert(&steady);
    // The second time, it has had the alert and forgotten it.
    for _ in 0..2 {
        flaky.stop();
        exporter.wait_for_value(UP, &[("alertmanager", &url)], 0.0);
        assert!(count(&exporter, ERRORS, &url) > 0.0);
        flaky.restart();
        wait_for_the_alert(&flaky);
        exporter.wait_for_value(UP, &[("alertmanager", &url)], 1.0);
    }
    assert_eq!(count(&exporter, ERRORS, &steady.url), 0.0);
}

#[test]
fn an_alertmanager_that_never_answers_delays_no_scrape() {
    let (slow, quick) = (Mock::start(None, HANG), Mock::start(None, 200));
    let exporter = Exporter::demo(&[OFTEN, "--alertmanager.url", &slow.url, "--alertmanager.url", &quick.url]);
    wait_for("a request to hang", || !slow.requests().is_empty());
    slow.status.store(200, Ordering::SeqCst);
    let mut posts_meanwhile = 0;
    wait_for("the request to be given up", || {
        let began = Instant::now();
        let errors = count(&exporter, ERRORS, &slow.url);
        assert!(began.elapsed() < Duration::from_secs(3), "a scrape took {:?}", began.elapsed());
        if errors == 0.0 {
            posts_meanwhile = quick.posts().len();
        }
        errors > 0.0
    });
    assert!(posts_meanwhile > 1);
    wait_for("the alert to be sent again", || count(&exporter, SENT, &slow.url) > 0.0);
}

#[test]
fn a_server_error_is_retried_and_a_refusal_is_not() {
    let (failing, refusing) = (Mock::start(None, 503), Mock::start(None, 400));
    let urls = ["--alertmanager.url", &failing.url, "--alertmanager.url", &refusing.url];
    // The alerts of this namespace have no remedies, which would be sent as they are found.
    let exporter = Exporter::demo(&[&urls[..], &["--alert.resend-interval=1h", "--namespace=tracing"]].concat());
    let attempts = |mock: &Mock| mock.requests().iter().filter(|request| request.body != "[]").count();
    wait_for("retries", || attempts(&failing) >= 3);
    assert_eq!(attempts(&refusing), 1);
    assert_eq!([count(&exporter, UP, &refusing.url), count(&exporter, SENT, &refusing.url)], [0.0, 0.0]);
}

#[test]
fn a_firing_alert_is_resent_with_the_same_start_and_a_later_end() {
    let mock = Mock::start(None, 200);
    let _exporter = Exporter::demo(&[OFTEN, "--alertmanager.url", &format!("{}/prefix/", mock.url)]);
    let posts = wait_for("three posts", || Some(mock.posts()).filter(|posts| posts.len() >= 3));
    let times =
        |field| Vec::from_iter(posts.iter().map(|post| post[field].as_str().unwrap().parse::<Timestamp>().unwrap()));
    let (starts, ends) = (times("startsAt"), times("endsAt"));
    assert_eq!(BTreeSet::from_iter(&starts).len(), 1);
    assert!(starts[0] < ends[0] && ends[0] < ends[2], "{starts:?} {ends:?}");
    assert!(
        mock.requests().iter().all(|request| request.method == "POST" && request.target == "/prefix/api/v2/alerts")
    );
}

#[test]
fn a_bearer_token_goes_only_to_a_trusted_server_and_may_be_rotated() {
    let (dir, known) = (TempDir::new().unwrap(), Identity::generate());
    let (trusted, stranger) = (Mock::start(Some(&known), 200), Mock::start(Some(&Identity::generate()), 200));
    let exporter = Exporter::demo(&[
        OFTEN,
        &format!("--alertmanager.url={}", trusted.url),
        &format!("--alertmanager.url={}", stranger.url),
        &format!("--alertmanager.ca-file={}", write(&dir, "ca", &known.certificate)),
        &format!("--alertmanager.bearer-token-file={}", write(&dir, "token", "first-token\n")),
    ]);
    trusted.wait_for_authorization("Bearer first-token");
    exporter.wait_for_value(UP, &[("alertmanager", &stranger.url)], 0.0);
    write(&dir, "token", "second-token");
    trusted.wait_for_authorization("Bearer second-token");
    assert!(stranger.requests().is_empty());
    assert!(!exporter.process.log().contains("first-token"));
}

/// It is what `openssl req -x509` makes by default.
#[test]
fn a_server_certificate_that_is_marked_as_an_authority_is_refused_with_the_cure() {
    let mut params = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    let key = rcgen::KeyPair::generate().unwrap();
    let identity = Identity { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() };
    let (dir, mock) = (TempDir::new().unwrap(), Mock::start(Some(&identity), 200));
    let authority = write(&dir, "ca", &identity.certificate);
    let exporter = Exporter::demo(&["--alertmanager.url", &mock.url, "--alertmanager.ca-file", &authority]);
    wait_for("the cure in the log", || exporter.process.log().contains("basicConstraints=critical,CA:FALSE"));
    assert!(mock.requests().is_empty());
}

#[test]
fn basic_authentication_takes_its_password_from_a_file() {
    let (dir, mock) = (TempDir::new().unwrap(), Mock::start(None, 200));
    let _exporter = Exporter::demo(&[
        &format!("--alertmanager.url={}", mock.url),
        "--alertmanager.basic-auth-user=exporter",
        &format!("--alertmanager.basic-auth-password-file={}", write(&dir, "password", "open sesame\n")),
    ]);
    mock.wait_for_authorization(&format!("Basic {}", BASE64_STANDARD.encode("exporter:open sesame")));
}

#[test]
fn headers_go_with_every_request() {
    let mock = Mock::start(None, 200);
    let headers = ["--alertmanager.header=X-Scope-OrgID=team=a", "--alertmanager.header=X-Origin: eu:1"];
    let _exporter = Exporter::demo(&[&[OFTEN, "--alertmanager.url", &mock.url], &headers[..]].concat());
    wait_for("two requests", || mock.requests().len() >= 2);
    for request in mock.requests() {
        assert_eq!([&request.headers["x-scope-orgid"], &request.headers["x-origin"]], ["team=a", "eu:1"]);
    }
}

#[test]
fn an_alertmanager_that_demands_a_client_certificate_gets_it() {
    let (dir, server, client) = (TempDir::new().unwrap(), Identity::generate(), Identity::generate());
    let [server_certificate, certificate] =
        [("server.crt", &server), ("client.crt", &client)].map(|(name, of)| write(&dir, name, &of.certificate));
    let web = json!({"tls_server_config": {
        "cert_file": server_certificate, "key_file": write(&dir, "server.key", &server.key),
        "client_auth_type": "RequireAndVerifyClientCert", "client_ca_file": certificate,
    }});
    let config = json!({"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]});
    let address = format!("127.0.0.1:{}", free_port());
    let _alertmanager = Process::spawn(
        command("prometheus-alertmanager")
            .current_dir(dir.path())
            .args(["--storage.path=data", "--cluster.listen-address=", "--web.listen-address", &address])
            .args(["--config.file", &write(&dir, "config.json", &config.to_string())])
            .args(["--web.config.file", &write(&dir, "web.json", &web.to_string())]),
    );
    let (url, key) = (format!("https://{address}"), write(&dir, "client.key", &client.key));
    let args = [OFTEN, "--alertmanager.url", &url, "--alertmanager.ca-file", &server_certificate];
    let proof = ["--alertmanager.cert-file", &certificate, "--alertmanager.key-file", &key];
    let known = Exporter::demo(&[&args[..], &proof].concat());
    wait_for("an accepted alert", || count(&known, SENT, &url) > 0.0);
    Exporter::demo(&args).wait_for_value(UP, &[], 0.0);
}
