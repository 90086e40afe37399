//! [`Queues`] in memory, with `place` and `take`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State, page_budget};
use crate::store::lanes::memory::Payloads;
use crate::store::partitions::backlog::Backlog;
use crate::store::{
    End, Entry, Lane, PAGE_BYTES, Place, QueueReport, Queues, Rest, Supply, Watcher,
};

/// By queue.
#[derive(Clone, Default)]
pub(crate) struct Lists(BTreeMap<String, Backlog>);

/// What a fetch has got.
#[derive(Default)]
pub(crate) struct Taken {
    pub jobs: Vec<Bytes>,
    pub supply: Supply,
    pub is_rated: bool,
}

impl Lists {
    pub fn backlog(&mut self, queue: &str) -> &mut Backlog {
        self.0.entry(queue.to_owned()).or_default()
    }

    /// A list's jobs, front first.
    pub fn jobs(&self, list: &Place) -> &VecDeque<Bytes> {
        static NONE: VecDeque<Bytes> = VecDeque::new();
        let jobs = match list {
            Place::Queue(queue) => self.0.get(queue).map(|backlog| &backlog.plain),
            Place::Routed { queue, partition, part } => {
                self.0.get(queue).and_then(|backlog| backlog.part(partition, part))
            }
            Place::Scheduled | Place::Retry | Place::Resting | Place::Dead => None,
        };
        jobs.unwrap_or(&NONE)
    }

    pub fn len(&self) -> usize {
        self.all().map(Backlog::len).sum()
    }

    pub fn all(&self) -> impl Iterator<Item = &Backlog> {
        self.0.values()
    }

    pub fn place(&mut self, queue: &str, end: End, payload: Bytes) {
        self.backlog(queue).place(end, payload);
    }
}

impl State {
    /// Takes at most `want` jobs, as far as the queue's limits allow, and at most a page. `lane`, whose
    /// jobs are `held`, is not among `self.lanes`.
    pub fn take(&mut self, lane: &Lane, held: &Payloads, want: usize) -> Taken {
        let (queue, has_turns) = (&*lane.queue, self.has_turns(&lane.queue));
        let routed = if has_turns { self.wake_partitions(queue) } else { 0 };
        let share = self.ration(lane, held.len(), want, routed);
        let allowed = share.as_ref().map_or(want, |share| share.allowed);
        let mut taken = match share.as_ref().and_then(|share| share.each.as_ref()) {
            None if !has_turns => take_plain(&mut self.queues.backlog(queue).plain, allowed),
            each => {
                if !has_turns {
                    self.wake_partitions(queue);
                }
                self.take_turns(queue, allowed, &each.cloned().unwrap_or_default(), held.values())
            }
        };
        if let Some(share) = share {
            taken.is_rated |= share.is_rated();
            let hold = self.account(lane, &share, taken.jobs.len());
            taken.supply = hold.map_or(taken.supply, Supply::Limited);
        }
        taken
    }
}

fn take_plain(list: &mut VecDeque<Bytes>, count: usize) -> Taken {
    let mut has_room = page_budget();
    let fitting = list.iter().take(count).take_while(|job| has_room(job)).count();
    let jobs = list.drain(..fitting).collect();
    let supply = if list.is_empty() && fitting < count { Supply::Drained } else { Supply::More };
    Taken { jobs, supply, is_rated: false }
}

/// Removes each entry from where it was seen, or else removes the equal entry that is nearest to the
/// front.
pub(crate) fn remove(jobs: &mut VecDeque<Bytes>, entries: &[&Entry]) -> Vec<Option<Bytes>> {
    // All are found before any is removed, since that shifts the positions.
    let mut found = BTreeSet::new();
    let find = |entry: &&Entry| {
        let is_match = |at: &usize| jobs.get(*at) == Some(&entry.payload) && !found.contains(at);
        let position = std::iter::once(entry.position).chain(0..jobs.len()).find(is_match)?;
        found.insert(position);
        Some(entry.payload.clone())
    };
    let removed = entries.iter().map(find).collect();
    for position in found.into_iter().rev() {
        jobs.remove(position);
    }
    removed
}

#[async_trait]
impl Queues for MemoryStore {
    async fn queues(&self) -> Result<Vec<QueueReport>> {
        let state = self.step().await;
        let report = |(name, backlog): (&String, &Backlog)| {
            let (size, partitions) = (backlog.len() as u64, backlog.partitions() as u64);
            QueueReport::new(name.clone(), size, partitions, samples(&backlog.plain))
        };
        Ok(state.queues.0.iter().filter(|(_, backlog)| backlog.is_listed).map(report).collect())
    }

    async fn queue_size(&self, queue: &str) -> Result<u64> {
        Ok(self.step().await.queues.0.get(queue).map_or(0, Backlog::len) as u64)
    }

    async fn forget_queue(&self, queue: &str) -> Result<()> {
        let mut state = self.step().await;
        let is_paused = state.limits.paused.contains(queue);
        state.queues.backlog(queue).forget(is_paused);
        Ok(())
    }

    fn watcher(&self, queue: &str) -> Arc<dyn Watcher> {
        Arc::new(QueueWatcher { store: self.clone(), queue: queue.to_owned() })
    }
}

/// The jobs at positions 0, 1, 4, 16 and so on, until they fill half a page.
fn samples(jobs: &VecDeque<Bytes>) -> impl Iterator<Item = &Bytes> {
    let positions = std::iter::successors(Some(0_usize), |at| Some(at.checked_mul(4)?.max(1)));
    let mut bytes = 0;
    positions.map_while(|at| jobs.get(at)).take_while(move |job| {
        let fits = bytes < PAGE_BYTES / 2;
        bytes += job.len();
        fits
    })
}

struct QueueWatcher {
    store: MemoryStore,
    queue: String,
}

#[async_trait]
impl Watcher for QueueWatcher {
    async fn wait(&self, known: Option<Rest>) -> Result<()> {
        let look = |state: &mut State| match state.queues.backlog(&self.queue) {
            backlog if backlog.has_news(known) => Ok(()),
            backlog => Err(Arc::clone(&backlog.changed)),
        };
        self.store.wait_for(look).await;
        Ok(())
    }
}
