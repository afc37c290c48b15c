//! Runs the binary where it can find no cluster.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::NamedTempFile;

pub const BINARY: &str = env!("CARGO_BIN_EXE_daemonset-exporter");

#[derive(Debug, PartialEq)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }

    /// It could not answer, and says so in one line that has all of `parts`.
    #[track_caller]
    pub fn assert_refuses(&self, parts: &[&str]) {
        let errors: Vec<_> = self.stderr.lines().filter(|line| !line.starts_with("note: ")).collect();
        let clear = errors.len() == 1 && parts.iter().all(|part| errors[0].contains(part));
        assert!(self.code == 2 && self.stdout.is_empty() && clear, "expected {parts:?}: {self:#?}");
    }
}

pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", env!("CARGO_TARGET_TMPDIR"));
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn finish(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code().expect("no signal"), stdout: text(output.stdout), stderr: text(output.stderr) }
}

pub fn run(args: &[&str]) -> Output {
    finish(command(BINARY).args(args))
}

pub fn run_with_input(args: &[&str], input: impl AsRef<[u8]>) -> Output {
    finish(command(BINARY).args(args).stdin(file(input).reopen().unwrap()))
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::with_suffix(".yaml").unwrap();
    file.write_all(content.as_ref()).unwrap();
    file
}

pub fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

/// A file in `fixtures`.
pub fn fixture(name: &str) -> String {
    format!("{}/tests/cli/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}
