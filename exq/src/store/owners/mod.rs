//! The processes that hold jobs. An owner is one boot of one node.

pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::Harvest;
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Owners {
    /// Registers an owner, or registers it again, and starts its lease. Refuses a newer format.
    async fn join(&self, owner: &Owner) -> Result<()>;

    /// Renews the lease and publishes the process record. Answers `None`, and changes nothing, if
    /// the owner is not registered.
    async fn beat(&self, owner: &Owner, beat: &Beat) -> Result<Option<Pulse>>;

    /// The other owners with this one's node id, by id.
    async fn namesakes(&self, owner: &Owner) -> Result<Vec<OtherOwner>>;

    /// The store's clock, and the owners whose lease has run out by then, longest first.
    async fn overdue(&self) -> Result<(Timestamp, Vec<OtherOwner>)>;

    /// Unregisters an owner, and fences its lanes. Those that hold jobs become orphans. Answers whether it did.
    async fn fence(&self, owner: &str, why: Fence) -> Result<bool>;

    /// Leaves a signal for a process, exq's or a peer's, for a minute.
    async fn signal(&self, process: &str, signal: &str) -> Result<()>;

    /// Makes something that receives an owner's signals, with a connection of its own.
    fn inbox(&self, owner: &str) -> Arc<dyn Inbox>;
}

#[async_trait]
pub(crate) trait Inbox: Send + Sync {
    /// Waits for the oldest signal, and takes it.
    async fn next(&self) -> Result<String>;
}

#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub id: Arc<str>,
    pub node_id: String,
    /// How long after a beat the owner is overdue.
    pub lease: Duration,
    /// Whether other workers may take the owner's jobs just because it is overdue.
    pub mortal: bool,
    /// At most one for each topic.
    pub declarations: Vec<Declaration>,
}

/// Something that an owner tells the fleet. It is in force from when the owner joins until the
/// owner is fenced. If an overdue owner is spared because it isn't mortal, its declarations lapse
/// until its next beat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Declaration {
    pub topic: Topic,
    pub json: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Topic {
    /// The limits of this queue.
    Limits(String),
    /// The schedule with this name.
    Schedule(String),
    /// How long dead jobs and finished batches are kept.
    Retention,
}

impl Owner {
    /// How long a beat waits for its answer, given the `usual` timeout of other calls. A beat that
    /// meets a silent socket must leave time for a second beat, on a new connection, within the
    /// lease.
    pub fn beat_timeout(&self, usual: Duration) -> Duration {
        /// Below this, a beat would often time out only because a machine is busy.
        const SHORTEST: Duration = Duration::from_millis(500);
        (self.lease / 3).max(SHORTEST).min(usual)
    }

    /// An owner that never beats, and whose jobs nobody takes.
    pub fn unwatched(id: Arc<str>) -> Self {
        let lease = Duration::from_hours(24);
        Self { node_id: id.to_string(), id, lease, mortal: false, declarations: Vec::new() }
    }
}

/// The process record that the peers' dashboards read.
#[derive(Clone, Debug, Default)]
pub(crate) struct Beat {
    /// JSON.
    pub info: String,
    pub busy: usize,
    pub concurrency: usize,
    pub quiet: bool,
    /// Whether it has begun to shut down, after which its death is no crash.
    pub is_stopping: bool,
    pub rss_kib: u64,
    pub round_trip: Duration,
    pub work: WorkUpdate,
    pub figures: Harvest,
}

/// A change to a process's busy list, which holds some of its running jobs by name.
#[derive(Clone, Debug, Default)]
pub(crate) struct WorkUpdate {
    /// The revision that the change applies to. Without one, the list is emptied first.
    pub base: Option<u64>,
    pub revision: u64,
    pub ended: Vec<String>,
    /// Each job's name and JSON.
    pub started: Vec<(String, String)>,
    /// How many jobs the list has afterwards.
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pulse {
    /// The store's clock.
    pub now: Timestamp,
    /// The owners whose lease has run out, longest first.
    pub overdue: Vec<OtherOwner>,
    pub has_orphans: bool,
    /// Whether the busy list is now as the beat expected. It isn't after a lost update or lost data.
    pub has_work: bool,
}

/// Another owner, as it was last seen.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OtherOwner {
    pub id: String,
    pub deadline: Timestamp,
    pub lease: Duration,
}

/// Why an owner is fenced. A timestamp is the owner's deadline as the caller saw it. If a beat has
/// changed the deadline since, the owner is not fenced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fence {
    /// It is shutting down, so its jobs earn no blame.
    Leaving,
    /// Its lease ran out. This spares an owner that isn't mortal, while it holds any job.
    Overdue(Timestamp),
    /// It didn't answer a new boot of its node.
    Silent(Timestamp),
}
