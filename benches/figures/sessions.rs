//! Held seats: that the lists end right though replicas die, what a hold costs a join, and what a lookup costs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use lanista_allocator::measure::Picker;
use lanista_api::allocation::Lookup;
use lanista_api::proto::{AllocationRequest, SessionQuery};
use lanista_api::resources::{GameServer, State};
use lanista_api::{Kind, keys};
use lanista_chaos::load::{Client, Protocol};
use lanista_chaos::node::{self, Game, Nodes};
use lanista_sidecar::{Link, Settings};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::controller::replica::{Replica, fleet};
use crate::report::Report;
use crate::support::*;

const NAMESPACE: &str = "default";
const CLIENTS: usize = 200;
const SEATS: usize = 100;

fn join(fleet: &str, player: usize, extra: Value) -> AllocationRequest {
    let selector = |state| json!({ "matchLabels": { keys::FLEET: fleet }, "gameServerState": state, "lists": { "players": { "minAvailable": 1 } } });
    let mut request =
        json!({ "namespace": NAMESPACE, "gameServerSelectors": [selector("ALLOCATED"), selector("READY")] });
    request["lists"] = json!({ "players": { "addValues": [format!("player-{player}")] } });
    json_patch::merge(&mut request, &extra);
    serde_json::from_value(request).unwrap()
}

fn clients(allocators: &Allocators) -> Vec<Client> {
    allocators.urls().iter().map(|url| Client::new(url, Protocol::Grpc, None).unwrap()).collect()
}

pub async fn run(report: &mut Report) {
    lookups(report);
    rates(report).await;
    no_shows(report).await;
}

fn lookups(report: &mut Report) {
    let (many, turns) = report.size((100_000, 100_000), (10_000, 1000));
    let server = |n: usize| {
        let mut server = ready_server(&format!("server-{n}"), "arena", &format!("node-{}", n / 40));
        let status = json!({ "state": "Allocated", "lists": { "players": { "capacity": 4, "values": [format!("player-{n}")] } } });
        json_patch::merge(
            &mut server,
            &json!({ "metadata": { "namespace": NAMESPACE, "labels": { "match": n.to_string() } }, "status": status }),
        );
        server.to_string().into_bytes()
    };
    let pickers = [1000, many].map(|servers| (Picker::new((0..servers).map(server), NAMESPACE, Vec::new()), servers));
    type Query = fn(usize) -> Value;
    let queries: [(_, Query); 2] = [
        ("a player", |n| json!({ "namespace": NAMESPACE, "list": "players", "value": format!("player-{n}") })),
        ("a match's label", |n| json!({ "namespace": NAMESPACE, "labelSelector": format!("match={n}") })),
    ];
    for (what, query) in queries {
        let [few, most] = pickers.each_ref().map(|(picker, servers)| {
            let lookup = |_| {
                serde_json::from_value::<SessionQuery>(query(fastrand::usize(..servers))).unwrap().try_into().unwrap()
            };
            let (lookups, start): (Vec<Lookup>, _) = ((0..turns).map(lookup).collect(), Instant::now());
            assert!(lookups.iter().all(|lookup| picker.look_up(lookup) == 1));
            start.elapsed() / turns
        });
        let ratio = most.div_duration_f64(few);
        let measure = format!("a lookup of {what} among {many} servers to one among 1000");
        report.check(measure, format!("{ratio:.2} ({most:.2?} to {few:.2?})"), "<= 3", ratio <= 3.0);
    }
}

/// Joins alone: no game claims, and no seat runs out.
async fn rates(report: &mut Report) {
    let (joins, turns) = report.size((5000, 3), (500, 1));
    let cluster = durable_cluster().await;
    let (store, kinds) =
        (cluster.store().await.unwrap(), [("plain", json!({})), ("held", json!({ "seatTimeout": "600s" }))]);
    for (fleet, _) in &kinds {
        let lobbies = ready_servers(fleet, turns * joins / SEATS + 20, 40).map(|mut server| {
            server["status"]["lists"] = json!({ "players": { "capacity": SEATS } });
            server
        });
        load_servers(&store, NAMESPACE, lobbies).await;
    }
    let allocators = Allocators::start(&cluster, 3).await;
    let (clients, mut spent) = (clients(&allocators), [Duration::ZERO; 2]);
    for turn in 0..turns {
        for ((fleet, extra), spent) in kinds.iter().zip(&mut spent) {
            let (requests, start) =
                (Vec::from_iter((0..joins).map(|n| join(fleet, turn * joins + n, extra.clone()))), Instant::now());
            let ask = async |(at, request): (usize, &AllocationRequest)| {
                drop(clients[at % 3].allocate(request).await.unwrap())
            };
            stream::iter(requests.iter().enumerate()).for_each_concurrent(CLIENTS, &ask).await;
            *spent += start.elapsed();
        }
    }
    let [plain, held] = spent.map(|spent| (turns * joins) as f64 / spent.as_secs_f64());
    let figure = format!("{:.2} ({held:.0} /s to {plain:.0} /s)", held / plain);
    report.check("joins with seatTimeout to plain ones", figure, ">= 0.7", held / plain >= 0.7);
}

/// Every third player never connects. A third of the way in an allocator is killed, and then the leader.
async fn no_shows(report: &mut Report) {
    let (joins, cluster) = (report.size(10_000, 600), durable_cluster().await);
    let (store, mut settings, mut tasks) = (cluster.store().await.unwrap(), node::Settings::default(), JoinSet::new());
    settings.client = Some(cluster.client().await.unwrap());
    let nodes = Nodes::register(store.clone(), settings).await.unwrap();
    nodes.set_game("v1", Game::Hangs);
    tasks.spawn(nodes.run(CancellationToken::new()));
    let account = chart_account(&cluster, "agones-controller", NAMESPACE).await;
    let (leader, mut lobbies, count) =
        (Replica::start(&account, |_| {}).await, fleet("lobbies", 0), joins / SEATS + 10);
    (lobbies["spec"]["replicas"], lobbies["spec"]["template"]["spec"]["lists"]["players"]["capacity"]) =
        (json!(count), json!(SEATS));
    create(&store, Kind::Fleet, NAMESPACE, &lobbies).await;
    let servers = async || {
        serde_json::from_value::<Vec<GameServer>>(list(&store, Kind::GameServer, NAMESPACE).await.into()).unwrap()
    };
    let all_are = async |state| servers().await.iter().filter(|it| it.status.state == state).count() == count;
    eventually("the Pods", async || all_are(State::Scheduled).await).await;
    let mut games = BTreeMap::new();
    for GameServer { metadata, .. } in servers().await {
        let (sdk, link) = Link::connect(store.clone(), metadata.key(), Settings::default()).await;
        tasks.spawn(async { _ = link.run(CancellationToken::new()).await });
        sdk.ready();
        games.insert(metadata.name, sdk);
    }
    eventually("the games", async || all_are(State::Ready).await).await;
    let (_standby, allocators) = (Replica::start(&account, |_| {}).await, Allocators::start(&cluster, 3).await);
    let (clients, connected, refused) = (clients(&allocators), RefCell::new(BTreeSet::new()), RefCell::new(0));
    let play = async |player: usize| {
        (player == joins / 3).then(|| allocators.0[0].process.kill());
        (player == 2 * joins / 3).then(|| leader.process.kill());
        let (request, mut tries) =
            (join("lobbies", player, json!({ "seatTimeout": "10s", "idempotencyKey": player.to_string() })), player);
        let server = loop {
            match clients[tries % 3].allocate(&request).await {
                Ok(reply) => break reply.game_server_name,
                Err(_) => tries += 1,
            }
            sleep(Duration::from_millis(20)).await;
        };
        let name = format!("player-{player}");
        if !player.is_multiple_of(3) {
            match games[&server].add_list_value("players", &name).await {
                Ok(_) => _ = connected.borrow_mut().insert((server, name)),
                Err(_) => *refused.borrow_mut() += 1,
            }
        }
    };
    stream::iter(0..joins).for_each_concurrent(CLIENTS, &play).await;
    let is_settled =
        |it: &GameServer| lanista_api::seats::Seats::parse(it.metadata.annotation(keys::SEATS)).holds.is_empty();
    eventually("the last seat to expire", async || servers().await.iter().all(is_settled)).await;
    let seats = |it: GameServer| {
        Vec::from_iter(it.status.lists["players"].values.iter().map(|name| (it.metadata.name.clone(), name.clone())))
    };
    let (seated, connected): (BTreeSet<_>, _) =
        (servers().await.into_iter().flat_map(seats).collect(), connected.take());
    let faults = [connected.difference(&seated).count(), seated.difference(&connected).count(), refused.take()];
    let measure =
        format!("of {joins} joins, {} connected: players dropped; seats leaked; claims refused", connected.len());
    report.require(measure, format!("{faults:?}"), "0", faults == [0; 3]);
}
