//! The ceilings under everything else: what one conditional write costs in each store.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use lanista_api::Kind;
use lanista_store::{Clock, MemoryStore, Part, Scope, SharedStore};

use crate::report::Report;
use crate::support::{self, allocation_patch, bare_writes, key_of, parse, ready_servers, version_of};

pub async fn run(report: &mut Report) {
    merge_patch(report);
    in_memory(report).await;
    on_kubernetes(report).await;
}

/// What `lanista_store::merge` saves over the library, on each record that a replica applies.
fn merge_patch(report: &mut Report) {
    let (turns, patch) = (report.size(50_000, 100), allocation_patch().to_string());
    let server = ready_servers("blue", 1, 40).next().unwrap().to_string();
    let time = |merge: &dyn Fn(&[u8], &str) -> usize| {
        let start = Instant::now();
        (0..turns).for_each(|_| _ = black_box(merge(black_box(server.as_bytes()), &patch)));
        start.elapsed() / turns
    };
    let ours = time(&|object, patch| lanista_store::merge::splice(object, patch).len());
    let library = time(&|object, patch| {
        let mut tree = parse(object);
        json_patch::merge(&mut tree, &parse(patch.as_bytes()));
        tree.to_string().len()
    });
    report.note(
        format!("a merge patch on {} bytes; with json-patch", server.len()),
        format!("{ours:.1?}; {library:.1?}"),
    );
}

async fn in_memory(report: &mut Report) {
    let count = report.size(100_000, 1_000);
    let store: SharedStore = Arc::new(MemoryStore::new(Clock::system()));
    support::load_servers(&store, "default", ready_servers("blue", count, 40)).await;
    let page = store.list(Kind::GameServer, &Scope::default(), 0, None).await.unwrap();
    let servers = page.objects.iter().map(|object| parse(object));
    let mut writes: Vec<_> = servers.map(|server| (key_of(&server), version_of(&server))).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut writes);
    let mut watch = store.watch(Kind::GameServer, &Scope::default(), page.version).await.unwrap();
    let start = Instant::now();
    for (key, version) in writes {
        store.patch(Kind::GameServer, &key, Part::Main, version, allocation_patch()).await.unwrap();
        watch.next().await.unwrap().unwrap();
    }
    let measure = format!("in memory, a patch and its watch event, among {count} servers");
    report.note(measure, format!("{:.1?}", start.elapsed() / count as u32));
}

async fn on_kubernetes(report: &mut Report) {
    let (together, alone) = report.size((2_000, 200), (100, 10));
    let cluster = support::durable_cluster().await;
    let store = cluster.store().await.unwrap();
    support::load_servers(&store, "default", ready_servers("blue", together + alone, 40)).await;
    let servers = support::list(&store, Kind::GameServer, "default").await;
    let many = bare_writes(&store, &servers[..together], 40, |_| allocation_patch()).await;
    report.note("API server, conditional patches, 40 at a time", format!("{:.0} /s", many.per_second()));
    let one = bare_writes(&store, &servers[together..], 1, |_| allocation_patch()).await;
    report.note("API server, one conditional patch, p50", format!("{:.1?}", one.percentile(50.0)));
}
