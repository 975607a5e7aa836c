//! A certificate and its key.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::SignatureScheme;
use rustls::client::ResolvesClientCert;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

use super::PROVIDER;
use super::pem::Pem;
use crate::{Error, Reloading};

/// What a server or a client shows of itself.
#[derive(Clone, Debug)]
pub struct Identity(Arc<Reloading<CertifiedKey>>);

impl Identity {
    /// Follows two PEM files. While they are unreadable or do not match, the last good pair is used.
    pub fn files(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Result<Self, Error> {
        let (certificate, key) = (certificate.into(), key.into());
        let path = certificate.clone();
        let read = move || Ok((Pem::read(&certificate)?, Pem::read(&key)?));
        Ok(Self(Arc::new(Reloading::files(&path, read, |(certificate, key), _| parse(certificate, key))?)))
    }

    /// Follows `tls.crt` and `tls.key`, as a Kubernetes TLS Secret mounts them.
    pub fn in_folder(folder: &Path) -> Result<Self, Error> {
        Self::files(folder.join("tls.crt"), folder.join("tls.key"))
    }

    pub fn pem(certificate: &[u8], key: &[u8]) -> Result<Self, Error> {
        let pair = parse(&Pem::new("the certificate", certificate), &Pem::new("the key", key))?;
        Ok(Self(Arc::new(Reloading::fixed(pair))))
    }
}

fn parse(certificate: &Pem, key: &Pem) -> Result<CertifiedKey, Error> {
    let chain = certificate.certificates()?;
    let der =
        PrivateKeyDer::from_pem_slice(key.text()).map_err(|_| key.fault("holds no unencrypted PEM private key"))?;
    let signer = PROVIDER.key_provider.load_private_key(der).map_err(|_| {
        key.fault("is not a supported key: RSA of 2,048 to 4,096 bits, ECDSA on P-256 or P-384, or Ed25519")
    })?;
    // rustls's own comparison refuses the version 1 certificates that `openssl x509 -req` makes.
    let matches = x509_parser::parse_x509_certificate(&chain[0])
        .is_ok_and(|(_, leaf)| signer.public_key().is_none_or(|public| *public == *leaf.public_key().raw));
    if matches { Ok(CertifiedKey::new(chain, signer)) } else { Err(key.fault("is not the certificate's key")) }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.get())
    }
}

impl ResolvesClientCert for Identity {
    fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        Some(self.0.get())
    }

    fn has_certs(&self) -> bool {
        true
    }
}
