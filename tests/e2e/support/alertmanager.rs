//! A real Alertmanager that notifies a recording webhook receiver without delay.

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::client;
use super::process::{Process, command, free_port};
use super::server::{Server, respond};

pub struct Alertmanager {
    /// `127.0.0.1:PORT`
    pub address: String,
    pub url: String,
    notifications: Arc<Mutex<Vec<Value>>>,
    process: Option<Process>,
    _receiver: Server,
    dir: TempDir,
}

impl Alertmanager {
    pub fn start() -> Self {
        let notifications = Arc::<Mutex<Vec<Value>>>::default();
        let (received, port) = (notifications.clone(), free_port());
        let receiver = Server::start(port, None, move |request, out| {
            received.lock().unwrap().push(serde_json::from_str(&request.body)?);
            respond(out, 200, "{}")
        });
        let webhook = json!({"url": format!("http://127.0.0.1:{port}/"), "send_resolved": true});
        let config = json!({
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [webhook]}],
        });
        let (dir, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        fs::write(dir.path().join("config.json"), config.to_string()).unwrap();
        let url = format!("http://{address}");
        let mut alertmanager = Self { address, url, notifications, process: None, _receiver: receiver, dir };
        alertmanager.restart();
        alertmanager
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts on the same port, knowing no alerts.
    pub fn restart(&mut self) {
        self.stop();
        let process = Process::spawn(
            command("prometheus-alertmanager")
                .current_dir(self.dir.path())
                // An empty cluster address turns off gossip, which would listen on every interface.
                .args(["--config.file=config.json", "--storage.path=data", "--cluster.listen-address="])
                .args(["--web.listen-address", &self.address]),
        );
        process.wait_until_ready(Duration::from_secs(60), || client::is_ok(&format!("{}/-/ready", self.url)));
        self.process = Some(process);
    }

    /// The alerts that are firing now.
    pub fn alerts(&self) -> Vec<Value> {
        let (_, body) = client::get(&format!("{}/api/v2/alerts", self.url)).expect("an answer from Alertmanager");
        serde_json::from_str(&body).unwrap()
    }

    /// Each alert that the receiver was told about, in order, with its `status`, `labels` and `annotations`.
    pub fn notified(&self) -> Vec<Value> {
        let notifications = self.notifications.lock().unwrap();
        notifications.iter().filter_map(|notification| notification["alerts"].as_array()).flatten().cloned().collect()
    }
}
