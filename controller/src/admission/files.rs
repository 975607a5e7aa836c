//! Reads and admits the manifests named on a command line, for `lanista check` and `lanista dev`.

use std::fmt::{self, Write};
use std::io::Read;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use lanista_api::admission::Admission;
use lanista_api::allocation::GameServerAllocation;
use lanista_api::allocation::json::{self, UnknownFields};
use lanista_api::manifest::{self, Document, MAX_BYTES};
use lanista_api::{Cause, Kind, syntax};
use serde_json::Value;

const STANDARD_INPUT: &str = "-";

/// Something wrong in a file. Displays as `file:line: Kind name: field: cause`, with no character that does not show.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    path: PathBuf,
    line: Option<usize>,
    message: String,
}

impl Fault {
    pub(super) fn new(path: &Path, line: Option<usize>, message: impl ToString) -> Self {
        Self { path: path.into(), line, message: message.to_string() }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = if self.path == Path::new(STANDARD_INPUT) { "<stdin>".into() } else { self.path.to_string_lossy() };
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let text = format!("{file}{line}: {}", self.message);
        let is_hidden = |c: char| c.is_control() || syntax::is_invisible(c);
        text.chars().try_for_each(|c| if is_hidden(c) { write!(f, "{}", c.escape_default()) } else { f.write_char(c) })
    }
}

impl std::error::Error for Fault {}

/// An object that passed, as it would be stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub kind: Kind,
    pub value: Value,
    pub line: usize,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Checked {
    pub objects: Vec<Object>,
    /// One line for each object of a kind that is not lanista's.
    pub skipped: Vec<String>,
    pub faults: Vec<Fault>,
    /// What a cluster would allow, but is likely a mistake.
    pub warnings: Vec<Fault>,
}

/// Replaces each folder with the `.yaml`, `.yml` and `.json` files in it, by name, leaving out hidden ones.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Fault> {
    let mut files = Vec::new();
    for path in paths {
        if path == Path::new(STANDARD_INPUT) || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut found: Vec<PathBuf> = entries.map_err(|error| Fault::new(path, None, error))?;
        found.retain(|file| is_manifest(file));
        found.sort();
        if found.is_empty() {
            return Err(Fault::new(path, None, "the folder has no .yaml, .yml or .json file"));
        }
        files.append(&mut found);
    }
    let mut seen = std::collections::BTreeSet::new();
    files.retain(|file| seen.insert(file.clone()));
    Ok(files)
}

fn is_manifest(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.') && [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end)) && path.is_file()
}

/// Reads a file, or standard input for `-`: no more of it than [`check`] needs to see that it is too large.
pub fn read(path: &Path) -> Result<Vec<u8>, Fault> {
    let (mut bytes, limit) = (Vec::new(), MAX_BYTES as u64 + 1);
    let result = if path == Path::new(STANDARD_INPUT) {
        std::io::stdin().take(limit).read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes))
    };
    result.map(|_| bytes).map_err(|error| Fault::new(path, None, error))
}

/// Admits each object in `bytes` as a new one. `path` only names the file in messages.
pub fn check(admission: &Admission, path: &Path, bytes: &[u8], now: Timestamp) -> Checked {
    let mut checked = Checked::default();
    match manifest::parse(bytes) {
        Ok(documents) if documents.is_empty() => checked.warnings.push(Fault::new(path, None, "holds no object")),
        Ok(documents) => documents.into_iter().for_each(|document| checked.admit(admission, path, document, now)),
        Err(error) => checked.faults.push(Fault::new(path, Some(error.line), error.message)),
    }
    checked
}

impl Checked {
    fn admit(&mut self, admission: &Admission, path: &Path, mut document: Document, now: Timestamp) {
        let (line, kind, mut value) = (document.line_of(""), document.kind(), document.value.take());
        let name = value["metadata"]["name"].as_str().or(value["metadata"]["generateName"].as_str());
        let subject =
            [value["kind"].as_str().or(Some("object")), name].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let locate = |cause: &Cause| {
            // Causes name a chain entry's fields as if they were under `policy`.
            let line = document.line_of(&cause.field.replace("].policy.", "]."));
            Fault::new(path, Some(line), format!("{subject}: {cause}"))
        };
        let faults_before = self.faults.len();
        let is_request = value["kind"] == GameServerAllocation::KIND;
        for (line, key) in document.repeated_keys().into_iter().filter(|_| kind.is_some() || is_request) {
            self.faults.push(Fault::new(path, Some(line), format!("{subject}: {key}: duplicate field")));
        }
        let Some(kind) = kind else {
            if let Some(ours) =
                Kind::CUSTOM.into_iter().find(|ours| value["kind"] == ours.name() && misnamed(&value).is_none())
            {
                self.warnings
                    .push(locate(&Cause::invalid("apiVersion", format!("lanista's is {}", ours.api_version()))));
            }
            let causes = if is_request { request_faults(value) } else { misnamed(&value).into_iter().collect() };
            self.faults.extend(causes.iter().map(locate));
            if self.faults.len() == faults_before {
                let why =
                    if is_request { "a valid request, but nothing to store" } else { "not one of lanista's resources" };
                self.skipped.push(Fault::new(path, Some(line), format!("skipped {subject}: {why}")).to_string());
            }
            return;
        };
        let verdict = admission.judge(kind, &mut value, None, now);
        self.warnings.extend(verdict.warnings.iter().map(locate));
        self.faults.extend(verdict.unknown.iter().chain(&verdict.faults).map(locate));
        if self.faults.len() == faults_before {
            self.objects.push(Object { kind, value, line });
        }
    }
}

/// What the aggregated API would refuse in a GameServerAllocation.
fn request_faults(object: Value) -> Vec<Cause> {
    let request = json::read_tree::<GameServerAllocation>(object, UnknownFields::Refuse);
    let checked = request.and_then(|request| request.check(request.namespace().unwrap_or("default")));
    checked.err().map(|invalid| invalid.causes).unwrap_or_default()
}

/// Tells an object that was meant for lanista, which must not be skipped in silence, from someone else's.
fn misnamed(object: &Value) -> Option<Cause> {
    let Some(kind) = object["kind"].as_str() else { return Some(Cause::required("kind", "is required")) };
    let meant = Kind::CUSTOM.into_iter().find(|known| known.name() == kind);
    match (object["apiVersion"].as_str(), meant) {
        (None, Some(meant)) => Some(Cause::required("apiVersion", format!("must be {}", meant.api_version()))),
        (Some(version), Some(meant)) if version.contains("agones.dev") || !version.contains('.') => {
            Some(Cause::invalid("apiVersion", format!("must be {}", meant.api_version())))
        }
        (Some(version), None) if Kind::CUSTOM.iter().any(|known| known.api_version() == version) => {
            Some(Cause::invalid("kind", format!("{version} has no such kind")))
        }
        _ => None,
    }
}
