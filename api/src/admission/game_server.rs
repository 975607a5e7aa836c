//! The rules for a game server's spec, in a GameServer or in a template.
//!
//! Clients of Agones match on the order and kinds of these causes, and on the text of those about containers, host
//! ports and resources.

use std::net::IpAddr;

use serde_json::Value;

use super::{Verdict, defaults, metadata};
use crate::resources::{GameServer, GameServerSpec, Port, PortPolicy, Quantity, State};
use crate::syntax::quoted;
use crate::{CauseKind, Kind, keys};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// Someone asks for a new server.
    Request,
    /// The server has been through port allocation.
    Record,
}

pub(super) fn check(object: &Value, origin: Origin, verdict: &mut Verdict) {
    metadata::check_name_fits_a_label(object, verdict);
    let Some(GameServer { metadata, spec, status }) = verdict.decode(object, "") else { return };
    match metadata.annotation(keys::DEV_ADDRESS).filter(|address| !address.is_empty()) {
        Some(address) => check_development_server(address, &spec, verdict),
        None => {
            // A set creates its servers with their ports assigned, which saves a write.
            let from_a_set = metadata.controller().is_some_and(|owner| owner.kind == Kind::GameServerSet.name())
                && matches!(status.state, State::Creating | State::Starting);
            check_spec(&spec, "spec", if from_a_set { Origin::Record } else { origin }, verdict);
        }
    }
}

/// Checks the spec that a template's servers will have.
pub(super) fn check_template(spec: &Value, path: &str, verdict: &mut Verdict) {
    let mut spec = spec.clone();
    defaults::game_server_spec(&mut spec);
    if let Some(spec) = verdict.decode(&spec, path) {
        check_spec(&spec, path, Origin::Request, verdict);
    }
}

fn check_development_server(address: &str, spec: &GameServerSpec, verdict: &mut Verdict) {
    if address.parse::<IpAddr>().is_err() {
        let field = format!("metadata.annotations.{}", keys::DEV_ADDRESS);
        verdict.invalid(field, format!("{} must be a valid IP address", quoted(address)));
    }
    let needed = format!("for a server with the annotation {}", keys::DEV_ADDRESS);
    for (at, port) in spec.ports.iter().enumerate() {
        if port.host_port == 0 {
            verdict.required(format!("spec.ports[{at}].hostPort"), format!("is required {needed}"));
        }
        if port.port_policy != PortPolicy::Static {
            verdict.required(format!("spec.ports[{at}].portPolicy"), format!("PortPolicy must be Static {needed}"));
        }
    }
    metadata::check_template(&spec.template["metadata"], "spec.template.metadata", verdict);
}

fn check_spec(spec: &GameServerSpec, path: &str, origin: Origin, verdict: &mut Verdict) {
    let list = |name| spec.template["spec"][name].as_array().map_or(&[][..], Vec::as_slice);
    let (regular, init) = (list("containers"), list("initContainers"));
    if spec.container.is_empty() && regular.len() > 1 {
        let message = "Container is required when using multiple containers in the pod template";
        verdict.required(format!("{path}.container"), message);
    }
    if !regular.iter().any(|container| container["name"] == spec.container) {
        verdict.invalid(format!("{path}.container"), format!("Could not find a container named {}", spec.container));
    }
    let long_lived = regular.iter().chain(init.iter().filter(|container| container["restartPolicy"] == "Always"));
    for (at, port) in spec.ports.iter().enumerate() {
        let path = format!("{path}.ports[{at}]");
        check_numbers(port, &path, origin, verdict);
        if !spec.container.is_empty() && !long_lived.clone().any(|container| container["name"] == port.container) {
            let message = "Container must be empty or the name of a container in the pod template";
            verdict.invalid(format!("{path}.container"), format!("{}: {message}", quoted(&port.container)));
        }
    }
    for (name, containers) in [("initContainers", init), ("containers", regular)] {
        for (at, container) in containers.iter().enumerate() {
            check_resources(&container["resources"], &format!("{path}.template.spec.{name}[{at}].resources"), verdict);
        }
    }
    metadata::check_template(&spec.template["metadata"], &format!("{path}.template.metadata"), verdict);
}

fn check_numbers(port: &Port, path: &str, origin: Origin, verdict: &mut Verdict) {
    let is_assigned = origin == Origin::Record && port.host_port > 0;
    let container_port = format!("{path}.containerPort");
    match (port.port_policy, port.container_port > 0) {
        (PortPolicy::Dynamic | PortPolicy::Static, false) => {
            verdict.required(container_port, "is required for a Dynamic or Static port");
        }
        (PortPolicy::Passthrough, true) if !is_assigned => {
            verdict
                .required(container_port, "must be left out of a Passthrough port, which gets the host port's number");
        }
        _ => {}
    }
    if port.port_policy.is_allocated() && port.host_port > 0 && !is_assigned {
        let message = "HostPort cannot be specified with a Dynamic or Passthrough PortPolicy";
        verdict.add(CauseKind::Forbidden, format!("{path}.hostPort"), message);
    }
    if port.port_policy == PortPolicy::Static && port.host_port == 0 {
        verdict.warn(format!("{path}.hostPort"), "without it, a Static port is not open on the node");
    }
}

fn check_resources(resources: &Value, path: &str, verdict: &mut Verdict) {
    for group in ["limits", "requests"] {
        for (name, amount) in resources[group].as_object().into_iter().flatten() {
            let field = format!("{path}.{group}[{name}]");
            let Some(amount) = Quantity::from_json(amount) else {
                let text = amount.as_str().unwrap_or_default();
                verdict.invalid(field, format!("{} is not a quantity, such as 500m or 64Mi", quoted(text)));
                continue;
            };
            if amount.nanos < 0 {
                verdict.invalid(field, format!(r#"Invalid value: "{amount}": must be greater than or equal to 0"#));
            }
            if let Some(limit) =
                Quantity::from_json(&resources["limits"][name]).filter(|limit| amount.nanos > limit.nanos)
            {
                let message = format!(
                    r#"Invalid value: "{amount}": must be less than or equal to {} limit of {limit}"#,
                    name.escape_debug()
                );
                verdict.invalid(format!("{path}.requests"), message);
            }
        }
    }
}
