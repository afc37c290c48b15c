//! `report`, `explain` and `plan` with `--exporter`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::auth::users;
use crate::client::{self, Answer};
use crate::process::{Output, command};
use crate::server::{Folder, Server, free_address};
use crate::tls;

const AGENT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures/agent.yaml");
const JSON: &str = "Content-Type: application/json";

fn run(args: &[&str]) -> Output {
    Output::of(command(env!("CARGO_BIN_EXE_daemonset-exporter")).env("KUBECONFIG", "/nonexistent").args(args))
}

fn ask(address: &str, args: &[&str]) -> Output {
    run(&[args, &["--exporter", &format!("http://{address}")]].concat())
}

#[track_caller]
fn assert_refused(output: Output, why: &str) {
    assert!(output.code == Some(2) && output.stdout.is_empty() && output.stderr.contains(why), "{output:#?}");
}

/// Takes one request, and gives it back with its head.
fn stand_in(answer: &'static str) -> (String, Receiver<(String, String)>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (sender, taken) = mpsc::channel();
    thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; length.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        sender.send((head.join("\n"), String::from_utf8(body).unwrap())).ok();
        stream.get_mut().write_all(answer.as_bytes()).unwrap();
    });
    (address, taken)
}

fn request_for(args: &[&str]) -> Value {
    let (address, taken) = stand_in("");
    ask(&address, args);
    serde_json::from_str(&taken.try_recv().unwrap().1).unwrap()
}

fn post(server: &Server, path: &str, body: &str) -> Answer {
    let mut stream = server.connect();
    client::send(&mut stream, &format!("POST {path}"), &[JSON, &format!("Content-Length: {}", body.len())]).unwrap();
    stream.write_all(body.as_bytes()).unwrap();
    Answer::read(stream).unwrap()
}

#[test]
fn the_exporter_and_a_direct_read_give_the_same_answers() {
    let server = Server::start(&["--web.enable-plan", "--exclude-namespace", "logging"]);
    let report = run(&["--demo", "report", "-o", "json"]).json();
    let names =
        |list: &str, name: fn(&Value) -> String| Vec::from_iter(report[list].as_array().unwrap().iter().map(name));
    let daemonsets = names("daemonsets", |ds| format!("{}/{}", ds["namespace"], ds["name"]).replace('"', ""));
    let pools = names("nodepools", |pool| pool["nodepool"].as_str().unwrap().into());
    let mut codes = Vec::new();
    for seed in 0..30 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (daemonset, pool) = (rng.choice(&daemonsets).unwrap(), rng.choice(&pools).unwrap());
        let requests = format!("cpu={}m,memory={}Mi", rng.u32(1..900), rng.u32(1..4000));
        let mut args = match seed % 10 {
            0 => vec!["report"],
            1 => vec!["report", "-n", daemonset.split('/').next().unwrap()],
            2 | 3 => vec!["explain", "daemonset", daemonset],
            4 => vec!["explain", "node", rng.choice(["ip-10-0-32-232", "ip-10-0-32-233"]).unwrap()],
            5 => vec!["explain", "nodepool", pool, "--requests", &requests, "--allocatable", "cpu=2,memory=4Gi"],
            6 | 7 => vec!["plan", daemonset, "--requests", &requests, "--fail-on", "any"],
            8 => vec!["plan", "-f", AGENT, "--delete", daemonset],
            _ => vec!["plan", "-f", AGENT, "-n", "logging", "--helm-release", "none"],
        };
        args.extend(["-o", rng.choice(["text", "json", "markdown"]).unwrap()]);
        args.extend(rng.choice(["--all", "--node-grace=48h", "--alert.herd-pods=2", "-A"]));

        let (direct, asked) = (run(&[&args[..], &["--demo"]].concat()), ask(&server.address, &args));
        // A suggested command reads from the same place as the one that printed it.
        let without_source =
            |text: &str| text.replace(" --demo", "").replace(&format!(" --exporter http://{}", server.address), "");
        assert_eq!(without_source(&asked.stdout), without_source(&direct.stdout), "{args:?}");
        assert_eq!((asked.code, asked.stderr), (direct.code, direct.stderr), "{args:?}");
        codes.extend(direct.code);
    }
    assert!(
        codes.iter().filter(|code| **code == 2).count() < 8 && codes.contains(&0) && codes.contains(&1),
        "{codes:?}"
    );
}

#[test]
fn it_works_with_tls_a_client_certificate_and_a_password() {
    let demands = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n";
    let (server, authority, folder) = tls::start(&format!("{demands}{}", users(&[("ci", "pass wörd")])), &[]);
    let (certificate, key) = authority.issue();
    // The certificate is for 127.0.0.1.
    let url = format!("https://{}/", server.address.replace("127.0.0.1", "localhost"));
    let flags = [
        format!("--exporter={url}"),
        format!("--exporter.ca-file={}", folder.path("ca.crt")),
        format!("--exporter.cert-file={}", folder.write("client.crt", certificate)),
        format!("--exporter.key-file={}", folder.write("client.key", key)),
        "--exporter.basic-auth-user=ci".into(),
        format!("--exporter.basic-auth-password-file={}", folder.write("password", "\u{feff}pass wörd\r\n")),
        "--exporter.server-name=127.0.0.1".into(),
    ];
    let report =
        |flags: &[String]| run(&Vec::from_iter(["report"].into_iter().chain(flags.iter().map(String::as_str))));
    assert_eq!(report(&flags).code, Some(1));
    assert_refused(report(&flags[..6]), "certificate");
    folder.write("password", "wrong");
    assert_refused(report(&flags), "--exporter.basic-auth-user");
}

#[test]
fn only_the_kinds_that_plan_reads_are_sent_and_a_path_prefix_is_kept() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: hidden-name}\nstringData: {key: hidden-value}\n";
    let manifests = [secret, &secret.replace("Secret", "ConfigMap"), &std::fs::read_to_string(AGENT).unwrap()];
    let (folder, (address, taken)) = (Folder::new(), stand_in(""));
    ask(&format!("{address}/tools/exporter/"), &["plan", "-f", &folder.write("all.yaml", manifests.join("---\n"))]);
    let (head, body) = taken.try_recv().unwrap();
    assert!(head.starts_with("POST /tools/exporter/api/v1/plan "), "{head}");
    assert!(body.contains("DaemonSet") && !body.contains("hidden"), "{body}");
}

#[test]
fn nothing_of_a_question_is_logged() {
    let server = Server::start(&["--web.enable-plan", "--log.level", "debug"]);
    let log = server.process.log();
    assert_ne!(ask(&server.address, &["plan", "-f", AGENT, "--helm-release", "none"]).code, Some(2));
    assert_refused(ask(&server.address, &["plan", "nowhere/nothing", "--requests", "memory=5m"]), "nowhere/nothing");
    let logged_since = server.process.log().replace(&log, "");
    assert!(!["none", "nothing", "5m", "agent"].iter().any(|word| logged_since.contains(word)), "{logged_since}");
}

#[test]
fn whatever_is_no_answer_gives_exit_status_2_and_says_why() {
    let server = Server::start(&[]);
    assert_refused(ask(&server.address, &["plan", "-f", AGENT]), "--web.enable-plan");
    assert_refused(ask(&server.address, &["plan", "-f", AGENT, "--server-dry-run"]), "--server-dry-run");
    assert_refused(ask(&server.address, &["report", "--demo"]), "exclude each other");
    assert_refused(ask(&server.address, &["make-room", "a/b", "--yes"]), "only with report, explain and plan");
    assert_refused(ask(&free_address(), &["report"]), "cannot reach the exporter");
    assert_refused(run(&["report", "--exporter", &server.address]), "such as http://");
    assert_refused(run(&["report", "--demo", "--exporter.basic-auth-user", "ci"]), "need --exporter");
    assert_refused(ask(&server.address, &["report", "--exporter.server-name", "exporter"]), "https://");
    let with_password = ask(&format!("ci:hidden@{}", server.address), &["report"]);
    assert!(!with_password.stderr.contains("hidden"));
    assert_refused(with_password, "must not hold credentials");
    for (answer, why) in [
        ("HTTP/1.1 405 Method Not Allowed\r\ncontent-length: 0\r\n\r\n", "too old"),
        ("HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: 7\r\n\r\nSign in", "is not the exporter"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}", "is not the exporter"),
        ("HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{", "cannot reach the exporter"),
        ("HTTP/1.1 302 Found\r\nlocation: /login\r\ncontent-length: 0\r\n\r\n", "Redirects"),
    ] {
        assert_refused(ask(&stand_in(answer).0, &["report"]), why);
    }
}

#[test]
fn an_exporter_that_has_not_read_the_cluster_does_not_answer() {
    let (folder, server) = (Folder::new(), format!("http://{}", free_address()));
    let kubeconfig = json!({
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    });
    let server = Server::start(&["--kubeconfig", &folder.write("kubeconfig", kubeconfig.to_string())]);
    assert_refused(ask(&server.address, &["report"]), "It is not ready");
}

#[test]
fn a_question_of_a_later_version_is_refused_whole() {
    let (server, request) = (Server::start(&["--web.enable-plan"]), request_for(&["plan", "-f", AGENT]));
    assert_eq!(post(&server, "/api/v1/plan", &request.to_string()).status, 200);
    for (parent, field, value) in [
        ("", "later", json!(true)),
        ("/question/plan", "later", json!(true)),
        ("/question/plan", "fail_on", json!(["later"])),
        ("/question/plan/manifests/0/json", "kind", json!("Later")),
        ("/flags", "later", json!([])),
    ] {
        let mut later = request.clone();
        later.pointer_mut(parent).unwrap()[field] = value;
        let answer = post(&server, "/api/v1/plan", &later.to_string());
        assert!(answer.status == 400 && answer.text().contains("too old"), "{parent}/{field}: {}", answer.text());
    }
}

#[test]
fn a_small_plan_that_would_cost_much_is_refused() {
    let (server, request) = (Server::start(&["--web.enable-plan"]), request_for(&["plan", "-f", AGENT]));
    let many = |value: &str| Value::from_iter((0..1000).map(|number| (format!("example.com/r{number}"), value)));
    let container = "/question/plan/manifests/0/json/spec/template/spec/containers/0";
    for (parent, field, value, why) in [
        (container, &*"a".repeat(100_000), many(""), "too many fields"),
        (container, "resources", json!({"limits": many("1")}), "requests and limits"),
        ("/question/plan/edit", "requests", many("1"), "requests and limits"),
        ("/target", "program", json!("a".repeat(100_000)), "too long"),
    ] {
        let mut costly = request.clone();
        costly.pointer_mut(parent).unwrap()[field] = value;
        let answer = post(&server, "/api/v1/plan", &costly.to_string());
        assert!(answer.status == 400 && answer.text().contains(why), "{why}: {}", answer.text());
    }
}

#[test]
fn a_plan_cannot_come_in_by_the_other_path() {
    let answer = post(&Server::start(&[]), "/api/v1/explain", &request_for(&["plan", "-f", AGENT]).to_string());
    assert_eq!(answer.status, 400);
}

#[test]
fn questions_are_limited_in_size_and_number_and_hold_up_no_scrape() {
    let (server, report) = (Server::start(&[]), request_for(&["report"]).to_string());
    assert_eq!(post(&server, "/api/v1/explain", &" ".repeat((16 << 10) + 1)).status, 413);
    assert_eq!(post(&server, "/api/v1/plan", &" ".repeat((2 << 20) + 1)).status, 413);
    assert_eq!(client::ask(server.connect(), "POST /api/v1/explain", &[]).unwrap().status, 415);

    let unfinished = |_| {
        let mut stream = server.connect();
        client::send(&mut stream, "POST /api/v1/explain", &[JSON, "Content-Length: 1", "Expect: 100-continue"])
            .unwrap();
        // The server asks for the body once the question has a place.
        assert_eq!(Answer::read_head(&mut BufReader::new(&stream)).unwrap().status, 100);
        stream
    };
    let waiting = Vec::from_iter((0..8).map(unfinished));
    assert_eq!(post(&server, "/api/v1/explain", &report).status, 429);
    assert_eq!((server.get("/metrics", &[]).status, server.get("/", &[]).status), (200, 200));
    drop(waiting);
    assert_eq!(ask(&server.address, &["report"]).code, Some(1));
}
