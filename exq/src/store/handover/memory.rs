//! [`Handover`] in memory.

use std::time::Duration;

use async_trait::async_trait;

use super::{Epoch, Guard, Handover, Load, RECOGNISED_FOR};
use crate::Result;
use crate::store::backend::memory::{Expiring, MemoryStore, State};
use crate::store::{NewJob, Stored};
use crate::wire::Timestamp;

#[derive(Clone, Default)]
pub(crate) struct Handovers {
    /// The jid that each id was answered with.
    prepared: Expiring<String, String>,
    outboxes: Expiring<String, Outbox>,
}

#[derive(Clone, Default)]
struct Outbox {
    relay: String,
    renewed: Timestamp,
    lapses: Timestamp,
    epoch: u64,
    rows: String,
}

impl Handovers {
    pub fn purge(&mut self, now: Timestamp) {
        self.prepared.purge(now);
        self.outboxes.purge(now);
    }
}

#[async_trait]
impl Handover for MemoryStore {
    async fn enqueue_once(&self, jobs: Vec<(String, NewJob)>) -> Result<Vec<Stored>> {
        let state = &mut *self.step().await;
        let store = |(id, job)| {
            if let Some(jid) = state.handovers.prepared.get(&id) {
                return Stored::Conflict(jid.clone());
            }
            let stored = state.enqueue(job);
            let (Stored::New(jid) | Stored::Conflict(jid)) = stored.clone();
            state.handovers.prepared.insert(id, jid, state.now.plus(RECOGNISED_FOR));
            stored
        };
        Ok(jobs.into_iter().map(store).collect())
    }

    async fn confirm(&self, ids: &[String]) -> Result<()> {
        let mut state = self.step().await;
        ids.iter().for_each(|id| _ = state.handovers.prepared.remove(id));
        Ok(())
    }

    async fn claim_outbox(
        &self,
        outbox: &str,
        relay: &str,
        lease: Duration,
    ) -> Result<Option<Epoch>> {
        let state = &mut *self.step().await;
        let mut found = state.handovers.outboxes.get(outbox).cloned().unwrap_or_default();
        // A lease from the future was given before the clock was set back.
        if found.relay != relay && (found.renewed..found.lapses).contains(&state.now) {
            return Ok(None);
        }
        let micros = state.now.since(Timestamp::default()).as_micros() as u64;
        (found.relay, found.epoch) = (relay.to_owned(), micros.max(found.epoch + 1));
        let (number, rows) = (found.epoch, found.rows.clone());
        state.hold_outbox(outbox, found, lease);
        Ok(Some(Epoch { outbox: outbox.to_owned(), number, lease, rows }))
    }

    async fn relay(&self, epoch: &Epoch, load: Load) -> Result<Option<Vec<Stored>>> {
        let (state, guard) = (&mut *self.step().await, Guard::Relay(epoch.clone()));
        if !state.admits(&guard) {
            return Ok(None);
        }
        state.note_step(&guard, true);
        Ok(Some(match load {
            Load::Jobs(jobs) => jobs.into_iter().map(|job| state.enqueue(job)).collect(),
            Load::Burial(fate) => {
                state.apply(None, fate.rewritten.clone().map(|entry| (entry, &fate)));
                Vec::new()
            }
        }))
    }
}

impl State {
    fn hold_outbox(&mut self, name: &str, outbox: Outbox, lease: Duration) {
        let (renewed, lapses) = (self.now, self.now.plus(lease));
        let expiry = if outbox.rows.is_empty() { lapses } else { Timestamp::MAX };
        let outbox = Outbox { renewed, lapses, ..outbox };
        self.handovers.outboxes.insert(name.to_owned(), outbox, expiry);
    }

    pub fn admits(&self, guard: &Guard) -> bool {
        match guard {
            Guard::Prepared(id) => self.handovers.prepared.get(id).is_none(),
            Guard::Relay(Epoch { outbox, number, .. }) => {
                self.handovers.outboxes.get(outbox).is_some_and(|it| it.epoch == *number)
            }
        }
    }

    /// Notes a step that the guard has admitted.
    pub fn note_step(&mut self, guard: &Guard, is_last: bool) {
        match guard {
            Guard::Prepared(id) if is_last => {
                let expiry = self.now.plus(RECOGNISED_FOR);
                self.handovers.prepared.insert(id.clone(), String::new(), expiry);
            }
            Guard::Prepared(_) => {}
            Guard::Relay(Epoch { outbox: name, number, lease, rows }) => {
                let mut outbox = self.handovers.outboxes.remove(name).unwrap_or_default();
                if is_last {
                    (outbox.epoch, outbox.rows) = (number + 1, rows.clone());
                }
                self.hold_outbox(name, outbox, *lease);
            }
        }
    }
}
