//! What becomes of a job when it leaves a slot, a queue or a set.
//!
//! A feature that must hear of a job's fate adds an [`Effect`], and a row to the table that
//! dispatches effects in each store.

pub(super) mod memory;
pub(super) mod redis;

use std::time::Duration;

use bytes::Bytes;

use super::{Conclusion, End, Member, NewJob, Unlock};
use crate::wire::Timestamp;

/// Everything that happens in the one step in which a job moves.
///
/// If the destination can't be written, nothing happens and the job stays where it was.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fate {
    pub destination: Destination,
    /// What arrives there, if not the same bytes. Never empty.
    pub rewritten: Option<Bytes>,
    pub effects: Vec<Effect>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Destination {
    /// The job succeeded, and is forgotten.
    Done,
    /// The job is forgotten without having succeeded.
    Dropped,
    /// The job leaves for a slot, where the caller puts it with a restore. It has not ended.
    Handed,
    /// A routed job goes to that end of its partition's list, or to the back of its sequence.
    Queue(String, End),
    /// The scheduled set, due after this long on the store's clock.
    Scheduled(Duration),
    /// The retry set, due after this long on the store's clock.
    Retry(Duration),
    /// The resting set, until then at the latest. A job that has not `seen` its record's news goes to the
    /// back of its queue instead. The payload must lack `enqueued_at`, which is written when it wakes.
    Resting { queue: String, until: Timestamp, seen: usize },
    /// The dead set, which is then trimmed. With `dead_max_jobs = 0` it is left untouched. A job that
    /// holds its sequence is kept in either case.
    Dead,
}

/// Something else that changes when the job moves. No effect can fail. A job that was replaced or
/// withdrawn has ended already, so of its effects only a refund counts. A child that its parent has
/// cancelled is deleted, so it enqueues no hook.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Unlock(Unlock),
    TellBatch(Member),
    /// Gives the rates back a start, for a job that didn't run.
    Refund(Start),
    Conclude(Conclusion),
    /// Forgets the journal and the checkpoint of the record with this id, and cancels its children.
    Restart(String),
    /// Stores a job that has no lock and no record, for now.
    Enqueue(Box<NewJob>),
}

/// A fetch that was counted toward the rates of a queue and of a partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Start {
    pub queue: String,
    pub partition: String,
    pub time: Timestamp,
}

impl Fate {
    /// The job that this fate enqueues, if any.
    pub fn hook(&self) -> Option<&NewJob> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Enqueue(job) => Some(&**job),
            _ => None,
        })
    }

    /// Returns a job that never started to the front of its queue.
    pub fn put_back(queue: &str) -> Self {
        Destination::Queue(queue.to_owned(), End::Front).into()
    }
}

impl From<Destination> for Fate {
    fn from(destination: Destination) -> Self {
        Self { destination, rewritten: None, effects: Vec::new() }
    }
}
