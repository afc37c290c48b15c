//! Web config files that are mistaken, or saved in an unusual way.

use crate::auth::users;
use crate::client::basic;
use crate::server::{Folder, Server, free_address, refusal};
use crate::tls::{Authority, TLS};

#[test]
fn a_file_that_would_not_do_what_it_says_is_refused() {
    let (folder, authority) = (Folder::new(), Authority::new());
    authority.equip(&folder);
    folder.write("other.key", authority.issue().1);
    for (config, complaint) in [
        ("http_server_config: {http2: true}".into(), "unknown field `http_server_config`"),
        (format!("{TLS}  client_allowed_sans: [a]"), "unknown field `client_allowed_sans`"),
        (format!("{TLS}  min_version: TLS10"), "use TLS12 or TLS13"),
        (format!("{TLS}  client_auth_type: RequireAnyClientCert"), "is not implemented"),
        (format!("{TLS}  client_auth_type: RequireAndVerifyClientCert"), "needs client_ca_file"),
        (format!("{TLS}  client_ca_file: tls.crt"), "no effect without client_auth_type"),
        (TLS.replace("  key_file: tls.key\n", ""), "missing field `key_file`"),
        (TLS.replace("tls.key", "other.key"), "cannot use key_file with cert_file"),
        (TLS.replace("tls.key", "tls.crt"), "holds no PEM private key"),
        (TLS.replace("tls.crt", "absent.crt"), "absent.crt"),
        ("basic_auth_users: {scraper: hunter2}".into(), "not a bcrypt hash"),
        ("basic_auth_users: scraper:hunter2".into(), "expected user: HASH"),
        (String::new(), "expected the keys"),
        (users(&[]), "nothing is indented under basic_auth_users"),
        ("scraper:hunter2".into(), "expected the keys"),
        ("basic_auth_users:\n  scraper: \"hunter2\n".into(), "line"),
        (users(&[("scraper", "a")]).replace("$04$", "$99$"), "not a bcrypt hash"),
        (users(&[("scraper", "a"), ("scraper", "b")]), "line 3: a key is repeated"),
    ] {
        let said = refusal(&free_address(), &["--web.config.file", &folder.write("web.yml", &config)]);
        assert!(said.contains("web.yml") && said.contains(complaint), "{config}\n{said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_file_from_windows_means_the_same() {
    let (folder, text) = (Folder::new(), format!("\u{feff}{}", users(&[("1234", "secret")]).replace('\n', "\r\n")));
    for bytes in [text.clone().into_bytes(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let server = Server::start(&["--web.config.file", &folder.write("web.yml", bytes)]);
        assert_eq!(server.get("/metrics", &[]).status, 401);
        assert_eq!(server.get("/metrics", &[&basic("1234", "secret")]).status, 200);
    }
}
