//! Names, labels and annotations.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Verdict;
use super::schema::describe;
use crate::CauseKind;
use crate::resources::{ObjectMeta, TemplateMeta};
use crate::syntax::{self, MAX_ANNOTATION_BYTES, quoted};

const FIELDS: [&str; 15] = [
    "name",
    "generateName",
    "namespace",
    "selfLink",
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "labels",
    "annotations",
    "ownerReferences",
    "finalizers",
    "managedFields",
];

const OWNER_FIELDS: [&str; 6] = ["apiVersion", "kind", "name", "uid", "controller", "blockOwnerDeletion"];

/// Does to an object's own `metadata` what the schema does to the rest.
pub(super) fn prune(object: &mut Value, verdict: &mut Verdict) {
    let Some(Value::Object(fields)) = object.get_mut("metadata") else { return };
    fields.retain(|name, field| {
        if !FIELDS.contains(&name.as_str()) {
            verdict.unknown(format!("metadata.{name}"));
        }
        field
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, text)| text.is_null())
            .for_each(|(_, text)| *text = "".into());
        FIELDS.contains(&name.as_str()) && !field.is_null()
    });
    let owners = fields.get("ownerReferences").and_then(Value::as_array).into_iter().flatten();
    for (at, owner) in owners.filter_map(Value::as_object).enumerate() {
        for name in owner.keys().filter(|name| !OWNER_FIELDS.contains(&name.as_str())) {
            verdict.unknown(format!("metadata.ownerReferences[{at}].{name}"));
        }
    }
}

/// The API server's rules for every object.
pub(super) fn check(object: &Value, verdict: &mut Verdict) {
    let meta = match &object["metadata"] {
        Value::Null => Some(ObjectMeta::default()),
        meta @ Value::Object(_) => verdict.decode::<ObjectMeta>(meta, "metadata"),
        other => return verdict.invalid("metadata", format!("must be of type object, not {}", describe(other))),
    };
    let Some(meta) = meta else { return };
    let mut blame = |field, text: &str, rule: Result<(), syntax::SyntaxError>| {
        if let (false, Err(rule)) = (text.is_empty(), rule) {
            verdict.invalid(field, format!("{} {rule}", quoted(text)));
        }
    };
    blame("metadata.name", &meta.name, syntax::dns_subdomain(&meta.name));
    blame("metadata.generateName", &meta.generate_name, syntax::dns_subdomain(&format!("{}x", meta.generate_name)));
    blame("metadata.namespace", &meta.namespace, syntax::dns_label(&meta.namespace));
    if meta.name.is_empty() && meta.generate_name.is_empty() {
        verdict.required("metadata.name", "name or generateName is required");
    }
    check_maps(&meta.labels, &meta.annotations, "metadata", verdict);
}

/// The name of a Fleet, a set or a server becomes the value of a label.
pub(super) fn check_name_fits_a_label(object: &Value, verdict: &mut Verdict) {
    if object["metadata"]["name"].as_str().is_some_and(|name| name.len() > 63) {
        verdict.add(CauseKind::TooLong, "metadata.name", "must be no more than 63 characters");
    }
}

/// The labels and annotations that a template will put on other objects.
pub(super) fn check_template(meta: &Value, path: &str, verdict: &mut Verdict) {
    if let Some(Some(meta)) = verdict.decode::<Option<TemplateMeta>>(meta, path) {
        check_maps(&meta.labels, &meta.annotations, path, verdict);
    }
}

fn check_maps(
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
    path: &str,
    verdict: &mut Verdict,
) {
    for (key, value) in labels {
        if let Err(rule) = syntax::label_key(key) {
            verdict.invalid(format!("{path}.labels"), format!("key {}: {rule}", quoted(key)));
        }
        if let Err(rule) = syntax::label_value(value) {
            verdict.invalid(format!("{path}.labels"), format!("value {} of {}: {rule}", quoted(value), quoted(key)));
        }
    }
    for key in annotations.keys() {
        if let Err(rule) = syntax::annotation_key(key) {
            verdict.invalid(format!("{path}.annotations"), format!("key {}: {rule}", quoted(key)));
        }
    }
    if annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > MAX_ANNOTATION_BYTES {
        let message = format!("must add up to no more than {MAX_ANNOTATION_BYTES} bytes");
        verdict.add(CauseKind::TooLong, format!("{path}.annotations"), message);
    }
}
