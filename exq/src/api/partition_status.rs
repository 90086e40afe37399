//! What a partition or a sequence holds, and why it waits.

use std::time::{Duration, SystemTime};

use crate::Limit;
use crate::store::PartitionReport;
use crate::wire::Timestamp;

/// A partition's backlog, and what holds it back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// Its name, which is empty for the jobs that have no partition.
    pub name: String,
    /// How many jobs wait in it.
    pub size: u64,
    /// How many of those wait for an earlier job of their sequence.
    pub behind: u64,
    /// How many of its jobs workers hold.
    pub running: u64,
    /// How long its oldest job has been due, going by the next job of each priority and of its oldest
    /// sequence.
    pub latency: Duration,
    /// Why its jobs don't start. `None` if it has none and is not paused.
    pub waits_for: Option<Wait>,
    /// The limits in force for it.
    pub limits: Vec<Limit>,
    /// Those that an operator has [set](super::Partition::set_limits).
    pub own_limits: Vec<Limit>,
}

/// What a partition waits for. Its queue may also be paused, at a limit or without a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// Only a free slot, and its turn.
    Turn,
    /// An operator has [paused](super::Partition::pause) it.
    Resume,
    /// A job has [paused](crate::JobContext::pause_partition) it.
    #[non_exhaustive]
    PauseEnd {
        /// When the wait ends.
        until: SystemTime,
    },
    /// It runs as many jobs as its limit allows.
    Concurrency,
    /// Its rate allows no start yet.
    #[non_exhaustive]
    Rate {
        /// When the wait ends.
        until: SystemTime,
    },
    /// Each of its jobs is behind another of its [sequence](super::Partition::sequences).
    Sequence,
}

/// A sequence in which jobs wait behind the first.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SequenceStatus {
    /// The text of its `ordered_by` values.
    pub name: String,
    /// How many jobs wait behind the first.
    pub behind: u64,
    /// The jid of the first job, which is waiting, running, retrying or dead. `None` for the moment
    /// between two jobs.
    pub first_jid: Option<String>,
    /// Whether that job is dead, so that the others wait until it is retried or deleted.
    pub held: bool,
    /// How long the next job has been due.
    pub latency: Duration,
}

impl PartitionStatus {
    /// `declared` are the limits of the partition's queue.
    pub(super) fn new(report: PartitionReport, declared: &[Limit], latency: Duration) -> Self {
        let is_rate = |limit: &Limit| limit.period().is_some();
        let is_replaced =
            |limit| report.own_limits.iter().any(|own| is_rate(own) == is_rate(limit));
        let inherited = declared.iter().filter(|it| it.is_per_partition() && !is_replaced(it));
        let limits = inherited.chain(&report.own_limits).map(Limit::for_one);
        let (limits, size) = (Limit::strictest(limits.collect()), report.size());

        let is_full = limits.iter().any(|it| !is_rate(it) && report.running >= it.jobs() as u64);
        let waits_for = match (report.paused_until, report.rests_until) {
            (Some(Timestamp::MAX), _) => Some(Wait::Resume),
            (Some(until), _) => Some(Wait::PauseEnd { until: until.into() }),
            _ if size == 0 => None,
            _ if size == report.behind => Some(Wait::Sequence),
            _ if is_full => Some(Wait::Concurrency),
            (_, Some(until)) if until < Timestamp::MAX && limits.iter().any(is_rate) => {
                Some(Wait::Rate { until: until.into() })
            }
            _ => Some(Wait::Turn),
        };
        let PartitionReport { name, behind, running, own_limits, .. } = report;
        Self { name, size, behind, running, latency, waits_for, limits, own_limits }
    }
}
