//! Applies one JSON text to another as a merge patch, and copies whatever it does not reach into.
//!
//! With a ledger, every replica does this for every record. Both texts have passed a JSON parser by then, so this
//! only finds where values end. On any other text it still returns. `scripts/bench store` compares it with the
//! `json-patch` crate, which needs a tree and takes 3.4 times as long.

use std::borrow::Cow;

use bytes::Bytes;
use smallvec::SmallVec;

/// A member's name with its quotes, and its value.
type Member<'a> = (&'a [u8], &'a [u8]);

/// Most strings are too short to be worth a call of `memchr`, so this goes a word at a time.
#[inline]
fn quote_or_escape(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = text.as_chunks::<8>();
    // The lowest byte of the result that is not zero stands where `word` first has `byte`.
    let marks = |word: u64, byte: u8| {
        let others = word ^ (ONES * u64::from(byte));
        others.wrapping_sub(ONES) & !others & (ONES << 7)
    };
    let in_words = words.iter().map(|word| u64::from_le_bytes(*word)).enumerate().find_map(|(at, word)| {
        let marks = marks(word, b'"') | marks(word, b'\\');
        (marks != 0).then(|| 8 * at + marks.trailing_zeros() as usize / 8)
    });
    in_words.or_else(|| Some(8 * words.len() + rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?))
}

/// The length of the string at the start of `text`.
fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = text.get(at..).and_then(quote_or_escape) {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

/// The length of the value at the start of `text`, with any space after it.
fn value_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at += string_length(&text[at..]) - 1,
            b'{' | b'[' => depth += 1,
            b',' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// Anything but an object has none.
fn members(object: &[u8]) -> impl Iterator<Item = Member<'_>> {
    let mut rest = object.strip_prefix(b"{").unwrap_or_default();
    std::iter::from_fn(move || {
        let text = Some(rest.trim_ascii_start()).filter(|text| text.starts_with(b"\""))?;
        let (name, text) = text.split_at(string_length(text));
        let text = text.trim_ascii_start().strip_prefix(b":")?.trim_ascii_start();
        let (value, after) = text.split_at(value_length(text));
        rest = after.strip_prefix(b",").unwrap_or_default();
        Some((name, value.trim_ascii_end()))
    })
}

/// Go escapes some letters that Rust does not.
fn unescaped(name: &[u8]) -> Cow<'_, [u8]> {
    let bare = name.get(1..name.len().saturating_sub(1)).unwrap_or_default();
    let read = bare.contains(&b'\\').then(|| serde_json::from_slice::<String>(name).ok()).flatten();
    read.map_or(bare.into(), |name| name.into_bytes().into())
}

/// The value at the end of a path of plain names.
pub fn find<'a>(object: &'a [u8], path: &[&str]) -> Option<&'a [u8]> {
    let member = |object, name: &&str| members(object).find(|(found, _)| unescaped(found) == name.as_bytes());
    path.iter().try_fold(object, |object, name| Some(member(object, name)?.1))
}

fn sorted(object: &[u8]) -> SmallVec<[(Cow<'_, [u8]>, Member<'_>); 12]> {
    let mut all: SmallVec<[_; 12]> = members(object).map(|member| (unescaped(member.0), member)).collect();
    all.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    all
}

fn merge(object: &[u8], patch: &[u8], out: &mut Vec<u8>) {
    if !patch.starts_with(b"{") {
        return out.extend_from_slice(patch);
    }
    let begin = |name: &[u8], out: &mut Vec<u8>| {
        out.extend((out.last() != Some(&b'{')).then_some(b','));
        out.extend_from_slice(name);
        out.push(b':');
    };
    let keep = |(name, value): Member<'_>, out: &mut Vec<u8>| {
        begin(name, out);
        out.extend_from_slice(value);
    };
    out.push(b'{');
    let old = sorted(object);
    let mut old = old.iter().peekable();
    for (plain, (name, change)) in &sorted(patch) {
        while let Some((_, earlier)) = old.next_if(|(other, _)| other < plain) {
            keep(*earlier, out);
        }
        let before = old.next_if(|(other, _)| other == plain).map(|(_, (_, value))| *value);
        if *change != b"null" {
            begin(name, out);
            merge(before.unwrap_or_default(), change, out);
        }
    }
    old.for_each(|(_, later)| keep(*later, out));
    out.push(b'}');
}

/// The members of each object that the patch reaches into come out in order of name.
pub fn splice(object: &[u8], patch: &str) -> Bytes {
    let mut out = Vec::with_capacity(object.len() + patch.len());
    merge(object.trim_ascii(), patch.trim().as_bytes(), &mut out);
    // What is kept must not hold on to the room of what was cut.
    if out.capacity() > out.len() + out.len() / 2 {
        out.shrink_to_fit();
    }
    out.into()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn value(random: &mut fastrand::Rng, depth: u32) -> Value {
        let text = |random: &mut fastrand::Rng| ["a", "a b", "q\"\\", "é<", "},{", ""][random.usize(..6)];
        match if depth == 3 { 4 } else { random.u8(..if depth == 0 { 4 } else { 7 }) } {
            0 => Value::Null,
            1 => json!(random.i8(..)),
            2 => json!(text(random)),
            3 => json!([{ text(random): null }, [], true]),
            _ => (0..random.u8(..4)).map(|_| (text(random), value(random, depth - 1))).collect(),
        }
    }

    #[test]
    fn it_agrees_with_json_patch_however_the_object_is_written() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let (object, patch) = (value(&mut random, 3), value(&mut random, 3));
            let mut wanted = object.clone();
            json_patch::merge(&mut wanted, &patch);
            for text in [object.to_string(), format!("{object:#}"), object.to_string().replace('<', "\\u003c")] {
                let found: Value = serde_json::from_slice(&splice(text.as_bytes(), &patch.to_string())).unwrap();
                assert_eq!(found, wanted, "{text} + {patch}");
            }
        }
    }

    #[test]
    fn text_that_is_cut_short_does_no_harm() {
        let whole = r#"{"a\\":{"b":["c\"",{"d":1}]},"status":{"state":"Ready"}}"#;
        assert_eq!(find(whole.as_bytes(), &["status", "state"]), Some(&b"\"Ready\""[..]));
        for length in 1..whole.len() {
            assert!(splice(&whole.as_bytes()[..length], &whole[..length]).starts_with(b"{"));
        }
    }
}
