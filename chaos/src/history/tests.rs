use lanista_api::keys;
use lanista_store::{Clock, MemoryStore};
use serde_json::json;

use super::*;
use crate::check::check;

#[tokio::test]
async fn catching_up_clears_only_the_answers_that_the_store_holds() {
    let (store, log): (SharedStore, _) = (Arc::new(MemoryStore::new(Clock::default())), Log::start());
    for (name, journal) in [("kept", "1 0 0000000000000001"), ("lost", "")] {
        let metadata = json!({"name": name, "annotations": {keys::ALLOCATIONS: journal}});
        let server = json!({"apiVersion": "agones.dev/v1", "kind": "GameServer", "metadata": metadata, "status": {"state": "Allocated"}});
        store.create(Kind::GameServer, "games", server.to_string().into()).await.unwrap();
    }
    for (id, server) in [(1, "kept"), (2, "lost"), (3, "absent")] {
        let (wish, answer) = (Wish { number: id, ..Wish::default() }, Answer::Granted { server: server.into(), id });
        let (sent, ended, view) = Default::default();
        log.lock().calls.push(Call { wish, replica: "a".into(), sent, ended, answer, view });
    }
    log.catch_up(&store, "games").await;
    let found = check(&log.take());
    let lost: Vec<_> =
        found.iter().filter(|found| found.promise == Promise::Durable).map(|lost| &lost.detail).collect();
    assert!(
        matches!(lost[..], [first, second] if first.contains("got lost") && second.contains("got absent")),
        "{lost:?}"
    );
}
