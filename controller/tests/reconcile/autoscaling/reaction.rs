use lanista_api::Kind;
use lanista_api::resources::State::{Allocated, Ready, Shutdown};
use lanista_store::StoreError;
use serde_json::{Value, json};

use super::*;
use crate::rig::{Running, fleet, pass};
use crate::tap::Fate;

async fn scaling(fleet: Value, autoscaler: Value) -> (Rig, Running) {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    rig.create(&fleet).await;
    rig.create(&autoscaler).await;
    pass(5).await;
    (rig, controller)
}

async fn end_matches(rig: &Rig) {
    for server in rig.in_state(Allocated).await {
        rig.set_state(&server.metadata.name, Shutdown).await;
    }
}

/// Every size that the autoscaler has given the fleet.
fn sizes(controller: &Running) -> Vec<i64> {
    let writes =
        controller.tap.writes().into_iter().filter(|write| write.kind == Kind::Fleet && write.result == Some(Ok(())));
    writes.filter_map(|write| write.body["spec"]["replicas"].as_i64()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_fleet_grows_at_once_and_shrinks_at_the_sync() {
    let (rig, controller) = scaling(fleet(0, "game"), autoscaler(buffer(3, 5), 30)).await;
    rig.take(3, Allocated).await;
    pass(2).await;
    assert_eq!(replicas(&rig).await, 5);
    let limited = status(&rig).await;
    assert!(limited.able_to_scale && limited.scaling_limited && limited.last_scale_time.is_some());
    assert_eq!((limited.current_replicas, limited.desired_replicas, &*limited.last_applied_policy), (5, 5, "Buffer"));
    end_matches(&rig).await;
    pass(22).await;
    assert_eq!(replicas(&rig).await, 5);
    pass(2).await;
    assert_eq!(sizes(&controller), [3, 5, 3]);
    has_event(&rig, "Normal AutoScalingFleet").await;
    has_event(&rig, "Warning ScalingLimited").await;

    pass(60).await;
    let writes = controller.tap.writes().len();
    pass(600).await;
    assert_eq!(controller.tap.writes().len(), writes, "an idle autoscaler writes nothing");
}

#[tokio::test(start_paused = true)]
async fn a_scale_down_delay_keeps_servers_through_a_dip_and_a_change_of_leader() {
    let mut delayed = autoscaler(buffer(3, 20), 10);
    delayed["spec"]["scaleDownDelaySeconds"] = 120.into();
    let (rig, controller) = scaling(fleet(0, "game"), delayed).await;
    rig.take(3, Allocated).await;
    pass(5).await;
    end_matches(&rig).await;
    pass(100).await;
    assert_eq!(sizes(&controller), [3, 6]);
    controller.stop().await;
    let controller = rig.start().await;
    pass(100).await;
    assert_eq!(replicas(&rig).await, 6);
    pass(35).await;
    assert_eq!(sizes(&controller), [3]);
}

#[tokio::test(start_paused = true)]
async fn a_fleet_that_recycles_keeps_its_servers_through_a_minutes_dip() {
    let mut fleet = fleet(0, "game");
    fleet["spec"]["recycle"] = json!({});
    fleet["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["game"]);
    let (rig, controller) = scaling(fleet, autoscaler(buffer(3, 20), 10)).await;
    rig.take(3, Allocated).await;
    pass(5).await;
    end_matches(&rig).await;
    pass(50).await;
    assert_eq!(sizes(&controller), [3, 6]);
    pass(30).await;
    assert_eq!(replicas(&rig).await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_list_policy_at_a_boundary_does_not_flap() {
    let mut fleet = fleet(12, "game");
    fleet["spec"]["template"]["spec"]["lists"] = json!({"players": {"capacity": 10}});
    let policy = |min, max| json!({"type": "List", "list": {"key": "players", "bufferSize": 20, "minCapacity": min, "maxCapacity": max}});
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    rig.ready_fleet(&fleet).await;
    rig.create(&autoscaler(policy(0, 200), 1)).await;
    pass(60).await;
    let server = rig.in_state(Ready).await[0].metadata.name.clone();
    let one_player = json!({"status": {"state": "Allocated", "lists": {"players": {"values": ["a"]}}}});
    rig.patch(Kind::GameServer, &server, one_player).await;
    pass(60).await;
    // No number of servers has a capacity between these bounds.
    rig.patch(Kind::FleetAutoscaler, SCALER, json!({"spec": {"policy": policy(45, 48)}})).await;
    pass(60).await;
    assert_eq!(sizes(&controller), [2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn waiting_requests_grow_the_fleet_until_their_lease_stands_still() {
    let (rig, controller) = scaling(fleet(0, "game"), autoscaler(buffer(1, 50), 10)).await;
    publish_waiters(&rig, "a", 4, 20).await;
    pass(1).await;
    publish_waiters(&rig, "b", 3, 60).await;
    pass(1).await;
    assert_eq!(sizes(&controller), [1, 5, 8]);
    pass(80).await;
    assert_eq!(sizes(&controller), [1, 5, 8, 4, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_self_sizing_buffer_follows_the_rate_of_allocation_and_then_fades() {
    let mut policy = buffer(2, 200);
    policy["buffer"]["selfSizing"] = json!({});
    let (rig, _controller) = scaling(fleet(0, "game"), autoscaler(policy, 10)).await;
    for _ in 0..30 {
        rig.take(rig.in_state(Ready).await.len().min(3), Allocated).await;
        pass(1).await;
    }
    // Three a second, for the two seconds that a server is taken to need at the least.
    let spare = replicas(&rig).await - rig.in_state(Allocated).await.len() as i32;
    assert!((9..30).contains(&spare), "{spare}");
    end_matches(&rig).await;
    pass(120).await;
    assert_eq!(replicas(&rig).await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_schedule_opens_on_time_and_is_silent_until_then() {
    let period = json!({"startCron": "10 0 * * *", "duration": "5m"});
    let schedule =
        json!({"id": "event", "type": "Schedule", "schedule": {"activePeriod": period, "policy": buffer(6, 9)}});
    let (rig, controller) = scaling(fleet(1, "game"), autoscaler(schedule.clone(), 3600)).await;
    reports(&rig, "ScheduleInactive").await;
    pass(593).await;
    assert!(status(&rig).await.able_to_scale && rig.events(SCALER).await.is_empty() && sizes(&controller).is_empty());
    pass(3).await;
    assert_eq!(sizes(&controller), [6]);

    let chain = json!({"type": "Chain", "schedule": null, "chain": [schedule, buffer(2, 9)]});
    rig.patch(Kind::FleetAutoscaler, SCALER, json!({"spec": {"policy": chain, "sync": every(30)}})).await;
    pass(5).await;
    assert_eq!(status(&rig).await.last_applied_policy, "Chain:event:Schedule");
    pass(330).await;
    assert_eq!((&*status(&rig).await.last_applied_policy, sizes(&controller)), ("Chain:1:Buffer", vec![6, 2]));
    has_event(&rig, "Normal ChainPolicy").await;
}

#[tokio::test(start_paused = true)]
async fn each_failure_is_reported_and_recovered_from() {
    let rig = Rig::in_memory().await;
    let controller = rig.start().await;
    let counter = json!({"type": "Counter", "counter": {"key": "rooms", "bufferSize": 5, "maxCapacity": 50}});
    rig.create(&autoscaler(counter, 3600)).await;
    reports(&rig, "FleetNotFound").await;
    rig.create(&fleet(1, "game")).await;
    assert!(reports(&rig, "PolicyFailed").await.message.contains("no Counter \"rooms\""));
    controller.tap.set_rule(|write| match write.kind {
        Kind::Fleet => Fate::Refuse(StoreError::Forbidden("not today".into())),
        _ => Fate::Pass,
    });
    rig.patch(Kind::FleetAutoscaler, SCALER, json!({"spec": {"policy": buffer(3, 9)}})).await;
    let refusal = reports(&rig, "FleetUpdateFailed").await.message;
    assert!(refusal.contains("Fleet arena to 3") && refusal.contains("not today"), "{refusal}");
    assert_eq!((status(&rig).await.able_to_scale, replicas(&rig).await), (false, 1));
    controller.tap.set_rule(|_| Fate::Pass);
    scales_to(&rig, 3).await;
    for event in ["Warning FailedGetFleet", "Warning FleetAutoscaler", "Warning AutoScalingFleetError"] {
        has_event(&rig, event).await;
    }
}

#[tokio::test(start_paused = true)]
async fn metrics_follow_an_autoscaler_and_go_with_it() {
    let (rig, controller) = scaling(fleet(0, "game"), autoscaler(buffer(3, 5), 30)).await;
    let labels = r#"fleet_name="arena",name="scaler",namespace="default""#;
    let series = [
        format!("able_to_scale{{{labels}}} 1"),
        format!("buffer_limits{{{labels},type=\"max\"}} 5"),
        format!("buffer_limits{{{labels},type=\"min\"}} 0"),
        format!("buffer_size{{{labels},type=\"count\"}} 3"),
        format!("current_replicas_count{{{labels}}} 3"),
        format!("desired_replicas_count{{{labels}}} 3"),
        format!("limited{{{labels}}} 0"),
    ];
    let page = controller.metrics();
    assert_eq!(
        page.lines().filter_map(|line| line.strip_prefix("agones_fleet_autoscalers_")).collect::<Vec<_>>(),
        series
    );
    rig.delete(Kind::FleetAutoscaler, SCALER).await;
    pass(1).await;
    rig.take(1, Allocated).await;
    pass(60).await;
    assert!(!controller.metrics().contains("agones_fleet_autoscalers_"));
    assert_eq!(replicas(&rig).await, 3);
}

#[tokio::test(start_paused = true)]
async fn only_the_oldest_autoscaler_of_a_fleet_acts_and_the_other_says_so() {
    let mut older = autoscaler(buffer(3, 20), 10);
    older["metadata"]["name"] = "the-older".into();
    let (rig, first) = scaling(fleet(0, "game"), older).await;
    rig.create(&autoscaler(buffer(7, 20), 10)).await;
    assert!(reports(&rig, "DuplicateAutoscaler").await.message.contains("the-older"));
    has_event(&rig, "Warning DuplicateAutoscaler").await;
    pass(60).await;
    assert_eq!(sizes(&first), [3]);
    first.stop().await;

    let second = rig.start().await;
    pass(60).await;
    assert!(sizes(&second).is_empty() && !status(&rig).await.able_to_scale);
    rig.delete(Kind::FleetAutoscaler, "the-older").await;
    scales_to(&rig, 7).await;
    reports(&rig, "PolicyApplied").await;
}

#[tokio::test(start_paused = true)]
async fn the_schedule_example_scales_back_after_its_period() {
    // The rig's clock starts at 01:00 in Paris.
    let text = include_str!("../../../../examples/autoscalers/schedule.yaml").replace("0 18 * * FRI", "1 1 * * *");
    let text = text.replace("6h", "2m").replace("fleetName: example", &format!("fleetName: {FLEET}"));
    let rig = Rig::in_memory().await;
    let _controller = rig.start().await;
    rig.create(&fleet(0, "game")).await;
    rig.create(&serde_saphyr::from_str(&text).unwrap()).await;
    for wanted in [10, 2] {
        pass(120).await;
        assert_eq!(replicas(&rig).await, wanted);
    }
}
