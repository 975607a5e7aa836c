//! The sockets: one router that speaks gRPC, REST and WebSocket, and the probes.

mod connections;
mod grpc;
mod rest;
#[cfg(test)]
mod tests;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use axum::Router;
use axum::extract::State;
use axum::routing::get;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::connections::{Limit, serve};
use crate::Sdk;

/// The two together stay under the 1,024 open files that a process may be held to.
const SDK_LIMIT: Limit = Limit { connections: 512, has_streams: true };
const PROBE_LIMIT: Limit = Limit { connections: 128, has_streams: false };
const MAX_REQUEST_BYTES: usize = 2 * 1024 * 1024;

/// The SDK's open ports. Each speaks every protocol.
pub struct Ports {
    listeners: Vec<TcpListener>,
    grpc: u16,
    http: u16,
}

impl Ports {
    /// `host` is an IP address, a name, or empty for every interface. Port 0 picks a free one.
    pub async fn bind(host: &str, grpc: u16, http: u16) -> io::Result<Self> {
        let mut listeners = Vec::new();
        let shared = grpc == http && grpc != 0;
        let grpc = listen(host, grpc, &mut listeners).await?;
        let http = if shared { grpc } else { listen(host, http, &mut listeners).await? };
        Ok(Self { listeners, grpc, http })
    }

    pub fn grpc(&self) -> u16 {
        self.grpc
    }

    pub fn http(&self) -> u16 {
        self.http
    }

    pub async fn serve(self, sdk: Sdk, stop: CancellationToken) {
        serve(self.listeners, grpc::routes(&sdk).merge(rest::routes(sdk)), SDK_LIMIT, stop).await;
    }
}

/// The port that the kubelet probes.
pub(crate) struct Probes(Vec<TcpListener>);

impl Probes {
    pub async fn bind(host: &str, port: u16) -> io::Result<Self> {
        let mut listeners = Vec::new();
        listen(host, port, &mut listeners).await?;
        Ok(Self(listeners))
    }

    /// The sidecar is alive before it has read its GameServer, so that a store that is away gets no Pod restarted.
    pub async fn serve(self, sdk: tokio::sync::watch::Receiver<Option<Sdk>>, stop: CancellationToken) {
        let game = |State(sdk): State<tokio::sync::watch::Receiver<Option<Sdk>>>| async move {
            match sdk.borrow().as_ref().is_none_or(Sdk::probe) {
                true => (StatusCode::OK, "ok"),
                false => (StatusCode::INTERNAL_SERVER_ERROR, "the game has stopped sending health pings"),
            }
        };
        let routes = Router::new().route("/healthz", get(|| async { "ok" })).route("/gshealthz", get(game));
        serve(self.0, routes.with_state(sdk), PROBE_LIMIT, stop).await;
    }
}

/// Listens on each address of `host` that this machine has, and returns the port.
async fn listen(host: &str, port: u16, listeners: &mut Vec<TcpListener>) -> io::Result<u16> {
    let name = |error: io::Error| io::Error::new(error.kind(), format!("cannot listen on {host}:{port}: {error}"));
    let addresses: Vec<IpAddr> = match host {
        "" => vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        "localhost" => vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
        _ => match host.trim_matches(['[', ']']).parse() {
            Ok(address) => vec![address],
            Err(_) => tokio::net::lookup_host((host, port)).await.map_err(name)?.map(|found| found.ip()).collect(),
        },
    };
    let mut bound = Err(io::ErrorKind::AddrNotAvailable.into());
    for address in addresses {
        match TcpListener::bind(SocketAddr::new(address, *bound.as_ref().unwrap_or(&port))).await {
            Ok(listener) => {
                bound = Ok(listener.local_addr()?.port());
                listeners.push(listener);
            }
            Err(_) if bound.is_ok() => {}
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => return Err(name(error)),
            Err(error) => bound = Err(error),
        }
    }
    bound.map_err(name)
}
