//! One set of rules, run against both stores, so that the one in memory cannot drift from Kubernetes.

use std::sync::Arc;

use futures::StreamExt;
use lanista_api::syntax::MAX_ANNOTATION_BYTES;
use lanista_api::{Key, Kind, Version};
use lanista_store::StoreError::{AlreadyExists, Conflict, Invalid, NotFound};
use lanista_store::{
    Clock, Dependents, Expected, MemoryStore, Part, Recorder, Scope, SharedStore, StoreError, WatchEvent, WatchStream,
};
use serde_json::{Value, json};

use crate::support::{self, eventually, in_namespace, in_time, key_of, parse, ready_server, version_of};

macro_rules! on_both_stores {
    ($($rule:ident),* $(,)?) => {
        mod in_memory {$(
            #[tokio::test]
            async fn $rule() {
                super::$rule(super::Bench::in_memory()).await;
            }
        )*}
        mod on_kubernetes {$(
            #[tokio::test]
            async fn $rule() {
                super::$rule(super::Bench::on_kubernetes().await).await;
            }
        )*}
    };
}

on_both_stores!(
    create_stamps_an_object_once,
    a_patch_needs_the_current_version,
    one_of_many_racing_patches_wins,
    a_fact_needs_the_uid_and_loses_no_race,
    a_patch_that_changes_nothing_is_no_write,
    status_is_written_apart_where_it_is_a_subresource,
    bad_metadata_is_refused,
    names_and_labels_never_act_as_syntax,
    a_delete_needs_the_uid_and_the_version,
    a_delete_with_no_version_needs_the_uid_alone,
    finalizers_hold_a_deleted_object,
    dependents_go_with_their_last_owner,
    orphans_outlive_their_owner,
    pages_show_one_moment,
    a_watch_shows_its_scope_in_order,
    repeated_events_are_counted,
);

struct Bench {
    store: SharedStore,
    namespace: String,
}

fn kind_of(object: &Value) -> Kind {
    Kind::CUSTOM.into_iter().find(|kind| object["kind"] == kind.name()).unwrap()
}

fn server(name: &str, metadata: Value) -> Value {
    let mut server = ready_server(name, "blue", "node");
    server["metadata"].as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
    server
}

fn set(name: &str) -> Value {
    let spec = json!({ "replicas": 1, "template": { "spec": ready_server("a", "a", "a")["spec"] } });
    json!({ "apiVersion": "agones.dev/v1", "kind": "GameServerSet", "metadata": { "name": name }, "spec": spec })
}

fn owned_by(owners: &[&Value]) -> Value {
    let reference = |owner: &&Value| {
        let Value::Object(metadata) = &owner["metadata"] else { panic!("{owner}") };
        json!({ "apiVersion": "agones.dev/v1", "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"] })
    };
    json!({ "ownerReferences": owners.iter().map(reference).collect::<Value>() })
}

fn expected(object: &Value) -> Expected {
    Expected { uid: object["metadata"]["uid"].as_str().unwrap().into(), version: Some(version_of(object)) }
}

fn label(key: &str, value: Value) -> Value {
    json!({ "metadata": { "labels": { key: value } } })
}

impl Bench {
    fn in_memory() -> Self {
        Self { store: Arc::new(MemoryStore::new(Clock::system())), namespace: "games".into() }
    }

    async fn on_kubernetes() -> Self {
        let (_, namespace, store) = support::shared().await;
        Self { store, namespace }
    }

    async fn try_create(&self, object: Value) -> Result<Value, StoreError> {
        Ok(parse(&self.store.create(kind_of(&object), &self.namespace, object.to_string().into()).await?))
    }

    async fn create(&self, object: Value) -> Value {
        self.try_create(object).await.unwrap()
    }

    async fn server(&self, name: &str) -> Value {
        self.create(server(name, json!({}))).await
    }

    async fn reread(&self, object: &Value) -> Option<Value> {
        support::get(&self.store, kind_of(object), &self.namespace, &key_of(object).name).await
    }

    async fn patch_part(&self, object: &Value, part: Part, patch: Value) -> Result<Value, StoreError> {
        Ok(parse(&self.store.patch(kind_of(object), &key_of(object), part, version_of(object), patch).await?))
    }

    async fn patch(&self, object: &Value, patch: Value) -> Result<Value, StoreError> {
        self.patch_part(object, Part::Main, patch).await
    }

    async fn delete(&self, object: &Value, dependents: Dependents) -> Result<(), StoreError> {
        self.store.delete(kind_of(object), &key_of(object), &expected(object), dependents).await
    }

    async fn watch(&self, scope: &Scope, from: Version) -> WatchStream {
        // The API server refuses a watch while it is still filling its cache.
        eventually("a watch", async || self.store.watch(Kind::GameServer, scope, from).await).await
    }
}

async fn next(watch: &mut WatchStream) -> (&'static str, Value) {
    loop {
        match in_time("an event", watch.next()).await.unwrap().unwrap() {
            WatchEvent::Put(object) => return ("put", parse(&object)),
            WatchEvent::Deleted(object) => return ("deleted", parse(&object)),
            WatchEvent::Bookmark(_) | WatchEvent::Doubt => {}
        }
    }
}

async fn create_stamps_an_object_once(bench: Bench) {
    let forged =
        json!({ "uid": "mine", "generation": 7, "deletionTimestamp": "2020-01-01T00:00:00Z", "finalizers": [] });
    let first = bench.create(server("a", forged)).await;
    let metadata = &first["metadata"];
    assert_eq!((&metadata["namespace"], &metadata["generation"]), (&json!(bench.namespace), &json!(1)));
    assert_eq!(metadata["uid"].as_str().unwrap().len(), 36);
    assert_eq!(metadata["creationTimestamp"].as_str().unwrap().len(), "2020-01-01T00:00:00Z".len());
    assert_eq!((metadata.get("deletionTimestamp"), metadata.get("finalizers")), (None, None));
    assert_eq!(first["status"]["state"], "Ready");
    assert_eq!(bench.reread(&first).await.as_ref(), Some(&first));
    assert_eq!(bench.try_create(server("a", json!({}))).await, Err(AlreadyExists));

    let second = bench.create(server("", json!({ "generateName": "x".repeat(70) }))).await;
    assert_eq!(key_of(&second).name.len(), 63);
    assert!(version_of(&second) > version_of(&first));
    assert_ne!(second["metadata"]["uid"], metadata["uid"]);
}

async fn a_patch_needs_the_current_version(bench: Bench) {
    let old = bench.server("a").await;
    let change = json!({ "metadata": { "annotations": null }, "status": { "state": "Allocated", "ports": [] } });
    let new = bench.patch(&old, change).await.unwrap();
    assert!(version_of(&new) > version_of(&old));
    assert_eq!((&new["status"]["state"], &new["status"]["ports"]), (&json!("Allocated"), &json!([])));
    assert_eq!((&new["spec"], &new["status"]["nodeName"]), (&old["spec"], &old["status"]["nodeName"]));
    assert_eq!((new["metadata"].get("annotations"), &new["metadata"]["generation"]), (None, &json!(2)));
    assert_eq!(bench.patch(&old, label("a", json!("b"))).await, Err(Conflict));
    assert_eq!(bench.patch(&old, json!({})).await, Err(Conflict));
    assert_eq!(bench.patch(&new, label("a", json!("b"))).await.unwrap()["metadata"]["generation"], 2);

    let absent = Key::new(&bench.namespace, "absent");
    assert_eq!(bench.store.patch(Kind::GameServer, &absent, Part::Main, Version(1), json!({})).await, Err(NotFound));
    // Leases are a kind that Kubernetes lets a writer update with no version.
    let lease =
        support::create(&bench.store, Kind::Lease, &bench.namespace, &json!({ "metadata": { "name": "a" } })).await;
    let unconditional =
        bench.store.patch(Kind::Lease, &key_of(&lease), Part::Main, Version(0), label("a", json!("b"))).await;
    assert_eq!(unconditional, Err(Conflict));
}

async fn one_of_many_racing_patches_wins(bench: Bench) {
    let server = bench.server("a").await;
    let racers = (0..16).map(|n| bench.patch(&server, label("winner", json!(n.to_string()))));
    let (won, lost): (Vec<_>, Vec<_>) = futures::future::join_all(racers).await.into_iter().partition(Result::is_ok);
    assert_eq!(won, [Ok(bench.reread(&server).await.unwrap())]);
    assert_eq!(lost, vec![Err(Conflict); 15]);
}

async fn a_fact_needs_the_uid_and_loses_no_race(bench: Bench) {
    let first = bench.server("a").await;
    let (key, uid) = (key_of(&first), expected(&first).uid);
    let fact = async |uid: &str, name: String| {
        bench.store.patch_fact(Kind::GameServer, &key, uid, label(&name, json!("yes"))).await.map(drop)
    };
    let racers = (0..16).map(|n| fact(&uid, format!("fact-{n}")));
    assert_eq!(futures::future::join_all(racers).await, vec![Ok(()); 16]);
    let all = bench.reread(&first).await.unwrap();
    assert!((0..16).all(|n| all["metadata"]["labels"][format!("fact-{n}")] == "yes"), "{all}");

    bench.delete(&all, Dependents::Collect).await.unwrap();
    assert_eq!(fact(&uid, "late".into()).await, Err(NotFound));
    let namesake = bench.server("a").await;
    for uid in [&uid, ""] {
        assert_eq!(fact(uid, "late".into()).await, Err(Conflict));
    }
    assert!(matches!(fact(&expected(&namesake).uid, "a b".into()).await, Err(Invalid(_))));
    assert_eq!(bench.reread(&namesake).await, Some(namesake));
}

async fn a_patch_that_changes_nothing_is_no_write(bench: Bench) {
    let server = bench.server("a").await;
    for same in [json!({}), json!({ "status": server["status"] }), label("absent", Value::Null)] {
        assert_eq!(bench.patch(&server, same).await.as_ref(), Ok(&server));
    }
}

async fn status_is_written_apart_where_it_is_a_subresource(bench: Bench) {
    let both = |n: u32| json!({ "spec": { "replicas": n }, "status": { "replicas": n } });
    let seen = |set: &Value| json!([set["spec"]["replicas"], set["status"]["replicas"], set["metadata"]["generation"]]);
    let mut set = set("a");
    set["status"] = json!({ "replicas": 9 });
    let set = bench.create(set).await;
    assert_eq!(seen(&set), json!([1, null, 1]));
    let set = bench.patch_part(&set, Part::Status, both(2)).await.unwrap();
    assert_eq!(seen(&set), json!([1, 2, 1]));
    assert_eq!(seen(&bench.patch(&set, both(3)).await.unwrap()), json!([3, 2, 2]));
    assert_eq!(bench.patch_part(&set, Part::Status, both(4)).await, Err(Conflict));
    assert_eq!(bench.patch_part(&bench.server("a").await, Part::Status, both(1)).await, Err(NotFound));
}

async fn bad_metadata_is_refused(bench: Bench) {
    for metadata in [
        json!({ "name": "Capital" }),
        json!({ "name": "" }),
        json!({ "namespace": "elsewhere" }),
        json!({ "resourceVersion": "5" }),
        json!({ "labels": { "a": 1 } }),
        json!({ "ownerReferences": [{ "name": "a" }] }),
    ] {
        let refused = bench.try_create(server("a", metadata.clone())).await;
        assert!(matches!(refused, Err(Invalid(_))), "{metadata}: {refused:?}");
    }
    let server = bench.create(server("a", json!({ "annotations": null }))).await;
    let annotation = |bytes: usize| json!({ "metadata": { "annotations": { "a": "\"".repeat(bytes - 1) } } });
    for patch in [
        label("a b", json!("c")),
        label("a", json!("b/c")),
        annotation(MAX_ANNOTATION_BYTES + 1),
        json!({ "metadata": { "name": "b" } }),
        json!({ "status": { "address": "x".repeat(2 << 20) } }),
        json!([]),
    ] {
        let refused = bench.patch(&server, patch).await.map(drop);
        assert!(matches!(refused, Err(Invalid(_))), "{refused:?}");
    }
    bench.patch(&server, annotation(MAX_ANNOTATION_BYTES)).await.unwrap();
}

async fn names_and_labels_never_act_as_syntax(bench: Bench) {
    bench.server("a").await;
    for name in ["", ".", "a?watch=true", "a#", "b/../a", "%61"] {
        assert_eq!(bench.store.get(Kind::GameServer, &Key::new(&bench.namespace, name)).await, Err(NotFound));
    }
    for scope in [
        Scope { namespace: Some(String::new()), ..Scope::default() },
        Scope { name: Some("a,metadata.name=a".into()), ..Scope::default() },
        Scope { labels: vec![("x!".into(), "y".into())], ..Scope::default() },
    ] {
        assert!(matches!(bench.store.list(Kind::GameServer, &scope, 1, None).await, Err(Invalid(_))), "{scope:?}");
    }
}

async fn a_delete_needs_the_uid_and_the_version(bench: Bench) {
    let old = bench.server("a").await;
    let new = bench.patch(&old, label("a", json!("b"))).await.unwrap();
    let mut namesake = new.clone();
    namesake["metadata"]["uid"] = json!("another");
    assert_eq!(bench.delete(&old, Dependents::Collect).await, Err(Conflict));
    assert_eq!(bench.delete(&namesake, Dependents::Collect).await, Err(Conflict));
    assert_eq!(bench.delete(&new, Dependents::Collect).await, Ok(()));
    assert_eq!(bench.delete(&new, Dependents::Collect).await, Err(NotFound));
}

async fn a_delete_with_no_version_needs_the_uid_alone(bench: Bench) {
    let old = bench.server("a").await;
    bench.patch(&old, label("a", json!("b"))).await.unwrap();
    for (uid, outcome) in [("another".into(), Err(Conflict)), (expected(&old).uid, Ok(()))] {
        let any_version = Expected { uid, version: None };
        assert_eq!(
            bench.store.delete(Kind::GameServer, &key_of(&old), &any_version, Dependents::Collect).await,
            outcome
        );
    }
}

async fn finalizers_hold_a_deleted_object(bench: Bench) {
    let finalizers = |names: &[&str]| json!({ "metadata": { "finalizers": names } });
    let server = bench.create(server("a", json!({ "finalizers": ["example.com/a"] }))).await;
    bench.delete(&server, Dependents::Collect).await.unwrap();
    let marked = bench.reread(&server).await.unwrap();
    assert!(marked["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(marked["metadata"]["generation"], 2);
    bench.delete(&marked, Dependents::Collect).await.unwrap();
    assert!(matches!(bench.patch(&marked, finalizers(&["example.com/b"])).await, Err(Invalid(_))));

    let mut watch = bench.watch(&in_namespace(&bench.namespace), version_of(&marked)).await;
    let last = bench.patch(&marked, finalizers(&[])).await.unwrap();
    assert_eq!((version_of(&last), bench.reread(&server).await), (version_of(&marked), None));
    let (what, gone) = next(&mut watch).await;
    assert!(what == "deleted" && version_of(&gone) > version_of(&marked));
}

async fn dependents_go_with_their_last_owner(bench: Bench) {
    let (first, second) = (bench.create(set("first")).await, bench.create(set("second")).await);
    let child = bench.create(server("child", owned_by(&[&first]))).await;
    let grandchild = bench.create(server("grandchild", owned_by(&[&child]))).await;
    let shared = bench.create(server("shared", owned_by(&[&first, &second]))).await;
    bench.delete(&first, Dependents::Collect).await.unwrap();
    let late = bench.create(server("late", owned_by(&[&first]))).await;
    for dependent in [child, grandchild, late] {
        eventually("garbage collection", async || bench.reread(&dependent).await.is_none()).await;
    }
    let owners = async || bench.reread(&shared).await.unwrap()["metadata"]["ownerReferences"].clone();
    eventually("one owner to be left", async || owners().await == owned_by(&[&second])["ownerReferences"]).await;
}

async fn orphans_outlive_their_owner(bench: Bench) {
    let owner = bench.create(set("owner")).await;
    let (child, witness) = (server("child", owned_by(&[&owner])), bench.server("witness").await);
    let child = bench.create(child).await;
    // Kubernetes's collector orphans only what it has seen. It has seen the child once it collects a later server.
    bench.delete(&witness, Dependents::Collect).await.unwrap();
    let later = bench.create(server("later", owned_by(&[&witness]))).await;
    eventually("garbage collection", async || bench.reread(&later).await.is_none()).await;

    bench.delete(&owner, Dependents::Orphan).await.unwrap();
    eventually("the owner to go", async || bench.reread(&owner).await.is_none()).await;
    assert_eq!(bench.reread(&child).await.unwrap()["metadata"].get("ownerReferences"), None);
}

async fn pages_show_one_moment(bench: Bench) {
    let mut servers = Vec::new();
    for name in ["e", "d", "c", "b", "a"] {
        servers.insert(0, bench.server(name).await);
    }
    let scope = in_namespace(&bench.namespace);
    let mut page = bench.store.list(Kind::GameServer, &scope, 2, None).await.unwrap();
    let (version, mut seen) = (page.version, page.objects.clone());
    let added = bench.server("cc").await;
    bench.patch(&servers[3], label("a", json!("b"))).await.unwrap();
    bench.delete(&servers[4], Dependents::Collect).await.unwrap();
    while let Some(after) = page.next {
        page = bench.store.list(Kind::GameServer, &scope, 2, Some(&after)).await.unwrap();
        assert!(page.version == version && page.objects.len() <= 2);
        seen.extend(page.objects.clone());
    }
    assert_eq!(seen.iter().map(|object| parse(object)).collect::<Vec<_>>(), servers);
    assert_eq!(next(&mut bench.watch(&scope, version).await).await, ("put", added));
}

async fn a_watch_shows_its_scope_in_order(bench: Bench) {
    let (a, b) = (bench.server("a").await, bench.server("b").await);
    let start = version_of(&b);
    let b = bench.patch(&b, label("team", json!("red"))).await.unwrap();
    let inside = bench.patch(&a, label("team", json!("blue"))).await.unwrap();
    let outside = bench.patch(&inside, label("team", Value::Null)).await.unwrap();

    let blue = Scope { labels: vec![("team".into(), "blue".into())], ..in_namespace(&bench.namespace) };
    let mut watch = bench.watch(&blue, start).await;
    assert_eq!(next(&mut watch).await, ("put", inside));
    let (what, left) = next(&mut watch).await;
    assert_eq!((what, version_of(&left)), ("deleted", version_of(&outside)));

    let named = Scope { name: Some("b".into()), ..in_namespace(&bench.namespace) };
    assert_eq!(bench.store.list(Kind::GameServer, &named, 0, None).await.unwrap().objects.len(), 1);
    let mut watch = bench.watch(&named, start).await;
    bench.delete(&b, Dependents::Collect).await.unwrap();
    assert_eq!(next(&mut watch).await, ("put", b));
    assert_eq!(next(&mut watch).await.0, "deleted");
}

async fn repeated_events_are_counted(bench: Bench) {
    let (recorder, writer) = Recorder::new(bench.store.clone(), Clock::system(), "tester");
    tokio::spawn(writer);
    let key = Key::new(&bench.namespace, format!("{}.{}", "a".repeat(55), "b".repeat(100)));
    for count in 1..=2 {
        recorder.warning(Kind::GameServer, &key, "uid", "Unhealthy", "no ping");
        eventually("the event", async || {
            let events = support::list(&bench.store, Kind::Event, &bench.namespace).await;
            matches!(&events[..], [event] if event["count"] == count && event["source"]["component"] == "tester")
        })
        .await;
    }
}
