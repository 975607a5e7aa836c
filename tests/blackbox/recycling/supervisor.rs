//! The supervisor with shell scripts for games, and a stand-in for the sidecar.

use axum::Router;
use axum::routing::{get, post};

use crate::support::*;

/// With no sidecar listening.
fn supervise(script: &str) -> Process {
    spawn(&mut supervisor(&[&format!("--http-port={}", free_port()), "--", "sh", "-c", script]))
}

async fn exit_code(process: &Process) -> Option<i32> {
    in_time("the supervisor to exit", process.wait()).await.code()
}

#[tokio::test]
async fn a_crash_ends_the_container_with_the_games_code_and_leaves_nothing_running() {
    for (ending, code) in [("exit 3", 3), ("kill -s SEGV $$", 139)] {
        let process = supervise(&format!("setsid sh -c 'sleep 600 & echo $!'; {ending}"));
        assert_eq!(exit_code(&process).await, Some(code));
        assert!(!is_running(process.stdout().lines().next().unwrap()));
    }
}

#[tokio::test]
async fn a_game_gets_the_signals_that_it_handles_and_outlives_the_others() {
    let process = supervise("trap 'echo got it; exit 7' USR1; echo up; while :; do sleep 0.05; done");
    wait_for_output(&process, "up").await;
    process.signal(Signal::SIGTERM);
    tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    process.signal(Signal::SIGUSR1);
    assert_eq!((exit_code(&process).await, process.stdout()), (Some(7), "up\ngot it\n".into()));
}

#[tokio::test]
async fn a_signal_is_passed_on_if_every_thread_blocks_it_and_not_if_only_one_does() {
    let block = "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])";
    for (in_main, code) in [(block, 5), ("", 7)] {
        let game = format!(
            "import os, signal, threading\n\
             signal.signal(signal.SIGUSR1, lambda *_: os._exit(7))\n\
             {in_main}\n\
             def work(): {block}; print('up', flush=True); signal.sigwait([signal.SIGTERM]); os._exit(5)\n\
             threading.Thread(target=work).start()\n\
             while True: signal.pause()"
        );
        let process = spawn(&mut supervisor(&[&format!("--http-port={}", free_port()), "--", "python3", "-c", &game]));
        wait_for_output(&process, "up").await;
        process.signal(Signal::SIGTERM);
        if in_main.is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
            process.signal(Signal::SIGUSR1);
        }
        assert_eq!(exit_code(&process).await, Some(code));
    }
}

#[tokio::test]
async fn a_game_that_is_told_to_stop_is_not_started_again() {
    let process = supervise("trap 'exit 0' TERM; echo up; while :; do sleep 0.05; done");
    wait_for_output(&process, "up").await;
    process.signal(Signal::SIGTERM);
    assert_eq!((exit_code(&process).await, process.stdout()), (Some(0), "up\n".into()));
}

#[tokio::test]
async fn a_game_that_stays_after_its_match_is_killed_when_its_grace_period_ends() {
    let sidecar = Router::new()
        .route("/supervisor/matches/{number}/end", get(async || "{}"))
        .route("/supervisor/matches/0/next", post(async || "1"))
        .route("/supervisor/matches/1/next", post(async || "null"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = format!("--http-port={}", listener.local_addr().unwrap().port());
    tokio::spawn(async { axum::serve(listener, sidecar).await });
    let games =
        run(&mut supervisor(&[&port, "--grace=1", "--", "sh", "-c", "echo $$; exec sleep 600"])).await.success();
    assert_eq!(games.lines().map(is_running).collect::<Vec<_>>(), [false, false]);
}

#[tokio::test]
async fn it_installs_itself_and_names_a_game_that_it_cannot_start() {
    let folder = Scratch::new().unwrap();
    let copy = folder.path().join("supervisor");
    run(supervisor(&["--install"]).arg(&copy)).await.success();
    let output = run(std::process::Command::new(copy).args(["--", "/no/such/game"])).await;
    assert!(output.code == Some(1) && output.stderr.contains(r#"cannot start "/no/such/game""#), "{output:?}");
}
