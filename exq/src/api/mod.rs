//! Inspecting and managing jobs, queues and processes. Start at [`Api`].

mod backups;
mod batches;
pub(crate) mod bulk;
mod check;
mod classes;
pub(crate) mod filter;
mod job;
mod limits;
mod lists;
mod locks;
mod partition_status;
mod partitions;
mod place_scan;
mod process;
mod query;
mod recovery;
mod running;
mod scan;
mod schedules;
mod set;
mod stats;
mod timeline;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub use backups::ExqBackup;
pub use check::{Check, Misfit};
pub use classes::{ClassFigures, Figures, Percentiles};
pub use filter::Filter;
pub use job::{Location, StoredJob};
pub use locks::UniqueLock;
pub use partition_status::{PartitionStatus, SequenceStatus, Wait};
pub use partitions::{Partition, PartitionOrder};
pub use process::{Process, ProcessKind};
pub use recovery::{AwaitingRecovery, Recovered};
pub use running::RunningJob;
pub use scan::Scan;
pub use schedules::ScheduleStatus;
pub use set::JobSet;
pub use stats::{Queue, RunCounts, Stats};
pub use timeline::{ChildStatus, Step, StepKind, StepState, Timeline};

pub use crate::track::Record;

use crate::client::Backend;
use crate::store::{Detail, Place, Store};
use crate::wire::Timestamp;
use crate::{Client, Error, Result};

/// Inspects and manages what is in Redis, whether exq, Exq or Sidekiq put it there.
///
/// Every call works in bounded steps, though taking a job from the middle of a long queue makes
/// Redis walk half of it. Each fails if Redis does, and in the `enqueuer` mode.
///
/// ```
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # let client = exq::Client::connect(exq::Config::default().url("memory://")).await?;
/// use exq::api::Filter;
///
/// let api = client.api();
/// for queue in api.queues().await? {
///     println!("{}: {} waiting, for up to {:?}", queue.name, queue.size, queue.latency);
/// }
/// let revived = api.dead().matching(Filter::new().error("timed out")).run_all_now().await?;
/// # assert_eq!(revived, 0);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Api {
    client: Client,
    entries_read: Arc<AtomicU64>,
    detail: Detail,
}

impl Client {
    /// Gives the means to inspect and manage this client's jobs.
    pub fn api(&self) -> Api {
        Api { client: self.clone(), entries_read: Arc::default(), detail: Detail::Whole }
    }
}

impl Api {
    /// The jobs that wait in a queue: one partition after another, and in each the next to run first.
    pub fn queue(&self, name: impl Into<String>) -> JobSet {
        JobSet::new(self.clone(), Place::Queue(name.into()))
    }

    /// The jobs that are scheduled for later, the soonest first.
    pub fn scheduled(&self) -> JobSet {
        JobSet::new(self.clone(), Place::Scheduled)
    }

    /// The jobs that have failed or snoozed and will run again, the soonest first.
    pub fn retries(&self) -> JobSet {
        JobSet::new(self.clone(), Place::Retry)
    }

    /// The jobs that [sleep](crate::JobContext::sleep), or wait for an event or for their children: first
    /// those whose wait ends soonest.
    pub fn resting(&self) -> JobSet {
        JobSet::new(self.clone(), Place::Resting)
    }

    /// The jobs that won't run again unless someone says so, the latest to die first.
    pub fn dead(&self) -> JobSet {
        JobSet::new(self.clone(), Place::Dead)
    }

    /// Looks for a job in the four sets, in every queue and then among those that
    /// [await recovery](Self::awaiting_recovery), reading them all if need be. A job that is
    /// running, or that moves meanwhile, is not found.
    pub async fn find(&self, jid: &str) -> Result<Option<StoredJob>> {
        let queues = self.queues().await?.into_iter().map(|queue| self.queue(queue.name));
        for set in [self.dead(), self.retries(), self.scheduled(), self.resting()]
            .into_iter()
            .chain(queues)
        {
            if let Some(job) = set.find(jid).await? {
                return Ok(Some(job));
            }
        }
        self.awaiting_recovery().await?.find(jid).await
    }

    /// How many entries this `Api`, its clones and their sets have read so far. Poll it to show the
    /// progress of a long call: a search or a check reads each entry once, and bulk work twice.
    #[cfg(feature = "cli")]
    pub(crate) fn entries_read(&self) -> u64 {
        self.entries_read.load(Ordering::Relaxed)
    }

    /// The same, but it reads only the ends of a large job. What it gives is for showing, and can't be moved.
    pub(crate) fn abridging(&self) -> Self {
        Self { detail: Detail::Abridged, ..self.clone() }
    }

    fn note_read(&self, entries: usize) {
        self.entries_read.fetch_add(entries as u64, Ordering::Relaxed);
    }

    /// The namespace that it looks at.
    pub fn namespace(&self) -> &str {
        self.client.backend().map_or("", |backend| &backend.settings.namespace)
    }

    fn now(&self) -> Result<Timestamp> {
        Ok(self.client.backend()?.clock.now())
    }

    pub(crate) fn store(&self) -> Result<&dyn Store> {
        let Backend { store, settings, .. } = self.client.backend()?;
        if !settings.mode.inspects() {
            let mode = settings.mode.to_string();
            return Err(Error::WrongMode { operation: "use `Api`", mode, needed: "api,enqueuer" });
        }
        Ok(&**store)
    }
}
