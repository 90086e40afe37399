//! [`Intake`] in memory.

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::{Due, End, Intake, NewJob, Place, Stored};
use crate::wire::{Route, Timestamp};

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

    pub fn enqueue(&mut self, job: NewJob) -> Stored {
        self.enqueue_under(job, None)
    }

    /// `parent` is a record's id, and the number of its call.
    pub fn enqueue_under(&mut self, mut job: NewJob, parent: Option<(String, u32)>) -> Stored {
        let record = Route::record_of(job.payload.as_bytes());
        if record.is_some_and(|id| id != job.jid) && self.records.is_jid_taken(&job.jid) {
            return Stored::Conflict(job.jid);
        }
        let due = self.time_of(job.due);
        if let Some(Err(holder)) = job.lock.take().map(|lock| self.take_lock(lock, &job.jid, due)) {
            return Stored::Conflict(holder);
        }
        if record.is_some() {
            let stay =
                (due > self.now).then(|| (Place::Scheduled, due, job.payload.clone().into()));
            self.create_record(&job, stay, parent);
        }
        self.put(&job.queue, due, job.payload.into());
        Stored::New(job.jid)
    }

    pub fn put(&mut self, queue: &str, due: Timestamp, payload: Bytes) {
        if due > self.now {
            self.add_to_set(&Place::Scheduled, due, payload);
        } else {
            self.queues.place(queue, End::Back, payload);
        }
    }
}
