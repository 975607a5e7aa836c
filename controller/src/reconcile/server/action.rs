//! The writes and the events of each step in a GameServer's life.

use lanista_api::ending::{Ending, Reason};
use lanista_api::keys::READY_CONTAINER_ID;
use lanista_api::ledger::{ACCEPTANCE, ENROLMENT, INVITATION};
use lanista_api::resources::{PortPolicy, State, StatusPort};
use lanista_api::{Closed, admission, keys};
use lanista_store::{Dependents, Expected, Part, StoreError};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::pod;
use super::step::Update;
use crate::reconcile::Context;
use crate::reconcile::events::Events;
use crate::reconcile::ports::split;
use crate::reconcile::view::{ERRORED_AT, Pod, Server, Trouble, is_our_finalizer};

type Written = Result<(), StoreError>;

pub(super) struct Action<'a> {
    pub context: &'a Context,
    pub events: &'a Events,
    pub server: &'a Server,
}

fn state_patch(state: State) -> Value {
    json!({ "status": { "state": state } })
}

fn ending_patch(ending: &Ending) -> Value {
    json!({ "metadata": { "annotations": { keys::ENDING: ending.to_string() } } })
}

impl Action<'_> {
    fn say(&self, reason: State, message: &str) {
        self.events.normal(&self.server.key, &self.server.uid, reason.as_str(), message);
    }

    pub fn warn(&self, reason: &str, message: &str) {
        self.events.warning(&self.server.key, &self.server.uid, reason, message);
    }

    async fn decide(&self, patch: Value) -> Written {
        self.context.writer.decide(self.server, patch).await
    }

    async fn patch_fact(&self, patch: Value) -> Written {
        self.context.writer.patch_fact(self.server, patch).await
    }

    /// The whole object, with the defaults that it lacks if no webhook saw it.
    fn defaulted(&self) -> Value {
        let object = self.server.object.as_ref().and_then(|object| serde_json::from_slice(object).ok());
        let mut object = object.unwrap_or_else(|| json!({}));
        admission::default_game_server(&mut object);
        object
    }

    pub async fn assign_ports(&self) -> Written {
        let object = self.defaulted();
        let ports: Vec<_> = serde_json::from_value(object["spec"]["ports"].clone()).unwrap_or_default();
        let held = match self.context.writer.hold_ports(&ports) {
            Ok(held) => held,
            Err(why) => return self.fail(Ending::new(Reason::InvalidTemplate, why.to_string())).await,
        };
        let Value::Object(metadata) = &object["metadata"] else { return Ok(()) };
        let metadata = json!({ "annotations": metadata.get("annotations"), "finalizers": metadata.get("finalizers") });
        let mut change = json!({ "metadata": metadata, "spec": object["spec"], "status": object["status"] });
        change["status"]["state"] = json!(State::Creating);
        if !held.ports.is_empty() {
            change["spec"]["ports"] = json!(held.ports);
        }
        self.decide(change).await?;
        self.say(State::PortAllocation, "Port allocated");
        Ok(())
    }

    /// Returns the refusal, if it is one that may pass. The scheduler is asked to prefer these `nodes`.
    pub async fn create_pod(&self, nodes: &[String]) -> Result<Option<Trouble>, StoreError> {
        let (Context { informer, writer, settings, .. }, server) = (self.context, self.server);
        let created = match pod::build(&self.defaulted(), &settings.sidecar).and_then(|it| pod::prefer(it, nodes)) {
            Ok(pod) => writer.create::<Pod>(&server.key.namespace, &pod).await,
            Err(why) => Err(StoreError::Invalid(why.to_string())),
        };
        match created {
            Ok(()) => self.say(State::Creating, &format!("Pod {} created", server.key.name)),
            Err(StoreError::AlreadyExists) => match writer.fetch::<Pod>(&server.key).await? {
                Some(pod) if pod.server == server.uid => informer.learn(pod),
                _ => return Ok(Some(Trouble::new("PodRefused", "another Pod has its name"))),
            },
            Err(StoreError::Forbidden(why)) if may_pass(&why) => return Ok(Some(Trouble::new("QuotaExceeded", why))),
            // A webhook that cannot do its work often says so with a 400.
            Err(StoreError::Invalid(why)) if why.contains("admission webhook") => {
                return Ok(Some(Trouble::new("PodRefused", why)));
            }
            Err(StoreError::Forbidden(why)) => self.fail(Ending::new(Reason::PodRefused, why)).await?,
            Err(StoreError::Invalid(why)) => self.fail(Ending::new(Reason::InvalidTemplate, why)).await?,
            Err(error) => {
                self.warn("Creating", &format!("error creating Pod for GameServer {}: {error}", server.key.name));
                return Err(error);
            }
        }
        Ok(None)
    }

    pub async fn update(&self, Update { state, place, ready_container }: Update) -> Written {
        let server = self.server;
        let mut change = state_patch(state);
        let ports = split(&server.ports);
        if ports.len() != server.ports.len() {
            change["spec"] = json!({ "ports": ports });
        }
        if let Some(id) = ready_container {
            change["metadata"] = json!({ "annotations": { READY_CONTAINER_ID: id } });
        }
        if server.state == State::RequestReady {
            // The last match is over, and its keys with it. Not every sidecar says so itself.
            for key in keys::OF_A_MATCH.into_iter().chain([keys::ENDING]) {
                change["metadata"]["annotations"][key] = Value::Null;
            }
        }
        for (key, value) in self.ledger_annotations(state) {
            change["metadata"]["annotations"][key] = json!(value);
        }
        if let Some(place) = &place {
            let ports = ports.into_iter().map(|port| StatusPort {
                port: if port.port_policy == PortPolicy::None { port.container_port } else { port.host_port },
                name: port.name,
            });
            change["status"] = json!({
                "state": state,
                "nodeName": place.node,
                "address": place.address,
                "addresses": place.addresses,
                "ports": ports.collect::<Vec<_>>(),
            });
        }
        if state == server.state && !state.is_before_ready() {
            // Only its place changes, which nobody else writes.
            change["status"].as_object_mut().map(|status| status.remove("state"));
            self.patch_fact(change).await?;
        } else {
            self.decide(change).await?;
        }
        if server.dev_address.is_some() {
            return Ok(());
        }
        match place {
            Some(_) if server.address.is_empty() => self.say(state, "Address and port populated"),
            Some(place) if place.address != server.address => self.warn(state.as_str(), "The node's address changed"),
            _ => {}
        }
        if server.state == State::RequestReady {
            self.say(state, "SDK.Ready() complete");
        }
        Ok(())
    }

    /// A server is invited to the ledger as it is Scheduled, and enrolled as it becomes Ready, so neither costs a write.
    fn ledger_annotations(&self, next: State) -> Vec<(&'static str, Option<String>)> {
        let server = self.server;
        let invitation = self.context.reports.lock().invitation(Instant::now()).filter(|_| server.enrolled.is_none());
        match (next, invitation, &server.accepted) {
            (State::Scheduled, Some(invitation), _) if server.state < next => {
                vec![(INVITATION, Some(invitation.to_string()))]
            }
            (State::Ready, Some(invitation), Some(ledger))
                if server.state == State::RequestReady && *ledger == invitation.ledger =>
            {
                let enrolment = invitation.enrolment(server.version.0).to_string();
                vec![(ENROLMENT, Some(enrolment)), (INVITATION, None), (ACCEPTANCE, None)]
            }
            (State::Ready, _, Some(_)) => vec![(ACCEPTANCE, None)],
            _ => Vec::new(),
        }
    }

    /// For a server that can get no Pod.
    async fn fail(&self, ending: Ending) -> Written {
        let mut change = ending_patch(&ending);
        change["metadata"]["annotations"][ERRORED_AT] = format!("{:.0}", self.context.settings.clock.now()).into();
        change["status"]["state"] = json!(State::Error);
        self.decide(change).await.inspect(|()| self.report_end(State::Error, &ending))
    }

    /// `is_certain` says that no allocation could save the server.
    pub async fn end(&self, state: State, ending: Ending, is_certain: bool) -> Written {
        let mut change = ending_patch(&ending);
        // Nothing races it before Ready, and a late copy must not end a server that has started since.
        if is_certain && !self.server.is_new() {
            change["status"]["state"] = json!(state);
            self.patch_fact(change).await?;
        } else {
            self.context.writer.claim(self.server, state, change).await?;
        }
        self.report_end(state, &ending);
        Ok(())
    }

    fn report_end(&self, state: State, ending: &Ending) {
        let message = format!("The server ended: {}", ending.message);
        match state {
            State::Shutdown => self.say(state, &message),
            _ => self.warn(state.as_str(), &message),
        }
    }

    pub async fn close(&self, reason: Closed) -> Written {
        let reason = reason.as_str();
        self.patch_fact(json!({ "metadata": { "labels": { keys::CLOSED: reason } } })).await?;
        self.say(self.server.state, &format!("Closed to new players: {reason}"));
        Ok(())
    }

    pub async fn reopen(&self) -> Written {
        self.decide(json!({ "metadata": { "labels": { keys::CLOSED: null } } })).await
    }

    pub async fn share(&self, percent: Option<i32>) -> Written {
        self.patch_fact(json!({ "metadata": { "labels": { keys::CANARY: percent.map(|it| it.to_string()) } } })).await
    }

    /// It stores no ending, which would outlast a claim that a confirmation makes void.
    pub async fn reclaim(&self) -> Written {
        self.context.writer.claim(self.server, State::Shutdown, json!({})).await?;
        self.context.metrics.reclaimed(self.server);
        self.warn("Shutdown", "The game did not confirm its allocation in time");
        Ok(())
    }

    pub async fn settle_ack(&self) -> Written {
        self.decide(json!({ "metadata": { "annotations": { keys::ACK_PENDING: null } } })).await
    }

    pub async fn delete(&self) -> Written {
        let expected = Expected { uid: self.server.uid.clone(), version: None };
        self.context.writer.delete(self.server, expected, Dependents::Collect).await?;
        self.say(State::Shutdown, "Deletion started");
        Ok(())
    }

    pub async fn remove_finalizers(&self) -> Written {
        let others: Vec<_> = self.server.finalizers.iter().filter(|name| !is_our_finalizer(name)).collect();
        // If another has removed its own meanwhile this is refused, since none may be added any more.
        self.patch_fact(json!({ "metadata": { "finalizers": others } })).await
    }

    pub async fn delete_pod(&self, pod: &Pod) -> Written {
        self.context.writer.delete(pod, Expected { uid: pod.uid.clone(), version: None }, Dependents::Collect).await?;
        self.say(self.server.state, &format!("Deleting Pod {}", pod.key.name));
        Ok(())
    }

    pub async fn mark_pod(&self, pod: &Pod) -> Written {
        let annotations = json!({ READY_CONTAINER_ID: pod.game.id });
        self.context.writer.patch(pod, Part::Main, json!({ "metadata": { "annotations": annotations } })).await
    }
}

/// Whether a refusal is for want of room in a quota. One for a Pod that states no resources never passes.
fn may_pass(refusal: &str) -> bool {
    refusal.contains("exceeded quota") || refusal.contains("status unknown for quota")
}
