//! Sizes and counters.

use std::time::{Duration, SystemTime};

use super::{Api, ProcessKind};
use crate::store::{Period, Place, QueueReport, Search};
use crate::wire::Timestamp;
use crate::{Error, Limit, Result};

const DAY: u64 = 86_400;
/// How long the counters are kept.
const MOST_DAYS: u32 = 1825;
const MOST_SECONDS: u32 = 120;

/// A queue's backlog, and what holds it back.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// How many jobs wait in it, in all its partitions and sequences.
    pub size: u64,
    /// How many of its [partitions](Api::partitions) have waiting jobs. It is 0 while every job is
    /// without a partition, an order and a priority.
    pub partitions: u64,
    /// How long its oldest job has been due, going by a sample that is densest at the front.
    pub latency: Duration,
    /// How many live processes serve it, without those that are quiet.
    pub workers: u64,
    /// How many of those are Sidekiq's or Exq's, which know nothing of pauses and limits.
    pub peer_workers: u64,
    /// Whether it is [paused](Api::pause).
    pub paused: bool,
    /// The limits of the live workers, without those that a stricter one makes moot.
    pub limits: Vec<Limit>,
}

/// The totals of a namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Runs so far, the failed ones included.
    pub processed: u64,
    /// Runs that failed.
    pub failed: u64,
    /// Jobs that wait in all the queues.
    pub enqueued: u64,
    /// Jobs that were running at their processes' last heartbeats.
    pub busy: u64,
    /// Jobs in the scheduled set.
    pub scheduled: u64,
    /// Jobs in the retry set.
    pub retries: u64,
    /// Jobs that [rest](Api::resting).
    pub resting: u64,
    /// Jobs in the dead set.
    pub dead: u64,
    /// Worker processes, without those whose lease has run out.
    pub processes: u64,
    /// Jobs that [await recovery](Api::awaiting_recovery). Each call looks for Elixir's backup lists
    /// among the next 10,000 keys, so in a larger database a client's first counts can miss them.
    pub awaiting_recovery: u64,
}

/// The runs that ended in one day, or in one second.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunCounts {
    /// When that UTC day or second began.
    pub start: SystemTime,
    /// All of them, the failed ones included.
    pub processed: u64,
    /// Those that failed.
    pub failed: u64,
}

impl Api {
    /// Every queue that has had a job or a pause since it was last cleared, or has a limit, by name.
    pub async fn queues(&self) -> Result<Vec<Queue>> {
        self.list_queues(false).await
    }

    /// The same, and those that have only a worker.
    #[cfg(any(feature = "cli", feature = "web"))]
    pub(crate) async fn all_queues(&self) -> Result<Vec<Queue>> {
        self.list_queues(true).await
    }

    async fn list_queues(&self, with_served: bool) -> Result<Vec<Queue>> {
        let (store, mut limits) = (self.store()?, self.limits().await?);
        let (mut reports, now) = (store.queues().await?, self.now()?);
        let mut processes = self.processes().await?;
        processes.retain(|process| !process.quiet && !process.is_overdue);
        let served = processes.iter().filter(|_| with_served).flat_map(|process| &process.queues);
        for name in limits.keys().chain(served) {
            if let Err(index) = reports.binary_search_by(|report| report.name.cmp(name)) {
                reports.insert(index, QueueReport { name: name.clone(), ..QueueReport::default() });
            }
        }
        for report in reports.iter_mut().filter(|report| report.partitions > 0) {
            let routed = self.oldest_routed_job(&report.name).await?;
            report.oldest = report.oldest.into_iter().chain(routed).min();
        }
        let names: Vec<_> = reports.iter().map(|report| report.name.clone()).collect();
        let paused = store.paused(&names).await?;
        let serving = |queue: &String, counts: fn(ProcessKind) -> bool| {
            processes.iter().filter(|it| counts(it.kind) && it.queues.contains(queue)).count()
                as u64
        };
        let queues = reports.into_iter().zip(paused).map(|(report, paused)| Queue {
            workers: serving(&report.name, |_| true),
            peer_workers: serving(&report.name, |kind| kind != ProcessKind::Rust),
            paused,
            limits: Limit::strictest(limits.remove(&report.name).unwrap_or_default()),
            name: report.name,
            size: report.size,
            partitions: report.partitions,
            latency: report.oldest.map(|oldest| now.since(oldest)).unwrap_or_default(),
        });
        Ok(queues.collect())
    }

    /// Takes a queue off the list, if it is still empty and nothing of it is paused or limited.
    #[cfg(feature = "web")]
    pub(crate) async fn forget_queue(&self, queue: &str) -> Result<()> {
        self.store()?.forget_queue(queue).await
    }

    /// The totals. They are read one after another, not at one instant.
    pub async fn stats(&self) -> Result<Stats> {
        let store = self.store()?;
        let runs = store.tallies(&[Period::Ever]).await?.pop().unwrap_or_default();
        let mut processes = self.processes().await?;
        processes.retain(|process| !process.is_overdue);
        Ok(Stats {
            processed: runs.processed,
            failed: runs.failed,
            enqueued: store.enqueued().await?,
            busy: processes.iter().fold(0, |sum: u64, each| sum.saturating_add(each.busy)),
            scheduled: store.count(&Place::Scheduled).await?,
            retries: store.count(&Place::Retry).await?,
            resting: store.count(&Place::Resting).await?,
            dead: store.count(&Place::Dead).await?,
            processes: processes.len() as u64,
            awaiting_recovery: self.search_awaiting(Search::Brief).await?.total(),
        })
    }

    /// The runs of each of the last `days` UTC days, ending with today. At most 1,825.
    pub async fn runs_by_day(&self, days: u32) -> Result<Vec<RunCounts>> {
        self.runs(within(days, MOST_DAYS, "days")?, DAY, Period::Day).await
    }

    /// The runs of each of the last `seconds`, ending with the one under way. At most 120.
    /// Sidekiq's workers don't count here.
    pub async fn runs_by_second(&self, seconds: u32) -> Result<Vec<RunCounts>> {
        self.runs(within(seconds, MOST_SECONDS, "seconds")?, 1, Period::Second).await
    }

    async fn runs(
        &self,
        count: u64,
        length: u64,
        period: fn(Timestamp) -> Period,
    ) -> Result<Vec<RunCounts>> {
        let latest = self.now()?.since(Timestamp::default()).as_secs() / length;
        let start = |back| Duration::from_secs(latest.saturating_sub(back) * length);
        let starts: Vec<_> =
            (0..count).rev().map(|back| Timestamp::default().plus(start(back))).collect();
        let periods: Vec<_> = starts.iter().copied().map(period).collect();
        let tallies = self.store()?.tallies(&periods).await?;
        let runs = starts.into_iter().zip(tallies).map(|(start, tally)| RunCounts {
            start: start.into(),
            processed: tally.processed,
            failed: tally.failed,
        });
        Ok(runs.collect())
    }
}

fn within(count: u32, most: u32, unit: &str) -> Result<u64> {
    if count > most {
        return Err(Error::input(format!("counters are kept for {most} {unit}, not {count}")));
    }
    Ok(count.into())
}
