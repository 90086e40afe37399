//! Carries out fates in memory. Every job that a step moves on or forgets comes through here.

use bytes::Bytes;

use crate::store::backend::memory::State;
use crate::store::{Destination, Effect, Fate, Place};
use crate::wire::Route;

impl State {
    /// Gives jobs their fates, in order, and ends the step's run of fates. The jobs have already
    /// left where they were, which may be the slots of a queue.
    pub fn apply<'a>(
        &mut self,
        slots_of: Option<&str>,
        jobs: impl IntoIterator<Item = (Bytes, &'a Fate)>,
    ) {
        let mut buried = Vec::new();
        for (before, Fate { destination, rewritten, effects }) in jobs {
            let payload = rewritten.clone().unwrap_or_else(|| before.clone());
            let route = Route::of(&payload);
            match destination {
                Destination::Done | Destination::Dropped | Destination::Handed => {}
                Destination::Queue(queue, end) => self.queues.place(queue, *end, payload),
                Destination::Scheduled(delay) => {
                    self.add_to_set(&Place::Scheduled, self.now.plus(*delay), payload);
                }
                Destination::Retry(delay) => {
                    self.add_to_set(&Place::Retry, self.now.plus(*delay), payload)
                }
                Destination::Dead
                    if !self.keeps_dead_jobs() && !route.as_ref().is_some_and(Route::holds) => {}
                Destination::Dead => {
                    self.add_to_set(&Place::Dead, self.now, payload.clone());
                    buried.push(payload);
                }
            }
            if matches!(destination, Destination::Done | Destination::Dropped | Destination::Dead) {
                self.leave_sequence(route, *destination == Destination::Dead);
            }
            self.apply_effects(effects, destination);
            slots_of.into_iter().for_each(|queue| self.vacate(queue, &before));
        }
        self.conclude_changed_batches();
        if !buried.is_empty() {
            self.trim_dead(&buried);
        }
    }

    pub fn leave_sequence(&mut self, route: Option<Route>, is_dead: bool) {
        if let Some(route @ Route { sequence: Some(sequence), .. }) = &route {
            self.queues.backlog(&sequence.queue).leave_sequence(route, is_dead);
        }
    }

    pub fn apply_effects(&mut self, effects: &[Effect], destination: &Destination) {
        for effect in effects {
            match effect {
                Effect::Unlock(unlock) => self.release_lock(unlock),
                Effect::TellBatch(member) => self.note_member(member, destination),
                Effect::Refund(start) => self.refund_start(start),
            }
        }
    }
}
