//! A small HTTP/1.1 server whose handler writes the raw answer, so that it can also write a broken one.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::client::Identity;
use super::wait::wait_for;

pub const JSON: &str = "application/json";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    /// Names are in lower case.
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }

    /// The last segment of the path, such as `pods`.
    pub fn resource(&self) -> &str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    /// A query parameter, still percent-encoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.target.split(['?', '&']).skip(1).find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_watch(&self) -> bool {
        matches!(self.parameter("watch"), Some("true" | "1"))
    }

    fn read(reader: &mut impl BufRead) -> Option<Self> {
        let mut lines = reader.lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let (method, target) = (words.next()?, words.next()?);
        let header =
            |line: String| line.split_once(':').map(|(name, value)| (name.to_lowercase(), value.trim().into()));
        let headers: HashMap<_, String> = lines.map_while(header).collect();
        let length = headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?;
        Some(Self { method, target, headers, body: io::read_to_string(reader.take(length)).ok()? })
    }
}

/// Writes a whole JSON answer.
pub fn respond(out: &mut dyn Write, status: u16, body: &str) -> io::Result<()> {
    respond_as(out, status, JSON, body.as_bytes())
}

pub fn respond_as(out: &mut dyn Write, status: u16, content_type: &str, body: &[u8]) -> io::Result<()> {
    let retry = if status == 429 { "retry-after: 1\r\n" } else { "" };
    let length = body.len();
    let head = format!("HTTP/1.1 {status} \r\ncontent-type: {content_type}\r\ncontent-length: {length}\r\n{retry}\r\n");
    out.write_all(head.as_bytes())?;
    out.write_all(body)
}

/// Starts a successful JSON answer whose body follows in [`chunk`]s.
#[allow(dead_code, reason = "only the benchmark needs it")]
pub fn start_stream(out: &mut dyn Write) -> io::Result<()> {
    start_stream_as(out, JSON)
}

pub fn start_stream_as(out: &mut dyn Write, content_type: &str) -> io::Result<()> {
    let head = format!("HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\ntransfer-encoding: chunked\r\n\r\n");
    out.write_all(head.as_bytes())
}

/// An empty chunk ends the body.
pub fn chunk(out: &mut dyn Write, data: &[u8]) -> io::Result<()> {
    out.write_all(&[format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat())
}

/// The body of an API server's refusal.
pub fn failure(code: u16, reason: &str) -> Value {
    json!({
        "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": reason,
    })
}

/// The watch event that tells a client to list again.
pub fn expired_event() -> String {
    format!("{}\n", json!({"type": "ERROR", "object": failure(410, "Expired")}))
}

/// Dropping it closes the port and every connection.
pub struct Server {
    port: u16,
    stopping: Arc<AtomicBool>,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// Serves TLS if there is an `identity`. A handler that returns an error closes the connection; one that returns
    /// without finishing its answer leaves the client hanging.
    pub fn start(
        port: u16,
        identity: Option<&Identity>,
        handler: impl Fn(&Request, &mut dyn Write) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let listener = wait_for("the port to be free", || TcpListener::bind(("127.0.0.1", port)));
        let (tls, handler) = (identity.map(tls_config), Arc::new(handler));
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = stopping.clone();
        let acceptor = thread::spawn(move || {
            let mut open = Vec::new();
            for socket in listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst)).flatten() {
                let _ = socket.set_nodelay(true);
                let (socket, tls, handler) = (Arc::new(socket), tls.clone(), handler.clone());
                open.push(Arc::downgrade(&socket));
                thread::spawn(move || match tls {
                    Some(tls) => converse(StreamOwned::new(ServerConnection::new(tls).unwrap(), &*socket), &*handler),
                    None => converse(&*socket, &*handler),
                });
            }
            for socket in open.iter().filter_map(Weak::upgrade) {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
        Self { port, stopping, acceptor: Some(acceptor) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes the acceptor.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        let _ = self.acceptor.take().map(JoinHandle::join);
    }
}

fn converse(stream: impl Read + Write, handler: &impl Fn(&Request, &mut dyn Write) -> io::Result<()>) {
    let mut stream = BufReader::new(stream);
    while let Some(request) = Request::read(&mut stream)
        && handler(&request, stream.get_mut()).is_ok()
        && stream.get_mut().flush().is_ok()
    {}
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which a loopback test does not need")]
fn tls_config(identity: &Identity) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    Arc::new(builder.with_single_cert(vec![certificate], key).unwrap())
}
