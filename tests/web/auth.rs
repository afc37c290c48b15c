//! Basic authentication.

use crate::client::{self, basic};
use crate::server::{Folder, Server};
use crate::wait::{wait_for, wait_for_eq};

/// The `basic_auth_users` of a web config file, with hashes in the form that htpasswd writes.
pub fn users(users: &[(&str, &str)]) -> String {
    let hash = |password| bcrypt::hash_with_result(password, 4).unwrap().format_for_version(bcrypt::Version::TwoY);
    let lines: String = users.iter().map(|(user, password)| format!("  {user}: {}\n", hash(password))).collect();
    format!("basic_auth_users:\n{lines}")
}

fn start(folder: &Folder, config: &str) -> Server {
    Server::start(&["--web.config.file", &folder.write("web.yml", config), "--log.level", "debug"])
}

#[test]
fn everything_but_the_probes_needs_a_password() {
    let folder = Folder::new();
    let server = start(&folder, &users(&[("scraper", "pass:wörd"), ("viewer", "another")]));
    for path in ["/", "/metrics", "/api/v1/report", "/nodepool?name=gpu"] {
        let refused = server.get(path, &[]);
        assert_eq!(refused.status, 401, "{path}");
        assert!(refused.header("www-authenticate").starts_with("Basic "));
        assert_eq!(server.get(path, &[&basic("scraper", "pass:wörd")]).status, 200, "{path}");
    }
    // The right password is remembered by now, which must not help another user.
    for wrong in [
        basic("scraper", "wrong"),
        basic("scraper", ""),
        basic("viewer", "pass:wörd"),
        basic("nobody", "pass:wörd"),
        "Authorization: Basic !!!".into(),
        "Authorization: Bearer another".into(),
    ] {
        assert_eq!(server.get("/metrics", &[&wrong]).status, 401, "{wrong}");
    }
    assert_eq!(["/livez", "/readyz"].map(|path| server.get(path, &[]).status), [200, 200]);
    assert!(!server.process.log().contains("wörd"));
}

#[test]
fn users_change_without_a_restart() {
    let folder = Folder::new();
    let server = start(&folder, &users(&[("scraper", "old"), ("leaver", "bye")]));
    let logins = [basic("scraper", "old"), basic("leaver", "bye"), basic("scraper", "new")];
    let statuses = || logins.each_ref().map(|login| server.get("/metrics", &[login]).status);
    assert_eq!(statuses(), [200, 200, 401]);
    folder.write("web.yml", users(&[("scraper", "new")]));
    wait_for_eq("the statuses", [401, 401, 200], statuses);
}

#[test]
fn a_broken_or_emptied_file_leaves_the_door_shut() {
    let folder = Folder::new();
    let server = start(&folder, &users(&[("scraper", "secret")]));
    for (config, complaint) in
        [("basic_auth_user: {}", "unknown field"), ("", "expected the keys"), ("{}", "needs a restart")]
    {
        folder.write("web.yml", config);
        wait_for(complaint, || {
            assert_eq!(server.get("/metrics", &[]).status, 401);
            server.process.log().contains(complaint)
        });
        assert_eq!(server.get("/metrics", &[&basic("scraper", "secret")]).status, 200);
    }
}

#[test]
fn wrong_passwords_do_not_hold_up_a_known_scraper() {
    let folder = Folder::new();
    let slow = bcrypt::hash("secret", 4).unwrap().replacen("$04$", "$20$", 1);
    let server = start(&folder, &format!("{}  slow: {slow}\n", users(&[("scraper", "secret")])));
    let scrape = || server.get("/metrics", &[&basic("scraper", "secret")]).status;
    assert_eq!(scrape(), 200);
    let mistaken: Vec<_> = (0..20).map(|_| server.connect()).collect();
    for stream in &mistaken {
        client::send(stream, "GET /metrics", &[&basic("slow", "wrong")]).unwrap();
    }
    assert_eq!((scrape(), server.get("/livez", &[]).status), (200, 200));
    assert!(mistaken.iter().all(client::is_waiting));

    server.process.signal("TERM");
    assert_eq!(server.process.wait_for_exit().code(), Some(0));
}
