//! [`Locks`] in memory.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{Expiring, MemoryStore, State};
use crate::store::{Destination, End, Lock, LockReport, Locks, NewJob, Unlock};
use crate::wire::Timestamp;

/// By token.
pub(crate) type Holders = Expiring<String, Holder>;

#[derive(Clone)]
pub(crate) struct Holder {
    pub jid: String,
    has_started: bool,
    deferred: Option<Deferred>,
}

/// Every one is parked, since no Elixir worker shares this store.
#[derive(Clone)]
struct Deferred {
    jid: String,
    payload: Bytes,
    queue: String,
    due: Timestamp,
    period: Duration,
}

#[async_trait]
impl Locks for MemoryStore {
    async fn start_holder(&self, lock: &Unlock) -> Result<()> {
        let mut state = self.step().await;
        match state.locks.get_mut(&lock.token) {
            Some(holder) if lock.is_serial => holder.has_started |= holder.jid == lock.jid,
            _ => state.release_lock(lock),
        }
        Ok(())
    }

    async fn release(&self, token: &str) -> Result<bool> {
        let mut state = self.step().await;
        let Some(jid) = state.locks.get(token).map(|holder| holder.jid.clone()) else {
            return Ok(false);
        };
        state.release_lock(&Unlock { token: token.to_owned(), jid, is_serial: true });
        Ok(true)
    }

    async fn withdraw(&self, token: &str) -> Result<bool> {
        let mut state = self.step().await;
        let found = state.withdraw_waiting(token);
        state.continue_withdrawals();
        Ok(found)
    }

    async fn lock(&self, token: &str) -> Result<Option<LockReport>> {
        Ok(report(&self.step().await.locks, token))
    }

    async fn locks(&self, _: u64) -> Result<(u64, Vec<LockReport>)> {
        let locks = &self.step().await.locks;
        Ok((0, locks.iter().filter_map(|(token, _)| report(locks, token)).collect()))
    }
}

fn report(locks: &Holders, token: &str) -> Option<LockReport> {
    let (jid, expires_at) = (locks.get(token)?.jid.clone(), locks.expiry(token)?);
    Some(LockReport { token: token.to_owned(), jid, expires_at })
}

impl State {
    /// Takes a lock for a job, or gives the jid that holds it already.
    pub fn take_lock(&mut self, token: &str, jid: &str, expiry: Timestamp) -> Result<(), String> {
        if let Some(holder) = self.locks.get(token) {
            return Err(holder.jid.clone());
        }
        let holder = Holder { jid: jid.to_owned(), has_started: false, deferred: None };
        self.locks.insert(token.to_owned(), holder, expiry);
        Ok(())
    }

    /// Takes the lock for a job or defers the job, and gives the time for which to store it. Otherwise
    /// gives the jid of the job that stands for it.
    pub fn take_or_defer(
        &mut self,
        job: &NewJob,
        Lock { token, period, .. }: &Lock,
        due: Timestamp,
    ) -> Result<Timestamp, String> {
        let (expiry, holder) = (self.locks.expiry(token), self.locks.get_mut(token));
        match expiry.zip(holder) {
            None => self.take_lock(token, &job.jid, due.plus(*period)).map(|()| due),
            // An operator may have deleted it, or run it already.
            Some((_, Holder { deferred: Some(other), .. }))
                if self.scheduled.contains(&other.payload) =>
            {
                Err(other.jid.clone())
            }
            Some((_, Holder { has_started: false, jid, .. })) => Err(jid.clone()),
            Some((expiry, holder)) => {
                let (jid, payload) = (job.jid.clone(), job.payload.clone().into());
                let (queue, period) = (job.queue.to_string(), *period);
                holder.deferred = Some(Deferred { jid, payload, queue, due, period });
                Ok(due.max(expiry))
            }
        }
    }

    /// Notes that a job has ended. A holder's lock passes to the job that is deferred behind it.
    pub fn release_lock(&mut self, Unlock { token, jid, .. }: &Unlock) {
        if self.locks.get(token).is_some_and(|holder| holder.jid == *jid)
            && let Some(next) = self.locks.remove(token).and_then(|holder| holder.deferred)
            && let Some(payload) = self.scheduled.remove(&next.payload)
        {
            let to = match next.due.since(self.now) {
                Duration::ZERO => Destination::Queue(next.queue, End::Back),
                delay => Destination::Scheduled(delay),
            };
            self.apply_one(payload, &to.into());
            _ = self.take_lock(token, &next.jid, next.due.max(self.now).plus(next.period));
        }
    }
}
