//! What the chart renders, and what it refuses to.

use lanista_controller::reconcile::SidecarSettings;
use serde_json::{Value, json};

use super::{CHART, Objects, helm, items, project, template, text};
use crate::support::run;

const NO_CRDS: &str = "--set=agones.crds.install=false";

async fn with(settings: &str) -> Result<Objects, String> {
    template(&json!({}), &[NO_CRDS, "--set", settings]).await.map(|rendered| Objects::parse(&rendered))
}

fn container<'a>(objects: &'a Objects, deployment: &str) -> &'a Value {
    &objects.get("Deployment", deployment)["spec"]["template"]["spec"]["containers"][0]
}

fn variables(objects: &Objects, deployment: &str, name: &str) -> Vec<String> {
    let named = items(&container(objects, deployment)["env"]).filter(|variable| variable["name"] == name);
    named.map(|variable| text(&variable["value"]).into()).collect()
}

#[tokio::test]
async fn the_chart_renders_the_same_every_time_and_holds_no_key() {
    run(&mut helm(&["lint", "--strict", CHART])).await.success();
    for provider in ["lanista", "cert-manager"] {
        let values = json!({ "agones": { "certificates": { "provider": provider } } });
        let first = template(&values, &[]).await.unwrap();
        assert!(first == template(&values, &["--is-upgrade"]).await.unwrap());
        assert!(Objects::parse(&first).0.iter().all(|object| object["kind"] != "Secret"));
        assert!(!first.contains("-----BEGIN"));
    }
    for file in std::fs::read_dir(project(CHART).join("templates")).unwrap() {
        let source = std::fs::read_to_string(file.unwrap().path()).unwrap();
        assert!(!source.contains("lookup") && !source.contains(".Capabilities") && !source.contains(".Revision"));
    }
}

#[tokio::test]
async fn a_number_means_the_same_from_set_as_from_a_file() {
    let set = "agones.allocator.service.grpc.port=9000,agones.controller.maxPodPendingCount=2000000";
    let file = json!({ "agones": {
        "allocator": { "service": { "grpc": { "port": 9000 } } },
        "controller": { "maxPodPendingCount": 2_000_000 },
    } });
    let objects = with(set).await.unwrap();
    assert!(objects.0 == Objects::parse(&template(&file, &[NO_CRDS]).await.unwrap()).0);
    assert_eq!(variables(&objects, "agones-controller", "MAX_POD_PENDING_COUNT"), ["2000000"]);
    let ports = items(&objects.get("Service", "agones-allocator")["spec"]["ports"]);
    let ports = Vec::from_iter(ports.map(|port| json!([port["name"], port["port"], port["targetPort"]])));
    assert_eq!(ports, [json!(["https", 443, 8443]), json!(["grpc", 9000, 8443])]);
    let listeners = items(&container(&objects, "agones-allocator")["ports"]);
    assert_eq!(listeners.filter(|port| port["containerPort"] == 8443).count(), 1);
}

#[tokio::test]
async fn settings_that_cannot_work_fail_with_the_cause() {
    for (settings, cause) in [
        ("@http.enabled=false,@grpc.enabled=false", "both http and grpc off"),
        ("@grpc.targetPort=9443", "port 443 cannot have two targets"),
        ("@http.targetPort=443,@grpc.targetPort=443", "http.targetPort is 443, a privileged port"),
        ("@grpc.port=9000,@grpc.targetPort=8080", "are both 8080"),
        ("@grpc.port=9000,@grpc.portName=https", "both be named"),
        ("@grpc.port=9000,@grpc.nodePort=30001,@http.nodePort=30001", "share nodePort"),
        ("@http.port=70000", "port"),
        ("agones.allocator.replicas=many", "replicas"),
        ("gameservers.minPort=9000", "ends before it starts"),
        ("gameservers.additionalPortRanges.voice={8000,8100}", "overlap"),
        ("agones.featureGates=CountsAndList=true", "CountsAndLists"),
        ("agones.controller.pdb.minAvailable=1,agones.controller.pdb.maxUnavailable=1", "only one"),
        ("agones.ledger.urls={etcd:2379}", "urls"),
        ("agones.ledger.urls={http://etcd:2379},agones.ledger.port=8444", "are both 8444"),
        ("agones.ledger.user=lanista", "go together"),
        ("agones.ledger.drain=true", "needs the ledger's urls"),
        ("agones.allocator.clientCAs.mine=text", "name.crt"),
    ] {
        let message = with(&settings.replace('@', "agones.allocator.service.")).await.err();
        assert!(message.as_ref().is_some_and(|message| message.contains(cause)), "{settings}: {message:?}");
    }
}

#[tokio::test]
async fn without_the_allocator_service_the_replicas_still_serve_the_aggregated_api() {
    let (all, fewer) = (with("agones.allocator.install=true").await, with("agones.allocator.install=false").await);
    let (all, fewer) = (all.unwrap(), fewer.unwrap());
    let gone = all.0.iter().filter(|one| fewer.find(text(&one["kind"]), text(&one["metadata"]["name"])).is_none());
    assert_eq!(Vec::from_iter(gone), [all.get("Service", "agones-allocator")]);
    let ports = items(&container(&fewer, "agones-allocator")["ports"]).map(|port| text(&port["name"]));
    assert_eq!(Vec::from_iter(ports), ["aggregated", "http", "peers"]);
    assert!(["HTTP_PORT", "GRPC_PORT"].iter().all(|name| variables(&fewer, "agones-allocator", name).is_empty()));
}

#[tokio::test]
async fn a_ledger_gives_the_allocators_its_secrets_and_sidecars_a_service() {
    let settings = "@urls={https://a:2379,https://b:2379},@tlsSecret=pair,@user=lanista,@passwordSecret=word";
    let objects = with(&settings.replace('@', "agones.ledger.")).await.unwrap();
    let variable = |name| variables(&objects, "agones-allocator", name).concat();
    assert_eq!(variable("LEDGER"), "https://a:2379,https://b:2379");
    let port = &objects.get("Service", "lanista-ledger")["spec"]["ports"][0];
    assert_eq!(variable("LEDGER_SERVICE"), format!("lanista-ledger.agones-system.svc:{}", port["port"]));
    let allocator = container(&objects, "agones-allocator");
    let listener = items(&allocator["ports"]).find(|own| own["name"] == port["targetPort"]).unwrap();
    assert_eq!(variable("LEDGER_PORT"), listener["containerPort"].to_string());
    for name in ["LEDGER_TLS_DIR", "LEDGER_PASSWORD_FILE"] {
        assert!(items(&allocator["volumeMounts"]).any(|mount| variable(name).starts_with(text(&mount["mountPath"]))));
    }
    assert!(with("agones.ledger.urls=null").await.unwrap().find("Service", "lanista-ledger").is_none());
}

#[tokio::test]
async fn a_users_variable_replaces_the_charts_and_a_users_text_stays_text() {
    let response = "a: \"b\"\n# {{ c }}";
    let values = json!({ "agones": {
        "controller": { "env": [{ "name": "MIN_PORT", "value": "7500" }], "annotations": { "build": 12 } },
        "ping": { "http": { "response": response } },
    } });
    let objects = Objects::parse(&template(&values, &[NO_CRDS]).await.unwrap());
    assert_eq!(variables(&objects, "agones-controller", "MIN_PORT"), ["7500"]);
    assert_eq!(variables(&objects, "agones-ping", "HTTP_RESPONSE"), [response]);
    let pod = &objects.get("Deployment", "agones-controller")["spec"]["template"];
    assert_eq!(pod["metadata"]["annotations"]["build"], "12");
}

#[tokio::test]
async fn a_webhook_certificate_of_the_users_own_is_used_under_agoness_names() {
    let paths = json!([{ "key": "tls.crt", "path": "server.crt" }, { "key": "tls.key", "path": "server.key" }]);
    let injected = json!({ "cert-manager.io/inject-ca-from": "agones-system/agones-cert" });
    let values = json!({ "agones": {
        "controller": { "disableSecret": true, "customCertSecretPath": paths },
        "extensions": { "allocationApiService": { "disableCaBundle": true, "annotations": injected } },
    } });
    let objects = Objects::parse(&template(&values, &[NO_CRDS]).await.unwrap());
    let keys = json!([{ "key": "tls.crt", "path": "tls.crt" }, { "key": "tls.key", "path": "tls.key" }]);
    for name in ["agones-controller", "agones-allocator"] {
        let mut volumes = items(&objects.get("Deployment", name)["spec"]["template"]["spec"]["volumes"]);
        assert!(volumes.any(|volume| volume["secret"] == json!({ "secretName": "agones-cert", "items": keys })));
    }
    assert_eq!(objects.get("APIService", "v1.allocation.agones.dev")["metadata"]["annotations"], injected);
    assert!(!variables(&objects, "lanista-certificates", "CERTIFICATE_PLAN")[0].contains("webhook"));
}

#[tokio::test]
async fn with_cert_manager_every_mounted_secret_has_a_certificate_and_peers_an_authority_of_their_own() {
    let objects = with("agones.certificates.provider=cert-manager").await.unwrap();
    assert!(objects.find("Deployment", "lanista-certificates").is_none());
    let volumes = items(&objects.get("Deployment", "agones-allocator")["spec"]["template"]["spec"]["volumes"]);
    for volume in volumes {
        let projected = &volume["projected"]["sources"][0]["secret"]["name"];
        let secret = text(volume.pointer("/secret/secretName").unwrap_or(projected));
        let certificate = &objects.get("Certificate", secret)["spec"];
        assert_eq!(certificate["secretName"], secret);
        objects.get("Issuer", text(&certificate["issuerRef"]["name"]));
    }
    let by_peer_authority = objects.0.iter().filter(|object| object["spec"]["issuerRef"]["name"] == "lanista-peer-ca");
    assert_eq!(Vec::from_iter(by_peer_authority), [objects.get("Certificate", "lanista-peer-tls")]);
}

#[tokio::test]
async fn client_rights_reach_the_allocators_unless_they_would_be_void() {
    let rights = "agones.allocator.clientRights.red.namespaces={a}";
    let objects = with(rights).await.unwrap();
    assert_eq!(variables(&objects, "agones-allocator", "CLIENT_RIGHTS"), ["/certs/client-rights/rights.yaml"]);
    let file = text(&objects.get("ConfigMap", "lanista-client-rights")["data"]["rights.yaml"]);
    assert_eq!(Objects::parse(file).0, [json!({"red": {"namespaces": ["a"]}})]);
    assert!(with(&format!("{rights},agones.allocator.disableMTLS=true")).await.is_err_and(|why| why.contains("void")));
    let file_name = with(r"agones.allocator.clientRights.red\.crt.namespaces={a}").await;
    assert!(file_name.is_err_and(|why| why.contains("without the ending")));
}

#[tokio::test]
async fn the_limit_on_lists_reaches_the_allocators_and_the_maker_of_sidecars() {
    let objects = with("gameservers.lists.maxItems=2000").await.unwrap();
    for deployment in ["agones-allocator", "agones-controller"] {
        assert_eq!(variables(&objects, deployment, "MAX_LIST_ITEMS"), ["2000"]);
    }
}

#[tokio::test]
async fn every_pod_listens_on_both_families() {
    let objects = with("agones.ping.install=true").await.unwrap();
    for deployment in ["agones-allocator", "agones-controller", "agones-ping", "lanista-certificates"] {
        assert_eq!(variables(&objects, deployment, "BIND"), ["::"], "{deployment}");
    }
}

#[tokio::test]
async fn the_sidecars_security_context_is_the_default_with_the_given_fields_over_it() {
    let context = async |settings: &str| -> Value {
        let objects = with(settings).await.unwrap();
        serde_json::from_str(&variables(&objects, "agones-controller", "SIDECAR_SECURITY_CONTEXT")[0]).unwrap()
    };
    let mut wanted = SidecarSettings::default().effective_security_context();
    assert_eq!(context("agones.ping.install=true").await, wanted);
    wanted["runAsUser"] = 7.into();
    assert_eq!(
        context("agones.controller.env[0].name=SIDECAR_RUN_AS_USER,agones.controller.env[0].value=7").await,
        wanted
    );
    wanted.as_object_mut().unwrap().remove("runAsUser");
    assert_eq!(context("agones.image.sdk.securityContext.runAsUser=null").await, wanted);
}

#[tokio::test]
async fn patch_keys_mark_a_pods_lists_and_not_a_game_servers() {
    let flags = ["--set=agones.crds.includeKubernetesPatchKeys=true", "--show-only=templates/crds.yaml"];
    let objects = Objects::parse(&template(&json!({}), &flags).await.unwrap());
    let fleet = &objects.get("CustomResourceDefinition", "fleets.agones.dev")["spec"]["versions"][0]["schema"];
    for (path, strategy, key) in [
        ("spec.template.spec.containers", json!("merge"), json!("name")),
        ("spec.template.spec.initContainers.ports", json!("merge"), json!("containerPort")),
        ("spec.template.spec.volumes", json!("merge,retainKeys"), json!("name")),
        ("metadata.finalizers", json!("merge"), Value::Null),
        ("spec.ports", Value::Null, Value::Null),
    ] {
        let field = ["spec", "template"].into_iter().chain(path.split('.'));
        let field =
            field.fold(&fleet["openAPIV3Schema"], |at, name| &at.get("items").unwrap_or(at)["properties"][name]);
        assert_eq!(field["type"], "array", "{path}");
        assert_eq!(
            (&field["x-kubernetes-patch-strategy"], &field["x-kubernetes-patch-merge-key"]),
            (&strategy, &key),
            "{path}"
        );
    }
}
