//! Coming from the release before this one, whose programs `scripts/previous-release` builds.

mod stored;

use std::path::PathBuf;

use lanista_chaos::real::{Release, Settings, Upgrade};

fn previous(program: &str) -> PathBuf {
    let (name, folders) = (format!("previous-{program}"), std::env::var_os("PATH").unwrap());
    let found = std::env::split_paths(&folders).map(|folder| folder.join(&name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH (scripts/test gets what tests need)"))
}

async fn upgrade(ledger: bool) {
    let from = Release { lanista: previous("lanista"), sidecar: previous("lanista-sidecar") };
    let to = Release {
        lanista: env!("CARGO_BIN_EXE_lanista").into(),
        sidecar: env!("CARGO_BIN_EXE_lanista-sidecar").into(),
    };
    let mut settings = Settings::default();
    (settings.servers, settings.clients, settings.rate) = (10, 3, 2.0);
    let mut upgrade = Upgrade::new(from, to, settings);
    upgrade.ledger = ledger;
    let report = upgrade.run().await.unwrap();
    println!("{report}");
    assert!(report.passed(), "{}", report.timeline().join("\n"));

    let figure = |name: &str| crate::chaos::figure(&report.to_string(), name);
    assert!(figure("Matches that kept an old sidecar") >= 2);
    for pool in ["matches", "rooms"] {
        for period in ["before", "during", "after"] {
            assert!(figure(&format!("Keys of {pool} from {period} it, replayed")) >= 1);
        }
    }
}

#[tokio::test]
async fn a_rolling_upgrade_loses_no_key_and_no_match() {
    upgrade(false).await;
}

#[cfg(feature = "etcd")]
#[tokio::test]
async fn a_rolling_upgrade_with_a_ledger_loses_no_key_and_no_match() {
    upgrade(true).await;
}
