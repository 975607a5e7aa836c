//! `--local`, `--file` and `--test`: the SDK with no store behind it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lanista_api::{Version, admission, manifest};
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use crate::core::{Core, Mode, Server, StateChange};
use crate::link::{WatchGuard, rest};
use crate::{Sdk, Settings};

const MAX_FILE_BYTES: u64 = 4 * 1024 * 1024;
/// Of a counter or list that states none, as in the CRDs.
const DEFAULT_CAPACITY: i64 = 1000;
const FILE_POLL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("{}: over {MAX_FILE_BYTES} bytes", .0.display())]
    TooLarge(PathBuf),
    #[error("{}: holds no GameServer", .0.display())]
    NoServer(PathBuf),
    #[error("{}:{line}: {message}", path.display())]
    Invalid { path: PathBuf, line: usize, message: String },
}

pub struct Local {
    pub sdk: Sdk,
    file: Option<(PathBuf, Vec<u8>)>,
}

impl Local {
    /// The server that Agones's SDKs expect in local mode.
    pub fn example(uid: &str, settings: &Settings) -> Self {
        let server = json!({
            "metadata": {
                "name": "local", "namespace": "default", "uid": uid, "generation": 1,
                "creationTimestamp": settings.clock.now(),
                "labels": {"islocal": "true"}, "annotations": {"annotation": "true"},
            },
            "spec": {"health": {"periodSeconds": 3, "failureThreshold": 5, "initialDelaySeconds": 10}},
            "status": {
                "state": "Ready", "address": "127.0.0.1", "ports": [{"name": "default", "port": 7777}],
                "counters": {"rooms": {"count": 1, "capacity": 10}},
                "lists": {"players": {"capacity": 100, "values": ["test0", "test1", "test2"]}},
            },
        });
        Self::new(serde_json::from_value(server).expect("the example is a server"), None, settings)
    }

    pub fn from_file(path: &Path, settings: &Settings) -> Result<Self, FileError> {
        let text = read(path)?;
        Ok(Self::new(parse(path, &text)?, Some((path.into(), text)), settings))
    }

    fn new(mut server: Server, file: Option<(PathBuf, Vec<u8>)>, settings: &Settings) -> Self {
        server.metadata.resource_version = Version(1);
        Self { sdk: Sdk::new(Core::new(Mode::Local, server, settings)), file }
    }

    /// Ends reservations and follows the file, for as long as it is polled.
    pub async fn run(self) {
        let Self { sdk, file } = self;
        let _watches = WatchGuard(sdk.clone());
        let reloads = async {
            if let Some((path, text)) = file {
                reload(&sdk, &path, text).await;
            }
        };
        tokio::join!(end_reservations(&sdk), reloads);
    }
}

async fn end_reservations(sdk: &Sdk) {
    let mut changes = sdk.core().changes();
    loop {
        let next = {
            let mut core = sdk.core();
            let left = core.stored().reserved_until().map(|until| until.duration_since(core.clock.now()));
            if left.is_some_and(|left| !left.is_positive()) {
                core.change(|changes| changes.state = Some(StateChange::Ready));
            }
            left.and_then(|left| Instant::now().checked_add(left.try_into().ok()?))
        };
        rest(&mut changes, next).await;
    }
}

/// Reads the file rather than asking to be told, so that editors that replace it are noticed too.
async fn reload(sdk: &Sdk, path: &Path, mut last: Vec<u8>) {
    loop {
        tokio::time::sleep(FILE_POLL).await;
        let Some(text) = read(path).ok().filter(|text| *text != last && !text.is_empty()) else { continue };
        match parse(path, &text) {
            Ok(server) => sdk.core().replace(server),
            Err(fault) => tracing::error!(fault = fault.to_string(), "the GameServer stays as it was"),
        }
        last = text;
    }
}

fn read(path: &Path) -> Result<Vec<u8>, FileError> {
    let mut text = Vec::new();
    match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut text)) {
        Ok(size) if size as u64 > MAX_FILE_BYTES => Err(FileError::TooLarge(path.into())),
        Ok(_) => Ok(text),
        Err(cause) => Err(FileError::Unreadable { path: path.into(), cause }),
    }
}

/// Gives the status the players, counters and lists that it lacks, as a cluster would.
fn start_from_spec(server: &mut Value) {
    let mut admitted = server.clone();
    admission::default_game_server(&mut admitted);
    for name in ["players", "counters", "lists"] {
        // Only an object has a field, so the file's own status is one too, or is absent.
        let Some(mut first) = admitted["status"].get(name).cloned() else { continue };
        if name != "players" && first == admitted["spec"][name] {
            for entry in first.as_object_mut().into_iter().flat_map(Map::values_mut).filter_map(Value::as_object_mut) {
                entry.entry("capacity").or_insert(DEFAULT_CAPACITY.into());
            }
        }
        server["status"][name] = first;
    }
}

/// The file's first GameServer. Its state, address and ports get no defaults.
fn parse(path: &Path, text: &[u8]) -> Result<Server, FileError> {
    let invalid = |line, message| FileError::Invalid { path: path.into(), line, message };
    let documents = manifest::parse(text).map_err(|error| invalid(error.line, error.message))?;
    let is_server = |value: &Value| value.is_object() && value.get("kind").is_none_or(|kind| kind == "GameServer");
    let document = documents.iter().find(|document| is_server(&document.value));
    let document = document.ok_or_else(|| FileError::NoServer(path.into()))?;
    let mut value = document.value.clone();
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.remove("resourceVersion");
    }
    start_from_spec(&mut value);
    serde_path_to_error::deserialize(value)
        .map_err(|error| invalid(document.line_of(&error.path().to_string()), error.to_string()))
}
