//! Games as real processes.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{Dev, example, fleet, name, port, say};
use crate::support::{Scratch, Signal, eventually, free_ports, in_time, is_running, wait_for_output};

fn example_game(replicas: u32) -> Value {
    fleet(
        replicas,
        json!({"command": ["lanista", "example-game"], "env": [{"name": "EXAMPLE_GAME_PORT", "value": "7654"}]}),
    )
}

#[tokio::test]
async fn a_match_runs_from_ready_to_replacement() {
    let dev = Dev::start(&[&example("fleet.yaml")]).await;
    let request = json!({"metadata": {"labels": {"map": "dust"}}, "ackTimeout": "60s"});
    let (status, allocation) = dev.allocate(1, request).await;
    assert_eq!((status, &allocation["address"]), (200, &json!("127.0.0.1")), "{allocation}");
    let (allocated, port) = (allocation["gameServerName"].as_str().unwrap(), allocation["ports"][0]["port"].as_u64());
    let port = u16::try_from(port.unwrap()).unwrap();

    assert_eq!(say(port, "hello").await, "ACK: hello\n");
    let seen = eventually("the game to see its allocation", async || {
        let server: Value = serde_json::from_str(&say(port, "STATUS").await).unwrap();
        server["object_meta"]["annotations"]["agones.dev/sdk-ack"].is_string().then_some(server)
    })
    .await;
    assert_eq!([&seen["object_meta"]["name"], &seen["object_meta"]["labels"]["map"]], [allocated, "dust"]);
    wait_for_output(&dev.process, &format!("[{allocated}] Allocated")).await;

    let mut tcp = BufReader::new(tokio::net::TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    tcp.write_all(b"COUNTER rooms 2\r\n").await.unwrap();
    assert!(in_time("the reply", tcp.lines().next_line()).await.unwrap().unwrap().contains(r#""count":"2""#));
    eventually("the fleet's count", async || dev.items("fleets").await[0]["status"]["counters"]["rooms"]["count"] == 2)
        .await;
    assert_eq!(say(port, "READY_IF_EMPTY rooms").await, "false\n");

    assert_eq!(say(port, "EXIT").await, "ACK: EXIT\n");
    dev.settles_at(5, |server| name(server) != allocated).await;
    assert!(dev.process.terminate().await.success());
}

#[tokio::test]
async fn a_crash_or_a_missed_health_check_replaces_the_server() {
    let folder = Scratch::new().unwrap();
    let mut fleet = example_game(1);
    fleet["spec"]["template"]["spec"]["health"] =
        json!({"initialDelaySeconds": 1, "periodSeconds": 1, "failureThreshold": 5});
    let dev = Dev::with(&folder.write("fleet.json", fleet.to_string()).unwrap()).await;
    for command in ["CRASH", "UNHEALTHY"] {
        let old = dev.settles_at(1, |_| true).await.remove(0);
        say(port(&old), command).await;
        let new = dev.settles_at(1, |server| name(server) != name(&old)).await.remove(0);
        assert_eq!(say(port(&new), "hello").await, "ACK: hello\n");
    }
    assert!(dev.process.stderr().contains("the game ended with exit status: 1"));
}

#[tokio::test]
async fn a_port_that_another_program_holds_is_not_given_to_a_game() {
    let (folder, games) = (Scratch::new().unwrap(), free_ports(20));
    let _held: Vec<_> =
        (games..games + 18).map(|port| std::net::UdpSocket::bind(("127.0.0.1", port)).unwrap()).collect();
    let file = folder.write("fleet.json", example_game(2).to_string()).unwrap();
    let dev = Dev::launch(&[file.to_str().unwrap()], games).ready().await;
    for server in dev.settles_at(2, |server| port(server) >= games + 18).await {
        assert!(say(port(&server), "STATUS").await.contains(name(&server)));
    }
    assert!(!dev.process.stderr().contains("the game ended"));
}

#[tokio::test]
async fn no_process_outlives_dev_however_it_ends() {
    let folder = Scratch::new().unwrap();
    let stubborn = "trap '' TERM; sleep 1000 & echo pids $$$$ $! $WHO; wait";
    let env = json!([{"name": "WHO", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
    let file = folder.write("fleet.json", fleet(2, json!({"command": ["sh", "-c", stubborn], "env": env})).to_string());
    let file = file.unwrap();
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGKILL] {
        let dev = Dev::launch(&[file.to_str().unwrap()], free_ports(20));
        let pids = eventually("both games", async || {
            let output = dev.process.stdout();
            let lines = output.lines().filter_map(|line| line.split_once("] pids ")?.1.strip_suffix(" default"));
            Some(lines.flat_map(|line| line.split(' ')).map(String::from).collect::<Vec<_>>())
                .filter(|pids| pids.len() == 4)
        })
        .await;
        assert!(pids.iter().all(|pid| is_running(pid)));
        dev.process.signal(signal);
        assert_eq!(in_time("the exit", dev.process.wait()).await.success(), signal != Signal::SIGKILL);
        eventually("the games to go", async || !pids.iter().any(|pid| is_running(pid))).await;
    }
}

#[tokio::test]
async fn a_command_that_is_not_here_is_named() {
    let folder = Scratch::new().unwrap();
    let file = folder.write("fleet.json", fleet(1, json!({"command": ["/nonexistent/server"]})).to_string()).unwrap();
    let dev = Dev::launch(&[file.to_str().unwrap()], free_ports(20));
    wait_for_output(&dev.process, r#"cannot run "/nonexistent/server""#).await;
    Dev::start(&[file.to_str().unwrap(), "--simulate"]).await.settles_at(1, |_| true).await;
}

#[tokio::test]
async fn a_recycled_server_hosts_its_matches_in_new_processes_and_is_then_replaced() {
    let dev = Dev::start(&[&example("recycled-fleet.yaml")]).await;
    let first = dev.settles_at(1, |_| true).await.remove(0);
    for number in 0..3 {
        let server = dev.settles_at(1, |server| server["status"]["recycle"]["matches"] == number).await.remove(0);
        assert_eq!(server["metadata"]["labels"], first["metadata"]["labels"]);
        let request =
            json!({"metadata": {"labels": {"map": "dust"}}, "ackTimeout": "60s", "waitForAck": true, "wait": "20s"});
        assert_eq!(dev.allocate(0, request).await.1["gameServerName"], name(&first));
        assert!(say(port(&first), "COUNTER rooms 1").await.contains(r#""count":"1""#));
        assert_eq!(say(port(&first), "EXIT").await, "ACK: EXIT\n");
    }
    dev.settles_at(1, |server| name(server) != name(&first)).await;
    let output = dev.process.stdout() + &dev.process.stderr();
    assert_eq!(output.matches(&format!("[{}] started", name(&first))).count(), 3, "{output}");
    assert!(dev.process.terminate().await.success());
}
