//! The sidecars that are connected: who may connect, what they are told, and who is missing.

use std::time::Duration;

use lanista_api::Key;
use lanista_api::ledger::Invitation;
use lanista_api::ledger::proto::update::{Invalid, Kind};
use serde_json::value::RawValue;
use tokio::time::Instant;
use tonic::Status;

use super::context::Context;
use super::membership::Membership;
use crate::Map;
use crate::cache::{Server, Standing};
use crate::format::Record;
use crate::patch;
use crate::request::{Sidecar, Updates};

/// Connections that have ended are forgotten after this many ticks at most.
const SWEEP_TICKS: u32 = 10;
/// How long a sidecar may take to find a new owner: it gives up on a silent one after 12 s, and then waits up to 2 s.
pub const RECONNECTION: Duration = Duration::from_secs(15);

/// What this replica knows of a server's sidecar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Presence {
    AttachedAt(Instant),
    /// It has followed its invitation, and waits for the enrolment.
    Waiting,
    MissingSince(Instant),
    Unknown,
}

#[derive(Default)]
pub struct Sidecars {
    attached: Map<Key, Sidecar>,
    /// Those whose servers are not enrolled yet.
    invited: Map<Key, Sidecar>,
    /// Since when each of this replica's enrolled servers has had a sidecar that is not connected.
    missing: Map<Key, Instant>,
    ticks: u32,
}

fn record_message(number: u64, patch: &RawValue) -> Kind {
    Kind::Record(lanista_api::ledger::proto::Record { number, patch: patch.get().into() })
}

fn opens(sidecar: &Sidecar, server: &Server) -> bool {
    let term = match server.stored.standing {
        Standing::Outside(_) => Invitation::TERM,
        Standing::Enrolled { place, .. } => place.term,
        Standing::Foreign => return false,
    };
    // A sidecar stores its key with its first write. Until then anyone may wait, and is told nothing.
    let is_open = term == Invitation::TERM && server.stored.invitation.is_some();
    server.stored.sdk_key.as_deref().map_or(is_open, |key| key == sidecar.sdk_key) && term == sidecar.term
}

impl Sidecars {
    pub fn attached(&self) -> usize {
        self.attached.len()
    }

    pub fn is_attached(&self, key: &Key, sender: &Updates) -> bool {
        self.attached.get(key).is_some_and(|sidecar| sidecar.sender.same_channel(sender))
    }

    pub fn presence(&self, key: &Key) -> Presence {
        match self.attached.get(key) {
            Some(sidecar) => Presence::AttachedAt(sidecar.at),
            None if self.invited.get(key).is_some_and(|sidecar| !sidecar.sender.is_closed()) => Presence::Waiting,
            None => self.missing.get(key).copied().map_or(Presence::Unknown, Presence::MissingSince),
        }
    }

    pub fn attach(&mut self, sidecar: Sidecar, context: &Context) {
        let Some(server) = context.server(&sidecar.key).filter(|server| opens(&sidecar, server)) else {
            return sidecar.refuse(Status::permission_denied("no enrolled game server has this name and key"));
        };
        if let Some(owner) = context.membership.other_owner(&sidecar.key).filter(|_| !sidecar.stay) {
            sidecar.tell([Kind::Moved(owner.into())]);
        } else if let Some(place) = server.place() {
            let records = server.pending.iter().map(|record| record_message(record.number, &record.patch));
            if sidecar.tell(records.chain([Kind::Attached(place.count)])) {
                self.missing.remove(&sidecar.key);
                self.attached.insert(sidecar.key.clone(), sidecar);
            }
        } else if sidecar.tell([Kind::Enrolling(true)]) {
            self.invited.insert(sidecar.key.clone(), sidecar);
        }
    }

    pub fn refuse_write(&self, key: &Key, number: u64, why: &patch::Error) {
        self.attached.get(key).map(|sidecar| sidecar.tell([Kind::Invalid(Invalid { number, why: why.to_string() })]));
    }

    pub fn on_record(&mut self, key: &Key, record: &Record) {
        if self.attached.get(key).is_some_and(|sidecar| !sidecar.tell([record_message(record.number, &record.patch)])) {
            self.attached.remove(key);
        }
    }

    /// Ends a connection whose key or enrolment is no longer the server's.
    pub fn on_change(&mut self, key: &Key, server: Option<&Server>) {
        for connected in [&mut self.attached, &mut self.invited] {
            if connected.get(key).is_some_and(|sidecar| server.is_none_or(|server| !opens(sidecar, server))) {
                connected.remove(key);
            }
        }
        if server.is_none_or(|server| server.place().is_none()) {
            self.missing.remove(key);
        }
    }

    pub fn send_to_owners(&mut self, membership: &Membership) {
        for connected in [&mut self.attached, &mut self.invited] {
            connected.retain(|key, sidecar| {
                let owner = membership.other_owner(key);
                owner.inspect(|owner| _ = sidecar.tell([Kind::Moved((*owner).into())])).is_none()
            });
        }
    }

    /// Returns the servers whose sidecars have had their time to connect.
    pub fn tick(&mut self, context: &Context) -> Vec<Key> {
        self.ticks = (self.ticks + 1) % SWEEP_TICKS;
        if self.ticks != 0 {
            return Vec::new();
        }
        for connected in [&mut self.attached, &mut self.invited] {
            connected.retain(|_, sidecar| !sidecar.sender.is_closed());
        }
        let (before, mut overdue) = (std::mem::take(&mut self.missing), Vec::new());
        for (key, server) in &context.replay.cache().servers {
            let needs_one = server.place().is_some() && server.stored.sdk_key.is_some() && !server.has_ended();
            if needs_one && !self.attached.contains_key(key) && context.membership.owns(key) {
                let since = before.get(key).copied().unwrap_or(context.now);
                self.missing.insert(key.clone(), since);
                overdue.extend((context.now - since >= RECONNECTION).then(|| key.clone()));
            }
        }
        overdue
    }
}

#[cfg(test)]
mod tests {
    use lanista_api::keys::SDK_KEY;
    use lanista_api::ledger::{ENROLMENT, INVITATION};
    use serde_json::json;

    use super::*;

    #[test]
    fn whoever_follows_an_invitation_before_a_key_is_stored_must_match_that_key_later() {
        let (context, key) = Context::with_server(json!({ INVITATION: "1 ff here:1" }));
        let (mut sidecars, (sender, _messages)) = (Sidecars::default(), tokio::sync::mpsc::channel(1));
        let (term, at) = (Invitation::TERM, context.now);
        sidecars.attach(Sidecar { key: key.clone(), term, sdk_key: "ab".into(), stay: false, sender, at }, &context);
        for (stored, presence) in [("ab", Presence::Waiting), ("cd", Presence::Unknown)] {
            let (context, _) = Context::with_server(json!({ INVITATION: "1 ff here:1", SDK_KEY: stored }));
            sidecars.on_change(&key, context.server(&key));
            assert_eq!(sidecars.presence(&key), presence);
        }
    }

    #[test]
    fn a_sidecar_needs_its_servers_key_and_term_and_is_missed_once_it_has_gone() {
        let (mut context, key) = Context::with_server(json!({ ENROLMENT: "1 4 0 ff here:1", SDK_KEY: "ab" }));
        let (mut sidecars, at) = (Sidecars::default(), context.now);
        for (term, sdk_key, presence) in [
            (4, "cd", Presence::Unknown),
            (Invitation::TERM, "ab", Presence::Unknown),
            (4, "ab", Presence::AttachedAt(at)),
        ] {
            let (sender, _messages) = tokio::sync::mpsc::channel(1);
            sidecars
                .attach(Sidecar { key: key.clone(), term, sdk_key: sdk_key.into(), stay: false, sender, at }, &context);
            assert_eq!(sidecars.presence(&key), presence);
        }
        let mut sweep = |context: &Context| (0..SWEEP_TICKS).flat_map(|_| sidecars.tick(context)).collect::<Vec<_>>();
        assert!(sweep(&context).is_empty());
        context.now += RECONNECTION;
        assert_eq!(sweep(&context), [key]);
    }
}
