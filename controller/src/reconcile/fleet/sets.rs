//! The writes that a Fleet makes to its sets.

use lanista_api::resources::OwnerReference;
use lanista_api::{Closed, Key, Kind, keys};
use lanista_store::{Dependents, Expected, Part, StoreError};
use serde_json::{Map, Value, json};

use super::plan::Wanted;
use crate::reconcile::Context;
use crate::reconcile::events::Events;
use crate::reconcile::set::{self, MAX_NAME_LENGTH, SUFFIX_LENGTH};
use crate::reconcile::view::{Fleet, Server, Set, View};

pub(super) struct SetWriter<'a> {
    pub context: &'a Context,
    pub events: &'a Events,
    pub fleet: &'a Fleet,
    /// The annotations of its history that the active set lacks.
    pub history: Vec<(&'static str, Value)>,
}

impl SetWriter<'_> {
    fn say(&self, reason: &str, message: &str) {
        self.events.normal(&self.fleet.key, &self.fleet.metadata.uid, reason, message);
    }

    /// Creates the set for the Fleet's template, unless the store has one that the cache has yet to show. Two replicas
    /// that both get this far choose the same name, so only one succeeds.
    pub async fn create(&self, wanted: Wanted) -> Result<(), StoreError> {
        let (Context { informer, writer, .. }, fleet) = (self.context, self.fleet);
        let now = writer.fetch::<Fleet>(&fleet.key).await?.ok_or(StoreError::NotFound)?;
        let is_ours = |set: &Set| set.fleet.as_ref().is_some_and(|owner| owner.uid == fleet.metadata.uid);
        let serves = |set: &Set| is_ours(set) && set.is_current(fleet);
        if (&now.metadata.uid, now.metadata.generation) != (&fleet.metadata.uid, fleet.metadata.generation) {
            return Err(StoreError::Conflict);
        }
        if let Some(set) = writer.fetch_labelled::<Set>(keys::FLEET, &fleet.key).await?.into_iter().find(serves) {
            informer.learn(set);
            return Ok(());
        }
        for attempt in 0..=u8::MAX {
            // Short enough that the names of its servers hold all of it.
            let number = fleet.fingerprint.number(&fleet.metadata.uid, attempt);
            let key =
                Key::new(&fleet.key.namespace, set::name(&fleet.key.name, MAX_NAME_LENGTH - SUFFIX_LENGTH - 1, number));
            match writer
                .create::<Set>(&key.namespace, &manifest(fleet, &key, wanted.size, self.annotations(wanted, true)))
                .await
            {
                Err(StoreError::AlreadyExists) => match writer.fetch::<Set>(&key).await? {
                    Some(set) if !serves(&set) => continue,
                    Some(set) => informer.learn(set),
                    None => return Err(StoreError::Conflict),
                },
                Err(error) => return Err(error),
                Ok(()) => self.say("CreatingGameServerSet", &format!("Created GameServerSet {}", key.name)),
            }
            return Ok(());
        }
        Err(StoreError::AlreadyExists)
    }

    fn annotations(&self, Wanted { marks, .. }: Wanted, is_active: bool) -> Map<String, Value> {
        let marks = [
            (keys::CANARY, json!(marks.canary.map(|percent| percent.to_string()))),
            (keys::CLOSED, json!(marks.closed.map(Closed::as_str))),
        ];
        let all = marks.into_iter().chain(self.history.iter().filter(|_| is_active).cloned());
        all.map(|(key, value)| (key.into(), value)).collect()
    }

    /// Gives a set its size and its marks, and the Fleet's settings for scaling down.
    pub async fn update(&self, set: &Set, wanted @ Wanted { size, marks, serves }: Wanted) -> Result<(), StoreError> {
        let (ours, theirs, name) = (&self.fleet.spec, &set.spec, &set.key.name);
        let (recycle, is_active) = (ours.recycle.filter(|_| serves), set.is_current(self.fleet));
        let settled = theirs.scheduling == Some(ours.scheduling)
            && theirs.recycle == recycle
            && theirs.priorities == ours.priorities
            && theirs.allocation_overflow.clone().unwrap_or_default()
                == ours.allocation_overflow.clone().unwrap_or_default();
        if settled && theirs.replicas == size && set.marks() == marks && (!is_active || self.history.is_empty()) {
            return Ok(());
        }
        let mut spec = json!({
            "replicas": size,
            "scheduling": ours.scheduling,
            "priorities": Some(&ours.priorities).filter(|priorities| !priorities.is_empty()),
            "allocationOverflow": ours.allocation_overflow,
            "recycle": recycle,
        });
        crate::reconcile::status::erase_missing(&json!(theirs.allocation_overflow), &mut spec["allocationOverflow"]);
        let metadata = json!({ "annotations": self.annotations(wanted, is_active) });
        self.context.writer.patch(set, Part::Main, json!({ "metadata": metadata, "spec": spec })).await?;
        if marks.closed == Some(Closed::RolledBack) && set.marks().closed != marks.closed {
            let message = format!("GameServerSet {name} has failed as a canary, so the fleet goes back");
            self.events.warning(&self.fleet.key, &self.fleet.metadata.uid, "RolledBack", &message);
        } else if marks.is_trusted() && !set.marks().is_trusted() {
            self.say("RollingOut", &format!("GameServerSet {name} is no longer a canary, and rolls out"));
        }
        if theirs.replicas != size {
            let role = if is_active { "active" } else { "inactive" };
            let message = format!("Scaling {role} GameServerSet {name} from {} to {size}", theirs.replicas);
            self.say("ScalingGameServerSet", &message);
        }
        if !settled {
            self.say("UpdatingGameServerSet", &format!("Updated how GameServerSet {name} scales down"));
        }
        Ok(())
    }

    /// Deletes an old set that the cache shows to be empty. A precondition on the set says nothing of its servers, so
    /// the store is asked for them too, and one that appears even so is orphaned, not collected. It may have
    /// players by then, so it is shut down only when it is idle.
    pub async fn delete(&self, set: &Set) -> Result<(), StoreError> {
        let servers = self.context.writer.fetch_labelled::<Server>(keys::GAME_SERVER_SET, &set.key).await?;
        if servers.iter().any(|server| server.set.as_ref().is_some_and(|owner| owner.uid == set.metadata.uid)) {
            return Err(StoreError::Conflict);
        }
        let expected = Expected { uid: set.metadata.uid.clone(), version: Some(set.version()) };
        self.context.writer.delete(set, expected, Dependents::Orphan).await?;
        self.say("DeletingGameServerSet", &format!("Deleting inactive GameServerSet {}", set.key.name));
        Ok(())
    }
}

fn manifest(fleet: &Fleet, key: &Key, size: i32, annotations: Map<String, Value>) -> Value {
    let (spec, mut metadata) = (&fleet.spec, fleet.spec.template.metadata().clone());
    metadata.labels.insert(keys::FLEET.into(), fleet.key.name.clone());
    metadata.annotations.extend(annotations.into_iter().filter_map(|(key, value)| Some((key, value.as_str()?.into()))));
    let mut set = json!({
        "apiVersion": Kind::GameServerSet.api_version(),
        "kind": Kind::GameServerSet.name(),
        "metadata": metadata,
        "spec": { "replicas": size, "scheduling": spec.scheduling, "template": spec.template },
    });
    set["metadata"]["name"] = json!(key.name);
    set["metadata"]["ownerReferences"] = json!([OwnerReference::controller(Kind::Fleet, &fleet.metadata)]);
    if !spec.priorities.is_empty() {
        set["spec"]["priorities"] = json!(spec.priorities);
    }
    if let Some(overflow) = &spec.allocation_overflow {
        set["spec"]["allocationOverflow"] = json!(overflow);
    }
    if let Some(recycle) = spec.recycle {
        set["spec"]["recycle"] = json!(recycle);
    }
    set
}
