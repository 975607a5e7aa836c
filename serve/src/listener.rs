//! Accepts connections, makes room for new ones when full, and drains.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use axum::Router;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::TcpListener;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::connection::{self, Site};
use crate::exchange::Activity;
use crate::{Error, Limits, ServerTls, socket};

/// A process has several listeners, and needs descriptors for its own calls too.
const SHARE_OF_DESCRIPTORS: u64 = 6;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(20);

/// Serves a router over HTTP/1.1 and HTTP/2, with or without TLS.
pub struct Listener {
    socket: TcpListener,
    address: SocketAddr,
    tls: Option<ServerTls>,
    limits: Limits,
}

impl Listener {
    /// Port 0 picks a free one. Also raises the process's limit on open files as far as it may.
    pub fn bind(address: SocketAddr) -> Result<Self, Error> {
        let listen = || {
            let socket = socket::tcp(address)?;
            Ok(Self { address: socket.local_addr()?, socket, tls: None, limits: Limits::default() })
        };
        if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            // A refusal only leaves the lower limit, which `serve` keeps within.
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        }
        listen().map_err(|cause| Error::Bind { address, cause })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn tls(self, tls: impl Into<Option<ServerTls>>) -> Self {
        Self { tls: tls.into(), ..self }
    }

    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Serves until `stop`, then drains. Dropping the future closes every connection at once.
    /// Each request carries a [`crate::Caller`] extension, and its handler is dropped if its caller hangs up.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let Self { socket, address, tls, limits } = self;
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let most = limits.connections.min(usize::try_from(descriptors / SHARE_OF_DESCRIPTORS).unwrap_or(usize::MAX));
        let held = Arc::new(AtomicUsize::new(0));
        // Handlers are turned into services here, once, and not for each request.
        let (router, handshakes) = (router.with_state(()), tokio::sync::Semaphore::new(limits.handshakes));
        let site = Arc::new(Site { router, tls, limits, handshakes, stop: stop.clone() });
        let mut tasks = JoinSet::new();
        let mut open = Open::default();
        loop {
            let accepted = tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = tasks.join_next_with_id() => {
                    open.0.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                    continue;
                }
                // Connections that were told to make room still hold their descriptors until they end.
                accepted = socket.accept(), if tasks.len() <= most => accepted,
            };
            match accepted {
                Ok((stream, from)) if open.0.len() < most || open.make_room() => {
                    let activity = Arc::new(Activity::new(held.clone(), &site.limits));
                    let task = tasks.spawn(connection::serve(site.clone(), stream, from, activity.clone()));
                    open.0.insert(task.id(), (activity, task));
                }
                Ok((_, from)) => tracing::debug!(%address, %from, "refused a connection: all are being served"),
                Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%address, %error, "cannot accept a connection");
                    open.make_room();
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
        drop(socket);
        while tasks.join_next().await.is_some() {}
    }
}

#[derive(Default)]
struct Open(BTreeMap<Id, (Arc<Activity>, AbortHandle)>);

impl Open {
    /// Closes the sixteenth of the connections that is of least use, so that the scan is rare.
    fn make_room(&mut self) -> bool {
        let now = Instant::now();
        let mut spare: Vec<_> =
            self.0.iter().filter_map(|(id, (activity, _))| Some((activity.worth(now)?, *id))).collect();
        spare.sort_unstable();
        spare.truncate(self.0.len().div_ceil(16));
        for (_, task) in spare.iter().filter_map(|(_, id)| self.0.remove(id)) {
            task.abort();
        }
        !spare.is_empty()
    }
}

#[cfg(test)]
mod tests;
