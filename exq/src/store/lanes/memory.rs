//! [`Lanes`] in memory.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State, page_budget};
use crate::store::queue::memory::Taken;
use crate::store::{
    Destination, Detail, End, Exchange, Exchanged, Fetched, Lane, Lanes, Refusal, Slot, Supply,
};
use crate::wire::Route;

pub(crate) type Payloads = BTreeMap<Slot, Bytes>;

/// A lane that its owner may still use.
#[derive(Clone)]
pub(crate) struct OpenLane {
    pub lane: Lane,
    pub slots: Payloads,
    /// The number of the exchange that it expects.
    next: u64,
}

#[async_trait]
impl Lanes for MemoryStore {
    async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged> {
        let (mut state, id) = (self.step().await, exchange.lane.id());
        let Some(mut open) = state.lanes.remove(&id) else {
            return Ok(if state.is_fenced(&id) { Exchanged::Fenced } else { Exchanged::Lost });
        };
        let answer = if exchange.number > open.next {
            Exchanged::Lost
        } else if exchange.number < open.next {
            // A repeat. The slots still say what the answer was.
            Exchanged::Done(state.fetched(exchange, &open.slots, &[]))
        } else {
            open.next += 1;
            let write = |note| state.write_note(note, &exchange.lane, &mut open.slots);
            let written: Vec<_> = exchange.notes.iter().map(write).collect();
            state.record(exchange, &mut open.slots);
            let Taken { jobs, supply, is_rated } =
                state.take(&exchange.lane, &open.slots, exchange.offered().count());
            open.slots.extend(exchange.offered().zip(jobs));
            let fetched = state.fetched(exchange, &open.slots, &written);
            Exchanged::Done(Fetched { supply, is_rated, ..fetched })
        };
        state.lanes.insert(id, open);
        Ok(answer)
    }

    async fn restore(&self, lane: &Lane, held: &[(Slot, Bytes)], next: u64) -> Result<bool> {
        let (mut state, id) = (self.step().await, lane.id());
        if state.is_fenced(&id) || state.lanes.get(&id).is_some_and(|open| open.next >= next) {
            return Ok(true);
        }
        if !state.owners.contains_key(&*lane.owner) {
            return Ok(false);
        }

        let known: BTreeSet<_> = held.iter().collect();
        let before = state.lanes.remove(&id).map(|open| open.slots).unwrap_or_default();
        let mut slots = Payloads::new();
        slots.extend(held.iter().cloned());
        for slot in BTreeSet::from_iter(before.keys().chain(slots.keys())).into_iter().rev() {
            if let Some(found) = before.get(slot) {
                if !known.contains(&(*slot, found.clone())) {
                    state.queues.place(&lane.queue, End::Front, found.clone());
                }
                state.vacate(&lane.queue, found);
            }
            if let Some(route) = slots.get(slot).and_then(|job| Route::of(job)) {
                state.queues.backlog(&lane.queue).claim(&route);
                state.doubt_record(&slots[slot], &lane.owner);
            }
        }
        state.lanes.insert(id, OpenLane { lane: lane.clone(), slots, next });
        Ok(true)
    }

    async fn occupied(&self, lane: &str) -> Result<Vec<Slot>> {
        Ok(self.step().await.payloads(lane).into_iter().flat_map(Payloads::keys).copied().collect())
    }

    async fn read_slots(
        &self,
        lane: &str,
        slots: &[Slot],
        detail: Detail,
    ) -> Result<Vec<Option<Bytes>>> {
        let (state, mut has_room) = (self.step().await, page_budget());
        let payloads = slots.iter().map(|slot| state.payloads(lane)?.get(slot).cloned());
        let page = payloads.take_while(|it| has_room(it.as_ref().unwrap_or(&Bytes::new())));
        Ok(page.map(|payload| Some(detail.of(&payload?))).collect())
    }
}

impl State {
    fn payloads(&self, lane: &str) -> Option<&Payloads> {
        let open = self.lanes.get(lane).map(|open| &open.slots);
        open.or_else(|| self.orphans.get(lane).map(|orphaned| &orphaned.slots))
    }

    fn is_fenced(&self, lane: &str) -> bool {
        self.orphans.contains_key(lane) || self.tombstones.get(lane).is_some()
    }

    /// Empties the slots of the finished jobs.
    fn record(&mut self, exchange: &Exchange, slots: &mut Payloads) {
        let queue = &*exchange.lane.queue;
        self.apply_effects(&exchange.effects, &Destination::Done);
        for job in exchange.done.iter().filter_map(|slot| slots.remove(slot)) {
            self.apply_one(job.clone(), &Destination::Done.into());
            self.vacate(queue, &job);
        }
        let fates = exchange.fates.iter();
        self.apply(Some(queue), fates.filter_map(|(slot, fate)| Some((slots.remove(slot)?, fate))));
        slots.extend(exchange.rewrites.iter().cloned());
        self.counters.count(exchange.tally, self.now);
    }

    /// What the slots say of an exchange that has happened. Every destination can be written here,
    /// so no job is ever stuck.
    fn fetched(
        &self,
        exchange: &Exchange,
        slots: &Payloads,
        written: &[Result<(), Refusal>],
    ) -> Fetched {
        let jobs = exchange.offered().map_while(|slot| slots.get(&slot).cloned());
        let jobs: Vec<_> = jobs.take_while(page_budget()).collect();
        let (answers, cancelled) =
            (self.answer_notes(&exchange.notes, written), self.cancelled_batches(&jobs));
        let (supply, stuck) = (Supply::More, Vec::new());
        Fetched {
            jobs,
            supply,
            stuck,
            problem: None,
            time: self.now,
            is_rated: false,
            answers,
            cancelled,
        }
    }
}
