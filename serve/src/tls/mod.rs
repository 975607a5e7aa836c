//! TLS and mutual TLS, with certificates that follow their files.

mod admission;
mod identity;
mod pem;
mod trust;
mod verify;

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub(crate) use admission::Admission;
pub use admission::ClientCertificate;
pub use identity::Identity;
pub use trust::Trust;
use verify::Verifier;

use crate::Error;

#[allow(deprecated, reason = "kube uses ring too, and one provider is enough")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));

const REPORT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct ServerTls {
    acceptor: TlsAcceptor,
    clients: Option<Trust>,
    reported: Arc<Mutex<Option<Instant>>>,
}

impl ServerTls {
    /// With `clients`, a caller needs a certificate that they vouch for, and its connection is closed once it
    /// no longer has one.
    pub fn new(identity: Identity, clients: Option<Trust>) -> Result<Self, Error> {
        let builder = ServerConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
        let builder = match clients.clone() {
            Some(trust) => builder.with_client_cert_verifier(Arc::new(Verifier { trust, checks_name: false })),
            None => builder.with_no_client_auth(),
        };
        let mut config = builder.with_cert_resolver(Arc::new(identity));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        // A resumed session would skip the check of a certificate whose authority has since been removed.
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Self { acceptor: Arc::new(config).into(), clients, reported: Arc::default() })
    }

    pub(crate) async fn accept(&self, stream: TcpStream) -> io::Result<(TlsStream<TcpStream>, Option<Admission>)> {
        let stream = self.acceptor.accept(stream).await?;
        let chain = stream.get_ref().1.peer_certificates();
        let admission = self.clients.clone().zip(chain).map(|(trust, chain)| Admission::new(trust, chain));
        Ok((stream, admission))
    }

    /// Logs a refused handshake, once a second at most. A health check that only connects is not one.
    pub(crate) fn report(&self, from: SocketAddr, error: &io::Error) {
        let mut reported = self.reported.lock();
        if error.kind() == io::ErrorKind::InvalidData && reported.is_none_or(|at| at.elapsed() >= REPORT_EVERY) {
            *reported = Some(Instant::now());
            tracing::warn!(%from, error = ?error.to_string(), "refused a TLS handshake");
        }
    }
}

#[derive(Clone, Debug)]
pub struct ClientTls {
    verifier: Verifier,
    identity: Option<Identity>,
    name: Option<ServerName<'static>>,
}

impl ClientTls {
    pub fn new(servers: Trust, identity: Option<Identity>) -> Self {
        Self { verifier: Verifier { trust: servers, checks_name: true }, identity, name: None }
    }

    /// Expects this name in the server's certificate, in place of the URL's host.
    pub fn server_name(self, name: &str) -> Result<Self, Error> {
        let fault = |_| Error::Certificate { origin: format!("{name:?}"), fault: "is not a host name".into() };
        Ok(Self { name: Some(ServerName::try_from(name.to_owned()).map_err(fault)?), ..self })
    }

    /// Accepts a trusted certificate whatever names it holds: for an authority that signs for one service alone.
    pub fn any_name(mut self) -> Self {
        self.verifier.checks_name = false;
        self
    }

    pub(crate) fn expected_name(&self) -> Option<ServerName<'static>> {
        self.name.clone()
    }

    pub(crate) fn config(&self) -> Result<ClientConfig, Error> {
        let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier.clone()));
        let mut config = match self.identity.clone() {
            Some(identity) => builder.with_client_cert_resolver(Arc::new(identity)),
            None => builder.with_no_client_auth(),
        };
        config.resumption = rustls::client::Resumption::disabled();
        Ok(config)
    }
}
