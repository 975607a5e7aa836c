//! What is kept of a request's idempotency key.

use lanista_api::allocation::AllocationSpec;
use ring::digest::{SHA256, digest};

/// After this long a key counts as new.
const LIFETIME_SECONDS: i64 = 3600;
/// The part of a request's hash that every format of the journal stores.
pub(super) const REQUEST_BYTES: usize = 3;

/// The first 64 bits of the SHA-256 of `<namespace>/<idempotency key>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyHash(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KeyTag {
    /// The first 128 bits of the key's hash. Format 2 stores the first word alone.
    pub digest: [u64; 2],
    /// Tells a repeat from a different request with the same key.
    pub request: u64,
    /// When the key was found to be free, on the clock of the replica that looked.
    pub seconds: i64,
}

impl KeyTag {
    /// For looking a key up, with no request to compare.
    pub fn of_key(namespace: &str, key: &str) -> Self {
        Self { digest: sha256(format!("{namespace}/{key}").as_bytes()), request: 0, seconds: 0 }
    }

    pub fn of(namespace: &str, spec: &AllocationSpec) -> Option<Self> {
        let tag = Self::of_key(namespace, spec.idempotency_key.as_ref()?);
        // How long the caller is willing to wait may differ from one try to the next.
        let wish = (&spec.selectors, spec.scheduling, &spec.priorities, spec.strict, spec.ack_timeout);
        let effect = (&spec.counters, &spec.lists, &spec.labels, &spec.annotations);
        let mut text = serde_json::to_vec(&(wish, effect)).unwrap_or_default();
        // Only if they are set, so that a request without them has the hash that is stored for it.
        if let times @ ((Some(_), _) | (_, Some(_))) = (spec.seat_timeout, spec.max_duration) {
            text.extend(serde_json::to_vec(&times).unwrap_or_default());
        }
        let [request, _] = sha256(&text);
        Some(Self { request, ..tag })
    }

    pub fn key(&self) -> KeyHash {
        KeyHash(self.digest[0])
    }

    /// The part of the request's hash that every format stores.
    pub fn wish(&self) -> u32 {
        (self.request >> (64 - 8 * REQUEST_BYTES)) as u32
    }

    pub fn asks_the_same_as(&self, other: &Self) -> bool {
        self.wish() == other.wish()
    }

    /// Compares stored times only, so that replicas whose clocks differ still agree.
    pub fn is_remembered_at(&self, seconds: i64) -> bool {
        seconds.saturating_sub(self.seconds) < LIFETIME_SECONDS
    }
}

fn sha256(bytes: &[u8]) -> [u64; 2] {
    let sum = digest(&SHA256, bytes);
    [word(&sum.as_ref()[..8]), word(&sum.as_ref()[8..16])]
}

/// Up to 8 bytes, as the high end of a word.
pub(super) fn word(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_be_bytes(word)
}
