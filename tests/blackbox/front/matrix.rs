//! Port layout, by TLS mode, by protocol.

use futures::future::join_all;

use super::fixture::{Caller, Install, ONE_PORT};

const PATIENT: &[&str] = &["-connect-timeout", "120"];
/// For a call that must fail, where grpcurl would otherwise dial again for ten seconds.
pub const BRIEF: &[&str] = &["-connect-timeout", "2"];

/// The flags, and which of the replica's two ports serve REST and gRPC.
const LAYOUTS: [(&str, Option<u16>, Option<u16>); 4] = [
    (ONE_PORT, Some(0), Some(0)),
    ("--http-port={port} --grpc-port={next}", Some(0), Some(1)),
    ("--http-port={port} --grpc-port=-1", Some(0), None),
    ("--http-port -1 --grpc-port={port}", None, Some(0)),
];

async fn each_layout_serves_its_protocols_alone(mode: &str, caller: impl Fn(&Install) -> Caller) {
    let install = Install::shared(12).await;
    let (caller, request) = (caller(&install), install.request());
    let http2 = if caller.server_ca.is_some() { "--http2" } else { "--http2-prior-knowledge" };
    let try_layout = async |(flags, rest, grpc): (&str, Option<u16>, Option<u16>)| {
        let replica = install.start(&format!("{flags} {mode}")).await;
        let mut servers = Vec::new();
        for offset in 0..=rest.max(grpc).unwrap() {
            let port = replica.port + offset;
            let calls = [
                (rest, caller.rest(port, &request, &["--http1.1"]).await, "404"),
                (rest, caller.rest(port, &request, &[http2]).await, "404"),
                (grpc, caller.grpc(port, &request, PATIENT).await, "Unimplemented"),
            ];
            for (served_at, outcome, refusal) in calls {
                match outcome {
                    Ok(server) if served_at == Some(offset) => servers.push(server),
                    Err(complaint) if served_at != Some(offset) && complaint.contains(refusal) => {}
                    outcome => panic!("{flags} {mode}, port {offset}: {outcome:?}"),
                }
            }
        }
        // The others may have forwarded to it, so it stays until all are done.
        (servers, replica)
    };
    let done = join_all(LAYOUTS.map(try_layout)).await;
    let mut servers: Vec<_> = done.iter().flat_map(|(servers, _)| servers.clone()).collect();
    servers.sort();
    assert_eq!((servers.len(), &servers), (9, &install.allocated().await));
}

#[tokio::test]
async fn each_layout_serves_in_the_clear() {
    each_layout_serves_its_protocols_alone("--disable-tls", |_| Caller::default()).await;
}

#[tokio::test]
async fn each_layout_serves_under_tls() {
    each_layout_serves_its_protocols_alone("--disable-tls=false --disable-mtls=true", |install| install.caller(None))
        .await;
}

#[tokio::test]
async fn each_layout_serves_under_mutual_tls_by_default() {
    each_layout_serves_its_protocols_alone("", |install| install.caller(Some(&install.pki.client))).await;
}

#[tokio::test]
async fn grpc_has_health_and_reflection() {
    let install = Install::shared(1).await;
    let replica = install.start("--grpc-port={port} --http-unallocated-status-code=404").await;
    let caller = install.caller(Some(&install.pki.client));
    let call =
        async |options: &[&str], method| caller.grpcurl(replica.port, &[PATIENT, options].concat(), method).await;
    assert!(call(&[], "list").await.success().contains("allocation.AllocationService"));
    assert!(call(&[], "grpc.health.v1.Health/Check").await.success().contains(r#""SERVING""#));

    let body = format!(r#"{{"namespace": "{}", "idempotencyKey": "a", "wait": "1s"}}"#, install.namespace);
    let allocated = call(&["-d", &body], "allocation.AllocationService/Allocate").await.success();
    assert!(allocated.contains("arena-00000") && allocated.contains("allocationId"), "{allocated}");
    let body = format!(r#"{{"namespace": "{}"}}"#, install.namespace);
    let refused = call(&["-d", &body], "allocation.AllocationService/Allocate").await.stderr;
    assert!(refused.contains("Code: NotFound") && refused.contains(r#""state": 1"#), "{refused}");
}

/// The body is larger than HTTP/2's first window, so each refusal is ready before curl has sent it all.
#[tokio::test]
async fn a_refusal_that_needs_no_body_reaches_a_caller_who_is_still_sending_one() {
    let install = Install::shared(1).await;
    let replica = install.start(&format!("{ONE_PORT} --disable-mtls")).await;
    let body = format!("@{}", install.scratch.write("body", " ".repeat(2 << 20)).unwrap().display());
    for (path, option, status) in [
        ("/nowhere", "-XPOST", 404),
        ("/gameserverallocation", "-XPUT", 405),
        ("/gameserverallocation", "-Hgrpc-timeout: soon", 400),
    ] {
        let options = ["--http2", "--data-binary", &body, option];
        let (got, text) = install.caller(None).curl(replica.port, path, &options).await;
        assert!(got == status && text.contains("message") && !text.contains("curl:"), "{option}: {got} {text}");
    }
}
