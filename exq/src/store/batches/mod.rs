//! Transitions of batches. A member's result is an [effect](super::Effect::TellBatch) of its fate.
//!
//! A batch has *ended* while no member is pending and no producer holds it. The step that ends a
//! batch also enqueues the callbacks that have not fired yet, and starts the batch's expiry.

pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Guard, NewJob, Stored};
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Batches {
    /// Stores the jobs as [`enqueue`](super::Intake::enqueue) does, and makes each that is not
    /// a conflict a pending member.
    async fn grow_batch(&self, id: &str, step: BatchStep) -> Result<Grown>;

    async fn batch(&self, id: &str) -> Result<Option<BatchReport>>;

    /// The payloads of the callbacks that have yet to fire.
    async fn callbacks(&self, id: &str) -> Result<Callbacks<Bytes>>;

    /// Reads up to `limit` batches: those with pending members, newest first, and then the others,
    /// the last to expire first. Only an empty page is the end.
    async fn batches(&self, skip: usize, limit: usize) -> Result<Vec<BatchReport>>;

    /// Marks a batch as cancelled for as long as it has pending members, and signals every worker. An
    /// exchange [says](super::Fetched::cancelled) so when it fetches a member. Answers how many members are
    /// pending, or `None` if there is no such batch.
    async fn cancel_batch(&self, id: &str) -> Result<Option<u64>>;

    /// Forgets a batch and its callbacks, but not its jobs. Answers whether it was there.
    async fn forget_batch(&self, id: &str) -> Result<bool>;
}

#[derive(Clone, Debug, Default)]
pub(crate) struct BatchStep {
    /// Present in the step that creates the batch.
    pub opening: Option<Opening>,
    /// The change in how many producers hold the batch, because they have more steps to send.
    pub holds: i32,
    /// At most [`PAGE_JOBS`](super::PAGE_JOBS).
    pub jobs: Vec<NewJob>,
    /// The size of the later steps' payloads. A full store refuses this step unless those fit too.
    pub bytes_to_come: usize,
    /// Given for a batch that may be made more than once.
    pub resumable: Option<Resumable>,
}

/// Which part of a batch's first members a step has. It happens only if that part is the next.
#[derive(Clone, Debug)]
pub(crate) struct Resumable {
    pub offset: usize,
    pub total: usize,
    pub guard: Option<Guard>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Opening {
    /// Empty for none.
    pub name: String,
    /// Jobs without locks. Their payloads lack `enqueued_at`, which the store writes when they fire.
    pub callbacks: Callbacks<NewJob>,
}

#[derive(Clone, Debug)]
pub(crate) struct Callbacks<T> {
    pub on_success: Vec<T>,
    pub on_complete: Vec<T>,
}

impl<T> Callbacks<T> {
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.on_success.iter().chain(&self.on_complete)
    }

    pub fn map<U>(&self, change: impl Fn(&T) -> U) -> Callbacks<U> {
        Callbacks {
            on_success: self.on_success.iter().map(&change).collect(),
            on_complete: self.on_complete.iter().map(&change).collect(),
        }
    }
}

impl<T> Default for Callbacks<T> {
    fn default() -> Self {
        Self { on_success: Vec::new(), on_complete: Vec::new() }
    }
}

/// The answer to a [`BatchStep`]. Unless it is `Yes`, no job was stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Grown {
    Yes(Vec<Stored>),
    Unknown,
    Ended,
    /// So many of the first members have been offered. If that is all, the guard has noted its last step.
    At(usize),
    /// The batch was made with this many members.
    OtherTotal(usize),
    /// The guard doesn't admit the step.
    Overtaken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BatchReport {
    pub id: String,
    pub name: String,
    pub total: u64,
    pub pending: u64,
    pub failed: u64,
    pub is_held: bool,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

/// Names a job within its batch. The job's destination decides how the batch counts it:
///
/// - `Done`: it is neither pending nor failed, for good.
/// - `Dropped` or `Dead`: if it was pending, it has failed.
/// - Any other: if it had failed, it is pending again.
///
/// So a second copy of a member can't be counted twice, nor undo the first one's success.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Member {
    pub batch: String,
    pub jid: String,
}
