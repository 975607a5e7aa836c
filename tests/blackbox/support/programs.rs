//! Running the built binaries and other programs, and asking them things over plain HTTP.

use std::process::Command;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

use super::{Process, eventually, in_time};

/// `lanista` with these arguments.
pub fn lanista(arguments: &[&str]) -> Command {
    built(env!("CARGO_BIN_EXE_lanista"), arguments)
}

/// `lanista-sidecar` with these arguments.
pub fn sidecar(arguments: &[&str]) -> Command {
    built(env!("CARGO_BIN_EXE_lanista-sidecar"), arguments)
}

/// `lanista-supervisor` with these arguments.
pub fn supervisor(arguments: &[&str]) -> Command {
    built(env!("CARGO_BIN_EXE_lanista-supervisor"), arguments)
}

/// A process that has ended but was not yet collected counts as gone.
pub fn is_running(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Every flag has a variable, so the caller's are left out. No default may lead to the user's own cluster.
fn built(program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    let kept = ["PATH", "TMPDIR", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];
    command.env_clear().envs(kept.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command.env("KUBECONFIG", "/nonexistent").args(arguments);
    command
}

pub fn spawn(command: &mut Command) -> Process {
    Process::spawn(command).unwrap()
}

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its standard output, once it is known to have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a program to its end, with no input.
pub async fn run(command: &mut Command) -> Output {
    let process = spawn(command);
    let status = in_time(&format!("{command:?} to end"), process.wait()).await;
    Output { code: status.code(), stdout: process.stdout(), stderr: process.stderr() }
}

/// Waits until a process has printed `text`, on either stream.
pub async fn wait_for_output(process: &Process, text: &str) {
    eventually(&format!("the output {text:?}"), async || {
        let ended = process.status();
        let printed = process.stdout().contains(text) || process.stderr().contains(text);
        assert!(printed || ended.is_none(), "it ended ({ended:?}) without printing {text:?}");
        printed
    })
    .await;
}

/// Waits until a process answers `/ready` on `port`.
pub async fn wait_until_ready(process: &Process, port: u16) {
    eventually("/ready", async || {
        assert_eq!(process.status(), None, "it ended before it was ready");
        matches!(http("GET", port, "/ready", "").await, Ok((200, _)))
    })
    .await;
}

/// One request to a loopback port, on a new connection. Returns the status and the body.
pub async fn http(method: &str, port: u16, path: &str, json: &str) -> anyhow::Result<(u16, String)> {
    let request = ::http::Request::builder()
        .method(method)
        .uri(format!("http://127.0.0.1:{port}{path}"))
        .header("content-type", "application/json")
        .body(Full::new(Bytes::from(json.to_owned())))?;
    let (head, body) = Client::builder(TokioExecutor::new()).build_http().request(request).await?.into_parts();
    Ok((head.status.as_u16(), String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned()))
}

/// The sum of the series on `/metrics` with this name whose labels hold each of `labels`, such as `verb="PATCH"`.
pub async fn metric(port: u16, name: &str, labels: &[&str]) -> f64 {
    let (_, page) = http("GET", port, "/metrics", "").await.unwrap();
    (page.lines().filter_map(|line| line.strip_prefix(name)))
        .filter(|rest| rest.starts_with(['{', ' ']) && labels.iter().all(|label| rest.contains(label)))
        .fold(0.0, |sum, rest| sum + rest.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
}
