//! [`Intake`] in memory.

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::records::memory::Yielding;
use crate::store::{Due, End, IfHeld, Intake, Lock, NewJob, Place, Stored};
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
    pub fn enqueue_under(&mut self, job: NewJob, parent: Option<(String, u32)>) -> Stored {
        let (due, yielding) = match self.admit(&job) {
            Ok(admitted) => admitted,
            Err(holder) => return Stored::Conflict(holder),
        };
        if Route::record_of(job.payload.as_bytes()).is_some() {
            let stay =
                (due > self.now).then(|| (Place::Scheduled, due, job.payload.clone().into()));
            self.create_record(&job, stay, parent, yielding);
        }
        self.put(&job.queue, due, job.payload.into());
        self.continue_withdrawals();
        Stored::New(job.jid)
    }

    /// Gives the time for which to store a job, or the jid of the job that keeps it from being stored.
    fn admit(&mut self, job: &NewJob) -> Result<(Timestamp, Option<Yielding>), String> {
        let (record, due) = (Route::record_of(job.payload.as_bytes()), self.time_of(job.due));
        let due = match &job.lock {
            Some(lock @ Lock { if_held: IfHeld::Replace { within }, .. }) => {
                let (due, yielding) = self.take_or_replace(job, lock, due, *within)?;
                return Ok((due, Some(yielding)));
            }
            _ if record.is_some_and(|id| id != job.jid) && self.records.is_jid_taken(&job.jid) => {
                return Err(job.jid.clone());
            }
            Some(lock @ Lock { if_held: IfHeld::Defer, .. }) => {
                self.take_or_defer(job, lock, due)?
            }
            Some(Lock { token, period, .. }) => {
                self.take_lock(token, &job.jid, due.plus(*period)).map(|()| due)?
            }
            None => due,
        };
        Ok((due, None))
    }

    pub fn put(&mut self, queue: &str, due: Timestamp, payload: Bytes) {
        if due > self.now {
            self.add_to_set(&Place::Scheduled, due, payload);
        } else {
            self.queues.place(queue, End::Back, payload);
        }
    }
}
