//! The writes of the simulated scheduler, kubelet and game.

use std::net::Ipv4Addr;
use std::time::Duration;

use lanista_api::{Key, Kind, Version};
use lanista_store::{Part, StoreError};
use serde_json::{Value, json};

use super::state::{Pod, Task};
use super::{Game, Nodes};

const RETRY: Duration = Duration::from_millis(200);

impl Nodes {
    /// Makes the game in a Pod exit. The Pod ends with it, or starts it again, as its restart policy says.
    pub async fn exit(&self, pod: &Key, code: i32) -> Result<(), StoreError> {
        self.change_pod(pod, Part::Status, |pod| exited(pod, code)).await
    }

    /// Ends a Pod as a kubelet that is short of memory does.
    pub async fn evict(&self, pod: &Key) -> Result<(), StoreError> {
        let status = json!({ "phase": "Failed", "reason": "Evicted", "message": "The node was low on memory." });
        self.change_pod(pod, Part::Status, |_| json!({ "status": status })).await
    }

    async fn change_pod(&self, key: &Key, part: Part, patch: impl Fn(&Pod) -> Value) -> Result<(), StoreError> {
        loop {
            let pod = self.store.get(Kind::Pod, key).await?;
            let pod: Pod = serde_json::from_slice(&pod).map_err(|error| StoreError::Invalid(error.to_string()))?;
            match self.store.patch(Kind::Pod, key, part, pod.metadata.resource_version, patch(&pod)).await {
                Err(StoreError::Conflict) => {}
                result => return result.map(drop),
            }
        }
    }

    /// Tries until the task is done, or the object has changed and the watch will say so.
    pub(super) async fn perform(&self, key: Key, task: Task) -> Key {
        loop {
            match self.attempt(&key, &task).await {
                Ok(()) | Err(StoreError::Conflict | StoreError::NotFound) => return key,
                Err(error) => {
                    tracing::warn!(pod = ?key.to_string(), error = ?error.to_string(), "a simulated node failed")
                }
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn attempt(&self, key: &Key, task: &Task) -> Result<(), StoreError> {
        let patch = async |kind, part, version: Version, patch| {
            self.store.patch(kind, key, part, version, patch).await.map(drop)
        };
        let path = format!("/api/v1/namespaces/{}/pods/{}", key.namespace, key.name);
        match (task, &self.settings.client) {
            (Task::Bind(node), Some(client)) => {
                let binding = json!({ "metadata": { "name": key.name }, "target": { "kind": "Node", "name": node } });
                let sent = send(client, http::Request::post(format!("{path}/binding")), binding).await;
                if sent != Err(StoreError::Conflict) {
                    return sent;
                }
                // A Pod is given one binding, so a refusal counts only if it is true. One from an API server that
                // is starting need not be.
                let pod = serde_json::from_slice::<Value>(&self.store.get(Kind::Pod, key).await?).unwrap_or_default();
                match pod["spec"]["nodeName"].is_string() || pod["metadata"]["deletionTimestamp"].is_string() {
                    true => sent,
                    false => Err(StoreError::Unknown("the binding was refused".into())),
                }
            }
            (Task::Bind(node), None) => {
                self.change_pod(key, Part::Main, |_| json!({ "spec": { "nodeName": node } })).await
            }
            (Task::Finish(uid), Some(client)) => {
                let options = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": uid } });
                send(client, http::Request::delete(path), options).await
            }
            (Task::Finish(_), None) => Ok(()),
            (Task::Refuse(version, why), _) => {
                let condition =
                    json!({ "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": why });
                patch(Kind::Pod, Part::Status, *version, json!({ "status": { "conditions": [condition] } })).await
            }
            (Task::Start(pod, game), _) => {
                patch(Kind::Pod, Part::Status, pod.metadata.resource_version, started(pod, *game)).await
            }
            (Task::RequestReady(version), _) => {
                patch(Kind::GameServer, Part::Main, *version, json!({ "status": { "state": "RequestReady" } })).await
            }
        }
    }
}

async fn send(client: &kube::Client, request: http::request::Builder, body: Value) -> Result<(), StoreError> {
    let request = request.header(http::header::CONTENT_TYPE, "application/json").body(body.to_string().into_bytes());
    match client.request_text(request.map_err(|error| StoreError::Invalid(error.to_string()))?).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Err(StoreError::Conflict),
        Err(error) => Err(StoreError::Unknown(error.to_string())),
    }
}

fn started(pod: &Pod, game: Game) -> Value {
    let mut patch = match game {
        Game::Plays | Game::Hangs => status(pod, "Running", 0, json!({ "running": {} }), json!({})),
        Game::Exits(code) if restarts(pod, code) => {
            let waiting =
                json!({ "waiting": { "reason": "CrashLoopBackOff", "message": "back-off restarting the game" } });
            status(pod, "Running", 1, waiting, terminated(code))
        }
        Game::Exits(code) => exited(pod, code),
        Game::Missing => {
            let image = pod.game().map_or("", |game| &game.image);
            let waiting =
                json!({ "reason": "ImagePullBackOff", "message": format!("Back-off pulling image {image:?}") });
            status(pod, "Pending", 0, json!({ "waiting": waiting }), json!({}))
        }
    };
    let ip = Ipv4Addr::from(0x0a00_0000 | pod.metadata.resource_version.0 as u32 & 0xff_ffff);
    patch["status"]["podIP"] = json!(ip);
    patch["status"]["podIPs"] = json!([{ "ip": ip }]);
    patch["status"]["conditions"] = json!([{ "type": "PodScheduled", "status": "True" }]);
    patch
}

fn restarts(pod: &Pod, code: i32) -> bool {
    pod.spec.restart_policy != "Never" && (pod.spec.restart_policy != "OnFailure" || code != 0)
}

fn terminated(code: i32) -> Value {
    json!({ "terminated": { "exitCode": code } })
}

fn exited(pod: &Pod, code: i32) -> Value {
    let runs = pod.status.container_statuses.first().map_or(0, |game| game.restart_count);
    match restarts(pod, code) {
        true => status(pod, "Running", runs + 1, json!({ "running": {} }), terminated(code)),
        false => status(pod, if code == 0 { "Succeeded" } else { "Failed" }, runs, terminated(code), json!({})),
    }
}

/// A patch that reports on the game's container alone.
fn status(pod: &Pod, phase: &str, restarts: u32, state: Value, last_state: Value) -> Value {
    let game = pod.game().cloned().unwrap_or_default();
    let container = json!({
        "name": game.name,
        "image": game.image,
        "imageID": "",
        "containerID": format!("simulated://{}-{restarts}", pod.metadata.uid),
        "ready": state.get("running").is_some(),
        "restartCount": restarts,
        "state": state,
        "lastState": last_state,
    });
    json!({ "status": { "phase": phase, "containerStatuses": [container] } })
}
