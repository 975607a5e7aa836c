//! `lanista top`: on `lanista dev`, on a cluster, and on a terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::{Path, RawQuery};
use axum::routing::get;
use axum::{Json, Router};
use nix::pty::{Winsize, openpty};
use nix::sys::signal::kill;
use nix::sys::termios::tcgetattr;
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{autoscaler, fleet, request};
use crate::support::{
    Scratch, Signal, eventually, free_port, free_ports, http, in_time, lanista, run, shared, spawn, wait_for_output,
};

/// The words of the first line that starts with this one.
#[track_caller]
pub fn row<'a>(screen: &'a str, first: &str) -> Vec<&'a str> {
    let mut rows = screen.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|words| words.first() == Some(&first)).unwrap_or_else(|| panic!("no {first} in\n{screen}"))
}

#[tokio::test]
async fn one_address_shows_all_of_dev_with_its_rates() {
    let (folder, port) = (Scratch::new().unwrap(), free_ports(3));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [fleet("arena", 4), autoscaler("arena")]});
    let file = folder.write("fleet.json", list.to_string()).unwrap();
    let dev = spawn(lanista(&["dev", "--simulate", "--port", &port.to_string()]).arg(file));
    wait_for_output(&dev, "ready").await;
    let ask = async |body: Value| http("POST", port + 1, "/gameserverallocation", &body.to_string()).await.unwrap().0;
    assert_eq!([ask(request("arena")).await, ask(request("arena")).await], [200; 2]);

    let screen = eventually("the fleet and a rate", async || {
        let top = spawn(&mut lanista(&["top", "--url", &format!("127.0.0.1:{port}"), "--interval=500ms"]));
        while top.status().is_none() {
            assert_eq!(ask(json!({"namespace": "empty"})).await, 429);
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        let screen = top.stdout();
        let is_settled = row(&screen, "default/arena")[1..] == ["ok", "6", "4", "2", "0", "scaling", "0", "100%"];
        if is_settled && row(&screen, "dev-1")[3] != "0" { Ok(screen) } else { Err(screen) }
    })
    .await;
    let slots = ["dev-0", "dev-1", "dev-2"].map(|name| row(&screen, name)[2].parse::<u32>().unwrap());
    assert_eq!(slots.iter().sum::<u32>(), 256, "{screen}");
    assert_eq!(row(&screen, "Requests/s")[2..6], ["0", "none", "available", row(&screen, "dev-1")[3]], "{screen}");
    assert_eq!(row(&screen, "Servers")[1..5], ["ready", "4", "allocated", "2"], "one controller, counted once");
}

#[tokio::test]
async fn a_fleet_is_empty_when_requests_for_it_are_refused_and_not_when_none_is_ready() {
    let (folder, port) = (Scratch::new().unwrap(), free_ports(3));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [fleet("shared", 1), fleet("closed", 0)]});
    let file = folder.write("fleet.json", list.to_string()).unwrap();
    let dev = spawn(lanista(&["dev", "--simulate", "--port", &port.to_string()]).arg(file));
    wait_for_output(&dev, "ready").await;
    let ask = async |body: &Value| http("POST", port, "/gameserverallocation", &body.to_string()).await.unwrap().0;
    assert_eq!(ask(&request("shared")).await, 200);
    let mut refused = request("closed");
    refused["wait"] = "0s".into();
    eventually("the states", async || {
        let top = spawn(&mut lanista(&["top", "--url", &format!("127.0.0.1:{port}"), "--interval=500ms"]));
        while top.status().is_none() {
            assert_eq!(ask(&refused).await, 429);
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        let screen = top.stdout();
        let is_right = row(&screen, "default/shared")[1..5] == ["ok", "1", "0", "1"];
        if is_right && row(&screen, "default/closed")[1] == "empty" { Ok(()) } else { Err(screen) }
    })
    .await;
}

/// Stands in for an API server, since a real one will not proxy to a Pod on loopback.
async fn cluster_of_three_pods(folder: &Scratch) -> (PathBuf, AbortOnDropHandle<()>) {
    let pods = async |RawQuery(query): RawQuery| {
        let pod = |name, phase, port| json!({"metadata": {"name": name, "annotations": {"prometheus.io/port": port}}, "status": {"phase": phase}});
        Json(match query.unwrap().rsplit_once("labelSelector=").unwrap().1 {
            "agones.dev/role%3Dcontroller" => json!({"items": [pod("ruler", "Running", Some("9090"))]}),
            _ => json!({"items": [pod("first", "Running", None), pod("second", "Pending", None)]}),
        })
    };
    let metrics = async |Path(pod): Path<String>| match pod.as_str() {
        "first:8080" => "agones_healthcheck_status 0\nlanista_allocator_slots 256\n".to_owned(),
        "ruler:9090" => {
            let fleet =
                |name| format!("agones_fleets_replicas_count{{name=\"{name}\",namespace=\"n\",type=\"ready\"}} 7\n");
            let names = (0..40).map(|number| format!("fleet-{number:02}")).chain(["a\u{1b}[2J".into()]);
            let failing = "lanista_fleet_failing{name=\"fleet-20\",namespace=\"n\",reason=\"QuotaExceeded\"} 1\n";
            names.map(fleet).collect::<String>() + failing + "lanista_controller_leader 1\n"
        }
        _ => String::new(),
    };
    let routes = Router::new()
        .route("/api/v1/namespaces/agones-system/pods", get(pods))
        .route("/api/v1/namespaces/agones-system/pods/{pod}/proxy/metrics", get(metrics));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let kubeconfig = json!({
        "current-context": "mock",
        "contexts": [{"name": "mock", "context": {"cluster": "mock"}}],
        "clusters": [{"name": "mock", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
    });
    let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
    (folder.write("kubeconfig", kubeconfig.to_string()).unwrap(), AbortOnDropHandle::new(server))
}

#[tokio::test]
async fn a_cluster_is_read_through_its_api_server_with_trouble_first() {
    let folder = Scratch::new().unwrap();
    let (kubeconfig, _server) = cluster_of_three_pods(&folder).await;
    let screen = run(lanista(&["top", "--cluster", "--interval=200ms"]).env("KUBECONFIG", kubeconfig)).await.success();
    assert_eq!(row(&screen, "first")[1..3], ["ready", "256"]);
    assert_eq!(row(&screen, "ruler")[1], "leader");
    assert!(screen.contains("second is down: its Pod is Pending"), "{screen}");
    assert!(screen.lines().find(|line| line.starts_with("n/")).unwrap().contains("QuotaExceeded"), "{screen}");
    assert!(screen.contains("n/a?[2J") && !screen.contains('\u{1b}'), "{screen:?}");
}

#[tokio::test]
async fn what_cannot_be_read_is_an_error_that_says_why() {
    let (cluster, namespace, _) = shared().await;
    let (admin, stranger) = (cluster.kubeconfig(), cluster.user("top-stranger").unwrap());
    let (admin, stranger, closed) =
        (admin.to_str().unwrap(), stranger.to_str().unwrap(), format!("127.0.0.1:{}", free_port()));
    let fails = async |arguments: &[&str], code, says: &str| {
        let output = run(lanista(&["top"]).args(arguments)).await;
        assert!(output.code == Some(code) && output.stderr.contains(says), "{arguments:?}: {output:?}");
    };
    fails(&["--url", &closed], 1, "Connection refused").await;
    fails(&["--url", "ftp://127.0.0.1"], 2, "is not a URL").await;
    fails(&["--url", &closed, "--interval=0s"], 2, "from 200ms").await;
    fails(&["--url", &closed, "--cluster"], 2, "cannot be used with").await;
    fails(&["--cluster"], 1, "no kubeconfig").await;
    fails(&["--kubeconfig", admin, "--context=other"], 1, "other").await;
    fails(&["--kubeconfig", stranger], 1, "cannot list resource \"pods\"").await;

    let in_namespace = ["--kubeconfig", admin, "--system-namespace", &namespace];
    fails(&in_namespace, 1, "no allocator or controller Pod").await;
    let metadata = json!({"name": "new", "namespace": namespace, "labels": {"agones.dev/role": "controller"}});
    let spec = json!({"containers": [{"name": "controller", "image": "lanista"}]});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await.unwrap();
    eventually("the Pod", async || {
        run(lanista(&["top"]).args(in_namespace)).await.stderr.contains("new: its Pod is Pending")
    })
    .await;
}

#[tokio::test]
async fn on_a_terminal_it_scrolls_and_leaves_no_trace() {
    for ending in [Ok(b'q'), Ok(0x03), Err(Signal::SIGTERM)] {
        let folder = Scratch::new().unwrap();
        let (kubeconfig, _server) = cluster_of_three_pods(&folder).await;
        let pty = openpty(&Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }, None).unwrap();
        let (modes, mut keyboard) = (tcgetattr(&pty.slave).unwrap(), File::from(pty.master));
        let mut command = tokio::process::Command::from(lanista(&["top", "--interval=200ms", "--kubeconfig"]));
        command.arg(kubeconfig).env("TERM", "xterm").kill_on_drop(true);
        let mut top =
            command.stdin(pty.slave.try_clone().unwrap()).stdout(pty.slave.try_clone().unwrap()).spawn().unwrap();

        let (drawn, display) = (Arc::new(Mutex::new(Vec::new())), keyboard.try_clone().unwrap());
        let sink = drawn.clone();
        std::thread::spawn(move || {
            std::io::BufReader::new(display).bytes().map_while(Result::ok).for_each(|byte| sink.lock().push(byte))
        });
        let has = |text: &str| String::from_utf8_lossy(&drawn.lock()).contains(text);
        eventually("the first fleets", async || has("n/fleet-00")).await;
        assert!(!has("n/fleet-39"));
        keyboard.write_all(b"\x1b[6~\x1b[6~").unwrap();
        eventually("the last fleet", async || has("n/fleet-39")).await;

        match ending {
            Ok(key) => keyboard.write_all(&[key]).unwrap(),
            Err(signal) => kill(Pid::from_raw(top.id().unwrap().cast_signed()), signal).unwrap(),
        }
        assert!(in_time("its end", top.wait()).await.unwrap().success());
        eventually("the first screen", async || has("\x1b[?25h\x1b[?1049l")).await;
        assert_eq!(tcgetattr(&pty.slave).unwrap().local_flags, modes.local_flags);
    }
}
