//! What every part of a session may read, and only the session's loop changes.

use lanista_api::Key;
use tokio::time::Instant;

use super::membership::Membership;
use super::replay::Replay;
use crate::cache::Server;
use crate::settings::Settings;

pub struct Context {
    pub settings: Settings,
    /// The ledger's fingerprint.
    pub ledger: String,
    pub now: Instant,
    pub replay: Replay,
    pub membership: Membership,
}

impl Context {
    pub fn server(&self, key: &Key) -> Option<&Server> {
        self.replay.cache().servers.get(key)
    }

    /// The server, if it is this replica's to look after.
    pub fn own_server(&self, key: &Key) -> Option<&Server> {
        self.server(key).filter(|_| self.replay.has_caught_up() && self.membership.owns(key))
    }

    /// A replica that is alone with one Ready server, whose key comes with it.
    #[cfg(test)]
    pub fn with_server(annotations: serde_json::Value) -> (Self, Key) {
        let object = serde_json::json!({ "metadata": { "annotations": annotations }, "status": { "state": "Ready" } });
        let (context, mut keys) = Self::with_servers(1, object);
        (context, keys.remove(0))
    }

    #[cfg(test)]
    pub fn with_servers(count: usize, mut object: serde_json::Value) -> (Self, Vec<Key>) {
        let (mut cache, settings) = (crate::cache::Cache::default(), Settings::new("replica", "here:1"));
        let put = |length| {
            object["metadata"]["name"] = "a".repeat(length).into();
            object["metadata"]["resourceVersion"] = "9".into();
            let (key, stored) = crate::cache::Stored::read(object.to_string().as_bytes(), "ff").unwrap();
            cache.put(key.clone(), stored, Default::default());
            key
        };
        let keys = (1..=count).map(put).collect();
        let (mut replay, mut membership) = (Replay::new(cache, 9), Membership::new(&settings, 0, 1, 0));
        Membership::settle(std::slice::from_mut(&mut membership), 0);
        replay.set_watching(super::replay::Watching::Live);
        replay.catch_up(Default::default());
        (Self { settings, ledger: "ff".into(), now: Instant::now(), replay, membership }, keys)
    }
}
