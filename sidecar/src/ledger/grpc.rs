//! Connects to the ledger. It is known by its certificate's fingerprint, which the GameServer's annotation gives.

use std::sync::Arc;

use futures::future::{FutureExt, ready};
use futures::stream::{BoxStream, StreamExt};
use lanista_api::ledger::fingerprint;
use lanista_api::ledger::proto::ledger_client::LedgerClient;
use lanista_api::ledger::proto::{HELLO, Hello, MAX_MESSAGE_BYTES, Record, Update};
use prost::Message;
use ring::digest::{SHA256, digest};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use tonic::Status;
use tonic::metadata::MetadataValue;
use tonic::transport::{ClientTlsConfig, Endpoint};

use super::Dial;

pub struct Grpc;

#[tonic::async_trait]
impl Dial for Grpc {
    async fn attach(
        &self,
        (address, ledger): (&str, &str),
        hello: Hello,
        records: BoxStream<'static, Record>,
    ) -> Result<BoxStream<'static, Update>, Status> {
        let pin = Arc::new(Pin { ledger: ledger.into(), provider: lanista_store::crypto_provider() });
        let connect = async {
            let tls = ClientTlsConfig::new().domain_name("lanista-ledger");
            Endpoint::from_shared(format!("https://{address}"))?.tls_config_with_verifier(tls, pin)?.connect().await
        };
        let channel = connect.await.map_err(|error| Status::from_error(error.into()))?;
        let mut call = tonic::Request::new(records);
        call.metadata_mut().insert_bin(HELLO, MetadataValue::from_bytes(&hello.encode_to_vec()));
        let mut client = LedgerClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let updates = client.attach(call).boxed().await?;
        Ok(updates.into_inner().scan((), |(), update| ready(update.ok())).boxed())
    }
}

#[derive(Debug)]
struct Pin {
    ledger: String,
    provider: CryptoProvider,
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
