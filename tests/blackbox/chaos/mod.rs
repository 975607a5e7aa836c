//! `lanista chaos`, as a user runs it.

mod pods;

use crate::support::*;

/// Returns what it printed and its report, once it has said that every promise held.
async fn chaos(arguments: &str) -> (String, String) {
    let folder = Scratch::new().unwrap();
    let process = spawn(lanista(&["chaos"]).args(arguments.split(' ')).current_dir(folder.path()));
    // It has time limits of its own, and runs for longer than one wait may.
    let (status, output) = (process.wait().await, process.stdout());
    assert!(status.success() && output.contains("Every promise held"), "{output}{}", process.stderr());
    (output, std::fs::read_to_string(folder.path().join("lanista-chaos.html")).unwrap())
}

pub fn figure(output: &str, name: &str) -> usize {
    output.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": ")?.parse().ok()).expect(name)
}

#[tokio::test]
async fn a_seed_gives_the_same_timeline_and_report_in_another_process() {
    let (first, again) = tokio::join!(chaos("simulate --seed 7 --timeline"), chaos("simulate --seed 7 --timeline"));
    assert!(first == again);
    let (timeline, page) = first;
    assert!(timeline.contains(" FAULT ") && timeline.contains(" Allocated "), "{timeline}");
    assert_eq!(page.matches("<g class=fault>").count(), 2 * figure(&timeline, "Faults"));
}

#[tokio::test]
async fn a_report_that_cannot_be_written_is_refused_before_the_run() {
    let output = run(&mut lanista(&["chaos", "soak", "--report=/nonexistent/report.html"])).await;
    assert!(output.stderr.starts_with("error: cannot write the report to /nonexistent/report.html"), "{output:?}");
    assert_eq!(output.code, Some(1));
}

#[tokio::test]
async fn the_promises_hold_while_real_processes_are_killed_frozen_and_cut_off() {
    let kinds = "kill-allocator,kill-controller,freeze-allocator,cut-store,restart-api-server,roll-out";
    let (output, _) =
        chaos(&format!("run --seed 1 --servers 16 --rate 6 --pause 500ms --faults 6 --only {kinds}")).await;
    assert!(figure(&output, "Faults") == 6 && figure(&output, "Allocated") >= 16, "{output}");
    assert!(figure(&output, "Leaders' terms") >= 2, "{output}");
}

#[cfg(feature = "etcd")]
#[tokio::test]
async fn the_promises_hold_with_a_ledger_whose_etcd_and_replicas_are_killed() {
    let kinds = "restart-ledger,kill-all-allocators,freeze-allocator,roll-out,scale";
    let (output, _) =
        chaos(&format!("run --ledger --seed 1 --servers 24 --rate 10 --pause 1s --faults 5 --only {kinds}")).await;
    assert!(figure(&output, "Faults") == 5 && figure(&output, "Allocated") >= 16, "{output}");
}

#[tokio::test]
async fn a_rolling_restart_of_every_replica_fails_no_request() {
    let (output, _) =
        chaos("run --servers 16 --rate 6 --pause 500ms --faults 1 --only rolling-restart --sidecars").await;
    assert!(figure(&output, "Failed") == 0 && figure(&output, "Allocated") >= 16, "{output}");
}

#[tokio::test]
async fn a_soak_replaces_every_server_and_charts_what_could_grow() {
    let (output, page) = chaos("soak --rounds 2 --clients 4 --requests 3 --servers 6").await;
    // One more request than the rounds make shows, at the end, that service goes on.
    assert!(figure(&output, "Allocated") == 25 && figure(&output, "Servers seen") >= 30, "{output}");
    for title in ["Resident memory, in MB", "Tasks", "Open descriptors", "Metric series"] {
        let chart = page.split("<h2>").find(|part| part.starts_with(title)).expect(title);
        assert_eq!(chart.matches("' d='M").count(), 5, "{title} has a line for each replica");
    }
}
