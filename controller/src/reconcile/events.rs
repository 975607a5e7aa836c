//! Events about single objects. A fleet that grows by thousands would spend the API server's writes on them, and
//! go on writing long after it is idle, so those past a budget are dropped and not queued.

use std::time::Duration;

use lanista_api::{Key, Kind};
use lanista_store::{RateLimit, Recorder};

/// No more than the recorder writes at once.
const BURST: u32 = 50;
const INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Events {
    kind: Kind,
    recorder: Recorder,
    normal: RateLimit,
    warnings: RateLimit,
}

impl Events {
    pub fn new(kind: Kind, recorder: Recorder) -> Self {
        let budget = || RateLimit::new(INTERVAL, BURST);
        Self { kind, recorder, normal: budget(), warnings: budget() }
    }

    pub fn normal(&self, key: &Key, uid: &str, reason: &str, message: &str) {
        if self.normal.check().is_ok() {
            self.recorder.normal(self.kind, key, uid, reason, message);
        }
    }

    pub fn warning(&self, key: &Key, uid: &str, reason: &str, message: &str) {
        if self.warnings.check().is_ok() {
            self.recorder.warning(self.kind, key, uid, reason, message);
        }
    }
}
