//! The calls that are answered only once a write has landed.

use tokio::sync::oneshot;

use super::changes::Changes;
use super::seats::SeatCall;
use super::server::{Server, Status};
use crate::SdkError;

pub type Reply<T> = oneshot::Sender<Result<T, SdkError>>;

pub struct SeatCaller {
    pub call: SeatCall,
    reply: Reply<Status>,
    /// What it is told if the write that it is in lands.
    verdict: Result<Status, SdkError>,
}

impl SeatCaller {
    pub fn new(call: SeatCall, reply: Reply<Status>) -> Self {
        Self { call, reply, verdict: Err(SdkError::Unavailable) }
    }
}

#[derive(Default)]
pub struct Callers {
    /// Of conditional Ready. Dropping one says no.
    pub ready: Vec<oneshot::Sender<()>>,
    /// Of Allocate and Reserve.
    pub state: Vec<Reply<()>>,
    /// In the order of their calls.
    pub seats: Vec<SeatCaller>,
}

impl Callers {
    pub fn count(&self) -> usize {
        self.ready.len() + self.state.len() + self.seats.len()
    }

    pub fn is_anyone_waiting(&self) -> bool {
        self.ready.iter().any(|reply| !reply.is_closed())
            || self.state.iter().any(|reply| !reply.is_closed())
            || self.seats.iter().any(|caller| !caller.reply.is_closed())
    }

    /// Whether one that asked for a seat has stopped waiting.
    pub fn has_deserter(&self) -> bool {
        self.seats.iter().any(|caller| caller.reply.is_closed())
    }

    /// A seat that nobody waits for is not taken, since its caller may ask again.
    pub fn forget_departed(&mut self) {
        self.ready.retain(|reply| !reply.is_closed());
        self.state.retain(|reply| !reply.is_closed());
        self.seats.retain(|caller| !caller.reply.is_closed());
    }

    pub fn append(&mut self, later: Self) {
        self.ready.extend(later.ready);
        self.state.extend(later.state);
        self.seats.extend(later.seats);
    }

    /// Applies each call that fits to `server`, in turn. Returns all that they changed.
    pub fn judge_seats(&mut self, server: &mut Server) -> Changes {
        let mut all = Changes::default();
        for SeatCaller { call, verdict, .. } in &mut self.seats {
            *verdict = call.plan(server).map(|changes| {
                changes.apply_data(server);
                all.then(changes);
                call.answer(server)
            });
        }
        all
    }

    /// What they asked for is stored.
    pub fn answer(mut self) {
        self.answer_state(Ok(()));
        self.ready.into_iter().for_each(|reply| _ = reply.send(()));
        self.seats.into_iter().for_each(|caller| _ = caller.reply.send(caller.verdict));
    }

    pub fn answer_state(&mut self, answer: Result<(), SdkError>) {
        self.state.drain(..).for_each(|reply| _ = reply.send(answer.clone()));
    }

    pub fn refuse_seats(&mut self, error: &SdkError) {
        self.seats.drain(..).for_each(|caller| _ = caller.reply.send(Err(error.clone())));
    }
}
