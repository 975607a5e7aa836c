use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Change::{Broken, Deleted, Listed, Listing, Live, Put, Undecodable};
use super::*;
use crate::layer::{Answer, Layer, Request, Verb};
use crate::{Clock, Dependents, Expected, MemoryStore, Store};

/// A store whose next watches can be scripted. `None` is one that never opens.
struct Scripted {
    memory: MemoryStore,
    watches: Mutex<VecDeque<Option<WatchStream>>>,
    /// Makes lists slow, and those with a higher limit fail.
    largest_page: Mutex<Option<usize>>,
}

#[async_trait]
impl Layer for Scripted {
    async fn handle(&self, request: Request) -> Result<Answer, StoreError> {
        let largest = *self.largest_page.lock();
        if let (Verb::List { limit, .. }, Some(largest)) = (&request.verb, largest) {
            sleep(2 * QUICK_PAGE).await;
            if *limit > largest {
                return Err(unavailable("timed out"));
            }
        }
        let scripted = matches!(request.verb, Verb::Watch { .. }).then(|| self.watches.lock().pop_front());
        match scripted.flatten() {
            Some(Some(events)) => Ok(Answer::Events(events)),
            Some(None) => std::future::pending().await,
            None => request.send(&self.memory).await,
        }
    }
}

/// Follows Leases that each hold a number.
struct Rig {
    store: Arc<Scripted>,
    changes: BoxStream<'static, Change<u32>>,
}

impl Rig {
    fn new() -> Self {
        let store = Arc::new(Scripted {
            memory: MemoryStore::new(Clock::system()),
            watches: Mutex::default(),
            largest_page: Mutex::default(),
        });
        let number = |json: &Bytes| serde_json::from_value(serde_json::from_slice::<Value>(json)?["n"].take());
        Self { changes: follow(store.clone(), Kind::Lease, Scope::default(), number), store }
    }

    async fn live() -> Self {
        let mut rig = Self::new();
        assert_eq!(rig.drain().await, [Listing, Listed(Version(1)), Live]);
        rig
    }

    async fn add(&self, n: impl Into<Value>) -> Bytes {
        let n = n.into();
        let lease = json!({ "metadata": { "name": format!("{:0>5}", n.to_string()) }, "n": n });
        self.store.memory.create(Kind::Lease, "a", lease.to_string().into()).await.unwrap()
    }

    fn script(&self, watches: impl IntoIterator<Item = Option<WatchStream>>) {
        self.store.watches.lock().extend(watches);
        self.store.memory.end_watches();
    }

    async fn drain(&mut self) -> Vec<Change<u32>> {
        self.changes.by_ref().take_until(sleep(Duration::from_secs(60))).collect().await
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_resumes_with_nothing_lost_or_repeated() {
    let mut rig = Rig::live().await;
    for n in [1, 3, 5] {
        rig.add(n).await;
        rig.store.memory.end_watches();
        rig.add(n + 1).await;
        assert_eq!(rig.drain().await, [Put(n), Put(n + 1)]);
    }
}

#[tokio::test(start_paused = true)]
async fn too_old_in_a_watch_or_between_pages_starts_a_new_list() {
    let mut rig = Rig::live().await;
    rig.store.memory.end_watches();
    for n in 0..1200 {
        rig.add(n).await;
    }
    rig.store.memory.compact();
    let start: Vec<_> = rig.changes.by_ref().take(3).collect().await;
    assert_eq!(start, [Broken(StoreError::TooOld), Listing, Put(0)]);
    rig.store.memory.compact();
    let cut_short = (1..PAGE as u32).map(Put).chain([Broken(StoreError::TooOld), Listing]);
    let whole = (0..1200).map(Put).chain([Listed(Version(1201)), Live]);
    assert_eq!(rig.drain().await, cut_short.chain(whole).collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_object_never_stops_the_rest() {
    let mut rig = Rig::new();
    let (key, version) = identify(&rig.add(true).await);
    assert_eq!(rig.drain().await, [Listing, Undecodable(key.clone(), version), Listed(version), Live]);
    let other = rig.add(false).await;
    rig.add(1).await;
    let uid = serde_json::from_slice::<Value>(&other).unwrap()["metadata"]["uid"].as_str().unwrap().into();
    let (key, version) = identify(&other);
    rig.store
        .memory
        .delete(Kind::Lease, &key, &Expected { uid, version: Some(version) }, Dependents::Collect)
        .await
        .unwrap();
    assert_eq!(rig.drain().await, [Undecodable(key.clone(), version), Put(1), Deleted(key, Version(5))]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_refused_after_it_opens_or_ends_at_once_is_never_live() {
    let mut rig = Rig::new();
    let refused = stream::iter([Err(StoreError::TooOld)]).boxed();
    rig.script([refused, stream::empty().boxed(), stream::empty().boxed()].map(Some));
    let seen = rig.drain().await;
    assert!(
        matches!(seen[..], [Listing, Listed(_), Broken(_), Listing, Listed(_), Broken(_), Broken(_), Live]),
        "{seen:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_slow_to_reopen_is_broken_and_live_only_after_its_backlog() {
    let mut rig = Rig::live().await;
    rig.script([None]);
    rig.add(1).await;
    rig.add(2).await;
    let seen = rig.drain().await;
    assert!(matches!(seen[..], [Broken(StoreError::Unavailable(_)), Put(1), Put(2), Live]), "{seen:?}");
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_never_quiet_is_live_once_it_reaches_the_stores_version() {
    let mut rig = Rig::new();
    assert_eq!(rig.changes.by_ref().take(2).count().await, 2);
    for n in 0..500 {
        rig.add(n).await;
    }
    // The writer keeps pace with the reader, so the watch never falls silent.
    for seen in 0_u32.. {
        if rig.changes.next().await == Some(Live) {
            return assert!((500..600).contains(&seen), "{seen}");
        }
        rig.add(500 + seen).await;
        sleep(Duration::from_millis(10)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn pages_shrink_until_a_struggling_store_can_serve_them() {
    let mut rig = Rig::new();
    for n in 0..300 {
        rig.add(n).await;
    }
    *rig.store.largest_page.lock() = Some(60);
    let failures = std::iter::repeat_n(Broken(unavailable("timed out")), 3);
    let expected = [Listing].into_iter().chain(failures).chain((0..300).map(Put)).chain([Listed(Version(301)), Live]);
    assert_eq!(rig.drain().await, expected.collect::<Vec<_>>());
}

#[tokio::test(start_paused = true)]
async fn a_close_follower_tells_a_dead_watch_from_a_quiet_one() {
    let mut rig = Rig::new();
    rig.changes = follow_closely(rig.store.clone(), Kind::Lease, Scope::default(), |_| Ok(0));
    let quiet = rig.drain().await;
    assert!(quiet.len() > 20 && quiet[2..].iter().all(|change| *change == Live), "{quiet:?}");

    // One dead connection is replaced unnoticed. While they all are dead, the view is never live.
    let dead = || Some(stream::pending().boxed());
    rig.script((0..5).map(|_| dead()));
    rig.add(1).await;
    let started = Instant::now();
    let mut changes = rig.changes.by_ref().skip_while(|change| std::future::ready(*change == Live));
    assert_eq!(changes.next().await, Some(Change::Doubtful));
    assert!(started.elapsed() <= UNHEARD);
    assert_eq!(changes.next().await, Some(Broken(unavailable("the watch has gone silent"))));
    assert!(started.elapsed() <= UNHEARD + SILENCE);
    assert!(changes.by_ref().take(3).all(async |change| matches!(change, Broken(_))).await);
    rig.add(2).await;
    assert!(rig.drain().await.ends_with(&[Live]));
}

#[tokio::test(start_paused = true)]
async fn after_a_freeze_a_new_watch_that_says_nothing_does_not_make_the_view_live() {
    let mut rig = closely_live().await;
    rig.add(1).await;
    sleep(2 * UNHEARD).await;
    rig.script([Some(stream::pending().boxed())]);
    let seen: Vec<_> = rig.changes.by_ref().take_while(|change| std::future::ready(*change != Live)).collect().await;
    assert_eq!((seen.first(), seen.contains(&Put(0))), (Some(&Change::Doubtful), true), "{seen:?}");
}

async fn closely_live() -> Rig {
    let mut rig = Rig::new();
    rig.changes = follow_closely(rig.store.clone(), Kind::Lease, Scope::default(), |_| Ok(0));
    assert_eq!(rig.changes.by_ref().take(3).collect::<Vec<_>>().await.last(), Some(&Live));
    rig
}

#[tokio::test(start_paused = true)]
async fn a_backlog_that_trickles_in_does_not_keep_the_view_live() {
    let (mut rig, listed) = (closely_live().await, Instant::now());
    sleep(QUIET).await;
    let (sender, events) = futures::channel::mpsc::unbounded();
    rig.script([Some(events.then(|event| sleep(QUIET / 2).map(|()| Ok(event))).boxed())]);
    for n in 0..20 {
        sender.unbounded_send(WatchEvent::Put(rig.add(n).await)).unwrap();
    }
    let mut changes = rig.changes.by_ref().skip_while(|change| std::future::ready(*change == Put(0)));
    assert_eq!(changes.next().await, Some(Change::Doubtful));
    assert!(listed.elapsed() <= UNHEARD);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_doubts_its_news_is_believed_again_at_its_next_bookmark() {
    let rig = closely_live().await;
    sleep(QUIET).await;
    let (sender, events) = futures::channel::mpsc::unbounded();
    rig.script([Some(events.map(Ok).boxed())]);
    let events = [WatchEvent::Doubt, WatchEvent::Put(rig.add(1).await), WatchEvent::Bookmark(Version(0))];
    events.into_iter().for_each(|event| sender.unbounded_send(event).unwrap());
    assert_eq!(rig.changes.take(3).collect::<Vec<_>>().await, [Change::Doubtful, Put(0), Live]);
}

#[tokio::test(start_paused = true)]
async fn a_list_after_a_dead_watch_leaves_the_view_doubtful_and_no_longer_broken() {
    let rig = closely_live().await;
    let (dead, refused) = (|| stream::pending().boxed(), stream::iter([Err(StoreError::TooOld)]).boxed());
    rig.script([dead(), dead(), dead(), refused].map(Some));
    let listed = rig.changes.skip_while(|change| std::future::ready(!matches!(change, Listed(_))));
    assert_eq!(listed.skip(1).take(2).collect::<Vec<_>>().await, [Change::Doubtful, Live]);
}
