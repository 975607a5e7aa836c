//! Decides whether a certificate is trusted. rustls decides for ordinary chains. Two more kinds, which Go accepts
//! and Agones's users therefore have, are decided here: a self-signed certificate that is itself in the trusted
//! set, and a version 1 certificate signed directly by a trusted authority.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use x509_parser::prelude::{ASN1Time, X509Certificate, X509Version};

use super::trust::Roots;
use super::{PROVIDER, Trust};

#[derive(Clone, Copy)]
pub(super) enum Role {
    Client,
    Server,
}

pub(super) fn parse<'a>(der: &'a CertificateDer<'_>) -> Result<X509Certificate<'a>, Error> {
    Ok(x509_parser::parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?.1)
}

fn check_dates(certificate: &X509Certificate, now: UnixTime) -> Result<(), Error> {
    let at = |time: ASN1Time| time.timestamp().max(0).unsigned_abs();
    match certificate.validity() {
        validity if now.as_secs() < at(validity.not_before) => Err(CertificateError::NotValidYet.into()),
        validity if now.as_secs() > at(validity.not_after) => Err(CertificateError::Expired.into()),
        _ => Ok(()),
    }
}

/// The trusted certificates that may sign others now.
fn authorities(roots: &Roots, now: UnixTime) -> impl Iterator<Item = (&CertificateDer<'static>, X509Certificate<'_>)> {
    let parsed = roots.values().flatten().filter_map(|der| Some((der, parse(der).ok()?)));
    parsed
        .filter(move |(_, root)| (root.is_ca() || root.version() == X509Version::V1) && check_dates(root, now).is_ok())
}

fn signed_by(leaf: &X509Certificate, root: &X509Certificate) -> bool {
    let algorithms = PROVIDER.signature_verification_algorithms.all;
    leaf.issuer().as_raw() == root.subject().as_raw()
        && algorithms
            .iter()
            .any(|algorithm| signs(*algorithm, root, leaf.tbs_certificate.as_ref(), &leaf.signature_value.data))
}

fn signs(
    algorithm: &dyn SignatureVerificationAlgorithm,
    signer: &X509Certificate,
    message: &[u8],
    signature: &[u8],
) -> bool {
    // A key of another kind does not parse as the algorithm's, so it fails here too.
    algorithm.verify_signature(&signer.public_key().subject_public_key.data, message, signature).is_ok()
}

pub(super) fn check_chain(
    roots: &Roots,
    role: Role,
    der: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    now: UnixTime,
) -> Result<(), Error> {
    let leaf = parse(der)?;
    check_dates(&leaf, now)?;
    if roots.values().flatten().any(|root| root == der) {
        let usage = leaf.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
        let allowed = usage.is_none_or(|usage| match role {
            Role::Client => usage.value.any || usage.value.client_auth,
            Role::Server => usage.value.any || usage.value.server_auth,
        });
        return if allowed { Ok(()) } else { Err(CertificateError::InvalidPurpose.into()) };
    }
    let unknown = Error::from(CertificateError::UnknownIssuer);
    if leaf.version() == X509Version::V1 {
        return authorities(roots, now).any(|(_, root)| signed_by(&leaf, &root)).then_some(()).ok_or(unknown);
    }
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(authorities(roots, now).map(|(der, _)| der.clone()));
    match role {
        Role::Client => {
            let verifier = WebPkiClientVerifier::builder_with_provider(store.into(), PROVIDER.clone());
            verifier.build().map_err(|_| unknown)?.verify_client_cert(der, intermediates, now).map(drop)
        }
        Role::Server => {
            let algorithms = PROVIDER.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&der.try_into()?, &store, intermediates, now, algorithms)
        }
    }
}

type Signed = Result<HandshakeSignatureValid, Error>;

fn check_tls12_signature(message: &[u8], der: &CertificateDer<'_>, signed: &DigitallySignedStruct) -> Signed {
    let supported = &PROVIDER.signature_verification_algorithms;
    let signer = parse(der)?;
    if signer.version() != X509Version::V1 {
        return rustls::crypto::verify_tls12_signature(message, der, signed, supported);
    }
    let schemes = supported.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
    let mut algorithms = schemes.flat_map(|(_, algorithms)| *algorithms);
    let good = algorithms.any(|algorithm| signs(*algorithm, &signer, message, signed.signature()));
    good.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
}

fn check_tls13_signature(message: &[u8], der: &CertificateDer<'_>, signed: &DigitallySignedStruct) -> Signed {
    let key = parse(der)?.tbs_certificate.subject_pki.raw.into();
    rustls::crypto::verify_tls13_signature_with_raw_key(
        message,
        &key,
        signed,
        &PROVIDER.signature_verification_algorithms,
    )
}

#[derive(Clone, Debug)]
pub(super) struct Verifier {
    pub trust: Trust,
    /// Whether a server's certificate must name the server. A client's names are never checked.
    pub checks_name: bool,
}

/// rustls asks the same of both verifiers, through two traits.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            by: &DigitallySignedStruct,
        ) -> Signed {
            check_tls12_signature(message, der, by)
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            der: &CertificateDer<'_>,
            by: &DigitallySignedStruct,
        ) -> Signed {
            check_tls13_signature(message, der, by)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ClientCertVerifier for Verifier {
    /// With no hints a client sends the certificate that it has, and a stranger learns nothing of our authorities.
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        check_chain(&self.trust.roots(), Role::Client, leaf, intermediates, now)?;
        Ok(ClientCertVerified::assertion())
    }

    signature_checks!();
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        check_chain(&self.trust.roots(), Role::Server, leaf, intermediates, now)?;
        if self.checks_name {
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    signature_checks!();
}
