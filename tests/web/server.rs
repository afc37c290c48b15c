//! The binary under test, and the files that it reads.

use std::fs;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;

use crate::client::{self, Answer};
use crate::process::{Process, command, free_port};

pub fn free_address() -> String {
    format!("127.0.0.1:{}", free_port())
}

fn serve(address: &str, args: &[&str]) -> Process {
    let source = (!args.contains(&"--snapshot") && !args.contains(&"--kubeconfig")).then_some("--demo");
    let mut command = command(env!("CARGO_BIN_EXE_daemonset-exporter"));
    Process::spawn(command.args(["serve", "--web.listen-address", address]).args(source).args(args))
}

/// What `serve` says when it refuses to start.
#[track_caller]
pub fn refusal(address: &str, args: &[&str]) -> String {
    let process = serve(address, args);
    assert_eq!(process.wait_for_exit().code(), Some(2));
    process.log()
}

pub struct Server {
    pub address: String,
    pub process: Process,
}

impl Server {
    /// Serves the demo, unless `args` name another source.
    #[track_caller]
    pub fn start(args: &[&str]) -> Server {
        let address = free_address();
        let process = serve(&address, args);
        process.wait_until_ready(Duration::from_secs(60), || process.log().contains("listening on"));
        Server { address, process }
    }

    pub fn connect(&self) -> TcpStream {
        client::connect(&self.address).unwrap()
    }

    #[track_caller]
    pub fn get(&self, path: &str, headers: &[&str]) -> Answer {
        client::get(&self.address, path, headers)
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// Replaces the file at once, as the kubelet does, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let (draft, path) = (self.0.path().join("draft"), self.0.path().join(name));
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// A snapshot of so many empty nodes.
    pub fn snapshot(&self, nodes: usize) -> String {
        let node = |index| {
            json!({
                "apiVersion": "v1", "kind": "Node", "metadata": {"name": format!("{index:0>250}")},
                "status": {
                    "allocatable": {"cpu": "4", "memory": "8Gi", "pods": "110"},
                    "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"}],
                },
            })
        };
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "default", "name": "unbound"},
            "spec": {"containers": [{"name": "main"}]},
        });
        let items = Vec::from_iter((0..nodes).map(node).chain([pod]));
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.write("snapshot.json", list.to_string())
    }
}
