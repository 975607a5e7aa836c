//! Certificates for tests and benchmarks, written where an allocator's flags can name them.

use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// The paths of a certificate and its key.
#[derive(Clone)]
pub struct Pair {
    pub crt: PathBuf,
    pub key: PathBuf,
}

impl Pair {
    /// `tls.crt` and `tls.key` in a folder, which is created.
    pub fn in_folder(folder: &Path) -> Self {
        std::fs::create_dir_all(folder).unwrap();
        Self { crt: folder.join("tls.crt"), key: folder.join("tls.key") }
    }
}

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// Writes its certificate to `path`.
    pub fn new(path: &Path) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, path.file_name().unwrap().to_string_lossy());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer =
            CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
                .unwrap();
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, issuer.pem()).unwrap();
        Self(issuer)
    }

    /// Writes a pair for loopback to `folder`.
    pub fn issue(&self, folder: &Path, adjust: impl FnOnce(&mut CertificateParams)) -> Pair {
        let names = ["127.0.0.1", "localhost", "lanista-aggregated.default.svc"];
        let mut params = CertificateParams::new(names.map(String::from)).unwrap();
        adjust(&mut params);
        let (key, pair) = (KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap(), Pair::in_folder(folder));
        std::fs::write(&pair.crt, params.signed_by(&key, &self.0).unwrap().pem()).unwrap();
        std::fs::write(&pair.key, key.serialize_pem()).unwrap();
        pair
    }
}

/// What an install has: a server's pair, a client's and the peers', each from an authority of its own.
pub struct Pki {
    pub folder: PathBuf,
    pub server_ca: PathBuf,
    pub client: Pair,
    pub clients: Authority,
}

impl Pki {
    pub fn new(folder: &Path) -> Self {
        let server_ca = folder.join("server-ca.crt");
        Authority::new(&server_ca).issue(&folder.join("tls"), |_| {});
        Authority::new(&folder.join("peer/ca.crt"))
            .issue(&folder.join("peer"), |params| params.subject_alt_names.clear());
        let clients = Authority::new(&folder.join("client-ca/clients.crt"));
        Self { folder: folder.to_owned(), server_ca, client: clients.issue(&folder.join("client"), |_| {}), clients }
    }

    pub fn allocator_flags(&self) -> Vec<String> {
        let flags = [("tls-dir", "tls"), ("client-ca-dir", "client-ca"), ("peer-tls-dir", "peer")];
        flags.map(|(flag, name)| format!("--{flag}={}", self.folder.join(name).display())).into()
    }
}
