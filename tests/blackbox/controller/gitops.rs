//! A Fleet as Flux and Argo CD apply it and read it.

use std::process::Command;

use lanista_api::{Kind, manifest};
use serde_json::{Value, json};

use super::replica::{Replica, fleet};
use crate::support::*;

fn lua(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(name, it)| format!("[ [=[{name}]=] ]={}", lua(it))).collect())
        }
        Value::String(text) => format!("[=[{text}]=]"),
        other => other.to_string(),
    }
}

async fn health_for_argo_cd(fleet: &Value) -> String {
    let settings = manifest::parse(include_bytes!("../../../deploy/argocd/argocd-cm.yaml")).unwrap().remove(0).value;
    let check = settings["data"]["resource.customizations.health.agones.dev_Fleet"].as_str().unwrap();
    let script = format!("obj = {}\nio.write((function() {check} end)().status)", lua(fleet));
    run(Command::new("lua").args(["-e", &script])).await.success()
}

#[tokio::test]
async fn a_fleet_is_not_healthy_before_it_is_seen_and_an_apply_leaves_its_size_to_the_autoscaler() {
    let (cluster, folder) = (private_cluster(|_| {}).await, Scratch::new().unwrap());
    let store = cluster.store().await.unwrap();
    let read = async |name| get(&store, Kind::Fleet, "default", name).await.unwrap();
    let kubectl = async |verb: &[&str], fleet: &Value| {
        let file = folder.write("fleet.json", fleet.to_string()).unwrap();
        // `replace` reads the version and then writes on it, and the controller's status may come in between.
        let send = eventually("a write that loses no race", async || {
            let output = run(cluster.kubectl().args(verb).arg("--filename").arg(&file)).await;
            (!output.stderr.contains("the object has been modified")).then_some(output)
        });
        send.await.success()
    };
    kubectl(&["apply"], &fleet("new", 0)).await;
    assert_eq!(read("new").await["status"]["observedGeneration"], -1);
    assert_eq!(health_for_argo_cd(&read("new").await).await, "Progressing");

    let _controller = Replica::with_webhooks(&cluster, &cluster.kubeconfig()).await;
    eventually("the fleet to be healthy", async || health_for_argo_cd(&read("new").await).await == "Healthy").await;
    let mut broken = fleet("broken", 2);
    broken["spec"]["template"]["spec"]["template"]["spec"]["containers"][0]["name"] = "Not a name".into();
    kubectl(&["apply"], &broken).await;
    eventually("it to stall", async || health_for_argo_cd(&read("broken").await).await == "Degraded").await;

    for (name, verb) in [("argo", &["apply"][..]), ("flux", &["apply", "--server-side"]), ("other", &["replace"])] {
        let mut manifest = fleet(name, 2);
        kubectl(if name == "other" { &["create"] } else { verb }, &manifest).await;
        manifest["spec"].as_object_mut().unwrap().remove("replicas");
        kubectl(verb, &manifest).await;
        assert_eq!(read(name).await["spec"]["replicas"], 2, "{name}");
        run(cluster.kubectl().args(["scale", "fleet", name, "--replicas=3"])).await.success();
        let scaled = read(name).await["metadata"]["generation"].clone();
        kubectl(verb, &manifest).await;
        let now = read(name).await;
        assert_eq!(json!([now["spec"]["replicas"], now["metadata"]["generation"]]), json!([3, scaled]), "{name}");
    }
}
