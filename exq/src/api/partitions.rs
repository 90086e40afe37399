//! Inspecting and steering a queue's partitions.

use std::cmp::Reverse;
use std::fmt::Display;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::limits::checked;
use super::{Api, Filter, JobSet, PartitionStatus, SequenceStatus};
use crate::job::check_partition_name;
use crate::store::{Adjustment, Detail, End, PAGE_JOBS, Part, PartitionReport, Pick, Place};
use crate::wire::{Payload, Timestamp};
use crate::{Error, Limit, Priority, Result};

/// How many partitions are read at once. Each read brings a whole job.
const READ_TOGETHER: usize = 8;
/// Among how many partitions the longest-waiting ones are looked for, at least.
const CANDIDATES: usize = 100;
/// How many of the oldest partitions, and of the largest, give a queue its latency.
const SAMPLED: [(Pick, usize); 2] = [(Pick::Oldest(0), 12), (Pick::Largest, 4)];

/// Which partitions [`Api::partitions`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartitionOrder {
    /// Those with the most waiting jobs.
    Largest,
    /// Those whose oldest job is oldest, among the 100 or more that have gone longest without being
    /// empty.
    LongestWaiting,
    /// Those that are paused or have limits of their own, even if they are empty, by name.
    Adjusted,
}

/// One partition of a queue, which need not have any job. Each call goes to Redis.
///
/// ```
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # let api = exq::Client::connect(exq::Config::default().url("memory://")).await?.api();
/// let tenant = api.partition("hooks", 42);
/// tenant.set_limits([exq::Limit::concurrency(20)]).await?;
/// println!("{:?}", tenant.status().await?.waits_for);
/// tenant.jobs().clear().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Partition {
    api: Api,
    queue: String,
    name: String,
}

impl Api {
    /// A queue's partition with this name. The empty name is that of the jobs that have none.
    pub fn partition(&self, queue: impl Into<String>, name: impl Display) -> Partition {
        Partition { api: self.clone(), queue: queue.into(), name: name.to_string() }
    }

    /// Up to `limit` of a queue's partitions, and at most 500. A queue's [`JobSet`] has the jobs of all.
    pub async fn partitions(
        &self,
        queue: &str,
        order: PartitionOrder,
        limit: usize,
    ) -> Result<Vec<PartitionStatus>> {
        let (store, limit) = (self.store()?, limit.min(PAGE_JOBS));
        let (pick, count) = match order {
            PartitionOrder::Largest => (Pick::Largest, limit),
            PartitionOrder::LongestWaiting => (Pick::Oldest(0), limit.max(CANDIDATES)),
            PartitionOrder::Adjusted => (Pick::Adjusted, limit),
        };
        let mut reports = store.partitions(queue, pick, count).await?;
        // The store ranks partitions by their routed jobs alone.
        if order != PartitionOrder::Adjusted && reports.iter().all(|it| !it.name.is_empty()) {
            let unnamed = store.partitions(queue, Pick::Named(String::new()), 1).await?;
            reports.extend(unnamed.into_iter().filter(|report| report.size() > 0));
        }
        let mut all = self.statuses(queue, reports).await?;
        all.sort_by(|a, b| a.name.cmp(&b.name));
        match order {
            PartitionOrder::Largest => all.sort_by_key(|it| Reverse(it.size)),
            PartitionOrder::LongestWaiting => all.sort_by_key(|it| Reverse(it.latency)),
            PartitionOrder::Adjusted => {}
        }
        all.truncate(limit);
        Ok(all)
    }

    async fn statuses(
        &self,
        queue: &str,
        reports: Vec<PartitionReport>,
    ) -> Result<Vec<PartitionStatus>> {
        let declared = self.limits().await?.remove(queue).unwrap_or_default();
        let (oldest, now) = (self.oldest_jobs(queue, &reports).await?, self.now()?);
        let status = |(report, oldest)| PartitionStatus::new(report, &declared, age(oldest, now));
        Ok(reports.into_iter().zip(oldest).map(status).collect())
    }

    /// When the oldest job of a sample of a queue's partitions was enqueued.
    pub(super) async fn oldest_routed_job(&self, queue: &str) -> Result<Option<Timestamp>> {
        let mut reports = Vec::new();
        for (pick, count) in SAMPLED {
            reports.extend(self.store()?.partitions(queue, pick, count).await?);
        }
        reports.sort_by_key(|report| report.stamp);
        reports.dedup_by_key(|report| report.stamp);
        Ok(self.oldest_jobs(queue, &reports).await?.into_iter().flatten().min())
    }

    async fn oldest_jobs(
        &self,
        queue: &str,
        reports: &[PartitionReport],
    ) -> Result<Vec<Option<Timestamp>>> {
        let mut times = Vec::new();
        for reports in reports.chunks(READ_TOGETHER) {
            times.extend(try_join_all(reports.iter().map(|it| self.oldest_job(queue, it))).await?);
        }
        Ok(times)
    }

    async fn oldest_job(&self, queue: &str, report: &PartitionReport) -> Result<Option<Timestamp>> {
        let filled =
            Priority::ALL.into_iter().zip(report.by_priority).filter(|(_, size)| *size > 0);
        let mut parts: Vec<_> = filled.map(|(priority, _)| Part::Priority(priority)).collect();
        if report.behind > 0 {
            let oldest = self.store()?.sequences(queue, &report.name, 0, 1).await?;
            parts.extend(oldest.into_iter().map(|sequence| Part::Sequence(sequence.name)));
        }
        let partition = self.partition(queue, &report.name);
        let mut lists: Vec<_> = parts.into_iter().map(|part| partition.list(part)).collect();
        lists.extend((report.plain > 0).then(|| Place::Queue(queue.to_owned())));
        let mut times = Vec::new();
        for list in lists {
            times.extend(self.front_time(&list).await?);
        }
        Ok(times.into_iter().min())
    }

    async fn front_time(&self, list: &Place) -> Result<Option<Timestamp>> {
        let front = self
            .store()?
            .page_expecting(list, End::Front, 0, 1, Detail::Abridged, None)
            .await?
            .pop();
        Ok(front.and_then(|entry| Payload::parse(&entry.payload).ok()?.enqueued_at()))
    }
}

fn age(time: Option<Timestamp>, now: Timestamp) -> Duration {
    time.map(|time| now.since(time)).unwrap_or_default()
}

impl Partition {
    /// Its size, its limits and why it waits.
    pub async fn status(&self) -> Result<PartitionStatus> {
        let (Self { api, queue, name }, store) = (self, self.api.store()?);
        let mut reports = store.partitions(queue, Pick::Named(name.clone()), 1).await?;
        let report = reports.pop().unwrap_or_default();
        Ok(api.statuses(queue, vec![report]).await?.swap_remove(0))
    }

    /// The jobs that wait in it, to list, count or clear. Its scheduled, retrying and dead jobs are in
    /// those sets, where [`Filter::partition`] finds them.
    pub fn jobs(&self) -> JobSet {
        self.api.queue(&self.queue).matching(Filter::new().partition(&self.name))
    }

    /// Up to `limit` of its sequences in which jobs wait, and at most 500. Those that have gone longest
    /// without being empty come first.
    pub async fn sequences(&self, limit: usize) -> Result<Vec<SequenceStatus>> {
        let (Self { api, queue, name }, mut all) = (self, Vec::new());
        for report in api.store()?.sequences(queue, name, 0, limit).await? {
            let next = api.front_time(&self.list(Part::Sequence(report.name.clone()))).await?;
            all.push(SequenceStatus {
                name: report.name,
                behind: report.behind,
                first_jid: Some(report.first_jid).filter(|jid| !jid.is_empty()),
                held: report.is_held,
                latency: age(next, api.now()?),
            });
        }
        Ok(all)
    }

    /// Starts none of its jobs until it is [resumed](Self::resume). Jobs that have been fetched run on,
    /// and enqueuing goes on. Answers `false` if it was paused like this already.
    pub async fn pause(&self) -> Result<bool> {
        self.adjust(Adjustment::Pause).await
    }

    /// Ends a pause, an operator's or a job's. Answers `false` if it was not paused.
    pub async fn resume(&self) -> Result<bool> {
        self.adjust(Adjustment::Resume).await
    }

    /// Gives it limits of its own, also for the jobs that wait already. Answers whether that was a
    /// change.
    ///
    /// A concurrency replaces the one that workers declare [for each partition](Limit::per_partition),
    /// and rates replace those rates, whether they are stricter or looser. The limits of the whole
    /// queue still apply. Redis keeps these until a call with no limits.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] for a limit of zero, a zero period, or more than 16 limits.
    pub async fn set_limits(&self, limits: impl IntoIterator<Item = Limit>) -> Result<bool> {
        const MOST: usize = 16;
        let limits: Vec<_> = limits.into_iter().take(MOST + 1).map(|it| it.for_one()).collect();
        if limits.len() > MOST {
            return Err(Error::input(format!("a partition can have at most {MOST} limits")));
        }
        let checked = limits.iter().try_for_each(Limit::check);
        checked.map_err(|why| Error::input(format!("for the limit, {why}")))?;
        self.adjust(Adjustment::Limits(limits)).await
    }

    async fn adjust(&self, how: Adjustment) -> Result<bool> {
        check_partition_name(&self.name).map_err(Error::input)?;
        self.api.store()?.adjust(checked(&self.queue)?, &self.name, how).await
    }

    fn list(&self, part: Part) -> Place {
        Place::Routed { queue: self.queue.clone(), partition: self.name.clone(), part }
    }
}
