//! Collects what is wrong with a request. Paths are only spelt out for a fault, so a good request costs no text.

use std::fmt::{self, Display};

use crate::syntax::{SyntaxError, is_invisible, quoted};
use crate::{Cause, CauseKind};

const MAX_CAUSES: usize = 16;
const CAUSES_IN_MESSAGE: usize = 3;
const MAX_CAUSE_CHARS: usize = 300;

/// Why a request is refused: at least one cause, and at most 16.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InvalidRequest {
    pub causes: Vec<Cause>,
}

impl From<Cause> for InvalidRequest {
    fn from(cause: Cause) -> Self {
        Self { causes: vec![tame(cause)] }
    }
}

impl Display for InvalidRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, cause) in self.causes.iter().take(CAUSES_IN_MESSAGE).enumerate() {
            write!(f, "{}{cause}", if at == 0 { "invalid request: " } else { "; " })?;
        }
        f.write_str(if self.causes.len() > CAUSES_IN_MESSAGE { "; and more" } else { "" })
    }
}

impl std::error::Error for InvalidRequest {}

/// A parser's message quotes its input, at any length and with any characters.
fn tame(cause: Cause) -> Cause {
    let clean = |text: &str| {
        let mut kept = String::new();
        for c in text.chars().take(MAX_CAUSE_CHARS) {
            match c {
                _ if c.is_control() => kept.push('?'),
                _ if is_invisible(c) => kept.extend(c.escape_unicode()),
                _ => kept.push(c),
            }
        }
        if text.chars().nth(MAX_CAUSE_CHARS).is_some() {
            kept.push_str("...");
        }
        kept
    };
    Cause::new(cause.kind, clean(&cause.field), clean(&cause.message))
}

#[derive(Clone, Copy)]
pub(super) enum Path<'a> {
    Root(&'a str),
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
    Key(&'a Path<'a>, &'a str),
}

impl Path<'_> {
    pub fn field<'a>(&'a self, name: &'a str) -> Path<'a> {
        Path::Field(self, name)
    }

    pub fn index(&self, at: usize) -> Path<'_> {
        Path::Index(self, at)
    }

    pub fn key<'a>(&'a self, key: &'a str) -> Path<'a> {
        Path::Key(self, key)
    }
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Path::Root(name) | Path::Field(Path::Root(""), name) => f.write_str(name),
            Path::Field(parent, name) => write!(f, "{parent}.{name}"),
            Path::Index(parent, at) => write!(f, "{parent}[{at}]"),
            Path::Key(parent, key) => write!(f, "{parent}[{key:.80}]"),
        }
    }
}

#[derive(Default)]
pub(super) struct Faults(Vec<Cause>);

impl Faults {
    pub fn add(&mut self, kind: CauseKind, path: impl Display, message: impl Display) {
        if self.0.len() < MAX_CAUSES {
            self.0.push(tame(Cause::new(kind, path.to_string(), message.to_string())));
        }
    }

    pub fn syntax(&mut self, path: Path, text: &str, rule: fn(&str) -> Result<(), SyntaxError>) {
        if let Err(error) = rule(text) {
            self.add(CauseKind::Invalid, path, format_args!("{}: {error}", quoted(text)));
        }
    }

    pub fn count(&mut self, path: Path, count: usize, limit: usize) {
        if count > limit {
            self.add(CauseKind::TooMany, path, format_args!("has {count} entries, and the limit is {limit}"));
        }
    }

    pub fn length(&mut self, path: Path, text: &str, limit: usize) {
        if text.len() > limit {
            self.add(CauseKind::TooLong, path, format_args!("has {} bytes, and the limit is {limit}", text.len()));
        }
    }

    pub fn not_negative(&mut self, path: Path, number: i64) {
        if number < 0 {
            self.add(CauseKind::Invalid, path, format_args!("{number} must not be negative"));
        }
    }

    /// The place of `text` among `names`, or the first place and a fault.
    pub fn one_of(&mut self, path: Path, text: &str, names: &[&str]) -> usize {
        names.iter().position(|name| *name == text).unwrap_or_else(|| {
            self.add(
                CauseKind::NotSupported,
                path,
                format_args!("{} must be one of {}", quoted(text), names.join(", ")),
            );
            0
        })
    }

    pub fn or<T>(self, good: T) -> Result<T, InvalidRequest> {
        if self.0.is_empty() { Ok(good) } else { Err(InvalidRequest { causes: self.0 }) }
    }
}
