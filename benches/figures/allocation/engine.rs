//! One replica on the in-memory store, behind its real gRPC listener. Client, replica and store share this process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lanista_allocator::front::{self, Front, Protocols};
use lanista_allocator::{Allocator, LocalNetwork, Replica, Settings};
use lanista_api::proto::{AllocationRequest, AllocationResponse, BatchRequest, BatchResponse, allocation_result};
use lanista_serve::Listener;
use lanista_store::{Clock, MemoryStore, SharedStore};
use prometheus::Registry;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

use super::{FLEET, NAMESPACE, Rate, any_ready};
use crate::report::Report;
use crate::support::*;

const CLIENTS: usize = 40;
const CONNECTIONS: usize = 4;
const BATCH: usize = 100;

struct Service {
    channels: Vec<Channel>,
    registry: Registry,
    _tasks: JoinSet<()>,
}

impl Service {
    async fn start(servers: usize) -> Self {
        let (store, registry): (SharedStore, _) = (Arc::new(MemoryStore::new(Clock::system())), Registry::new());
        load_servers(&store, NAMESPACE, ready_servers(FLEET, servers, 40)).await;
        let network = Arc::new(LocalNetwork::default());
        let (replica, engine) = Replica::new(Settings::new("only"), store.clone(), network, &registry).unwrap();
        let front = Front::new(Arc::new(replica.clone()), store, front::Settings::default(), &registry).unwrap();
        let (listener, mut tasks) = (Listener::bind(([127, 0, 0, 1], 0).into()).unwrap(), JoinSet::new());
        let url = format!("http://{}", listener.address());
        tasks.spawn(engine.run(CancellationToken::new()));
        tasks.spawn(listener.serve(front.router(Protocols::Both), CancellationToken::new()));
        eventually("the replica", async || replica.is_ready()).await;
        let channels = (0..CONNECTIONS).map(|_| lanista_serve::channel(&url, None).unwrap()).collect();
        Self { channels, registry, _tasks: tasks }
    }

    /// Makes `calls` calls from `clients` clients, and returns the seconds that they took.
    async fn drive<Q, A>(&self, path: &'static str, request: Q, (clients, calls): (usize, usize), check: fn(A)) -> f64
    where
        Q: prost::Message + Clone + 'static,
        A: prost::Message + Default + 'static,
    {
        let client = |at: usize| {
            let (mut grpc, request) =
                (tonic::client::Grpc::new(self.channels[at % CONNECTIONS].clone()), request.clone());
            async move {
                for _ in 0..calls / clients {
                    grpc.ready().await.unwrap();
                    let (request, path) =
                        (tonic::Request::new(request.clone()), http::uri::PathAndQuery::from_static(path));
                    check(grpc.unary(request, path, tonic_prost::ProstCodec::default()).await.unwrap().into_inner());
                }
            }
        };
        let start = Instant::now();
        (0..clients).map(client).collect::<JoinSet<()>>().join_all().await;
        start.elapsed().as_secs_f64()
    }

    fn waiters(&self) -> usize {
        let families = self.registry.gather();
        let waiters = families.iter().find(|family| family.name() == "lanista_allocator_waiters").unwrap();
        waiters.get_metric()[0].get_gauge().get_value() as usize
    }
}

pub async fn run(report: &mut Report) {
    let (turns, stretch) = report.size((4, 12_000), (1, 800));
    let service = Service::start(2 * turns * stretch).await;
    let [mut empty, mut single, mut batched] = [Rate::default(); 3];
    let batch = BatchRequest { requests: vec![any_ready(); BATCH] };
    let all_allocated = |reply: BatchResponse| {
        let allocated = |outcome: &_| matches!(outcome, Some(allocation_result::Outcome::Allocation(_)));
        assert_eq!(reply.results.iter().filter(|result| allocated(&result.outcome)).count(), BATCH);
    };
    for _ in 0..turns {
        empty.add(stretch, service.drive("/grpc.health.v1.Health/Check", (), (CLIENTS, stretch), |()| {}).await);
        let named = |reply: AllocationResponse| assert!(!reply.game_server_name.is_empty());
        single.add(
            stretch,
            service.drive("/allocation.AllocationService/Allocate", any_ready(), (CLIENTS, stretch), named).await,
        );
        let path = "/allocation.AllocationService/AllocateBatch";
        batched.add(stretch, service.drive(path, batch.clone(), (8, stretch / BATCH), all_allocated).await);
    }
    let (ratio, figure) = single.against(empty);
    report.check("in memory, gRPC, to an empty call", figure, ">= 0.6", ratio >= 0.6);
    let (ratio, figure) = batched.against(single);
    report.check("in memory, batches of 100 to single calls", figure, ">= 3", ratio >= 3.0);
    drop(service);
    waiting(report).await;
}

/// The CPU time of this whole process, callers included, with and without the waiters.
async fn waiting(report: &mut Report) {
    let (waiters, span) = report.size((10_000, Duration::from_secs(3)), (1_000, Duration::from_millis(200)));
    let service = Arc::new(Service::start(0).await);
    let used = async || {
        let before = cpu_time(std::process::id());
        tokio::time::sleep(span).await;
        cpu_time(std::process::id()) - before
    };
    // The first span lets the memory of the measure before be given back.
    used().await;
    let idle = used().await;
    let patient = AllocationRequest { wait: Some(Duration::from_secs(60).into()), ..any_ready() };
    let (batch, calls, caller) = (BatchRequest { requests: vec![patient; 1000] }, waiters / 1000, service.clone());
    let mut callers = JoinSet::new();
    callers.spawn(async move {
        caller.drive("/allocation.AllocationService/AllocateBatch", batch, (calls, calls), |()| {}).await
    });
    eventually("the waiters", async || service.waiters() == waiters).await;
    let waiting = used().await;
    let figure = format!("{waiting:?} in {span:?}, and {idle:?} with none");
    callers.shutdown().await;
    report.check(
        format!("CPU time with {waiters} waiters"),
        figure,
        "as with none, to 10 ms",
        waiting <= idle + Duration::from_millis(10),
    );
}
