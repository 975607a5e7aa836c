//! The certificates that one side accepts as, or as vouching for, the other.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::pki_types::CertificateDer;

use super::pem::Pem;
use crate::{Error, Reloading};

/// By the file that they came from.
pub(super) type Roots = BTreeMap<String, Vec<CertificateDer<'static>>>;

/// Authorities, and self-signed certificates. Clones share one set.
#[derive(Clone, Debug)]
pub struct Trust(Option<Arc<Reloading<Roots>>>);

impl Trust {
    /// The operating system's roots, loaded on first use.
    pub fn system() -> Self {
        Self(None)
    }

    /// Nobody, until [`Trust::replace`].
    pub fn nobody() -> Self {
        Self(Some(Arc::new(Reloading::fixed(Roots::new()))))
    }

    pub fn pem(text: &[u8]) -> Result<Self, Error> {
        let trust = Self::nobody();
        trust.replace(text)?;
        Ok(trust)
    }

    /// Follows a PEM file, or the `*.crt` and `*.pem` files of a folder. A file that is damaged or cannot be read
    /// keeps its last good certificates. One that is emptied or removed takes them along.
    pub fn files(path: impl Into<PathBuf>) -> Result<Self, Error> {
        let path = path.into();
        let origin = path.display().to_string();
        std::fs::metadata(&path).map_err(|cause| Error::Read { path: path.clone(), cause })?;
        let followed = path.clone();
        let roots = Reloading::files(&path, move || read(&followed), |files, before| parse(files, before))?;
        if roots.get().is_empty() {
            return Err(Error::Certificate { origin, fault: "holds no *.crt or *.pem file".into() });
        }
        Ok(Self(Some(Arc::new(roots))))
    }

    /// Trusts these certificates from now on, in place of those so far. The system's roots cannot be replaced.
    pub fn replace(&self, text: &[u8]) -> Result<(), Error> {
        let roots = parse(&[File::Read(Pem::new("the CA bundle", text))], None)?;
        self.0.iter().for_each(|shared| shared.set(roots.clone()));
        Ok(())
    }

    /// The name of each file that vouches for anyone, less its ending.
    pub fn names(&self) -> Vec<String> {
        self.roots().keys().map(|origin| name_of(origin)).collect()
    }

    pub(super) fn roots(&self) -> Arc<Roots> {
        static SYSTEM: LazyLock<Arc<Roots>> =
            LazyLock::new(|| Arc::new([(String::new(), rustls_native_certs::load_native_certs().certs)].into()));
        self.0.as_ref().map_or_else(|| SYSTEM.clone(), |roots| roots.get())
    }
}

pub(super) fn name_of(origin: &str) -> String {
    Path::new(origin).file_stem().unwrap_or_default().to_string_lossy().into()
}

#[derive(PartialEq)]
enum File {
    Read(Pem),
    Unreadable { origin: String, fault: String },
}

impl File {
    /// `None` if it is gone.
    fn read(path: &Path) -> Option<Self> {
        let fault = match Pem::read(path) {
            Ok(pem) => return Some(Self::Read(pem)),
            Err(Error::Read { cause, .. }) if cause.kind() == ErrorKind::NotFound => return None,
            Err(Error::Read { cause, .. }) => format!("cannot be read: {cause}"),
            Err(other) => other.to_string(),
        };
        Some(Self::Unreadable { origin: path.display().to_string(), fault })
    }
}

fn read(path: &Path) -> Result<Vec<File>, Error> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(File::read(path)));
    }
    let mut paths = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>, _>>())
        .map_err(|cause| Error::Read { path: path.to_owned(), cause })?;
    paths.retain(|path| path.extension().is_some_and(|end| end == "crt" || end == "pem") && path.is_file());
    paths.sort();
    Ok(paths.iter().filter_map(|path| File::read(path)).collect())
}

/// One damaged file among good ones shuts out neither its own users, if it was good before, nor the others'.
fn parse(files: &[File], before: Option<&Roots>) -> Result<Roots, Error> {
    let mut roots = Roots::new();
    let mut faults = Vec::new();
    for file in files {
        let (origin, found, is_withdrawn) = match file {
            File::Read(pem) => (pem.origin(), pem.certificates(), pem.is_blank()),
            File::Unreadable { origin, fault } => {
                (origin.as_str(), Err(Error::Certificate { origin: origin.clone(), fault: fault.clone() }), false)
            }
        };
        let last_good = || before.filter(|_| !is_withdrawn)?.get(origin).cloned();
        if let Some(certificates) = found.map_err(|fault| faults.push(fault)).ok().or_else(last_good) {
            roots.insert(origin.to_owned(), certificates);
        }
    }
    if roots.is_empty() && before.is_none() && !faults.is_empty() {
        return Err(faults.swap_remove(0));
    }
    for fault in faults {
        tracing::warn!(error = ?fault.to_string(), "passing over a bad certificate file");
    }
    Ok(roots)
}
