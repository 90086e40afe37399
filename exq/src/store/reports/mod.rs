//! What operators and tests ask of a store.

pub(super) mod counters;
mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::AddAssign;
use std::time::Duration;

use async_trait::async_trait;

use super::{Beat, Declaration, Lane};
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Reports {
    /// Checks that the store answers, and that this version of exq can use it. Changes nothing.
    async fn verify(&self) -> Result<()>;

    /// For how long new connections have been refused. Open ones may still work, since a change of
    /// password doesn't close them.
    fn logins_refused_for(&self) -> Option<Duration> {
        None
    }

    async fn tallies(&self, periods: &[Period]) -> Result<Vec<Tally>>;

    /// How many jobs wait in all the queues. It reads none of them.
    async fn enqueued(&self) -> Result<u64>;

    /// The processes whose records haven't expired, exq's and the peers', by id.
    async fn processes(&self) -> Result<Vec<ProcessReport>>;

    /// The running jobs that a process last published: the name and the JSON of each, by name.
    async fn work(&self, process: &str) -> Result<Vec<(String, String)>>;

    /// A registered owner's lanes, by number.
    async fn lanes(&self, owner: &str) -> Result<Vec<Lane>>;

    /// How many jobs each of these lanes holds, whether it is open or orphaned.
    async fn lane_sizes(&self, lanes: &[String]) -> Result<Vec<u64>>;

    /// The declarations in force, each after its owner's id, in order.
    async fn declarations(&self) -> Result<Vec<(String, Declaration)>>;

    /// Deletes everything in the namespace. It refuses if there is no namespace.
    async fn purge(&self) -> Result<()>;
}

/// Runs to count. As in Sidekiq, `processed` includes the failed ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tally {
    pub processed: u64,
    pub failed: u64,
}

impl Tally {
    pub const PROCESSED: Self = Self { processed: 1, failed: 0 };
    pub const FAILED: Self = Self { processed: 1, failed: 1 };
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.processed += more.processed;
        self.failed += more.failed;
    }
}

/// What a counter covers: all time, or the UTC day or second that holds a time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Period {
    Ever,
    Day(Timestamp),
    Second(Timestamp),
}

/// As the peers spell it in their counters' keys.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ever => Ok(()),
            Self::Day(time) => write!(f, "{}", time.utc().date()),
            Self::Second(time) => write!(f, "{} {:.0}Z", time.utc().date(), time.utc().time()),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ProcessReport {
    pub id: String,
    pub beat_at: Timestamp,
    /// Without its `work` and `figures`.
    pub beat: Beat,
}
