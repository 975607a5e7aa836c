//! Decides what is due, and signs it. No I/O: the time comes in as an argument.
//!
//! An authority is renewed by adding a generation beside the old one, when a third of its life is left. Both are
//! published from then on, but servers stay with the old one for as long as it outlasts their certificate. So
//! whoever holds a copy of the bundle has more than two server lifetimes to fetch the new one.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, KeyUsagePurpose};
use rcgen::{DistinguishedName, ExtendedKeyUsagePurpose as Purpose};

use crate::plan::Usage;
use crate::x509::Certificate;

/// A Secret's entries.
pub(crate) type Data = BTreeMap<String, Vec<u8>>;

/// How the name of each of our authorities starts, which tells our certificates from anyone else's.
const OURS: &str = "lanista authority ";
/// How many server certificates an authority lasts for.
const LIFETIMES: i64 = 10;
/// The most by which a certificate starts early, for clocks that are behind.
const SKEW_SECONDS: i64 = 3600;
/// Several times the size of a nameless certificate of ours. A Secret in a game namespace can hold anything.
const MAX_PEM_BYTES: usize = 2048;

#[derive(Clone, Copy)]
pub(crate) struct Times {
    /// Seconds since 1970.
    pub now: i64,
    /// Of a server's certificate, in seconds.
    pub lifetime: i64,
}

struct Generation {
    certificate: Certificate,
    key: KeyPair,
}

pub(crate) struct Authority {
    newest: Generation,
    /// Oldest first.
    older: Vec<Generation>,
}

fn parameters(
    name: &str,
    names: &BTreeSet<String>,
    times: Times,
    ends: i64,
) -> Result<CertificateParams, rcgen::Error> {
    let at = |seconds: i64| rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds.max(0).unsigned_abs());
    let mut parameters = CertificateParams::new(Vec::from_iter(names.iter().cloned()))?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, name);
    (parameters.not_before, parameters.not_after) = (at(times.now - SKEW_SECONDS.min(times.lifetime / 10)), at(ends));
    Ok(parameters)
}

fn pair(certificate: Option<&Vec<u8>>, key: Option<&Vec<u8>>) -> Option<Generation> {
    let certificate = Certificate::first(certificate?)?;
    let key = KeyPair::from_pem(std::str::from_utf8(key?).ok()?).ok()?;
    (certificate.public_key == key.public_key_raw()).then_some(Generation { certificate, key })
}

impl Generation {
    fn new(times: Times) -> Result<Self, rcgen::Error> {
        let key = new_key()?;
        let id: String = key.public_key_raw().iter().rev().take(8).map(|byte| format!("{byte:02x}")).collect();
        let ends = times.now + LIFETIMES * times.lifetime;
        let mut parameters = parameters(&format!("{OURS}{id}"), &BTreeSet::new(), times, ends)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let certificate = Certificate::first(parameters.self_signed(&key)?.pem().as_bytes());
        Ok(Self { certificate: certificate.ok_or(rcgen::Error::CouldNotParseCertificate)?, key })
    }
}

impl Authority {
    /// The authority in a Secret, less what has ended or cannot be read, and with a new generation if one is due.
    pub fn renewed(stored: &Data, times: Times) -> Result<Self, rcgen::Error> {
        let read = |stem: &str| pair(stored.get(&format!("{stem}.crt")), stored.get(&format!("{stem}.key")));
        let mut older: Vec<_> = stored.keys().filter_map(|name| read(name.strip_suffix(".crt")?)).collect();
        older.retain(|old| old.certificate.subject.starts_with(OURS) && old.certificate.ends > times.now);
        older.sort_by_key(|old| old.certificate.ends);
        // The second condition fails only when the lifetime has been raised.
        let lasts = |last: &mut Generation| {
            last.certificate.has_left(3, times.now) && last.certificate.ends >= times.now + times.lifetime
        };
        let newest = older.pop_if(lasts).map_or_else(|| Generation::new(times), Ok)?;
        Ok(Self { newest, older })
    }

    fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.older.iter().chain([&self.newest])
    }

    fn has_signed(&self, certificate: &Certificate) -> bool {
        self.generations().any(|own| own.certificate.subject == certificate.issuer)
    }

    /// Whether this is a certificate for `name` from an authority of ours that has since ended or been deleted.
    pub fn disowns(&self, pem: &[u8], name: &str) -> bool {
        Certificate::first(pem)
            .is_some_and(|found| found.subject == name && found.issuer.starts_with(OURS) && !self.has_signed(&found))
    }

    /// What its own Secret holds.
    pub fn data(&self) -> Data {
        let entries = self.generations().flat_map(|Generation { certificate, key }| {
            let stem = certificate.subject.trim_start_matches(OURS);
            [(format!("{stem}.crt"), certificate.pem.clone()), (format!("{stem}.key"), key.serialize_pem())]
        });
        entries.map(|(name, text)| (name, text.into_bytes())).collect()
    }

    /// Its certificates, after those in `published` that are someone else's and still hold.
    pub fn bundle(&self, published: &[u8], now: i64) -> String {
        self.generations().fold(others(published, now), |bundle, own| bundle + &own.certificate.pem)
    }

    /// The certificate in a TLS Secret, if it is one of this authority's that still holds, and has no name.
    pub fn nameless(&self, stored: &Data, now: i64) -> Option<String> {
        let Generation { certificate, .. } = pair(stored.get("tls.crt"), stored.get("tls.key"))?;
        let is_ours = self.has_signed(&certificate);
        let is_usable = certificate.ends > now && certificate.pem.len() <= MAX_PEM_BYTES;
        (is_ours && is_usable && certificate.names.is_empty()).then_some(certificate.pem)
    }

    /// Whether the pair in a TLS Secret is one of this authority's, has every name, and is not yet due.
    pub fn stands_by(&self, stored: &Data, names: &BTreeSet<String>, now: i64) -> bool {
        pair(stored.get("tls.crt"), stored.get("tls.key")).is_some_and(|Generation { certificate, .. }| {
            self.has_signed(&certificate) && names.is_subset(&certificate.names) && certificate.has_left(3, now)
        })
    }

    /// The entries of a TLS Secret.
    pub fn sign(&self, name: &str, usage: Usage, names: &BTreeSet<String>, times: Times) -> Result<Data, rcgen::Error> {
        let ends = times.now + times.lifetime * if usage == Usage::Client { LIFETIMES } else { 1 };
        let signer = self.generations().find(|own| own.certificate.ends >= ends).unwrap_or(&self.newest);
        let mut parameters = parameters(name, names, times, ends.min(signer.certificate.ends))?;
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = match usage {
            Usage::Server => vec![Purpose::ServerAuth],
            Usage::Client => vec![Purpose::ClientAuth],
            Usage::Peer => vec![Purpose::ServerAuth, Purpose::ClientAuth],
        };
        let key = new_key()?;
        let certificate =
            parameters.signed_by(&key, &Issuer::from_ca_cert_pem(&signer.certificate.pem, &signer.key)?)?;
        Ok([("tls.crt".into(), certificate.pem().into()), ("tls.key".into(), key.serialize_pem().into())].into())
    }
}

/// The certificates in `published` that still hold, less our authorities.
pub(crate) fn others(published: &[u8], now: i64) -> String {
    let all = Certificate::all(published).into_iter();
    all.filter(|other| !other.subject.starts_with(OURS) && other.ends > now).map(|other| other.pem).collect()
}

/// Whether a TLS Secret holds a certificate of Agones's, or of the user's, that clients may rely on. It is left until
/// the last tenth of its life, by when whatever renews it has had its chance.
pub(crate) fn is_anothers(stored: &Data, now: i64) -> bool {
    let certificate = stored.get("tls.crt").and_then(|text| Certificate::first(text));
    certificate.is_some_and(|found| !found.issuer.starts_with(OURS) && found.has_left(10, now))
}

/// With rcgen's default, P-384, a handshake takes several times the CPU.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: Times = Times { now: 1_800_000_000, lifetime: 365 * DAY };

    fn names(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(|name| crate::x509::normal(name)).collect()
    }

    fn fresh() -> Authority {
        Authority::renewed(&Data::new(), START).unwrap()
    }

    fn certificate(secret: &Data) -> Certificate {
        Certificate::first(&secret["tls.crt"]).unwrap()
    }

    #[test]
    fn over_thirty_years_a_bundle_two_years_old_always_vouches_for_the_server() {
        let (mut stored, mut server, mut client) = (Data::new(), Data::new(), Data::new());
        let (mut bundles, mut renewals) = (Vec::new(), 0);
        for month in 0..365_usize {
            let times = Times { now: START.now + month as i64 * 30 * DAY, ..START };
            let authority = Authority::renewed(&stored, times).unwrap();
            stored = authority.data();
            assert!(stored.len() <= 4, "generations pile up");
            bundles.push(Certificate::all(authority.bundle(b"", times.now).as_bytes()));
            for (secret, usage) in [(&mut server, Usage::Server), (&mut client, Usage::Client)] {
                if !authority.stands_by(secret, &names(&["a"]), times.now) {
                    *secret = authority.sign("a", usage, &names(&["a"]), times).unwrap();
                    renewals += 1;
                }
                assert!(certificate(secret).ends > times.now + 100 * DAY);
            }
            let vouches = |bundle: &[Certificate], leaf: Certificate| {
                bundle.iter().any(|root| root.subject == leaf.issuer && root.ends >= leaf.ends)
            };
            assert!(vouches(&bundles[month.saturating_sub(24)], certificate(&server)), "month {month}");
            assert!(vouches(&bundles[month], certificate(&client)), "month {month}");
        }
        assert!((40..60).contains(&renewals), "{renewals} renewals");
    }

    #[test]
    fn an_authority_that_is_not_due_is_stored_as_it_was() {
        let stored = fresh().data();
        assert_eq!(Authority::renewed(&stored, Times { now: START.now + DAY, ..START }).unwrap().data(), stored);
    }

    #[test]
    fn a_new_name_a_wrong_key_or_a_lost_authority_calls_for_a_new_certificate() {
        let (authority, wanted) = (fresh(), names(&["Games.example", "10.0.0.1", "2001:DB8:0::1"]));
        let secret = authority.sign("a", Usage::Server, &wanted, START).unwrap();
        assert!(authority.stands_by(&secret, &wanted, START.now));
        assert!(!authority.stands_by(&secret, &names(&["10.0.0.2"]), START.now));
        assert!(!fresh().stands_by(&secret, &wanted, START.now) && !is_anothers(&secret, START.now));
        let mut mixed = secret.clone();
        mixed.insert("tls.key".into(), KeyPair::generate().unwrap().serialize_pem().into());
        assert!(!authority.stands_by(&mixed, &wanted, START.now));
    }

    #[test]
    fn anothers_certificate_is_kept_and_trusted_until_it_nears_its_end() {
        let theirs = parameters("theirs", &names(&[]), START, START.now + 100 * DAY).unwrap();
        let theirs = theirs.self_signed(&KeyPair::generate().unwrap()).unwrap().pem();
        let secret = Data::from([("tls.crt".into(), theirs.replace('\n', "\r\n").into())]);
        assert!(is_anothers(&secret, START.now + 89 * DAY) && !is_anothers(&secret, START.now + 91 * DAY));

        let (authority, lost) = (fresh(), fresh().bundle(b"", START.now));
        let bundle = authority.bundle((theirs.clone() + &lost).as_bytes(), START.now);
        assert_eq!(bundle, theirs + &authority.newest.certificate.pem);
        assert_eq!(authority.bundle(bundle.as_bytes(), START.now), bundle);
        assert_eq!(authority.bundle(bundle.as_bytes(), START.now + 101 * DAY), authority.newest.certificate.pem);
    }

    #[test]
    fn what_cannot_be_read_is_replaced() {
        let junk =
            Data::from(["a.crt", "a.key", "tls.crt"].map(|name| (name.into(), b"-----BEGIN X-----\n\xff".into())));
        assert_eq!(Authority::renewed(&junk, START).unwrap().data().len(), 2);
        assert!(!is_anothers(&junk, START.now));
    }
}
