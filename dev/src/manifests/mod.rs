//! Reads the user's files, and applies each again when it changes.

mod apply;
mod replay;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use lanista_api::admission::Admission;
use lanista_api::crd;
use lanista_api::resources::Port;
use lanista_controller::admission::files::{self, Checked};
use lanista_store::SharedStore;

use self::apply::Applier;
use crate::Error;
use crate::console::Console;

const POLL: Duration = Duration::from_millis(200);

/// Enough to tell that a file has changed.
type Stamp = Option<(SystemTime, u64)>;

/// Files are polled rather than watched, which also works for editors that replace them, and on shared folders.
pub struct Manifests {
    sources: Vec<PathBuf>,
    files: BTreeMap<PathBuf, File>,
    applier: Applier,
    console: Console,
}

#[derive(Default)]
struct File {
    read: Stamp,
    /// At the poll before. A file is read once it has stood still, so that half a save is not applied.
    polled: Stamp,
}

fn stamp(path: &Path) -> Stamp {
    let file = std::fs::metadata(path).ok().filter(|file| file.is_file() && path != "-")?;
    Some((file.modified().ok()?, file.len()))
}

/// Off the runtime's threads, since standard input may be slow and a file may be large.
async fn check(path: &Path) -> Result<Checked, files::Fault> {
    let path = path.to_owned();
    let checking = tokio::task::spawn_blocking(move || {
        let text = files::read(&path)?;
        Ok(files::check(&Admission::new(&crd::Options::default()), &path, &text, Timestamp::now()))
    });
    checking.await.expect("the check does not panic, and is never aborted")
}

impl Manifests {
    /// Stores every file's objects, or none. The controller must not be running yet.
    pub async fn load(sources: &[PathBuf], store: SharedStore, console: Console) -> Result<Self, Error> {
        let paths = files::expand(sources).map_err(|fault| Error::Manifests(vec![fault.to_string()]))?;
        let applier = Applier::new(store, console.clone());
        let mut manifests = Self { sources: sources.into(), files: BTreeMap::new(), applier, console };
        let (mut objects, mut faults) = (Vec::new(), Vec::new());
        for path in paths {
            let read = stamp(&path);
            if manifests.files.insert(path.clone(), File { read, polled: read }).is_none() {
                match manifests.read(&path).await {
                    Ok(more) => objects.extend(more),
                    Err(more) => faults.extend(more),
                }
            }
        }
        if faults.is_empty() && objects.is_empty() {
            manifests.console.note("warning: the manifests hold no Fleet, GameServerSet or GameServer");
        }
        if faults.is_empty() {
            faults = manifests.applier.apply_all(objects).await;
        }
        manifests.applier.controller_runs = true;
        if faults.is_empty() { Ok(manifests) } else { Err(Error::Manifests(faults)) }
    }

    /// The port ranges that the manifests name, other than the default one.
    pub fn named_ranges(&self) -> impl Iterator<Item = &str> {
        self.applier.ranges.iter().map(String::as_str).filter(|name| !["", Port::DEFAULT_RANGE].contains(name))
    }

    async fn read(&self, path: &Path) -> Result<Vec<apply::Wanted>, Vec<String>> {
        let Checked { objects, skipped, warnings, faults, .. } =
            check(path).await.map_err(|fault| vec![fault.to_string()])?;
        skipped.into_iter().for_each(|line| self.console.note_once(line));
        warnings.iter().for_each(|warning| self.console.note_once(format!("warning: {warning}")));
        if !faults.is_empty() {
            return Err(faults.iter().map(ToString::to_string).collect());
        }
        Ok(apply::identify(path, objects))
    }

    /// Never returns.
    pub async fn follow(mut self) {
        loop {
            tokio::time::sleep(POLL).await;
            // One at a time, so that a path that is missing for a moment hides no other.
            let sources = self.sources.iter().flat_map(|source| files::expand(std::slice::from_ref(source)));
            for path in sources.flatten().collect::<Vec<_>>() {
                let (now, file) = (stamp(&path), self.files.entry(path.clone()).or_default());
                let has_settled = std::mem::replace(&mut file.polled, now) == now;
                if now.is_some() && has_settled && std::mem::replace(&mut file.read, now) != now {
                    self.reload(&path).await;
                }
            }
        }
    }

    async fn reload(&mut self, path: &Path) {
        let checked = self.read(path).await.and_then(|objects| {
            let faults = self.applier.forbidden_updates(&objects);
            if faults.is_empty() { Ok(objects) } else { Err(faults) }
        });
        match checked {
            Ok(objects) => {
                self.applier.note_dropped(path, &objects);
                self.applier.apply_all(objects).await.iter().for_each(|fault| self.console.note(fault));
                self.console.note(format!("{}: applied", path.display()));
            }
            Err(faults) => {
                faults.iter().for_each(|fault| self.console.note(fault));
                self.console.note(format!("{}: not applied; what runs is left alone", path.display()));
            }
        }
    }
}
