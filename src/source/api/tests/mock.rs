//! An API server on loopback that answers as a test tells it to.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream;
use http::{Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::Config;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::source::api::client::Api;
use crate::source::decode::protobuf::{MAGIC, field};

pub type Reply = Response<BoxBody<Bytes, Infallible>>;

#[derive(Clone)]
pub struct Request {
    /// The path and the query.
    pub target: String,
    pub authorization: String,
    /// How many requests for the same target came before.
    pub repeats: usize,
}

pub struct Mock {
    pub config: Config,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    /// Starts the server. Where `answer` returns `None`, the server responds like an empty cluster at revision 7.
    pub async fn start(answer: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static) -> Mock {
        #[expect(deprecated, reason = "the provider that `main` installs")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let (log, answer) = (requests.clone(), Arc::new(answer));
        let service = service_fn(move |request: http::Request<Incoming>| {
            let mut log = log.lock().unwrap();
            let target = request.uri().to_string();
            let authorization =
                request.headers().get(header::AUTHORIZATION).map_or("", |value| value.to_str().unwrap());
            let repeats = log.iter().filter(|earlier| earlier.target == target).count();
            let request = Request { target, authorization: authorization.into(), repeats };
            let reply = answer(&request).unwrap_or_else(|| empty_cluster(&request));
            log.push(request);
            std::future::ready(Ok::<_, Infallible>(reply))
        });
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service.clone()));
            }
        });
        Mock { config, requests }
    }

    pub fn api(&self) -> Api {
        Api::new(self.config.clone(), Duration::from_secs(6)).unwrap()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The queries of the requests for pods so far.
    pub fn pod_queries(&self) -> Vec<String> {
        self.requests().iter().filter_map(|request| request.pod_query().map(String::from)).collect()
    }
}

impl Request {
    pub fn pod_query(&self) -> Option<&str> {
        self.target.strip_prefix("/api/v1/pods?")
    }
}

fn empty_cluster(request: &Request) -> Reply {
    if request.target == "/version" {
        reply(200, &json!({"minor": "34"}))
    } else if request.target.contains("watch=true") {
        Response::new(StreamBody::new(stream::pending()).boxed())
    } else {
        json_list(&[], "7", "")
    }
}

pub fn reply(status: u16, body: &Value) -> Reply {
    Response::builder().status(status).body(Full::from(body.to_string()).boxed()).unwrap()
}

pub fn json_list(names: &[&str], version: &str, token: &str) -> Reply {
    let items: Vec<_> = names.iter().map(|name| json!({"metadata": {"name": name}})).collect();
    reply(200, &json!({"metadata": {"resourceVersion": version, "continue": token}, "items": items}))
}

pub fn protobuf_list(names: &[&str], version: &str, token: &str) -> Vec<u8> {
    let mut list = field(1, [field(2, version), field(3, token)].concat());
    for name in names {
        // An unknown field pads the item to the size of a real pod.
        list.extend(field(2, [field(1, field(1, name)), field(99, [0; 4096])].concat()));
    }
    [MAGIC, &field(2, list)].concat()
}

pub fn protobuf_reply(body: Vec<u8>) -> Reply {
    let reply = Response::builder().header(header::CONTENT_TYPE, "application/vnd.kubernetes.protobuf");
    reply.body(Full::from(body).boxed()).unwrap()
}

/// A watch that ends after these events.
pub fn lines(events: &[Value]) -> Reply {
    Response::new(Full::from(events.iter().map(|event| format!("{event}\n")).collect::<String>()).boxed())
}
