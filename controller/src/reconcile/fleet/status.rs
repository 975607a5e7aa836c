//! A Fleet's status and its conditions.

use jiff::Timestamp;
use lanista_api::keys;
use lanista_api::resources::{Condition, FleetStatus};

use super::rollout;
use crate::reconcile::cache::{Cache, Lineup, Tally};
use crate::reconcile::status::{holds, replica_failure};
use crate::reconcile::view::{Fleet, Trouble};

/// `allocations` is the leader's own count, which may be ahead of the stored one.
pub fn status(fleet: &Fleet, cache: &Cache, allocations: i64, trouble: Option<Trouble>, now: Timestamp) -> FleetStatus {
    let Lineup { active, old } = cache.lineup(fleet);
    let mut all = Tally::default();
    cache.sets_of(fleet).iter().for_each(|set| all.merge(&cache.members(set).tally));
    let (before, generation) = (&fleet.status.conditions, fleet.metadata.generation);

    let has_idle = |tally: &Tally| tally.replicas() > tally.busy();
    let rolling = old.iter().any(|set| set.spec.replicas > 0 || has_idle(&cache.members(set).tally));
    // Once all have worked, the ordinary turnover of matches does not make the fleet unavailable.
    let replicas = fleet.spec.replicas.max(0);
    let needed = if rolling || holds(before, "Available").is_some() {
        rollout::minimum(&fleet.spec, replicas)
    } else {
        replicas
    };
    let available = match all.working() + all.last_resorts >= needed.max(replicas.min(1)) {
        true => Condition::new("Available", true, "EnoughServers", ""),
        false => {
            Condition::new("Available", false, "TooFewServers", "Too few servers are Ready, Reserved or Allocated")
        }
    };

    let sized = all.moving == 0 && all.replicas() == all.working() && all.replicas() == replicas.max(all.busy());
    let of_old = |count: fn(&Tally) -> i32| old.iter().map(|set| count(&cache.members(set).tally)).sum::<i32>();
    let (outdated, in_use) = (of_old(Tally::replicas), of_old(Tally::busy));
    let remaining = match outdated {
        1 => format!("1 server of an old template remains, {in_use} in use"),
        _ => format!("{outdated} servers of an old template remain, {in_use} in use"),
    };
    let is_starting = all.working() < all.replicas().max(replicas)
        || active.as_ref().is_none_or(|set| cache.members(set).tally.working() < set.spec.replicas);
    let progressing = match () {
        () if fleet.spec.paused => Condition::new("Progressing", false, "Paused", "spec.paused holds back rollouts"),
        () if rolling || (outdated > 0 && is_starting) => Condition::new("Progressing", true, "RollingOut", remaining),
        () if outdated > 0 => Condition::new("Progressing", false, "Draining", remaining),
        () if active.is_none() || !sized => {
            Condition::new("Progressing", true, "Scaling", "Servers are starting or stopping")
        }
        () => Condition::new("Progressing", false, "Complete", ""),
    };

    let failure = replica_failure(trouble.as_ref(), before);
    FleetStatus {
        totals: all.totals(fleet.spec.template.spec()),
        allocations: fleet.status.allocations.max(allocations),
        updated_replicas: active.as_ref().map_or(0, |set| {
            let tally = &cache.members(set).tally;
            tally.replicas() + tally.moving
        }),
        label_selector: format!("{}={}", keys::FLEET, fleet.key.name),
        observed_generation: generation,
        conditions: [available, progressing, failure].map(|new| new.following(before, generation, now)).into(),
    }
}
