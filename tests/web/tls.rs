//! TLS and client certificates.

use std::io;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion};

use crate::auth::users;
use crate::client::{self, basic};
use crate::server::{Folder, Server, free_address};
use crate::wait::wait_for;

/// The paths are relative, and the server runs in another folder.
pub const TLS: &str = "tls_server_config:\n  cert_file: tls.crt\n  key_file: tls.key\n";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn new() -> Authority {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Authority(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate for 127.0.0.1 and its key, in PEM.
    pub fn issue(&self) -> (String, String) {
        let (params, key) = (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), KeyPair::generate().unwrap());
        (params.signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    /// Writes the files that [`TLS`] names.
    pub fn equip(&self, folder: &Folder) {
        let (certificate, key) = self.issue();
        folder.write("tls.crt", certificate);
        folder.write("tls.key", key);
    }
}

#[derive(Clone, Copy)]
struct Client<'a> {
    trusts: &'a Authority,
    certified_by: Option<&'a Authority>,
    version: &'static SupportedProtocolVersion,
}

impl<'a> Client<'a> {
    fn trusting(trusts: &'a Authority) -> Self {
        Client { trusts, certified_by: None, version: &TLS13 }
    }

    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a loopback test does not need")]
    fn config(self) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.trusts.0.der().clone()).unwrap();
        let config = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_protocol_versions(&[self.version]).unwrap().with_root_certificates(roots);
        let Some((certificate, key)) = self.certified_by.map(Authority::issue) else {
            return config.with_no_client_auth().into();
        };
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
        config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap()).unwrap().into()
    }

    fn scrape(self, server: &Server, headers: &[&str]) -> io::Result<u16> {
        let connection = ClientConnection::new(self.config(), "127.0.0.1".try_into().unwrap()).unwrap();
        client::ask(StreamOwned::new(connection, server.connect()), "GET /metrics", headers).map(|answer| answer.status)
    }
}

/// `more` continues [`TLS`].
pub fn start(more: &str, args: &[&str]) -> (Server, Authority, Folder) {
    let (authority, folder) = (Authority::new(), Folder::new());
    authority.equip(&folder);
    folder.write("ca.crt", authority.0.pem());
    let config = folder.write("web.yml", format!("{TLS}{more}"));
    (Server::start(&[&["--web.config.file", &config], args].concat()), authority, folder)
}

#[test]
fn it_speaks_tls_from_min_version_on_and_nothing_else() {
    for (more, older) in [("", Some(200)), ("  min_version: TLS12\n", Some(200)), ("  min_version: TLS13\n", None)] {
        let (server, authority, _folder) = start(more, &[]);
        let client = Client::trusting(&authority);
        assert_eq!(client.scrape(&server, &[]).unwrap(), 200);
        assert_eq!(Client { version: &TLS12, ..client }.scrape(&server, &[]).ok(), older, "{more}");
        assert!(client::ask(server.connect(), "GET /metrics", &[]).is_err());
    }
}

#[test]
fn client_certificates_must_come_from_the_authority() {
    for (kind, anonymous) in [("RequireAndVerifyClientCert", None), ("VerifyClientCertIfGiven", Some(200))] {
        let (server, authority, _folder) = start(&format!("  client_auth_type: {kind}\n  client_ca_file: ca.crt"), &[]);
        for version in [&TLS12, &TLS13] {
            let scrape = |certified_by| Client { trusts: &authority, certified_by, version }.scrape(&server, &[]).ok();
            let stranger = Authority::new();
            assert_eq!([Some(&authority), Some(&stranger), None].map(scrape), [Some(200), None, anonymous], "{kind}");
        }
    }
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_has_arrived() {
    let ((server, old, folder), new) = (start("", &[]), Authority::new());
    let (certificate, key) = new.issue();
    folder.write("tls.crt", certificate);
    wait_for("a complaint", || {
        assert_eq!(Client::trusting(&old).scrape(&server, &[]).unwrap(), 200);
        server.process.log().contains("cannot use key_file with cert_file")
    });
    folder.write("tls.key", key);
    wait_for("the new certificate", || Client::trusting(&new).scrape(&server, &[]));
    assert!(Client::trusting(&old).scrape(&server, &[]).is_err());
}

#[test]
fn a_file_that_is_cut_short_does_not_end_the_checking_of_clients() {
    let (server, authority, folder) =
        start("  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n", &[]);
    folder.write("web.yml", TLS);
    wait_for("a complaint", || {
        assert!(Client::trusting(&authority).scrape(&server, &[]).is_err());
        server.process.log().contains("needs a restart")
    });
}

#[test]
fn the_probe_port_is_plain_and_serves_only_probes() {
    let probes = free_address();
    let guards = "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n".to_owned();
    let (server, authority, _folder) =
        start(&(guards + &users(&[("scraper", "secret")])), &["--web.probe-listen-address", &probes]);
    let (client, login) =
        (Client { certified_by: Some(&authority), ..Client::trusting(&authority) }, basic("scraper", "secret"));
    assert_eq!(client.scrape(&server, &[]).unwrap(), 401);
    assert_eq!(client.scrape(&server, &[&login]).unwrap(), 200);
    for (path, status) in [("/livez", 200), ("/readyz", 200), ("/metrics", 404), ("/", 404), ("/api/v1/report", 404)] {
        assert_eq!(client::get(&probes, path, &[&login]).status, status, "{path}");
    }
}

#[test]
fn a_handshake_that_never_comes_is_given_up() {
    let (server, authority, _folder) = start("", &[]);
    let silent = server.connect();
    assert_eq!(Client::trusting(&authority).scrape(&server, &[]).unwrap(), 200);
    wait_for("the server to hang up", || !client::is_waiting(&silent));
}
