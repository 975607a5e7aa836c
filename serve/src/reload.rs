//! A value made from files, which are read again when it is used. A bad file keeps the last good value.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::Error;

const FRESH_FOR: Duration = Duration::from_secs(1);
const MAX_FILE_BYTES: u64 = 4 << 20;

/// At most 4 MiB.
pub fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let cause = match std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(size) if size as u64 <= MAX_FILE_BYTES => return Ok(bytes),
        Ok(_) => io::Error::other("it is larger than 4 MiB"),
        Err(cause) => cause,
    };
    Err(Error::Read { path: path.to_owned(), cause })
}

/// Gets the value so far, and gives the next one if there is one.
type Reread<T> = Box<dyn FnMut(&T) -> Option<T> + Send>;

pub struct Reloading<T>(Mutex<State<T>>);

struct State<T> {
    value: Arc<T>,
    reread: Option<Reread<T>>,
    read_at: Instant,
}

impl<T: 'static> Reloading<T> {
    pub fn fixed(value: T) -> Self {
        Self(Mutex::new(State { value: value.into(), reread: None, read_at: Instant::now() }))
    }

    /// `path` is for the log. `parse` gets the value so far too, if there is one.
    pub fn files<F, E>(
        path: &Path,
        read: impl Fn() -> Result<F, E> + Send + 'static,
        parse: impl Fn(&F, Option<&T>) -> Result<T, E> + Send + 'static,
    ) -> Result<Self, E>
    where
        F: PartialEq + Send + 'static,
        E: Display,
    {
        let (files, path) = (read()?, path.to_owned());
        let value = parse(&files, None)?.into();
        // What the last read found, good or not, so that each change is parsed and logged once.
        let mut seen = Ok(files);
        let reread = move |before: &T| {
            let found = read().map_err(|error| error.to_string());
            if found == seen {
                return None;
            }
            seen = found;
            let files = seen.as_ref().map_err(String::clone);
            files
                .and_then(|files| parse(files, Some(before)).map_err(|error| error.to_string()))
                .inspect(|_| tracing::info!(?path, "reloaded"))
                .inspect_err(|error| tracing::warn!(?path, ?error, "keeping the last good version"))
                .ok()
        };
        Ok(Self(Mutex::new(State { value, reread: Some(Box::new(reread)), read_at: Instant::now() })))
    }

    pub fn set(&self, value: T) {
        self.0.lock().value = value.into();
    }

    pub fn get(&self) -> Arc<T> {
        let State { value, reread, read_at } = &mut *self.0.lock();
        if let Some(reread) = reread.as_mut().filter(|_| read_at.elapsed() >= FRESH_FOR) {
            *read_at = Instant::now();
            if let Some(next) = reread(value) {
                *value = next.into();
            }
        }
        value.clone()
    }
}

impl<T> std::fmt::Debug for Reloading<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reloading").finish_non_exhaustive()
    }
}
