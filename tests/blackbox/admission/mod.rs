//! Defaults and validation: in `lanista check`, and in a real API server with our CRDs and webhooks.

mod check;
mod sidecars;
mod webhooks;

use serde::Deserialize;
use serde_json::Value;

/// A manifest, and what Agones made of it.
#[derive(Deserialize)]
struct Case {
    name: String,
    manifest: Value,
    accepted: bool,
    #[serde(default)]
    spec: Value,
    state: Option<String>,
    #[serde(default)]
    fields: Vec<String>,
}

fn cases() -> Vec<Case> {
    let cases: Vec<Case> =
        include_str!("../../cases/admission.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(cases.iter().any(|case| case.accepted) && cases.iter().any(|case| !case.accepted));
    cases
}

/// Go adds empty objects, which mean nothing.
fn without_empty_objects(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_empty_objects).collect(),
        Value::Object(fields) => (fields.iter().map(|(name, field)| (name, without_empty_objects(field))))
            .filter(|(_, field)| !field.as_object().is_some_and(|fields| fields.is_empty()))
            .collect(),
        scalar => scalar.clone(),
    }
}

impl Case {
    /// `outcome` is the object as stored, or the fields that were blamed.
    fn assert(&self, outcome: Result<&Value, Vec<&str>>) {
        match outcome {
            Ok(stored) => {
                assert!(self.accepted, "{}: accepted", self.name);
                assert_eq!(without_empty_objects(&stored["spec"]), without_empty_objects(&self.spec), "{}", self.name);
                assert_eq!(stored["status"]["state"].as_str(), self.state.as_deref(), "{}", self.name);
            }
            Err(blamed) => {
                let is_right = self.fields.iter().any(|field| blamed.contains(&field.as_str()));
                assert!(!self.accepted && is_right, "{}: blamed {blamed:?}, not {:?}", self.name, self.fields);
            }
        }
    }
}
