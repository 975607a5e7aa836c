//! What depends on the API server, its garbage collector and its quotas.

use lanista_api::Kind;
use lanista_api::resources::{GameServerSet, State};
use lanista_chaos::node::Game;
use lanista_controller::reconcile::{Leadership, SidecarMode};
use lanista_store::StoreError;
use serde_json::{Value, json};

use super::rig::{FLEET, Rig, fleet, names};
use super::tap::{Fate, Write};
use crate::support::{eventually, shared_cluster};

#[tokio::test]
async fn a_fleet_runs_with_every_kind_of_port_and_is_collected_with_its_pods() {
    for mode in [SidecarMode::Native, SidecarMode::Classic] {
        let rig = Rig::on(shared_cluster().await).await;
        let _controller = rig.start_with(Leadership::always(), |settings| settings.sidecar.mode = mode).await;
        let mut fleet = fleet(2, "v1");
        fleet["spec"]["template"]["spec"]["ports"] = json!([
            {"name": "a", "containerPort": 7654, "protocol": "TCPUDP"},
            {"name": "b", "portPolicy": "Passthrough"},
            {"name": "c", "portPolicy": "Static", "containerPort": 25, "hostPort": 2500, "protocol": "TCPUDP"},
            {"name": "d", "portPolicy": "None", "containerPort": 9000, "protocol": "TCPUDP"},
            {"name": "e", "portPolicy": "None"},
        ]);
        let servers = rig.ready_fleet(&fleet).await;
        assert_eq!(servers[0].status.ports.len(), 8);
        assert_ne!(servers[0].status.node_name, servers[1].status.node_name, "they share a Static port");
        assert!(
            rig.list::<Value>(Kind::GameServer)
                .await
                .iter()
                .all(|server| server["metadata"]["managedFields"].is_null())
        );

        rig.nodes.exit(&servers[0].metadata.key(), 1).await.unwrap();
        rig.goes(Kind::GameServer, &servers[0].metadata.name).await;
        rig.settles(&[(2, "v1", State::Ready)]).await;
        rig.delete(Kind::Fleet, FLEET).await;
        rig.settles(&[]).await;
        assert_eq!(rig.list::<Value>(Kind::Pod).await, [] as [Value; 0]);
    }
}

#[tokio::test]
async fn two_leaders_with_stale_caches_make_one_set_for_each_template() {
    let rig = Rig::on(shared_cluster().await).await;
    let leaders = [rig.start().await, rig.start().await];
    let is_set_creation = |write: &Write| (write.verb, write.kind) == ("create", Kind::GameServerSet);
    for (round, image) in ["v1", "v2"].into_iter().enumerate() {
        for leader in &leaders {
            leader.tap.stall(&[Kind::GameServerSet]);
            leader.tap.set_rule(move |write| if is_set_creation(write) { Fate::Hold } else { Fate::Pass });
        }
        match round {
            0 => drop(rig.create(&fleet(2, image)).await),
            _ => rig.roll_to(image).await,
        }
        let creates = || leaders.iter().map(|leader| leader.tap.count("create", Kind::GameServerSet));
        eventually("both to decide on a set", async || creates().all(|count| count > round)).await;
        leaders.iter().for_each(|leader| leader.tap.set_rule(|_| Fate::Pass));
        let answers = || -> Vec<_> {
            let writes = leaders.iter().flat_map(|leader| leader.tap.writes());
            writes.filter(is_set_creation).filter_map(|write| write.result).collect()
        };
        eventually("both answers", async || answers().len() == 2 * (round + 1)).await;
        assert_eq!(answers().iter().filter(|answer| **answer == Err(StoreError::AlreadyExists)).count(), round + 1);
        assert_eq!(rig.list::<Value>(Kind::GameServerSet).await.len(), round + 1);
        leaders.iter().for_each(|leader| leader.tap.stall(&[]));
        rig.settles(&[(2, image, State::Ready)]).await;
    }
    eventually("the old set to go", async || rig.list::<GameServerSet>(Kind::GameServerSet).await.len() == 1).await;
}

#[tokio::test]
async fn a_server_allocated_between_the_plan_and_its_removal_survives() {
    let rig = Rig::on(shared_cluster().await).await;
    let controller = rig.start().await;
    rig.ready_fleet(&fleet(3, "v1")).await;
    let is_removal = |write: &Write| write.body["status"]["state"] == "Shutdown";
    controller.tap.set_rule(move |write| if is_removal(write) { Fate::Hold } else { Fate::Pass });
    rig.change_fleet(json!({"replicas": 1})).await;
    let chosen = eventually("a removal", async || controller.tap.writes().into_iter().find(is_removal)).await.name;
    rig.set_state(&chosen, State::Allocated).await;
    controller.tap.set_rule(|_| Fate::Pass);
    assert_eq!(names(&rig.settles(&[(1, "v1", State::Allocated)]).await), [chosen].into());
}

#[tokio::test]
async fn a_quota_is_named_and_waited_out_with_no_storm() {
    let cluster = shared_cluster().await;
    let rig = Rig::on(cluster).await;
    let allow = async |pods: &str| {
        let metadata = json!({"name": "games", "namespace": rig.namespace});
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": pods}}});
        eventually("the quota to count", async || {
            cluster.apply(&quota).await.unwrap()["status"]["hard"]["pods"] == pods
        })
        .await;
    };
    allow("2").await;
    let controller = rig.start_with(Leadership::always(), |settings| settings.limits.creation_parallelism = 2).await;
    rig.create(&fleet(1000, "v1")).await;
    assert!(rig.condition("ReplicaFailure", "QuotaExceeded").await.message.contains("exceeded quota: games"));
    let retries = || {
        let pods: Vec<_> = controller.tap.writes().into_iter().filter(|write| write.kind == Kind::Pod).collect();
        pods.iter().map(|write| pods.iter().filter(|other| other.name == write.name).count()).max()
    };
    eventually("a third try", async || retries() >= Some(3)).await;
    let servers = rig.servers().await;
    assert!(
        servers.len() <= 64 && servers.iter().all(|server| !server.status.state.is_terminal()),
        "{}",
        servers.len()
    );
    assert_eq!(controller.tap.count("create", Kind::GameServer), servers.len());
    assert!(rig.list::<Value>(Kind::Event).await.len() <= 2 * servers.len() + 10);

    rig.change_fleet(json!({"replicas": 5})).await;
    allow("100").await;
    rig.settles(&[(5, "v1", State::Ready)]).await;
    rig.condition("ReplicaFailure", "NoFailure").await;
}

#[tokio::test]
async fn a_crashing_image_is_named_and_leaves_the_good_servers() {
    let rig = Rig::on(shared_cluster().await).await;
    let controller = rig.start().await;
    rig.nodes.set_game("bad", Game::Exits(139));
    let good = names(&rig.ready_fleet(&fleet(4, "v1")).await);
    rig.roll_to("bad").await;
    assert!(rig.condition("ReplicaFailure", "StartFailed").await.message.contains("exited with code 139"));
    eventually("several tries", async || controller.tap.count("create", Kind::GameServer) >= 4 + 6).await;
    assert_eq!((&names(&rig.in_state(State::Ready).await) & &good).len(), 3);
    assert!(rig.in_state(State::Scheduled).await.len() <= 2);
}

#[tokio::test]
async fn a_dead_game_ends_its_server_though_every_race_is_lost() {
    let rig = Rig::on(shared_cluster().await).await;
    let controller = rig.start().await;
    let name = rig.busy_server(&controller).await;
    rig.exit_game(&name, 1).await;
    eventually("the server to end", async || {
        rig.get(Kind::GameServer, &name).await.is_none_or(|server| server["status"]["state"] != "Allocated")
    })
    .await;
}

#[tokio::test]
async fn a_game_that_meets_the_restricted_level_starts_in_a_restricted_namespace() {
    let cluster = shared_cluster().await;
    let rig = Rig::on(cluster).await;
    let level = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    let path = format!("/api/v1/namespaces/{}", rig.namespace);
    assert_eq!(cluster.request("PATCH", &path, &level).await.unwrap().0, 200);
    let plain = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    eventually("the level to be enforced", async || {
        let (_, answer) = cluster.request("POST", &format!("{path}/pods?dryRun=All"), &plain).await.unwrap();
        answer["message"].as_str().is_some_and(|message| message.contains("PodSecurity"))
    })
    .await;
    let _controller = rig.start().await;
    let mut fleet = fleet(1, "v1");
    let server = &mut fleet["spec"]["template"]["spec"];
    server["ports"][0]["portPolicy"] = "None".into();
    server["template"]["spec"]["containers"][0]["securityContext"] = json!({
        "allowPrivilegeEscalation": false, "runAsNonRoot": true,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    assert_eq!(rig.ready_fleet(&fleet).await.len(), 1);
}

#[tokio::test]
async fn the_selector_of_a_scale_finds_its_pods() {
    let cluster = shared_cluster().await;
    let rig = Rig::on(cluster).await;
    let _controller = rig.start().await;
    rig.ready_fleet(&fleet(3, "v1")).await;
    let get = async |api: &str, path: &str| {
        cluster.request("GET", &format!("{api}/namespaces/{}/{path}", rig.namespace), &Value::Null).await.unwrap().1
    };
    let set = rig.list::<GameServerSet>(Kind::GameServerSet).await.remove(0).metadata.name;
    for scale in [format!("fleets/{FLEET}/scale"), format!("gameserversets/{set}/scale")] {
        let selector = eventually("a selector", async || {
            get("/apis/agones.dev/v1", &scale).await["status"]["selector"].as_str().map(String::from)
        })
        .await;
        let pods = get("/api/v1", &format!("pods?labelSelector={selector}")).await;
        assert_eq!(pods["items"].as_array().unwrap().len(), 3, "{selector}");
    }
}

#[tokio::test]
async fn a_pod_that_a_webhook_refuses_with_a_bad_request_is_asked_for_again() {
    let rig = Rig::on(shared_cluster().await).await;
    let controller = rig.start().await;
    let why = r#"admission webhook "images.example" denied the request: the registry is down"#;
    controller.tap.set_rule(move |write| match write.kind {
        Kind::Pod => Fate::Refuse(StoreError::Invalid(why.into())),
        _ => Fate::Pass,
    });
    rig.create(&fleet(1, "v1")).await;
    assert!(rig.condition("ReplicaFailure", "PodRefused").await.message.contains("the registry is down"));
    controller.tap.set_rule(|_| Fate::Pass);
    rig.settles(&[(1, "v1", State::Ready)]).await;
    assert_eq!(controller.tap.count("create", Kind::GameServer), 1);
}
