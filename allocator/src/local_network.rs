//! Links between replicas that run in one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;

use crate::Replica;
use crate::peer::{Accepted, ConnectError, Dialled, Link, Network};

#[derive(Clone, Default)]
pub struct LocalNetwork {
    replicas: Arc<Mutex<BTreeMap<String, Replica>>>,
}

impl LocalNetwork {
    /// Makes `replica` the one at `address`, which can be any text.
    pub fn listen(&self, address: impl Into<String>, replica: &Replica) {
        self.replicas.lock().insert(address.into(), replica.clone());
    }
}

impl Network for LocalNetwork {
    fn connect(&self, address: &str) -> BoxFuture<'static, Result<Dialled, ConnectError>> {
        let ((asks, asked), (tells, told)) = (Dialled::channel(), Accepted::channel());
        let theirs = Link { sender: tells, receiver: asked.boxed() };
        let accepted = self.replicas.lock().get(address).is_some_and(|replica| replica.accept(theirs));
        let ours = Link { sender: asks, receiver: told.boxed() };
        std::future::ready(if accepted { Ok(ours) } else { Err(ConnectError::Refused) }).boxed()
    }
}
