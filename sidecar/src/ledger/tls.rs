//! Connects to the ledger. It is known by its certificate's fingerprint, which the GameServer's annotation gives.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use lanista_api::ledger::fingerprint;
use ring::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::{Connection, Dial};

pub struct Tls;

impl Dial for Tls {
    fn dial(&self, address: &str, ledger: &str) -> BoxFuture<'static, std::io::Result<Box<dyn Connection>>> {
        #[allow(deprecated, reason = "kube uses ring too, and one provider is enough")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let (address, pin) = (address.to_owned(), Pin { ledger: ledger.into(), provider: provider.clone() });
        async move {
            let config =
                ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&rustls::version::TLS13]);
            let config =
                config.map_err(std::io::Error::other)?.dangerous().with_custom_certificate_verifier(Arc::new(pin));
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            let name = ServerName::from(stream.peer_addr()?.ip());
            let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
            Ok(Box::new(connector.connect(name, stream).await?) as Box<dyn Connection>)
        }
        .boxed()
    }
}

#[derive(Debug)]
struct Pin {
    ledger: String,
    provider: Arc<CryptoProvider>,
}

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_it = fingerprint(digest(&SHA256, certificate).as_ref()) == self.ledger;
        is_it.then(ServerCertVerified::assertion).ok_or(CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls12_signature(message, der, signed, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature(message, der, signed, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
