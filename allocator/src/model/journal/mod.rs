//! What a server records of its allocations, in the annotation `keys::ALLOCATIONS`: the latest ids, which settle
//! writes that got no answer, and the idempotency keys of its present match. Every write stores all of it again,
//! so it keeps nothing for longer than it must.

mod format;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

pub(crate) use self::format::Format;
use super::{KeyHash, KeyTag};

/// The most ids that are kept. No write adds more than half of this.
const MOST_IDS: usize = 256;
/// Ids are kept for once to twice this long. A write with no answer is given up within 35 s.
const ID_SECONDS: u64 = 40;
/// This many of the latest keys stay for their whole lifetime. The others go once they are no longer young.
const LASTING_KEYS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct AllocationId(pub u64);

impl AllocationId {
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }
}

impl fmt::Display for AllocationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// An entry's place among all that its server has had, from 0.
pub(crate) type Place = u64;

/// Most servers have none, and then it costs a word.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Journal(Option<Arc<Contents>>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Contents {
    format: Format,
    /// The number of entries ever added.
    total: Place,
    /// Where the present match began.
    began: Place,
    /// Whether it began by taking the server from Ready.
    fresh: bool,
    /// What `total` was at a time, in Unix seconds. The ids before it are the next to go.
    mark: (Place, i64),
    /// The latest entries, with no gap.
    ids: Vec<AllocationId>,
    /// Oldest first.
    keys: Vec<(AllocationId, KeyTag)>,
}

static EMPTY: Contents =
    Contents { format: Format::One, total: 0, began: 0, fresh: false, mark: (0, 0), ids: Vec::new(), keys: Vec::new() };

impl Contents {
    /// The place of the oldest id that is kept.
    fn first(&self) -> Place {
        self.total.saturating_sub(self.ids.len() as u64)
    }
}

/// What a later journal says of a write whose answer was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Landed,
    NeverLanded,
    /// Too much has been written since, or the journal was replaced.
    CannotTell,
}

impl Journal {
    fn contents(&self) -> &Contents {
        self.0.as_deref().unwrap_or(&EMPTY)
    }

    fn contents_mut(&mut self) -> &mut Contents {
        Arc::make_mut(self.0.get_or_insert_with(|| Arc::new(EMPTY.clone())))
    }

    pub fn format(&self) -> Format {
        self.contents().format
    }

    /// The ids added since `earlier`, as far as they are kept.
    pub fn added_to(&self, earlier: &Journal) -> &[AllocationId] {
        let Contents { total, ids, .. } = self.contents();
        let added = usize::try_from(total.wrapping_sub(earlier.contents().total)).unwrap_or(usize::MAX);
        &ids[ids.len().saturating_sub(added)..]
    }

    /// `None` too for an id that is no longer kept.
    pub fn place_of(&self, id: AllocationId) -> Option<Place> {
        let contents = self.contents();
        contents.ids.iter().rposition(|kept| *kept == id).map(|at| contents.first() + at as u64)
    }

    /// The place of an allocation of the present match. For one that only its key recalls, the last that it can be.
    pub fn place_in_match(&self, id: AllocationId) -> Option<Place> {
        let by_key = || self.has_key_of(id).then(|| self.contents().first().saturating_sub(1).max(self.began()));
        self.place_of(id).or_else(by_key).filter(|place| *place >= self.began())
    }

    /// Tells the present match from the server's others.
    pub fn began(&self) -> Place {
        self.contents().began
    }

    /// Whether this allocation took the server from Ready, and is still the latest entry.
    pub fn is_alone(&self, id: AllocationId) -> bool {
        let Contents { total, began, fresh, ids, .. } = self.contents();
        *fresh && total.checked_sub(*began) == Some(1) && ids.last() == Some(&id)
    }

    pub fn keys(&self) -> &[(AllocationId, KeyTag)] {
        &self.contents().keys
    }

    pub fn has_key_of(&self, id: AllocationId) -> bool {
        self.key_of(id).is_some()
    }

    pub fn key_of(&self, id: AllocationId) -> Option<&KeyTag> {
        self.keys().iter().find_map(|(keyed, tag)| (*keyed == id).then_some(tag))
    }

    /// Whether it has the tag's key, and that still counts at the tag's time.
    pub fn holds(&self, tag: &KeyTag) -> bool {
        self.keys().iter().any(|(_, held)| held.key() == tag.key() && held.is_remembered_at(tag.seconds))
    }

    pub fn is_full(&self) -> bool {
        self.keys().len() >= self.format().most_keys()
    }

    /// Judges a write of `id` over `base`, given that this journal is from a later version of the server.
    pub fn verdict(&self, base: &Journal, id: AllocationId) -> Verdict {
        let (now, then) = (self.contents(), base.contents());
        if self.place_of(id).is_some() || self.has_key_of(id) {
            Verdict::Landed
        } else if now.format >= then.format && (now.first()..=now.total).contains(&then.total) {
            Verdict::NeverLanded
        } else {
            Verdict::CannotTell
        }
    }

    /// A repeat of an earlier key must never get a server that now hosts another match.
    pub fn end_match(&mut self) {
        if self.0.is_some() {
            let contents = self.contents_mut();
            (contents.began, contents.fresh, contents.keys) = (contents.total, false, Vec::new());
        }
    }

    /// `fresh` says that the server was Ready.
    pub fn push(&mut self, id: AllocationId, fresh: bool, tag: Option<KeyTag>) {
        if fresh {
            self.end_match();
        }
        let contents = self.contents_mut();
        contents.fresh |= fresh;
        contents.total = contents.total.wrapping_add(1);
        contents.ids.push(id);
        contents.ids.drain(..contents.ids.len().saturating_sub(MOST_IDS));
        contents.keys.extend(tag.map(|tag| (id, tag)));
    }

    /// Moves the key's time on by a second, which shows it as pinned in any format. Returns whether it is there.
    pub fn pin(&mut self, key: KeyHash) -> bool {
        let pinned = self.contents_mut().keys.iter_mut().rfind(|(_, tag)| tag.key() == key);
        pinned.map(|(_, tag)| tag.seconds += 1).is_some()
    }

    pub fn forget_key_of(&mut self, id: AllocationId) {
        self.contents_mut().keys.retain(|(keyed, _)| *keyed != id);
    }

    /// Readies the journal for a write: moves it on to `format`, and drops what has served its time.
    pub fn trim(&mut self, format: Format, seconds: i64, is_young: impl Fn(AllocationId, &KeyTag) -> bool) {
        let contents = self.contents_mut();
        contents.format = contents.format.max(format);
        let spare = &contents.keys[..contents.keys.len().saturating_sub(LASTING_KEYS)];
        contents.keys.drain(..spare.iter().take_while(|(id, tag)| !is_young(*id, tag)).count());
        contents.keys.retain(|(_, tag)| tag.is_remembered_at(seconds));
        // A reader of format 1 counts on all the latest ids.
        if contents.format == Format::Two && seconds.abs_diff(contents.mark.1) >= ID_SECONDS {
            let old = contents.mark.0.saturating_sub(contents.first());
            contents.ids.drain(..contents.ids.len().min(old as usize));
            contents.mark = (contents.total, seconds);
        }
    }
}
