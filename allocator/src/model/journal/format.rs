//! The journal's stored forms. `docs/architecture.md` describes both.

use std::fmt::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD_NO_PAD as BASE64, Engine};

use super::{AllocationId, Contents, EMPTY, Journal, MOST_IDS};
use crate::model::KeyTag;
use crate::model::key::{REQUEST_BYTES, word};

/// Format 1 has room for this many entries, ids and keys together.
const MOST_ENTRIES: usize = 512;
/// In format 2: the id, the key's hash, the request's hash, and the seconds from the mark.
const KEY_BYTES: usize = 8 + 8 + REQUEST_BYTES + 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Format {
    /// `1 <total> <id>[!][:<key>:<request>:<time>]...`. Written only beside replicas that read no other.
    One = 1,
    /// `2 <total> <began>[!] <mark> <time> <ids>[ <keys>]`
    Two = 2,
}

impl Format {
    pub const LATEST: Self = Self::Two;

    pub(super) fn most_keys(self) -> usize {
        match self {
            Self::One => MOST_ENTRIES,
            Self::Two => 1024,
        }
    }
}

impl Journal {
    /// Anything but a known format reads as an empty journal.
    pub fn parse(text: &str) -> Self {
        let mut words = text.split(' ');
        let contents = match words.next() {
            Some("1") => read_one(words),
            Some("2") => read_two(words),
            _ => None,
        };
        Self(contents.map(Arc::new))
    }
}

fn read_one<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Contents> {
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let tag = |text: &str| {
        let mut parts = text.strip_prefix(':')?.split(':');
        let (high, low) = parts.next()?.split_at_checked(16)?;
        let digest = [hex(high)?, hex(low)?];
        Some(KeyTag { digest, request: hex(parts.next()?)?, seconds: parts.next()?.parse().ok()? })
    };
    let entry = |text: &str| {
        let (id, rest) = text.split_at_checked(16)?;
        Some((AllocationId::parse(id)?, rest.starts_with('!'), tag(rest.trim_start_matches('!'))))
    };
    let mut contents = Contents { total: words.next()?.parse().ok()?, ..EMPTY.clone() };
    let entries: Vec<_> = words.take(MOST_ENTRIES).filter_map(entry).collect();
    let latest = &entries[entries.len().saturating_sub(MOST_IDS)..];
    contents.ids = latest.iter().map(|(id, ..)| *id).collect();
    contents.keys = entries.iter().filter_map(|(id, _, tag)| Some((*id, (*tag)?))).collect();
    if let Some(at) = latest.iter().rposition(|(_, fresh, _)| *fresh) {
        (contents.began, contents.fresh) = (contents.first() + at as u64, true);
    }
    Some(contents)
}

fn write_one(contents: &Contents, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let write = |f: &mut fmt::Formatter<'_>, id: &AllocationId, fresh: bool, tag: Option<&KeyTag>| {
        write!(f, " {id}{}", if fresh { "!" } else { "" })?;
        tag.map_or(Ok(()), |KeyTag { digest: [high, low], request, seconds }| {
            write!(f, ":{high:016x}{low:016x}:{request:016x}:{seconds}")
        })
    };
    write!(f, "1 {}", contents.total)?;
    let (older, recent) = contents.keys.split_at(contents.keys.partition_point(|(id, _)| !contents.ids.contains(id)));
    for (id, tag) in &older[older.len().saturating_sub(MOST_ENTRIES - contents.ids.len())..] {
        write(f, id, false, Some(tag))?;
    }
    let mut recent = recent.iter().peekable();
    (contents.first()..).zip(&contents.ids).try_for_each(|(place, id)| {
        let tag = recent.next_if(|(keyed, _)| keyed == id).map(|(_, tag)| tag);
        write(f, id, contents.fresh && place == contents.began, tag)
    })
}

fn read_two<'a>(mut words: impl Iterator<Item = &'a str>) -> Option<Contents> {
    let (total, began) = (words.next()?.parse().ok()?, words.next()?);
    let mark: (_, i64) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    let [ids, keys] = [words.next(), words.next()].map(|text| BASE64.decode(text.unwrap_or_default()).ok());
    let key = |bytes: &[u8; KEY_BYTES]| {
        let seconds = mark.1.saturating_add(i16::from_be_bytes([bytes[KEY_BYTES - 2], bytes[KEY_BYTES - 1]]).into());
        let (digest, request) = ([word(&bytes[8..16]), 0], word(&bytes[16..16 + REQUEST_BYTES]));
        (AllocationId(word(&bytes[..8])), KeyTag { digest, request, seconds })
    };
    Some(Contents {
        format: Format::Two,
        total,
        began: began.trim_end_matches('!').parse().ok()?,
        fresh: began.ends_with('!'),
        mark,
        ids: ids?.as_chunks().0.iter().take(MOST_IDS).map(|id| AllocationId(u64::from_be_bytes(*id))).collect(),
        keys: keys?.as_chunks().0.iter().take(Format::Two.most_keys()).map(key).collect(),
    })
}

fn write_two(contents: &Contents, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let Contents { total, began, fresh, mark: (mark, time), ids, keys, .. } = contents;
    let ids: Vec<_> = ids.iter().flat_map(|id| id.0.to_be_bytes()).collect();
    write!(f, "2 {total} {began}{} {mark} {time} {}", if *fresh { "!" } else { "" }, BASE64.encode(ids))?;
    if keys.is_empty() {
        return Ok(());
    }
    let mut packed = Vec::with_capacity(keys.len() * KEY_BYTES);
    for (id, tag) in keys {
        let seconds = tag.seconds.saturating_sub(*time).clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        packed.extend(id.0.to_be_bytes());
        packed.extend(tag.digest[0].to_be_bytes());
        packed.extend(&tag.request.to_be_bytes()[..REQUEST_BYTES]);
        packed.extend(seconds.to_be_bytes());
    }
    f.write_char(' ')?;
    f.write_str(&BASE64.encode(packed))
}

impl fmt::Display for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.format() {
            Format::One => write_one(self.contents(), f),
            Format::Two => write_two(self.contents(), f),
        }
    }
}
