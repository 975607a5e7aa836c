//! `--local`, `--file` and `--test`, and the refusal of bad requests.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::Sidecar;
use crate::support::{Scratch, eventually, in_time, run, sidecar, wait_for_output};

#[tokio::test]
async fn a_bad_request_gets_its_code_and_its_cause_and_changes_nothing() {
    let sidecar = Sidecar::local(&["--local"]).await;
    let before = sidecar.server().await;
    let nested = format!(r#"{{"key":{}"#, "[".repeat(100_000));
    let (counter, list) = ("/v1beta1/counters/rooms", "/v1beta1/lists/players");
    for (method, path, body, status, code, words) in [
        ("GET", "/v1beta1/counters/none", "", 404, 5, "not found"),
        ("GET", "/v1beta1/lists/none", "", 404, 5, "not found"),
        ("PATCH", counter, r#"{"capacity":20,"countDiff":20}"#, 400, 11, "out of range"),
        ("PATCH", counter, r#"{"countDiff":"9223372036854775807"}"#, 400, 11, "out of range"),
        ("PATCH", counter, r#"{"capacity":-1}"#, 400, 11, "out of range"),
        ("PATCH", counter, r#"{"count":1.5}"#, 400, 3, "count: not an integer"),
        ("PATCH", list, r#"{"capacity":1001}"#, 400, 11, "[0,1000]"),
        ("PATCH", list, "{}", 400, 3, "mask"),
        ("PATCH", "/v1beta1/lists/players?update_mask=size", "{}", 400, 3, "size"),
        ("POST", "/v1beta1/lists/players:addValue", r#"{"value":"test0"}"#, 409, 6, "already exists"),
        ("POST", "/v1beta1/lists/players:removeValue", r#"{"value":"x"}"#, 404, 5, "not found"),
        ("POST", "/v1beta1/lists/players:clear", "", 404, 5, "no route"),
        ("POST", "/alpha/player/connect", r#"{"playerID":"a"}"#, 400, 11, "already at capacity"),
        ("POST", "/ready/conditional", "{}", 400, 3, "resource_version"),
        ("POST", "/shutdown", "{", 400, 3, "EOF"),
        ("PUT", "/metadata/label", &nested, 400, 3, "recursion limit"),
        ("POST", "/health", "", 400, 3, "{}"),
        ("GET", "/shutdown", "", 405, 12, "Method Not Allowed"),
        ("GET", "/nothing", "", 404, 5, "/nothing"),
    ] {
        let (got, reply) = sidecar.call(method, path, body).await;
        assert_eq!((got, &reply["code"]), (status, &json!(code)), "{method} {path}: {reply}");
        assert!(reply["message"].as_str().unwrap().contains(words), "{method} {path}: {reply}");
    }
    assert_eq!(sidecar.server().await, before);
}

#[tokio::test]
async fn a_request_for_no_route_does_not_cost_the_connection() {
    let sidecar = Sidecar::local(&["--local"]).await;
    let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", sidecar.http)).await.unwrap();
    let post = |path| format!("POST {path} HTTP/1.1\r\ncontent-length: 1000000\r\n\r\n{}", " ".repeat(1_000_000));
    let requests = post("/nothing") + &post("/gameserver") + "GET /gameserver HTTP/1.1\r\nconnection: close\r\n\r\n";
    let mut replies = String::new();
    socket.write_all(requests.as_bytes()).await.unwrap();
    socket.read_to_string(&mut replies).await.unwrap();
    let statuses: Vec<_> = replies.split("HTTP/1.1 ").skip(1).map(|reply| &reply[..3]).collect();
    assert_eq!(statuses, ["404", "405", "200"]);
}

#[tokio::test]
async fn a_mask_in_the_query_limits_a_list_update() {
    let sidecar = Sidecar::local(&["--local"]).await;
    let list = sidecar.ok("PATCH", "/v1beta1/lists/players?update_mask=values", r#"{"capacity":1,"values":["b","a"]}"#);
    assert_eq!(list.await, json!({"name": "players", "capacity": "100", "values": ["b", "a"]}));
}

#[tokio::test]
async fn a_reservation_runs_out_with_no_cluster() {
    let sidecar = Sidecar::local(&["--local=true", "--address=127.0.0.1"]).await;
    sidecar.ok("POST", "/allocate", "").await;
    sidecar.ok("POST", "/reserve", r#"{"seconds":"1"}"#).await;
    sidecar.shows_state("Ready").await;
}

#[tokio::test]
async fn a_file_is_read_again_and_a_bad_edit_keeps_the_last_good_one() {
    let folder = Scratch::new().unwrap();
    let save = |state: &str| {
        let text = format!("\u{feff}# A comment\r\nkind: GameServer\r\nstatus:\r\n  state: {state}\r\n");
        folder.write("server.yaml", text).unwrap()
    };
    let sidecar = Sidecar::local(&["--local", "--file", save("Scheduled").to_str().unwrap()]).await;
    let seen = json!({"resourceVersion": sidecar.server().await["object_meta"]["resource_version"]}).to_string();
    save("Allocated");
    sidecar.shows_state("Allocated").await;
    assert_eq!(sidecar.ok("POST", "/ready/conditional", &seen).await["ready"], false);

    save("[1]");
    wait_for_output(&sidecar.process, "server.yaml:4").await;
    assert_eq!(sidecar.server().await["status"]["state"], "Allocated");
}

#[tokio::test]
async fn test_mode_fails_unless_the_calls_are_exactly_those_named() {
    let sidecar = Sidecar::local(&["--test", "ready,health"]).await;
    sidecar.ok("POST", "/ready", "").await;
    sidecar.ok("POST", "/allocate", "").await;
    assert_eq!(sidecar.process.terminate().await.code(), Some(1));
    assert!(sidecar.process.stderr().contains(r#"missing ["health"], not expected ["allocate"]"#));

    let timed = Sidecar::local(&["--test", "ready", "--timeout", "1"]).await;
    eventually("the timeout", async || timed.process.status()).await;
}

#[tokio::test]
async fn one_health_request_may_carry_many_pings() {
    let sidecar = Sidecar::local(&["--test", "health"]).await;
    let mut socket = tokio::net::TcpStream::connect(("127.0.0.1", sidecar.http)).await.unwrap();
    let head = "POST /health HTTP/1.1\r\nHost: x\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n";
    socket.write_all(format!("{head}4\r\n{{}}\n{{\r\n2\r\n}}\n\r\n0\r\n\r\n").as_bytes()).await.unwrap();
    let mut reply = String::new();
    in_time("the reply", socket.read_to_string(&mut reply)).await.unwrap();
    assert!(reply.starts_with("HTTP/1.1 200"), "{reply}");
    assert!(sidecar.process.terminate().await.success());
}

#[tokio::test]
async fn a_start_that_cannot_work_says_why() {
    let running = Sidecar::local(&["--local"]).await;
    let taken = format!("--grpc-port={}", running.grpc);
    for (arguments, words) in [
        (&[][..], "GAMESERVER_NAME"),
        (&["--local", "--file=/nonexistent.yaml"], "/nonexistent.yaml"),
        (&["--local", "--request-rate-limit=soon"], "such as 500ms"),
        (&["--local", &taken], "in use"),
    ] {
        let output = run(&mut sidecar(arguments)).await;
        assert!(output.code != Some(0) && output.stderr.contains(words), "{output:?}");
    }
}

#[tokio::test]
async fn players_counters_and_lists_that_a_files_status_lacks_start_from_its_spec() {
    let folder = Scratch::new().unwrap();
    let spec = "kind: GameServer\nspec:\n  players: {initialCapacity: 2}\n  counters: {rooms: {count: 1}}\n  \
                lists: {seats: {capacity: 2, values: [a]}}\n";
    let sidecar = Sidecar::local(&["--file", folder.write("server.yaml", spec).unwrap().to_str().unwrap()]).await;
    assert_eq!(sidecar.ok("POST", "/alpha/player/connect", r#"{"playerID":"a"}"#).await["bool"], true);
    let rooms = sidecar.ok("PATCH", "/v1beta1/counters/rooms", r#"{"countDiff":1}"#).await;
    assert_eq!(rooms, json!({"name": "rooms", "count": "2", "capacity": "1000"}));
    let seats = sidecar.ok("POST", "/v1beta1/lists/seats:addValue", r#"{"value":"b"}"#).await;
    assert_eq!(seats["values"], json!(["a", "b"]));

    let edited = format!("{spec}status: {{state: Allocated, counters: {{rooms: {{count: 7, capacity: 9}}}}}}");
    folder.write("server.yaml", edited).unwrap();
    sidecar.shows_state("Allocated").await;
    assert_eq!(sidecar.ok("GET", "/v1beta1/counters/rooms", "").await["count"], "7");
}
