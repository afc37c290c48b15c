//! Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::api::Api;
use super::client::{self, Identity};
use super::kubeconfig;
use super::process::{Output, Process, command, free_port};

const CONTROLLERS: &str = "daemonset-controller,garbage-collector-controller,resourcequota-controller,\
                           disruption-controller";
const FURTHER_CONTROLLERS: &str = "serviceaccount-controller,deployment-controller,replicaset-controller,\
                                   statefulset-controller";

#[derive(Default)]
pub struct Options {
    /// Only etcd and the API server.
    pub api_only: bool,
    /// Pods need their service account, and those of Deployments and StatefulSets come back.
    pub lifelike: bool,
    /// Pods get their DRA claims, and DeviceClasses supply extended resources, where the release has those.
    pub dra: bool,
    /// One entry of the scheduler configuration's `profiles`.
    pub scheduler_profile: Option<Value>,
    pub api_server_flags: Vec<String>,
    pub api_server_env: Vec<(&'static str, &'static str)>,
    /// Where etcd keeps data that outlives the control plane.
    pub etcd_data: Option<PathBuf>,
}

pub struct ControlPlane {
    pub api: Api,
    pub url: String,
    /// The path of the administrator's kubeconfig.
    pub kubeconfig: String,
    /// The administrator's token.
    pub token: String,
    pub identity: Identity,
    /// 34 for Kubernetes 1.34.
    pub minor: u32,
    pub etcd_url: String,
    options: Options,
    port: u16,
    // Fields drop in this order: clients before their servers, and the files last.
    components: Vec<Process>,
    api_server: Option<Process>,
    etcd: Process,
    dir: TempDir,
}

impl ControlPlane {
    pub fn start() -> Self {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> Self {
        let dir = TempDir::new().unwrap();
        let (identity, port) = (Identity::generate(), free_port());
        let url = format!("https://127.0.0.1:{port}");
        let token: String = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        let (etcd, etcd_url) = start_etcd(options.etcd_data.clone().unwrap_or(dir.path().join("etcd")));
        let mut plane = Self {
            api: Api::new(&url, &identity.certificate, &token),
            kubeconfig: kubeconfig::write(dir.path(), &url, Some(&identity.certificate), &json!({"token": token})),
            minor: 0,
            components: Vec::new(),
            api_server: None,
            url,
            token,
            identity,
            options,
            port,
            etcd_url,
            etcd,
            dir,
        };
        plane.write_credentials();
        plane.start_api_server();
        let version = plane.api.try_request("GET", "/version", &Value::Null).unwrap();
        plane.minor = version["minor"].as_str().unwrap().trim_end_matches('+').parse().unwrap();
        if !plane.options.api_only {
            plane.components = vec![plane.spawn_controller_manager(), plane.spawn_scheduler()];
        }
        plane
    }

    fn write_credentials(&self) {
        let signer = rcgen::KeyPair::generate().unwrap();
        self.write_file("accounts.key", &signer.serialize_pem());
        self.write_file("accounts.pub", &signer.public_key_pem());
        self.write_file("server.crt", &self.identity.certificate);
        self.write_file("server.key", &self.identity.key);
        self.write_file("tokens.csv", &format!("{},admin,1,system:masters\n", self.token));
    }

    /// Starts the API server, always on the same port, and waits until it is ready.
    pub fn start_api_server(&mut self) {
        let process = Process::spawn(
            command("kube-apiserver")
                .current_dir(self.dir.path())
                .args([format!("--etcd-servers={}", self.etcd_url), format!("--secure-port={}", self.port)])
                .args(["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"])
                .args(["--tls-cert-file=server.crt", "--tls-private-key-file=server.key"])
                .args(["--token-auth-file=tokens.csv", "--authorization-mode=RBAC"])
                .args(["--service-account-key-file=accounts.pub", "--service-account-signing-key-file=accounts.key"])
                .args(["--service-account-issuer=https://127.0.0.1", "--service-cluster-ip-range=10.0.0.0/24"])
                .args(["--allow-privileged", "--disable-admission-plugins=TaintNodesByCondition"])
                .args(if self.options.lifelike { None } else { Some("--disable-admission-plugins=ServiceAccount") })
                .args(self.dra_gate())
                .args(&self.options.api_server_flags)
                .envs(self.options.api_server_env.iter().copied()),
        );
        process.wait_until_ready(self.patience(), || {
            self.api.try_text("/readyz").is_ok() && self.api.try_text("/api/v1/namespaces/default").is_ok()
        });
        self.api_server = Some(process);
    }

    fn dra_gate(&self) -> Option<&'static str> {
        let gate = Some("--feature-gates=DRAExtendedResource=true").filter(|_| self.options.dra);
        gate.filter(|_| Output::of(command("kube-apiserver").arg("--help")).stdout.contains("DRAExtendedResource"))
    }

    /// Kept data can be a large cluster, which takes minutes to load.
    fn patience(&self) -> Duration {
        Duration::from_secs(if self.options.etcd_data.is_some() { 600 } else { 120 })
    }

    /// Kills the API server, as a crash would.
    pub fn stop_api_server(&mut self) {
        self.api_server = None;
    }

    /// Stops the API server and etcd, lets `work` at etcd's data folder, and starts both again.
    pub fn with_etcd_stopped(&mut self, work: impl FnOnce(&Path)) {
        self.stop_api_server();
        self.etcd.signal("TERM");
        self.etcd.wait_for_exit();
        let data = self.options.etcd_data.clone().unwrap_or(self.dir.path().join("etcd"));
        work(&data);
        (self.etcd, self.etcd_url) = start_etcd(data);
        self.start_api_server();
    }

    #[allow(dead_code, reason = "only the benchmark needs it")]
    pub fn api_server(&self) -> &Process {
        self.api_server.as_ref().expect("a running API server")
    }

    fn spawn_controller_manager(&self) -> Process {
        Process::spawn(
            command("kube-controller-manager")
                .args(["--kubeconfig", &self.kubeconfig, "--controllers", CONTROLLERS])
                .args(if self.options.lifelike { &["--controllers", FURTHER_CONTROLLERS][..] } else { &[] })
                .args(
                    self.dra_gate().map(|gate| [gate, "--controllers=resourceclaim-controller"]).into_iter().flatten(),
                )
                .args(["--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"]),
        )
    }

    pub fn spawn_scheduler(&self) -> Process {
        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": self.kubeconfig, "qps": 500, "burst": 1000},
            "leaderElection": {"leaderElect": false},
            // The default of 10 seconds only makes tests wait.
            "podMaxBackoffSeconds": 1,
            "profiles": Vec::from_iter(&self.options.scheduler_profile),
        });
        let config = self.write_file("scheduler.json", &config.to_string());
        // A pod that has preempted over anti-affinity may otherwise wait five minutes for its next try.
        let retry = "--pod-max-in-unschedulable-pods-duration=2s";
        Process::spawn(
            command("kube-scheduler").args(["--config", &config, "--secure-port=0", retry]).args(self.dra_gate()),
        )
    }

    /// Writes a file, atomically, that lasts as long as the control plane, and gives its path.
    pub fn write_file(&self, name: &str, content: &str) -> String {
        let (draft, path) = (self.dir.path().join(format!("{name}.new")), self.dir.path().join(name));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, &path).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// A kubeconfig for another URL or user, such as `{"token": "…"}` or `{"tokenFile": "…"}`.
    pub fn kubeconfig_for(&self, url: &str, user: &Value) -> String {
        let certificate = url.starts_with("https").then_some(self.identity.certificate.as_str());
        kubeconfig::write(self.dir.path(), url, certificate, user)
    }

    /// A token for the service account with this key.
    pub fn service_account_token(&self, key: &str) -> String {
        let path = format!("{}/token", self.api.path(("v1", "ServiceAccount"), key));
        let answer = self.api.try_request("POST", &path, &json!({"spec": {"expirationSeconds": 3600}})).unwrap();
        answer["status"]["token"].as_str().unwrap().to_owned()
    }

    pub fn kubectl(&self, args: &[&str]) -> Output {
        self.run_client("kubectl", args)
    }

    pub fn helm(&self, args: &[&str]) -> Output {
        self.run_client("helm", args)
    }

    /// Runs a printed command line.
    pub fn shell(&self, line: &str) -> Output {
        let ours = Path::new(env!("CARGO_BIN_EXE_daemonset-exporter")).parent().unwrap().display();
        let path = format!("{ours}:{}", std::env::var("PATH").unwrap());
        Output::of(
            command("sh")
                .env("PATH", path)
                .env("HOME", self.dir.path())
                .env("KUBECONFIG", &self.kubeconfig)
                .args(["-c", line]),
        )
    }

    fn run_client(&self, program: &str, args: &[&str]) -> Output {
        // A home of its own keeps the user's caches, plugins and preferences out.
        Output::of(command(program).env("HOME", self.dir.path()).args(["--kubeconfig", &self.kubeconfig]).args(args))
    }
}

impl Drop for ControlPlane {
    /// etcd runs without fsync, so data that is to be kept needs an orderly stop.
    fn drop(&mut self) {
        if self.options.etcd_data.is_some() && self.etcd.exit_status().is_none() {
            self.components.clear();
            self.stop_api_server();
            self.etcd.signal("TERM");
            self.etcd.wait_for_exit();
        }
    }
}

fn start_etcd(data: PathBuf) -> (Process, String) {
    let [url, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let process = Process::spawn(
        command("etcd")
            .arg("--data-dir")
            .arg(data)
            .args(["--listen-client-urls", &url, "--advertise-client-urls", &url])
            .args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer])
            .arg(format!("--initial-cluster=default={peer}"))
            .args(["--unsafe-no-fsync", "--quota-backend-bytes=8000000000", "--snapshot-count=10000"])
            // A single member has nobody to wait for before it elects itself.
            .args(["--heartbeat-interval=20", "--election-timeout=100"]),
    );
    process.wait_until_ready(Duration::from_secs(300), || client::is_ok(&format!("{url}/health")));
    (process, url)
}
