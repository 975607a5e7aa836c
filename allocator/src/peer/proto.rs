//! The peers' messages, to the wire and back.

use std::sync::Arc;

use lanista_api::Version;
use lanista_api::allocation::CheckedRequest;
use lanista_api::proto::AllocationRequest;
use lanista_api::resources::Counter;
use serde_json::value::RawValue;

pub use self::generated::*;
use super::message::{self, Decline};
use crate::AllocateError;
use crate::model::{self, AllocationId, Attributes, Details, Job, Journal, List, Name, Pairs, Room, State};

#[allow(clippy::all)]
mod generated {
    tonic::include_proto!("lanista.peer.v2");
}

impl From<message::ToOwner> for ToOwner {
    fn from(message: message::ToOwner) -> Self {
        let kind = match message {
            message::ToOwner::Forward(forward) => to_owner::Kind::Forward(Box::new(forward.into())),
            message::ToOwner::Cancel(id) => to_owner::Kind::Cancel(id.0),
            message::ToOwner::State(server) => to_owner::Kind::State(Box::new(server.into())),
        };
        Self { kind: Some(kind) }
    }
}

impl ToOwner {
    pub(crate) fn read(self) -> Option<message::ToOwner> {
        Some(match self.kind? {
            to_owner::Kind::Forward(forward) => message::ToOwner::Forward((*forward).into()),
            to_owner::Kind::Cancel(id) => message::ToOwner::Cancel(AllocationId(id)),
            to_owner::Kind::State(server) => message::ToOwner::State((*server).into()),
        })
    }
}

impl From<message::ToEntry> for ToEntry {
    fn from(message: message::ToEntry) -> Self {
        use to_entry::Kind;
        let kind = match message {
            message::ToEntry::Heartbeat(message::Heartbeat { clock_ms, serving, leaving }) => {
                Kind::Heartbeat(Heartbeat { clock_ms, serving, leaving })
            }
            message::ToEntry::State(server) => Kind::State(server.into()),
            message::ToEntry::Gone(name) => Kind::Gone(Server::outline(&name, Version(0), &Attributes::default())),
            message::ToEntry::Hint { name, version, attributes } => {
                Kind::Hint(Server::outline(&name, version, &attributes))
            }
            message::ToEntry::Reply(id, reply) => Kind::Reply(Reply::new(id, reply)),
        };
        Self { kind: Some(kind) }
    }
}

impl ToEntry {
    pub(crate) fn read(self) -> Option<message::ToEntry> {
        use to_entry::Kind;
        Some(match self.kind? {
            Kind::Heartbeat(Heartbeat { clock_ms, serving, leaving }) => {
                message::ToEntry::Heartbeat(message::Heartbeat { clock_ms, serving, leaving })
            }
            Kind::State(server) => message::ToEntry::State(server.into()),
            Kind::Gone(server) => message::ToEntry::Gone(server.name()),
            Kind::Hint(server) => message::ToEntry::Hint {
                name: server.name(),
                version: Version(server.version),
                attributes: server.attributes(),
            },
            Kind::Reply(reply) => message::ToEntry::Reply(AllocationId(reply.id), reply.into()),
        })
    }
}

impl From<message::Forward> for Forward {
    fn from(forward: message::Forward) -> Self {
        let message::Forward { id, job, server, tag, alone, sent_ms, deadline_ms, wait_until_ms, traceparent } =
            forward;
        let request = Some(AllocationRequest::new(&*job.namespace, &job.spec));
        let (server, version) = server.map_or((None, 0), |(name, version)| (Some(name.to_string()), version.0));
        let tag = tag.map(|model::KeyTag { digest: [key_high, key_low], request, seconds }| KeyTag {
            key_high,
            key_low,
            request,
            seconds,
        });
        Self { id: id.0, request, server, version, tag, alone, sent_ms, deadline_ms, wait_until_ms, traceparent }
    }
}

impl From<Forward> for message::Forward {
    fn from(forward: Forward) -> Self {
        let Forward { id, request, server, version, tag, alone, sent_ms, deadline_ms, wait_until_ms, traceparent } =
            forward;
        let CheckedRequest { namespace, spec, .. } = CheckedRequest::trusted(request.unwrap_or_default());
        let (job, server) = (
            Arc::new(Job { traceparent: traceparent.clone(), ..Job::new(&namespace, spec) }),
            server.map(|name| (name.into(), Version(version))),
        );
        let tag = tag.map(|KeyTag { key_high, key_low, request, seconds }| model::KeyTag {
            digest: [key_high, key_low],
            request,
            seconds,
        });
        Self { id: AllocationId(id), job, server, tag, alone, sent_ms, deadline_ms, wait_until_ms, traceparent }
    }
}

impl Reply {
    fn new(id: AllocationId, reply: message::Reply) -> Self {
        use reply::Outcome;
        let version = match reply {
            message::Reply::Granted(_, version) | message::Reply::Declined(Decline::KeyHeld(version)) => version.0,
            _ => 0,
        };
        let outcome = match reply {
            message::Reply::Granted(allocation, _) => Outcome::Granted(allocation.into()),
            message::Reply::Declined(Decline::Taken) => Outcome::Taken(true),
            message::Reply::Declined(Decline::Behind) => Outcome::Behind(true),
            message::Reply::Declined(Decline::KeyHeld(_)) => Outcome::KeyHeld(true),
            message::Reply::Declined(Decline::NotNow) => Outcome::NotNow(true),
            message::Reply::Failed(error) => match error {
                AllocateError::NoneAvailable(why) => Outcome::NoneAvailable((&why).into()),
                AllocateError::Unavailable(why) => Outcome::Unavailable(why),
                AllocateError::OutcomeUnknown(why) => Outcome::OutcomeUnknown(why),
                AllocateError::DeadlineExceeded => Outcome::DeadlineExceeded(true),
                AllocateError::KeyReused => Outcome::KeyReused(true),
                AllocateError::Unconfirmed(server) => Outcome::Unconfirmed(server),
                AllocateError::Ended(why) => Outcome::Ended(why),
                AllocateError::Refused(why) => Outcome::Refused(why),
            },
        };
        Self { id: id.0, version, outcome: Some(outcome) }
    }
}

impl From<Reply> for message::Reply {
    fn from(Reply { version, outcome, .. }: Reply) -> Self {
        use reply::Outcome;
        let unknown = || Outcome::OutcomeUnknown("a later release gave an answer that this one cannot read".into());
        match outcome.unwrap_or_else(unknown) {
            Outcome::Granted(allocation) => Self::Granted(allocation.into(), Version(version)),
            Outcome::Taken(_) => Self::Declined(Decline::Taken),
            Outcome::Behind(_) => Self::Declined(Decline::Behind),
            Outcome::KeyHeld(_) => Self::Declined(Decline::KeyHeld(Version(version))),
            Outcome::NotNow(_) => Self::Declined(Decline::NotNow),
            Outcome::NoneAvailable(why) => Self::Failed(AllocateError::NoneAvailable((&why).into())),
            Outcome::Unavailable(why) => Self::Failed(AllocateError::Unavailable(why)),
            Outcome::OutcomeUnknown(why) => Self::Failed(AllocateError::OutcomeUnknown(why)),
            Outcome::DeadlineExceeded(_) => Self::Failed(AllocateError::DeadlineExceeded),
            Outcome::KeyReused(_) => Self::Failed(AllocateError::KeyReused),
            Outcome::Unconfirmed(server) => Self::Failed(AllocateError::Unconfirmed(server)),
            Outcome::Ended(why) => Self::Failed(AllocateError::Ended(why)),
            Outcome::Refused(why) => Self::Failed(AllocateError::Refused(why)),
        }
    }
}

const STATES: [(State, server::State); 3] = [
    (State::Ready, server::State::Ready),
    (State::Allocated, server::State::Allocated),
    (State::Between, server::State::Between),
];

impl Server {
    fn outline(name: &Name, version: Version, attributes: &Attributes) -> Self {
        let counter = |Counter { count, capacity }| server::Counter { count, capacity };
        let list = |list: &List| server::List {
            capacity: list.capacity,
            values: list.values.iter().map(|value| value.to_string()).collect(),
        };
        Self {
            namespace: name.namespace.to_string(),
            name: name.name.to_string(),
            version: version.0,
            state: STATES.iter().find(|(ours, _)| *ours == attributes.state).map_or(0, |(_, sent)| *sent as i32),
            deleting: attributes.deleting,
            keys_are_full: attributes.room.keys_are_full,
            labels: attributes.labels.to_map(),
            counters: attributes.counters.iter().map(|(key, held)| (key.to_string(), counter(*held))).collect(),
            lists: attributes.lists.iter().map(|(key, held)| (key.to_string(), list(held))).collect(),
            ..Self::default()
        }
    }

    fn name(&self) -> Name {
        Name { namespace: self.namespace.as_str().into(), name: self.name.as_str().into() }
    }

    fn attributes(&self) -> Attributes {
        let counter = |server::Counter { count, capacity }| Counter { count, capacity };
        let list = |list: &server::List| List {
            capacity: list.capacity,
            values: list.values.iter().map(|value| value.as_str().into()).collect(),
        };
        Attributes {
            state: STATES.iter().find(|(_, sent)| *sent == self.state()).map_or(State::Other, |(ours, _)| *ours),
            deleting: self.deleting,
            closed: self.labels.get(lanista_api::keys::CLOSED).map(|reason| lanista_api::Closed::of(reason)),
            room: Room::uncrowded(self.keys_are_full),
            labels: Pairs::default().with(&self.labels),
            counters: self.counters.iter().map(|(key, held)| (key.as_str().into(), counter(*held))).collect(),
            lists: self.lists.iter().map(|(key, held)| (key.as_str().into(), list(held))).collect(),
        }
    }
}

impl From<model::Server> for Server {
    fn from(model::Server { name, version, node, attributes, journal, details }: model::Server) -> Self {
        let [addresses, ports] =
            [&details.addresses, &details.ports].map(|json| json.as_ref().map(|it| it.to_string()));
        Self {
            uid: details.uid.to_string(),
            node: node.to_string(),
            annotations: details.annotations.to_map(),
            journal: journal.to_string(),
            addresses,
            ports,
            address: details.address.to_string(),
            ..Self::outline(&name, version, &attributes)
        }
    }
}

impl From<Server> for model::Server {
    fn from(server: Server) -> Self {
        let (name, attributes) = (server.name(), server.attributes());
        let Server { version, uid, node, annotations, journal, addresses, ports, address, .. } = server;
        let [addresses, ports] = [addresses, ports].map(|json| RawValue::from_string(json?).ok());
        let annotations = Pairs::default().with(&annotations);
        let details = Arc::new(Details {
            uid: uid.into(),
            has_managed_fields: false,
            annotations,
            address: address.into(),
            addresses,
            ports,
        });
        Self { name, version: Version(version), node: node.into(), attributes, journal: Journal::default(), details }
            .with_journal(&journal)
    }
}

#[cfg(test)]
mod tests {
    use lanista_api::allocation::{Explanation, Tally};
    use prost::Message;
    use serde_json::json;

    use super::*;

    fn server() -> model::Server {
        let annotations = json!({
            "lanista.dev/allocation-id": "00000000000000ff", "lanista.dev/allocations": "2 1 0! 0 5 AAAAAAAAAP8",
        });
        let metadata = json!({
            "namespace": "games", "name": "a", "uid": "u", "resourceVersion": "7",
            "labels": { "lanista.dev/closed": "PodDeleted", "mode": "duel" }, "annotations": annotations,
        });
        let status = json!({
            "state": "Allocated", "nodeName": "n", "address": "10.0.0.1", "ports": [{ "name": "game", "port": 7000 }],
            "addresses": [{ "type": "InternalIP", "address": "10.0.0.1" }],
            "counters": { "rooms": { "count": 1, "capacity": 4 } },
            "lists": { "players": { "capacity": 2, "values": ["b", "a"] } },
        });
        model::Server::decode(json!({ "metadata": metadata, "status": status }).to_string().as_bytes()).unwrap()
    }

    #[test]
    fn every_message_to_an_entry_replica_arrives_as_it_was_sent() {
        let (server, id, version) = (server(), AllocationId(255), Version(7));
        let tally = Tally { labels: 1, state: 2, counters: 3, lists: 4, actions: 5, matched: 0 };
        let errors = [
            AllocateError::NoneAvailable(Explanation { selectors: vec![tally] }),
            AllocateError::stopping(),
            AllocateError::moved_on(),
            AllocateError::DeadlineExceeded,
            AllocateError::KeyReused,
            AllocateError::Unconfirmed("a".into()),
            AllocateError::Ended("a".into()),
            AllocateError::Refused("too large".into()),
        ];
        let declines = [Decline::Taken, Decline::Behind, Decline::KeyHeld(version), Decline::NotNow];
        let replies = errors.map(message::Reply::Failed).into_iter().chain(declines.map(message::Reply::Declined));
        let replies = replies.chain([message::Reply::Granted(server.allocation(id, &server.attributes), version)]);
        let others = [
            message::ToEntry::Heartbeat(message::Heartbeat { clock_ms: 5, serving: true, leaving: false }),
            message::ToEntry::Gone(server.name.clone()),
            message::ToEntry::Hint { name: server.name.clone(), version, attributes: server.attributes.clone() },
            message::ToEntry::State(server.clone()),
        ];
        for message in replies.map(|reply| message::ToEntry::Reply(id, reply)).chain(others) {
            let (sent, bytes) = (format!("{message:?}"), ToEntry::from(message).encode_to_vec());
            assert_eq!(format!("{:?}", ToEntry::decode(&bytes[..]).unwrap().read().unwrap()), sent);
        }
    }

    #[test]
    fn a_forward_arrives_as_it_was_sent() {
        let spec = json!({
            "selectors": [{
                "state": "Allocated", "match_labels": { "mode": "duel" }, "counters": { "rooms": { "min_available": 1 } },
                "match_expressions": [{ "key": "map", "operator": "NotIn", "values": ["old"] }],
                "lists": { "players": { "contains_value": "a" } },
            }],
            "scheduling": "Distributed", "priorities": [{ "type": "List", "key": "players", "order": "Descending" }],
            "counters": { "rooms": { "capacity": 9, "delta": -2 } }, "lists": { "players": { "add_values": ["c"] } },
            "labels": { "a": "b" }, "annotations": { "c": "d" }, "idempotency_key": "k", "strict": true,
            "wait": { "secs": 1, "nanos": 0 }, "ack_timeout": { "secs": 2, "nanos": 0 }, "wait_for_ack": true,
        });
        let traceparent = Some("00-1-2-01".to_owned());
        let job = Job::new("games", serde_json::from_value(spec).unwrap());
        let job = Arc::new(Job { traceparent: traceparent.clone(), ..job });
        let message = message::ToOwner::Forward(message::Forward {
            id: AllocationId(u64::MAX),
            tag: model::KeyTag::of("games", &job.spec),
            job,
            traceparent,
            server: Some(("a".into(), Version(7))),
            alone: true,
            sent_ms: 1,
            deadline_ms: 2,
            wait_until_ms: Some(3),
        });
        let (sent, bytes) = (format!("{message:?}"), ToOwner::from(message).encode_to_vec());
        assert_eq!(format!("{:?}", ToOwner::decode(&bytes[..]).unwrap().read().unwrap()), sent);
    }

    #[test]
    fn a_reply_of_a_later_release_leaves_the_outcome_unknown() {
        let reply = message::Reply::from(Reply { id: 1, ..Reply::default() });
        assert!(matches!(reply, message::Reply::Failed(AllocateError::OutcomeUnknown(_))));
    }
}
