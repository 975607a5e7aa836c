//! The controller, while Kubernetes shows as Ready servers that the ledger has handed out.

use std::time::Duration;

use futures::FutureExt;
use lanista_api::ledger::{ACCEPTANCE, ENROLMENT, INVITATION};
use lanista_api::{Kind, keys};
use lanista_chaos::node::{self, Game, Nodes};
use lanista_controller::reconcile::{Controller, Leadership, Settings};
use lanista_sidecar::Sdk;
use prometheus::Registry;
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::rig::*;
use crate::support::*;

fn template(image: &str) -> Value {
    let pod = json!({ "spec": { "containers": [{ "name": "game", "image": image }] } });
    json!({ "spec": { "health": { "disabled": true }, "template": pod } })
}

/// Starts nodes, a controller and the fleet.
async fn run_fleet(rig: &mut Rig, replicas: usize, game: Game) {
    let nodes = Nodes::register(rig.store.clone(), node::Settings::default()).await.unwrap();
    nodes.set_game("v1", game);
    rig.tasks.spawn(nodes.run(CancellationToken::new()).map(drop));
    let mut settings = Settings::default();
    (settings.clock, settings.seed) = (rig.clock, 0);
    let controller = Controller::new(rig.store.clone(), settings, &Registry::new()).unwrap();
    rig.tasks.spawn(controller.run(Leadership::always(), CancellationToken::new()));
    let spec = json!({ "replicas": replicas, "template": template("v1") });
    let fleet = json!({ "apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": { "name": FLEET }, "spec": spec });
    create(&rig.store, Kind::Fleet, NAMESPACE, &fleet).await;
}

/// A fleet of 20, of which 12 are allocated in the ledger alone. Returns their names.
async fn in_mid_burst() -> (Rig, Vec<String>) {
    let mut rig = Rig::start([]).await;
    run_fleet(&mut rig, 20, Game::Plays).await;
    eventually("the fleet to be enrolled", async || rig.replicas[0].metric("servers") == 20.0).await;
    rig.hold_projection();
    let taken = rig.allocate(12, &any_ready()).await;
    assert_eq!(rig.in_state("Ready").await.len(), 20);
    (rig, taken)
}

async fn edit_fleet(rig: &Rig, spec: Value) {
    patch(&rig.store, Kind::Fleet, NAMESPACE, FLEET, json!({ "spec": spec })).await;
    sleep(Duration::from_secs(10)).await;
}

#[tokio::test(start_paused = true)]
async fn a_scale_down_removes_only_the_servers_that_their_owners_give_up() {
    let (rig, taken) = in_mid_burst().await;
    edit_fleet(&rig, json!({ "replicas": 0 })).await;
    assert!(rig.has_none().await, "a server that was claimed is still on offer");
    rig.project().await;
    eventually("the rest to go", async || list(&rig.store, Kind::GameServer, NAMESPACE).await.len() == 12).await;
    assert_eq!(rig.in_state("Allocated").await, taken);
}

#[tokio::test(start_paused = true)]
async fn a_rollout_leaves_the_allocated_servers_running() {
    let (rig, taken) = in_mid_burst().await;
    edit_fleet(&rig, json!({ "template": template("v2"), "strategy": { "type": "Recreate" } })).await;
    rig.project().await;
    eventually("the new servers", async || {
        let servers = list(&rig.store, Kind::GameServer, NAMESPACE).await;
        let is_new = |server: &&Value| server["spec"]["template"]["spec"]["containers"][0]["image"] == "v2";
        (servers.len(), servers.iter().filter(is_new).count()) == (20, 8)
    })
    .await;
    assert_eq!(rig.in_state("Allocated").await, taken);
}

#[tokio::test(start_paused = true)]
async fn the_autoscaler_counts_the_backlog() {
    let (rig, _) = in_mid_burst().await;
    sleep(Duration::from_secs(1)).await;
    let policy = json!({ "type": "Buffer", "buffer": { "bufferSize": 20, "maxReplicas": 100 } });
    let autoscaler = json!({
        "apiVersion": "autoscaling.agones.dev/v1",
        "kind": "FleetAutoscaler",
        "metadata": { "name": "buffer" },
        "spec": { "fleetName": FLEET, "policy": policy },
    });
    create(&rig.store, Kind::FleetAutoscaler, NAMESPACE, &autoscaler).await;
    let size = async || get(&rig.store, Kind::Fleet, NAMESPACE, FLEET).await.unwrap()["spec"]["replicas"].take();
    sleep(Duration::from_secs(60)).await;
    assert_eq!((size().await, rig.in_state("Allocated").await.len()), (json!(32), 0));
    rig.project().await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!((size().await, rig.in_state("Allocated").await.len()), (json!(32), 12));
}

/// With replicas that can invite and enrol no server themselves, starts a game that calls Ready.
async fn born(trouble: fn(&mut Rig)) -> (Rig, Sdk, Value) {
    let mut rig = Rig::start([]).await;
    rig.hold_projection();
    run_fleet(&mut rig, 0, Game::Hangs).await;
    sleep(Duration::from_secs(5)).await;
    edit_fleet(&rig, json!({ "replicas": 1 })).await;
    let name = rig.in_state("Scheduled").await.remove(0);
    trouble(&mut rig);
    let sdk = rig.sidecar(&name).await;
    sleep(Duration::from_secs(2)).await;
    assert!(!rig.stored(&name).await.to_string().contains(keys::SDK_KEY), "to connect has cost a write");
    sdk.ready();
    sleep(Duration::from_secs(1)).await;
    let mut server = rig.stored(&name).await;
    assert_eq!(server["status"]["state"], "Ready");
    (rig, sdk, server["metadata"]["annotations"].take())
}

#[tokio::test(start_paused = true)]
async fn a_new_server_is_enrolled_by_the_write_that_makes_it_ready() {
    let (rig, sdk, annotations) = born(|_| {}).await;
    assert_eq!([ENROLMENT, INVITATION, ACCEPTANCE].map(|key| annotations[key].is_string()), [true, false, false]);
    rig.allocate(1, &any_ready()).await;
    sleep(MOMENT).await;
    assert_eq!(sdk.game_server().status.unwrap().state, "Allocated");
    assert_eq!(rig.in_state("Ready").await.len(), 1, "the game heard from the ledger");
}

#[tokio::test(start_paused = true)]
async fn but_not_if_its_sidecar_cannot_connect_or_the_ledger_is_gone_or_being_drained() {
    let troubles: [fn(&mut Rig); 3] = [
        |rig| rig.dialer.block(),
        |rig| rig.replicas.clear(),
        |rig| {
            rig.replicas.clear();
            rig.add_replica(Some(|settings| settings.drain = true));
        },
    ];
    for (at, trouble) in troubles.into_iter().enumerate() {
        let (.., annotations) = born(trouble).await;
        assert!(annotations[ENROLMENT].is_null() && annotations[ACCEPTANCE].is_null(), "trouble {at}: {annotations}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_withdraws_the_invitation() {
    let mut rig = Rig::start([]).await;
    let is_invited = async |rig: &Rig| {
        sleep(Duration::from_secs(8)).await;
        let leases = rig.store.list(Kind::Lease, &Default::default(), 0, None).await.unwrap().objects;
        let mut leases = leases.iter().map(|lease| serde_json::from_slice::<Value>(lease).unwrap());
        leases.any(|it| it["metadata"]["annotations"][INVITATION].as_str().is_some_and(|text| !text.is_empty()))
    };
    assert!(is_invited(&rig).await);
    rig.replicas.clear();
    rig.add_replica(Some(|settings| settings.drain = true));
    rig.until_ready().await;
    assert!(!is_invited(&rig).await);
}
