//! `lanista certificates`, as the chart runs it.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::site::{Site, curl};
use super::{CHART, SYSTEM};
use crate::support::{eventually, run};

const NO_CRDS: &str = "--set=agones.crds.install=false";
const WEBHOOK: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/agones-mutation-webhook";

impl Site {
    /// By OpenSSL's judgement.
    async fn vouches(&self, authority: &str, certificate: &str, flags: &[&str]) -> bool {
        let mut command = Command::new("openssl");
        command.args(["verify", "-x509_strict"]).args(flags).arg("-CAfile");
        command.args(
            [("ca.pem", authority), ("leaf.pem", certificate)].map(|(name, pem)| self.folder.write(name, pem).unwrap()),
        );
        run(&mut command).await.code == Some(0)
    }

    async fn trusted_for_webhooks(&self) -> String {
        let bundle = &self.get(WEBHOOK).await.unwrap()["webhooks"][0]["clientConfig"]["caBundle"];
        String::from_utf8(BASE64_STANDARD.decode(bundle.as_str().unwrap_or_default()).unwrap()).unwrap()
    }
}

#[tokio::test]
async fn certificates_follow_the_cluster_and_leave_alone_what_is_not_theirs() {
    let site = Site::new().await;
    let theirs = rcgen::generate_simple_self_signed(["matchmaker".into()]).unwrap();
    let (their_pem, their_file) = (theirs.cert.pem(), site.folder.write("theirs.crt", theirs.cert.pem()).unwrap());
    let their_pair = json!({ "tls.crt": their_pem, "tls.key": theirs.signing_key.serialize_pem() });
    for (namespace, name, data) in [
        ("default", "allocator-client.default", their_pair),
        (SYSTEM, "allocator-client-ca", json!({ "by-hand.crt": their_pem })),
    ] {
        let metadata = json!({ "namespace": namespace, "name": name });
        site.cluster
            .apply(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }))
            .await
            .unwrap();
    }
    let given = format!(r"--set-file=agones.allocator.clientCAs.given\.crt={}", their_file.display());
    site.helm(&["install", "agones", CHART, NO_CRDS, &given]).await;
    let keeper = site.replica("lanista-certificates").await;
    let clients = async || Vec::from_iter(site.secret(SYSTEM, "allocator-client-ca").await.into_keys());
    let leaf = async |name| site.secret(SYSTEM, name).await["tls.crt"].clone();
    assert_eq!(clients().await, ["by-hand.crt", "given.crt", "lanista-namespaces.crt"]);
    assert_eq!(site.secret("default", "allocator-client.default").await["tls.crt"], their_pem);

    // The load balancer's address joins the certificate, and a lost authority is replaced with all that it signed.
    let status = json!({ "status": { "loadBalancer": { "ingress": [{ "ip": "192.0.2.7" }] } } });
    let service = format!("/api/v1/namespaces/{SYSTEM}/services/agones-allocator/status");
    assert_eq!(site.cluster.request("PATCH", &service, &status).await.unwrap().0, 200);
    let lost = site.trusted_for_webhooks().await;
    site.kubectl(&["delete", "secret", "lanista-webhook-ca", "--namespace", SYSTEM]).await;
    let authority = site.secret(SYSTEM, "allocator-tls-ca").await["tls-ca.crt"].clone();
    let by_address = ["-purpose", "sslserver", "-verify_ip", "192.0.2.7"];
    eventually("the address", async || site.vouches(&authority, &leaf("allocator-tls").await, &by_address).await).await;
    eventually("a new authority for the webhooks", async || {
        let trusted = site.trusted_for_webhooks().await;
        let by_name = ["-verify_hostname", "agones-controller-service.agones-system.svc"];
        !trusted.contains(&lost) && site.vouches(&trusted, &leaf("lanista-webhook-tls").await, &by_name).await
    })
    .await;
    let peers = site.secret(SYSTEM, "lanista-peer-tls").await;
    assert!(site.vouches(&peers["ca.crt"], &peers["tls.crt"], &["-purpose", "sslclient"]).await);
    assert!(!site.vouches(&peers["ca.crt"], &leaf("allocator-tls").await, &[]).await);
    drop(keeper);

    // An upgrade withdraws the given authority, and takes the webhook's trust out of the keeper's hands.
    site.helm(&["upgrade", "agones", CHART, NO_CRDS, "--set=agones.controller.mutatingWebhook.disableCaBundle=true"])
        .await;
    let mut webhooks = site.get(WEBHOOK).await.unwrap()["webhooks"].take();
    webhooks[0]["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&their_pem).into();
    assert_eq!(site.cluster.request("PATCH", WEBHOOK, &json!({ "webhooks": webhooks })).await.unwrap().0, 200);
    site.kubectl(&["delete", "secret", "lanista-peer-tls", "--namespace", SYSTEM]).await;
    site.kubectl(&["set", "env", "deployment/lanista-certificates", "CERTIFICATE_LIFETIME=10s", "--namespace", SYSTEM])
        .await;
    let _keeper = site.replica("lanista-certificates").await;
    assert_eq!(clients().await, ["by-hand.crt", "lanista-namespaces.crt"]);
    assert_eq!(site.trusted_for_webhooks().await, their_pem);

    let short_lived = leaf("lanista-peer-tls").await;
    eventually("a renewal", async || leaf("lanista-peer-tls").await != short_lived).await;
    assert_eq!(site.secret(SYSTEM, "lanista-peer-tls").await["ca.crt"], peers["ca.crt"]);
    site.assert_no_account_was_refused();

    let account = "--as=system:serviceaccount:agones-system:lanista-certificates";
    let other = site.try_kubectl(&["create", "secret", "generic", "other", "--namespace", SYSTEM, account]).await;
    assert!(other.stderr.contains("forbidden"), "{other:?}");
}

#[tokio::test]
async fn a_namespaces_certificate_works_there_alone_and_so_does_its_copy_from_before_an_upgrade() {
    let site = Site::new().await;
    site.kubectl(&["create", "namespace", "other"]).await;
    site.helm(&["install", "agones", CHART, "--set=gameservers.namespaces={default,other}"]).await;
    let deployment = site.get(&format!("/apis/apps/v1/namespaces/{SYSTEM}/deployments/lanista-certificates")).await;
    let mut earlier = deployment.unwrap()["spec"]["template"].take();
    let variables = earlier["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    let plan = &mut variables.iter_mut().find(|variable| variable["name"] == "CERTIFICATE_PLAN").unwrap()["value"];
    // The plan of a chart whose client certificates name no namespace.
    let leaf = json!({"namespace": "default", "secret": "allocator-client.default", "usage": "client"});
    let bundle = json!({"secret": "allocator-client-ca", "key": "lanista-client-ca.crt"});
    let clients = json!({"secret": "lanista-client-ca", "bundle": bundle, "certificates": [leaf]});
    *plan = json!({"namespace": SYSTEM, "release": "agones", "authorities": [clients]}).to_string().into();
    drop(site.start(SYSTEM, &earlier, "/spec/containers/0").await.probed().await);
    let copy = site.secret("default", "allocator-client.default").await;

    let _keeper = site.replica("lanista-certificates").await;
    let allocator = site.replica("agones-allocator").await;
    let authority = site.secret(SYSTEM, "allocator-tls-ca").await;
    let renewed = site.secret("default", "allocator-client.default").await;
    let others = site.secret("other", "allocator-client.default").await;
    assert_ne!(copy, renewed);
    for (pair, home) in [(&copy, "default"), (&renewed, "default"), (&others, "other")] {
        for namespace in ["default", "other"] {
            let mut command = curl("https://agones-allocator.agones-system.svc/gameserverallocation");
            for (flag, pem) in
                [("cert", &pair["tls.crt"]), ("key", &pair["tls.key"]), ("cacert", &authority["tls-ca.crt"])]
            {
                command.arg(format!("--{flag}")).arg(site.folder.write(flag, pem).unwrap());
            }
            command.args(["--connect-to", &format!("::{}:8443", allocator.address), "--write-out", "%{http_code}"]);
            command.args(["--data", &json!({"namespace": namespace}).to_string()]);
            let answer = eventually("an answer", async || {
                Some(run(&mut command).await.stdout).filter(|text| !text.ends_with("503"))
            })
            .await;
            assert!(answer.ends_with(if namespace == home { "429" } else { "403" }), "{home} in {namespace}: {answer}");
        }
    }
    site.kubectl(&["delete", "secret", "lanista-client-ca", "--namespace", SYSTEM]).await;
    eventually("the copy to go with its authority", async || {
        site.secret(SYSTEM, "allocator-client-ca").await.into_keys().eq(["lanista-namespaces.crt"])
    })
    .await;
    site.assert_no_account_was_refused();
}
