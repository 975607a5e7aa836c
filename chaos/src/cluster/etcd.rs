//! A member of an etcd on loopback: the control plane's, or a ledger's.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;

use parking_lot::Mutex;

use super::{Error, Process, Scratch, Signal, free_ports, until_running};

/// Dropping this kills it and removes its data.
pub struct Etcd {
    process: Mutex<Option<Process>>,
    /// For clients. The next is for peers.
    port: u16,
    /// Every member's port for clients, which is also its name.
    members: Vec<u16>,
    flags: Vec<String>,
    folder: Scratch,
}

impl Etcd {
    /// With `durable` it waits for the disk on each write, as in production. With `--cert-file` among `flags`, it
    /// serves TLS.
    pub async fn start(durable: bool, mut flags: Vec<String>) -> Result<Self, Error> {
        flags.extend((!durable).then(|| "--unsafe-no-fsync".into()));
        // Its one member waits out an election before it serves.
        flags.extend(["--heartbeat-interval=50".into(), "--election-timeout=250".into()]);
        let port = free_ports(2)?;
        Self::start_member(port, vec![port], flags).await
    }

    /// The members of one etcd, with etcd's own timing of elections.
    pub async fn start_cluster(size: usize) -> Result<Vec<Self>, Error> {
        let ports = (0..size).map(|_| free_ports(2)).collect::<Result<Vec<_>, _>>()?;
        let start = |port: &u16| Self::start_member(*port, ports.clone(), vec!["--unsafe-no-fsync".into()]);
        futures::future::try_join_all(ports.iter().map(start)).await
    }

    async fn start_member(port: u16, members: Vec<u16>, flags: Vec<String>) -> Result<Self, Error> {
        let etcd = Self { process: Mutex::default(), port, members, flags, folder: Scratch::new()? };
        etcd.restart().await.map(|()| etcd)
    }

    /// For clients.
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        let has_tls = self.flags.iter().any(|flag| flag.starts_with("--cert-file"));
        format!("{}://127.0.0.1:{}", if has_tls { "https" } else { "http" }, self.port)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("etcd")
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.lock().as_ref().map(Process::pid)
    }

    /// It keeps its data.
    pub fn kill(&self) {
        self.process.lock().take();
    }

    /// Stops it cleanly, so that a leader hands over first.
    pub async fn stop(&self) {
        let process = self.process.lock().take();
        if let Some(process) = process {
            process.terminate().await;
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().iter().for_each(|process| process.signal(signal));
    }

    /// Starts it, after killing the one that runs, and waits until it listens.
    pub async fn restart(&self) -> Result<(), Error> {
        self.kill();
        let peer_url = |port: u16| format!("http://127.0.0.1:{}", port + 1);
        let members: Vec<_> = self.members.iter().map(|port| format!("{port}={}", peer_url(*port))).collect();
        let (clients, peers) = (self.url(), peer_url(self.port));
        let mut command = Command::new("etcd");
        command.current_dir(self.folder.path()).env("NO_PROXY", "*").args([
            &format!("--name={}", self.port),
            "--data-dir=etcd",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster={}", members.join(",")),
            "--quota-backend-bytes=8589934592",
        ]);
        *self.process.lock() = Some(Process::spawn(command.args(&self.flags))?);
        let address = (Ipv4Addr::LOCALHOST, self.port);
        until_running(&self.process, || async move { tokio::net::TcpStream::connect(address).await.is_ok() }).await
    }
}
