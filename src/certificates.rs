//! `lanista certificates`.

use std::net::IpAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Context;
use lanista_certificates::{Keeper, Plan};
use lanista_serve::{Listener, probes};

use crate::service::{self, Logging};

#[derive(clap::Args)]
#[command(after_help = "The cluster is that of KUBECONFIG, else of ~/.kube/config, else the Pod's own.")]
pub struct Args {
    /// The authorities and what each signs, as the chart writes them
    #[arg(long, env = "CERTIFICATE_PLAN", value_name = "JSON", hide_env_values = true)]
    plan: Plan,

    /// How long a server's certificate lasts. Authorities and client certificates last ten times as long
    #[arg(long, env = "CERTIFICATE_LIFETIME", value_name = "TIME", default_value = "8760h", value_parser = lifetime)]
    lifetime: Duration,

    /// The address to listen on; :: is every one, IPv4 and IPv6
    #[arg(long, env = "BIND", value_name = "ADDR", default_value = "::")]
    bind: IpAddr,

    /// The port of /live and /ready
    #[arg(long, env = "METRICS_PORT", value_name = "N", default_value_t = 8080)]
    metrics_port: u16,

    #[command(flatten)]
    logging: Logging,
}

fn lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    let allowed = Duration::from_secs(10)..=Duration::from_hours(100_000);
    lifetime.filter(|lifetime| allowed.contains(lifetime)).ok_or("must be a time from 10s to 100000h")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.logging.start();
    let stop = service::shutdown()?;
    let client = kube::Client::try_default().await.context("no cluster to talk to; set KUBECONFIG")?;
    let listener = Listener::bind((args.bind, args.metrics_port).into()).context("--metrics-port")?;
    let in_place = Arc::new(AtomicBool::new(false));
    let shown = in_place.clone();
    let routes = probes(prometheus::Registry::new(), move || shown.load(Relaxed));
    let keeping = Keeper::new(client, args.plan, args.lifetime).run(|now| in_place.store(now, Relaxed));
    tokio::join!(listener.serve(routes, stop.clone()), stop.run_until_cancelled(keeping));
    Ok(ExitCode::SUCCESS)
}
