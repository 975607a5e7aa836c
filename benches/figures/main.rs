//! Every figure in docs/performance.md. `scripts/bench [--small] [--runs N] [SECTION...]` runs them.

mod allocation;
mod canary;
mod controller;
mod faults;
mod report;
mod sessions;
mod sidecar;
mod store;
mod support;
mod sustained;
mod tls;
mod writes;

use std::process::ExitCode;

use clap::Parser;
use futures::future::LocalBoxFuture;

use crate::report::Report;

#[global_allocator]
static MEMORY: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Section = fn(&mut Report) -> LocalBoxFuture<'_, ()>;

#[rustfmt::skip]
const SECTIONS: &[(&str, Section)] = &[
    ("store", |report| Box::pin(store::run(report))),
    ("sustained", |report| Box::pin(sustained::run(report, sustained::FRESH))),
    ("recycled", |report| Box::pin(sustained::run(report, sustained::RECYCLED))),
    #[cfg(feature = "etcd")]
    ("recycled-ledger", |report| Box::pin(sustained::run(report, sustained::LEDGER))),
    ("allocation", |report| Box::pin(allocation::cluster::run(report))),
    ("shared", |report| Box::pin(allocation::cluster::shared(report))),
    ("writes", |report| Box::pin(writes::run(report))),
    ("replicas", |report| Box::pin(allocation::replicas::run(report, 10_000))),
    ("replicas-large", |report| Box::pin(allocation::replicas::run(report, 100_000))),
    #[cfg(feature = "etcd")]
    ("ledger", |report| Box::pin(allocation::ledger::run(report))),
    ("neighbours", |report| Box::pin(allocation::neighbours::run(report))),
    ("engine", |report| Box::pin(allocation::engine::run(report))),
    ("index", |report| Box::pin(allocation::index::run(report))),
    ("memory", |report| Box::pin(allocation::memory::run(report))),
    ("overload", |report| Box::pin(faults::overload(report))),
    ("faults", |report| Box::pin(faults::kill_one(report))),
    ("sidecar", |report| Box::pin(sidecar::run(report))),
    ("sidecars", |report| Box::pin(sidecar::crowd(report))),
    ("controller", |report| Box::pin(controller::run(report))),
    ("controller-large", |report| Box::pin(controller::run_large(report))),
    ("sessions", |report| Box::pin(sessions::run(report))),
    ("canary", |report| Box::pin(canary::run(report))),
    ("tls", |report| Box::pin(tls::run(report))),
];

/// Measures lanista against its targets. Exits 1 if one is missed.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Args {
    /// The sections to run [default: all]
    #[arg(value_parser = SECTIONS.iter().map(|(name, _)| *name).collect::<Vec<_>>())]
    sections: Vec<String>,

    /// Run once at a small size, to try a section out. Nothing is judged
    #[arg(long)]
    small: bool,

    /// How long the sections of sustained load measure for
    #[arg(long, default_value_t = 300)]
    seconds: u64,

    /// How often to run each section. The sections take turns, and the table gives each figure's median and range
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,

    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    let args = Args::parse();
    let mut report = Report::new(args.small, args.seconds);
    for (name, run) in (0..report.size(args.runs, 1)).flat_map(|_| SECTIONS) {
        if args.sections.is_empty() || args.sections.iter().any(|chosen| chosen == name) {
            report.begin(name);
            run(&mut report).await;
        }
    }
    println!("\n{report}");
    ExitCode::from(u8::from(report.has_misses()))
}
