//! Builds JSON values from YAML events, with the line of each part, resolving anchors and merge keys.

use std::collections::BTreeMap;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::{ManifestError, scalar};

const MAX_DEPTH: usize = 100;
/// The most memory that anchors and aliases may copy, counting `NODE_BYTES` for each value besides its text.
const MAX_COPIED_BYTES: usize = 256 << 20;
const NODE_BYTES: usize = 128;

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("an alias inside its own anchor")]
    Recursive,
    #[error("<< takes a mapping, or a list of mappings")]
    Merge,
    #[error("a key must be text; is this a template that has not been rendered?")]
    Key,
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("aliases expand beyond the limit of {} MiB", MAX_COPIED_BYTES >> 20)]
    TooLarge,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Lines {
    pub line: usize,
    is_repeated: bool,
    /// By key, or by index in decimal.
    pub children: Vec<(String, Lines)>,
}

impl Lines {
    /// A key may hold dots itself, so the longest one that the path starts with is the one meant.
    pub fn find(&self, path: &str) -> usize {
        let path = path.trim_start_matches(['.', '[', ']']);
        let leads =
            |key: &str| path.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[', ']']));
        let child =
            self.children.iter().filter(|(key, _)| !path.is_empty() && leads(key)).max_by_key(|(key, _)| key.len());
        child.map_or(self.line, |(key, lines)| lines.find(&path[key.len()..]))
    }

    pub fn into_child(self, name: &str) -> Lines {
        self.children.into_iter().rfind(|(key, _)| key == name).map(|(_, lines)| lines).unwrap_or_default()
    }

    pub fn repeated<'a>(&'a self, found: &mut Vec<(usize, &'a str)>) {
        for (key, lines) in &self.children {
            found.extend(lines.is_repeated.then_some((lines.line, key.as_str())));
            lines.repeated(found);
        }
    }

    fn depth(&self) -> usize {
        self.children.iter().map(|(_, lines)| lines.depth() + 1).max().unwrap_or(0)
    }

    fn bytes(&self) -> usize {
        NODE_BYTES + self.children.iter().map(|(key, lines)| 2 * key.len() + lines.bytes()).sum::<usize>()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub lines: Lines,
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        _ => 0,
    }
}

enum Key {
    Named(String, usize),
    Merge,
}

/// A sequence or mapping that has not ended yet.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Key>,
    merged: Vec<Node>,
}

#[derive(Default)]
struct Builder {
    open: Vec<Open>,
    anchors: BTreeMap<usize, Node>,
    copied_bytes: usize,
    documents: Vec<Node>,
}

pub(super) fn read(text: &str) -> Result<Vec<Node>, ManifestError> {
    read_after(text, 0)
}

/// Reads a text that starts `lines_before` lines into its file.
pub(super) fn read_after(text: &str, lines_before: usize) -> Result<Vec<Node>, ManifestError> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text) {
        let (event, span) =
            event.map_err(|error| ManifestError::new(lines_before + error.marker().line(), error.info()))?;
        let line = lines_before + span.start.line();
        builder.take(event, line).map_err(|fault| ManifestError::new(line, fault.to_string()))?;
    }
    Ok(builder.documents)
}

impl Builder {
    fn take(&mut self, event: Event, line: usize) -> Result<(), Fault> {
        let node = |value| Node { value, lines: Lines { line, ..Lines::default() } };
        match event {
            Event::SequenceStart { anchor_id, .. } => self.begin(node(Value::Array(Vec::new())), anchor_id),
            Event::MappingStart { anchor_id, .. } => self.begin(node(Map::new().into()), anchor_id),
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                if let Some(Open { node, key: key @ None, .. }) = self.open.last_mut()
                    && node.value.is_object()
                    && is_plain
                    && value == "<<"
                {
                    *key = Some(Key::Merge);
                    return Ok(());
                }
                let is_text = match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                    Some(suffix) => suffix == "str",
                    None => !is_plain,
                };
                self.add(node(if is_text { value.as_ref().into() } else { scalar::resolve(&value) }), anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let target = self.anchors.get(&anchor_id).ok_or(Fault::Recursive)?;
                check_depth(self.open.len() + target.lines.depth())?;
                let mut copy = copy(target, &mut self.copied_bytes)?;
                copy.lines.line = line;
                self.add(copy, 0)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, node: Node, anchor: usize) -> Result<(), Fault> {
        self.open.push(Open { node, anchor, key: None, merged: Vec::new() });
        check_depth(self.open.len())
    }

    /// A mapping's own keys win over merged ones, and an earlier merged mapping over a later one.
    fn end(&mut self) -> Result<(), Fault> {
        let Some(Open { mut node, anchor, merged, .. }) = self.open.pop() else { return Ok(()) };
        for source in merged {
            let (Value::Object(fields), Value::Object(mut offered)) = (&mut node.value, source.value) else {
                return Err(Fault::Merge);
            };
            for (key, lines) in source.lines.children.into_iter().rev() {
                if let Some(field) = offered.remove(&key).filter(|_| !fields.contains_key(&key)) {
                    fields.insert(key.clone(), field);
                    node.lines.children.push((key, lines));
                }
            }
        }
        self.add(node, anchor)
    }

    fn add(&mut self, node: Node, anchor: usize) -> Result<(), Fault> {
        if anchor != 0 {
            self.anchors.insert(anchor, copy(&node, &mut self.copied_bytes)?);
        }
        let Some(parent) = self.open.last_mut() else {
            self.documents.push(node);
            return Ok(());
        };
        let Node { value, mut lines } = node;
        match (&mut parent.node.value, parent.key.take(), value) {
            (Value::Array(items), _, value) => {
                parent.node.lines.children.push((items.len().to_string(), lines));
                items.push(value);
            }
            (Value::Object(fields), Some(Key::Named(key, line)), value) => {
                lines.line = line;
                lines.is_repeated = fields.insert(key.clone(), value).is_some();
                parent.node.lines.children.push((key, lines));
            }
            (_, Some(_), Value::Array(sources)) => {
                parent
                    .merged
                    .extend(sources.into_iter().zip(lines.children).map(|(value, (_, lines))| Node { value, lines }));
            }
            (_, Some(_), value) => parent.merged.push(Node { value, lines }),
            (_, None, Value::Array(_) | Value::Object(_)) => {
                return Err(Fault::Key);
            }
            (_, None, Value::String(key)) => parent.key = Some(Key::Named(key, lines.line)),
            (_, None, key) => parent.key = Some(Key::Named(key.to_string(), lines.line)),
        }
        Ok(())
    }
}

fn check_depth(depth: usize) -> Result<(), Fault> {
    if depth > MAX_DEPTH { Err(Fault::TooDeep) } else { Ok(()) }
}

fn copy(node: &Node, copied_bytes: &mut usize) -> Result<Node, Fault> {
    *copied_bytes += node.lines.bytes() + text_bytes(&node.value);
    if *copied_bytes > MAX_COPIED_BYTES {
        return Err(Fault::TooLarge);
    }
    Ok(node.clone())
}
