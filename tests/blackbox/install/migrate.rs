//! `deploy/migrate`, with a script in place of Helm.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use super::project;
use crate::support::{self, Scratch, run};

const HELM: &str = "#!/bin/sh\ncase \"$*\" in *--dry-run*) ;; *) eval \"$UPGRADE\" ;; esac\n";

#[tokio::test]
async fn an_interrupted_migration_leaves_no_right_to_secrets_and_the_next_run_leaves_nothing() {
    let cluster = support::private_cluster(|options| options.without_crds = true).await;
    for name in ["agones-allocator", "agones-controller"] {
        let labels = json!({"app": name});
        let pod = json!({"serviceAccountName": name, "containers": [{"name": "a", "image": "a"}]});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let metadata = json!({"namespace": "default", "name": name});
        cluster
            .apply(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}))
            .await
            .unwrap();
    }
    let folder = Scratch::new().unwrap();
    std::fs::set_permissions(folder.write("helm", HELM).unwrap(), PermissionsExt::from_mode(0o755)).unwrap();
    let migrate = async |upgrade: &str| {
        let mut command = Command::new(project("deploy/migrate"));
        command.args(["to-lanista", "default", "agones", "chart"]).env("UPGRADE", upgrade);
        command.env("PATH", format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap()));
        run(command.env("KUBECONFIG", cluster.kubeconfig()).env("KUBECACHEDIR", folder.path()).env("NO_PROXY", "*"))
            .await
    };
    let handover = async |kind: &str| {
        let path = format!("/apis/rbac.authorization.k8s.io/v1/{kind}/lanista-handover");
        cluster.request("GET", &path, &Value::Null).await.unwrap()
    };

    let interrupted = migrate("kill -TERM $PPID").await;
    let rules = handover("clusterroles").await.1["rules"].to_string();
    assert!(rules.contains("update") && !rules.contains("secrets"), "{rules} {interrupted:?}");
    assert!(interrupted.code == Some(1) && interrupted.stderr.contains("Run this again"), "{interrupted:?}");

    // With no Deployment there is no rollout to wait for.
    migrate("kubectl delete deployment --all --namespace default").await.success();
    assert_eq!([handover("clusterroles").await.0, handover("clusterrolebindings").await.0], [404, 404]);
}
