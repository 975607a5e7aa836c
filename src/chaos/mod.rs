//! `lanista chaos`: load and faults, with every promise checked.

mod real;
mod simulate;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use tokio::task::spawn_blocking;

#[derive(clap::Args)]
#[command(after_help = "Exits with 0 if every promise held, with 1 if not or on an error, and with 2 on wrong usage.")]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// Where to write the report
    #[arg(long, global = true, env = "CHAOS_REPORT", value_name = "FILE", default_value = "lanista-chaos.html")]
    report: PathBuf,

    /// Print every fault, answer and stored state, in order of time
    #[arg(long, global = true, env = "CHAOS_TIMELINE")]
    timeline: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run the production logic under faults on simulated time, network and store
    Simulate(simulate::Simulate),
    /// Simulate many servers and replicas, and count write conflicts and the slots that a join moves
    Scale(simulate::Scale),
    /// Kill, freeze and cut off real processes on a local API server; or delete lanista's Pods in your cluster
    Run(Box<real::Run>),
    /// Allocate and replace servers for many rounds on a local API server, and watch for growth
    Soak(real::Soak),
}

pub async fn run(Args { command, report: path, timeline }: Args) -> anyhow::Result<ExitCode> {
    // Found out now, and not after a run of an hour. An earlier report stays until there is a new one.
    let (unwritable, existed) = (|| format!("cannot write the report to {}", path.display()), path.exists());
    File::options().create(true).append(true).open(&path).with_context(unwritable)?;
    if !existed {
        // Another run in this folder may have been first.
        _ = fs::remove_file(&path);
    }
    let report = match command {
        Command::Simulate(simulate) => spawn_blocking(move || simulate.run()).await??,
        Command::Scale(scale) => spawn_blocking(move || scale.run()).await??,
        Command::Run(run) => run.run().await?,
        Command::Soak(soak) => soak.run().await?,
    };
    let written = fs::write(&path, report.html());
    let mut lines = if timeline { report.timeline() } else { Vec::new() };
    lines.push(format!("{report}Report: {}", path.display()));
    // A reader such as `head` may leave early.
    _ = writeln!(std::io::stdout(), "{}", lines.join("\n"));
    written.with_context(unwritable)?;
    Ok(if report.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
