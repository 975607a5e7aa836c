//! One stored state of a server. It is read here with no help from the allocator, whose faults it must not share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};
use lanista_api::resources::{Counter, List, ObjectMeta, RecycleStatus, State, StatusPort};
use lanista_api::{Version, keys};
use serde::Deserialize;

use super::wish::{self, Pool};

#[derive(Clone, Debug, Default)]
pub(crate) struct Revision {
    pub uid: Arc<str>,
    pub name: Arc<str>,
    pub version: Version,
    pub at: Duration,
    /// It came from a list, so states before it may be missing.
    pub after_gap: bool,
    pub state: State,
    pub is_terminating: bool,
    pub is_gone: bool,
    /// It takes no new players.
    pub is_closed: bool,
    /// It is closed, but better than none.
    pub is_last_resort: bool,
    /// It is closed for its template's sake, and stays so until its match ends.
    pub is_outdated: bool,
    pub is_canary: bool,
    /// It holds a seat, or its match has a time limit.
    pub awaits_a_timer: bool,
    /// This is the write with which its game took it, by the SDK's Allocate.
    pub is_taken_by_game: bool,
    pub last_allocated: Option<String>,
    pub pool: Pool,
    pub in_fleet: bool,
    pub template: u32,
    pub node: String,
    pub ports: Vec<i32>,
    pub players: Counter,
    pub guests: List,
    /// How many players the game says have left, in all.
    pub left: i64,
    /// The wishes that have been written here, in this match or an earlier one, and whether each has a key.
    pub marks: Vec<(u64, bool)>,
    pub journal: Vec<Entry>,
    pub has_newest_journal: bool,
    /// The allocation that the game last confirmed.
    pub confirmed: Option<u64>,
    /// How many times it has been recycled, and how many matches its set allows it.
    pub matches: i32,
    pub max_matches: Option<i32>,
    /// Whether it shows anything that a request or a game has put there.
    pub is_used: bool,
}

/// One entry of [`keys::ALLOCATIONS`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub id: u64,
    pub key: Option<u128>,
}

impl Entry {
    /// Oldest first. A key is the first 64 bits of its hash, which both formats store.
    fn all_of(journal: &str) -> Vec<Self> {
        let words: Vec<_> = journal.split(' ').collect();
        if words[0] != "2" {
            let hex = |text: &str| u64::from_str_radix(text.get(..16)?, 16).ok();
            let entry =
                |text: &&str| Some(Self { id: hex(text)?, key: text.split(':').nth(1).and_then(hex).map(u128::from) });
            return words.iter().skip(2).filter_map(entry).collect();
        }
        let [ids, keys] = [5, 6].map(|at| words.get(at).and_then(|text| BASE64.decode(text).ok()).unwrap_or_default());
        let number = |bytes: &[u8]| bytes.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
        let keyed = keys.chunks_exact(21).map(|key| Self { id: number(key), key: Some(number(&key[8..]).into()) });
        let ids: Vec<_> = ids.chunks_exact(8).map(number).collect();
        let (recent, mut all): (Vec<_>, Vec<_>) = keyed.partition(|entry| ids.contains(&entry.id));
        let mut recent = recent.into_iter().peekable();
        all.extend(ids.into_iter().map(|id| recent.next_if(|entry| entry.id == id).unwrap_or(Self { id, key: None })));
        all
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: ObjectMeta,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    state: State,
    node_name: String,
    ports: Option<Vec<StatusPort>>,
    counters: Option<BTreeMap<String, Counter>>,
    lists: Option<BTreeMap<String, List>>,
    recycle: Option<RecycleStatus>,
}

impl Revision {
    pub fn decode(object: &[u8]) -> serde_json::Result<Self> {
        let Object { metadata, status } = serde_json::from_slice(object)?;
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        let journal = metadata.annotation(keys::ALLOCATIONS).unwrap_or_default();
        let mark =
            |(name, value): (&String, &String)| Some((name.strip_prefix(wish::MARK)?.parse().ok()?, !value.is_empty()));
        let is_a_trace = |name: &String| {
            [keys::ACK, keys::ACK_PENDING, keys::ALLOCATION_ID, keys::LAST_ALLOCATED].contains(&&**name)
                || [wish::MARK, wish::LEFT].iter().any(|prefix| name.starts_with(prefix))
        };
        let is_counted = status.counters.iter().flatten().any(|(_, counter)| counter.count > 0);
        Ok(Self {
            matches: status.recycle.as_ref().map_or(0, |recycle| recycle.matches),
            max_matches: status.recycle.map(|recycle| recycle.max_matches),
            is_used: is_counted || metadata.annotations.keys().any(is_a_trace),
            uid: metadata.uid.as_str().into(),
            name: metadata.name.as_str().into(),
            version: metadata.resource_version,
            state: status.state,
            is_terminating: metadata.is_terminating(),
            is_closed: metadata.label(keys::CLOSED).is_some(),
            is_last_resort: matches!(
                (status.state, metadata.label(keys::CLOSED)),
                (State::Ready, Some("NodeCordoned" | "Consolidating")) | (State::Allocated, Some("OldTemplate"))
            ),
            is_outdated: status.state == State::Allocated
                && matches!(metadata.label(keys::CLOSED), Some("OldTemplate" | "RolledBack")),
            awaits_a_timer: metadata.annotation(keys::SEATS).is_some_and(|seats| seats.contains("holds"))
                || metadata.annotation(keys::MAX_DURATION).is_some(),
            is_canary: metadata.label(keys::CANARY).is_some(),
            last_allocated: metadata.annotation(keys::LAST_ALLOCATED).map(String::from),
            pool: Pool::ALL
                .into_iter()
                .find(|pool| metadata.label(wish::POOL) == Some(pool.name()))
                .unwrap_or_default(),
            in_fleet: metadata.label(keys::FLEET).is_some(),
            template: metadata.label(wish::TEMPLATE).and_then(|number| number.parse().ok()).unwrap_or_default(),
            node: status.node_name,
            ports: status.ports.into_iter().flatten().map(|port| port.port).collect(),
            players: status.counters.and_then(|mut all| all.remove(wish::PLAYERS)).unwrap_or_default(),
            guests: status.lists.and_then(|mut all| all.remove(wish::GUESTS)).unwrap_or_default(),
            left: (metadata.annotations.iter())
                .filter_map(|(key, number)| key.starts_with(wish::LEFT).then(|| number.parse::<i64>().ok())?)
                .sum(),
            marks: metadata.annotations.iter().filter_map(mark).collect(),
            journal: Entry::all_of(journal),
            has_newest_journal: journal.starts_with("2 "),
            confirmed: metadata.annotation(keys::ACK).and_then(hex),
            ..Self::default()
        })
    }

    pub(super) fn gone(&self, version: Version) -> Self {
        Self { version, is_gone: true, is_taken_by_game: false, ..self.clone() }
    }

    /// Whether it is in this state and not on its way out.
    pub fn is(&self, state: State) -> bool {
        self.state == state && !self.is_terminating && !self.is_gone
    }

    /// Whether a wish for its pool may have it.
    pub fn is_available(&self) -> bool {
        self.has_room() && (!self.is_closed || self.is_last_resort)
    }

    /// With a ledger, a write that was on its way when the server was closed still lands. It needs only this.
    pub fn has_room(&self) -> bool {
        let has_seat = self.players.count < self.players.capacity;
        let has_seat = match self.pool {
            Pool::Matches => self.is(State::Ready),
            Pool::Rooms => has_seat,
            Pool::Lobbies | Pool::Sessions => has_seat && (self.guests.values.len() as i64) < self.guests.capacity,
        };
        has_seat && (self.is(State::Ready) || self.is(State::Allocated))
    }

    /// Whether the match of the revision before it goes on in it.
    pub fn goes_on(&self) -> bool {
        self.is(State::Allocated) && !self.is_taken_by_game
    }

    pub fn records(&self, id: u64) -> bool {
        self.journal.iter().any(|entry| entry.id == id)
    }

    pub fn condition(&self) -> &'static str {
        match (self.is_gone, self.is_terminating) {
            (true, _) => "deleted",
            (_, true) => "being deleted",
            _ if self.is_taken_by_game => "Allocated by its game",
            _ => self.state.as_str(),
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} v{} {}", self.name, self.version, self.condition())?;
        if self.is_closed {
            write!(f, ", closed")?;
        }
        if self.is_canary {
            write!(f, ", canary")?;
        }
        if self.matches > 0 {
            write!(f, ", recycled {} times", self.matches)?;
        }
        let Counter { count, capacity } = self.players;
        match self.pool {
            Pool::Matches => {}
            Pool::Rooms => write!(f, " {count}/{capacity} ({} left)", self.left)?,
            Pool::Lobbies | Pool::Sessions => write!(f, " {count}/{capacity} {:?}", self.guests.values)?,
        }
        if !self.marks.is_empty() {
            let mut numbers: Vec<_> = self.marks.iter().map(|(number, _)| number).collect();
            numbers.sort();
            let (earlier, latest) = numbers.split_at(numbers.len().saturating_sub(12));
            write!(f, " requests {}{latest:?}", if earlier.is_empty() { "" } else { "... " })?;
        }
        for Entry { id, key } in &self.journal[self.journal.len().saturating_sub(4)..] {
            write!(f, " {id:016x}{}", if key.is_some() { "+key" } else { "" })?;
        }
        Ok(())
    }
}
