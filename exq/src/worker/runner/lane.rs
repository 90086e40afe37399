//! One lane's bookkeeping: which results go into the next exchange, and what its reply changes.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::slots::Slots;
use crate::run::Reply;
use crate::store::{
    Change, Destination, Effect, Exchange, Fate, Lane, Note, Noted, PAGE_BYTES, PAGE_JOBS, Slot,
    Tally, next_page,
};
use crate::wire::{Route, Timestamp};

/// The most successes that one exchange records, and the most new jobs.
pub(super) const EXCHANGE_JOBS: usize = 256;

pub(super) struct LaneState {
    pub lane: Lane,
    pub slots: Slots,
    /// Sent until it is answered, and never changed meanwhile.
    pub pending: Option<Arc<Exchange>>,
    /// Whether to exchange even with nothing to say, to learn if the store has lost the lane.
    pub in_doubt: bool,
    /// How many exchanges it has made.
    pub exchanges: u64,
    succeeded: VecDeque<(Slot, Vec<Effect>)>,
    /// The other results, and how each is counted.
    finished: VecDeque<(Slot, Fate, Tally)>,
    /// Results that the store refused, set aside for a while.
    stuck: Vec<(Slot, Fate)>,
    rewrites: VecDeque<(Slot, Bytes)>,
    /// The slots whose jobs have a note to send.
    noted: VecDeque<Slot>,
    /// For the notes of the pending exchange.
    replies: Vec<Reply>,
}

/// The slots that an exchange has changed, in order.
#[derive(Default)]
pub(super) struct Changed {
    pub rewritten: Vec<Slot>,
    pub filled: Vec<Slot>,
}

impl LaneState {
    pub fn new(lane: Lane) -> Self {
        let (slots, pending, succeeded, finished, stuck, rewrites) = Default::default();
        let (in_doubt, exchanges, noted, replies) = Default::default();
        Self {
            lane,
            slots,
            pending,
            in_doubt,
            exchanges,
            succeeded,
            finished,
            stuck,
            rewrites,
            noted,
            replies,
        }
    }

    /// How many jobs the lane may hold once its pending exchange is answered.
    pub fn load(&self) -> usize {
        let held = self.slots.len();
        self.pending
            .as_ref()
            .map_or(held, |sent| held + sent.want - sent.done.len() - sent.fates.len())
    }

    /// How many jobs its pending exchange asks for.
    pub fn wanted(&self) -> usize {
        self.pending.as_ref().map_or(0, |sent| sent.want)
    }

    pub fn succeed(&mut self, slot: Slot, effects: Vec<Effect>) {
        self.succeeded.push_back((slot, effects));
    }

    pub fn finish(&mut self, slot: Slot, fate: Fate, tally: Tally) {
        match fate.destination {
            Destination::Done => self.succeed(slot, fate.effects),
            _ => self.finished.push_back((slot, fate, tally)),
        }
    }

    pub fn rewrite(&mut self, slot: Slot, payload: Bytes) {
        self.rewrites.push_back((slot, payload));
    }

    /// The job counts as rewritten from now on, since its fate may follow before any answer.
    pub fn note(&mut self, slot: Slot, mut note: Box<(Note, Reply)>) {
        for change in &mut note.0.changes {
            if let Change::Rewrite(own, payload) = change {
                *own = slot;
                self.slots.rewrite(slot, payload.clone());
            }
        }
        if let Some(job) = self.slots.get_mut(slot) {
            job.note = Some(note);
            self.noted.push_back(slot);
        }
    }

    /// Passes on the answers to the notes of the pending exchange.
    pub fn answer(&mut self, answers: Vec<Noted>, time: Timestamp) {
        self.replies
            .drain(..)
            .zip(answers)
            .for_each(|(reply, answer)| _ = reply.send((answer, time)));
    }

    /// Takes about a page of notes. Those of jobs that have ended meanwhile are gone.
    fn next_notes(&mut self) -> Vec<Note> {
        let (mut notes, mut jobs, mut bytes) = (Vec::new(), 0, 0);
        while jobs < PAGE_JOBS
            && bytes < PAGE_BYTES
            && let Some(slot) = self.noted.pop_front()
        {
            let Some(taken) = self.slots.get_mut(slot).and_then(|job| job.note.take()) else {
                continue;
            };
            let (note, reply) = *taken;
            let weight = note.weight();
            (jobs, bytes) = (jobs + weight.0, bytes + weight.1);
            notes.push(note);
            self.replies.push(reply);
        }
        notes
    }

    /// Whether the lane needs an exchange, even if there is nothing to fetch.
    pub fn has_news(&self) -> bool {
        !self.succeeded.is_empty()
            || !self.finished.is_empty()
            || !self.rewrites.is_empty()
            || !self.noted.is_empty()
            || (self.in_doubt && self.exchanges > 0)
    }

    pub fn is_stuck(&self) -> bool {
        !self.stuck.is_empty()
    }

    pub fn unstick(&mut self) {
        // Their runs have been counted.
        self.finished
            .extend(self.stuck.drain(..).map(|(slot, fate)| (slot, fate, Tally::default())));
    }

    /// Makes the next exchange, unless it would say nothing and ask for nothing. `want` is told how
    /// many slots it frees, and says how many to fill.
    pub fn prepare(&mut self, want: impl FnOnce(usize) -> usize) -> Option<&Arc<Exchange>> {
        let has_news = self.has_news();
        let mut next = Exchange::new(self.lane.clone(), self.exchanges + 1);
        for (slot, effects) in self.succeeded.drain(..self.succeeded.len().min(EXCHANGE_JOBS)) {
            next.done.push(slot);
            next.effects.extend(effects);
            if let Some(route) = self.slots.get(slot).and_then(|job| Route::text_of(&job.payload)) {
                next.routes.push(route.to_owned());
            }
            next.tally += Tally::PROCESSED;
        }
        let mut finished = std::iter::from_fn(|| self.finished.pop_front());
        // The store moves the rewritten payload, or else the one in the slot.
        let size = |(slot, fate, _): &(_, Fate, _)| {
            let payload = fate.rewritten.as_ref().or(self.slots.get(*slot).map(|job| &job.payload));
            payload.map_or(0, Bytes::len) + fate.hook().map_or(0, |hook| hook.payload.len())
        };
        for (slot, fate, tally) in next_page(&mut finished, size) {
            next.fates.push((slot, fate));
            next.tally += tally;
        }
        let mut rewrites = std::iter::from_fn(|| self.rewrites.pop_front());
        next.rewrites = next_page(&mut rewrites, |(_, payload)| payload.len());
        next.notes = self.next_notes();

        next.want = want(next.done.len() + next.fates.len());
        if !has_news && next.want == 0 {
            return None;
        }
        next.spare = (next.done.len()..next.want).map(|_| self.slots.reserve()).collect();
        (self.exchanges, self.in_doubt) = (next.number, false);
        Some(self.pending.insert(Arc::new(next)))
    }

    /// Applies the reply to the pending exchange.
    pub fn complete(&mut self, jobs: Vec<Bytes>, stuck: &[Slot]) -> Changed {
        let Some(sent) = self.pending.take() else { return Changed::default() };
        for (slot, fate) in &sent.fates {
            if stuck.contains(slot) {
                self.stuck.push((*slot, fate.clone()));
            } else {
                self.slots.free(*slot);
            }
        }
        for (slot, payload) in &sent.rewrites {
            self.slots.rewrite(*slot, payload.clone());
        }

        let filled: Vec<_> = sent.offered().take(jobs.len()).collect();
        for (&slot, payload) in filled.iter().zip(jobs) {
            self.slots.fill(slot, payload);
        }
        for &slot in sent.done.iter().chain(&sent.spare).skip(filled.len()) {
            self.slots.free(slot);
        }
        Changed { rewritten: sent.rewrites.iter().map(|(slot, _)| *slot).collect(), filled }
    }
}
