//! A proxy in front of the API server that records requests and misbehaves on demand.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use memchr::memmem;
use serde_json::json;
use ureq::Agent;

use super::client;
use super::control_plane::ControlPlane;
use super::frames::Framing;
use super::process::free_port;
use super::server::{JSON, Request, Server, chunk, failure, respond, respond_as, start_stream_as};

/// How every continue token starts, in either encoding: `{"v":"meta.k8s.io/v1"` in base64.
const CONTINUE_TOKEN: &[u8] = b"eyJ2IjoibWV0YS5rOHMuaW8vdjEi";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mode {
    #[default]
    Pass,
    /// Closes the port and every connection.
    Refuse,
    /// Ends watches and answers 429.
    Throttle,
    /// Ends watches and answers 500.
    Fail,
    /// Ends watches and answers 503.
    Unavailable,
    /// Sends half of the last page of a pod list, or of one without pages, then nothing.
    HangMidList,
    /// Sends nothing and closes nothing. A connection that went silent stays so.
    Silent,
    /// Like `Silent`, for watches only.
    SilentWatches,
    /// Sends a watch's headers only with its first event.
    LateHeaders,
}

impl Mode {
    fn is_silent(self) -> bool {
        matches!(self, Self::Silent | Self::SilentWatches)
    }
}

type Trigger = fn(&Request) -> bool;

#[derive(Default)]
struct State {
    mode: Mode,
    next_mode: Option<(Mode, Trigger)>,
    /// When the pod watches last expired.
    expired: Option<Instant>,
    /// When a silent mode last ended.
    silent_until: Option<Instant>,
    json_only: bool,
    rewrites: Vec<(Vec<u8>, Vec<u8>)>,
    requests: Vec<(Instant, Request)>,
}

struct Upstream {
    agent: Agent,
    url: String,
    state: Mutex<State>,
}

pub struct Proxy {
    pub url: String,
    /// The administrator's kubeconfig, through the proxy.
    pub kubeconfig: String,
    port: u16,
    upstream: Arc<Upstream>,
    server: Mutex<Option<Server>>,
}

impl Proxy {
    pub fn start(plane: &ControlPlane) -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let agent = client::agent(Some(&plane.identity.certificate));
        let upstream = Arc::new(Upstream { agent, url: plane.url.clone(), state: Mutex::default() });
        let kubeconfig = plane.kubeconfig_for(&url, &json!({"token": plane.token}));
        let proxy = Self { url, kubeconfig, port, upstream, server: Mutex::default() };
        proxy.set(Mode::Pass);
        proxy
    }

    pub fn set(&self, mode: Mode) {
        let mut state = self.upstream.state.lock().unwrap();
        if std::mem::replace(&mut state.mode, mode).is_silent() {
            state.silent_until = Some(Instant::now());
        }
        drop(state);
        let mut server = self.server.lock().unwrap();
        if mode == Mode::Refuse {
            *server = None;
        } else if server.is_none() {
            let upstream = self.upstream.clone();
            *server = Some(Server::start(self.port, None, move |request, out| upstream.handle(request, out)));
        }
    }

    /// Changes to a mode that answers with an error, beginning with the next request that `trigger` picks.
    pub fn set_from(&self, mode: Mode, trigger: Trigger) {
        self.upstream.state.lock().unwrap().next_mode = Some((mode, trigger));
    }

    pub fn mode(&self) -> Mode {
        self.upstream.state.lock().unwrap().mode
    }

    /// Ends the open pod watches, silent ones too, with an in-stream 410.
    pub fn expire_pod_watches(&self) {
        self.upstream.state.lock().unwrap().expired = Some(Instant::now());
    }

    /// Answers new requests in JSON, whatever they accept.
    pub fn speak_only_json(&self) {
        self.upstream.state.lock().unwrap().json_only = true;
    }

    /// Replaces bytes in every answer from now on. In protobuf the length must stay the same.
    pub fn rewrite(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) {
        self.upstream.state.lock().unwrap().rewrites.push((from.as_ref().to_vec(), to.as_ref().to_vec()));
    }

    pub fn stop_rewriting(&self) {
        self.upstream.state.lock().unwrap().rewrites.clear();
    }

    /// When each request that `wanted` picks arrived.
    pub fn arrivals(&self, wanted: impl Fn(&Request) -> bool) -> Vec<Instant> {
        let state = self.upstream.state.lock().unwrap();
        state.requests.iter().filter(|(_, request)| wanted(request)).map(|(at, _)| *at).collect()
    }

    pub fn count(&self, wanted: impl Fn(&Request) -> bool) -> usize {
        self.arrivals(wanted).len()
    }
}

impl Upstream {
    fn handle(&self, request: &Request, out: &mut dyn Write) -> io::Result<()> {
        let arrived = Instant::now();
        let (mode, json_only) = {
            let mut state = self.state.lock().unwrap();
            state.requests.push((arrived, request.clone()));
            if let Some((mode, _)) = state.next_mode.take_if(|(_, trigger)| trigger(request)) {
                state.mode = mode;
            }
            (state.mode, state.json_only)
        };
        match mode {
            Mode::Throttle => return respond(out, 429, &failure(429, "TooManyRequests").to_string()),
            Mode::Unavailable => return respond(out, 503, &failure(503, "ServiceUnavailable").to_string()),
            Mode::Fail if request.path() != "/version" => {
                return respond(out, 500, &failure(500, "InternalError").to_string());
            }
            Mode::Silent => return Ok(()),
            _ => {}
        }
        let mut forwarded =
            ureq::http::Request::builder().method(&*request.method).uri(format!("{}{}", self.url, request.target));
        for name in ["authorization", "accept", "content-type"] {
            if let Some(value) = request.headers.get(name) {
                forwarded = forwarded.header(name, if json_only && name == "accept" { JSON } else { value });
            }
        }
        let response = self.agent.run(forwarded.body(&request.body).map_err(io::Error::other)?);
        let (head, body) = response.map_err(io::Error::other)?.into_parts();
        let content_type = head.headers.get("content-type").and_then(|value| value.to_str().ok()).unwrap_or(JSON);
        if request.is_watch() && head.status.is_success() {
            let mut events = BufReader::new(body.into_reader());
            if mode == Mode::LateHeaders {
                events.fill_buf()?;
            }
            start_stream_as(out, content_type)?;
            return self.relay_watch(request, arrived, Framing::of(content_type), events, out);
        }
        let mut whole = Vec::new();
        body.into_reader().read_to_end(&mut whole)?;
        let body = self.rewritten(whole);
        if mode == Mode::HangMidList && request.resource() == "pods" && memmem::find(&body, CONTINUE_TOKEN).is_none() {
            start_stream_as(out, content_type)?;
            return chunk(out, &body[..body.len() / 2]);
        }
        respond_as(out, head.status.as_u16(), content_type, &body)
    }

    fn relay_watch(
        &self,
        request: &Request,
        arrived: Instant,
        framing: Framing,
        mut events: BufReader<impl Read + Send + 'static>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        // Reading has its own thread, so that a quiet watch still notices a change of mode.
        let (sender, frames) = mpsc::channel();
        std::thread::spawn(move || {
            std::iter::from_fn(|| framing.read(&mut events)).try_for_each(|frame| sender.send(frame))
        });
        loop {
            let frame = frames.recv_timeout(Duration::from_millis(20));
            let state = self.state.lock().unwrap();
            let (mode, expired) = (state.mode, state.expired > Some(arrived) && request.resource() == "pods");
            let silent = mode.is_silent() || state.silent_until > Some(arrived);
            drop(state);
            if expired {
                chunk(out, &framing.expired_event())?;
                return chunk(out, b"");
            }
            match frame {
                Err(RecvTimeoutError::Disconnected) if silent => return Ok(()),
                _ if silent => {}
                _ if matches!(mode, Mode::Refuse | Mode::Throttle | Mode::Fail | Mode::Unavailable) => {
                    return chunk(out, b"");
                }
                Ok(frame) => chunk(out, &self.rewritten(frame))?,
                Err(RecvTimeoutError::Disconnected) => return chunk(out, b""),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn rewritten(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (from, to) in &self.state.lock().unwrap().rewrites {
            let places: Vec<_> = memmem::find_iter(&bytes, from).collect();
            for at in places.into_iter().rev() {
                bytes.splice(at..at + from.len(), to.iter().copied());
            }
        }
        bytes
    }
}
