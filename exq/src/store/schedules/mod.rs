//! Schedules that are kept in the store. A scheduler [is given](super::DueJobs::Ticks) those that are due,
//! so one costs nothing between its ticks.

pub(super) mod memory;
mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;

use super::{NewJob, Stored};
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Schedules {
    /// Adds or replaces a schedule. With the same first line as before, it keeps its next tick.
    /// It needs format 2, since a 0.1 worker would never fire it.
    async fn put_schedule(&self, name: &str, definition: &str, next: Timestamp) -> Result<()>;

    /// Answers whether it was there.
    async fn remove_schedule(&self, name: &str) -> Result<bool>;

    /// Reads at most a page of schedules in order of name, from this name on.
    async fn stored_schedules(&self, from: &str, limit: usize) -> Result<Vec<StoredSchedule>>;

    /// Makes each tick whose schedule is still as it was seen, and answers for each. At most a page.
    async fn tick(&self, ticks: Vec<Tick>) -> Result<Vec<Ticked>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StoredSchedule {
    /// Has no control character.
    pub name: String,
    /// Its timetable on the first line, and then its job.
    pub definition: String,
    pub next: Timestamp,
    /// The latest tick whose job was stored. A scheduler is not told.
    pub fired: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub(crate) struct Tick {
    pub seen: StoredSchedule,
    pub next: Timestamp,
    /// When the tick was due, and its job, unless it is skipped.
    pub fire: Option<(Timestamp, NewJob)>,
}

/// Unless a tick is overtaken, its schedule has moved on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ticked {
    Overtaken,
    Skipped,
    Fired(Stored),
    /// The job can't be written, for this reason.
    Refused(String),
}

/// Redis rounds a TTL to milliseconds, and a lock that lasts one period must end before the next tick.
pub(crate) const LOCK_MARGIN: Duration = Duration::from_millis(10);
