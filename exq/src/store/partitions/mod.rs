//! Partitions, priorities and sequences: how a queue keeps its [routed](crate::wire::Route) jobs.
//!
//! A partition has a list for each priority. The *unnamed* partition, whose name is empty, also has
//! the queue's plain list. Each partition with a job in those lists has a standing in the queue's
//! *rotation*: ready, in a line, or resting until some time. A fetch gives the ready ones turns. One
//! that a limit or a pause stops is put to rest, and costs nothing until its time comes or something
//! *wakes* it: the end of one of its jobs, an operator, or the end of a declared limit.
//!
//! A partition's running jobs are those in the slots of its queue's lanes, so there is no permit to
//! lose or to expire. Redis keeps a count, in the same steps that fill and empty slots.
//!
//! Only the first job of a sequence goes to its partition's lists. It stays first wherever it goes,
//! until it ends, and that step places the next.

pub(super) mod backlog;
mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;
mod turns;

use std::time::Duration;

use async_trait::async_trait;

use crate::wire::Timestamp;
use crate::{Limit, Priority, Result};

#[async_trait]
pub(crate) trait Partitions {
    /// Describes up to `limit` of a queue's partitions, and at most a page.
    async fn partitions(
        &self,
        queue: &str,
        pick: Pick,
        limit: usize,
    ) -> Result<Vec<PartitionReport>>;

    /// Describes up to `limit` of a partition's sequences in which jobs wait, and at most a page, in
    /// order of their stamps and after this one.
    async fn sequences(
        &self,
        queue: &str,
        partition: &str,
        after: Stamp,
        limit: usize,
    ) -> Result<Vec<SequenceReport>>;

    /// Answers whether that was a change.
    async fn adjust(&self, queue: &str, partition: &str, how: Adjustment) -> Result<bool>;
}

/// Says when a partition or a sequence last began to have waiting jobs. No two are equal.
pub(crate) type Stamp = u64;

#[derive(Clone, Debug)]
pub(crate) enum Pick {
    /// Described even if nothing is stored about it.
    Named(String),
    /// Those with routed jobs, the largest first.
    Largest,
    /// Those with routed jobs, in order of their stamps and after this one.
    Oldest(Stamp),
    /// Those that are paused, or have limits of their own.
    Adjusted,
}

#[derive(Clone, Debug)]
pub(crate) enum Adjustment {
    /// Until it is resumed. Its queue is then on the list of queues.
    Pause,
    /// For so long, unless it is paused for longer already.
    Hold(Duration),
    Resume,
    /// Replaces its own limits. A concurrency among them replaces the one that workers declare for
    /// each partition, and rates replace those rates. Its queue is then on the list of queues.
    Limits(Vec<Limit>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PartitionReport {
    pub name: String,
    /// 0 if no routed job waits.
    pub stamp: Stamp,
    /// The sizes of its lists, in the order of [`Priority::ALL`].
    pub by_priority: [u64; 3],
    pub plain: u64,
    /// The jobs that wait for an earlier one of their sequence.
    pub behind: u64,
    pub running: u64,
    /// Each is `None` once it has passed, and [`Timestamp::MAX`] if it has no end.
    pub rests_until: Option<Timestamp>,
    pub paused_until: Option<Timestamp>,
    pub own_limits: Vec<Limit>,
}

impl PartitionReport {
    pub fn size(&self) -> u64 {
        self.by_priority.iter().sum::<u64>() + self.plain + self.behind
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SequenceReport {
    pub name: String,
    pub stamp: Stamp,
    /// How many jobs wait behind the first.
    pub behind: u64,
    /// Empty in the moment between two jobs.
    pub first_jid: String,
    /// Whether the first job is dead, and holds the sequence.
    pub is_held: bool,
}

/// One of a partition's lists.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Priority(Priority),
    /// The jobs behind the first of the sequence with this name.
    Sequence(String),
}

/// What keeps back the jobs of a queue in which no partition is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rest {
    /// When the first partition may go on, or [`Timestamp::MAX`] if all wait to be woken.
    pub until: Timestamp,
    /// Whether the plain list has jobs.
    pub holds_plain: bool,
}
