//! The mutating and validating webhooks.

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use lanista_api::{Cause, Kind, admission};
use lanista_store::Clock;
use serde::Deserialize;
use serde_json::{Value, json};

/// A review holds two objects, and the API server takes none above 3 MiB.
const MAX_REVIEW_BYTES: usize = 7 << 20;

/// Serves `/mutate` and `/validate`. It holds no state, so every replica can serve it.
///
/// With `player_tracking`, every new server gets `status.players`, as under Agones's gate of that name.
pub fn router(player_tracking: bool) -> Router {
    let defaults = move |kind, request: &Request| mutate(kind, request, player_tracking);
    Router::new()
        .route("/mutate", post(move |body: Bytes| async move { review(&body, defaults) }))
        .route("/validate", post(|body: Bytes| async move { review(&body, validate) }))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
}

/// The `rules` of the mutating and of the validating webhook configuration.
pub fn webhook_rules() -> (Value, Value) {
    let rule = |kind: Kind, operations: &[&str]| {
        let (group, version) = group_and_version(kind);
        json!({"apiGroups": [group], "apiVersions": [version], "resources": [kind.plural()], "operations": operations})
    };
    let both = ["CREATE", "UPDATE"];
    let mut rules =
        vec![rule(Kind::GameServer, &["CREATE"]), rule(Kind::Fleet, &both), rule(Kind::FleetAutoscaler, &both)];
    let mutating = json!(rules);
    rules.push(rule(Kind::GameServerSet, &both));
    (mutating, rules.into())
}

fn group_and_version(kind: Kind) -> (&'static str, &'static str) {
    kind.api_version().split_once('/').unwrap_or(("", kind.api_version()))
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    uid: String,
    sub_resource: Option<String>,
    #[serde(default)]
    object: Value,
    old_object: Option<Value>,
}

fn review(body: &[u8], answer: impl Fn(Kind, &Request) -> Value) -> Result<Json<Value>, (StatusCode, String)> {
    let Review { request } = serde_json::from_slice(body)
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {error}\n")))?;
    let is = |kind: &Kind| request.object["kind"] == kind.name() && request.object["apiVersion"] == kind.api_version();
    let mut response = match Kind::CUSTOM.into_iter().find(is) {
        Some(kind) if request.sub_resource.as_deref().unwrap_or_default().is_empty() => answer(kind, &request),
        _ => json!({"allowed": true}),
    };
    response["uid"] = request.uid.into();
    Ok(Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})))
}

fn mutate(kind: Kind, request: &Request, player_tracking: bool) -> Value {
    let mut object = request.object.clone();
    admission::mutate(kind, &mut object, request.old_object.as_ref());
    if player_tracking
        && kind == Kind::GameServer
        && let Some(Value::Object(status)) = object.get_mut("status")
        && status.get("players").is_none_or(Value::is_null)
    {
        status.insert("players".into(), json!({"count": 0, "capacity": 0}));
    }
    let changed = object.as_object().into_iter().flatten().filter(|(name, value)| request.object[name] != **value);
    let patch: Vec<_> =
        changed.map(|(name, value)| json!({"op": "add", "path": format!("/{name}"), "value": value})).collect();
    if patch.is_empty() {
        return json!({"allowed": true});
    }
    let patch = base64::engine::general_purpose::STANDARD.encode(Value::from(patch).to_string());
    json!({"allowed": true, "patchType": "JSONPatch", "patch": patch})
}

fn validate(kind: Kind, request: &Request) -> Value {
    let verdict = admission::validate(kind, &request.object, request.old_object.as_ref(), Clock::system().now());
    let spell = |causes: &[Cause]| causes.iter().map(Cause::to_string).collect::<Vec<_>>();
    let mut response = json!({"allowed": verdict.faults.is_empty(), "warnings": spell(&verdict.warnings)});
    if !verdict.faults.is_empty() {
        let (group, _) = group_and_version(kind);
        let name = request.object["metadata"]["name"].as_str().unwrap_or_default();
        response["status"] = json!({
            "status": "Failure",
            "code": 422,
            "reason": "Invalid",
            "message": format!("{kind}.{group} {name:?} is invalid: {}", spell(&verdict.faults).join("; ")),
            "details": {"group": group, "kind": kind.name(), "name": name, "causes": verdict.faults},
        });
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respond(request: Value, answer: fn(Kind, &Request) -> Value) -> Value {
        review(json!({"request": request}).to_string().as_bytes(), answer).unwrap().0["response"].take()
    }

    #[test]
    fn other_kinds_subresources_and_deletions_pass() {
        let fleet = json!({"apiVersion": "agones.dev/v1", "kind": "Fleet"});
        let requests = [
            json!({"uid": "1", "object": {"apiVersion": "v1", "kind": "Pod"}}),
            json!({"uid": "1", "object": fleet, "subResource": "status"}),
            json!({"uid": "1", "object": null, "oldObject": fleet}),
        ];
        for request in requests {
            assert_eq!(respond(request, validate), json!({"uid": "1", "allowed": true}));
        }
        assert_eq!(respond(json!({"uid": "1", "object": fleet}), validate)["status"]["code"], 422);
    }

    #[test]
    fn with_player_tracking_every_new_server_has_players() {
        let players = |spec: Value, answer| {
            let server =
                json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "spec": spec, "status": {"players": null}});
            let response = respond(json!({"uid": "1", "object": server}), answer);
            let patch = base64::engine::general_purpose::STANDARD.decode(response["patch"].as_str().unwrap()).unwrap();
            let patch: Vec<Value> = serde_json::from_slice(&patch).unwrap();
            patch.iter().find(|change| change["path"] == "/status").unwrap()["value"]["players"].clone()
        };
        assert_eq!(players(json!({}), |kind, request| mutate(kind, request, false)), Value::Null);
        for (spec, capacity) in [(json!({}), 0), (json!({"players": {"initialCapacity": 4}}), 4)] {
            assert_eq!(
                players(spec, |kind, request| mutate(kind, request, true)),
                json!({"count": 0, "capacity": capacity})
            );
        }
    }

    #[test]
    fn a_body_that_is_no_review_is_a_bad_request() {
        for body in ["", "{}", &format!(r#"{{"request": {{"uid": "1", "object": {}"#, "[".repeat(100_000))] {
            assert_eq!(review(body.as_bytes(), validate).unwrap_err().0, StatusCode::BAD_REQUEST);
        }
    }
}
