//! One connection, from its handshake to its close.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tower::Service;

use crate::exchange::{Activity, Exchange};
use crate::tls::Admission;
use crate::{ClientCertificate, Limits, ServerTls};

const HEADER_BYTES: u32 = 64 * 1024;
const CONNECTION_WINDOW: u32 = 4 << 20;
const REVIEW_EVERY: Duration = Duration::from_secs(5);

/// Who sent a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caller {
    pub address: SocketAddr,
    /// `None` without mutual TLS.
    pub certificate: Option<Arc<ClientCertificate>>,
}

/// What a listener's connections share.
pub(crate) struct Site {
    pub router: Router,
    pub tls: Option<ServerTls>,
    pub limits: Limits,
    pub handshakes: Semaphore,
    pub stop: CancellationToken,
}

pub(crate) async fn serve(site: Arc<Site>, stream: TcpStream, from: SocketAddr, activity: Arc<Activity>) {
    // It fails only on a socket that is already closed, which the first read then reports.
    let _ = stream.set_nodelay(true);
    let Some(tls) = &site.tls else {
        return Box::pin(speak(&site, stream, from, None, activity)).await;
    };
    let handshake = timeout(site.limits.first_request, async {
        let _turn = site.handshakes.acquire().await;
        Box::pin(tls.accept(stream)).await
    });
    match site.stop.run_until_cancelled(handshake).await {
        Some(Ok(Ok((stream, admission)))) => Box::pin(speak(&site, stream, from, admission, activity)).await,
        Some(Ok(Err(error))) => tls.report(from, &error),
        Some(Err(_)) | None => {}
    }
}

async fn speak(
    site: &Arc<Site>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    address: SocketAddr,
    mut admission: Option<Admission>,
    activity: Arc<Activity>,
) {
    let caller = Caller { address, certificate: admission.as_ref().map(|admitted| admitted.certificate.clone()) };
    let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
        request.extensions_mut().insert(caller.clone());
        let exchange = Exchange::begin(activity.clone());
        let response = site.router.clone().call(request.map(|body| exchange.receive(body)));
        async move {
            let response = response.await?;
            exchange.discard_unread().await;
            Ok::<_, Infallible>(response.map(|body| exchange.answer(body)))
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    // hyper's own limit on reading headers would also close idle connections, under a client's next request.
    builder.http1().header_read_timeout(None).max_buf_size(HEADER_BYTES as usize);
    builder
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(site.limits.ping)
        .keep_alive_timeout(site.limits.pong)
        .max_concurrent_streams(site.limits.streams)
        // A client whose deadline passes cancels all its calls at once, which is no abuse.
        .max_pending_accept_reset_streams(site.limits.streams as usize)
        .max_header_list_size(HEADER_BYTES)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));

    let lapsed = async {
        loop {
            sleep(REVIEW_EVERY.min(site.limits.first_request)).await;
            if activity.has_lapsed(Instant::now(), &site.limits)
                || admission.as_mut().is_some_and(Admission::has_lapsed)
            {
                break;
            }
        }
    };
    // A token of its own keeps busy connections from contending for the listener's.
    let stop = site.stop.child_token();
    tokio::select! {
        biased;
        _ = &mut connection => return,
        () = stop.cancelled() => {}
        () = lapsed => {}
    }
    connection.as_mut().graceful_shutdown();
    let _ = timeout(site.limits.drain, connection).await;
}
