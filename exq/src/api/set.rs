//! Reads a queue or a set, and acts on single jobs of it.

use std::sync::Arc;

use super::bulk::JobAction;
use super::filter::Predicate;
use super::{Api, Filter, Location, Scan, StoredJob};
use crate::store::{End, Entry, PAGE_JOBS, PartitionReport, Pick, Place};
use crate::{Error, Result};

/// A queue, or the scheduled, retry, resting or dead set, or the part of one that passes a [`Filter`].
///
/// It holds no jobs itself: each call reads Redis.
#[derive(Clone, Debug)]
#[must_use]
pub struct JobSet {
    pub(super) api: Api,
    pub(super) place: Place,
    filter: Filter,
    pub(crate) predicate: Option<Arc<dyn Predicate>>,
}

impl JobSet {
    pub(crate) fn new(api: Api, place: Place) -> Self {
        Self { api, place, filter: Filter::new(), predicate: None }
    }

    /// Narrows the set to the entries that pass `filter`. Each call then has to read through the
    /// entries, or in a queue through those of the filter's partition.
    pub fn matching(mut self, filter: Filter) -> Self {
        self.filter.extend(filter);
        self
    }

    /// How many entries there are.
    pub async fn count(&self) -> Result<u64> {
        if self.passes_all() {
            return self.size().await;
        }
        let (mut scan, mut count) = (self.scan(), 0);
        while let Some(entries) = scan.next_entries().await? {
            count += entries.len() as u64;
        }
        Ok(count)
    }

    /// Up to `limit` entries, after the first `offset`.
    pub async fn page(&self, offset: usize, limit: usize) -> Result<Vec<StoredJob>> {
        let unfiltered = self.passes_all();
        let (skipped, mut to_skip) = if unfiltered { (offset, 0) } else { (0, offset) };
        let (mut scan, mut page) = (self.scan_in_order(skipped), Vec::new());
        while page.len() < limit {
            let wanted = limit - page.len();
            let mut entries = scan.read(if unfiltered { wanted } else { PAGE_JOBS }).await?;
            if entries.is_empty() {
                break;
            }
            entries.retain(|entry| self.passes(entry));
            let skipped = to_skip.min(entries.len());
            to_skip -= skipped;
            page.extend(
                entries.into_iter().skip(skipped).take(wanted).map(|entry| self.job(entry)),
            );
        }
        Ok(page)
    }

    /// Reads every entry, a part at a time.
    pub fn scan(&self) -> Scan {
        // Jobs leave at the front, which would shift unread jobs past a scan that began at the
        // front.
        Scan::new(self.clone(), End::Back, 0)
    }

    /// Reads in the order of [`page`](Self::page), after the first `skip` entries. Workers can make
    /// the scan miss some.
    pub(crate) fn scan_in_order(&self, skip: usize) -> Scan {
        let order = if self.place == Place::Dead { End::Back } else { End::Front };
        Scan::new(self.clone(), order, skip)
    }

    /// The job with this id. There is no index, so this reads until it finds it.
    pub async fn find(&self, jid: &str) -> Result<Option<StoredJob>> {
        let mut scan = self.clone().matching(Filter::new().jid(jid)).scan();
        while let Some(jobs) = scan.next().await? {
            if let Some(job) = jobs.into_iter().next() {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    /// Deletes an entry, and releases its unique lock unless its `unique_until` is `expiry`.
    ///
    /// Its journal goes with it, its children are cancelled, and its parent and its waiters are told.
    ///
    /// Answers `false` if the entry is no longer here, because someone else took it first.
    pub async fn remove(&self, job: &StoredJob) -> Result<bool> {
        self.apply(JobAction::Remove, &job.entry).await
    }

    /// Moves a job from a set to its queue, or from within a queue to the front of its partition and
    /// priority. It keeps its count of failures, so a dead job that had no retries left gets one more
    /// run. A job with steps goes on after those that were saved, and one that rests will rest again.
    ///
    /// Answers `false`, and makes no copy, if someone else took the job first, or if it waits behind
    /// another of its sequence.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] for an unreadable entry.
    pub async fn run_now(&self, job: &StoredJob) -> Result<bool> {
        if let Some(why) = job.unreadable() {
            return Err(Error::input(format!("this entry can't run, only be removed: {why}")));
        }
        self.apply(JobAction::Run, &job.entry).await
    }

    /// Does [`run_now`](Self::run_now) for a dead job, but from the top: its saved steps, its events and
    /// its checkpoint are forgotten, and its children are cancelled.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] for an unreadable entry, or in another set than the dead one.
    pub async fn restart(&self, job: &StoredJob) -> Result<bool> {
        if self.place != Place::Dead || job.unreadable().is_some() {
            return Err(Error::input(
                "only a dead job can be retried from the top; cancel it first",
            ));
        }
        self.apply(JobAction::Restart, &job.entry).await
    }

    /// How many entries there are, whatever the filter says of anything but a queue's partition.
    pub(crate) async fn size(&self) -> Result<u64> {
        let store = self.api.store()?;
        match (&self.place, self.partition()) {
            (Place::Queue(queue), None) => store.queue_size(queue).await,
            (Place::Queue(queue), Some(name)) => {
                let reports = store.partitions(queue, Pick::Named(name.to_owned()), 1).await?;
                Ok(reports.iter().map(PartitionReport::size).sum())
            }
            (place, _) => store.count(place).await,
        }
    }

    /// The one partition of a queue that the filter leaves. The others are never read.
    pub(super) fn partition(&self) -> Option<&str> {
        self.filter.partition_name().filter(|_| matches!(self.place, Place::Queue(_)))
    }

    /// The lists of this queue that may hold a job with this route, or else this set.
    #[cfg(feature = "web")]
    pub(crate) fn homes_of(&self, route: Option<&crate::wire::Route>) -> Vec<Self> {
        self.place.homes_of(route).into_iter().map(|it| Self::new(self.api.clone(), it)).collect()
    }

    /// One page of entries, whatever the filter says.
    #[cfg(feature = "web")]
    pub(crate) async fn read(&self, from: End, skip: usize, limit: usize) -> Result<Vec<Entry>> {
        self.api
            .store()?
            .page_expecting(&self.place, from, skip, limit, self.api.detail, None)
            .await
    }

    pub(crate) fn passes(&self, Entry { payload, .. }: &Entry) -> bool {
        self.filter.passes(payload) && self.predicate.as_ref().is_none_or(|it| it.passes(payload))
    }

    fn passes_all(&self) -> bool {
        self.filter.passes_all_of(self.partition()) && self.predicate.is_none()
    }

    pub(crate) fn job(&self, entry: Entry) -> StoredJob {
        StoredJob::new(entry, Location::from(&self.place))
    }
}
