//! The jobs of processes that have died: listing them, and recovering them without a worker.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use futures_util::TryFutureExt;

use super::{Api, Location, StoredJob};
use crate::Result;
use crate::client::Backend;
use crate::run::recovery::{Recoverer, challenge, settle_orphans};
use crate::store::{End, Entry, OtherOwner, PAGE_JOBS, Place, Search, Slot};

/// A pass over the jobs that [await recovery](Api::awaiting_recovery), in flat memory. It leaves
/// out those that are recovered meanwhile.
#[derive(Debug)]
#[must_use]
pub struct AwaitingRecovery {
    api: Api,
    total: u64,
    unread: VecDeque<Holding>,
}

/// What [`Api::recover`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovered {
    /// How many jobs it took from dead processes.
    pub jobs: u64,
}

/// The jobs that one dead process has in one lane, or in one backup list.
#[derive(Debug)]
pub(super) struct Holding {
    pub process: String,
    queue: String,
    jobs: u64,
    source: Source,
    /// How many of them have been read or skipped.
    offset: usize,
}

#[derive(Debug)]
enum Source {
    /// With the slots that held a job, once they have been looked up.
    Lane(String, Option<Vec<Slot>>),
    Backup(Place),
}

impl Api {
    /// The jobs that no living process holds and that have yet to go back to their queues: those of
    /// exq's processes whose lease has run out, and those in the backup lists of Elixir nodes that
    /// have gone. Any worker recovers the first kind, and [`recover`](Self::recover) both.
    ///
    /// It looks for the backup lists among all the keys of the database.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> exq::Result<()> {
    /// # let api = exq::Client::connect(exq::Config::default().url("memory://")).await?.api();
    /// let mut awaiting = api.awaiting_recovery().await?;
    /// while let Some(jobs) = awaiting.next().await? {
    ///     jobs.iter().for_each(|job| println!("{:?} in {:?}", job.jid(), job.location()));
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn awaiting_recovery(&self) -> Result<AwaitingRecovery> {
        self.search_awaiting(Search::Whole).await
    }

    /// Returns the jobs that [await recovery](Self::awaiting_recovery) to the front of their queues,
    /// with no worker running. The call is safe to repeat, and to make beside workers.
    ///
    /// A process whose lease has run out first gets two seconds to prove that it is alive. That
    /// includes one with `heartbeat_enable = false`, whose jobs no other node takes. Its death then
    /// counts against its jobs as if a worker had found it, under this client's `max_crashes`.
    pub async fn recover(&self) -> Result<Recovered> {
        let (store, Backend { settings, clock, .. }) = (self.store()?, self.client.backend()?);
        store.verify().await?;
        for process in challenge(store, || store.overdue().map_ok(|(_, owners)| owners)).await? {
            tracing::warn!(
                event = "process_dead",
                process,
                "a process has missed its heartbeats, and is dead"
            );
        }
        let settled = settle_orphans(Recoverer { store, settings, clock }, None).await;
        let backups = self.return_backups(self.abandoned_backups(Search::Whole).await?).await?;
        let returned: u64 = backups.iter().map(|backup| backup.returned).sum();
        Ok(Recovered { jobs: settled? as u64 + returned })
    }

    pub(crate) async fn search_awaiting(&self, search: Search) -> Result<AwaitingRecovery> {
        let (_, overdue) = self.store()?.overdue().await?;
        let mut holdings = self.dead_lanes(&overdue).await?;
        holdings.extend(self.abandoned_backups(search).await?.into_iter().map(|backup| Holding {
            source: Source::Backup(backup.place()),
            process: backup.node_id,
            queue: backup.queue,
            jobs: backup.jobs,
            offset: 0,
        }));
        let total = holdings.iter().map(|holding| holding.jobs).sum();
        Ok(AwaitingRecovery { api: self.clone(), total, unread: holdings.into() })
    }

    /// The lanes that hold jobs, of these owners and of those that have been fenced.
    pub(super) async fn dead_lanes(&self, overdue: &[OtherOwner]) -> Result<Vec<Holding>> {
        let (store, mut lanes) = (self.store()?, BTreeMap::new());
        // Orphans come last, so that an owner that is fenced meanwhile is not missed.
        for owner in overdue {
            for lane in store.lanes(&owner.id).await? {
                lanes.insert(lane.id(), (owner.id.clone(), lane.queue.to_string()));
            }
        }
        for orphan in store.orphans().await? {
            lanes.insert(orphan.lane.clone(), (orphan.owner().to_owned(), orphan.queue));
        }
        let sizes = store.lane_sizes(&Vec::from_iter(lanes.keys().cloned())).await?;
        let holdings = lanes.into_iter().zip(sizes).map(|((lane, (process, queue)), jobs)| {
            Holding { process, queue, jobs, source: Source::Lane(lane, None), offset: 0 }
        });
        Ok(holdings.filter(|holding| holding.jobs > 0).collect())
    }
}

impl AwaitingRecovery {
    /// How many jobs there were at the start.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The next part, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<StoredJob>>> {
        self.read(PAGE_JOBS).await
    }

    /// The next part, of at most `limit` jobs.
    pub(crate) async fn read(&mut self, limit: usize) -> Result<Option<Vec<StoredJob>>> {
        while let Some(holding) = self.unread.front_mut() {
            let Some(payloads) = holding.read(&self.api, limit).await? else {
                self.unread.pop_front();
                continue;
            };
            self.api.note_read(payloads.len());
            if !payloads.is_empty() {
                return Ok(Some(payloads.into_iter().map(|it| holding.job(it)).collect()));
            }
        }
        Ok(None)
    }

    /// Passes over the first jobs without reading them.
    #[cfg(feature = "web")]
    pub(crate) fn skip(&mut self, mut count: u64) {
        for holding in &mut self.unread {
            let skipped = count.min(holding.jobs);
            (holding.offset, count) = (skipped as usize, count - skipped);
        }
    }

    pub(crate) async fn find(mut self, jid: &str) -> Result<Option<StoredJob>> {
        while let Some(jobs) = self.next().await? {
            if let Some(job) = jobs.into_iter().find(|job| job.jid() == Some(jid)) {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }
}

impl Holding {
    /// The next page, without the jobs that have gone, or `None` at the end.
    async fn read(&mut self, api: &Api, limit: usize) -> Result<Option<Vec<Bytes>>> {
        let store = api.store()?;
        let page: Vec<_> = match &mut self.source {
            Source::Backup(place) => {
                let entries = store
                    .page_expecting(place, End::Front, self.offset, limit, api.detail, None)
                    .await?;
                entries.into_iter().map(|entry| Some(entry.payload)).collect()
            }
            Source::Lane(lane, slots) => {
                let slots = match slots {
                    Some(slots) => slots,
                    None => slots.insert(store.occupied(lane).await?),
                };
                let wanted: Vec<_> = slots.iter().copied().skip(self.offset).take(limit).collect();
                if wanted.is_empty() {
                    Vec::new()
                } else {
                    store.read_slots(lane, &wanted, api.detail).await?
                }
            }
        };
        self.offset += page.len();
        Ok((!page.is_empty()).then(|| page.into_iter().flatten().collect()))
    }

    fn job(&self, payload: Bytes) -> StoredJob {
        let (process, queue) = (self.process.clone(), self.queue.clone());
        let entry = Entry { payload, position: 0, time: None };
        StoredJob::new(entry, Location::AwaitingRecovery { process, queue })
    }
}
