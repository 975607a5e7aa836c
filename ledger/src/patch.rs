//! Which patches may become records.

use std::collections::BTreeMap;

use lanista_api::ledger::SDK_WRITE;
use lanista_api::resources::{Counter, List, State};
use lanista_api::{keys, syntax};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cache::{Server, splice};

/// What Kubernetes allows, less room for the ledger's own annotations.
const ANNOTATION_BYTES: usize = 255 * 1024;
/// Under the limits of etcd, and of a line to a sidecar.
const OBJECT_BYTES: usize = 900 * 1024;

/// An allocation is answered before Kubernetes has seen it, so what Kubernetes would refuse is refused here.
pub fn check_size(server: &Server, patch: &RawValue) -> Result<(), String> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Object {
        metadata: Metadata,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Metadata {
        annotations: BTreeMap<String, String>,
    }
    if server.shown.len() + patch.get().len() <= ANNOTATION_BYTES {
        return Ok(());
    }
    let after = splice(&server.shown, patch.get());
    let Object { metadata } = serde_json::from_slice(&after).unwrap_or_default();
    if metadata.annotations.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>() > ANNOTATION_BYTES {
        return Err(format!("metadata.annotations: Too long: must have at most {ANNOTATION_BYTES} bytes"));
    } else if after.len().max(patch.get().len()) > OBJECT_BYTES {
        return Err(format!("the game server's metadata and status must have at most {OBJECT_BYTES} bytes"));
    }
    Ok(())
}

/// All that the SDK can change.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SdkPatch {
    metadata: SdkMetadata,
    status: SdkStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SdkMetadata {
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct SdkStatus {
    state: Option<State>,
    reserved_until: Option<String>,
    players: Option<serde_json::Map<String, Value>>,
    counters: BTreeMap<String, Counter>,
    lists: BTreeMap<String, List>,
}

pub fn check_sdk_patch(patch: &Value) -> Result<(), String> {
    let SdkPatch { mut metadata, status } = SdkPatch::deserialize(patch).map_err(|error| error.to_string())?;
    let fault = |name: &str, why: &dyn std::fmt::Display| format!("{}: {why}", syntax::quoted(name));
    // A game that ends its match removes the id, and may not set one.
    metadata.annotations.retain(|name, value| name != keys::ALLOCATION_ID || value.is_some());
    let is_the_games =
        |name: &str| name.starts_with(keys::SDK_PREFIX) || [SDK_WRITE, keys::LAST_ALLOCATED].contains(&name);
    if let Some(name) = metadata.labels.keys().chain(metadata.annotations.keys()).find(|name| !is_the_games(name)) {
        return Err(fault(name, &"is not the SDK's to set"));
    }
    for (name, value) in &metadata.labels {
        syntax::label_key(name).and(syntax::label_value(value)).map_err(|why| fault(name, &why))?;
    }
    metadata.annotations.keys().try_for_each(|name| syntax::annotation_key(name).map_err(|why| fault(name, &why)))?;
    match status.state {
        Some(state) if state < State::RequestReady => Err(fault(state.as_str(), &"is not a state that the SDK sets")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_sidecar_may_change_only_what_the_sdk_can() {
        let annotations = |name: &str| json!({ "metadata": { "annotations": { name: "x" } } });
        let counter = json!({ "status": { "state": "Allocated", "counters": { "a": { "count": 1, "capacity": 2 } } } });
        assert_eq!((check_sdk_patch(&annotations(keys::ACK)), check_sdk_patch(&counter)), (Ok(()), Ok(())));
        for (patch, cause) in [
            (annotations(keys::ALLOCATION_ID), "is not the SDK's to set"),
            (annotations(keys::ALLOCATIONS), "is not the SDK's to set"),
            (annotations(lanista_api::ledger::ENROLMENT), "is not the SDK's to set"),
            (json!({ "metadata": { "labels": { "agones.dev/sdk-a": "no spaces" } } }), "agones.dev/sdk-a"),
            (json!({ "spec": {} }), "unknown field `spec`"),
            (json!({ "status": { "address": "elsewhere" } }), "unknown field `address`"),
            (json!({ "status": { "state": "Starting" } }), "is not a state that the SDK sets"),
        ] {
            assert!(check_sdk_patch(&patch).unwrap_err().contains(cause), "{patch}");
        }
    }
}
