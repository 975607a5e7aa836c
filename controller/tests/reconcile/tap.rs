//! A store that stands between one controller and the real one: it keeps the controller to a namespace, logs its
//! writes, and can hold up its watches and writes or lose their answers.

// The tests on a real API server use this too, and each its own part.
#![allow(dead_code)]

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::StreamExt;
use lanista_api::Kind;
use lanista_store::layer::{Answer, Layer, Request, Verb};
use lanista_store::{SharedStore, StoreError};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::support::parse;

#[derive(Clone, Debug)]
pub struct Write {
    pub verb: &'static str,
    pub kind: Kind,
    pub name: String,
    pub body: Value,
    pub result: Option<Result<(), StoreError>>,
}

pub enum Fate {
    Pass,
    /// It waits until the rule is changed.
    Hold,
    Refuse(StoreError),
    /// It lands, and the controller does not hear so.
    LoseAnswer,
}

type Rule = Box<dyn Fn(&Write) -> Fate + Send + Sync>;

pub struct Tap {
    store: SharedStore,
    namespace: String,
    writes: Mutex<Vec<Write>>,
    rule: watch::Sender<Rule>,
    stalled: watch::Sender<BTreeSet<Kind>>,
}

impl Tap {
    pub fn new(store: SharedStore, namespace: &str) -> Arc<Self> {
        let rule = watch::Sender::<Rule>::new(Box::new(|_| Fate::Pass));
        Arc::new(Self {
            store,
            namespace: namespace.into(),
            writes: Mutex::default(),
            rule,
            stalled: Default::default(),
        })
    }

    /// Every write so far. One that is held has no result yet.
    pub fn writes(&self) -> Vec<Write> {
        self.writes.lock().clone()
    }

    pub fn count(&self, verb: &str, kind: Kind) -> usize {
        self.writes.lock().iter().filter(|write| (write.verb, write.kind) == (verb, kind)).count()
    }

    pub fn set_rule(&self, rule: impl Fn(&Write) -> Fate + Send + Sync + 'static) {
        self.rule.send_modify(|old| *old = Box::new(rule));
    }

    /// Holds back the watch events of these kinds, and lets those of the others through.
    pub fn stall(&self, kinds: &[Kind]) {
        self.stalled.send_replace(kinds.iter().copied().collect());
    }

    async fn write<T>(
        &self,
        (verb, kind, name, body): (&'static str, Kind, &str, Value),
        send: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let write = Write { verb, kind, name: name.into(), body, result: None };
        let at = {
            let mut writes = self.writes.lock();
            writes.push(write.clone());
            writes.len() - 1
        };
        let mut rules = self.rule.subscribe();
        let result = loop {
            let fate = rules.borrow_and_update()(&write);
            match fate {
                Fate::Pass => break send.await,
                Fate::Hold => rules.changed().await.unwrap(),
                Fate::Refuse(error) => break Err(error),
                Fate::LoseAnswer => break send.await.and(Err(StoreError::Unknown("the answer was lost".into()))),
            }
        };
        self.writes.lock()[at].result = Some(result.as_ref().map(drop).map_err(Clone::clone));
        result
    }
}

#[async_trait]
impl Layer for Tap {
    async fn handle(&self, mut request: Request) -> Result<Answer, StoreError> {
        let kind = request.kind;
        let write = match &mut request.verb {
            Verb::Get { .. } => None,
            Verb::List { scope, .. } | Verb::Version { scope } | Verb::Watch { scope, .. } => {
                scope.namespace = kind.is_namespaced().then(|| self.namespace.clone());
                None
            }
            Verb::Create { object, .. } => {
                let body = parse(object);
                Some(("create", body["metadata"]["name"].as_str().unwrap_or_default().to_owned(), body))
            }
            Verb::Patch { key, patch, .. } | Verb::PatchFact { key, patch, .. } => {
                Some(("patch", key.name.clone(), patch.clone()))
            }
            Verb::Delete { key, .. } => Some(("delete", key.name.clone(), Value::Null)),
        };
        let send = request.send(&*self.store);
        if let Some((verb, name, body)) = write {
            return self.write((verb, kind, &name, body), send).await;
        }
        let stalled = self.stalled.subscribe();
        let hold = move |event| {
            let mut stalled = stalled.clone();
            async move {
                stalled.wait_for(|kinds| !kinds.contains(&kind)).await.ok();
                event
            }
        };
        Ok(match send.await? {
            Answer::Events(events) => Answer::Events(events.then(hold).boxed()),
            other => other,
        })
    }
}
