//! `lanista ping`.

use std::net::{IpAddr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use lanista_serve::{Limits, Listener, ping, socket};

use crate::service::{self, Logging};

#[derive(clap::Args)]
pub struct Args {
    /// The address to listen on; :: is every one, IPv4 and IPv6
    #[arg(long, env = "BIND", value_name = "ADDR", default_value = "::")]
    bind: IpAddr,

    /// The port, for both HTTP and UDP
    #[arg(long, env = "PING_PORT", value_name = "N", default_value_t = 8080)]
    port: u16,

    /// The body of each HTTP answer, which can name the cluster
    #[arg(long, env = "HTTP_RESPONSE", value_name = "TEXT", default_value = "ok")]
    http_response: String,

    /// HTTP requests a second on each connection
    #[arg(long, env = "HTTP_RATE_LIMIT", value_name = "N", default_value_t = 1000.0, value_parser = service::rate)]
    http_rate_limit: f64,

    /// UDP packets a second for each sender's address and port; 0 answers none
    #[arg(long, env = "UDP_RATE_LIMIT", value_name = "N", default_value_t = 20.0, value_parser = service::rate)]
    udp_rate_limit: f64,

    /// Agones's; it has no effect
    #[arg(long, hide = true)]
    feature_gates: Option<String>,

    #[command(flatten)]
    logging: Logging,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.logging.start();
    let stop = service::shutdown()?;
    let mut limits = Limits::default();
    // Anyone on the internet can reach this port.
    (limits.connections, limits.held_bytes) = (4096, 16 << 20);
    (limits.first_request, limits.idle) = (Duration::from_secs(10), Duration::from_secs(75));
    let http = Listener::bind(SocketAddr::new(args.bind, args.port))?.limits(limits);
    let address = http.address();
    let udp = socket::udp(address).with_context(|| format!("cannot listen on {address} for UDP"))?;
    tracing::info!(%address, "answering HTTP and UDP");
    tokio::select! {
        biased;
        () = http.serve(ping::routes(args.http_response, args.http_rate_limit), stop) => {}
        () = ping::echo(udp, args.udp_rate_limit) => {}
    }
    Ok(ExitCode::SUCCESS)
}
