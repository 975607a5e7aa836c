//! Allocator processes with a real etcd and a real API server.

use std::process::Command;

use lanista_api::Kind;
use lanista_api::keys::SDK_KEY;
use lanista_api::ledger::ENROLMENT;
use lanista_api::proto::AllocationRequest;
use lanista_api::proto::error_detail::Reason;
use lanista_chaos::load::{Client, Protocol};
use lanista_store::SharedStore;
use serde_json::{Value, json};

use super::rig::{FLEET, NAMESPACE, servers};
use crate::support::*;

pub async fn cluster_with(servers: impl IntoIterator<Item = Value>) -> (Cluster, SharedStore) {
    let cluster = private_cluster(|_| {}).await;
    let store = cluster.store().await.unwrap();
    load_servers(&store, NAMESPACE, servers).await;
    (cluster, store)
}

fn client(allocators: &Allocators) -> Client {
    Client::new(&allocators.0[0].url, Protocol::Grpc, None).unwrap()
}

pub async fn join(allocators: &Allocators, key: &str) {
    let request = AllocationRequest { idempotency_key: key.into(), ..one_more_player(NAMESPACE, FLEET) };
    eventually("an allocation", async || client(allocators).allocate(&request).await).await;
}

pub async fn players(store: &SharedStore) -> i64 {
    let server = get(store, Kind::GameServer, NAMESPACE, "gs-000").await.unwrap();
    server["status"]["counters"]["players"]["count"].as_i64().unwrap()
}

/// Returns its port for REST.
fn start_sidecar(cluster: &Cluster) -> (u16, Process) {
    let port = free_ports(3);
    let mut command = sidecar(&["--gameserver-name=gs-000", "--address=127.0.0.1", "--health-address=127.0.0.1"]);
    command.args([("http", 0), ("grpc", 1), ("health", 2)].map(|(what, at)| format!("--{what}-port={}", port + at)));
    (port, spawn(command.arg("--kubeconfig").arg(cluster.kubeconfig())))
}

#[tokio::test(flavor = "multi_thread")]
async fn with_etcd_away_requests_are_refused_and_an_old_copy_of_it_applies_nothing_twice() {
    let ((cluster, store), etcd) = (cluster_with(servers(1)).await, Etcd::start(true, Vec::new()).await.unwrap());
    let allocators = Allocators::with_ledger(&cluster, 2, &etcd).await;
    // With the API server frozen, the records stay in etcd.
    cluster.signal_api_server(Signal::SIGSTOP);
    for key in ["a", "b", "c"] {
        join(&allocators, key).await;
    }
    etcd.kill();
    let old = etcd.data_dir().with_file_name("old");
    run(Command::new("cp").arg("-a").arg(etcd.data_dir()).arg(&old)).await.success();
    cluster.signal_api_server(Signal::SIGCONT);
    eventually("the ledger to be lost", async || allocators.sum("lanista_ledger_live", &[]).await == 0.0).await;
    let error = client(&allocators).allocate(&one_more_player(NAMESPACE, FLEET)).await.unwrap_err();
    assert_eq!(error.reason(), Reason::TryAgain, "{error:?}");
    // A projection of the first three may have been on its way.
    assert!(players(&store).await <= 3, "a replica fell back to Kubernetes");

    etcd.restart().await.unwrap();
    join(&allocators, "d").await;
    eventually("the projection", async || players(&store).await == 4).await;
    etcd.kill();
    std::fs::remove_dir_all(etcd.data_dir()).unwrap();
    std::fs::rename(old, etcd.data_dir()).unwrap();
    etcd.restart().await.unwrap();
    for key in ["a", "e"] {
        join(&allocators, key).await;
    }
    allocators.until_projected().await;
    assert_eq!(players(&store).await, 5);
}

#[tokio::test(flavor = "multi_thread")]
async fn etcd_is_reached_with_mutual_tls_and_a_password_and_the_sidecar_hears_over_tls() {
    let folder = Scratch::new().unwrap();
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [certificate, _] = ["tls.crt", "ca.crt"].map(|name| folder.write(name, issued.cert.pem()).unwrap());
    let key = folder.write("tls.key", issued.signing_key.serialize_pem()).unwrap();
    let [certificate, key] = [certificate, key].map(|path| path.display().to_string());
    let files = [("cert", &certificate), ("key", &key), ("trusted-ca", &certificate)];
    let flags = files.map(|(what, path)| format!("--{what}-file={path}"));
    let ((cluster, store), etcd) = (cluster_with(servers(1)).await, Etcd::start(false, flags.into()).await.unwrap());
    for (path, body) in [
        ("user/add", json!({ "name": "root", "password": "open sesame" })),
        ("role/add", json!({ "name": "root" })),
        ("user/grant", json!({ "user": "root", "role": "root" })),
        ("enable", json!({})),
    ] {
        let mut curl = Command::new("curl");
        curl.args(["-sS", "--fail-with-body", "--noproxy", "*", "--cacert", &certificate, "--cert", &certificate]);
        curl.args(["--key", &key, "-d", &body.to_string()]).arg(format!("{}/v3/auth/{path}", etcd.url()));
        eventually("etcd's gateway", async || Some(run(&mut curl).await).filter(|it| it.code == Some(0))).await;
    }

    let password = folder.write("password", "a wrong one").unwrap();
    let flags = [
        format!("--ledger-tls-dir={}", folder.path().display()),
        format!("--ledger-password-file={}", password.display()),
        "--ledger-user=root".into(),
        format!("--ledger={}", etcd.url()),
    ];
    let allocators = Allocators::spawn(&cluster, 1, &flags).await;
    wait_for_output(&allocators.0[0].process, "invalid user ID or password").await;
    folder.write("password", "\u{feff}open sesame\r\n").unwrap();
    eventually("the server to be enrolled", async || allocators.sum("lanista_ledger_servers", &[]).await == 1.0).await;

    let (port, _sidecar) = start_sidecar(&cluster);
    eventually("the sidecar to connect", async || allocators.sum("lanista_ledger_sidecars", &[]).await == 1.0).await;
    cluster.signal_api_server(Signal::SIGSTOP);
    join(&allocators, "a").await;
    let heard = async || http("GET", port, "/gameserver", "").await.is_ok_and(|(_, body)| body.contains("Allocated"));
    eventually("the game to hear", heard).await;
    cluster.signal_api_server(Signal::SIGCONT);
    eventually("the projection", async || players(&store).await == 1).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_whose_sidecar_cannot_reach_the_ledger_is_not_enrolled_and_its_game_is_heard() {
    let ((cluster, store), etcd) = (cluster_with(servers(1)).await, Etcd::start(false, Vec::new()).await.unwrap());
    let (port, _sidecar) = start_sidecar(&cluster);
    let call = async |method, path, body| matches!(http(method, port, path, body).await, Ok((200, _)));
    eventually("the sidecar", async || call("PUT", "/metadata/label", r#"{"key": "a", "value": "b"}"#).await).await;
    let annotations =
        async || get(&store, Kind::GameServer, NAMESPACE, "gs-000").await.unwrap()["metadata"]["annotations"].take();
    eventually("its first write", async || annotations().await[SDK_KEY].is_string()).await;

    // It takes connections, and says nothing on them.
    let dead_end = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let flags = [format!("--ledger={}", etcd.url()), format!("--ledger-service={}", dead_end.local_addr().unwrap())];
    let allocators = Allocators::spawn(&cluster, 1, &flags).await;
    let _tried = in_time("the sidecar to try", dead_end.accept()).await.unwrap();
    join(&allocators, "a").await;
    assert_eq!((players(&store).await, &annotations().await[ENROLMENT]), (1, &Value::Null));
    assert!(call("PATCH", "/v1beta1/counters/players", r#"{"countDiff": "1"}"#).await);
    assert_eq!(players(&store).await, 2);

    assert!(call("POST", "/shutdown", "{}").await);
    let refusal = async || client(&allocators).allocate(&one_more_player(NAMESPACE, FLEET)).await.err();
    assert_eq!(eventually("the server to be out of play", refusal).await.reason(), Reason::NoneAvailable);
}

#[tokio::test]
async fn a_flag_that_cannot_work_is_refused_by_name() {
    for (flags, cause) in [
        ("--ledger=etcd:2379", "must be a URL such as"),
        ("--ledger=https://root:secret@127.0.0.1:1", "must hold no password"),
        ("--ledger=http://127.0.0.1:1 --ledger-prefix=/registry/", "where Kubernetes keeps its objects"),
        ("--ledger=http://127.0.0.1:1 --ledger-user=root", "--ledger-password-file"),
        ("--ledger=http://127.0.0.1:1 --ledger-service=ledger", "must be a host and a port"),
    ] {
        let output = run(lanista(&["allocator"]).args(flags.split(' '))).await;
        assert!(output.code == Some(2) && output.stderr.contains(cause), "{flags}: {output:?}");
    }
}
