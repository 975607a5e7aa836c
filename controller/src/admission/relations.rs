//! Faults that lie between objects, which a webhook cannot see since it gets one at a time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lanista_api::resources::{Fleet, FleetAutoscaler, Policy, PolicyKind};
use lanista_api::syntax::quoted;
use lanista_api::{Key, Kind};
use serde::Deserialize;

use super::files::{Fault, Object};

/// Of two objects with one name the later counts, as when they are applied in order.
pub fn check(objects: &[(PathBuf, Object)]) -> Vec<Fault> {
    let key = |namespace: &str, name: &str| Key::new(if namespace.is_empty() { "default" } else { namespace }, name);
    let (mut fleets, mut autoscalers) = (BTreeMap::new(), BTreeMap::new());
    for (at, (path, Object { kind, value, line })) in objects.iter().enumerate() {
        if let Some(Ok(fleet)) = (*kind == Kind::Fleet).then(|| Fleet::deserialize(value)) {
            fleets.insert(key(&fleet.metadata.namespace, &fleet.metadata.name), fleet);
        } else if let Some(Ok(scaler)) = (*kind == Kind::FleetAutoscaler).then(|| FleetAutoscaler::deserialize(value)) {
            // Each object with a `generateName` is another one.
            let id =
                (key(&scaler.metadata.namespace, &scaler.metadata.name), scaler.metadata.name.is_empty().then_some(at));
            autoscalers.insert(id, (path, *line, scaler));
        }
    }
    let (mut faults, mut scaled_by) = (Vec::new(), BTreeMap::new());
    for (path, line, FleetAutoscaler { metadata, spec, .. }) in autoscalers.values() {
        let name = if metadata.name.is_empty() { &metadata.generate_name } else { &metadata.name };
        let mut blame = |cause| faults.push(Fault::new(path, Some(*line), format!("FleetAutoscaler {name}: {cause}")));
        let fleet = key(&metadata.namespace, &spec.fleet_name);
        if let Some(other) = scaled_by.insert(fleet.clone(), name) {
            blame(format!("spec.fleetName: FleetAutoscaler {other} also scales {}; join them in a Chain", fleet.name));
        }
        if let Some(fleet) = fleets.get(&fleet) {
            missing_keys(&spec.policy, "spec.policy", fleet, &mut blame);
        }
    }
    faults
}

fn missing_keys(policy: &Policy, path: &str, fleet: &Fleet, blame: &mut impl FnMut(String)) {
    let (template, block) = (fleet.spec.template.spec(), policy.kind.to_string().to_lowercase());
    let missing = match policy.kind {
        PolicyKind::Counter => policy.counter.as_ref().filter(|policy| !template.counters.contains_key(&policy.key)),
        PolicyKind::List => policy.list.as_ref().filter(|policy| !template.lists.contains_key(&policy.key)),
        PolicyKind::Schedule => {
            let path = format!("{path}.schedule.policy");
            return policy.schedule.iter().for_each(|schedule| missing_keys(&schedule.policy, &path, fleet, blame));
        }
        PolicyKind::Chain => {
            let entries = policy.chain.iter().flatten().enumerate();
            return entries
                .for_each(|(at, entry)| missing_keys(&entry.policy, &format!("{path}.chain[{at}]"), fleet, blame));
        }
        PolicyKind::Buffer | PolicyKind::Webhook | PolicyKind::Wasm => None,
    };
    if let Some(policy) = missing {
        let (fleet, key) = (&fleet.metadata.name, quoted(&policy.key));
        blame(format!("{path}.{block}.key: the template of Fleet {fleet} has no {block} {key}"));
    }
}
