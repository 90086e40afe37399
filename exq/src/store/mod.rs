//! Where jobs are kept: one private interface, named for transitions, on Redis and in memory.
//!
//! Every method is one atomic step. Stores hold no policy: callers decide what becomes of a job,
//! and hand that over as a [`Fate`].
//!
//! Each folder but `backend` and `checkup` is one feature: its trait in `mod.rs`, `redis.rs` with
//! its Lua, `memory.rs`, and the tests that hold both to the same results.

#[cfg(test)]
#[macro_use]
mod tests;

mod backend;
mod backoff;
mod refusals;

mod backups;
mod batches;
mod changes;
#[cfg(feature = "cli")]
pub(crate) mod checkup;
mod cron;
mod fate;
mod figures;
mod handover;
mod intake;
mod lanes;
mod limits;
mod orphans;
mod overdraft;
mod owners;
mod partitions;
mod places;
mod queue;
mod records;
mod reports;
mod retention;
mod schedules;
mod timed;
mod unique;

use std::sync::Arc;

pub(crate) use backend::memory::MemoryStore;
use backend::redis::RedisStore;
pub(crate) use backoff::Backoff;
pub(crate) use backups::{Backup, Backups, Returned, Search};
pub(crate) use batches::{
    BatchReport, BatchStep, Batches, Callbacks, Grown, Member, Opening, Resumable,
};
pub(crate) use changes::Changes;
pub(crate) use cron::{Advance, Advanced, Cron};
pub(crate) use fate::{Destination, Effect, Fate, Start};
pub(crate) use figures::{Figures, Grain, Harvest, Histogram, Runs};
#[cfg(any(feature = "postgres", test))]
pub(crate) use handover::{Epoch, Load};
pub(crate) use handover::{Guard, Handover};
pub(crate) use intake::{Due, Intake, NewJob, Stored};
pub(crate) use lanes::{Exchange, Exchanged, Fetched, Lane, Lanes, Slot, SlotReader, Supply};
pub(crate) use limits::{LONGEST_HOLD, Pauses};
pub(crate) use orphans::{Orphan, Orphans};
pub(crate) use owners::{
    Beat, Declaration, Fence, Inbox, OtherOwner, Owner, Owners, Pulse, Topic, WorkUpdate,
};
#[cfg(test)]
pub(crate) use partitions::SequenceReport;
pub(crate) use partitions::{Adjustment, Part, PartitionReport, Partitions, Pick, Rest, Stamp};
pub(crate) use places::{Detail, End, Entry, Moved, Place, Places, Shelf};
pub(crate) use queue::{QueueReport, Queues, Watcher};
#[cfg(test)]
pub(crate) use records::Cancelled;
pub(crate) use records::{
    Admission, Brood, Change, Conclusion, JOURNAL_BYTES, Note, Noted, RecordReport, Records,
    Refusal, Sent, Whereabouts,
};
pub(crate) use refusals::Refusals;
pub(crate) use reports::{Period, ProcessReport, Reports, Tally};
pub(crate) use retention::Retention;
pub(crate) use schedules::{LOCK_MARGIN, Schedules, StoredSchedule, Tick, Ticked};
pub(crate) use timed::{DueJobs, Look, Ticks, Timed};
pub(crate) use unique::{IfHeld, Lock, LockReport, Locks, Unlock};

use crate::Result;
use crate::clock::Clock;
use crate::config::Settings;

/// The most jobs that one step reads or moves, and about the most bytes, so that none stalls Redis.
pub(crate) const PAGE_JOBS: usize = 500;
pub(crate) const PAGE_BYTES: usize = 1 << 20;

macro_rules! store {
    ($($feature:ident),*) => {
        /// A store, with the transitions of every feature.
        pub(crate) trait Store: $($feature +)* Send + Sync {}

        impl<T: $($feature +)* Send + Sync> Store for T {}
    };
}

store!(
    Backups, Batches, Changes, Cron, Figures, Handover, Intake, Lanes, Locks, Orphans, Owners,
    Partitions, Pauses, Places, Queues, Records, Reports, Schedules, Timed
);

/// Makes the store that the settings name, without any I/O.
pub(crate) fn open(settings: &Settings, clock: Clock) -> Result<Arc<dyn Store>> {
    if settings.is_in_memory() {
        tracing::warn!(
            event = "memory_store",
            "jobs are kept in memory, and end with this process; set `url` to a Redis to keep them"
        );
        return Ok(Arc::new(MemoryStore::new(settings, clock)));
    }
    Ok(Arc::new(RedisStore::new(settings, clock)?))
}

/// Takes as many items as one step may carry. The first always fits.
pub(crate) fn next_page<T>(
    items: &mut impl Iterator<Item = T>,
    size: impl Fn(&T) -> usize,
) -> Vec<T> {
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < PAGE_JOBS
        && bytes < PAGE_BYTES
        && let Some(item) = items.next()
    {
        bytes += size(&item);
        page.push(item);
    }
    page
}
