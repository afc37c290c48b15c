//! Slow and many clients, and stopping.

use std::io::Write;
use std::net::TcpStream;

use crate::client::{self, Answer, is_waiting};
use crate::server::{Folder, Server, free_address};
use crate::wait::wait_for;

const CONNECTIONS: usize = 256;
/// Enough for a scrape that is larger than a socket's buffers.
const MANY_NODES: usize = 8000;

#[track_caller]
fn assert_serves(server: &Server) {
    assert_eq!(["/metrics", "/livez", "/readyz"].map(|path| server.get(path, &[]).status), [200; 3]);
}

fn begin(server: &Server, path: &str) -> TcpStream {
    let stream = server.connect();
    client::send(&stream, &format!("GET {path}"), &[]).unwrap();
    stream
}

#[test]
fn headers_have_a_size_limit() {
    let server = Server::start(&[]);
    let status = |bytes| server.get("/metrics", &[&format!("Cookie: {}", "a".repeat(bytes))]).status;
    assert_eq!([15_000, 17_000].map(status), [200, 431]);
}

#[test]
fn a_request_that_trickles_or_never_comes_is_given_up() {
    let server = Server::start(&[]);
    let (silent, idle, mut trickling) = (server.connect(), begin(&server, "/livez"), server.connect());
    Answer::read(&idle).unwrap();
    trickling.write_all(b"GET /metrics HTTP/1.1\r\nCookie: ").unwrap();
    assert_serves(&server);
    wait_for("the server to hang up", || {
        trickling.write_all(b"a").ok();
        ![&silent, &idle, &trickling].into_iter().any(is_waiting)
    });
}

#[test]
fn idle_clients_make_way_for_a_scrape() {
    let probes = free_address();
    let server = Server::start(&["--web.probe-listen-address", &probes]);
    let regular = begin(&server, "/metrics");
    Answer::read(&regular).unwrap();
    let mut idle = Vec::new();
    for _ in 0..8 {
        idle.extend((0..50).map(|_| server.connect()));
        assert_serves(&server);
        assert_eq!(client::get(&probes, "/readyz", &[]).status, 200);
        assert_eq!(client::ask(&regular, "GET /metrics", &[]).unwrap().status, 200, "a scraper keeps its connection");
    }
    assert!(idle.iter().filter(|stream| is_waiting(stream)).count() < CONNECTIONS);
}

#[test]
fn clients_that_do_not_read_their_answers_hold_up_nobody() {
    let server = Server::start(&["--snapshot", &Folder::new().snapshot(MANY_NODES)]);
    let stuck = ["/metrics", "/api/v1/report"].repeat(4).into_iter().map(|path| begin(&server, path));
    let stuck: Vec<_> = stuck.collect();
    wait_for("the answers to begin", || !stuck.iter().any(is_waiting));
    assert_serves(&server);
}

#[test]
fn a_scrape_overtakes_a_queue_of_pages() {
    let server = Server::start(&["--snapshot", &Folder::new().snapshot(2000)]);
    for path in ["/", "/api/v1/report"] {
        let queue: Vec<_> = (0..100).map(|_| server.connect()).collect();
        // Once this is answered, they have all been accepted.
        assert_serves(&server);
        for stream in &queue {
            client::send(stream, &format!("GET {path}"), &[]).unwrap();
        }
        assert_eq!(server.get("/metrics", &[]).status, 200);
        let waiting = queue.iter().filter(|stream| is_waiting(stream)).count();
        assert!(waiting > 50, "the scrape came after all but {waiting} of the requests for {path}");
    }
}

#[test]
fn sigterm_finishes_the_answers_under_way_and_exits_0() {
    let server = Server::start(&["--snapshot", &Folder::new().snapshot(MANY_NODES)]);
    let (_idle, scrape) = (server.connect(), begin(&server, "/metrics"));
    wait_for("the answer to begin", || !is_waiting(&scrape));
    server.process.signal("TERM");
    wait_for("the port to close", || client::connect(&server.address).is_err());
    assert_eq!(server.process.exit_status(), None);
    assert!(Answer::read(scrape).unwrap().text().contains("\ndaemonset_exporter_build_info"));
    assert_eq!(server.process.wait_for_exit().code(), Some(0));
}
