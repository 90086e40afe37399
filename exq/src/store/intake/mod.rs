//! Storing new jobs. Batches and cron store theirs through the same code, inside their own steps.

mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::time::Duration;

use async_trait::async_trait;

use super::Lock;
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Intake {
    /// Stores all of the jobs or none, in order, and answers for each. It never stores one twice.
    async fn enqueue(&self, jobs: Vec<NewJob>) -> Result<Vec<Stored>>;

    /// Whether the store has reached its limit of memory.
    async fn is_full(&self) -> Result<bool>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct NewJob {
    pub payload: String,
    pub jid: String,
    pub queue: Cow<'static, str>,
    pub due: Due,
    pub lock: Option<Lock>,
    /// How long its [record](super::Records) outlives it.
    pub keep_result: Option<Duration>,
    /// Whether a running job is storing it, which may [overdraw](super::overdraft) a full store.
    pub is_from_job: bool,
}

/// When a job is due, by the store's clock. One that is due already goes straight to its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Now,
    In(Duration),
    At(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    /// The job was stored, under this jid.
    New(String),
    /// The job with this jid holds the lock, or has a record and has not ended.
    Conflict(String),
}
