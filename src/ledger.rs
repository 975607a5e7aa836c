//! The flags with which `lanista allocator` commits to a ledger.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use lanista_ledger::etcd::Etcd;
use lanista_ledger::{Ledger, Settings};
use lanista_serve::Listener;
use lanista_store::SharedStore;
use prometheus::Registry;

use crate::service;
use crate::time::up_to_a_day;

#[derive(clap::Args)]
#[group(id = "ledger-flags")]
#[cfg_attr(not(feature = "etcd"), allow(dead_code, reason = "the flags are there to be refused by name"))]
pub struct Args {
    /// Commit to this etcd first, and to Kubernetes after. It must be your own, never the cluster's
    #[arg(long, env = "LEDGER", value_name = "URL,...", value_delimiter = ',', value_parser = url)]
    ledger: Vec<String>,

    /// What the ledger's keys start with. Installs that share an etcd each need their own
    #[arg(long, env = "LEDGER_PREFIX", value_name = "TEXT", default_value = "/lanista/", value_parser = prefix)]
    ledger_prefix: String,

    /// Holds ca.crt for etcd's certificate, and tls.crt and tls.key if etcd asks for one [default: the system's roots]
    #[arg(long, env = "LEDGER_TLS_DIR", value_name = "DIR", requires = "ledger")]
    ledger_tls_dir: Option<PathBuf>,

    /// The etcd user
    #[arg(long, env = "LEDGER_USER", value_name = "NAME", requires_all = ["ledger", "ledger_password_file"])]
    ledger_user: Option<String>,

    /// Holds that user's password
    #[arg(long, env = "LEDGER_PASSWORD_FILE", value_name = "FILE", requires = "ledger_user")]
    ledger_password_file: Option<PathBuf>,

    /// With this many records not yet in Kubernetes, requests slow to the API server's pace
    #[arg(long, env = "LEDGER_BACKLOG", value_name = "N", default_value_t = 50_000)]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    ledger_backlog: u32,

    /// In a burst, how long a record may wait before it is written to Kubernetes
    #[arg(long, env = "LEDGER_HOLD", value_name = "TIME", default_value = "5s", value_parser = up_to_a_day)]
    ledger_hold: Duration,

    /// Hand every server back to Kubernetes, so that the ledger can be turned off
    #[arg(long, env = "LEDGER_DRAIN")]
    ledger_drain: bool,

    /// The port for sidecars; 0 takes any that is free
    #[arg(long, env = "LEDGER_PORT", value_name = "N", default_value_t = 0)]
    ledger_port: u16,

    /// A Service that leads to that port on every replica [default: each replica's own address]
    #[arg(long, env = "LEDGER_SERVICE", value_name = "HOST:PORT", value_parser = address)]
    ledger_service: Option<String>,
}

fn url(text: &str) -> Result<String, &'static str> {
    let fault = "must be a URL such as https://etcd.example:2379";
    let uri: http::Uri = text.trim().parse().map_err(|_| fault)?;
    match (uri.scheme_str(), uri.authority(), uri.path()) {
        (_, Some(authority), _) if authority.as_str().contains('@') => Err("must hold no password: use --ledger-user"),
        (Some("http" | "https"), Some(_), "" | "/") => Ok(text.trim().into()),
        _ => Err(fault),
    }
}

fn prefix(text: &str) -> Result<String, &'static str> {
    match text {
        _ if text.starts_with("/registry/") => Err("must not be where Kubernetes keeps its objects"),
        _ if (2..=256).contains(&text.len()) && text.ends_with('/') => Ok(text.into()),
        _ => Err("must have 2 to 256 bytes and end in a slash, such as /lanista/"),
    }
}

fn address(text: &str) -> Result<String, &'static str> {
    let parsed =
        text.parse::<http::uri::Authority>().ok().filter(|address| address.port().is_some() && !text.contains('@'));
    parsed.map(|_| text.into()).ok_or("must be a host and a port, such as lanista-ledger.agones-system.svc:8446")
}

impl Args {
    #[cfg(feature = "etcd")]
    fn etcd(&self) -> anyhow::Result<Arc<dyn Etcd>> {
        use lanista_serve::{ClientTls, Identity, Trust};
        let mut cluster = lanista_ledger::Cluster::new(self.ledger.clone());
        cluster.prefix.clone_from(&self.ledger_prefix);
        if let Some(folder) = &self.ledger_tls_dir {
            let is_plain = self.ledger.iter().any(|url| url.starts_with("http:"));
            anyhow::ensure!(!is_plain, "with --ledger-tls-dir, every URL in --ledger must start with https://");
            let trust = Trust::files(folder.join("ca.crt")).context("--ledger-tls-dir needs ca.crt")?;
            let identity = folder.join("tls.crt").exists().then(|| Identity::in_folder(folder)).transpose();
            cluster.tls = Some(ClientTls::new(trust, identity.context("--ledger-tls-dir")?));
        }
        if let Some(file) = &self.ledger_password_file {
            std::fs::File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        }
        cluster.user = self.ledger_user.clone().zip(self.ledger_password_file.clone());
        Ok(Arc::new(cluster))
    }

    #[cfg(not(feature = "etcd"))]
    fn etcd(&self) -> anyhow::Result<Arc<dyn Etcd>> {
        anyhow::bail!("this build has no ledger: install lanista with --features etcd, which needs protoc")
    }

    /// The ledger and its listener for sidecars, if `--ledger` is given.
    pub async fn open(
        &self,
        service: &service::Args,
        own_ip: impl Future<Output = IpAddr>,
        kubernetes: &SharedStore,
        registry: &Registry,
    ) -> anyhow::Result<Option<(Ledger, Listener)>> {
        if self.ledger.is_empty() {
            anyhow::ensure!(!self.ledger_drain, "--ledger-drain needs --ledger: the ledger that is to be drained");
            return Ok(None);
        }
        let (etcd, bind) = (self.etcd()?, SocketAddr::new(service.bind, self.ledger_port));
        let listener = Listener::bind(bind).map_err(|error| anyhow::anyhow!("--ledger-port: {error}"))?;
        let address = SocketAddr::new(own_ip.await, listener.address().port());
        tracing::info!(%address, "serving sidecars");
        let mut settings = Settings::new(service.identity(), address.to_string());
        settings.service_address.clone_from(&self.ledger_service);
        settings.lease_namespace = service.lease_namespace();
        (settings.backlog_limit, settings.hold) = (self.ledger_backlog as usize, self.ledger_hold);
        settings.drain = self.ledger_drain;
        Ok(Some((Ledger::new(settings, etcd, kubernetes.clone(), registry)?, listener)))
    }
}
