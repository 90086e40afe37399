//! [`Intake`] in memory.

use async_trait::async_trait;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::{Due, End, Intake, NewJob, Place, Stored};
use crate::wire::Timestamp;

#[async_trait]
impl Intake for MemoryStore {
    async fn enqueue(&self, jobs: Vec<NewJob>) -> Result<Vec<Stored>> {
        let mut state = self.step().await;
        Ok(jobs.into_iter().map(|job| state.enqueue(job)).collect())
    }

    async fn is_full(&self) -> Result<bool> {
        Ok(false)
    }
}

impl State {
    pub fn time_of(&self, due: Due) -> Timestamp {
        match due {
            Due::Now => self.now,
            Due::In(delay) => self.now.plus(delay),
            Due::At(time) => self.now.max(time),
        }
    }

    pub fn enqueue(&mut self, NewJob { payload, jid, queue, due, lock, .. }: NewJob) -> Stored {
        let due = self.time_of(due);
        if let Some(Err(holder)) = lock.map(|lock| self.take_lock(lock, &jid, due)) {
            return Stored::Conflict(holder);
        }
        if due > self.now {
            self.add_to_set(&Place::Scheduled, due, payload.into());
        } else {
            self.queues.place(&queue, End::Back, payload.into());
        }
        Stored::New(jid)
    }
}
