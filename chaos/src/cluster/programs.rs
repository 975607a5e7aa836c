//! The command lines of the control plane. Each runs in the cluster's folder, and listens on loopback alone.

use std::path::Path;
use std::process::Command;

fn program(folder: &Path, name: &str, flags: &[&str]) -> Command {
    let mut command = Command::new(name);
    command.current_dir(folder).args(flags).env("NO_PROXY", "*");
    command
}

pub(super) fn api_server(folder: &Path, etcd_url: &str, port: u16) -> Command {
    program(
        folder,
        "kube-apiserver",
        &[
            &format!("--etcd-servers={etcd_url}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            // On loopback, so that nothing is ever sent to a Service's address outside this machine.
            "--service-cluster-ip-range=127.96.0.0/16",
            "--tls-cert-file=apiserver.crt",
            "--tls-private-key-file=apiserver.key",
            "--client-ca-file=ca.crt",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-accounts.pub",
            "--service-account-signing-key-file=service-accounts.key",
            "--requestheader-client-ca-file=front-proxy-ca.crt",
            "--requestheader-allowed-names=front-proxy-client",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            "--proxy-client-cert-file=front-proxy-client.crt",
            "--proxy-client-key-file=front-proxy-client.key",
            // Both wait for controllers that do not run here.
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ],
    )
}

pub(super) fn controller_manager(folder: &Path) -> Command {
    program(
        folder,
        "kube-controller-manager",
        &[
            "--kubeconfig=admin.kubeconfig",
            "--controllers=garbagecollector,resourcequota,namespace",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
        ],
    )
}
