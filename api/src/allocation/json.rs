//! Reads a request from JSON, and names the field at fault.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::faults::{Faults, InvalidRequest};
use crate::{Cause, CauseKind, admission, syntax};

/// How many misspelt enum values a lenient read passes over. Each costs another pass.
const MAX_UNKNOWN_VALUES: usize = 16;

/// The numbers in a counter's or a list's selector or action, by both of the names that protobuf's JSON takes.
const NUMBERS: [&str; 10] = [
    "amount",
    "capacity",
    "minCount",
    "maxCount",
    "minAvailable",
    "maxAvailable",
    "min_count",
    "max_count",
    "min_available",
    "max_available",
];
/// Up to here, a float holds every whole number exactly.
const EXACT_FLOAT: f64 = (1u64 << 53) as f64;

/// What to do with a field, or an enum's value, that the request's type does not have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnknownFields {
    /// Without its misspelt selector, a request would match any server of any fleet.
    #[default]
    Refuse,
    /// As Agones does.
    Ignore,
}

/// A `null` counts as an absent field, and an empty text as an empty object.
pub fn read<T: DeserializeOwned>(text: &[u8], unknown: UnknownFields) -> Result<T, InvalidRequest> {
    parse(text, unknown).unwrap_or_else(|error| {
        // A tree would keep the last of two equal keys, and so hide that fault.
        if !error.is_data() || error.to_string().starts_with("duplicate field") {
            return Err(malformed(&error, text));
        }
        read_tree(serde_json::from_slice(trim(text)).map_err(|error| malformed(&error, text))?, unknown)
    })
}

/// As [`read`], for a text too large to hold as a tree: a fault is placed by line and column, and nulls stay.
pub fn read_once<T: DeserializeOwned>(text: &[u8], unknown: UnknownFields) -> Result<T, InvalidRequest> {
    parse(text, unknown).unwrap_or_else(|error| Err(malformed(&error, text)))
}

fn trim(text: &[u8]) -> &[u8] {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    if text.trim_ascii().is_empty() { b"{}" } else { text }
}

fn parse<T: DeserializeOwned>(text: &[u8], unknown: UnknownFields) -> serde_json::Result<Result<T, InvalidRequest>> {
    let mut faults = Faults::default();
    let mut parser = serde_json::Deserializer::from_slice(trim(text));
    let request = serde_ignored::deserialize(&mut parser, |path| note_unknown(&mut faults, &path, unknown))?;
    parser.end()?;
    Ok(faults.or(request))
}

/// As [`read`], for a document that is already parsed.
pub fn read_tree<T: DeserializeOwned>(mut tree: Value, unknown: UnknownFields) -> Result<T, InvalidRequest> {
    tidy(&mut tree);
    let mut spare = if unknown == UnknownFields::Ignore { MAX_UNKNOWN_VALUES } else { 0 };
    loop {
        let mut faults = Faults::default();
        let mut note = |path: serde_ignored::Path| note_unknown(&mut faults, &path, unknown);
        let error = match serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&tree, &mut note)) {
            Ok(request) => return faults.or(request),
            Err(error) => error,
        };
        let message = bad_number(&tree, error.path()).unwrap_or_else(|| error.inner().to_string());
        if spare == 0 || !message.starts_with("unknown variant") || remove(&mut tree, error.path()).is_none() {
            let field = if error.path().iter().len() == 0 { "body".to_owned() } else { error.path().to_string() };
            return Err(Cause::invalid(field, message).into());
        }
        spare -= 1;
    }
}

/// The parser's own message for a number names a type of Rust's, and no range.
fn bad_number(tree: &Value, path: &serde_path_to_error::Path) -> Option<String> {
    let segments: Vec<_> = path.iter().collect();
    let [.., Segment::Map { key: group }, _, Segment::Map { key: field }] = segments[..] else { return None };
    (["counters", "lists"].contains(&group.as_str()) && NUMBERS.contains(&field.as_str())).then_some(())?;
    let found = segments.iter().try_fold(tree, |node, segment| match segment {
        Segment::Map { key } => node.get(key),
        Segment::Seq { index } => node.get(index),
        _ => None,
    })?;
    Some(format!("must be a whole number from 0 to {}, not {}", i64::MAX, admission::describe(found)))
}

fn malformed(error: &serde_json::Error, text: &[u8]) -> InvalidRequest {
    if error.is_data() {
        return Cause::invalid("body", error.to_string()).into();
    }
    let line = trim(text).split(|byte| *byte == b'\n').nth(error.line().saturating_sub(1));
    let rest = line.and_then(|line| line.get(error.column().saturating_sub(1)..));
    let found = rest.and_then(|rest| rest.utf8_chunks().next()?.valid().chars().next()).filter(|c| !c.is_ascii());
    let found = found.map(|c| format!(", which is {}", syntax::character(c))).unwrap_or_default();
    Cause::invalid("body", format!("is not valid JSON: {error}{found}")).into()
}

fn note_unknown(faults: &mut Faults, path: &serde_ignored::Path, unknown: UnknownFields) {
    if unknown == UnknownFields::Refuse {
        faults.add(CauseKind::NotSupported, Spelt(path), "is not a known field");
    }
}

struct Spelt<'a>(&'a serde_ignored::Path<'a>);

impl std::fmt::Display for Spelt<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use serde_ignored::Path;
        match self.0 {
            Path::Root => Ok(()),
            Path::Map { parent: Path::Root, key } => f.write_str(key),
            Path::Map { parent, key } => write!(f, "{}.{key}", Spelt(parent)),
            Path::Seq { parent, index } => write!(f, "{}[{index}]", Spelt(parent)),
            Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
                Spelt(parent).fmt(f)
            }
        }
    }
}

/// Drops nulls, and reads `5.0` as 5, as protobuf's JSON does.
///
/// A null label, counter or list stays, and is then refused: without it a selector would match more servers.
fn tidy(tree: &mut Value) {
    match tree {
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            for (name, value) in fields {
                match (name.as_str(), value) {
                    ("matchLabels" | "counters" | "lists", Value::Object(map)) => map.values_mut().for_each(tidy),
                    (_, value) => tidy(value),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(tidy),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() <= EXACT_FLOAT) {
                *tree = (whole as i64).into();
            }
        }
        _ => {}
    }
}

fn remove(tree: &mut Value, path: &serde_path_to_error::Path) -> Option<Value> {
    let mut segments = path.iter();
    let Segment::Map { key: last } = segments.next_back()? else { return None };
    let parent = segments.try_fold(tree, |node, segment| match segment {
        Segment::Map { key } => node.get_mut(key),
        Segment::Seq { index } => node.get_mut(index),
        _ => None,
    })?;
    parent.as_object_mut()?.remove(last)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::AllocationRequest;

    fn refusal(text: &str) -> String {
        read::<AllocationRequest>(text.as_bytes(), UnknownFields::Refuse).unwrap_err().causes[0].to_string()
    }

    #[test]
    fn a_misspelt_field_or_value_is_named_unless_leniency_is_asked_for() {
        let cases = [
            (r#"{"gameServerSelector": [{}]}"#, "gameServerSelector: is not a known field"),
            (r#"{"gameServerSelectors": [{"matchLabel": {}}]}"#, "gameServerSelectors[0].matchLabel: is not"),
            (r#"{"lists": null, "metadata": {"label": {}}}"#, "metadata.label: is not a known field"),
            (r#"{"gameServerSelectors": [{"gameServerState": "Ready"}]}"#, "gameServerSelectors[0].gameServerState: "),
        ];
        for (text, expected) in cases {
            assert!(refusal(text).starts_with(expected), "{}", refusal(text));
            read::<AllocationRequest>(text.as_bytes(), UnknownFields::Ignore).unwrap();
        }
    }

    #[test]
    fn nulls_a_byte_order_mark_and_crlf_read_as_a_clean_request() {
        let text = "\u{feff}{\"namespace\": \"a\",\r\n\"priorities\": null, \"strict\": null, \"metadata\": null}\r\n";
        let expected = AllocationRequest { namespace: "a".into(), ..AllocationRequest::default() };
        assert_eq!(read(text.as_bytes(), UnknownFields::Refuse), Ok(expected));
    }

    #[test]
    fn a_bad_number_is_told_its_range() {
        let range = "must be a whole number from 0 to 9223372036854775807, not ";
        for bad in ["9223372036854775808", r#""9223372036854775808""#, "-1e30", "1.5", r#""1,000""#, "true"] {
            let action = format!(r#"{{"counters": {{"a": {{"amount": {bad}}}}}}}"#);
            assert!(refusal(&action).starts_with(&format!("counters.a.amount: {range}")), "{}", refusal(&action));
            let selector = format!(r#"{{"gameServerSelectors": [{{"lists": {{"a": {{"minAvailable": {bad}}}}}}}]}}"#);
            assert!(refusal(&selector).contains(range), "{}", refusal(&selector));
            let resource = format!(r#"{{"spec": {action}}}"#);
            let refused = read::<crate::allocation::GameServerAllocation>(resource.as_bytes(), UnknownFields::Refuse);
            assert!(refused.unwrap_err().to_string().contains(range));
        }
        let whole: AllocationRequest = read(br#"{"lists": {"a": {"capacity": 5.0}}}"#, UnknownFields::Refuse).unwrap();
        assert_eq!(whole.lists["a"].capacity, Some(5.into()));
        assert!(refusal(r#"{"wait": 5}"#).contains(r#"a duration such as "5s""#));
    }

    #[test]
    fn a_character_that_breaks_a_request_is_named() {
        let cases = [
            ("{\n\"namespace\":\u{a0}\"a\"}", "line 2 column 13, which is a no-break space (U+00A0)"),
            ("{\u{201c}namespace\u{201d}: 1}", "a curly quote (U+201C)"),
            ("{\"namespace\u{200b}\": \"a\"}", "namespace\\u{200b}: is not a known field"),
        ];
        for (text, expected) in cases {
            assert!(refusal(text).contains(expected), "{}", refusal(text));
        }
    }

    #[test]
    fn malformed_json_is_refused_with_its_place() {
        let deep = format!(r#"{{"metadata": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let cases = [
            (r#"{"namespace": 7}"#, "namespace: invalid type"),
            (r#"{"counters": {"a": {"amount": "x"}}}"#, "counters.a.amount: "),
            (r#"{"gameServerSelectors": [{"matchLabels": {"a": null}}]}"#, "gameServerSelectors[0].matchLabels.a: "),
            (r#"{"namespace": "a", "namespace": "b"}"#, "body: duplicate field `namespace`"),
            (r#"{"namespace": "a"} {}"#, "body: is not valid JSON: trailing characters"),
            (r#"{"namespace": "#, "body: is not valid JSON: EOF"),
            ("[]", "body: invalid type"),
            (&deep, "body: is not valid JSON: recursion limit"),
        ];
        for (text, expected) in cases {
            assert!(refusal(text).starts_with(expected), "{}", refusal(text));
        }
    }
}
