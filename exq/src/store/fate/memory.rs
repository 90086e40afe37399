//! Carries out fates in memory. Every job that a step moves on or forgets comes through here.

use bytes::Bytes;

use crate::store::backend::memory::State;
use crate::store::records::memory::Canceller;
use crate::store::{Conclusion, Destination, Effect, Fate, Place};
use crate::wire::{Report, Route};

impl State {
    /// Gives jobs their fates, in order, and ends the step's run of fates. The jobs have already
    /// left where they were, which may be the slots of a queue.
    pub fn apply<'a>(
        &mut self,
        slots_of: Option<&str>,
        jobs: impl IntoIterator<Item = (Bytes, &'a Fate)>,
    ) {
        let mut buried = Vec::new();
        for (before, fate) in jobs {
            buried.extend(self.apply_one(before.clone(), fate));
            slots_of.into_iter().for_each(|queue| self.vacate(queue, &before));
        }
        self.conclude_changed_batches();
        if !buried.is_empty() {
            self.trim_dead(&buried);
        }
        self.continue_withdrawals();
    }

    /// Gives the payload if it went to the dead set.
    pub fn apply_one(&mut self, before: Bytes, fate: &Fate) -> Option<Bytes> {
        let (mut to, payload) =
            self.steer(&fate.destination, fate.rewritten.clone().unwrap_or(before));
        let route = Route::of(&payload);
        let record = route.as_ref().and_then(|route| route.record.as_deref());
        if let (Destination::Retry(_), Some(id)) = (&to, record)
            && self.successor_of(id).is_some()
        {
            let (record, ending, text) = (id.to_owned(), Report::Superseded, "null".into());
            self.conclude(&Conclusion { record, ending, text, entry: None });
            to = Destination::Dropped;
        }
        let is_kept = self.keeps_dead_jobs() || route.as_ref().is_some_and(Route::holds);
        let stay = match &to {
            Destination::Queue(queue, end) => {
                self.queues.place(queue, *end, payload.clone());
                None
            }
            Destination::Scheduled(delay) => Some((Place::Scheduled, self.now.plus(*delay))),
            Destination::Retry(delay) => Some((Place::Retry, self.now.plus(*delay))),
            Destination::Resting { until, .. } => Some((Place::Resting, *until)),
            Destination::Dead => is_kept.then_some((Place::Dead, self.now)),
            Destination::Done | Destination::Dropped | Destination::Handed => None,
        };
        stay.iter().for_each(|(set, time)| self.add_to_set(set, *time, payload.clone()));
        let has_ended = matches!(to, Destination::Done | Destination::Dropped | Destination::Dead);
        if has_ended {
            self.leave_sequence(route.clone(), to == Destination::Dead);
        }
        let canceller = record.and_then(|id| self.canceller(id));
        let counts = |effect: &&Effect| match canceller {
            Some(Canceller::Lock) => matches!(effect, Effect::Refund(_)),
            Some(Canceller::Parent) => !matches!(effect, Effect::Enqueue(_)),
            Some(Canceller::Caller) | None => true,
        };
        self.apply_effects(fate.effects.iter().filter(counts), &to);
        record.filter(|_| has_ended).and_then(|id| self.start_successor(id));
        if let Some(route) = &route {
            self.note_move(route, &to, stay.map(|(set, time)| (set, time, payload.clone())));
        }
        (to == Destination::Dead && is_kept).then_some(payload)
    }

    pub fn leave_sequence(&mut self, route: Option<Route>, is_dead: bool) {
        if let Some(route @ Route { sequence: Some(sequence), .. }) = &route {
            self.queues.backlog(&sequence.queue).leave_sequence(route, is_dead);
        }
    }

    pub fn apply_effects<'a>(
        &mut self,
        effects: impl IntoIterator<Item = &'a Effect>,
        destination: &Destination,
    ) {
        for effect in effects {
            match effect {
                Effect::Unlock(unlock) => self.release_lock(unlock),
                Effect::TellBatch(member) => self.note_member(member, destination),
                Effect::Refund(start) => self.refund_start(start),
                Effect::Conclude(conclusion) => self.conclude(conclusion),
                Effect::Restart(record) => self.restart(record),
                Effect::Enqueue(job) => self.put(&job.queue, self.now, job.payload.clone().into()),
            }
        }
    }
}
