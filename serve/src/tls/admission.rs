//! What a connected client's certificate says of it, and whether that still holds.

use std::sync::Arc;

use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::prelude::GeneralName;

use super::Trust;
use super::trust::{Roots, name_of};
use super::verify::{Role, check_chain, parse};

/// A verified client certificate.
#[derive(Debug, Default)]
pub struct ClientCertificate {
    /// Maybe empty.
    pub common_name: String,
    pub dns_names: Vec<String>,
    /// Each file that vouches for it, named as by [`Trust::names`].
    pub authorities: Vec<String>,
}

/// The grounds on which a connected client was let in, which may pass.
pub(crate) struct Admission {
    pub certificate: Arc<ClientCertificate>,
    trust: Trust,
    chain: Vec<CertificateDer<'static>>,
    /// The roots, and the minute, of the last review.
    reviewed: (Arc<Roots>, u64),
}

fn authorities(roots: &Roots, chain: &[CertificateDer<'static>], now: UnixTime) -> Vec<String> {
    let Some((leaf, rest)) = chain.split_first() else { return Vec::new() };
    let vouches = |(origin, certificates): &(&String, &Vec<_>)| {
        let alone = Roots::from([((*origin).clone(), (*certificates).clone())]);
        check_chain(&alone, Role::Client, leaf, rest, now).is_ok()
    };
    roots.iter().filter(vouches).map(|(origin, _)| name_of(origin)).collect()
}

impl Admission {
    pub(super) fn new(trust: Trust, chain: &[CertificateDer<'static>]) -> Self {
        let (roots, now) = (trust.roots(), UnixTime::now());
        let mut certificate = ClientCertificate::default();
        if let Some(leaf) = chain.first().and_then(|der| parse(der).ok()) {
            let common_name = leaf.subject().iter_common_name().last().and_then(|name| name.as_str().ok());
            let alternatives = leaf.subject_alternative_name().ok().flatten();
            let names = alternatives.iter().flat_map(|found| &found.value.general_names);
            let dns_names = names.filter_map(|name| match name {
                GeneralName::DNSName(name) => Some(name.to_ascii_lowercase()),
                _ => None,
            });
            certificate = ClientCertificate {
                common_name: common_name.unwrap_or_default().into(),
                dns_names: dns_names.collect(),
                authorities: authorities(&roots, chain, now),
            };
        }
        Self { certificate: certificate.into(), trust, chain: chain.to_vec(), reviewed: (roots, now.as_secs() / 60) }
    }

    /// Whether the certificate has since expired, or other files vouch for it than did. Its rights follow those files.
    pub fn has_lapsed(&mut self) -> bool {
        let (roots, now) = (self.trust.roots(), UnixTime::now());
        let (minute, before) = (now.as_secs() / 60, &self.certificate.authorities);
        let is_reviewed = Arc::ptr_eq(&self.reviewed.0, &roots) && self.reviewed.1 == minute;
        let lapsed = before.is_empty() || (!is_reviewed && authorities(&roots, &self.chain, now) != *before);
        self.reviewed = (roots, minute);
        lapsed
    }
}
