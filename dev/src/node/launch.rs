//! Turns a container into a local command line. No I/O.

use std::collections::BTreeMap;

use lanista_api::resources::{Port, PortPolicy};

use super::pod::{Container, Pod};
use super::{ADDRESS, NAME};

#[derive(Debug, Default, PartialEq)]
pub struct Launch {
    /// The program, then its arguments.
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The variables that only a cluster can fill.
    pub unset: Vec<String>,
}

/// The port on this machine that the game must listen on.
pub fn local_port(port: &Port) -> i32 {
    if port.port_policy == PortPolicy::None { port.container_port } else { port.host_port }
}

pub fn plan(pod: &Pod, game: &Container, ports: &[Port], sdk_grpc: u16, sdk_http: u16) -> Launch {
    let mut launch = Launch::default();
    let mut own = BTreeMap::from([
        ("AGONES_SDK_GRPC_PORT".to_owned(), sdk_grpc.to_string()),
        ("AGONES_SDK_HTTP_PORT".to_owned(), sdk_http.to_string()),
    ]);
    for port in ports {
        let name = port.name.to_ascii_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        for variable in ["LANISTA_PORT".into(), format!("LANISTA_PORT_{name}").trim_end_matches('_').to_owned()] {
            own.entry(variable).or_insert_with(|| local_port(port).to_string());
        }
    }
    launch.env.clone_from(&own);
    for variable in game.env.iter().filter(|variable| !own.contains_key(&variable.name)) {
        let value = match &variable.value_from {
            Some(source) => source["fieldRef"]["fieldPath"].as_str().and_then(|path| field(pod, path)),
            None => Some(expand(&move_ports(variable.value.as_deref().unwrap_or(""), ports), &launch.env)),
        };
        match value {
            Some(value) => _ = launch.env.insert(variable.name.clone(), value),
            None => launch.unset.push(variable.name.clone()),
        }
    }
    if !game.env_from.is_empty() {
        launch.unset.push("envFrom".into());
    }
    let words = game.own_command().iter().chain(&game.args);
    launch.words = words.map(|word| expand(&move_ports(word, ports), &launch.env)).collect();
    launch
}

fn field(pod: &Pod, path: &str) -> Option<String> {
    let metadata = &pod.metadata;
    let entry = |map: &str| path.strip_prefix(map)?.strip_prefix("['")?.strip_suffix("']");
    let value = match path {
        "metadata.name" => &metadata.name,
        "metadata.namespace" => &metadata.namespace,
        "metadata.uid" => &metadata.uid,
        "spec.nodeName" => NAME,
        "status.hostIP" | "status.hostIPs" | "status.podIP" | "status.podIPs" => ADDRESS,
        _ => match entry("metadata.labels") {
            Some(key) => metadata.label(key).unwrap_or(""),
            None => metadata.annotation(entry("metadata.annotations")?).unwrap_or(""),
        },
    };
    Some(value.into())
}

/// Processes share one network, so a containerPort that stands as a value (`7654`, `-port=7654`, `:7654`) becomes the
/// server's own port.
fn move_ports(text: &str, ports: &[Port]) -> String {
    let moved = |piece: &str| {
        let number = piece.trim_end_matches(|letter: char| letter.is_whitespace() || letter == ';');
        let port = ports.iter().find(|port| port.container_port != 0 && port.container_port.to_string() == number)?;
        Some(format!("{}{}", local_port(port), &piece[number.len()..]))
    };
    let pieces = text.split_inclusive(|letter: char| letter.is_whitespace() || "=:;".contains(letter));
    pieces.map(|piece| moved(piece).unwrap_or_else(|| piece.into())).collect()
}

/// Kubernetes's `$(NAME)`: an unknown name stays as written, and `$$` is `$`.
fn expand(text: &str, env: &BTreeMap<String, String>) -> String {
    /// Linux refuses a longer argument, and variables that refer to one another could otherwise grow without end.
    const MAX_BYTES: usize = 128 * 1024;
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$').filter(|_| expanded.len() <= MAX_BYTES) {
        expanded.push_str(before);
        let reference = after.strip_prefix('(').and_then(|inside| inside.split_once(')'));
        rest = match reference.and_then(|(name, after)| Some((env.get(name)?, after))) {
            Some((value, after)) => {
                expanded.push_str(value);
                after
            }
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
    }
    expanded + rest
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn launch(container: serde_json::Value) -> Launch {
        let metadata = json!({"name": "game-1", "labels": {"mode": "duel"}});
        let pod = serde_json::from_value(json!({"metadata": metadata})).unwrap();
        let port = Port { name: "voice-chat".into(), container_port: 7654, host_port: 7001, ..Port::default() };
        plan(&pod, &serde_json::from_value(container).unwrap(), &[port], 1, 2)
    }

    #[test]
    fn a_container_port_that_stands_as_a_value_becomes_the_servers_own() {
        let args = ["7654", "-port=7654", "0.0.0.0:7654", "run -p 7654; exit", "17654", "v7654", "7654=x", "7654.5"];
        let words = launch(json!({"args": args})).words;
        assert_eq!(words[..4], ["7001", "-port=7001", "0.0.0.0:7001", "run -p 7001; exit"]);
        assert_eq!(words[4..], args[4..]);
    }

    #[test]
    fn variables_are_filled_as_the_kubelet_fills_them() {
        let launch = launch(json!({
            "command": ["$(WHO)", "$(LANISTA_PORT_VOICE_CHAT)", "$$(WHO) $(NONE) $HOME $(", "$(AGONES_SDK_HTTP_PORT)"],
            "env": [
                {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
                {"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['mode']"}}},
                {"name": "WHO", "value": "$(POD)/$(MODE)"},
                {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}},
                {"name": "AGONES_SDK_HTTP_PORT", "value": "9358"},
            ],
        }));
        assert_eq!(launch.words, ["game-1/duel", "7001", "$(WHO) $(NONE) $HOME $(", "2"]);
        assert_eq!(launch.unset, ["TOKEN"]);
    }
}
