//! What allocator replicas publish on Leases: the requests that wait for a server, and a ledger's backlog and invitation.

use std::collections::BTreeMap;
use std::time::Duration;

use lanista_api::ledger::Invitation;
use lanista_api::resources::{ObjectMeta, Totals};
use lanista_api::{Key, Version, keys, ledger};
use lanista_store::{Change, Scope};
use serde::Deserialize;
use tokio::time::Instant;

#[derive(Deserialize)]
pub struct Lease {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseSpec {
    lease_duration_seconds: Option<u32>,
}

struct Report {
    version: Version,
    expires: Instant,
    /// By `namespace/fleet`.
    counts: BTreeMap<String, u32>,
    backlog: BTreeMap<String, Totals>,
    invitation: Option<Invitation>,
    is_listed: bool,
}

#[derive(Default)]
pub struct Reports {
    reports: BTreeMap<Key, Report>,
}

impl Reports {
    pub fn scope(namespace: &str) -> Scope {
        Scope {
            namespace: Some(namespace.into()),
            labels: vec![(keys::MEMBER.into(), "allocator".into())],
            ..Scope::default()
        }
    }

    /// For new servers, while a ledger wants them.
    pub fn invitation(&self, now: Instant) -> Option<Invitation> {
        self.reports.values().filter(|report| now < report.expires).find_map(|report| report.invitation.clone())
    }

    pub fn waiters(&self, fleet: &Key, now: Instant) -> i64 {
        let (live, fleet) = (self.reports.values().filter(|report| now < report.expires), fleet.to_string());
        live.filter_map(|report| report.counts.get(&fleet)).map(|count| i64::from(*count)).sum()
    }

    /// Adds what has happened to the fleet's servers and is not in Kubernetes yet.
    pub fn add_backlog(&self, fleet: &Key, totals: &mut Totals, now: Instant) {
        let (live, fleet) = (self.reports.values().filter(|report| now < report.expires), fleet.to_string());
        live.filter_map(|report| report.backlog.get(&fleet)).for_each(|backlog| ledger::shift(totals, backlog));
        // The Lease is older than the totals, so a record that was projected in between counts twice.
        for count in [&mut totals.ready_replicas, &mut totals.reserved_replicas, &mut totals.allocated_replicas] {
            *count = (*count).min(totals.replicas).max(0);
        }
        for sum in totals.counters.values_mut().chain(totals.lists.values_mut()) {
            for part in [&mut sum.count, &mut sum.capacity, &mut sum.allocated_count, &mut sum.allocated_capacity] {
                *part = (*part).max(0);
            }
        }
    }

    /// Returns the fleets whose demand may have grown.
    pub fn apply(&mut self, change: Change<Lease>, now: Instant) -> Vec<Key> {
        match change {
            Change::Put(lease) => return self.put(lease, now),
            Change::Deleted(key, _) | Change::Undecodable(key, _) => drop(self.reports.remove(&key)),
            Change::Listing => self.reports.values_mut().for_each(|report| report.is_listed = false),
            Change::Listed(_) => self.reports.retain(|_, report| report.is_listed),
            Change::Live | Change::Doubtful | Change::Broken(_) => {}
        }
        Vec::new()
    }

    fn put(&mut self, Lease { metadata, spec }: Lease, now: Instant) -> Vec<Key> {
        let version = metadata.resource_version;
        if let Some(report) = self.reports.get_mut(&metadata.key()).filter(|report| report.version == version) {
            report.is_listed = true;
            return Vec::new();
        }
        let counts: BTreeMap<String, u32> =
            metadata.annotation(keys::WAITERS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let backlog: BTreeMap<String, Totals> =
            metadata.annotation(ledger::BACKLOG).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let fleets = counts
            .keys()
            .chain(backlog.keys())
            .filter_map(|fleet| fleet.split_once('/'))
            .map(|(space, name)| Key::new(space, name));
        let fleets = fleets.collect();
        let expires = now + Duration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
        // A Lease that has not been seen to change may be left from a ledger that is gone.
        let invitation = metadata.annotation(ledger::INVITATION).filter(|_| self.reports.contains_key(&metadata.key()));
        let invitation = invitation.and_then(|text| text.parse().ok());
        self.reports.insert(metadata.key(), Report { version, expires, counts, backlog, invitation, is_listed: true });
        fleets
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn put(name: &str, version: &str, waiters: &str) -> Change<Lease> {
        let metadata = json!({"name": name, "resourceVersion": version, "annotations": {keys::WAITERS: waiters}});
        Change::Put(serde_json::from_value(json!({"metadata": metadata, "spec": {"leaseDurationSeconds": 5}})).unwrap())
    }

    #[test]
    fn replicas_add_up_until_their_leases_stand_still_or_go() {
        let (mut reports, fleet, start) = (Reports::default(), Key::new("n", "f"), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(reports.apply(put("a", "1", r#"{"n/f": 2}"#), at(0)), std::slice::from_ref(&fleet));
        reports.apply(put("b", "2", r#"{"n/f": 3, "other/f": 50}"#), at(2));
        reports.apply(put("c", "3", r#"{"n/f": -1}"#), at(2));
        reports.apply(put("d", "4", r#"{"n/f": 10}"#), at(2));
        assert_eq!(reports.waiters(&fleet, at(2)), 15);
        // A relist renews nothing, and drops what it does not show.
        let relist = [put("a", "1", r#"{"n/f": 2}"#), put("b", "2", r#"{"n/f": 3}"#), Change::Listed(Version(5))];
        [Change::Listing].into_iter().chain(relist).for_each(|change| drop(reports.apply(change, at(4))));
        assert_eq!([4, 5, 7].map(|seconds| reports.waiters(&fleet, at(seconds))), [5, 3, 0]);
    }

    #[test]
    fn an_invitation_counts_only_while_it_is_seen_to_be_renewed() {
        let (mut reports, start) = (Reports::default(), Instant::now());
        for (version, seconds, wanted) in [("1", 0, None), ("2", 3, Some("1 ff a:1")), ("2", 13, None)] {
            let metadata = json!({"resourceVersion": version, "annotations": {ledger::INVITATION: "1 ff a:1"}});
            let lease = json!({"metadata": metadata, "spec": {"leaseDurationSeconds": 10}});
            let now = start + Duration::from_secs(seconds);
            reports.apply(Change::Put(serde_json::from_value(lease).unwrap()), now);
            assert_eq!(reports.invitation(now).map(|it| it.to_string()).as_deref(), wanted, "after {seconds} s");
        }
    }
}
