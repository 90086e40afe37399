//! Carries out one process's steps in the store, and tells the history of those that move jobs.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::MutexGuard;
use tokio::time::Instant;

use super::flows::FLOWS;
use super::history::History;
use super::ledger::{JobEntry, LaneEntry};
use super::nemesis;
use super::process::Process;
use super::workload::{FAIR, PARTITIONS};
use crate::Result;
use crate::store::*;
use crate::wire::{Crashes, Payload, Route, TICK_FIELD};

/// Derefs to the store, but its own methods hide the store's methods of the same name.
#[derive(Clone)]
pub(super) struct Witness(Arc<Process>);

impl Deref for Witness {
    type Target = MemoryStore;

    fn deref(&self) -> &MemoryStore {
        &self.0.world.store
    }
}

fn jid(payload: &[u8]) -> String {
    Payload::parse(payload).unwrap().jid().unwrap().into_owned()
}

fn crashes(payload: &[u8]) -> Crashes {
    Payload::parse(payload).unwrap().crashes().unwrap_or_default()
}

/// Whether a job that was in a slot when its process died has now had two crashes.
fn is_suspect(payload: &[u8]) -> bool {
    crashes(payload).started
}

impl Witness {
    pub fn new(process: &Arc<Process>) -> Self {
        Self(Arc::clone(process))
    }

    fn store(&self) -> &MemoryStore {
        self
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.0.world.history.lock()
    }

    pub async fn enqueue(&self, jobs: Vec<NewJob>) -> Result<Vec<Stored>> {
        let answers = self.store().enqueue(jobs.clone()).await?;
        jobs.iter().zip(&answers).for_each(|(job, answer)| self.history().stored(job, answer));
        Ok(answers)
    }

    pub async fn enqueue_once(&self, jobs: Vec<(String, NewJob)>) -> Result<Vec<Stored>> {
        let answers = self.store().enqueue_once(jobs.clone()).await?;
        jobs.iter().zip(&answers).for_each(|((_, job), answer)| self.history().stored(job, answer));
        Ok(answers)
    }

    pub async fn tick(&self, ticks: Vec<Tick>) -> Result<Vec<Ticked>> {
        let answers = self.store().tick(ticks.clone()).await?;
        for (tick, answer) in ticks.into_iter().zip(&answers) {
            if let (Some((time, job)), Ticked::Fired(answer)) = (tick.fire, answer) {
                self.history().stored(&job, answer);
                self.history().agree(&tick.seen.name, &time.to_string(), &job.jid);
            }
        }
        Ok(answers)
    }

    pub async fn grow_batch(&self, id: &str, step: BatchStep) -> Result<Grown> {
        let grown = self.store().grow_batch(id, step.clone()).await?;
        let (Grown::Yes(answers), Some(Opening { callbacks, .. })) = (&grown, step.opening) else {
            panic!("each batch is made in one step");
        };
        let (mut history, mut members) = (self.history(), Vec::new());
        for (job, answer) in step.jobs.iter().zip(answers) {
            history.stored(job, answer);
            members.extend(matches!(answer, Stored::New(_)).then(|| job.jid.clone()));
        }
        for (jobs, all_succeed) in [(callbacks.on_success, true), (callbacks.on_complete, false)] {
            let entry =
                JobEntry { awaits: Some((members.clone(), all_succeed)), ..JobEntry::default() };
            history.ledger.jobs.extend(jobs.into_iter().map(|job| (job.jid, entry.clone())));
        }
        Ok(grown)
    }

    pub async fn advance(&self, advance: Advance) -> Result<Advanced> {
        let advanced = self.store().advance(advance.clone()).await?;
        if let (Advanced::Yes(Some(answer)), Some(job)) = (&advanced, &advance.job) {
            let tick = Payload::parse(job.payload.as_bytes()).unwrap().field(TICK_FIELD);
            self.history().stored(job, answer);
            self.history().ticked(tick.unwrap());
        }
        Ok(advanced)
    }

    pub async fn start_holder(&self, unlock: &Unlock) -> Result<()> {
        self.history().moved(&unlock.jid);
        self.store().start_holder(unlock).await
    }

    pub async fn transfer(&self, from: &Place, moves: &[(Entry, Fate)]) -> Result<Vec<Moved>> {
        let answers = self.store().transfer(from, moves).await?;
        for ((entry, _), _) in moves.iter().zip(&answers).filter(|(_, it)| **it == Moved::Yes) {
            let (jid, mut history) = (jid(&entry.payload), self.history());
            history.note("transfer", (from, &jid));
            history.moved(&jid).into_iter().for_each(|job| job.holds &= *from != Place::Dead);
            history.placed(&jid, &entry.payload);
        }
        Ok(answers)
    }

    pub async fn adjust(&self, queue: &str, partition: &str, how: Adjustment) -> Result<bool> {
        if let Adjustment::Hold(period) = how {
            let (until, mut history) = (self.0.world.clock.now().plus(period), self.history());
            history.note("hold", (partition, period));
            let end = history.ledger.tenancy.pauses.entry(partition.to_owned()).or_default();
            *end = until.max(*end);
        }
        self.store().adjust(queue, partition, how).await
    }

    pub async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged> {
        let Exchange { lane, number, done, fates, .. } = exchange;
        let is_paused = self.paused(&[lane.queue.to_string()]).await? == [true];
        let mut before = Vec::new();
        for name in PARTITIONS.iter().filter(|_| *lane.queue == *FAIR && exchange.want > 0) {
            before.extend(self.partitions(FAIR, Pick::Named((*name).into()), 1).await?);
        }
        let answer = self.store().exchange(exchange).await?;
        let (id, mut history) = (lane.id(), self.history());
        let Exchanged::Done(Fetched { jobs, .. }) = &answer else {
            history.note("exchange refused", (&id, number, &answer));
            return Ok(answer);
        };
        let Some(entry) = history.ledger.lanes.get_mut(&id).filter(|it| it.suspects.is_none())
        else {
            history.fail(format!("the lane {id} made an exchange after it was fenced"));
            return Ok(answer);
        };
        if *number <= entry.number {
            return Ok(answer);
        }

        entry.number = *number;
        let done = done.iter().map(|slot| (slot, &Destination::Done));
        let results = done.chain(fates.iter().map(|(slot, fate)| (slot, &fate.destination)));
        let results: Vec<_> = results.map(|(slot, to)| (entry.slots.remove(slot), to)).collect();
        let jids: Vec<_> = jobs.iter().map(|job| jid(job)).collect();
        entry.slots.extend(exchange.offered().zip(jids.iter().cloned()));
        history.note("exchange", (&id, number, &results, exchange.rewrites.len(), &jids));
        for (jid, destination) in results {
            match jid {
                Some(_) if *lane.queue == *FLOWS => {}
                Some(jid) => history.recorded(&jid, destination),
                None => history.fail(format!("the lane {id} recorded a result for an empty slot")),
            }
        }
        let routes: Vec<_> = jobs.iter().map(|job| Route::of(job).unwrap_or_default()).collect();
        if !before.is_empty() {
            history.check_turns(before, &routes, exchange.want);
        }
        for (jid, route) in jids.into_iter().zip(&routes) {
            history.fetched(&jid, route, &lane.queue);
            history.require(&jid, !is_paused, "was fetched during a pause");
        }
        Ok(answer)
    }

    pub async fn restore(&self, lane: &Lane, held: &[(Slot, Bytes)], next: u64) -> Result<bool> {
        let has_joined = self.store().restore(lane, held, next).await?;
        // The store ignores a late copy for a lane that was left, which the ledger has forgotten.
        let is_open = self.lanes(&lane.owner).await?.contains(lane);
        let (id, mut history) = (lane.id(), self.history());
        let before = history.ledger.lanes.get(&id).cloned();
        let is_behind =
            before.as_ref().is_none_or(|it| it.suspects.is_none() && it.number + 1 < next);
        if is_open && is_behind {
            let slots = held.iter().map(|(slot, payload)| (*slot, jid(payload))).collect();
            let (owner, queue) = (Arc::clone(&lane.owner), Arc::clone(&lane.queue));
            let entry = LaneEntry { owner, queue, number: next - 1, slots, suspects: None };
            history.note("restore", (&id, next, &entry.slots));
            for (slot, jid) in before.map(|it| it.slots).unwrap_or_default() {
                if entry.slots.get(&slot) != Some(&jid) {
                    history.moved(&jid);
                }
            }
            history.ledger.lanes.insert(id, entry);
        }
        Ok(has_joined)
    }

    pub async fn join(&self, owner: &Owner) -> Result<()> {
        self.0.owner.get_or_init(|| Arc::clone(&owner.id));
        self.history().note("join", &owner.id);
        self.store().join(owner).await
    }

    pub async fn fence(&self, owner: &str, why: Fence) -> Result<bool> {
        let mut suspects = 0;
        for lane in self.lanes(owner).await? {
            let id = lane.id();
            let held = SlotReader::read_all(self.store(), &id).await;
            suspects += held.iter().filter(|(_, payload)| is_suspect(payload)).count() as u32;
        }
        if !self.store().fence(owner, why).await? {
            return Ok(false);
        }

        let mut history = self.history();
        history.note("fence", (owner, why, suspects));
        history.flows.fenced.insert(owner.to_owned());
        if !self.may_be_fenced(owner, why) {
            history.fail(format!("{owner} was declared dead, though it was healthy"));
        }
        let mut jids = Vec::new();
        history.ledger.lanes.retain(|_, lane| {
            if *lane.owner == *owner && lane.suspects.is_none() {
                jids.extend(lane.slots.values().cloned());
                lane.suspects = Some(suspects);
                // The store keeps no trace of a lane that was left.
                return why != Fence::Leaving;
            }
            true
        });
        for jid in jids {
            history.moved(&jid).into_iter().for_each(|job| job.repeats_allowed += 1);
        }
        Ok(true)
    }

    fn may_be_fenced(&self, owner: &str, why: Fence) -> bool {
        let is_owner =
            |process: &Arc<Process>| process.owner.get().is_some_and(|id| **id == *owner);
        let Some(process) = self.0.world.alive().into_iter().find(is_owner) else { return true };
        let (condition, now) = (process.condition.lock(), Instant::now());
        let has_ended = process.killed.is_cancelled() || process.terminated.is_cancelled();
        match why {
            Fence::Leaving => true,
            Fence::Silent(_) if condition.silent_until > now => true,
            Fence::Silent(_) | Fence::Overdue(_) => has_ended || condition.excused_until > now,
        }
    }

    pub async fn read_slots(
        &self,
        lane: &str,
        slots: &[Slot],
        detail: Detail,
    ) -> Result<Vec<Option<Bytes>>> {
        nemesis::ambush(&self.0);
        self.store().read_slots(lane, slots, detail).await
    }

    pub async fn settle(&self, lane: &str, fates: &[(Slot, Fate)]) -> Result<usize> {
        let before = SlotReader::read_all(self.store(), lane).await;
        let moved = self.store().settle(lane, fates).await?;
        let after = SlotReader::read_all(self.store(), lane).await;
        if moved > 0 {
            nemesis::ambush(&self.0);
        }
        let mut history = self.history();
        let suspects = history.ledger.lanes.get(lane).and_then(|it| it.suspects);
        for (slot, payload) in before.iter().filter(|job| !after.contains(job)) {
            let (_, fate) = fates.iter().find(|(settled, _)| settled == slot).unwrap();
            let (jid, arrived) = (jid(payload), fate.rewritten.as_ref().unwrap_or(payload));
            history.note("settle", (lane, &jid, &fate.destination, crashes(arrived)));
            if self::jid(arrived) != jid {
                history.fail(format!("job {jid} is lost: recovery wrote another job in its place"));
            }
            history.recorded(&jid, &fate.destination);
            if let Some(suspects) = suspects.filter(|_| is_suspect(payload)) {
                let is_alone = fate.destination == Destination::Dead || crashes(arrived).alone > 0;
                let broken = format!("was blamed wrongly, as one of {suspects} suspects");
                history.require(&jid, !is_alone || suspects == 1, &broken);
            }
        }
        Ok(moved)
    }
}
