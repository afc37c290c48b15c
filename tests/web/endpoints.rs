//! Paths, methods and formats.

use std::io::{self, BufReader};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::client::{self, Answer};
use crate::server::{Folder, Server, free_address, refusal};

const OPENMETRICS: &str = "Accept: application/openmetrics-text";

/// The series that do not change from one scrape to the next.
fn cluster_series(text: &str) -> Vec<&str> {
    let series: Vec<_> =
        text.lines().filter(|line| line.starts_with("daemonset_") && !line.starts_with("daemonset_exporter")).collect();
    assert!(series.len() > 100, "{text}");
    series
}

#[test]
fn accept_chooses_the_format() {
    let server = Server::start(&[]);
    let prometheus = "Accept: application/openmetrics-text;version=1.0.0;q=0.5,application/openmetrics-text;\
                      version=0.0.1;q=0.4,text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
    for (header, openmetrics) in [
        ("X-No-Accept: at all", false),
        ("Accept: */*", false),
        ("Accept: text/html,application/xhtml+xml,*/*;q=0.8", false),
        ("Accept: application/vnd.google.protobuf;encoding=delimited", false),
        ("Accept: application/openmetrics-text;q=0.2, text/plain;q=0.7", false),
        ("Accept: application/openmetrics-text;q=0", false),
        ("Accept: ;;,q=,", false),
        ("Accept: Application/OpenMetrics-Text; version=1.0.0", true),
        (prometheus, true),
    ] {
        let answer = server.get("/metrics", &[header]);
        let media =
            if openmetrics { "application/openmetrics-text; version=1.0.0" } else { "text/plain; version=0.0.4" };
        assert!(answer.header("content-type").starts_with(media), "{header}: {}", answer.header("content-type"));
        assert_eq!(answer.text().matches("# EOF").count(), usize::from(openmetrics), "{header}");
        assert_eq!(answer.text().ends_with("\n# EOF\n"), openmetrics, "{header}");
    }
}

#[test]
fn gzip_is_one_member_with_a_true_checksum() {
    let server = Server::start(&[]);
    // The second of each comes from the cache.
    for accept in ["Accept: text/plain", OPENMETRICS].repeat(2) {
        let packed = server.get("/metrics", &[accept, "Accept-Encoding: zstd, gzip;q=0.5"]);
        assert_eq!(packed.header("content-encoding"), "gzip");
        let mut decoder = flate2::bufread::GzDecoder::new(&packed.body[..]);
        let text = io::read_to_string(&mut decoder).unwrap();
        assert_eq!(decoder.into_inner(), b"", "bytes follow the trailer");
        assert_eq!(cluster_series(&text), cluster_series(server.get("/metrics", &[accept]).text()));
        assert!(text.contains("\ndaemonset_exporter_demo 1"));
        assert_eq!(text.ends_with("# EOF\n"), accept == OPENMETRICS);
    }
    for refused in ["Accept-Encoding: gzip;q=0", "Accept-Encoding: br"] {
        assert_eq!(server.get("/metrics", &[refused]).header("content-encoding"), "");
    }
}

#[test]
fn head_has_the_headers_and_no_body() {
    let server = Server::start(&[]);
    for path in ["/", "/metrics", "/api/v1/report", "/readyz"] {
        let mut reader = BufReader::new(server.connect());
        client::send(reader.get_mut(), &format!("HEAD {path}"), &["Connection: close"]).unwrap();
        let head = Answer::read_head(&mut reader).unwrap();
        assert_eq!((head.status, head.header("content-type")), (200, server.get(path, &[]).header("content-type")));
        assert_ne!(head.header("content-length"), "0");
        assert_eq!(io::read_to_string(reader).unwrap(), "");
    }
}

#[test]
fn other_paths_and_methods_are_refused() {
    let server = Server::start(&[]);
    for path in ["/nothing", "/metrics/", "/node", "/node?name=%ff", "/daemonset?name=a/b/c", "/nodepool?name=x"] {
        assert_eq!(server.get(path, &[]).status, 404, "{path}");
    }
    for line in ["POST /metrics", "DELETE /", "PUT /livez"] {
        let answer = client::ask(server.connect(), line, &[]).unwrap();
        assert_eq!((answer.status, answer.header("allow")), (405, "GET, HEAD"), "{line}");
    }
    assert_eq!(client::ask(server.connect(), "not HTTP at all", &[]).unwrap().status, 400);
}

#[test]
fn the_metrics_can_move() {
    let server = Server::start(&["--web.telemetry-path", "/ops/scrape"]);
    cluster_series(server.get("/ops/scrape?any=query", &[]).text());
    assert_eq!(server.get("/metrics", &[]).status, 404);
    assert!(server.get("/", &[]).text().contains("href=\"./ops/scrape\""));
    assert!(refusal(&free_address(), &["--web.telemetry-path", "/readyz"]).contains("--web.telemetry-path"));
}

#[test]
fn the_report_is_json_and_says_what_it_is_of() {
    let report = |args: &[&str]| {
        let answer = Server::start(args).get("/api/v1/report", &[]);
        assert_eq!((answer.status, answer.header("content-type")), (200, "application/json"));
        let report: Value = serde_json::from_slice(&answer.body).unwrap();
        assert!(report["as_of"].is_string());
        json!([report["demo"], report["stale"], report["nodes"].as_array().unwrap().len()])
    };
    assert_eq!(report(&[]), json!([true, false, 40]));
    assert_eq!(report(&["--snapshot", &Folder::new().snapshot(3)]), json!([false, false, 3]));
}

#[test]
fn before_the_cluster_is_read_it_is_alive_but_not_ready() {
    let (folder, silent) = (Folder::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let kubeconfig = json!({
        "clusters": [{"name": "test", "cluster": {"server": format!("http://{}", silent.local_addr().unwrap())}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "current-context": "test",
    });
    let server = Server::start(&["--kubeconfig", &folder.write("kubeconfig", kubeconfig.to_string())]);
    for (path, status) in [("/livez", 200), ("/readyz", 503), ("/", 503), ("/api/v1/report", 503)] {
        assert_eq!(server.get(path, &[]).status, status, "{path}");
    }
    assert!(server.get("/metrics", &[]).text().contains("\ndaemonset_exporter_stale 1"));
}

#[test]
fn an_address_that_cannot_be_had_names_its_flag() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = holder.local_addr().unwrap().to_string();
    let said = refusal(&taken, &[]);
    assert!(said.contains("already in use") && said.contains("--web.listen-address"), "{said}");
    let said = refusal(&free_address(), &["--web.probe-listen-address", &taken]);
    assert!(said.contains("already in use") && said.contains("--web.probe-listen-address"), "{said}");
    assert!(refusal("10076", &[]).contains("HOST:PORT or :PORT"));
}
