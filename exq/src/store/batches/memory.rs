//! [`Batches`] in memory.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::mem::take;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{Expiring, MemoryStore, State};
use crate::store::{
    BatchReport, BatchStep, Batches, Callbacks, Destination, Grown, Member, NewJob, Opening,
    PAGE_JOBS, Resumable, Stored,
};
use crate::wire::{Payload, Signal, Timestamp, Victim};

#[derive(Clone, Default)]
pub(crate) struct BatchBook {
    by_id: Expiring<String, BatchRecord>,
    /// The batches whose members have moved in the step under way.
    changed: Vec<String>,
}

impl BatchBook {
    pub fn purge(&mut self, now: Timestamp) {
        self.by_id.purge(now);
    }
}

#[derive(Clone, Default)]
struct BatchRecord {
    name: String,
    created_at: Timestamp,
    expires_at: Option<Timestamp>,
    total: u64,
    holds: i32,
    is_cancelled: bool,
    /// If it may be made again: how many have been offered, and how many there are.
    first_members: Option<(usize, usize)>,
    /// The callbacks that have not fired.
    callbacks: Callbacks<NewJob>,
    pending: HashSet<String>,
    failed: HashSet<String>,
}

#[async_trait]
impl Batches for MemoryStore {
    async fn grow_batch(&self, id: &str, step: BatchStep) -> Result<Grown> {
        let mut state = self.step().await;
        if let Some(answer) = step.resumable.as_ref().and_then(|part| state.check_part(id, part)) {
            return Ok(answer);
        }
        if step.opening.is_none() && state.batches.by_id.get(id).is_some_and(BatchRecord::has_ended)
        {
            return Ok(Grown::Ended);
        }
        let created_at = state.now;
        let opened = step.opening.map(|Opening { name, callbacks }| BatchRecord {
            name,
            created_at,
            callbacks,
            ..BatchRecord::default()
        });
        let Some(mut batch) = opened.or_else(|| state.batches.by_id.remove(id)) else {
            return Ok(Grown::Unknown);
        };

        let answers: Vec<_> = step.jobs.into_iter().map(|job| state.enqueue(job)).collect();
        for answer in &answers {
            if let Stored::New(jid) = answer {
                let had_failed = batch.failed.remove(jid);
                batch.total += u64::from(batch.pending.insert(jid.clone()) && !had_failed);
            }
        }
        batch.holds += step.holds;
        if let Some(Resumable { offset, total, guard }) = step.resumable {
            let offered = offset + answers.len();
            batch.first_members = Some((offered, total));
            guard.iter().for_each(|guard| state.note_step(guard, offered == total));
        }
        state.keep(id, batch);
        Ok(Grown::Yes(answers))
    }

    async fn batch(&self, id: &str) -> Result<Option<BatchReport>> {
        Ok(self.step().await.batches.by_id.get(id).map(|batch| batch.report(id)))
    }

    async fn callbacks(&self, id: &str) -> Result<Callbacks<Bytes>> {
        let payloads = |batch: &BatchRecord| batch.callbacks.map(|job| job.payload.clone().into());
        Ok(self.step().await.batches.by_id.get(id).map(payloads).unwrap_or_default())
    }

    async fn batches(&self, skip: usize, limit: usize) -> Result<Vec<BatchReport>> {
        let state = self.step().await;
        let mut all: Vec<_> =
            state.batches.by_id.iter().map(|(id, batch)| batch.report(id)).collect();
        all.sort_by_key(|each| {
            Reverse((each.expires_at.unwrap_or(Timestamp::MAX), each.created_at))
        });
        Ok(all.into_iter().skip(skip).take(limit.min(PAGE_JOBS)).collect())
    }

    async fn cancel_batch(&self, id: &str) -> Result<Option<u64>> {
        let mut state = self.step().await;
        let Some(batch) = state.batches.by_id.get_mut(id) else { return Ok(None) };
        let pending = batch.pending.len() as u64;
        batch.is_cancelled = pending > 0;
        for owner in Vec::from_iter(state.owners.keys().filter(|_| pending > 0).cloned()) {
            state.leave_signal(&owner, Signal::Abort(Victim::Batch(id.to_owned())).to_string());
        }
        Ok(Some(pending))
    }

    async fn forget_batch(&self, id: &str) -> Result<bool> {
        Ok(self.step().await.batches.by_id.remove(id).is_some())
    }
}

impl BatchRecord {
    fn has_ended(&self) -> bool {
        self.pending.is_empty() && self.holds <= 0
    }

    fn report(&self, id: &str) -> BatchReport {
        BatchReport {
            id: id.to_owned(),
            name: self.name.clone(),
            total: self.total,
            pending: self.pending.len() as u64,
            failed: self.failed.len() as u64,
            is_held: self.holds > 0,
            created_at: self.created_at,
            expires_at: self.expires_at,
        }
    }
}

impl State {
    /// The answer to a step that is not to happen.
    fn check_part(&mut self, id: &str, part: &Resumable) -> Option<Grown> {
        if part.guard.as_ref().is_some_and(|guard| !self.admits(guard)) {
            return Some(Grown::Overtaken);
        }
        let (offered, total) = self.batches.by_id.get(id)?.first_members?;
        if total != part.total {
            return Some(Grown::OtherTotal(total));
        }
        let is_repeat = offered == total || offered != part.offset;
        is_repeat.then(|| {
            part.guard.iter().for_each(|guard| self.note_step(guard, offered == total));
            Grown::At(offered)
        })
    }

    /// Notes where a member went.
    pub fn note_member(&mut self, Member { batch: id, jid }: &Member, to: &Destination) {
        let BatchBook { by_id, changed } = &mut self.batches;
        let Some(BatchRecord { pending, failed, .. }) = by_id.get_mut(id) else { return };
        let has_moved = match to {
            Destination::Done => pending.remove(jid) || failed.remove(jid),
            Destination::Dropped | Destination::Dead => {
                pending.take(jid).is_some_and(|jid| failed.insert(jid))
            }
            Destination::Handed
            | Destination::Queue(..)
            | Destination::Scheduled(_)
            | Destination::Resting { .. }
            | Destination::Retry(_) => failed.take(jid).is_some_and(|jid| pending.insert(jid)),
        };
        if has_moved && !changed.contains(id) {
            changed.push(id.clone());
        }
    }

    /// Those of the cancelled batches that any of the jobs is a member of.
    pub fn cancelled_batches(&self, jobs: &[Bytes]) -> Vec<String> {
        let is_cancelled =
            |id: &String| self.batches.by_id.get(id).is_some_and(|it| it.is_cancelled);
        let jobs = jobs.iter().filter(|_| self.batches.by_id.iter().next().is_some());
        let ids = jobs.filter_map(|job| Some(Payload::parse(job).ok()?.batch()?.into_owned()));
        let mut seen = HashSet::new();
        ids.filter(is_cancelled).filter(|id| seen.insert(id.clone())).collect()
    }

    /// Ends a step in which members may have moved.
    pub fn conclude_changed_batches(&mut self) {
        for id in take(&mut self.batches.changed) {
            if let Some(batch) = self.batches.by_id.remove(&id) {
                self.keep(&id, batch);
            }
        }
    }

    /// Fires the callbacks that are due, and puts the batch away for as long as it is needed.
    fn keep(&mut self, id: &str, mut batch: BatchRecord) {
        if batch.has_ended() {
            if batch.failed.is_empty() {
                self.fire(take(&mut batch.callbacks.on_success));
            }
            self.fire(take(&mut batch.callbacks.on_complete));
        }
        batch.is_cancelled &= !batch.pending.is_empty();
        let kept_for = || self.batch_kept_for(!batch.failed.is_empty());
        batch.expires_at = batch.pending.is_empty().then(|| self.now.plus(kept_for()));
        let expiry = batch.expires_at.unwrap_or(Timestamp::MAX);
        self.batches.by_id.insert(id.to_owned(), batch, expiry);
    }

    fn fire(&mut self, callbacks: Vec<NewJob>) {
        for job in callbacks {
            let (due, fields) = (self.time_of(job.due), job.payload.strip_suffix('}'));
            let payload = format!(r#"{},"enqueued_at":{due}}}"#, fields.unwrap_or_default());
            self.put(&job.queue, due, payload.into());
        }
    }
}
