//! The keys and certificates of one local cluster.

use std::net::SocketAddr;
use std::path::PathBuf;

use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use super::{Error, Scratch};

pub(super) struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    /// Writes `<name>.crt`.
    pub fn new(folder: &Scratch, name: &str) -> Result<Self, Error> {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?);
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        folder.write(&format!("{name}.crt"), params.self_signed(&key)?.pem())?;
        Ok(Self(Issuer::new(params, key)))
    }

    /// Writes `<file>.crt` and `<file>.key`, good for a client called `name` and for a server on loopback.
    pub fn issue(&self, folder: &Scratch, file: &str, name: &str) -> Result<(PathBuf, PathBuf), Error> {
        let mut params = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok((
            folder.write(&format!("{file}.crt"), params.signed_by(&key, &self.0)?.pem())?,
            folder.write(&format!("{file}.key"), key.serialize_pem())?,
        ))
    }
}

/// Writes every file that the API server's flags name. Returns the cluster's CA and the administrator's token.
pub(super) fn generate(folder: &Scratch) -> Result<(Authority, String), Error> {
    let authority = Authority::new(folder, "ca")?;
    authority.issue(folder, "apiserver", "kube-apiserver")?;
    Authority::new(folder, "front-proxy-ca")?.issue(folder, "front-proxy-client", "front-proxy-client")?;
    let signer = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    folder.write("service-accounts.key", signer.serialize_pem())?;
    folder.write("service-accounts.pub", signer.public_key_pem())?;
    // A fresh key is the nearest source of secure random bytes; its end differs from key to key.
    let token: String = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?
        .public_key_raw()
        .iter()
        .rev()
        .take(16)
        .map(|b| format!("{b:02x}"))
        .collect();
    folder.write("tokens.csv", format!("{token},admin,admin,system:masters\n"))?;
    Ok((authority, token))
}

pub(super) fn kubeconfig(folder: &Scratch, server: SocketAddr, user: Value) -> String {
    let cluster =
        json!({ "server": format!("https://{server}"), "certificate-authority": folder.path().join("ca.crt") });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "local",
        "clusters": [{ "name": "local", "cluster": cluster }],
        "users": [{ "name": "local", "user": user }],
        "contexts": [{ "name": "local", "context": { "cluster": "local", "user": "local" } }],
    })
    .to_string()
}
