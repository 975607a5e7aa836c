//! How much of a write's cost a client can choose. Each way of writing is compared with lanista's own: a merge patch of
//! a server with no `managedFields`, answered in full, while three watches are open.

use std::time::Instant;

use futures::{StreamExt, stream};
use lanista_api::{Kind, crd};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::allocation::Rate;
use crate::allocation::cluster::same_write;
use crate::report::Report;
use crate::support::*;

const AT_A_TIME: usize = 40;
/// The group of a copy of the CRD that has no schema.
const SCHEMALESS: &str = "schemaless.example.com";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Ours,
    ManagedFields,
    JsonPatch,
    Put,
    MetadataReply,
    NoSchema,
    LargeTemplate,
    Watches(usize),
}

const WAYS: [(Way, &str); 9] = [
    (Way::Ours, ""),
    (Way::ManagedFields, "with managedFields"),
    (Way::JsonPatch, "as a JSON patch"),
    (Way::Put, "as a PUT of the whole server"),
    (Way::MetadataReply, "answered with the metadata alone"),
    (Way::NoSchema, "with no schema"),
    (Way::LargeTemplate, "with 40 environment variables in the template"),
    (Way::Watches(0), "with no watch"),
    (Way::Watches(9), "with 9 watches"),
];

struct Writer {
    way: Way,
    client: kube::Client,
    collection: String,
    /// As last answered.
    servers: Vec<Value>,
}

impl Writer {
    async fn new(cluster: &Cluster, way: Way, servers: usize) -> Self {
        let group = if way == Way::NoSchema { SCHEMALESS } else { "agones.dev" };
        let collection = format!("/apis/{group}/v1/namespaces/{}/gameservers", namespace(cluster).await);
        let mut writer = Self { way, client: cluster.client().await.unwrap(), collection, servers: Vec::new() };
        let create = async |mut server: Value| {
            server["apiVersion"] = format!("{group}/v1").into();
            if way == Way::LargeTemplate {
                let variables = (0..40).map(|n| json!({ "name": format!("SETTING_{n}"), "value": "some-value" }));
                server["spec"]["template"]["spec"]["containers"][0]["env"] = variables.collect();
            }
            let path = format!("{}/{}", writer.collection, key_of(&server).name);
            let created = cluster.request("POST", &writer.collection, &server).await.unwrap();
            assert_eq!(created.0, 201, "{}", created.1);
            match way {
                Way::ManagedFields => created.1,
                _ => {
                    cluster.request("PATCH", &path, &json!({ "metadata": { "managedFields": [{}] } })).await.unwrap().1
                }
            }
        };
        let servers = stream::iter(ready_servers("arena", servers, 40)).map(create).buffered(8).collect().await;
        writer.servers = servers;
        writer
    }

    async fn write(&self, server: &Value) -> Value {
        let mut patch = same_write(server);
        patch["metadata"]["resourceVersion"] = server["metadata"]["resourceVersion"].clone();
        let mut whole = server.clone();
        json_patch::merge(&mut whole, &patch);
        let (method, content_type, body) = match self.way {
            Way::Put => ("PUT", "application/json", whole),
            Way::JsonPatch => {
                let set = |path| json!({ "op": "add", "path": path, "value": whole.pointer(path) });
                let paths = ["/metadata/resourceVersion", "/metadata/annotations", "/status/state"];
                ("PATCH", "application/json-patch+json", paths.into_iter().map(set).collect())
            }
            _ => ("PATCH", "application/merge-patch+json", patch),
        };
        let accept = match self.way {
            Way::MetadataReply => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
            _ => "application/json",
        };
        let url = format!("{}/{}?fieldValidation=Ignore", self.collection, key_of(server).name);
        let request = http::Request::builder().method(method).uri(url).header("content-type", content_type);
        let request = request.header("accept", accept).body(body.to_string().into_bytes()).unwrap();
        self.client.request(request).await.unwrap()
    }

    /// Writes each server `times` times, and returns the seconds that this took.
    async fn stretch(&mut self, times: usize) -> f64 {
        let (version, mut watches) = (self.servers.iter().map(version_of).max().unwrap(), JoinSet::new());
        for _ in 0..if let Way::Watches(count) = self.way { count } else { 3 } {
            let url = format!("{}?watch=true&resourceVersion={version}", self.collection);
            let answer = self.client.send(http::Request::get(url).body(Vec::new().into()).unwrap()).await.unwrap();
            watches.spawn(http_body_util::BodyStream::new(answer.into_body()).count());
        }
        let (servers, start) = (std::mem::take(&mut self.servers), Instant::now());
        let write = async |mut server: Value| {
            for _ in 0..times {
                server = self.write(&server).await;
            }
            server
        };
        let servers = futures::future::join_all(servers.into_iter().map(write)).await;
        self.servers = servers;
        start.elapsed().as_secs_f64()
    }
}

pub async fn run(report: &mut Report) {
    let times = report.size(10, 1);
    let cluster = durable_cluster().await;
    let definitions = crd::definitions(&crd::Options::default());
    let mut copy = definitions.into_iter().find(|it| it["spec"]["names"]["kind"] == Kind::GameServer.name()).unwrap();
    (copy["metadata"]["name"], copy["spec"]["group"]) = (format!("gameservers.{SCHEMALESS}").into(), SCHEMALESS.into());
    let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
    copy["spec"]["versions"] = json!([{ "name": "v1", "served": true, "storage": true, "schema": schema }]);
    cluster.apply(&copy).await.unwrap();
    let path = format!("/apis/{SCHEMALESS}/v1/gameservers");
    eventually("the copy to be served", async || cluster.request("GET", &path, &Value::Null).await.unwrap().0 == 200)
        .await;

    let mut writers = Vec::new();
    for (way, _) in WAYS {
        writers.push(Writer::new(&cluster, way, AT_A_TIME).await);
    }
    for writer in &mut writers {
        writer.stretch(1).await;
    }
    let mut rates = [Rate::default(); WAYS.len()];
    for at in (0..WAYS.len()).chain((0..WAYS.len()).rev()) {
        rates[at].add(AT_A_TIME * times, writers[at].stretch(times).await);
    }
    for ((_, name), rate) in WAYS.into_iter().zip(rates).skip(1) {
        report.note(format!("writes a second {name}, to lanista's"), rate.against(rates[0]).1);
    }
}
