//! `lanista controller`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::ArgAction;
use clap::builder::BoolishValueParser;
use lanista_controller::admission;
use lanista_controller::reconcile::{Controller, Limits, PortRanges, Settings, SidecarMode, SidecarSettings, Surge};
use lanista_serve::{Identity, Listener, ServerTls, probes};
use lanista_shard::election::{self, Election};
use tokio_util::sync::CancellationToken;

use crate::service::{self, Port};
use crate::time::duration;

/// Flags of Agones's controller that mean nothing here.
#[rustfmt::skip]
const IGNORED: [&str; 7] = [
    "leader-election", "stackdriver-exporter", "stackdriver-labels", "gcp-project-id",
    "log-dir", "log-size-limit-mb", "allocation-batch-wait-time",
];

#[derive(clap::Args)]
#[command(args = IGNORED.map(|name| clap::Arg::new(name).long(name).num_args(0..=1).hide(true)))]
pub struct Args {
    #[command(flatten)]
    service: service::Args,

    /// auto or generic. GKE Autopilot's port assignment is not supported
    #[arg(long, env = "CLOUD_PRODUCT", default_value = "auto", value_parser = ["auto", "generic"], hide = true)]
    cloud_product: String,

    #[command(flatten, next_help_heading = "Webhooks")]
    webhooks: Webhooks,

    #[command(flatten, next_help_heading = "Host ports")]
    ports: Ports,

    #[command(flatten, next_help_heading = "Sidecar")]
    sidecar: Sidecar,

    #[command(flatten, next_help_heading = "Limits")]
    batches: Batches,
}

#[derive(clap::Args)]
struct Webhooks {
    /// The webhooks' certificate, read again when it changes. Without one, no webhooks are served
    #[arg(long, env = "CERT_FILE", value_name = "FILE", requires = "key_file")]
    cert_file: Option<PathBuf>,

    /// Its private key
    #[arg(long, env = "KEY_FILE", value_name = "FILE", requires = "cert_file")]
    key_file: Option<PathBuf>,

    /// The port of /mutate and /validate
    #[arg(long, env = "WEBHOOK_PORT", value_name = "N", default_value = "8081", allow_negative_numbers = true)]
    webhook_port: Port,

    /// How long the webhooks go on answering after SIGTERM, while the Service stops sending requests here
    #[arg(long, env = "READINESS_SHUTDOWN_DURATION", value_name = "TIME", default_value = "0s", value_parser = duration)]
    readiness_shutdown_duration: Duration,
}

#[derive(clap::Args)]
struct Ports {
    /// The first port of the range named "default"
    #[arg(long, env = "MIN_PORT", value_name = "N", default_value_t = 7000)]
    min_port: u16,

    /// Its last port
    #[arg(long, env = "MAX_PORT", value_name = "N", default_value_t = 8000)]
    max_port: u16,

    /// More ranges, as {"name": [first, last]}
    #[arg(long, env = "ADDITIONAL_PORT_RANGES", value_name = "JSON", default_value = "{}", value_parser = ranges)]
    additional_port_ranges: Ranges,
}

type Ranges = BTreeMap<String, (u16, u16)>;

#[derive(clap::Args)]
struct Sidecar {
    /// The image of the SDK server that each Pod gets
    #[arg(long, env = "SIDECAR_IMAGE", value_name = "IMAGE", default_value_t = SidecarSettings::default().image)]
    sidecar_image: String,

    /// Pull that image for every Pod
    #[arg(long, env = "ALWAYS_PULL_SIDECAR", value_name = "BOOL", default_value = "false", action = ArgAction::Set)]
    #[arg(num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    always_pull_sidecar: bool,

    /// Its CPU request; 0 for none
    #[arg(long, env = "SIDECAR_CPU_REQUEST", value_name = "QUANTITY", default_value = "0")]
    sidecar_cpu_request: String,

    /// Its CPU limit; 0 for none
    #[arg(long, env = "SIDECAR_CPU_LIMIT", value_name = "QUANTITY", default_value = "0")]
    sidecar_cpu_limit: String,

    /// Its memory request; 0 for none
    #[arg(long, env = "SIDECAR_MEMORY_REQUEST", value_name = "QUANTITY", default_value = "0")]
    sidecar_memory_request: String,

    /// Its memory limit; 0 for none
    #[arg(long, env = "SIDECAR_MEMORY_LIMIT", value_name = "QUANTITY", default_value = "0")]
    sidecar_memory_limit: String,

    /// The user that it runs as
    #[arg(long, env = "SIDECAR_RUN_AS_USER", value_name = "UID", default_value_t = SidecarSettings::default().run_as_user)]
    sidecar_run_as_user: u32,

    /// Its whole securityContext, in place of one that passes the restricted level with that user
    #[arg(long, env = "SIDECAR_SECURITY_CONTEXT", value_name = "JSON", default_value = "", hide_default_value = true)]
    sidecar_security_context: String,

    /// Passed to it as REQUESTS_RATE_LIMIT
    #[arg(long, env = "SIDECAR_REQUESTS_RATE_LIMIT", value_name = "TIME", default_value = "500ms")]
    #[arg(value_parser = |text: &str| duration(text).map(|_| text.to_owned()))]
    sidecar_requests_rate_limit: String,

    /// The largest capacity that a game may give a list: that of the CRDs (Helm: gameservers.lists.maxItems)
    #[arg(long, env = "MAX_LIST_ITEMS", value_name = "N", default_value_t = SidecarSettings::default().max_list_items)]
    max_list_items: u32,

    /// The service account of a Pod whose template names none
    #[arg(long, env = "SDK_SERVICE_ACCOUNT", value_name = "NAME", default_value_t = SidecarSettings::default().service_account)]
    sdk_service_account: String,
}

#[derive(clap::Args)]
struct Batches {
    /// How many servers are worked on at a time, and how many sets, and how many fleets
    #[arg(long, env = "NUM_WORKERS", value_name = "N", default_value_t = Limits::default().workers)]
    num_workers: usize,

    /// How many servers a set creates at a time
    #[arg(long, env = "MAX_CREATION_PARALLELISM", value_name = "N", default_value_t = Limits::default().creation_parallelism)]
    max_creation_parallelism: usize,

    /// How many servers a set creates before it counts again
    #[arg(long, env = "MAX_GAME_SERVER_CREATIONS_PER_BATCH", value_name = "N")]
    #[arg(default_value_t = Limits::default().creations_per_batch)]
    max_game_server_creations_per_batch: usize,

    /// How many servers a set removes at a time
    #[arg(long, env = "MAX_DELETION_PARALLELISM", value_name = "N", default_value_t = Limits::default().deletion_parallelism)]
    max_deletion_parallelism: usize,

    /// How many servers a set removes before it counts again
    #[arg(long, env = "MAX_GAME_SERVER_DELETIONS_PER_BATCH", value_name = "N")]
    #[arg(default_value_t = Limits::default().deletions_per_batch)]
    max_game_server_deletions_per_batch: usize,

    /// How many servers of one set may be on their way to Ready
    #[arg(long, env = "MAX_POD_PENDING_COUNT", value_name = "N", default_value_t = Limits::default().pending)]
    max_pod_pending_count: usize,
}

fn ranges(text: &str) -> anyhow::Result<Ranges> {
    let ranges: Option<Ranges> = serde_json::from_str(if text.trim().is_empty() { "null" } else { text })
        .map_err(|error| anyhow::anyhow!(r#"must be like {{"name": [5000, 6000]}}: {error}"#))?;
    Ok(ranges.unwrap_or_default())
}

impl Args {
    fn settings(&self) -> anyhow::Result<Settings> {
        let Self { ports, sidecar: given, batches, .. } = self;
        let mut settings = Settings::default();
        settings.lease_namespace = self.service.lease_namespace();
        settings.ports = PortRanges::new(ports.min_port, ports.max_port)?;
        for (name, (min, max)) in &ports.additional_port_ranges {
            settings.ports = settings.ports.with(name, *min, *max)?;
        }

        if self.service.feature_gate("RollingUpdateSurge") == Some(true) {
            settings.surge = Surge::WhileBusy;
        }
        settings.player_tracking = self.service.feature_gate("PlayerTracking") == Some(true);

        let sidecar = &mut settings.sidecar;
        if self.service.feature_gate("SidecarContainers") == Some(false) {
            sidecar.mode = SidecarMode::Classic;
        }
        // The gates that Agones's sidecar reads, should its image be the one given.
        let gate = |name| Some(format!("{name}={}", self.service.feature_gate(name)?));
        let gates = ["CountsAndLists", "PlayerTracking", "SidecarContainers"].into_iter().filter_map(gate);
        sidecar.feature_gates = gates.collect::<Vec<_>>().join("&");
        sidecar.image.clone_from(&given.sidecar_image);
        sidecar.always_pull = given.always_pull_sidecar;
        sidecar.cpu_request.clone_from(&given.sidecar_cpu_request);
        sidecar.cpu_limit.clone_from(&given.sidecar_cpu_limit);
        sidecar.memory_request.clone_from(&given.sidecar_memory_request);
        sidecar.memory_limit.clone_from(&given.sidecar_memory_limit);
        sidecar.max_list_items = given.max_list_items;
        sidecar.run_as_user = given.sidecar_run_as_user;
        if !given.sidecar_security_context.trim().is_empty() {
            sidecar.security_context = serde_json::from_str(&given.sidecar_security_context)
                .context("--sidecar-security-context is not JSON")?;
        }
        sidecar.requests_rate_limit.clone_from(&given.sidecar_requests_rate_limit);
        sidecar.service_account.clone_from(&given.sdk_service_account);

        let limits = &mut settings.limits;
        limits.workers = batches.num_workers;
        limits.creation_parallelism = batches.max_creation_parallelism;
        limits.creations_per_batch = batches.max_game_server_creations_per_batch;
        limits.deletion_parallelism = batches.max_deletion_parallelism;
        limits.deletions_per_batch = batches.max_game_server_deletions_per_batch;
        limits.pending = batches.max_pod_pending_count;
        settings.check()?;
        Ok(settings)
    }

    fn webhook_listener(&self) -> anyhow::Result<Option<Listener>> {
        let Webhooks { cert_file: Some(cert), key_file: Some(key), webhook_port, .. } = &self.webhooks else {
            tracing::info!("no --cert-file is given, so no webhooks are served");
            return Ok(None);
        };
        let Some(address) = webhook_port.on(self.service.bind) else { return Ok(None) };
        let tls = ServerTls::new(Identity::files(cert, key)?, None)?;
        Ok(Some(Listener::bind(address).context("the webhook port")?.tls(Some(tls))))
    }
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.service.start_logging();
    let (settings, stop) = (args.settings()?, service::shutdown()?);
    let registry = prometheus::Registry::new();
    let store = args.service.store(&registry).await?;
    let webhooks = admission::router(settings.player_tracking);
    let controller = Controller::new(store.clone(), settings, &registry)?;
    let candidacy = election::Settings::new(args.service.lease_namespace(), args.service.identity());
    let election = Election::new(store.clone(), store.client(lanista_api::Kind::Lease, &candidacy.lease)?, candidacy);
    let leadership = election.leadership();

    let (warm, closing) = (Arc::new(AtomicBool::new(false)), CancellationToken::new());
    let mut listeners = tokio::task::JoinSet::new();
    if let Some(listener) = args.webhook_listener()? {
        listeners.spawn(listener.serve(webhooks, closing.clone()));
    }
    if let Some(address) = args.service.metrics_address() {
        let (warm, stop) = (warm.clone(), stop.clone());
        let routes = probes(args.service.exported(registry), move || warm.load(Relaxed) && !stop.is_cancelled());
        listeners.spawn(Listener::bind(address).context("the metrics port")?.serve(routes, closing.clone()));
    }

    // A replica stands for election only once it could work, and gives up the lease only once it has stopped.
    let (warmed, stopped) = (controller.warm(), CancellationToken::new());
    let stand = async {
        if stopped.run_until_cancelled(warmed).await.is_some() {
            warm.store(true, Relaxed);
            tracing::info!(identity = args.service.identity(), "standing for election");
            election.run(stopped.clone()).await;
        }
    };
    // A task of its own, so that no amount of work delays a renewal, and a panic gives up the lease.
    let reconcile = async {
        let _stopped = stopped.drop_guard_ref();
        tokio::spawn(controller.run(leadership, stop.clone())).await
    };
    if let (Err(error), ()) = tokio::join!(reconcile, stand) {
        bail!("the controller failed: {error}");
    }
    tokio::time::sleep(args.webhooks.readiness_shutdown_duration).await;
    closing.cancel();
    listeners.join_all().await;
    Ok(ExitCode::SUCCESS)
}
