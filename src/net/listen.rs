//! Accepts connections, within limits that keep slow or many clients from starving the others.

use std::{
    collections::VecDeque,
    convert::Infallible,
    io::ErrorKind,
    net::TcpListener as StdListener,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::ServerConfig;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

pub type Response = http::Response<BoxBody<Bytes, Infallible>>;

/// Answers the requests of one port.
pub trait Service: Send + Sync + 'static {
    /// Asked for each connection, so that a certificate can change. `None` is plain HTTP.
    fn tls(&self) -> Option<Arc<ServerConfig>>;

    fn answer(&self, request: http::Request<Incoming>) -> impl Future<Output = Response> + Send;
}

const CONNECTIONS: usize = 256;
const HEADER_BYTES: usize = 16 << 10;
/// How long a client may take for the TLS handshake, and for each request's line and headers.
const HEADER_TIME: Duration = Duration::from_secs(5);
/// A connection takes requests for this long, and has as long again to read its last answer.
const LIFETIME: Duration = Duration::from_secs(60);
const DRAIN_TIME: Duration = Duration::from_secs(5);

/// `:PORT` stands for every address.
pub fn bind(address: &str, flag: &str) -> Result<StdListener> {
    let bound = match address.strip_prefix(':') {
        Some(port) => StdListener::bind(format!("[::]:{port}")).or_else(|error| match error.kind() {
            ErrorKind::AddrInUse => Err(error),
            _ => StdListener::bind(format!("0.0.0.0:{port}")),
        }),
        None => StdListener::bind(address),
    };
    let listener = bound.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{address} is already in use; stop what listens there, or choose another {flag}")
        }
        _ => anyhow!("cannot listen on {address:?} ({error}); give {flag} as HOST:PORT or :PORT"),
    })?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

struct Client {
    task: JoinHandle<()>,
    /// Whether a request of this connection has been answered. Without that, it is the first to be closed.
    served: Arc<AtomicBool>,
}

pub struct Listener<S> {
    pub service: Arc<S>,
    pub stopping: watch::Receiver<bool>,
}

impl<S: Service> Listener<S> {
    /// Returns once told to stop, and the requests under way have been answered.
    pub async fn serve(mut self, listener: StdListener) -> Result<()> {
        let listener = TcpListener::from_std(listener)?;
        let mut clients = VecDeque::<Client>::new();
        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                _ = self.stopping.changed() => break,
            };
            let Ok((stream, _)) = accepted else {
                // Most likely we are out of file descriptors.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            clients.retain(|client| !client.task.is_finished());
            if clients.len() >= CONNECTIONS {
                // An old connection is closed, since refusing the new one would let idle clients lock everybody out.
                // The newer half is spared, as those clients may not have had time to send a request.
                let idle = clients.iter().take(CONNECTIONS / 2).position(|client| !client.served.load(Relaxed));
                if let Some(client) = clients.remove(idle.unwrap_or(0)) {
                    client.task.abort();
                }
            }
            let served = Arc::new(AtomicBool::new(false));
            let own = Listener { service: self.service.clone(), stopping: self.stopping.clone() };
            clients.push_back(Client { task: tokio::spawn(own.handshake(stream, served.clone())), served });
            tokio::task::yield_now().await;
        }
        drop(listener);
        timeout(DRAIN_TIME, futures_util::future::join_all(clients.into_iter().map(|client| client.task))).await.ok();
        Ok(())
    }

    async fn handshake(self, stream: TcpStream, served: Arc<AtomicBool>) {
        stream.set_nodelay(true).ok();
        match self.service.tls() {
            None => self.serve_http(stream, served).await,
            Some(tls) => match timeout(HEADER_TIME, TlsAcceptor::from(tls).accept(stream)).await {
                Ok(Ok(stream)) => self.serve_http(stream, served).await,
                Ok(Err(error)) => tracing::debug!("a TLS handshake failed: {error}"),
                Err(_) => {}
            },
        }
    }

    async fn serve_http(mut self, stream: impl AsyncRead + AsyncWrite + Unpin, served: Arc<AtomicBool>) {
        let service = service_fn(|request: http::Request<_>| async {
            let response = self.service.answer(request).await;
            served.store(response.status().is_success(), Relaxed);
            Ok::<_, Infallible>(response)
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(HEADER_BYTES);
        let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => return,
            _ = timeout(LIFETIME, self.stopping.changed()) => connection.as_mut().graceful_shutdown(),
        }
        timeout(LIFETIME, connection).await.ok();
    }
}
