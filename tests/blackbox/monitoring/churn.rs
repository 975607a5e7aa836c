//! Fleets come and go for half an hour of simulated time, on one thread, whose heap is counted to the byte.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::Router;
use axum::body::Body;
use lanista_allocator::front::{self, Front, Protocols};
use lanista_allocator::{LocalNetwork, Replica};
use lanista_api::Kind;
use lanista_chaos::node::{self, Game, Nodes};
use lanista_controller::reconcile::{self, Controller, Leadership, PortRanges};
use lanista_store::layer::{Answer, Layer, Request};
use lanista_store::{Clock, Dependents, Expected, MemoryStore, SharedStore, StoreError};
use prometheus::{Registry, TextEncoder};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::{autoscaler, fleet};
use crate::support::{create, eventually, key_of, list, version_of};

/// An allocator keeps a fleet's series for 15 minutes after its last allocation.
const REST: Duration = Duration::from_secs(16 * 60);
const FIRST_ROUNDS: usize = 8;
const ROUNDS: usize = 40;
const MATCHES: usize = 6;

/// Each recorder remembers its last 1,024 events. Refusing them spares the hundreds of rounds that would fill those.
struct NoEvents(MemoryStore);

#[async_trait]
impl Layer for NoEvents {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError> {
        match request.kind {
            Kind::Event => Err(StoreError::Forbidden("no events".into())),
            _ => request.send(&self.0).await,
        }
    }
}

struct System {
    memory: MemoryStore,
    store: SharedStore,
    nodes: Nodes,
    fronts: Vec<Router>,
    registries: Vec<Registry>,
    _tasks: JoinSet<()>,
}

impl System {
    async fn start() -> Self {
        let clock = Clock::starting_at("2030-01-01T00:00:00Z".parse().unwrap());
        let (memory, mut tasks, stop) = (MemoryStore::new(clock), JoinSet::new(), CancellationToken::new());
        let store: SharedStore = Arc::new(NoEvents(memory.clone()));
        let nodes = Nodes::register(store.clone(), node::Settings::default()).await.unwrap();
        tasks.spawn(nodes.clone().run(stop.clone()));

        let (registries, mut settings) =
            (vec![Registry::new(), Registry::new(), Registry::new()], reconcile::Settings::default());
        // Few ports, so that the first rounds use them all: their tree grows until each has been used once.
        (settings.clock, settings.ports) = (clock, PortRanges::new(7000, 7031).unwrap());
        tasks.spawn(
            Controller::new(store.clone(), settings, &registries[0]).unwrap().run(Leadership::always(), stop.clone()),
        );

        let (network, mut fronts) = (Arc::new(LocalNetwork::default()), Vec::new());
        for (name, registry) in ["a", "b"].into_iter().zip(&registries[1..]) {
            let mut settings = lanista_allocator::Settings::new(name);
            (settings.peer_address, settings.clock) = (name.into(), clock);
            let (replica, engine) = Replica::new(settings, store.clone(), network.clone(), registry).unwrap();
            network.listen(name.to_owned(), &replica);
            tasks.spawn(engine.run(stop.clone()));
            let front = Front::new(Arc::new(replica), store.clone(), front::Settings::default(), registry).unwrap();
            fronts.push(front.router(Protocols::Both));
        }
        sleep(Duration::from_secs(10)).await;
        Self { memory, store, nodes, fronts, registries, _tasks: tasks }
    }

    /// A fleet that no other round has is scaled, played on, asked in vain and deleted, beside one that fails.
    async fn round(&self, number: usize) {
        let (name, broken) = (format!("arena-{number:03}"), format!("broken-{number:03}"));
        let mut failing = fleet("broken", 1);
        failing["metadata"]["name"] = json!(broken);
        self.nodes.set_game("broken", Game::Exits(1));
        create(&self.store, Kind::Fleet, "default", &failing).await;
        let mut played = fleet(&name, 4);
        played["spec"]["template"]["metadata"] = json!({"labels": {"game": "arena"}});
        create(&self.store, Kind::Fleet, "default", &played).await;
        create(&self.store, Kind::FleetAutoscaler, "default", &autoscaler(&name)).await;
        for (turn, front) in self.fronts.iter().cycle().take(MATCHES + 2).enumerate() {
            // By a label that every round shares, since an allocator caches its last 1,024 selectors.
            let selector = json!({"matchLabels": {"game": if turn < MATCHES { "arena" } else { "none" }}});
            let mut body = json!({"namespace": "default", "gameServerSelectors": [selector]});
            (body["wait"], body["idempotencyKey"]) = (json!("5s"), json!(format!("{name}-{turn}")));
            if turn == 0 {
                body["ackTimeout"] = json!("1s");
            }
            let call = http::Request::post("/gameserverallocation").body(Body::from(body.to_string())).unwrap();
            let answer = front.clone().oneshot(call).await.unwrap();
            assert_eq!(answer.status(), if turn < MATCHES { 200 } else { 429 });
        }
        sleep(Duration::from_secs(2)).await;
        let (page, labels) = (self.scrape(), format!(r#"{{fleet_name="{name}",namespace="default"}}"#));
        assert!(page.contains(&format!("\nagones_gameservers_allocations_total{labels} {MATCHES}\n")), "{page}");
        assert!(page.contains(&format!("\nlanista_unconfirmed_allocations_total{labels} 1\n")), "{page}");
        self.delete_all(Kind::FleetAutoscaler).await;
        self.delete_all(Kind::Fleet).await;
        eventually("the servers to go", async || list(&self.store, Kind::GameServer, "default").await.is_empty()).await;
    }

    async fn delete_all(&self, kind: Kind) {
        eventually("the deletes", async || {
            let objects = list(&self.store, kind, "default").await;
            for object in &objects {
                let uid = object["metadata"]["uid"].as_str().unwrap().to_owned();
                let expected = Expected { uid, version: Some(version_of(object)) };
                self.store.delete(kind, &key_of(object), &expected, Dependents::Collect).await.ok();
            }
            objects.is_empty()
        })
        .await;
    }

    /// Plays the rounds, lets things settle, and drops the past that the API server would hold, and we would not.
    async fn play(&self, rounds: Range<usize>) {
        for number in rounds {
            self.round(number).await;
        }
        sleep(REST).await;
        self.memory.compact();
        self.scrape();
    }

    fn scrape(&self) -> String {
        let page = |registry: &Registry| TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
        self.registries.iter().map(page).collect()
    }

    /// A scrape, without its values.
    fn series(&self) -> Vec<String> {
        let pages = self.scrape();
        let samples = pages.lines().filter(|line| !line.starts_with('#'));
        samples.map(|line| line.rsplit_once(' ').unwrap().0.to_owned()).collect()
    }
}

#[test]
fn memory_and_series_return_to_where_they_were() {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let system = runtime.block_on(System::start());
    // The first rounds fill what has a fixed size: tables, buffers, and the series that belong to no object.
    runtime.block_on(system.play(ROUNDS..ROUNDS + FIRST_ROUNDS));
    let before = runtime.block_on(async { system.series() });
    let heap = allocation_counter::measure(|| runtime.block_on(system.play(0..ROUNDS)));
    let after = runtime.block_on(async { system.series() });

    assert_eq!(after, before);
    assert_eq!(after.iter().find(|series| series.contains("arena") || series.contains("broken")), None);
    // Less than one block and 1 KiB for each round: nothing is kept for a fleet, a server or a request.
    assert!(heap.count_current < ROUNDS as i64, "{heap:?}");
    assert!(heap.bytes_current < 1024 * ROUNDS as i64, "{heap:?}");
}
