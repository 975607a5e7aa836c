//! Reads manifests as `kubectl` does, and remembers the line of every field.

mod invisible;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;

use serde_json::Value;

use self::tree::{Lines, Node};
use crate::Kind;

/// The most bytes of one manifest: a dump of some 50,000 game servers.
pub const MAX_BYTES: usize = 256 << 20;

/// One Kubernetes object.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    lines: Lines,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
#[non_exhaustive]
pub struct ManifestError {
    pub line: usize,
    pub message: String,
}

impl ManifestError {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// The objects of a YAML or JSON text, with each `List` opened and empty documents left out.
pub fn parse(bytes: &[u8]) -> Result<Vec<Document>, ManifestError> {
    if bytes.len() > MAX_BYTES {
        return Err(ManifestError::new(1, format!("larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    // This goes by the byte order mark, so it also reads the UTF-16 that PowerShell redirects to.
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.split(char::REPLACEMENT_CHARACTER).next().map_or(0, |good| line_ends(good.as_bytes()));
        return Err(ManifestError::new(1 + line, "not text in UTF-8 or UTF-16"));
    }
    let text = text.trim_start_matches('\u{feff}');
    let (nodes, mut documents) = (read(text), Vec::new());
    if let Some(error) = invisible::culprit(text, nodes.as_deref().ok()) {
        return Err(error);
    }
    for node in nodes? {
        unpack(node, &mut documents)?;
    }
    Ok(documents)
}

fn read(text: &str) -> Result<Vec<Node>, ManifestError> {
    json_stream(text).map_or_else(|| tree::read(text), Ok)
}

fn line_ends(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// JSON objects one after another, as `jq` writes them, are not YAML; but each one is.
fn json_stream(text: &str) -> Option<Vec<Node>> {
    text.trim_start().starts_with('{').then_some(())?;
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut nodes, mut start, mut lines_before) = (Vec::new(), 0, 0);
    while let Some(object) = stream.next() {
        object.ok()?;
        let object = &text[start..stream.byte_offset()];
        nodes.extend(tree::read_after(&object.replace('\t', " "), lines_before).ok()?);
        (start, lines_before) = (stream.byte_offset(), lines_before + line_ends(object.as_bytes()));
    }
    Some(nodes)
}

fn unpack(Node { mut value, lines }: Node, documents: &mut Vec<Document>) -> Result<(), ManifestError> {
    if value.is_null() {
        return Ok(());
    }
    if !value.is_object() {
        return Err(ManifestError::new(lines.line, "not a Kubernetes object, which has an apiVersion and a kind"));
    }
    let of = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(String::from);
    let Some(of) = of.filter(|_| value.get("items").is_some()) else {
        documents.push(Document { value, lines });
        return Ok(());
    };
    let lines = lines.into_child("items");
    let items = match value["items"].take() {
        Value::Array(items) => items,
        Value::Null => Vec::new(),
        _ => return Err(ManifestError::new(lines.line, "the items of a List must be an array")),
    };
    for (mut item, (_, lines)) in items.into_iter().zip(lines.children) {
        // The API server leaves these out of the items of a `FleetList`.
        if let (Value::Object(fields), false) = (&mut item, of.is_empty()) {
            fields.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
            fields.entry("kind").or_insert_with(|| of.as_str().into());
        }
        unpack(Node { value: item, lines }, documents)?;
    }
    Ok(())
}

impl Document {
    /// The object's kind, if it is one that lanista defines.
    pub fn kind(&self) -> Option<Kind> {
        let is = |kind: &Kind| self.value["kind"] == kind.name() && self.value["apiVersion"] == kind.api_version();
        Kind::CUSTOM.into_iter().find(is)
    }

    /// The line, from 1, of a field such as `spec.ports[0].hostPort`; if it is absent, that of its nearest parent.
    pub fn line_of(&self, path: &str) -> usize {
        self.lines.find(path)
    }

    /// Each key that its mapping has already, with its line. `value` has the last one.
    pub fn repeated_keys(&self) -> Vec<(usize, &str)> {
        let mut found = Vec::new();
        self.lines.repeated(&mut found);
        found
    }
}
