//! A real Kubernetes control plane on loopback, with no nodes: etcd, kube-apiserver and, if asked for,
//! kube-controller-manager, each taken from `PATH`.

mod access;
mod chart;
mod credentials;
mod etcd;
mod ports;
mod process;
mod programs;
mod proxy;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use futures::future::try_join_all;
use lanista_api::{Kind, crd};
use lanista_store::Scope;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub use self::chart::Account;
use self::credentials::Authority;
pub use self::etcd::Etcd;
pub use self::ports::free_ports;
pub use self::process::{Process, Scratch, Signal};
pub use self::proxy::Proxy;

/// Long enough for a machine that is running a whole test suite.
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Runs the controllers for garbage collection, quotas and the deletion of namespaces.
    pub controller_manager: bool,
    /// Has etcd wait for the disk on each write, as in production. Benchmarks want this.
    pub durable: bool,
    /// Leaves lanista's CRDs out.
    pub without_crds: bool,
    pub api_server_flags: Vec<String>,
}

#[derive(thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// As the message, since that may hold a program's last lines.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! errors_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self(error.to_string())
            }
        }
    )*};
}
errors_from!(std::io::Error, http::Error, rcgen::Error, kube::Error, kube::config::KubeconfigError);
errors_from!(lanista_store::ConnectError, lanista_store::StoreError, lanista_serve::Error);

/// RBAC and the aggregation layer are on. Dropping this kills its programs and removes their data.
pub struct Cluster {
    controller_manager: Option<Process>,
    api_server: Mutex<Option<Process>>,
    etcd: Etcd,
    options: Options,
    /// The API server's.
    address: SocketAddr,
    authority: Authority,
    token: String,
    names: AtomicU32,
    folder: Scratch,
}

impl Cluster {
    pub async fn start(options: Options) -> Result<Self, Error> {
        let folder = Scratch::new()?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, free_ports(1)?));
        let (authority, token) = credentials::generate(&folder)?;
        folder.write("admin.kubeconfig", credentials::kubeconfig(&folder, address, json!({ "token": token })))?;
        let (controller_manager, api_server, names) = Default::default();
        let etcd = Etcd::start(options.durable, Vec::new()).await?;
        let mut cluster =
            Self { controller_manager, api_server, etcd, options, address, authority, token, names, folder };
        cluster.start_api_server().await?;
        if !cluster.options.without_crds {
            try_join_all(crd::definitions(&crd::Options::default()).iter().map(|crd| cluster.apply(crd))).await?;
            cluster.wait_for_crds().await?;
        }
        // Last, since it looks for new kinds only twice a minute.
        if cluster.options.controller_manager {
            cluster.controller_manager =
                Some(Process::spawn(&mut programs::controller_manager(cluster.folder.path()))?);
        }
        Ok(cluster)
    }

    /// Where the API server listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn etcd_url(&self) -> String {
        self.etcd.url()
    }

    /// The administrator's bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// A file in the cluster's folder: `ca.crt`, `front-proxy-ca.crt`, `front-proxy-client.crt` or its `.key`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Kills the API server.
    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
    }

    /// Starts the API server on the same port, after killing the one that runs, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<(), Error> {
        self.stop_api_server();
        let mut command = programs::api_server(self.folder.path(), &self.etcd_url(), self.address.port());
        *self.api_server.lock() = Some(Process::spawn(command.args(&self.options.api_server_flags))?);
        until_running(&self.api_server, || async {
            let answers = async |path| matches!(self.request("GET", path, &Value::Null).await, Ok((200, _)));
            answers("/readyz").await && answers("/api/v1/namespaces/default").await
        })
        .await
    }

    /// Kills etcd. It keeps its data.
    pub fn stop_etcd(&self) {
        self.etcd.kill();
    }

    /// Starts etcd, after killing the one that runs, and waits until it listens.
    pub async fn start_etcd(&self) -> Result<(), Error> {
        self.etcd.restart().await
    }

    /// With `SIGSTOP` and `SIGCONT`, freezes and thaws the API server.
    pub fn signal_api_server(&self, signal: Signal) {
        self.api_server.lock().iter().for_each(|process| process.signal(signal));
    }

    async fn wait_for_crds(&self) -> Result<(), Error> {
        let store = &self.store().await?;
        for kind in Kind::CUSTOM {
            let path = &format!("/apis/{}", kind.api_version());
            until("the CRDs to be served", || async move {
                let (_, discovery) = self.request("GET", path, &Value::Null).await?;
                Ok(discovery["resources"].as_array().into_iter().flatten().any(|found| found["name"] == kind.plural())
                    && store.list(kind, &Scope::default(), 1, None).await.is_ok())
            })
            .await?;
        }
        Ok(())
    }
}

async fn until<F: Future<Output = Result<bool, Error>>>(what: &str, holds: impl Fn() -> F) -> Result<(), Error> {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await? {
        if Instant::now() > deadline {
            return Err(Error(format!("waited {PATIENCE:?} for {what}")));
        }
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

async fn until_running<F: Future<Output = bool>>(
    process: &Mutex<Option<Process>>,
    ready: impl Fn() -> F,
) -> Result<(), Error> {
    let waited = until("a program to be ready", || async {
        let ended = process.lock().as_ref().and_then(Process::status);
        match ended {
            Some(status) => Err(Error(format!("a program ended as it started ({status})"))),
            None => Ok(ready().await),
        }
    });
    let output = || process.lock().as_ref().map(Process::last_lines).unwrap_or_default();
    waited.await.map_err(|error| Error(format!("{error}\n{}", output())))
}
