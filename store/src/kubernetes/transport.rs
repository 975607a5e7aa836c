//! HTTP/1.1 to the API server: kube's credentials on a connection pool of our own, which never repeats a request
//! that has left.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use rustls::NamedGroup;
use rustls::crypto::CryptoProvider;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// Under the API server's 90 s, so that it never closes a connection just as we use it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(80);
const KEEPALIVE: Duration = Duration::from_secs(5);
const READ_BUFFER_BYTES: usize = 64 * 1024;

pub(super) type Transport = BoxCloneSyncService<Request<Payload>, Response<Incoming>, BoxError>;

/// ring's, with X25519 offered first. By default that is P-384, which makes a handshake cost the server several times as
/// much, and every sidecar makes its own.
pub fn crypto_provider() -> CryptoProvider {
    #[allow(deprecated, reason = "kube uses ring too, and one provider is enough")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.kx_groups.sort_by_key(|group| group.name() != NamedGroup::X25519);
    provider
}

pub(super) fn connect(config: &kube::Config) -> Result<Transport, kube::Error> {
    // kube takes no provider but the process's.
    _ = crypto_provider().install_default();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(Duration::from_secs(1)));
    tcp.set_keepalive_retries(Some(4));
    let pool = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http1_max_buf_size(READ_BUFFER_BYTES)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(BoxCloneSyncService::new(service))
}

/// A request body that either the connection takes or its sender withdraws, never both.
/// A write whose body was withdrawn cannot land.
#[derive(Clone)]
pub(super) struct Payload {
    bytes: Bytes,
    claimed: Arc<AtomicBool>,
}

impl Payload {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, claimed: Arc::default() }
    }

    /// Whether this is the first claim, among all clones.
    pub fn claim(&self) -> bool {
        !self.claimed.swap(true, SeqCst)
    }
}

impl Body for Payload {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready(match std::mem::take(&mut self.bytes) {
            bytes if bytes.is_empty() => None,
            bytes if self.claim() => Some(Ok(Frame::data(bytes))),
            _ => Some(Err("the request was withdrawn")),
        })
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.len() as u64)
    }
}

/// An error with its causes, since the outer ones of hyper and kube say little.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_first_key_exchange_on_offer_is_the_cheap_one() {
        let mut config = kube::Config::new(http::Uri::from_static("https://127.0.0.1:1"));
        config.root_cert = Some(Vec::new());
        connect(&config).unwrap();
        let offered = &config.rustls_client_config().unwrap().crypto_provider().kx_groups.clone();
        assert_eq!((offered[0].name(), offered.len()), (NamedGroup::X25519, 3));
    }
}
