//! Links between replicas, with delay and one-way partitions. As with TCP, a partition holds messages and loses none.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, ready};

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use lanista_allocator::{ConnectError, Dialled, Link, Network};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

use super::world::World;

/// Delivers each item, and the end, at the time that `due` gives it as it arrives, or when `held` allows.
pub(super) fn delayed<T: Send + 'static>(
    mut source: impl Stream<Item = T> + Send + Unpin + 'static,
    mut due: impl FnMut() -> Instant + Send + 'static,
    held: impl Fn() -> Option<Instant> + Send + 'static,
) -> BoxStream<'static, T> {
    let (mut queue, mut ended) = (VecDeque::new(), false);
    let mut timer = Box::pin(sleep_until(Instant::now()));
    stream::poll_fn(move |context| {
        while !ended && let Poll::Ready(item) = source.poll_next_unpin(context) {
            ended = item.is_none();
            queue.push_back((due(), item));
        }
        loop {
            let Some((due, _)) = queue.front() else { return if ended { Poll::Ready(None) } else { Poll::Pending } };
            let due = held().map_or(*due, |held| held.max(*due));
            if due <= Instant::now() {
                return Poll::Ready(queue.pop_front().and_then(|(_, item)| item));
            }
            if timer.deadline() != due {
                timer.as_mut().reset(due);
            }
            ready!(timer.as_mut().poll(context));
        }
    })
    .boxed()
}

/// One replica's way to the others. A replica's address is its name.
pub(super) struct Peers {
    pub world: Arc<World>,
    pub from: Arc<str>,
}

fn direction<M: Send + 'static>(
    world: &Arc<World>,
    from: &Arc<str>,
    to: &Arc<str>,
) -> (mpsc::Sender<M>, BoxStream<'static, M>) {
    let (sender, messages) = Link::<M, ()>::channel();
    let (timing, world, path) = (world.clone(), world.clone(), (from.clone(), to.clone()));
    (sender, delayed(messages, move || Instant::now() + timing.latency(), move || world.partitioned_until(&path)))
}

impl Network for Peers {
    fn connect(&self, address: &str) -> BoxFuture<'static, Result<Dialled, ConnectError>> {
        let (world, from, to) = (self.world.clone(), self.from.clone(), Arc::<str>::from(address));
        async move {
            sleep(world.latency()).await;
            let paths = [(from.clone(), to.clone()), (to.clone(), from.clone())];
            while let Some(until) = paths.iter().find_map(|path| world.partitioned_until(path)) {
                sleep_until(until).await;
            }
            let ((asks, asked), (tells, told)) = (direction(&world, &from, &to), direction(&world, &to, &from));
            let listener = world.allocators().into_iter().find(|allocator| allocator.process.name == to);
            match listener.is_some_and(|listener| listener.replica.accept(Link { sender: tells, receiver: asked })) {
                true => Ok(Link { sender: asks, receiver: told }),
                false => Err(ConnectError::Refused),
            }
        }
        .boxed()
    }
}
