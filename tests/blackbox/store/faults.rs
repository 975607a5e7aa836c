//! The Kubernetes store when its rights, its network or its server fail.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use lanista_api::{Key, Kind};
use lanista_store::{Change, KubeSettings, KubeStore, Part, SharedStore, StoreError, follow, follow_closely};
use serde_json::{Value, json};

use crate::support::{self, Proxy, eventually, in_namespace, in_time, key_of, ready_server, version_of};

async fn connect(kubeconfig: &Path, adjust: impl FnOnce(&mut KubeSettings)) -> SharedStore {
    let mut settings = KubeSettings::default();
    settings.timeout = support::PATIENCE;
    adjust(&mut settings);
    Arc::new(KubeStore::connect(Some(kubeconfig), settings).await.unwrap())
}

async fn allocate(store: &SharedStore, server: &Value) -> Result<(), StoreError> {
    let patch = json!({ "status": { "state": "Allocated" } });
    store.patch(Kind::GameServer, &key_of(server), Part::Main, version_of(server), patch).await.map(drop)
}

#[tokio::test]
async fn a_write_is_unknown_only_once_it_has_left() {
    let (cluster, namespace, admin) = support::shared().await;
    let server = support::create(&admin, Kind::GameServer, &namespace, &ready_server("a", "blue", "node")).await;
    let state =
        async || support::get(&admin, Kind::GameServer, &namespace, "a").await.unwrap()["status"]["state"].take();
    let proxy = Proxy::start(cluster.address()).await;
    let kubeconfig = cluster.kubeconfig_via(proxy.address()).unwrap();

    proxy.stall();
    let hasty = connect(&kubeconfig, |settings| settings.timeout = Duration::from_millis(200)).await;
    assert!(matches!(allocate(&hasty, &server).await, Err(StoreError::Unavailable(why)) if why.contains("timed out")));
    proxy.cut();
    let store = connect(&kubeconfig, |_| {}).await;
    assert!(matches!(allocate(&store, &server).await, Err(StoreError::Unavailable(_))));
    proxy.heal();
    store.get(Kind::GameServer, &key_of(&server)).await.unwrap();
    assert_eq!(state().await, "Ready");

    proxy.stall_answers();
    let lose_the_answer = async {
        eventually("the write to land", async || state().await == "Allocated").await;
        proxy.cut();
    };
    let (outcome, ()) = tokio::join!(allocate(&store, &server), lose_the_answer);
    assert!(matches!(outcome, Err(StoreError::Unknown(_))), "{outcome:?}");
}

#[tokio::test]
async fn requests_share_a_connection_are_counted_and_are_limited_unless_for_a_lease() {
    let (cluster, namespace, _) = support::shared().await;
    let (proxy, registry) = (Proxy::start(cluster.address()).await, prometheus::Registry::new());
    let limited = |settings: &mut KubeSettings| {
        (settings.qps, settings.burst, settings.metrics) = (0.001, 2, Some(registry.clone()));
    };
    let store = connect(&cluster.kubeconfig_via(proxy.address()).unwrap(), limited).await;
    let key = Key::new(namespace, "absent");
    for kind in [Kind::Pod, Kind::Pod].into_iter().chain([Kind::Lease; 18]) {
        assert_eq!(store.get(kind, &key).await, Err(StoreError::NotFound));
    }
    assert!(matches!(store.get(Kind::Pod, &key).await, Err(StoreError::Unavailable(why)) if why.contains("limit")));
    assert_eq!(proxy.connections(), 1);
    let page = prometheus::TextEncoder::new().encode_to_string(&registry.gather()).unwrap();
    assert!(page.contains(r#"agones_k8s_client_http_request_total{status_code="404",verb="GET"} 20"#), "{page}");
    assert!(page.contains(r#"_count{endpoint="/api/v1/namespaces/{namespace}/pods/{name}",verb="GET"} 2"#), "{page}");
}

#[tokio::test]
async fn a_missing_right_is_forbidden_until_it_is_granted() {
    let (cluster, namespace, _) = support::shared().await;
    let account = cluster.service_account(&namespace, "game").await.unwrap();
    let account_name = format!("system:serviceaccount:{namespace}:game");
    for (user, kubeconfig) in [(namespace.clone(), cluster.user(&namespace).unwrap()), (account_name, account)] {
        let (store, key) = (connect(&kubeconfig, |_| {}).await, Key::new(&namespace, "absent"));
        assert!(matches!(store.get(Kind::Pod, &key).await, Err(StoreError::Forbidden(why)) if why.contains(&user)));
        let rules = json!([{ "apiGroups": [""], "resources": ["pods"], "verbs": ["get"] }]);
        cluster.grant(&user, Some(&namespace), rules).await.unwrap();
        assert_eq!(store.get(Kind::Pod, &key).await, Err(StoreError::NotFound));
    }
}

#[tokio::test]
async fn a_follower_lists_again_when_a_restart_has_lost_its_place() {
    let cluster = support::private_cluster(|_| {}).await;
    let (admin, proxy) = (cluster.store().await.unwrap(), Proxy::start(cluster.address()).await);
    let add = async |name| support::load_servers(&admin, "default", [ready_server(name, "blue", "node")]).await;
    let store = connect(&cluster.kubeconfig_via(proxy.address()).unwrap(), |_| {}).await;
    let name = |object: &bytes::Bytes| serde_json::from_slice(object).map(|object| key_of(&object).name);
    let mut changes = follow(store, Kind::GameServer, in_namespace("default"), name);
    let mut until = async |last: fn(&Change<String>) -> bool| {
        let mut seen = Vec::new();
        while !seen.last().is_some_and(last) {
            seen.push(in_time("a change", changes.next()).await.unwrap());
        }
        seen
    };
    add("before").await;
    assert!(until(|change| *change == Change::Live).await.contains(&Change::Put("before".into())));

    proxy.cut();
    until(|change| matches!(change, Change::Broken(_))).await;
    add("during").await;
    cluster.stop_api_server();
    cluster.start_etcd().await.unwrap();
    cluster.start_api_server().await.unwrap();
    proxy.heal();
    let seen = until(|change| matches!(change, Change::Listed(_))).await;
    let relist = [Change::Broken(StoreError::TooOld), Change::Listing, Change::Put("before".into())];
    assert!(seen.windows(3).any(|window| window == relist) && seen.contains(&Change::Put("during".into())), "{seen:?}");
    until(|change| *change == Change::Live).await;
}

#[tokio::test]
async fn a_follower_renews_a_quiet_watch_and_notices_a_silently_dead_one() {
    let (cluster, namespace, admin) = support::shared().await;
    let (proxy, registry) = (Proxy::start(cluster.address()).await, prometheus::Registry::new());
    let kubeconfig = cluster.kubeconfig_via(proxy.address()).unwrap();
    let store = connect(&kubeconfig, |settings| settings.metrics = Some(registry.clone())).await;
    let requests = || -> f64 {
        let families = registry.gather();
        let totals = families.iter().filter(|family| family.name().ends_with("_total"));
        totals.flat_map(|family| family.get_metric()).map(|series| series.get_counter().get_value()).sum()
    };
    let mut changes = follow(store, Kind::GameServer, in_namespace(&namespace), |_| Ok(()));
    while in_time("the first list", changes.next()).await != Some(Change::Live) {}

    let before = requests();
    let renewal = eventually("the watch to be renewed", async || requests() > before);
    let meanwhile: Vec<_> = changes.by_ref().take_until(renewal).collect().await;
    assert!(!meanwhile.contains(&Change::Listing), "{meanwhile:?}");

    proxy.stall();
    support::load_servers(&admin, &namespace, [ready_server("a", "blue", "node")]).await;
    while !matches!(in_time("the silence to be noticed", changes.next()).await, Some(Change::Broken(_))) {}
    proxy.heal();
    while in_time("the missed server", changes.next()).await != Some(Change::Put(())) {}
}

#[tokio::test]
async fn a_close_follower_hears_from_a_quiet_api_server_and_notices_a_silent_one() {
    let (cluster, namespace, admin) = support::shared().await;
    let proxy = Proxy::start(cluster.address()).await;
    let store = connect(&cluster.kubeconfig_via(proxy.address()).unwrap(), |_| {}).await;
    let mut changes = follow_closely(store, Kind::GameServer, in_namespace(&namespace), |_| Ok(()));
    for what in ["the first list", "a sign of life", "another"] {
        while in_time(what, changes.next()).await != Some(Change::Live) {}
    }

    proxy.stall_answers();
    support::load_servers(&admin, &namespace, [ready_server("a", "blue", "node")]).await;
    while !matches!(in_time("the silence to be noticed", changes.next()).await, Some(Change::Broken(_))) {}
    proxy.heal();
    while in_time("the missed server", changes.next()).await != Some(Change::Put(())) {}
}
