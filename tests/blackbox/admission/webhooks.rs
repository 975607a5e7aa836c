use lanista_api::Kind;
use serde_json::{Value, json};

use super::cases;
use crate::controller::replica::Replica;
use crate::controller::rig::{fleet, object, server_spec};
use crate::support::{Cluster, Scratch, eventually, lanista, private_cluster, run};

fn collection(object: &Value) -> String {
    let kind = Kind::CUSTOM.into_iter().find(|kind| object["kind"] == kind.name()).unwrap();
    format!("/apis/{}/namespaces/default/{}", kind.api_version(), kind.plural())
}

async fn try_create(cluster: &Cluster, object: &Value) -> (u16, Value) {
    cluster.request("POST", &format!("{}?dryRun=All", collection(object)), object).await.unwrap()
}

fn blamed(status: &Value) -> Vec<&str> {
    status["details"]["causes"].as_array().into_iter().flatten().filter_map(|cause| cause["field"].as_str()).collect()
}

/// Installs what `lanista crds` prints with client-side apply, and registers a controller's webhooks.
async fn install(cluster: &Cluster, folder: &Scratch) -> Replica {
    let crds = folder.write("crds.yaml", run(&mut lanista(&["crds"])).await.success()).unwrap();
    let applied = run(cluster.kubectl().args(["apply", "-f"]).arg(&crds)).await;
    assert_eq!((applied.code, applied.stderr.as_str()), (Some(0), ""));
    let wait = ["wait", "--for=condition=Established", "crd", "--all"];
    eventually("the CRDs to be served", async || run(cluster.kubectl().args(wait)).await.code == Some(0)).await;
    Replica::with_webhooks(cluster, &cluster.kubeconfig()).await
}

#[tokio::test]
async fn the_api_server_answers_each_recorded_case_as_agones_did_and_guards_updates() {
    let (cluster, folder) = (private_cluster(|options| options.without_crds = true).await, Scratch::new().unwrap());
    let _controller = install(&cluster, &folder).await;
    // kubectl drops the first of two equal keys before the API server can see it.
    for (text, _) in super::check::with_stray_fields().into_iter().filter(|(_, said)| said.ends_with("unknown field")) {
        let mut apply = cluster.kubectl();
        apply.args(["apply", "--dry-run=server", "-f"]).arg(folder.write("a.yaml", &text).unwrap());
        let output = run(&mut apply).await;
        assert!(output.code == Some(1) && output.stderr.contains("unknown field"), "{text}: {output:?}");
    }
    for case in cases() {
        let (code, reply) = try_create(&cluster, &case.manifest).await;
        assert!(code == 201 || reply["reason"] == "Invalid", "{}: {reply}", case.name);
        case.assert(if code == 201 { Ok(&reply) } else { Err(blamed(&reply)) });
    }

    let update = async |object: &Value, spec: Value| {
        cluster.request("POST", &collection(object), object).await.unwrap();
        let path = format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap());
        cluster.request("PATCH", &path, &json!({"spec": spec})).await.unwrap().1
    };
    let defaulted = update(&fleet(0, "game"), json!({"strategy": null})).await;
    assert_eq!(defaulted["spec"]["strategy"]["rollingUpdate"]["maxSurge"], "25%");
    let bad_template = json!({"template": {"spec": {"ports": [{"containerPort": 1, "hostPort": 1}]}}});
    let refused = update(&fleet(0, "game"), bad_template.clone()).await;
    assert_eq!(blamed(&refused), ["spec.template.spec.ports[0].hostPort"]);
    assert_eq!(refused["details"]["causes"][0]["reason"], "FieldValueForbidden");
    let set = object(Kind::GameServerSet, "set", json!({"replicas": 0, "template": {"spec": server_spec("game")}}));
    assert_eq!(blamed(&update(&set, bad_template).await), ["spec.template"]);

    // A set creates its servers with their ports assigned, which the webhooks must let through.
    assert_eq!(update(&set, json!({"replicas": 1})).await["spec"]["replicas"], 1);
    let servers = collection(&json!({"kind": "GameServer"}));
    let server = eventually("the set's server", async || {
        cluster.request("GET", &servers, &Value::Null).await.unwrap().1["items"].get(0).cloned()
    })
    .await;
    assert_eq!(server["metadata"]["finalizers"], json!(["agones.dev/controller"]));
}
