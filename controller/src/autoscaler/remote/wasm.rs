//! Runs a user's Extism plug-in, with WASI but no files or network, on a blocking thread.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use extism::{Manifest, Plugin, PluginBuilder, UserData, Val, ValType, Wasm};
use lanista_api::resources::WasmPolicy;
use tokio::task::JoinHandle;
use wasmtime::{Config, PoolingAllocationConfig};

use super::error::{ModuleError, RemoteError};
use super::{Endpoint, MAX_REPLY_BYTES};

/// How a module in the binary format starts.
const MAGIC: &[u8] = b"\0asm";
const MAX_MODULE_BYTES: usize = 32 << 20;
const MAX_MEMORY_BYTES: usize = 128 << 20;
const MAX_TABLE_ELEMENTS: usize = 200_000;
const OUT_OF_TIME: &str = "it ran beyond its time limit";
const RUN_TIME: Duration = Duration::from_secs(5);
/// Roughly instructions in a call. Extism's clock does not run while a module starts, but this does.
const FUEL: u64 = 2_000_000_000;

/// The instance, unless it could not be made or has trapped, and its output.
type Run = (Option<Box<Plugin>>, Result<Bytes, ModuleError>);

pub struct Module {
    source: Endpoint,
    function: String,
    config: BTreeMap<String, String>,
    hash: String,
    instance: Option<Box<Plugin>>,
    /// A run outlives a caller that has timed out, and the next waits for it: a module never has two threads.
    running: Option<JoinHandle<Run>>,
}

impl Module {
    pub fn new(policy: &WasmPolicy) -> Result<Self, RemoteError> {
        Ok(Self {
            source: Endpoint::new(policy.from.url.as_ref().ok_or(ModuleError::NoUrl)?)?,
            function: if policy.function.is_empty() { "scale".into() } else { policy.function.clone() },
            config: policy.config.clone(),
            hash: policy.hash.to_ascii_lowercase(),
            instance: None,
            running: None,
        })
    }

    pub async fn call(&mut self, review: Bytes) -> Result<Bytes, RemoteError> {
        // What a run that timed out has to say is stale.
        let _ = self.finish().await;
        let instance = match self.instance.take() {
            Some(instance) => Ok(instance),
            None => Err(self.download().await?),
        };
        let is_text = instance.as_ref().is_err_and(|code| !code.starts_with(MAGIC));
        let (function, config) = (self.function.clone(), self.config.clone());
        self.running = Some(tokio::task::spawn_blocking(move || match instance.or_else(|code| load(code, &config)) {
            Ok(instance) => run(instance, &function, &review),
            Err(error) => (None, Err(ModuleError::Load(explain_load(&error, is_text)))),
        }));
        self.finish().await
    }

    async fn finish(&mut self) -> Result<Bytes, RemoteError> {
        let Some(running) = &mut self.running else { return Ok(Bytes::new()) };
        let (instance, output) = running.await.unwrap_or_else(|_| (None, Err(ModuleError::Runtime)));
        (self.running, self.instance) = (None, instance);
        Ok(output?)
    }

    async fn download(&self) -> Result<Bytes, RemoteError> {
        let code = self.source.fetch(None, MAX_MODULE_BYTES).await?;
        // Even its hash says something of a page that the autoscaler's author cannot read.
        if !code.starts_with(MAGIC) && !matches!(code.trim_ascii_start(), [b'(', ..] | [b';', b';', ..]) {
            return Err(ModuleError::NotWasm.into());
        }
        let digest = ring::digest::digest(&ring::digest::SHA256, &code);
        let found: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        match &self.hash {
            wanted if wanted.is_empty() || *wanted == found => Ok(code),
            wanted => Err(ModuleError::Hash { found, wanted: wanted.clone() }.into()),
        }
    }
}

fn load(code: Bytes, config: &BTreeMap<String, String>) -> Result<Box<Plugin>, extism::Error> {
    // Extism's own limit counts only growth. A pool also bounds the sizes that a module declares, and its tables.
    let mut pool = PoolingAllocationConfig::new();
    pool.max_memory_size(MAX_MEMORY_BYTES).table_elements(MAX_TABLE_ELEMENTS).max_tables_per_module(4);
    pool.total_core_instances(256).total_memories(8).total_tables(24).total_gc_heaps(2);
    pool.max_core_instance_size(16 << 20);
    let mut engine = Config::new();
    engine.allocation_strategy(pool).memory_reservation(MAX_MEMORY_BYTES as u64).parallel_compilation(false);

    let manifest = Manifest::new([Wasm::data(code)]).with_config(config.iter()).with_timeout(RUN_TIME);
    // Nothing can interrupt a sleep, so each one ends at once.
    let no_sleep = |_: &mut _, _: &[Val], results: &mut [Val], _| {
        results.fill(Val::I32(0));
        Ok(())
    };
    let builder = PluginBuilder::new(manifest.disallow_all_hosts())
        .with_wasmtime_config(engine)
        .with_cache_disabled()
        .with_fuel_limit(FUEL)
        .with_wasi(true)
        .with_function_in_namespace(
            "wasi_snapshot_preview1",
            "poll_oneoff",
            vec![ValType::I32; 4],
            [ValType::I32],
            UserData::new(()),
            no_sleep,
        );
    builder.build().map(Box::new)
}

/// A module that returns an error keeps its state. One that trapped may have left its memory in any state.
fn run(mut instance: Box<Plugin>, function: &str, review: &[u8]) -> Run {
    let (is_sound, output) = match instance.call_get_error_code::<&[u8], &[u8]>(function, review) {
        Ok(reply) if reply.len() > MAX_REPLY_BYTES => (true, Err(ModuleError::TooLarge(MAX_REPLY_BYTES))),
        Ok(reply) => (true, Ok(Bytes::copy_from_slice(reply))),
        Err((error, code)) => (code > 0, Err(ModuleError::Failed(explain(&error)))),
    };
    (is_sound.then_some(instance), output)
}

/// The parser of the text format quotes its input, which may be some other page.
fn explain_load(error: &extism::Error, is_text: bool) -> String {
    match explain(error) {
        cause if !is_text || cause == OUT_OF_TIME => cause,
        cause if cause.contains("limit") => "its text is not valid, or it declares more than a limit allows".into(),
        _ => "its text is not valid, or it fails as it starts".into(),
    }
}

fn explain(error: &extism::Error) -> String {
    match error.root_cause().to_string() {
        cause if cause == "timeout" || cause.contains("fuel") => OUT_OF_TIME.into(),
        cause => cause,
    }
}
