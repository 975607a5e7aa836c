//! The keys and values that the ledger stores in etcd. Each value is a JSON object that names its format.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use lanista_api::Key;
use lanista_api::ledger::fingerprint;
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const FORMAT: u32 = 1;

pub const IDENTITY: &str = "identity";
pub const EPOCH: &str = "epoch";
pub const MARK: &str = "mark";
/// Followed by a replica's name. The key lives as long as the replica's lease.
pub const MEMBERS: &str = "members/";
/// Followed by a name that is never used again. A batch's place in the order is its revision.
pub const BATCHES: &str = "batches/";

/// The TLS identity that every replica shows to sidecars: DER, in Base64.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    certificate: String,
    key: String,
}

impl Identity {
    pub fn generate() -> Result<Self, rcgen::Error> {
        // Every sidecar shakes hands after a restart, and rcgen's default, P-384, takes many times as long.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        let certificate = rcgen::CertificateParams::new(["lanista-ledger".to_owned()])?.self_signed(&key)?;
        Ok(Self {
            certificate: BASE64_STANDARD.encode(certificate.der()),
            key: BASE64_STANDARD.encode(key.serialize_der()),
        })
    }

    pub fn tls(&self) -> Result<lanista_serve::Identity, lanista_serve::Error> {
        let pem = |label, text| format!("-----BEGIN {label}-----\n{text}\n-----END {label}-----\n").into_bytes();
        lanista_serve::Identity::pem(&pem("CERTIFICATE", &self.certificate), &pem("PRIVATE KEY", &self.key))
    }

    /// Tells this ledger from any other.
    pub fn fingerprint(&self) -> String {
        fingerprint(digest(&SHA256, &BASE64_STANDARD.decode(&self.certificate).unwrap_or_default()).as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    /// Differs each time that the replica joins, so no epoch's value ever comes back.
    pub session: String,
    /// Where it serves sidecars.
    pub address: String,
}

/// Who shares the slots. Every transaction is conditional on this key's value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u64,
    /// Added to revisions, so that versions go on rising after etcd is restored from a snapshot.
    pub lift: u64,
    pub members: BTreeMap<String, Member>,
}

/// Gives the changes in Kubernetes up to a `resourceVersion` their place among the batches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub through: u64,
    /// Present if `through` is a list's version, which no watch may ever show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub list: Option<Listed>,
}

/// Lets a replica tell that it has seen every change that a list had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    /// The highest version of a listed server. Only deletions can matter after it.
    pub newest: u64,
    pub servers: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Batch {
    pub records: Vec<Record>,
}

/// One change to one server. It counts only if it is the first with the number that the server has next.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub namespace: String,
    pub name: String,
    pub uid: Arc<str>,
    pub term: u64,
    pub number: u64,
    /// A JSON merge patch.
    pub patch: Arc<RawValue>,
    /// It ends the term: once it is projected, the server is no longer enrolled.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub last: bool,
}

impl Record {
    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// About how much room it takes, stored or in memory.
    pub fn bytes(&self) -> usize {
        self.patch.get().len() + self.namespace.len() + self.name.len() + 128
    }
}

fn header() -> String {
    format!(r#"{{"format":{FORMAT},"#)
}

/// `value` is one of this module's structs.
pub fn encode(value: &impl Serialize) -> Bytes {
    let fields = serde_json::to_vec(value).unwrap_or_default();
    [header().as_bytes(), fields.get(1..).unwrap_or_default()].concat().into()
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("cannot read the key {key:?}: {why}")]
    Unreadable { key: String, why: String },
    #[error("the key {key:?} has format {format}, and this release reads only {FORMAT}")]
    Unknown { key: String, format: u32 },
}

pub fn decode<T: DeserializeOwned>(key: &str, value: &[u8]) -> Result<T, Error> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let unreadable = |error: serde_json::Error| Error::Unreadable { key: key.into(), why: error.to_string() };
    // As `encode` writes it, the format can be told without a pass over the whole value.
    let is_known = value.starts_with(header().as_bytes());
    match if is_known { Header { format: FORMAT } } else { serde_json::from_slice(value).map_err(unreadable)? } {
        Header { format: FORMAT } => serde_json::from_slice(value).map_err(unreadable),
        Header { format } => Err(Error::Unknown { key: key.into(), format }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn survives<T: Serialize + DeserializeOwned>(stored: &str) {
        assert_eq!(encode(&decode::<T>("key", stored.as_bytes()).unwrap()), stored);
    }

    #[test]
    fn the_stored_forms_never_change() {
        survives::<Identity>(r#"{"format":1,"certificate":"AAEC","key":"AwQF"}"#);
        survives::<Member>(r#"{"format":1,"session":"00ff","address":"a:1"}"#);
        survives::<Epoch>(r#"{"format":1,"number":7,"lift":0,"members":{"a":{"session":"00ff","address":"a:1"}}}"#);
        survives::<Mark>(r#"{"format":1,"through":90}"#);
        survives::<Mark>(r#"{"format":1,"through":90,"list":{"newest":81,"servers":2}}"#);
        survives::<Batch>(concat!(
            r#"{"format":1,"records":[{"namespace":"n","name":"a","uid":"u","term":8,"number":1,"#,
            r#""patch":{"status":{"state":"Allocated"}}},"#,
            r#"{"namespace":"n","name":"a","uid":"u","term":8,"number":2,"patch":{},"last":true}]}"#
        ));
    }

    #[test]
    fn a_later_format_is_refused_by_name() {
        let error = decode::<Batch>("batches/1", br#"{"format":2,"records":[]}"#).unwrap_err();
        assert_eq!(error.to_string(), r#"the key "batches/1" has format 2, and this release reads only 1"#);
    }
}
