//! The worker's own copy of what a lane holds.

use bytes::Bytes;

use crate::run::Reply;
use crate::store::{Effect, Note, Slot, Start};
use crate::wire::{Route, Timestamp};

pub(super) struct HeldJob {
    /// As the store has it.
    pub payload: Bytes,
    /// The payloads before it was rewritten, any of which a store that has rolled back may hold again.
    earlier: Vec<Bytes>,
    /// What its run is waiting to write.
    pub note: Option<Box<(Note, Reply)>>,
    pub stage: Stage,
    pub cancelled: bool,
    /// When its fetch was counted toward a rate, if it was.
    pub rated_at: Option<Timestamp>,
}

impl HeldJob {
    /// Gives the rates back the start of a job that won't run.
    pub fn refund(&self, queue: &str) -> Option<Effect> {
        let (time, route) = (self.rated_at?, Route::of(&self.payload).unwrap_or_default());
        Some(Effect::Refund(Start { queue: queue.to_owned(), partition: route.partition, time }))
    }

    pub fn bytes(&self) -> usize {
        self.payload.len() + self.earlier.iter().map(Bytes::len).sum::<usize>()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It starts once the store has its new payload, with a jid or a note of the start.
    Starting,
    Running,
    /// Its result is not yet recorded.
    Ended,
    /// It was dropped at the shutdown deadline, and stays until the process leaves the fleet.
    CutOff,
}

/// Numbered slots. Freed numbers are used again, so that Redis overwrites rather than allocates.
#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<Option<HeldJob>>,
    free: Vec<Slot>,
    len: usize,
    bytes: usize,
}

impl Slots {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Sets an empty slot aside, to be either filled or freed.
    pub fn reserve(&mut self) -> Slot {
        self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            (self.slots.len() - 1) as Slot
        })
    }

    pub fn fill(&mut self, slot: Slot, payload: Bytes) {
        let (earlier, note, cancelled, rated_at) = Default::default();
        let job = HeldJob { payload, earlier, note, stage: Stage::Starting, cancelled, rated_at };
        self.replace(slot, Some(job));
    }

    pub fn rewrite(&mut self, slot: Slot, payload: Bytes) {
        if let Some(mut job) = self.replace(slot, None) {
            job.earlier.push(std::mem::replace(&mut job.payload, payload));
            self.replace(slot, Some(job));
        }
    }

    pub fn free(&mut self, slot: Slot) {
        self.replace(slot, None);
        self.free.push(slot);
    }

    fn replace(&mut self, slot: Slot, job: Option<HeldJob>) -> Option<HeldJob> {
        self.len += usize::from(job.is_some());
        self.bytes += job.as_ref().map_or(0, HeldJob::bytes);
        let before = std::mem::replace(&mut self.slots[slot as usize], job)?;
        self.len -= 1;
        self.bytes -= before.bytes();
        Some(before)
    }

    pub fn get(&self, slot: Slot) -> Option<&HeldJob> {
        self.slots.get(slot as usize)?.as_ref()
    }

    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut HeldJob> {
        self.slots.get_mut(slot as usize)?.as_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Slot, &HeldJob)> {
        (0..).zip(&self.slots).filter_map(|(slot, job)| Some((slot, job.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Slot, &mut HeldJob)> {
        (0..).zip(&mut self.slots).filter_map(|(slot, job)| Some((slot, job.as_mut()?)))
    }

    /// The jobs, as [`Lanes::restore`](crate::store::Lanes::restore) takes them.
    pub fn to_restore(&self) -> Vec<(Slot, Bytes)> {
        let forms = self.iter().flat_map(|(slot, job)| {
            job.earlier.iter().chain([&job.payload]).map(move |form| (slot, form.clone()))
        });
        forms.collect()
    }
}
