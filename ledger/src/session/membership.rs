//! Which replicas share the slots: the members' keys, and the epoch that fences them. No I/O.

use std::collections::BTreeMap;

use bytes::Bytes;
use lanista_api::Key;
use lanista_shard::{Ownership, Slot};

use crate::error::Error;
use crate::format::{self, EPOCH, Epoch, MEMBERS, Member};
use crate::settings::Settings;

pub struct Membership {
    identity: String,
    /// `None` for an observer.
    own: Option<Member>,
    lease: i64,
    is_registered: bool,
    least_lift: u64,
    members: BTreeMap<String, Member>,
    epoch: Epoch,
    stored_epoch: Option<Bytes>,
    ownership: Ownership,
}

impl Membership {
    pub fn new(settings: &Settings, session: u64, lease: i64, least_lift: u64) -> Self {
        let own = Member { session: format!("{session:016x}"), address: settings.address.clone() };
        Self {
            identity: settings.identity.clone(),
            own: (!settings.observer).then_some(own),
            lease,
            is_registered: false,
            least_lift,
            members: BTreeMap::new(),
            epoch: Epoch::default(),
            stored_epoch: None,
            ownership: Ownership::new([""; 0]),
        }
    }

    /// The name of this session. An observer has none.
    pub fn session(&self) -> Option<&str> {
        self.own.as_ref().map(|own| &*own.session)
    }

    pub fn lift(&self) -> u64 {
        self.epoch.lift
    }

    /// The value that the epoch must have for a transaction to land.
    pub fn guard(&self) -> &Option<Bytes> {
        &self.stored_epoch
    }

    pub fn owns_slot(&self, slot: Slot) -> bool {
        self.own.is_some() && self.ownership.owner(slot) == Some(&self.identity)
    }

    pub fn owns(&self, key: &Key) -> bool {
        self.owns_slot(Slot::of(&key.namespace, &key.name))
    }

    /// The address of the server's owner, if that is another replica.
    pub fn other_owner(&self, key: &Key) -> Option<&str> {
        let owner = self.ownership.owner(Slot::of(&key.namespace, &key.name)).filter(|_| !self.owns(key))?;
        Some(&self.epoch.members.get(owner)?.address)
    }

    pub fn has_address(&self, address: &str) -> bool {
        self.epoch.members.values().any(|member| member.address == address)
    }

    /// This replica's place among the epoch's members.
    pub fn rank(&self) -> Option<usize> {
        self.epoch.members.values().position(|member| Some(member) == self.own.as_ref())
    }

    pub fn on_epoch(&mut self, value: Option<Bytes>) -> Result<(), Error> {
        self.epoch = format::decode(EPOCH, value.as_ref().ok_or(Error::Deleted(EPOCH))?)?;
        (self.ownership, self.stored_epoch) = (Ownership::new(self.epoch.members.keys()), value);
        Ok(())
    }

    /// Any other key is ignored.
    pub fn on_member(&mut self, key: &str, value: Option<Bytes>) -> Result<(), Error> {
        let Some(identity) = key.strip_prefix(MEMBERS) else { return Ok(()) };
        match value {
            Some(value) => self.members.insert(identity.into(), format::decode(key, &value)?),
            None => self.members.remove(identity),
        };
        let is_there = self.own.is_some() && self.members.get(&self.identity) == self.own.as_ref();
        if std::mem::replace(&mut self.is_registered, is_there) && !is_there { Err(Error::Expelled) } else { Ok(()) }
    }

    /// The writes that make the epoch say who the members are. Once they land, no earlier transaction can.
    pub fn raise(&self) -> Option<Vec<(String, Bytes, Option<i64>)>> {
        let joining = self.own.as_ref().filter(|_| !self.is_registered);
        if joining.is_none() && self.members == self.epoch.members && self.epoch.lift >= self.least_lift {
            return None;
        }
        let mut members = self.members.clone();
        members.extend(joining.map(|own| (self.identity.clone(), own.clone())));
        let epoch = Epoch { number: self.epoch.number + 1, lift: self.epoch.lift.max(self.least_lift), members };
        let join = joining.map(|own| (format!("{MEMBERS}{}", self.identity), format::encode(own), Some(self.lease)));
        Some(join.into_iter().chain([(EPOCH.into(), format::encode(&epoch), None)]).collect())
    }

    /// Has every one of them take in this one's next raise.
    #[cfg(test)]
    pub fn settle(all: &mut [Self], raising: usize) {
        for (key, value, _) in all[raising].raise().unwrap() {
            for each in &mut *all {
                let value = Some(value.clone());
                if key == EPOCH { each.on_epoch(value) } else { each.on_member(&key, value) }.unwrap();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_move_only_with_the_epoch_and_a_member_whose_key_has_gone_is_out() {
        let mut all = ["a", "b"].map(|name| Membership::new(&Settings::new(name, name), 0, 1, 0));
        (0..2).for_each(|raising| Membership::settle(&mut all, raising));
        assert!(all.iter().all(|each| each.raise().is_none()));
        assert_eq!([all[0].rank(), all[1].rank()], [Some(0), Some(1)]);
        let key = (0..).map(|number| Key::new("n", format!("{number}"))).find(|key| all[1].owns(key)).unwrap();

        assert_eq!(all[1].on_member("members/b", None), Err(Error::Expelled));
        assert_eq!(all[0].on_member("members/b", None), Ok(()));
        assert_eq!(all[0].other_owner(&key), Some("b"));
        Membership::settle(&mut all[..1], 0);
        assert!(all[0].owns(&key) && all[0].guard() != all[1].guard());
    }
}
