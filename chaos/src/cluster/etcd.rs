//! An etcd of one member on loopback: the control plane's, or a ledger's.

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
    flags: Vec<String>,
    folder: Scratch,
}

impl Etcd {
    /// With `durable` it waits for the disk on each write, as in production. With `--cert-file` among `flags`, it
    /// serves TLS.
    pub async fn start(durable: bool, mut flags: Vec<String>) -> Result<Self, Error> {
        flags.extend((!durable).then(|| "--unsafe-no-fsync".into()));
        let etcd = Self { process: Mutex::default(), port: free_ports(2)?, flags, folder: Scratch::new()? };
        etcd.restart().await.map(|()| etcd)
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

    pub fn signal(&self, signal: Signal) {
        self.process.lock().iter().for_each(|process| process.signal(signal));
    }

    /// Starts it, after killing the one that runs, and waits until it listens.
    pub async fn restart(&self) -> Result<(), Error> {
        self.kill();
        let (clients, peers) = (self.url(), format!("http://127.0.0.1:{}", self.port + 1));
        let mut command = Command::new("etcd");
        command.current_dir(self.folder.path()).env("NO_PROXY", "*").args([
            "--name=local",
            "--data-dir=etcd",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=local={peers}"),
            "--quota-backend-bytes=8589934592",
            // Its one member waits out an election before it serves.
            "--heartbeat-interval=50",
            "--election-timeout=250",
        ]);
        *self.process.lock() = Some(Process::spawn(command.args(&self.flags))?);
        let address = (Ipv4Addr::LOCALHOST, self.port);
        until_running(&self.process, || async move { tokio::net::TcpStream::connect(address).await.is_ok() }).await
    }
}
