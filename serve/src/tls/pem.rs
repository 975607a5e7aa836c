//! PEM text as people save it.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::{Error, read_file};

/// PEM text, and where it came from.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Pem {
    origin: String,
    text: Vec<u8>,
}

impl Pem {
    pub fn new(origin: impl Into<String>, text: &[u8]) -> Self {
        // Editors add a byte order mark, and YAML leaves indentation.
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let lines: Vec<_> = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect();
        Self { origin: origin.into(), text: lines.join(&b'\n') }
    }

    pub fn read(path: &Path) -> Result<Self, Error> {
        Ok(Self::new(path.display().to_string(), &read_file(path)?))
    }

    /// Whether no certificate so much as begins in it, as opposed to one that is damaged or half written.
    pub fn is_blank(&self) -> bool {
        !self.text.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"-----BEGIN CERTIFICATE"))
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    pub fn fault(&self, fault: impl ToString) -> Error {
        Error::Certificate { origin: self.origin.clone(), fault: fault.to_string() }
    }

    /// At least one.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Error> {
        let all: Vec<_> = CertificateDer::pem_slice_iter(&self.text)
            .collect::<Result<_, _>>()
            .map_err(|_| self.fault("is not valid PEM"))?;
        if all.iter().any(|der| x509_parser::parse_x509_certificate(der).is_err()) {
            return Err(self.fault("holds a malformed certificate"));
        }
        if all.is_empty() { Err(self.fault("holds no PEM certificate")) } else { Ok(all) }
    }
}
