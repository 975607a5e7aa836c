//! Which patches may become records.

use std::collections::BTreeMap;

use lanista_api::resources::{Counter, List, State};
use lanista_api::{keys, syntax};
use lanista_store::merge::splice;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::cache::Server;

/// What Kubernetes allows, less room for the ledger's own annotations.
const ANNOTATION_BYTES: usize = 255 * 1024;
/// Under the limits of etcd, and of a message to a sidecar.
const OBJECT_BYTES: usize = 900 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("metadata.annotations: Too long: must have at most {ANNOTATION_BYTES} bytes")]
    AnnotationsTooLong,
    #[error("the game server's metadata and status must have at most {OBJECT_BYTES} bytes")]
    TooLarge,
    #[error(transparent)]
    Unreadable(#[from] serde_json::Error),
    #[error("{}: is not the SDK's to set", syntax::quoted(.0))]
    NotTheSdks(String),
    #[error("{}: {}", syntax::quoted(.0), .1)]
    Syntax(String, syntax::SyntaxError),
}

/// An allocation is answered before Kubernetes has seen it, so what Kubernetes would refuse is refused here.
pub fn check_size(server: &Server, patch: &RawValue) -> Result<(), Error> {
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
        return Err(Error::AnnotationsTooLong);
    } else if after.len().max(patch.get().len()) > OBJECT_BYTES {
        return Err(Error::TooLarge);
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

/// Returns the patch as it was checked, whatever repeated names or spaces its text had.
pub fn read_sdk_patch(text: &str) -> Result<Box<RawValue>, Error> {
    let patch: Value = serde_json::from_str(text)?;
    let SdkPatch { mut metadata, status } = SdkPatch::deserialize(&patch)?;
    // A game that ends its match removes the id, and may not set one.
    metadata.annotations.retain(|name, value| name != keys::ALLOCATION_ID || value.is_some());
    let is_the_games =
        |name: &str| name.starts_with(keys::SDK_PREFIX) || [keys::SDK_WRITE, keys::LAST_ALLOCATED].contains(&name);
    if let Some(name) = metadata.labels.keys().chain(metadata.annotations.keys()).find(|name| !is_the_games(name)) {
        return Err(Error::NotTheSdks(name.clone()));
    }
    for (name, value) in &metadata.labels {
        syntax::label_key(name).and(syntax::label_value(value)).map_err(|why| Error::Syntax(name.clone(), why))?;
    }
    for name in metadata.annotations.keys() {
        syntax::annotation_key(name).map_err(|why| Error::Syntax(name.clone(), why))?;
    }
    match status.state {
        Some(state) if state < State::RequestReady => Err(Error::NotTheSdks(state.to_string())),
        _ => Ok(serde_json::value::to_raw_value(&patch)?),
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
        for patch in [annotations(keys::ACK), counter] {
            assert_eq!(read_sdk_patch(&format!("{patch:#}")).unwrap().get(), patch.to_string());
        }
        for (patch, cause) in [
            (annotations(keys::ALLOCATION_ID), "is not the SDK's to set"),
            (annotations(keys::ALLOCATIONS), "is not the SDK's to set"),
            (annotations(lanista_api::ledger::ENROLMENT), "is not the SDK's to set"),
            (json!({ "metadata": { "labels": { "agones.dev/sdk-a": "no spaces" } } }), "agones.dev/sdk-a"),
            (json!({ "spec": {} }), "unknown field `spec`"),
            (json!({ "status": { "address": "elsewhere" } }), "unknown field `address`"),
            (json!({ "status": { "state": "Starting" } }), "\"Starting\": is not the SDK's to set"),
        ] {
            assert!(read_sdk_patch(&patch.to_string()).unwrap_err().to_string().contains(cause), "{patch}");
        }
    }
}
