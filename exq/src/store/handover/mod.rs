//! Stores, exactly once, jobs that wait in another database, from which they are deleted afterwards.
//!
//! **A prepared job** leaves its id here, until the caller confirms that it won't be offered again.
//!
//! **An outbox** has one relay at a time, under a lease. Each step of the relay names the outbox's *epoch*,
//! and raises it by one, so a step that comes late or twice is refused. A step also leaves a note of the rows
//! that it has stored. The relay deletes those rows before it reads others, and so does whoever claims the
//! outbox next.

pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;

use super::{Fate, NewJob, Stored};
use crate::Result;

/// How long a prepared job is recognised, unless it is confirmed.
const RECOGNISED_FOR: Duration = Duration::from_hours(24);

#[async_trait]
pub(crate) trait Handover {
    /// Stores a page of jobs with their ids, as [`enqueue`](super::Intake::enqueue) does. One whose id is
    /// known is a conflict, with the jid that it was answered with before.
    async fn enqueue_once(&self, jobs: Vec<(String, NewJob)>) -> Result<Vec<Stored>>;

    /// Forgets a page of ids.
    async fn confirm(&self, ids: &[String]) -> Result<()>;

    /// Gives an outbox a new epoch, unless another relay's lease is running. The answer has the note of the
    /// latest step.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    async fn claim_outbox(
        &self,
        outbox: &str,
        relay: &str,
        lease: Duration,
    ) -> Result<Option<Epoch>>;

    /// Makes one step, unless its epoch has passed. A burial has no answers.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    async fn relay(&self, epoch: &Epoch, load: Load) -> Result<Option<Vec<Stored>>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Epoch {
    pub outbox: String,
    pub number: u64,
    /// From this step on. Zero gives the outbox up.
    pub lease: Duration,
    /// The relay's note of the rows that are stored and may not be deleted. Empty for none.
    pub rows: String,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) enum Load {
    /// At most a page.
    Jobs(Vec<NewJob>),
    /// Of the entry that the fate has as rewritten.
    Burial(Fate),
}

/// What keeps a batch from being stored twice. It is checked in each step, and noted in the last.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub(crate) enum Guard {
    Prepared(String),
    Relay(Epoch),
}
