//! The sets whose jobs fall due. A scheduler reads them here, and then [moves](super::Places) them.
//!
//! One scheduler at a time has the *claim*: its promise to promote every job that is due from some
//! time on. The others stand by until the claim lapses, unless a job is due before that time. A claim
//! only saves work. Two schedulers that read the same job still move it once.

mod memory;
mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
pub(crate) use memory::Claim;

use super::{Entry, Place, StoredSchedule};
use crate::Result;
use crate::wire::Timestamp;

/// How late a scheduler may be before another takes over, and how far ahead it may claim.
const CLAIM_GRACE: Duration = Duration::from_secs(1);
/// A page takes time to travel, so its claim has one more grace for each so many bytes.
const BYTES_PER_GRACE: usize = 4 << 20;

#[async_trait]
pub(crate) trait Timed {
    /// Reads a page of due jobs, unless another scheduler's claim covers them. The caller gets the
    /// claim if it is given a page, or is told of a job that is due within [`CLAIM_GRACE`].
    async fn due(&self, look: &Look) -> Result<DueJobs>;
}

/// A scheduler's look for due jobs.
#[derive(Clone, Debug)]
pub(crate) struct Look {
    /// Has no spaces.
    pub scheduler: String,
    /// The sets, each with how many of its first entries to pass over. One is read only if those before it
    /// have nothing due.
    pub sets: [(Place, usize); 3],
    pub ticks: Ticks,
    /// The longest wait to answer with.
    pub longest_wait: Duration,
}

/// Where the stored schedules come, among the sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ticks {
    First,
    Last,
    Ignored,
}

impl Look {
    pub fn new(scheduler: &str, longest_wait: Duration) -> Self {
        let sets = [(Place::Scheduled, 0), (Place::Retry, 0), (Place::Resting, 0)];
        Self { scheduler: scheduler.to_owned(), sets, ticks: Ticks::Last, longest_wait }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum DueJobs {
    /// The entries of one set, earliest first. Never empty.
    Page(Place, Vec<Entry>),
    /// The time, and stored schedules whose ticks are due, earliest first. Never empty.
    Ticks(Timestamp, Vec<StoredSchedule>),
    /// Look again after this long, when a job is due or another's claim lapses.
    Wait(Duration),
    /// Nothing is due, but children are left to [cancel](super::Records::continue_withdrawals).
    Withdrawals,
}
