//! Plain allocations on a real API server, alone and beside the costliest loads that are legal.

use std::time::Duration;

use futures::future::join_all;
use lanista_api::allocation::{AllocationSpec, Expression, ListSelector, Operator, Selector, SelectorState, limits};
use lanista_api::proto::AllocationRequest;
use lanista_api::{Kind, keys};
use lanista_chaos::load::{Client, Protocol};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::{FLEET, NAMESPACE, any_ready, plan};
use crate::report::Report;
use crate::support::*;

/// The fleet that the costly requests ask about.
const ROOMS: &str = "rooms";
const CLIENTS: usize = 4;
/// Plain allocations a second, and servers that become Ready for the waiters.
const RATE: f64 = 50.0;
const MOST_ADDED_MS: f64 = 50.0;

pub async fn run(report: &mut Report) {
    let (sizes, plain) = report.size(([2000, 20_000], 300), ([50, 500], 20));
    let cluster = durable_cluster().await;
    let store = cluster.store().await.unwrap();
    load_servers(&store, NAMESPACE, ready_servers(FLEET, plain * 14, 40)).await;
    let (mut loaded, mut cpu) = (0, Vec::new());
    for servers in sizes {
        load_servers(&store, NAMESPACE, ready_servers(ROOMS, servers, 40).enumerate().skip(loaded).map(room)).await;
        loaded = servers;
        let allocators = Allocators::start(&cluster, 3).await;
        let mut bench = Bench { allocators: &allocators, plain, alone: 0.0 };
        bench.p99().await;
        bench.alone = bench.p99().await;
        report.note(format!("{servers} servers: plain allocations alone, p99"), format!("{:.0} ms", bench.alone));
        let moves = allocators.sum("lanista_allocator_rebalances_total", &[]).await;

        let lookups = bench.repeat(CLIENTS, || vec![lookup()]);
        bench.beside(report, format!("{CLIENTS} clients who look for a player"), lookups).await;
        let batches = bench.repeat(1, || (0..limits::BATCH_REQUESTS).map(|_| lookup()).collect());
        bench.beside(report, format!("batches of {} such lookups", limits::BATCH_REQUESTS), batches).await;
        let wide = bench.repeat(CLIENTS, || vec![widest()]);
        bench.beside(report, format!("{CLIENTS} clients with 256 selectors of 32 NotIn"), wide).await;

        let (waiters, served, before) = (servers * 4 / 5, servers / 20, bench.cpu_time());
        let mut callers = bench.wait(waiters).await;
        let pace = Duration::from_secs_f64(1.0 / RATE);
        let (store, mut ticks) = (store.clone(), tokio::time::interval(pace));
        callers.spawn(async move {
            for (n, mut server) in ready_servers(&format!("late-{servers}"), served, 40).enumerate() {
                ticks.tick().await;
                server["metadata"]["labels"] = json!({ keys::FLEET: "late", "match": format!("{waiters}-{n}") });
                create(&store, Kind::GameServer, NAMESPACE, &server).await;
            }
        });
        let left = async || allocators.sum("lanista_allocator_waiters", &[]).await == (waiters - served) as f64;
        let what = format!("{waiters} waiters with a label each, while {served} servers become Ready");
        let p99 = bench.p99().await;
        bench.judge(report, what, p99);
        eventually("the waiters to be served", left).await;
        cpu.push(bench.cpu_time() - before);
        callers.shutdown().await;

        let moves = allocators.sum("lanista_allocator_rebalances_total", &[]).await - moves;
        report.require("moves of a shard meanwhile", format!("{moves}"), "0", moves == 0.0);
        allocators.stop().await;
    }
    let ratio = cpu[1].div_duration_f64(cpu[0]);
    let figure = format!("{ratio:.1} ({:.2?} to {:.2?})", cpu[1], cpu[0]);
    report.check("the replicas' CPU time for ten times the waiters", figure, "<= 12", ratio <= 12.0);
}

/// Every other one is Allocated, with 16 players. Each has a label of its own, so no test serves two.
fn room((n, mut server): (usize, Value)) -> Value {
    let players: Vec<_> = (0..16 * (n % 2)).map(|seat| format!("player-{n}-{seat}")).collect();
    server["status"]["state"] = json!(if players.is_empty() { "Ready" } else { "Allocated" });
    server["status"]["lists"] = json!({ "players": { "capacity": 16, "values": players } });
    server["metadata"]["labels"]["room"] = json!(n.to_string());
    server
}

fn request(selectors: Vec<Selector>, wait: Option<Duration>) -> AllocationRequest {
    let mut spec = AllocationSpec::default();
    (spec.selectors, spec.wait) = (selectors, wait);
    AllocationRequest::new(NAMESPACE, &spec)
}

fn in_rooms() -> Selector {
    Selector { match_labels: [(keys::FLEET.into(), ROOMS.into())].into(), ..Selector::default() }
}

/// For a player who is nowhere.
fn lookup() -> AllocationRequest {
    let wanted = ListSelector { contains_value: format!("nobody-{}", fastrand::u64(..)), ..ListSelector::default() };
    let lists = [("players".into(), wanted)].into();
    request(vec![Selector { state: SelectorState::Allocated, lists, ..in_rooms() }], None)
}

/// Every server passes every test of every selector but the last.
fn widest() -> AllocationRequest {
    let test = |key: &str, value| Expression { key: key.into(), operator: Operator::NotIn, values: vec![value] };
    let selector = |_| {
        let passed = (1..32).map(|_| test("room", format!("x{}", fastrand::u32(..))));
        Selector { match_expressions: passed.chain([test(keys::FLEET, ROOMS.into())]).collect(), ..in_rooms() }
    };
    request((0..limits::SELECTORS).map(selector).collect(), None)
}

struct Bench<'a> {
    allocators: &'a Allocators,
    plain: usize,
    alone: f64,
}

impl Bench<'_> {
    /// Every costly request goes to one replica.
    fn client(&self) -> Client {
        Client::new(&self.allocators.0[0].url, Protocol::Grpc, None).unwrap().with_timeout(limits::WAIT)
    }

    fn cpu_time(&self) -> Duration {
        self.allocators.0.iter().map(|replica| cpu_time(replica.process.pid())).sum()
    }

    /// Clients that each send their next batch as soon as the last is answered.
    fn repeat(&self, clients: usize, batch: fn() -> Vec<AllocationRequest>) -> JoinSet<()> {
        let ask = |client: Client| async move {
            loop {
                assert!(client.batch(batch()).await.iter().all(Result::is_err));
            }
        };
        (0..clients).map(|_| ask(self.client())).collect()
    }

    async fn wait(&self, waiters: usize) -> JoinSet<()> {
        let waiter = |n| {
            let labels = [(keys::FLEET.into(), "late".into()), ("match".into(), format!("{waiters}-{n}"))];
            request(vec![Selector { match_labels: labels.into(), ..Selector::default() }], Some(limits::WAIT))
        };
        let (requests, client): (Vec<_>, _) = ((0..waiters).map(waiter).collect(), self.client());
        let mut callers = JoinSet::new();
        callers.spawn(async move {
            join_all(requests.chunks(limits::BATCH_REQUESTS).map(|batch| client.batch(batch.to_vec()))).await;
        });
        let all_wait = async || self.allocators.sum("lanista_allocator_waiters", &[]).await == waiters as f64;
        eventually("the waiters", all_wait).await;
        callers
    }

    /// Of plain allocations at a steady rate, over all replicas.
    async fn p99(&self) -> f64 {
        let mut plan = plan(self.allocators.urls(), any_ready(), 6, self.plain);
        plan.rate = Some(RATE);
        let summary = plan.run().await.unwrap().summary();
        assert_eq!(summary.allocated, self.plain, "{:?}", summary.errors);
        summary.latency_ms.p99
    }

    async fn beside(&self, report: &mut Report, what: String, mut load: JoinSet<()>) {
        let p99 = self.p99().await;
        assert!(load.try_join_next().is_none(), "the load ended early");
        load.shutdown().await;
        self.judge(report, what, p99);
    }

    fn judge(&self, report: &mut Report, what: String, p99: f64) {
        let figure = format!("{:+.0} ms ({p99:.0} ms)", p99 - self.alone);
        report.check(format!("beside {what}"), figure, "<= +50 ms", p99 - self.alone <= MOST_ADDED_MS);
    }
}
