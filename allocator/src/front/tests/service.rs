use futures::StreamExt;
use lanista_api::Kind;
use lanista_api::allocation::limits;
use lanista_api::proto::allocation_result::Outcome;
use lanista_api::proto::error_detail::Reason;
use lanista_api::proto::{AllocationError, AllocationRequest, BatchRequest, StreamRequest};
use serde_json::json;
use tonic::Code;

use super::*;

const BATCH: &str = "/gameserverallocations:batch";

fn numbered() -> Served {
    Served::new(|_, at| Some(server(at)))
}

fn request() -> AllocationRequest {
    AllocationRequest::for_fleet("games", "arena")
}

#[tokio::test]
async fn a_plain_request_gets_exactly_agoness_fields() {
    let expected = json!({
        "gameServerName": "0", "ports": [], "address": "", "addresses": [], "nodeName": "", "source": "local",
        "metadata": {"labels": {keys::FLEET: "arena"}, "annotations": {}}, "counters": {}, "lists": {},
    });
    assert_eq!(numbered().allocate(json!({"namespace": "games"})).await, (200, expected));
}

#[tokio::test]
async fn extensions_reach_the_engine_over_both_protocols_and_bring_back_the_id() {
    let served = numbered();
    let body = json!({
        "namespace": "games", "idempotencyKey": "k", "wait": "1.5s", "strict": true, "ackTimeout": "2s", "waitForAck": true,
    });
    assert_eq!(served.allocate(body.clone()).await.1["allocationId"], "the-id");
    let reply = served.grpc().allocate(serde_json::from_value::<AllocationRequest>(body).unwrap()).await.unwrap();
    assert_eq!(reply.get_ref().allocation_id(), "the-id");
    let [rest, grpc] = served.seen().try_into().unwrap();
    assert_eq!(rest.spec, grpc.spec);
    let spec = rest.spec;
    assert_eq!((spec.wait, spec.ack_timeout), (Some(Duration::from_millis(1500)), Some(Duration::from_secs(2))));
    assert!(spec.strict && spec.wait_for_ack && spec.idempotency_key.as_deref() == Some("k"));
}

#[tokio::test]
async fn each_failure_has_its_code_status_and_reason() {
    let cases = [
        (AllocateError::NoneAvailable(why()), Code::ResourceExhausted, 429, Reason::NoneAvailable),
        (AllocateError::Unavailable("full".into()), Code::Unavailable, 503, Reason::TryAgain),
        (AllocateError::OutcomeUnknown("lost".into()), Code::Unavailable, 503, Reason::OutcomeUnknown),
        (AllocateError::DeadlineExceeded, Code::DeadlineExceeded, 504, Reason::Expired),
        (AllocateError::KeyReused, Code::FailedPrecondition, 400, Reason::KeyReused),
        (AllocateError::Unconfirmed("a".into()), Code::Aborted, 409, Reason::Unconfirmed),
    ];
    for (error, code, status, reason) in cases {
        let message = error.to_string();
        let served = Served::new(move |_, _| Some(Err(error.clone())));
        let grpc = AllocationError::from(&served.grpc().allocate(request()).await.unwrap_err());
        assert_eq!((grpc.code.into(), grpc.reason(), &grpc.message), (code, reason, &message));
        assert_eq!(served.allocate(json!(request())).await, (status, grpc.to_json()));
    }
}

#[tokio::test]
async fn none_available_keeps_agoness_message_and_explains_in_its_details() {
    let served = Served::new(|_, _| Some(none()));
    let (_, body) = served.allocate(json!(request())).await;
    assert_eq!(body["message"], "there is no available GameServer to allocate");
    assert_eq!(body["details"][0]["explanation"]["selectors"][0]["labels"], 7);

    let explained = served.http("POST", "/gameserverallocation:explain", &[], json!(request()).to_string()).await;
    assert_eq!(explained, (200, body["details"][0]["explanation"].clone()));
    assert_eq!(Explanation::from(served.grpc().explain(request()).await.unwrap().get_ref()), why());
    assert_eq!(served.seen().len(), 1);
}

#[tokio::test]
async fn the_status_for_none_available_can_be_set() {
    for (status, code) in [(404, Code::NotFound), (503, Code::Unavailable), (200, Code::Ok)] {
        let settings = Settings { unallocated_status: StatusCode::from_u16(status).unwrap(), ..Settings::default() };
        let served = Served::with(settings, |_, _| Some(none()));
        assert_eq!(served.allocate(json!(request())).await.0, status);
        match served.grpc().allocate(request()).await {
            Ok(reply) => assert_eq!((code, reply.get_ref().game_server_name.as_str()), (Code::Ok, "")),
            Err(error) => assert_eq!(error.code(), code),
        }
    }
}

#[tokio::test]
async fn a_bad_huge_or_deep_request_is_refused_by_name_and_allocates_nothing() {
    let served = numbered();
    let nested =
        |field: &str| format!(r#"{{"namespace": "a", "{field}": {}{}}}"#, "[".repeat(200_000), "]".repeat(200_000));
    let cases: [(Bytes, _, _); 8] = [
        (r#"{"namespace": "a", "gameServerSelector": [{}]}"#.into(), 400, "gameServerSelector: is not a known field"),
        (r#"{"namespace": "a", "priorities": [{}]}"#.into(), 400, "priorities[0].key: is required"),
        (r#"{"gameServerSelectors": [{}]}"#.into(), 400, "namespace: is required"),
        ("".into(), 400, "namespace: is required"),
        (b"\xff\xfe{\0".as_slice().into(), 400, "is not valid JSON"),
        (nested("metadata").into(), 400, "recursion limit"),
        (nested("other").into(), 400, "other: is not a known field"),
        (format!(r#"{{"namespace": "a", "priorities": [{}{{}}]}}"#, "{},".repeat(100_000)).into(), 400, "limit is 32"),
    ];
    for (body, expected, cause) in cases {
        let (status, error) = served.http("POST", "/gameserverallocation", &[], body).await;
        assert!(status == expected && error["message"].as_str().unwrap().contains(cause), "{status} {error}");
    }
    let (status, error) =
        served.http("POST", "/gameserverallocation", &[], " ".repeat(limits::REQUEST_BYTES * 20)).await;
    assert_eq!((status, &error["code"]), (413, &json!(3)));

    let huge = AllocationRequest { idempotency_key: "k".repeat(5 << 20), ..request() };
    for (request, cause) in [(AllocationRequest::default(), "namespace: is required"), (huge, "larger than the limit")]
    {
        let error = served.grpc().allocate(request).await.unwrap_err();
        assert!(error.code() == Code::InvalidArgument && error.message().contains(cause), "{error}");
    }
    assert_eq!(served.http("GET", "/gameserverallocation", &[], "").await.0, 405);
    assert_eq!(served.http("POST", "/gameserverallocations", &[], "{}").await.0, 404);
    assert!(served.seen().is_empty());
}

#[tokio::test]
async fn a_malformed_grpc_message_is_refused() {
    let served = numbered();
    let framed = |message: &[u8]| [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat();
    // 0x7b opens a group, so the last is nested 100,000 deep.
    for body in [vec![], vec![0, 0, 0, 0, 9, 1], framed(&[0x0a, 0x7f]), framed(&[0x7b; 100_000])] {
        for method in ["Allocate", "AllocateBatch"] {
            let request = http::Request::post(format!("/allocation.AllocationService/{method}"));
            let request = request.body(axum::body::Body::from(body.clone())).unwrap();
            let response = tower::ServiceExt::oneshot(served.front.router(Protocols::Grpc), request).await.unwrap();
            assert_eq!(response.headers()["grpc-status"], "3");
        }
    }
    assert!(served.seen().is_empty());
}

#[tokio::test]
async fn leniency_lets_a_misspelt_field_pass() {
    let settings = Settings { unknown_fields: UnknownFields::Ignore, ..Settings::default() };
    let served = Served::with(settings, |_, at| Some(server(at)));
    assert_eq!(served.allocate(json!({"namespace": "a", "gameServerSelector": [{}]})).await.0, 200);
}

#[tokio::test]
async fn the_key_may_come_in_a_header_but_not_differ_from_the_field() {
    let served = numbered();
    let send = async |path, header, body: Value| {
        served.http("POST", path, &[("Idempotency-Key", header)], body.to_string()).await.0
    };
    assert_eq!(send("/gameserverallocation", "\"quoted\"", json!(request())).await, 200);
    assert_eq!(send("/gameserverallocation", "a", json!({"namespace": "a", "idempotencyKey": "b"})).await, 400);
    assert_eq!(
        send(BATCH, "all", json!({"requests": [{"namespace": "a", "idempotencyKey": "own"}, request()]})).await,
        200
    );
    let mut call = tonic::Request::new(request());
    call.metadata_mut().insert("idempotency-key", "metadata".parse().unwrap());
    served.grpc().allocate(call).await.unwrap();
    let keys: Vec<_> = served.seen().into_iter().filter_map(|request| request.spec.idempotency_key).collect();
    assert_eq!(keys, ["quoted", "own", "all#1", "metadata"]);
}

#[tokio::test]
async fn the_callers_timeout_is_the_deadline_and_hanging_up_withdraws_the_request() {
    let served = Served::new(|_, _| None);
    let (mut client, mut call, before) = (served.grpc(), tonic::Request::new(request()), tokio::time::Instant::now());
    let hour = Duration::from_secs(3600);
    call.set_timeout(hour);
    let batch = json!({"requests": [request()]}).to_string();
    tokio::select! {
        _ = client.allocate(call) => unreachable!(),
        _ = served.http("POST", BATCH, &[], batch) => unreachable!(),
        () = until(|| served.seen().len() == 2) => {}
    }
    let deadline = served.seen().iter().find_map(|request| request.deadline).unwrap();
    assert!((before + hour..=tokio::time::Instant::now() + hour).contains(&deadline));
    until(|| served.script.held.lock().iter().all(oneshot::Sender::is_closed)).await;
}

#[tokio::test]
async fn each_request_of_a_batch_has_its_own_result_in_order() {
    let served = Served::new(|_, at| Some(if at % 3 == 1 { none() } else { server(at) }));
    let body = json!({"requests": [request(), {"namespace": 7}, request(), {"typo": 1}, request()]});
    let (status, answer) = served.http("POST", BATCH, &[], body.to_string()).await;
    let brief = |result: &Value| json!([result["allocation"]["gameServerName"], result["error"]["code"]]);
    let results: Vec<_> = answer["results"].as_array().unwrap().iter().map(brief).collect();
    assert_eq!((status, json!(results)), (200, json!([["0", null], [null, 3], [null, 8], [null, 3], ["2", null]])));

    let answer = served.grpc().allocate_batch(BatchRequest { requests: vec![request(); 1000] }).await.unwrap();
    assert_eq!(answer.get_ref().results.len(), 1000);
    for (at, result) in (3..).zip(answer.into_inner().results) {
        match result.outcome.unwrap() {
            Outcome::Allocation(reply) => assert_eq!(reply.game_server_name, at.to_string()),
            Outcome::Error(error) => assert_eq!((at % 3, error.reason()), (1, Reason::NoneAvailable)),
        }
    }
}

#[tokio::test]
async fn a_batch_that_is_too_long_or_misspelt_allocates_nothing() {
    let served = numbered();
    let requests = vec![request(); 1001];
    let cases = [
        (json!({"requests": requests}).to_string(), "at most 1000"),
        (format!(r#"{{"requests": [{}{{}}]}}"#, "{},".repeat(200_000)), "at most 1000"),
        (json!({"request": [request()]}).to_string(), "request: is not a known field"),
        (json!({"requests": request()}).to_string(), "expected a list of requests"),
    ];
    for (body, cause) in cases {
        let (status, error) = served.http("POST", BATCH, &[], body).await;
        assert!(status == 400 && error["message"].as_str().unwrap().contains(cause), "{status} {error}");
    }
    assert_eq!(
        served.grpc().allocate_batch(BatchRequest { requests }).await.unwrap_err().code(),
        Code::InvalidArgument
    );
    assert!(served.seen().is_empty());
}

#[tokio::test]
async fn a_stream_answers_as_results_come_and_answers_all_it_read_before_it_ends() {
    let served = Served::new(|_, at| (at > 0).then(|| server(at)));
    let (requests, sent) = tokio::sync::mpsc::unbounded_channel();
    let sent = tokio_stream::wrappers::UnboundedReceiverStream::new(sent);
    let mut results = served.grpc().allocate_stream(sent).await.unwrap().into_inner();
    for (tag, request) in [(10, Some(request())), (11, Some(request()))] {
        requests.send(StreamRequest { tag, request }).unwrap();
    }
    assert_eq!(results.next().await.unwrap().unwrap().tag, Some(11));
    requests.send(StreamRequest { tag: 12, request: None }).unwrap();
    let invalid = results.next().await.unwrap().unwrap();
    assert!(matches!((invalid.tag, invalid.outcome), (Some(12), Some(Outcome::Error(_)))));

    served.front.end_streams();
    served.script.held.lock().pop().unwrap().send(server("late")).unwrap();
    assert_eq!(results.next().await.unwrap().unwrap().tag, Some(10));
    assert_eq!(results.next().await.unwrap().unwrap_err().code(), Code::Unavailable);
}

#[tokio::test]
async fn a_stream_is_read_no_faster_than_it_is_answered() {
    let served = Served::new(|_, _| None);
    let requests = futures::stream::iter(0..1500).map(|tag| StreamRequest { tag, request: Some(request()) });
    let results = served.grpc().allocate_stream(requests).await.unwrap().into_inner();
    for (held, seen) in [(1000, 1000), (500, 1500)] {
        until(|| served.script.seen.lock().len() >= seen).await;
        let answers = std::mem::take(&mut *served.script.held.lock());
        assert_eq!(answers.len(), held);
        answers.into_iter().for_each(|answer| answer.send(server("any")).unwrap());
    }
    assert_eq!(results.map(Result::unwrap).count().await, 1500);
}

#[tokio::test]
async fn listings_come_in_pages_without_templates_or_annotations() {
    let served = numbered();
    for (namespace, name, fleet) in [("a", "one", "x"), ("a", "two", "x"), ("a", "three", "y"), ("b", "four", "x")] {
        let object = json!({
            "apiVersion": "agones.dev/v1", "kind": "GameServer",
            "metadata": {"name": name, "labels": {keys::FLEET: fleet}, "annotations": {"password": "secret"}},
            "spec": {"template": {"spec": {"containers": [{"name": "secret"}]}}}, "status": {"state": "Ready"},
        });
        served.store.create(Kind::GameServer, namespace, object.to_string().into()).await.unwrap();
    }
    let get = async |path: &str| served.http("GET", path, &[], "").await;
    let (_, first) = get("/gameservers?namespace=a&fleet=x&limit=1").await;
    let token =
        percent_encoding::utf8_percent_encode(first["continue"].as_str().unwrap(), percent_encoding::NON_ALPHANUMERIC);
    let (_, second) = get(&format!("/gameservers?namespace=a&fleet=x&continue={token}")).await;
    assert_eq!([&first, &second].map(|page| &page["items"][0]["metadata"]["name"]), ["one", "two"]);
    assert_eq!((&second["items"][0]["status"]["state"], &second["items"][1]), (&json!("Ready"), &Value::Null));

    let (_, all) = get("/gameservers").await;
    assert!(all["items"].as_array().unwrap().len() == 4 && !all.to_string().contains("secret"), "{all}");
    assert_eq!(get("/gameservers?fleet=a,b").await.0, 400);
    assert_eq!(get("/fleets?namespace=../secrets").await.0, 400);
    assert_eq!(get("/shards").await, (200, json!({"items": ["one"]})));
}

#[tokio::test]
async fn requests_are_counted_under_the_fleet_that_they_name_while_it_exists() {
    let served = Served::new(|_, at| Some(if at == 0 { server(at) } else { none() }));
    let page = || prometheus::TextEncoder::new().encode_to_string(&served.registry.gather()).unwrap();
    let refusals = |count| format!("lanista_fleet_refusals_total{{name=\"arena\",namespace=\"games\"}} {count}\n");
    let fleet = json!({"apiVersion": "agones.dev/v1", "kind": "Fleet", "metadata": {"name": "arena"}}).to_string();
    let fleet = served.store.create(Kind::Fleet, "games", fleet.into()).await.unwrap();
    until(|| page().contains(&refusals(0))).await;

    let selecting = |selectors| json!({"namespace": "games", "gameServerSelectors": selectors});
    let among = json!({"matchExpressions": [{"key": keys::FLEET, "operator": "In", "values": ["made-up", "arena"]}]});
    let lookup = json!({"matchLabels": {keys::FLEET: "arena"}, "lists": {"players": {"containsValue": "ann"}}});
    let strangers =
        [("games", "made-up"), ("made-up", "arena")].map(|(a, b)| json!(AllocationRequest::for_fleet(a, b)));
    let bodies = [json!(request()), json!(request()), selecting(json!([among, among])), selecting(json!([lookup]))];
    for body in bodies.into_iter().chain(strangers).chain([json!({})]) {
        served.allocate(body).await;
    }
    let counts =
        [("arena", "Allocated", 1), ("arena", "UnAllocated", 2), ("none", "UnAllocated", 3), ("none", "none", 1)];
    for (fleet, status, count) in counts {
        let line = format!(
            "agones_gameserver_allocations_duration_seconds_count{{cluster_name=\"none\",fleet_name=\"{fleet}\",\
             is_multicluster=\"false\",scheduling_strategy=\"Packed\",status=\"{status}\"}} {count}\n"
        );
        assert!(page().contains(&line), "{}", page());
    }
    assert!(page().contains(&refusals(2)) && !page().contains("made-up"), "{}", page());

    let metadata = serde_json::from_slice::<lanista_api::resources::Fleet>(&fleet).unwrap().metadata;
    let expected = lanista_store::Expected { uid: metadata.uid.clone(), version: Some(metadata.resource_version) };
    served.store.delete(Kind::Fleet, &metadata.key(), &expected, lanista_store::Dependents::Collect).await.unwrap();
    until(|| !page().contains("arena")).await;
}

#[tokio::test]
async fn a_server_whose_fleet_does_not_exist_makes_no_series() {
    let served = numbered();
    assert_eq!(served.allocate(json!(request())).await.0, 200);
    let page = prometheus::TextEncoder::new().encode_to_string(&served.registry.gather()).unwrap();
    assert!(page.contains("status=\"Allocated\"") && !page.contains("arena"), "{page}");
}

#[tokio::test]
async fn a_capacity_past_the_installs_limit_is_refused() {
    for most in [100, 2000] {
        let served = Served::with(Settings { max_list_items: most, ..Settings::default() }, |_, at| Some(server(at)));
        let setting = |capacity: u32| json!({"namespace": "games", "lists": {"players": {"capacity": capacity}}});
        assert_eq!(served.allocate(setting(most)).await.0, 200);
        let (status, error) = served.allocate(setting(most + 1)).await;
        assert!(status == 400 && error["message"].as_str().unwrap().contains(&format!("at most {most}")), "{error}");
        assert_eq!(served.seen().len(), 1);
    }
}
