//! [`Places`] in memory.

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, SortedSet, State, page_budget};
use crate::store::queue::memory::remove;
use crate::store::{Detail, End, Entry, Fate, Moved, PAGE_JOBS, Place, Places, Shelf};
use crate::wire::Timestamp;

#[async_trait]
impl Places for MemoryStore {
    async fn count(&self, place: &Place) -> Result<u64> {
        let state = self.step().await;
        let count = match place {
            Place::Queue(_) | Place::Routed { .. } => state.queues.jobs(place).len(),
            Place::Scheduled => state.scheduled.len(),
            Place::Retry => state.retries.len(),
            Place::Resting => state.resting.len(),
            Place::Dead => state.dead.len(),
        };
        Ok(count as u64)
    }

    async fn page_expecting(
        &self,
        place: &Place,
        from: End,
        skip: usize,
        limit: usize,
        detail: Detail,
        _first: Option<Bytes>,
    ) -> Result<Vec<Entry>> {
        let cut = |entry: Entry| Entry { payload: detail.of(&entry.payload), ..entry };
        Ok(self.step().await.page(place, from, skip, limit).map(cut).collect())
    }

    async fn transfer(&self, from: &Place, moves: &[(Entry, Fate)]) -> Result<Vec<Moved>> {
        let mut state = self.step().await;
        let (entries, fates): (Vec<_>, Vec<_>) =
            moves.iter().take(PAGE_JOBS).map(|(entry, fate)| (entry, fate)).unzip();
        let taken = match from {
            Place::Queue(queue) => remove(&mut state.queues.backlog(queue).plain, &entries),
            Place::Routed { queue, partition, part } => (state.queues.backlog(queue))
                .remove_from(partition, part, |jobs| remove(jobs, &entries))
                .unwrap_or_else(|| vec![None; entries.len()]),
            set => entries.iter().map(|entry| state.set(set).remove(&entry.payload)).collect(),
        };
        let answer = |job: &Option<Bytes>| if job.is_some() { Moved::Yes } else { Moved::Gone };
        let answers = taken.iter().map(answer).collect();
        state
            .apply(None, taken.into_iter().zip(fates).filter_map(|(job, fate)| Some((job?, fate))));
        if let Place::Routed { queue, partition, .. } = from {
            state.queues.backlog(queue).tidy(partition);
        }
        Ok(answers)
    }
}

impl State {
    pub fn set(&mut self, set: &Place) -> &mut SortedSet {
        match set {
            Place::Retry => &mut self.retries,
            Place::Resting => &mut self.resting,
            Place::Dead => &mut self.dead,
            _ => &mut self.scheduled,
        }
    }

    pub fn add_to_set(&mut self, set: &Place, time: Timestamp, payload: Bytes) {
        self.set(set).insert(time, Shelf::of(set, &payload), payload);
    }

    pub fn page<'a>(
        &'a self,
        place: &Place,
        from: End,
        skip: usize,
        limit: usize,
    ) -> impl Iterator<Item = Entry> + use<'a> {
        let of_set = |set: &'a SortedSet| {
            entries(set.iter(), from, skip, |(time, _, payload)| (payload, Some(*time)))
        };
        let all = match place {
            Place::Queue(_) | Place::Routed { .. } => {
                entries(self.queues.jobs(place).iter(), from, skip, |payload| (payload, None))
            }
            Place::Scheduled => of_set(&self.scheduled),
            Place::Retry => of_set(&self.retries),
            Place::Resting => of_set(&self.resting),
            Place::Dead => of_set(&self.dead),
        };
        let mut has_room = page_budget();
        all.take(limit.min(PAGE_JOBS)).take_while(move |entry| has_room(&entry.payload))
    }
}

/// Reads `items`, which come front first, from either end. `parts` gives one's payload and score.
fn entries<'a, T: 'a>(
    items: impl DoubleEndedIterator<Item = &'a T> + ExactSizeIterator + 'a,
    from: End,
    skip: usize,
    parts: fn(&'a T) -> (&'a Bytes, Option<Timestamp>),
) -> Box<dyn Iterator<Item = Entry> + 'a> {
    let entry = move |(position, item)| {
        let (payload, time) = parts(item);
        Entry { payload: payload.clone(), position, time }
    };
    match from {
        End::Front => Box::new(items.enumerate().skip(skip).map(entry)),
        End::Back => Box::new(items.enumerate().rev().skip(skip).map(entry)),
    }
}
