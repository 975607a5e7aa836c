//! What the ledger keeps on Kubernetes objects, and what it says to sidecars. `docs/ledger.md` has the formats.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;

use crate::resources::{Aggregate, State, Totals};

/// Annotation on a server whose newest state may be in the ledger: an [`Enrolment`].
pub const ENROLMENT: &str = "lanista.dev/ledger";
/// Annotation on a server that is enrolled once its sidecar has connected: an [`Invitation`]. On a Lease, it is for the
/// controller to give to new servers.
pub const INVITATION: &str = "lanista.dev/ledger-invitation";
/// Annotation with which a sidecar says, as it asks for Ready, that it has followed its invitation: the ledger's
/// fingerprint. The write that makes the server Ready can then enrol it.
pub const ACCEPTANCE: &str = "lanista.dev/sdk-ledger";
/// Annotation with which the controller asks to end an enrolled server: a [`Claim`].
pub const CLAIM: &str = "lanista.dev/claim";
/// Annotation on a Lease: a JSON object from `<namespace>/<fleet>` to what the backlog adds to the fleet's totals.
pub const BACKLOG: &str = "lanista.dev/backlog";

#[allow(clippy::all, unreachable_pub)]
pub mod proto {
    tonic::include_proto!("lanista.ledger.v1");

    /// The metadata that holds a [`Hello`].
    pub const HELLO: &str = "hello-bin";
    pub const MAX_MESSAGE_BYTES: usize = 1 << 20;
}

/// How far a server's records go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// Tells this enrolment from the server's others: the version that the enrolling write replaced.
    pub term: u64,
    /// Records are numbered from 1 in each term.
    pub count: u64,
}

/// `1 <term> <count> <ledger> <address>`, where 1 is the format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enrolment {
    /// The records that the object already holds.
    pub place: Place,
    /// The fingerprint of the ledger's certificate.
    pub ledger: String,
    /// Where the sidecar finds the ledger.
    pub address: String,
}

impl FromStr for Enrolment {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let ["1", term, count, ledger, address] = text.split(' ').collect::<Vec<_>>()[..] else { return Err(()) };
        Ok(Self { place: place(term, count)?, ledger: ledger.into(), address: address.into() })
    }
}

impl fmt::Display for Enrolment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1 {} {} {} {}", self.place.term, self.place.count, self.ledger, self.address)
    }
}

/// `1 <ledger> <address>`, with the parts of an [`Enrolment`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    pub ledger: String,
    pub address: String,
}

impl Invitation {
    /// What a sidecar that follows an invitation gives as its term. No enrolment has it.
    pub const TERM: u64 = 0;

    /// For a write on this version of the server.
    pub fn enrolment(self, version: u64) -> Enrolment {
        Enrolment { place: Place { term: version, count: 0 }, ledger: self.ledger, address: self.address }
    }
}

impl FromStr for Invitation {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let ["1", ledger, address] = text.split(' ').collect::<Vec<_>>()[..] else { return Err(()) };
        Ok(Self { ledger: ledger.into(), address: address.into() })
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1 {} {}", self.ledger, self.address)
    }
}

/// `<state> <term> <count>`. Any record after that place voids it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub state: State,
    pub place: Place,
}

impl FromStr for Claim {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [state, term, count] = text.split(' ').collect::<Vec<_>>()[..] else { return Err(()) };
        let state = State::ALL.into_iter().find(|known| known.is_terminal() && known.as_str() == state).ok_or(())?;
        Ok(Self { state, place: place(term, count)? })
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.state.as_str(), self.place.term, self.place.count)
    }
}

fn place(term: &str, count: &str) -> Result<Place, ()> {
    // Small enough that nothing counted on from them overflows.
    let number = |text: &str| text.parse::<i64>().ok().and_then(|number| u64::try_from(number).ok()).ok_or(());
    Ok(Place { term: number(term)?, count: number(count)? })
}

/// The first 128 bits of a SHA-256 sum, in hexadecimal.
pub fn fingerprint(sum: &[u8]) -> String {
    sum.iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// Readies a record's patch for a server that has ended, whose state no record changes.
pub fn keep_state(patch: &mut Value) {
    if let Some(Value::Object(status)) = patch.get_mut("status") {
        status.remove("state");
    }
}

/// Adds a part of [`BACKLOG`], whose numbers may be negative.
pub fn shift(totals: &mut Totals, by: &Totals) {
    totals.ready_replicas = totals.ready_replicas.saturating_add(by.ready_replicas);
    totals.reserved_replicas = totals.reserved_replicas.saturating_add(by.reserved_replicas);
    totals.allocated_replicas = totals.allocated_replicas.saturating_add(by.allocated_replicas);
    for (sums, parts) in [(&mut totals.counters, &by.counters), (&mut totals.lists, &by.lists)] {
        for (name, part) in parts {
            let sum = sums.entry(name.clone()).or_default();
            *sum = Aggregate {
                allocated_count: sum.allocated_count.saturating_add(part.allocated_count),
                allocated_capacity: sum.allocated_capacity.saturating_add(part.allocated_capacity),
                count: sum.count.saturating_add(part.count),
                capacity: sum.capacity.saturating_add(part.capacity),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_forms_never_change() {
        let place = Place { term: 812, count: 3 };
        let enrolment = Enrolment { place, ledger: "00ff".into(), address: "ledger.example:8446".into() };
        let claim = Claim { state: State::Shutdown, place };
        let (enrolled, claimed) = ("1 812 3 00ff ledger.example:8446", "Shutdown 812 3");
        assert_eq!((enrolment.to_string(), claim.to_string()), (enrolled.into(), claimed.into()));
        assert_eq!((enrolled.parse(), claimed.parse()), (Ok(enrolment), Ok(claim)));
        let (invitation, invited) = (Invitation { ledger: "00ff".into(), address: "a:1".into() }, "1 00ff a:1");
        assert_eq!((invitation.to_string(), invited.parse()), (invited.into(), Ok(invitation)));
    }

    #[test]
    fn other_formats_and_claims_that_would_free_a_server_are_not_read() {
        for text in ["", "2 812 3 00ff a:1", "1 812 -3 00ff a:1", "1 812 18446744073709551615 00ff a:1", "1 812 3"] {
            assert!(text.parse::<Enrolment>().is_err(), "{text}");
        }
        assert!("Ready 812 3".parse::<Claim>().is_err());
    }
}
