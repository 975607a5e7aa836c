//! Applies a structural schema as the API server does, for the keywords that our CRDs use.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use regex::Regex;
use serde_json::{Map, Value};

use super::Verdict;
use crate::CauseKind;
use crate::syntax::quoted;

/// The API server keeps these whatever the schema says.
const ENVELOPE: [&str; 3] = ["apiVersion", "kind", "metadata"];

#[derive(Debug)]
pub(super) struct Schema {
    root: Value,
    patterns: BTreeMap<String, Regex>,
}

/// A field's path, built only when something is wrong there.
#[derive(Clone, Copy)]
enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl Path<'_> {
    /// The API server writes a map's key in brackets when it reports a duplicate, and after a dot otherwise.
    fn spell(&self, brackets: bool) -> String {
        match *self {
            Path::Root => String::new(),
            Path::Field(Path::Root, name) => name.into(),
            Path::Key(parent, key) if brackets => format!("{}[{key}]", parent.spell(brackets)),
            Path::Field(parent, name) | Path::Key(parent, name) => format!("{}.{name}", parent.spell(brackets)),
            Path::Index(parent, at) => format!("{}[{at}]", parent.spell(brackets)),
        }
    }
}

fn child<'a>(schema: &'a Value, path: &'a Path<'a>, name: &'a str) -> Option<(&'a Value, Path<'a>)> {
    match schema["properties"].get(name) {
        Some(field) => Some((field, Path::Field(path, name))),
        None => Some((schema.get("additionalProperties")?, Path::Key(path, name))),
    }
}

impl Schema {
    pub fn new(root: Value) -> Self {
        fn collect(schema: &Value, patterns: &mut BTreeMap<String, Regex>) {
            if let Some(pattern) = schema["pattern"].as_str()
                && let Ok(regex) = Regex::new(pattern)
            {
                patterns.insert(pattern.into(), regex);
            }
            schema.as_object().into_iter().flat_map(Map::values).for_each(|inner| collect(inner, patterns));
        }
        let mut patterns = BTreeMap::new();
        collect(&root, &mut patterns);
        Self { root, patterns }
    }

    /// Drops and notes unknown fields, drops nulls where none may be; then fills in defaults.
    pub fn prune_and_default(&self, object: &mut Value, verdict: &mut Verdict) {
        prune_and_default(&self.root, object, &Path::Root, verdict);
    }

    pub fn check(&self, object: &Value, verdict: &mut Verdict) {
        self.check_node(&self.root, object, &Path::Root, verdict);
    }

    fn check_node(&self, schema: &Value, value: &Value, path: &Path, verdict: &mut Verdict) {
        let wanted = schema["type"].as_str().unwrap_or("integer or string");
        match value {
            Value::Null if schema["nullable"] == true => {}
            Value::Bool(_) if wanted == "boolean" => {}
            Value::Number(number) if wanted.starts_with("integer") && number.is_i64() => {
                check_bounds(schema, ["minimum", "maximum"], number.as_i64(), "", path, verdict);
            }
            Value::Number(_) if wanted.starts_with("integer") => {
                let [least, most] = [("minimum", i64::MIN), ("maximum", i64::MAX)]
                    .map(|(keyword, widest)| schema[keyword].as_i64().unwrap_or(widest));
                let message = format!("must be a whole number from {least} to {most}, not {}", describe(value));
                verdict.invalid(path.spell(false), message);
            }
            Value::String(text) if wanted.ends_with("string") => self.check_text(schema, text, path, verdict),
            Value::Array(items) if wanted == "array" => self.check_items(schema, items, path, verdict),
            Value::Object(fields) if wanted == "object" => self.check_fields(schema, fields, path, verdict),
            _ => verdict.invalid(path.spell(false), format!("must be of type {wanted}, not {}", describe(value))),
        }
    }

    fn check_text(&self, schema: &Value, text: &str, path: &Path, verdict: &mut Verdict) {
        check_bounds(schema, ["minLength", "maxLength"], length(text.chars().count()), " characters", path, verdict);
        if let Some(allowed) = schema["enum"].as_array().filter(|allowed| !allowed.iter().any(|one| one == text)) {
            let allowed = allowed.iter().map(Value::to_string).collect::<Vec<_>>().join(", ");
            let message = format!("{} is not one of the supported values: {allowed}", quoted(text));
            verdict.add(CauseKind::NotSupported, path.spell(false), message);
        }
        let pattern = schema["pattern"].as_str().and_then(|pattern| self.patterns.get(pattern));
        if let Some(pattern) = pattern.filter(|pattern| !pattern.is_match(text)) {
            verdict.invalid(path.spell(false), format!("{} must match {pattern}", quoted(text)));
        }
        match schema["format"].as_str() {
            Some("byte") if base64::engine::general_purpose::STANDARD.decode(text).is_err() => {
                verdict.invalid(path.spell(false), "must be base64");
            }
            Some("date-time") if text.parse::<jiff::Timestamp>().is_err() => {
                verdict.invalid(path.spell(false), format!("{} is not a time in RFC 3339", quoted(text)));
            }
            _ => {}
        }
    }

    fn check_items(&self, schema: &Value, items: &[Value], path: &Path, verdict: &mut Verdict) {
        check_bounds(schema, ["minItems", "maxItems"], length(items.len()), " items", path, verdict);
        let mut seen = (schema["x-kubernetes-list-type"] == "set").then(BTreeSet::new);
        for (at, item) in items.iter().enumerate() {
            let path = Path::Index(path, at);
            self.check_node(&schema["items"], item, &path, verdict);
            if let (Some(seen), Some(text)) = (&mut seen, item.as_str())
                && !seen.insert(text)
            {
                verdict.add(CauseKind::Duplicate, path.spell(true), format!("{} is in the list twice", quoted(text)));
            }
        }
    }

    fn check_fields(&self, schema: &Value, fields: &Map<String, Value>, path: &Path, verdict: &mut Verdict) {
        check_bounds(schema, ["minProperties", "maxProperties"], length(fields.len()), " keys", path, verdict);
        let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for name in required.filter(|name| !fields.contains_key(*name)) {
            verdict.required(Path::Field(path, name).spell(false), "is required");
        }
        for (name, field) in fields {
            if let Some((schema, path)) = child(schema, path, name) {
                self.check_node(schema, field, &path, verdict);
            }
        }
    }
}

fn prune_and_default(schema: &Value, value: &mut Value, path: &Path, verdict: &mut Verdict) {
    match value {
        Value::Object(fields) if schema["type"] == "object" => {
            fields.retain(|name, field| match child(schema, path, name) {
                Some((schema, _)) if field.is_null() => schema["nullable"] == true,
                Some((schema, path)) => {
                    prune_and_default(schema, field, &path, verdict);
                    true
                }
                None if matches!(path, Path::Root) && ENVELOPE.contains(&name.as_str()) => true,
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => true,
                None => {
                    verdict.unknown(Path::Field(path, name).spell(false));
                    false
                }
            });
            for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = field.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
        }
        Value::Array(items) if schema["type"] == "array" => {
            for (at, item) in items.iter_mut().enumerate() {
                prune_and_default(&schema["items"], item, &Path::Index(path, at), verdict);
            }
        }
        _ => {}
    }
}

fn length(count: usize) -> Option<i64> {
    count.try_into().ok()
}

fn check_bounds(
    schema: &Value,
    keywords: [&str; 2],
    size: Option<i64>,
    unit: &str,
    path: &Path,
    verdict: &mut Verdict,
) {
    let (Some(size), [least, most]) = (size, keywords.map(|keyword| schema[keyword].as_i64())) else { return };
    let verb = if unit.is_empty() { "be" } else { "have" };
    if let Some(least) = least.filter(|least| size < *least) {
        verdict.invalid(path.spell(false), format!("must {verb} at least {least}{unit}, not {size}"));
    }
    if let Some(most) = most.filter(|most| size > *most) {
        let kind = match keywords[1] {
            "maximum" => CauseKind::Invalid,
            "maxLength" => CauseKind::TooLong,
            _ => CauseKind::TooMany,
        };
        verdict.add(kind, path.spell(false), format!("must {verb} at most {most}{unit}, not {size}"));
    }
}

pub(crate) fn describe(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(value) => format!("the boolean {value}"),
        Value::Number(value) => format!("the number {value}"),
        Value::String(text) => format!("the string {}", quoted(text)),
        Value::Array(_) => "an array".into(),
        Value::Object(_) => "an object".into(),
    }
}
