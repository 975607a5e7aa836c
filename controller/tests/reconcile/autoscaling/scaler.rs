//! Makes a fleet's autoscaler, and follows what it does.

// The tests on a real API server use this too, and each its own part.
#![allow(dead_code)]

use lanista_api::resources::{AutoscalerStatus, Condition};
use lanista_api::{Kind, keys};
use serde_json::{Value, json};

use super::{FLEET, Rig, object};
use crate::support::{self, eventually};

pub const SCALER: &str = "scaler";

pub fn buffer(size: i32, max: i32) -> Value {
    json!({"type": "Buffer", "buffer": {"bufferSize": size, "maxReplicas": max}})
}

pub fn every(seconds: i32) -> Value {
    json!({"type": "FixedInterval", "fixedInterval": {"seconds": seconds}})
}

pub fn autoscaler(policy: Value, sync_seconds: i32) -> Value {
    object(Kind::FleetAutoscaler, SCALER, json!({"fleetName": FLEET, "policy": policy, "sync": every(sync_seconds)}))
}

pub async fn replicas(rig: &Rig) -> i32 {
    rig.fleet().await.spec.replicas
}

pub async fn scales_to(rig: &Rig, wanted: i32) {
    eventually(&format!("{wanted} replicas"), async || Some(replicas(rig).await).filter(|found| *found == wanted))
        .await;
}

pub async fn status(rig: &Rig) -> AutoscalerStatus {
    let status = rig.get(Kind::FleetAutoscaler, SCALER).await.unwrap()["status"].take();
    serde_json::from_value::<Option<_>>(status).unwrap().unwrap_or_default()
}

pub async fn reports(rig: &Rig, reason: &str) -> Condition {
    eventually(reason, async || {
        let conditions = status(rig).await.conditions;
        conditions.iter().find(|condition| condition.reason == reason).cloned().ok_or(conditions)
    })
    .await
}

pub async fn has_event(rig: &Rig, event: &str) {
    eventually(event, async || rig.events(SCALER).await.iter().any(|found| found == event)).await;
}

/// Plays an allocator replica that holds `count` requests for the fleet, and never renews its lease.
pub async fn publish_waiters(rig: &Rig, replica: &str, count: u32, seconds: u32) {
    let mut lease = object(Kind::Lease, replica, json!({"holderIdentity": replica, "leaseDurationSeconds": seconds}));
    lease["metadata"]["labels"] = json!({keys::MEMBER: "allocator"});
    lease["metadata"]["annotations"] = json!({keys::WAITERS: json!({rig.key(FLEET).to_string(): count}).to_string()});
    support::create(&rig.store, Kind::Lease, &rig.namespace, &lease).await;
}
