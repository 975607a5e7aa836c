//! Accepts connections up to a limit, and at the limit closes the one of least use, so that a new caller is heard.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::TryFutureExt;
use futures::stream::{self, StreamExt};
use hyper::body::{Frame, SizeHint};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::Instant;
use tokio_stream::wrappers::TcpListenerStream;
use tokio_util::sync::CancellationToken;

/// How long replies that are on their way get after a stop.
const LAST_REPLIES: Duration = Duration::from_millis(250);
/// So many of the newest connections may simply not have had time to send a request.
const NEWCOMERS: usize = 32;

pub struct Limit {
    pub connections: usize,
    /// Whether a request that is being served keeps its connection, as a game's watch or health stream must.
    pub has_streams: bool,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    serving: usize,
    last_request: Option<Instant>,
}

/// One request, until the end of its response.
struct Serving(Arc<Mutex<Activity>>);

impl Serving {
    fn begin(activity: Arc<Mutex<Activity>>) -> Self {
        let mut now = activity.lock();
        *now = Activity { serving: now.serving + 1, last_request: Some(Instant::now()) };
        drop(now);
        Self(activity)
    }
}

struct Answer {
    body: Body,
    _serving: Serving,
}

impl HttpBody for Answer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.0.lock().serving -= 1;
    }
}

/// The place of the connection to close, among those that are open, oldest first.
fn least_used(open: &[Activity], limit: &Limit) -> Option<usize> {
    let settled = open[..open.len().saturating_sub(NEWCOMERS)].iter().enumerate();
    let spare = settled.filter(|(_, activity)| activity.serving == 0 || !limit.has_streams);
    spare.min_by_key(|(_, activity)| activity.last_request).map(|(place, _)| place)
}

pub async fn serve(listeners: Vec<TcpListener>, routes: Router, limit: Limit, stop: CancellationToken) {
    let mut incoming = stream::select_all(listeners.into_iter().map(TcpListenerStream::new));
    let (mut tasks, mut open) = (JoinSet::new(), Vec::<(AbortHandle, Arc<Mutex<Activity>>)>::new());
    while let Some(Some(accepted)) = stop.run_until_cancelled(incoming.next()).await {
        while tasks.try_join_next().is_some() {}
        open.retain(|(task, _)| !task.is_finished());
        let socket = match accepted {
            Ok(socket) => socket,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        if open.len() >= limit.connections {
            let activities: Vec<_> = open.iter().map(|(_, activity)| *activity.lock()).collect();
            let Some(place) = least_used(&activities, &limit) else {
                tracing::warn!("closed a connection: {} are in use already", limit.connections);
                continue;
            };
            open.remove(place).0.abort();
            // Lets that one close, and the newcomers be read before they are old enough to be closed.
            tokio::task::yield_now().await;
        }
        let activity = Arc::new(Mutex::default());
        open.push((tasks.spawn(speak(socket, routes.clone(), activity.clone(), stop.clone())), activity));
    }
    drop(incoming);
    while tasks.join_next().await.is_some() {}
}

async fn speak(socket: TcpStream, routes: Router, activity: Arc<Mutex<Activity>>, stop: CancellationToken) {
    _ = socket.set_nodelay(true);
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(move |request: http::Request<hyper::body::Incoming>| {
        let serving = Serving::begin(activity.clone());
        routes.call(request).map_ok(|response| response.map(|body| Answer { body, _serving: serving }))
    });
    let builder = auto::Builder::new(TokioExecutor::new());
    let mut connection = std::pin::pin!(builder.serve_connection_with_upgrades(TokioIo::new(socket), service));
    if stop.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = tokio::time::timeout(LAST_REPLIES, connection).await;
    }
}
