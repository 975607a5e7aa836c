//! Events about single objects. A fleet that grows by thousands would spend the API server's writes on them, and
//! go on writing long after it is idle, so those past a budget are dropped and not queued.

use std::time::Duration;

use lanista_api::{Key, Kind};
use lanista_store::{RateLimit, Recorder};

/// No more than the recorder writes at once.
const BURST: u32 = 50;
/// A fleet that replaces servers all day gets this little, since each event is a write that no match needs.
const NORMAL_INTERVAL: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Events {
    kind: Kind,
    recorder: Recorder,
    normal: RateLimit,
    warnings: RateLimit,
}

impl Events {
    pub fn new(kind: Kind, recorder: Recorder) -> Self {
        let [normal, warnings] = [NORMAL_INTERVAL, WARNING_INTERVAL].map(|interval| RateLimit::new(interval, BURST));
        Self { kind, recorder, normal, warnings }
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
