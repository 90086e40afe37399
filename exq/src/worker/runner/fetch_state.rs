//! What a runner knows of a queue in the store, and so whether a fetch is worth a round trip.

use tokio::time::Instant;

use crate::store::{Fetched, Rest, Supply};
use crate::wire::Timestamp;

#[derive(Default)]
pub(super) struct FetchState {
    belief: Belief,
    /// Kept apart from `belief`, so that the reply to an earlier fetch can't erase it.
    woken: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Belief {
    /// No job may start. If partitions rest, the first does so until then.
    Empty(Option<Rest>, Option<Instant>),
    /// A limit or a pause keeps jobs back until then, at least as far as is known.
    Limited(Instant),
    /// There is a sign of a job. One lane asks, and the other waits for the answer.
    #[default]
    Hopeful,
    Asking,
    Plenty,
}

/// A queue with nothing to fetch, and what keeps its jobs back if it has any.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Emptiness(pub Option<Rest>);

impl FetchState {
    /// What a watcher must know, if the queue is to be watched.
    pub fn emptiness(&self) -> Option<Emptiness> {
        if let Belief::Empty(rest, _) = self.belief { Some(Emptiness(rest)) } else { None }
    }

    pub fn may_have_jobs(&self) -> bool {
        self.is_worth_asking() || self.belief == Belief::Asking
    }

    pub fn is_worth_asking(&self) -> bool {
        self.woken || matches!(self.belief, Belief::Hopeful | Belief::Plenty)
    }

    /// Notes that a fetch is on its way.
    pub fn ask(&mut self) {
        self.woken = false;
        if self.belief == Belief::Hopeful {
            self.belief = Belief::Asking;
        }
    }

    /// Notes the reply to a fetch.
    pub fn learn(&mut self, fetched: &Fetched, now: Instant) {
        self.belief = match fetched.supply {
            Supply::More => Belief::Plenty,
            Supply::Drained => Belief::Empty(None, None),
            Supply::Resting(rest) => {
                let wait = (rest.until < Timestamp::MAX).then(|| rest.until.since(fetched.time));
                Belief::Empty(Some(rest), wait.and_then(|wait| now.checked_add(wait)))
            }
            Supply::Limited(wait) => Belief::Limited(now + wait),
        };
    }

    pub fn note_arrival(&mut self) {
        if self.emptiness().is_some() {
            self.belief = Belief::Hopeful;
        }
    }

    pub fn wake(&mut self) {
        self.woken = true;
    }

    pub fn limited_until(&self) -> Option<Instant> {
        match self.belief {
            Belief::Limited(until) => Some(until),
            Belief::Empty(_, until) => until,
            _ => None,
        }
    }

    pub fn advance(&mut self, now: Instant) {
        if self.limited_until().is_some_and(|until| until <= now) {
            self.belief = Belief::Hopeful;
        }
    }
}
