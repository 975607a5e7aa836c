//! Kubernetes's rules for names, labels and annotations.

/// The most bytes that the keys and values of one object's annotations may add up to.
pub const MAX_ANNOTATION_BYTES: usize = 256 * 1024;

/// Why a piece of text breaks a rule. The text itself is left to the caller, which knows how to quote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(&'static str);

fn is_word(text: &str, at_ends: fn(&u8) -> bool, between: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(at_ends)
        && bytes.last().is_some_and(at_ends)
        && bytes.iter().all(|byte| at_ends(byte) || between.contains(byte))
}

fn is_lower_alphanumeric(byte: &u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit()
}

fn require(holds: bool, rule: &'static str) -> Result<(), SyntaxError> {
    if holds { Ok(()) } else { Err(SyntaxError(rule)) }
}

/// A namespace or container name.
pub fn dns_label(text: &str) -> Result<(), SyntaxError> {
    require(text.len() <= 63, "must be no more than 63 characters")?;
    require(
        is_word(text, is_lower_alphanumeric, b"-"),
        "must consist of lower case letters, digits or '-', and start and end with a letter or digit",
    )
}

/// An object name.
pub fn dns_subdomain(text: &str) -> Result<(), SyntaxError> {
    require(text.len() <= 253, "must be no more than 253 characters")?;
    require(
        text.split('.').all(|part| is_word(part, is_lower_alphanumeric, b"-")),
        "must consist of lower case letters, digits, '-' or '.', and start and end with a letter or digit",
    )
}

/// A label key: a name with an optional `prefix/`.
pub fn label_key(text: &str) -> Result<(), SyntaxError> {
    let name = match text.split_once('/') {
        Some((prefix, name)) => {
            require(dns_subdomain(prefix).is_ok(), "prefix part must be a lower case DNS subdomain")?;
            name
        }
        None => text,
    };
    require(name.len() <= 63, "name part must be no more than 63 characters")?;
    require(
        is_word(name, u8::is_ascii_alphanumeric, b"-_."),
        "name part must consist of letters, digits, '-', '_' or '.', and start and end with a letter or digit",
    )
}

pub fn label_value(text: &str) -> Result<(), SyntaxError> {
    require(text.len() <= 63, "must be no more than 63 characters")?;
    require(
        text.is_empty() || is_word(text, u8::is_ascii_alphanumeric, b"-_."),
        "must be empty or consist of letters, digits, '-', '_' or '.', and start and end with a letter or digit",
    )
}

/// An annotation key: as a label key, but its prefix may hold capitals.
pub fn annotation_key(text: &str) -> Result<(), SyntaxError> {
    label_key(&text.to_ascii_lowercase())
}

/// Quotes a user's text for a message: control characters escaped, and cut after 80 characters.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("{:?}...", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// A character that shows as a space or as nothing, and is neither to a parser. Text copied from a page has them.
pub fn is_invisible(c: char) -> bool {
    !c.is_ascii() && (c.is_whitespace() || matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'))
}

/// A character that a terminal obeys, or that reorders the text around it.
pub fn is_command(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Names a character that its writer may not be able to see, or to tell from another.
pub fn character(c: char) -> String {
    let name = match c {
        '\u{a0}' | '\u{202f}' => "a no-break space",
        '\u{2018}'..='\u{201f}' => "a curly quote",
        _ if c.is_control() => "a control character",
        _ if c.is_whitespace() => "a special space",
        _ if is_invisible(c) => "an invisible character",
        _ => "a character outside ASCII",
    };
    format!("{name} (U+{:04X})", u32::from(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_keys_take_one_optional_prefix() {
        for good in ["a", "agones.dev/fleet", "A_b.c-d", &"x".repeat(63)] {
            assert_eq!(label_key(good), Ok(()), "{good}");
        }
        for bad in ["", "/a", "a/", "a/b/c", "Agones.dev/a", "-a", "a b", "é", &"x".repeat(64)] {
            assert!(label_key(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn label_values_may_be_empty_and_annotation_prefixes_may_hold_capitals() {
        assert!(label_value("").is_ok() && label_value("a/b").is_err());
        assert!(annotation_key("Example.com/key").is_ok());
    }

    #[test]
    fn quoting_escapes_and_cuts() {
        assert_eq!(quoted("a\n\u{1b}"), r#""a\n\u{1b}""#);
        assert_eq!(quoted(&"é".repeat(200)).chars().count(), 85);
    }
}
