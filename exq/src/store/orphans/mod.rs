//! The lanes of owners that have ended.
//!
//! Recovery has two steps. [Fencing](super::Owners::fence) an owner makes its lanes orphans, which
//! that owner can no longer change. Then any worker settles the orphans' jobs.

pub(super) mod memory;
mod redis;
#[cfg(test)]
mod tests;

use async_trait::async_trait;

use super::{Fate, Slot};
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Orphans {
    /// Notes that the run in this slot was told to stop, in case its owner ends first. The mark
    /// replaces the slot's last one, and lasts as long as the lane. Answers `false`, and notes
    /// nothing, if the slot is empty or the lane is an orphan already.
    async fn mark_cancelled(&self, lane: &str, run: &str, slot: Slot) -> Result<bool>;

    /// A lane's marks, in no order. Their runs may have ended.
    async fn cancelled_runs(&self, lane: &str) -> Result<Vec<String>>;

    /// Every orphaned lane, by id.
    async fn orphans(&self) -> Result<Vec<Orphan>>;

    /// Offers an account of the crash that orphaned these lanes, and gives the account that stands
    /// for each: the first that was offered. A store keeps that account until the lane is empty,
    /// and never looks inside.
    async fn agree_on_crash(&self, lanes: &[String], account: &str) -> Result<Vec<String>>;

    /// Gives each job that an orphaned lane still holds its fate, in order, and answers how many
    /// jobs moved. An emptied lane stops being an orphan. If its owner was declared dead, the lane
    /// stays fenced for a day. If a destination can't be written, the rest still happens, and the
    /// error says why.
    async fn settle(&self, lane: &str, fates: &[(Slot, Fate)]) -> Result<usize>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Orphan {
    pub lane: String,
    pub queue: String,
    /// Whether its owner was declared dead, rather than left.
    pub is_dead: bool,
    /// Whether its owner died before it had begun to shut down.
    pub crashed: bool,
    /// A job that had started by this time ran for at least a lease before the crash. It is unknown
    /// if a 0.1 worker fenced the lane.
    pub long_run_mark: Option<Timestamp>,
}

impl Orphan {
    pub fn owner(&self) -> &str {
        self.lane.rsplit_once(':').map_or("", |(owner, _number)| owner)
    }
}
