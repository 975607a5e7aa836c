//! JSON merge patches (RFC 7386) on text: only the objects that a patch reaches into are taken apart.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The members of one JSON object in order of name, each value still as text.
#[derive(Default)]
pub(crate) struct Fields<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Fields<'a> {
    /// Anything but an object reads as an empty one, as a merge patch wants.
    pub fn parse(json: &'a str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| other.as_ref().cmp(name))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.find(name).ok().map(|at| self.0[at].1.as_ref())
    }

    pub fn set(&mut self, name: &'a str, json: String) {
        match self.find(name) {
            Ok(at) => self.0[at].1 = json.into(),
            Err(at) => self.0.insert(at, (name.into(), json.into())),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Cow<'a, str>> {
        self.find(name).ok().map(|at| self.0.remove(at).1)
    }

    /// Whether the patch changed anything.
    pub fn merge(&mut self, patch: &'a Map<String, Value>) -> bool {
        let mut changed = false;
        for (name, value) in patch {
            if value.is_null() {
                changed |= self.remove(name).is_some();
            } else if let Some(json) = merged(self.get(name), value) {
                self.set(name, json);
                changed = true;
            }
        }
        changed
    }

    pub fn render(&self) -> String {
        let size: usize = self.0.iter().map(|(name, json)| name.len() + json.len() + 4).sum();
        let mut out = String::with_capacity(size + 1);
        out.push('{');
        for (at, (name, json)) in self.0.iter().enumerate() {
            if at > 0 {
                out.push(',');
            }
            if name.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
                out.push_str(&Value::from(name.as_ref()).to_string());
            } else {
                out.extend(["\"", name, "\""]);
            }
            out.extend([":", json]);
        }
        out.push('}');
        out
    }
}

/// The patched value, or `None` if it is the same as `old`.
pub(crate) fn merged(old: Option<&str>, patch: &Value) -> Option<String> {
    if let Value::Object(patch) = patch {
        let old = old.filter(|json| json.starts_with('{'));
        let mut fields = old.map(Fields::parse).unwrap_or_default();
        return (fields.merge(patch) || old.is_none()).then(|| fields.render());
    }
    let new = serde_json::to_string(patch).ok()?;
    // The objects in two equal arrays may hold their members in different orders.
    let reordered = |old: &str| {
        patch.is_array() && old.len() == new.len() && serde_json::from_str::<Value>(old).is_ok_and(|old| old == *patch)
    };
    (!old.is_some_and(|old| old == new || reordered(old))).then_some(new)
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

        struct Members;
        impl<'de> Visitor<'de> for Members {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(16);
                while let Some((Name(name), json)) = map.next_entry::<Name<'de>, &RawValue>()? {
                    members.push((name, json.get().into()));
                }
                members.sort_by(|a, b| a.0.cmp(&b.0));
                Ok(Fields(members))
            }
        }
        deserializer.deserialize_map(Members)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(rng: &mut fastrand::Rng, depth: u32) -> Value {
        let member = |_| {
            let value = match rng.u8(..if depth == 0 { 4 } else { 7 }) {
                0 => Value::Null,
                1 => json!(rng.u8(..2)),
                2 => json!("a\"\n"),
                3 => json!([{ "b": rng.bool(), "a": null }]),
                _ => object(rng, depth - 1),
            };
            (["a", "b", "q\"\\\n", "é"][rng.usize(..4)], value)
        };
        (0..2).map(member).collect()
    }

    #[test]
    fn patching_text_agrees_with_patching_a_tree() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut text, mut tree) = ("{}".to_owned(), json!({}));
        for _ in 0..3000 {
            let (patch, before) = (object(&mut rng, 3), tree.clone());
            json_patch::merge(&mut tree, &patch);
            let new = merged(Some(&text), &patch);
            assert_eq!(new.is_some(), tree != before, "{before} + {patch}");
            text = new.unwrap_or(text);
            assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), tree);
        }
    }
}
