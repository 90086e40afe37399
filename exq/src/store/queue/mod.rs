//! Queues. Every job enters a queue through `place`, and every job that a worker fetches leaves its
//! queue through `take`. No other feature knows what a queue is made of.

pub(super) mod lookout;
pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use super::Rest;
use crate::Result;
use crate::wire::{Payload, Timestamp};

#[async_trait]
pub(crate) trait Queues {
    /// Every queue that has had a job and has not been forgotten, by name.
    async fn queues(&self) -> Result<Vec<QueueReport>>;

    /// How many jobs wait in a queue, in all of its lists.
    async fn queue_size(&self, queue: &str) -> Result<u64>;

    /// Takes a queue off the list of queues, if it is empty and no operator has paused or limited
    /// any of it.
    async fn forget_queue(&self, queue: &str) -> Result<()>;

    /// Makes something that waits for a queue, on the current runtime.
    fn watcher(&self, queue: &str) -> Arc<dyn Watcher>;
}

#[async_trait]
pub(crate) trait Watcher: Send + Sync {
    /// Resolves when a fetch may find a job, or learn of an earlier end to a rest than the `known`
    /// one. It takes nothing, so another worker may be first.
    async fn wait(&self, known: Option<Rest>) -> Result<()>;
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct QueueReport {
    pub name: String,
    pub size: u64,
    /// How many partitions have routed jobs.
    pub partitions: u64,
    /// When the oldest of a sample of its plain jobs was enqueued, if any says. The front alone won't do,
    /// since the job there may have jumped the queue, or be unreadable.
    pub oldest: Option<Timestamp>,
}

impl QueueReport {
    fn new<'a>(
        name: String,
        size: u64,
        partitions: u64,
        samples: impl IntoIterator<Item = &'a Bytes>,
    ) -> Self {
        let times = samples.into_iter().filter_map(|job| Payload::parse(job).ok()?.enqueued_at());
        Self { name, size, partitions, oldest: times.min() }
    }
}
