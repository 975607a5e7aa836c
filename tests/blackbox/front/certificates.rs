//! Who is let in under mutual TLS, and what happens when the files change.

use std::fs;
use std::path::Path;
use std::process::Command;

use futures::future::join_all;
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair, date_time_ymd};

use super::fixture::{Caller, Install, ONE_PORT};
use super::matrix::BRIEF;
use super::pki::{Authority, Pair};
use crate::support::{self, eventually};

fn expire(params: &mut CertificateParams) {
    params.not_after = date_time_ymd(2020, 1, 1);
}

/// A pair that signs itself, and that the allocator is told to trust.
fn self_signed(install: &Install, name: &str, adjust: impl FnOnce(&mut CertificateParams)) -> Pair {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    adjust(&mut params);
    let pair = Pair::in_folder(&install.pki.folder.join(name));
    fs::write(&pair.crt, params.self_signed(&key).unwrap().pem()).unwrap();
    fs::write(&pair.key, key.serialize_pem()).unwrap();
    fs::copy(&pair.crt, install.pki.folder.join(format!("client-ca/{name}.pem"))).unwrap();
    pair
}

async fn openssl(folder: &Path, arguments: &str) {
    support::run(Command::new("openssl").current_dir(folder).args(arguments.split_whitespace())).await.success();
}

/// A request that allocates nothing, so that it can be repeated. `Err` if it got no answer.
async fn knock(caller: &Caller, port: u16) -> Result<(), String> {
    match caller.curl(port, "/shards", &[]).await {
        (200, _) => Ok(()),
        (_, complaint) => Err(complaint),
    }
}

#[tokio::test]
async fn a_caller_without_a_good_certificate_is_refused_and_allocates_nothing() {
    let install = Install::shared(1).await;
    let (pki, folder) = (&install.pki, &install.pki.folder);
    let only_for_servers =
        |params: &mut CertificateParams| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let strangers = [
        None,
        // Its authority has the trusted one's name, and another key.
        Some(Authority::new(&folder.join("stranger/clients.crt")).issue(&folder.join("stranger"), |_| {})),
        Some(pki.clients.issue(&folder.join("expired"), expire)),
        Some(pki.clients.issue(&folder.join("early"), |params| params.not_before = date_time_ymd(3000, 1, 1))),
        Some(pki.clients.issue(&folder.join("server"), only_for_servers)),
        Some(self_signed(&install, "expired-self-signed", expire)),
        Some(self_signed(&install, "self-signed-server", only_for_servers)),
        Some(Pair::in_folder(&folder.join("peer"))),
    ];
    let replica = install.start(ONE_PORT).await;
    let callers = strangers.iter().map(|identity| install.caller(identity.as_ref())).chain([Caller::default()]);
    let request = install.request();
    join_all(callers.map(async |caller| {
        let complaint = caller.rest(replica.port, &request, &[]).await.unwrap_err();
        assert!(complaint.starts_with("0 "), "{complaint}");
        caller.grpc(replica.port, &request, BRIEF).await.unwrap_err();
    }))
    .await;
    assert!(install.allocated().await.is_empty());
    support::wait_for_output(&replica.process, "refused a TLS handshake").await;
    install.caller(Some(&pki.client)).rest(replica.port, &request, &[]).await.unwrap();
}

#[tokio::test]
async fn the_certificates_that_agoness_users_have_are_accepted() {
    let install = Install::shared(0).await;
    let folder = &install.pki.folder;
    let from_the_chart = self_signed(&install, "chart", |params| {
        params.distinguished_name = rcgen::DistinguishedName::new();
        params.is_ca = IsCa::ExplicitNoCa;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    });
    // OpenSSL marks this one as an authority, which rustls alone would not take from a client.
    openssl(folder, "req -x509 -nodes -newkey rsa:2048 -subj /CN=docs -keyout docs.key -out client-ca/docs.crt").await;
    let from_the_docs = Pair { crt: folder.join("client-ca/docs.crt"), key: folder.join("docs.key") };
    let replica = install.start(ONE_PORT).await;
    for pair in [from_the_chart, from_the_docs] {
        for version in [&["--tls-max", "1.2"][..], &["--tlsv1.3"]] {
            let (status, complaint) = install.caller(Some(&pair)).curl(replica.port, "/shards", version).await;
            assert_eq!(status, 200, "{:?} {version:?}: {complaint}", pair.crt);
        }
    }
}

#[tokio::test]
async fn a_version_one_certificate_is_accepted_from_a_trusted_authority_alone() {
    let install = Install::shared(0).await;
    let folder = &install.pki.folder;
    let make = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    openssl(folder, &format!("req -new {make} -subj /CN=old -keyout old.key -out old.csr")).await;
    // Before 3.2 OpenSSL makes version 1 unless given extensions, and since then only `req` can be asked to.
    let help = support::run(Command::new("openssl").args(["req", "-help"])).await;
    let sign = if (help.stdout + &help.stderr).contains("-x509v1") { "req -x509v1" } else { "x509 -req" };
    for (name, authority) in [("good", "client-ca/good.crt"), ("bad", "bad-ca.crt")] {
        openssl(folder, &format!("req -x509 {make} -subj /CN=authority -keyout {name}.key -out {authority}")).await;
        openssl(folder, &format!("{sign} -in old.csr -CA {authority} -CAkey {name}.key -set_serial 1 -out {name}.crt"))
            .await;
    }
    let replica = install.start(ONE_PORT).await;
    for (name, expected) in [("good.crt", 200), ("bad.crt", 0)] {
        let caller = install.caller(Some(&Pair { crt: folder.join(name), key: folder.join("old.key") }));
        for version in [&["--tls-max", "1.2"][..], &["--tlsv1.3"]] {
            let (status, complaint) = caller.curl(replica.port, "/shards", version).await;
            assert_eq!(status, expected, "{name} {version:?}: {complaint}");
        }
    }
}

#[tokio::test]
async fn a_new_server_pair_is_picked_up_and_a_bad_one_keeps_the_last_good() {
    let install = Install::shared(0).await;
    let folder = &install.pki.folder;
    let replica = install.start(ONE_PORT).await;
    let old = install.caller(Some(&install.pki.client));
    let new = Caller { server_ca: Some(folder.join("new-ca.crt")), ..old.clone() };
    let next = Authority::new(&folder.join("new-ca.crt")).issue(&folder.join("next"), |_| {});
    let served = Pair::in_folder(&folder.join("tls"));

    let stays = async |fault: &str| {
        eventually(fault, async || {
            knock(&old, replica.port).await.unwrap();
            replica.process.stderr().contains(fault)
        })
        .await;
    };
    fs::write(&served.crt, "not a certificate").unwrap();
    stays("holds no PEM certificate").await;
    // As an editor on Windows would save it.
    let text = fs::read_to_string(&next.crt).unwrap();
    fs::write(&served.crt, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
    stays("is not the certificate's key").await;

    fs::copy(&next.key, &served.key).unwrap();
    eventually("the new pair", async || knock(&new, replica.port).await).await;
    knock(&old, replica.port).await.unwrap_err();
}

#[tokio::test]
async fn client_authorities_come_and_go_and_a_bad_file_keeps_its_last_good_ones() {
    let install = Install::shared(0).await;
    let folder = &install.pki.folder;
    let replica = install.start(ONE_PORT).await;
    let old = install.caller(Some(&install.pki.client));
    let mut connected = install.client(replica.port);
    connected.explain(install.request()).await.unwrap();

    fs::write(folder.join("client-ca/clients.crt"), "-----BEGIN CERTIFICATE-----\nAAAA").unwrap();
    let new = Authority::new(&folder.join("client-ca/new.crt")).issue(&folder.join("new"), |_| {});
    let new = install.caller(Some(&new));
    eventually("the new authority", async || knock(&new, replica.port).await).await;
    knock(&old, replica.port).await.unwrap();

    fs::remove_file(folder.join("client-ca/clients.crt")).unwrap();
    eventually("the old authority to go", async || knock(&old, replica.port).await.is_err()).await;
    eventually("its open connection to close", async || connected.explain(install.request()).await.is_err()).await;
    knock(&new, replica.port).await.unwrap();
}

#[tokio::test]
async fn an_authority_whose_file_is_emptied_vouches_for_nobody_even_beside_a_file_that_cannot_be_read() {
    let install = Install::shared(0).await;
    let folder = install.pki.folder.join("client-ca");
    let replica = install.start(ONE_PORT).await;
    let (client, authority) = (install.caller(Some(&install.pki.client)), folder.join("clients.crt"));
    let pem = fs::read_to_string(&authority).unwrap();
    fs::write(folder.join("huge.crt"), vec![b'#'; 5 << 20]).unwrap();
    for emptied in [String::new(), pem.lines().map(|line| format!("# {line}\n")).collect()] {
        fs::write(&authority, &pem).unwrap();
        eventually("its client to be let in", async || knock(&client, replica.port).await).await;
        fs::write(&authority, emptied).unwrap();
        eventually("its client to be refused", async || knock(&client, replica.port).await.is_err()).await;
    }
}

#[tokio::test]
async fn peers_forward_under_mutual_tls_and_their_port_admits_no_client() {
    let install = Install::shared(40).await;
    let replicas = join_all([ONE_PORT; 2].map(|flags| install.start(flags))).await;
    let caller = install.caller(Some(&install.pki.client));
    eventually("two serving shards", async || {
        caller.curl(replicas[0].port, "/shards", &[]).await.1.matches(r#""serving":true"#).count() == 2
    })
    .await;
    // The servers are on one node, which is either replica's to fill, so both are asked.
    let mut forwarded = 0.0;
    for replica in &replicas {
        for _ in 0..20 {
            install.client(replica.port).allocate(install.request()).await.unwrap();
        }
        forwarded += support::metric(replica.metrics_port, "lanista_allocator_forwards_total", &["granted"]).await;
    }
    assert!(forwarded > 0.0);

    let peer = Pair::in_folder(&install.pki.folder.join("peer"));
    for (identity, admitted) in [(Some(&peer), true), (Some(&install.pki.client), false), (None, false)] {
        let (status, complaint) = install.caller(identity).curl(replicas[0].peer_port, "/", &["--insecure"]).await;
        assert_eq!(status != 0, admitted, "{complaint}");
    }
    assert_eq!(Caller::default().curl(replicas[0].peer_port, "/", &["--http2-prior-knowledge"]).await.0, 0);
}
