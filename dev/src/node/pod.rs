//! The part of a Pod that the local node reads.

use lanista_api::keys;
use lanista_api::resources::{ObjectMeta, null_as_default};
use lanista_api::syntax::quoted;
use serde::Deserialize;

const SUPERVISOR: &str = "lanista-supervisor";

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: ObjectMeta,
    pub spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "null_as_default")]
    pub init_containers: Vec<Container>,
    pub termination_grace_period_seconds: Option<i64>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub command: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub args: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<Variable>,
    #[serde(deserialize_with = "null_as_default")]
    pub env_from: Vec<serde::de::IgnoredAny>,
    pub working_dir: Option<String>,
    pub liveness_probe: Option<serde_json::Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: Option<String>,
    pub value_from: Option<serde_json::Value>,
}

impl Pod {
    pub fn game(&self) -> Option<&Container> {
        let name = self.metadata.annotation("agones.dev/container")?;
        self.spec.containers.iter().find(|container| container.name == name)
    }

    /// The user's containers other than the game.
    pub fn others(&self) -> impl Iterator<Item = &Container> {
        let known = [self.game().map_or("", |game| &game.name), "agones-gameserver-sidecar", SUPERVISOR];
        let all = self.spec.init_containers.iter().chain(&self.spec.containers);
        all.filter(move |container| !known.contains(&container.name.as_str()))
    }
}

impl Container {
    /// The command as the template has it. The local node does the supervisor's work itself.
    pub fn own_command(&self) -> &[String] {
        match &self.command[..] {
            [program, _grace, dashes, own @ ..] if program.ends_with(SUPERVISOR) && dashes == "--" => own,
            own => own,
        }
    }

    /// Whether the kubelet would ask the sidecar about this container's health.
    pub fn is_probed_through_the_sdk(&self) -> bool {
        self.liveness_probe.as_ref().is_some_and(|probe| probe["httpGet"]["path"] == "/gshealthz")
    }
}

/// What to call a server in a note that holds for all of its kind.
pub fn family(server: &ObjectMeta, pod: &Pod) -> String {
    let owner = [("Fleet", keys::FLEET), ("GameServerSet", keys::GAME_SERVER_SET)]
        .into_iter()
        .find_map(|(kind, label)| Some((kind, server.label(label).filter(|name| !name.is_empty())?)));
    match owner {
        Some((kind, name)) => format!("{kind} {}/{name}", server.namespace),
        None => {
            format!("GameServers of image {}", quoted(pod.game().and_then(|game| game.image.as_deref()).unwrap_or("")))
        }
    }
}
