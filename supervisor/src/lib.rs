//! The first process of a recycled server's game container. The kubelet backs off between restarts, so this starts the
//! game again. It runs in the user's image, and is therefore small and linked statically.

#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod sidecar;
#[cfg(target_os = "linux")]
mod supervisor;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

/// Runs a game, and starts it again each time that its server is recycled. The controller puts this in the Pod.
#[derive(Parser)]
#[command(name = "lanista-supervisor", version)]
struct Args {
    /// Copy this program to a path, and exit
    #[arg(long, exclusive = true)]
    install: Option<PathBuf>,
    /// Seconds that a game has to exit after its Shutdown
    #[arg(long, default_value_t = 30)]
    grace: u32,
    /// The sidecar's HTTP port
    #[arg(long, env = "AGONES_SDK_HTTP_PORT", default_value_t = 9358)]
    http_port: u16,
    /// The game, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub fn main() -> ExitCode {
    run(&Args::parse()).map(ExitCode::from).unwrap_or_else(|error| {
        eprintln!("lanista-supervisor: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(args: &Args) -> anyhow::Result<u8> {
    if let Some(path) = &args.install {
        std::fs::copy(std::env::current_exe()?, path).with_context(|| format!("cannot write {path:?}"))?;
        return Ok(0);
    }
    #[cfg(target_os = "linux")]
    return supervisor::run(&args.command, args.grace, sidecar::Sidecar { port: args.http_port });
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("games are supervised only on Linux")
}
