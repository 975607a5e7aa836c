use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::routing::post;
use base64::Engine;
use lanista_serve::{Identity, Listener, ServerTls};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::*;

fn serve(router: Router, tls: Option<ServerTls>) -> (u16, impl Drop) {
    let listener = Listener::bind(([127, 0, 0, 1], 0).into()).unwrap().tls(tls);
    let port = listener.address().port();
    (port, AbortOnDropHandle::new(tokio::spawn(listener.serve(router, CancellationToken::new()))))
}

fn fleet(allocated: i32) -> Fleet {
    let metadata = json!({"name": "arena", "namespace": "games", "labels": {"allocatedReplicas": "9"}});
    let status = json!({"replicas": 5, "allocatedReplicas": allocated, "allocations": 7});
    serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()
}

async fn ask(config: Value) -> Result<Option<i32>, RemoteError> {
    Remote::webhook(&serde_json::from_value(config).unwrap())?.ask(review(&fleet(2), 0, 0)).await
}

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[tokio::test]
async fn a_webhook_gets_the_fleet_over_tls_and_only_its_own_ca_is_trusted() {
    let (ca, key, seen) = (authority(), KeyPair::generate().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
    let identity = Identity::pem(certificate.pem().as_bytes(), key.serialize_pem().as_bytes()).unwrap();
    let log = seen.clone();
    let handler = async move |headers: HeaderMap, axum::Json(review): axum::Json<Value>| {
        log.lock().push((headers["authorization"].clone(), review));
        r#"{"response": {"uid": "any", "scale": true, "replicas": 7}}"#
    };
    let (port, _server) =
        serve(Router::new().route("/scale", post(handler)), Some(ServerTls::new(identity, None).unwrap()));
    let url = format!("https://me:p%40ss@127.0.0.1:{port}/scale");
    let trusting = |ca: String| json!({"url": url, "caBundle": base64::engine::general_purpose::STANDARD.encode(ca)});

    assert_eq!(ask(trusting(ca.pem())).await, Ok(Some(7)));
    let refusal = ask(trusting(authority().pem())).await.unwrap_err().to_string();
    assert!(refusal.contains("certificate") && !refusal.contains("p%40ss"), "{refusal}");
    assert!(ask(json!({"url": url})).await.is_err());

    let status =
        json!({"replicas": 5, "readyReplicas": 0, "reservedReplicas": 0, "allocatedReplicas": 2, "allocations": 7});
    let request = json!({
        "uid": "00000000-0000-4000-8000-000000000000",
        "name": "arena",
        "namespace": "games",
        "labels": {"allocatedReplicas": "9"},
        "status": status,
    });
    assert_eq!(*seen.lock(), [("Basic bWU6cEBzcw==".parse().unwrap(), json!({"request": request, "response": null}))]);
}

#[tokio::test]
async fn a_broken_webhook_is_an_error_that_says_why() {
    let router = Router::new()
        .route("/good", post(async || r#"{"response": {"scale": true, "replicas": 1}}"#))
        .route("/moved", post(async || Redirect::to("/good")))
        .route("/down", post(async || StatusCode::SERVICE_UNAVAILABLE))
        .route("/huge", post(async || " ".repeat(MAX_REPLY_BYTES + 1)));
    let (port, _server) = serve(router, None);
    for (path, why) in [("moved", "303"), ("down", "503"), ("huge", "limit of 1 MiB")] {
        let error = ask(json!({"url": format!("http://127.0.0.1:{port}/{path}")})).await.unwrap_err().to_string();
        assert!(error.contains(why), "{path}: {error}");
    }
}

#[tokio::test]
async fn redirects_are_followed_within_a_limit_and_a_password_stays_with_its_host() {
    let sizes = async |headers: HeaderMap, review: String| {
        let replicas = i32::from(headers.contains_key("authorization"));
        json!({"response": {"scale": review.contains("arena"), "replicas": replicas}}).to_string()
    };
    let (other, _other) = serve(Router::new().route("/scale", post(sizes)), None);
    let router = Router::new()
        .route("/scale", post(sizes))
        .route("/a/near", post(async || Redirect::permanent("../scale")))
        .route("/far", post(async move || Redirect::temporary(&format!("http://127.0.0.1:{other}/scale"))))
        .route("/loop", post(async || Redirect::temporary("/loop")))
        .route("/file", post(async || Redirect::temporary("ftp://127.0.0.1/scale")));
    let (port, _server) = serve(router, None);
    let at = async |path| ask(json!({"url": format!("http://me:secret@127.0.0.1:{port}/{path}")})).await;
    assert_eq!((at("a/near").await, at("far").await), (Ok(Some(1)), Ok(Some(0))));
    assert!(at("loop").await.unwrap_err().to_string().contains("more than 10 times"));
    assert!(at("file").await.unwrap_err().to_string().contains("not http or https"));
}

#[test]
fn an_error_quotes_nothing_of_a_reply() {
    for reply in [r#""private""#, r#"{"response": "private"}"#, r#"{"response": {"replicas": "private"}}"#] {
        let error = read_reply(reply.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("wrong type") && !error.contains("private"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_webhook_runs_out_of_time() {
    let (port, _server) = serve(Router::new().route("/", post(std::future::pending::<()>)), None);
    let began = tokio::time::Instant::now();
    assert!(ask(json!({"url": format!("http://127.0.0.1:{port}")})).await.is_err());
    assert!(began.elapsed() <= TIME_LIMIT);
}

#[test]
fn a_reply_sets_a_size_or_leaves_it() {
    let table = [
        (r#"{"response": {"scale": true}}"#, Some(Some(0))),
        (r#"{"Response": {"Scale": true, "Replicas": 3}}"#, Some(Some(3))),
        (r#"{"response": {"scale": false, "replicas": 3}}"#, Some(None)),
        (r#"{"response": {"scale": true, "replicas": -1}}"#, None),
        (r#"{"response": {"scale": true, "replicas": 2147483648}}"#, None),
        (r#"{"response": null}"#, None),
        ("<html>", None),
    ];
    for (reply, size) in table {
        assert_eq!(read_reply(reply.as_bytes()).ok(), size, "{reply}");
    }
}

#[cfg(not(feature = "wasm"))]
#[test]
fn a_build_without_wasm_says_so() {
    assert!(Remote::wasm(&WasmPolicy::default()).is_err_and(|why| why.contains("--features wasm")));
}

#[cfg(feature = "wasm")]
mod modules {
    use super::*;

    const EXAMPLE: &str = include_str!("../../../../examples/autoscalers/buffer.wat");

    fn module(code: &str, mut policy: Value) -> (Remote, impl Drop + use<>) {
        let code = code.to_owned();
        let router = Router::new()
            .route("/m", axum::routing::get(async || (StatusCode::FOUND, [("location", "/raw/m")])))
            .route("/raw/m", axum::routing::get(async move || code));
        let (port, server) = serve(router, None);
        policy["from"] = json!({"url": {"url": format!("http://127.0.0.1:{port}/m")}});
        (Remote::wasm(&serde_json::from_value(policy).unwrap()).unwrap(), server)
    }

    /// An unoptimised compiler on a busy machine may need more than one call's time.
    async fn answer(remote: &mut Remote, allocated: i32) -> Result<Option<i32>, RemoteError> {
        for _ in 0..10 {
            match remote.ask(review(&fleet(allocated), 0, 0)).await {
                Err(RemoteError::Timeout(_)) => {}
                answer => return answer,
            }
        }
        panic!("the module never finished");
    }

    #[tokio::test]
    async fn the_example_module_behind_a_redirect_adds_its_buffer_if_its_hash_is_right() {
        let manifest = include_str!("../../../../examples/autoscalers/wasm.yaml");
        let mut policy =
            lanista_api::manifest::parse(manifest.as_bytes()).unwrap()[0].value["spec"]["policy"]["wasm"].clone();
        let (mut remote, _server) = module(EXAMPLE, policy.clone());
        assert_eq!(answer(&mut remote, 120).await, Ok(Some(123)));
        assert_eq!(answer(&mut remote, 0).await, Ok(Some(3)));

        policy["hash"] = "0".repeat(64).into();
        let (mut remote, _server) = module(EXAMPLE, policy);
        assert!(answer(&mut remote, 0).await.unwrap_err().to_string().contains("SHA-256"));
        let (mut remote, _server) = module(EXAMPLE, json!({}));
        assert_eq!(
            answer(&mut remote, 0).await.unwrap_err().to_string(),
            "the module failed: the config has no buffer"
        );
    }

    #[tokio::test]
    async fn an_error_quotes_nothing_of_a_page_that_is_no_module() {
        for (page, why) in
            [("<p>private</p>", "not a Wasm module"), ("(private)", "not valid"), (";;\nprivate", "not valid")]
        {
            let (mut remote, _server) = module(page, json!({}));
            let error = answer(&mut remote, 0).await.unwrap_err().to_string();
            assert!(error.contains(why) && !error.contains("private"), "{error}");
        }
    }

    #[tokio::test]
    async fn a_module_keeps_its_state_between_calls() {
        let counting = EXAMPLE.replace("(memory 1)", "(memory 1) (global $calls (mut i32) (i32.const 0))").replace(
            "(i32.add (call $allocated)",
            "(i32.add (block (result i32) (global.set $calls (i32.add (global.get $calls) (i32.const 1))) (global.get $calls))",
        );
        let (mut remote, _server) = module(&counting, json!({"config": {"buffer": "0"}}));
        let first = answer(&mut remote, 0).await.unwrap().unwrap();
        assert_eq!(answer(&mut remote, 0).await, Ok(Some(first + 1)));
    }

    #[tokio::test]
    async fn a_module_cannot_pass_its_limits() {
        let scale = |body| format!(r#"(func (export "scale") (result i32) {body} (i32.const 0))"#);
        let trap_if_refused = |grow| scale(format!("(if (i32.lt_s {grow} (i32.const 0)) (then unreachable))"));
        // Sleeps for a year: one subscription to the monotonic clock.
        let sleep = r#"(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
            (memory (export "memory") 1) (data (i32.const 16) "\01") (data (i32.const 30) "\70")"#;
        let poll = "(drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128)))";
        let table = [
            (scale("(loop br 0)".into()), "time limit"),
            (format!("(func $start (loop br 0)) (start $start) {}", scale(String::new())), "time limit"),
            (format!("(memory 1) {}", trap_if_refused("(memory.grow (i32.const 4096))")), "unreachable"),
            (
                format!("(table 1 funcref) {}", trap_if_refused("(table.grow (ref.null func) (i32.const 9000000))")),
                "unreachable",
            ),
            (format!("(memory 4096) {}", scale(String::new())), "limit"),
            (format!("{sleep} {}", scale(poll.into())), "no FleetAutoscaleReview"),
            (String::new(), "not found"),
            ("nonsense".into(), "cannot load"),
        ];
        for (body, why) in table {
            let (mut remote, _server) = module(&format!("(module {body})"), json!({}));
            let error = answer(&mut remote, 0).await.unwrap_err().to_string();
            assert!(error.contains(why), "{body}: {error}");
        }
    }
}
