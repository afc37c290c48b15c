//! Child processes that log to a file and end with their owner.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::wait::{wait_for, wait_within};

/// A command that can reach no cluster and no proxy but those it is told about.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("KUBE") || upper.starts_with("HELM_") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null());
    command
}

/// A number from the environment, by which a seeded test runs longer.
pub fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// A free loopback port below the ephemeral range, so that no outgoing connection takes it before its server does.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..12_000)));
    loop {
        let port = 20_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 12_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

fn cannot_start(command: &Command, error: std::io::Error) -> ! {
    panic!("cannot start {:?}: {error}; scripts/e2e installs what is missing and sets PATH", command.get_program())
}

/// What a finished command left behind.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap_or_else(|error| cannot_start(command, error));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {self:#?}"))
    }
}

/// Killed on drop. The end of its log is printed if a panic is the cause.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let file = File::options().append(true).open(log.path()).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn();
        let child = child.unwrap_or_else(|error| cannot_start(command, error));
        let name = Path::new(command.get_program()).file_name().unwrap().to_string_lossy().into_owned();
        Self { name, child: Mutex::new(child), log }
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    /// Sends `TERM`, `INT`, `KILL` or the like.
    pub fn signal(&self, signal: &str) {
        // Once the child is reaped, its id may be somebody else's.
        assert_eq!(self.exit_status(), None, "{} has already ended", self.name);
        Output::of(command("sh").args(["-c", &format!("kill -s {signal} {}", self.pid())])).success();
    }

    #[track_caller]
    pub fn wait_for_exit(&self) -> ExitStatus {
        wait_for(&format!("{} to end", self.name), || self.exit_status())
    }

    /// Waits for `ready`, but fails at once if the process ends.
    #[track_caller]
    pub fn wait_until_ready(&self, limit: Duration, mut ready: impl FnMut() -> bool) {
        wait_within(limit, &format!("{} to be ready", self.name), || {
            assert_eq!(self.exit_status(), None, "{} ended before it was ready", self.name);
            ready()
        });
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Ok(child) = self.child.get_mut() {
            let _ = child.kill();
            let _ = child.wait();
        }
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("---- end of the log of {} ----", self.name);
            for line in &lines[lines.len().saturating_sub(15)..] {
                eprintln!("{line:.400}");
            }
        }
    }
}
