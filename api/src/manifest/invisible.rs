//! Finds a character that looks like a space, or like nothing, where YAML would read the text otherwise without it.
//!
//! The parser takes such a character for part of a word, and then fails on a later line or reads another structure.
//! In a comment or a string it does no harm, so the test is whether the structure depends on it.

use serde_json::Value;

use super::tree::Node;
use super::{ManifestError, line_ends, read};
use crate::syntax::{character, is_invisible};

/// `as_written` is what `text` reads as, if it reads at all.
pub(super) fn culprit(text: &str, as_written: Option<&[Node]>) -> Option<ManifestError> {
    let suspects: Vec<_> = text.char_indices().filter(|(_, c)| is_invisible(*c)).collect();
    suspects.first()?;
    let as_meant = read(&as_seen(text)).ok()?;
    let is_as_meant = |nodes: &[Node]| {
        nodes.len() == as_meant.len() && nodes.iter().zip(&as_meant).all(|(a, b)| same_shape(&a.value, &b.value))
    };
    if as_written.is_some_and(is_as_meant) {
        return None;
    }
    let harmless = suspects.partition_point(|(at, c)| {
        let (kept, rest) = text.split_at(at + c.len_utf8());
        read(&(kept.to_owned() + &as_seen(rest))).is_ok_and(|nodes| is_as_meant(&nodes))
    });
    let (at, c) = *suspects.get(harmless)?;
    let column = 1 + text[..at].chars().rev().take_while(|c| *c != '\n').count();
    let remedy = if c.is_whitespace() { "type a plain space in its place" } else { "delete it" };
    let message = format!("column {column} has {}, which YAML reads as part of a word; {remedy}", character(c));
    Some(ManifestError::new(1 + line_ends(&text.as_bytes()[..at]), message))
}

fn as_seen(text: &str) -> String {
    text.chars().filter_map(|c| if is_invisible(c) { c.is_whitespace().then_some(' ') } else { Some(c) }).collect()
}

/// Whether they differ in nothing but their strings.
fn same_shape(written: &Value, meant: &Value) -> bool {
    match (written, meant) {
        (Value::String(_), Value::String(_)) => true,
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_shape(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(&as_seen(key)).is_some_and(|b| same_shape(a, b)))
        }
        _ => written == meant,
    }
}
