//! Locks in memory whose holders give way to later jobs.

use std::time::Duration;

use super::{Canceller, Record};
use crate::store::backend::memory::State;
use crate::store::{End, Lock, NewJob, Place, Unlock, Whereabouts};
use crate::wire::{Report, Route, Timestamp};

/// What the record of a job that gives way knows of its lock.
#[derive(Clone)]
pub(crate) struct Yielding {
    token: String,
    deadline: Option<Timestamp>,
    due: Timestamp,
    unlocks: Timestamp,
}

impl Record {
    /// Whether its job is in a run, which a rest or a recovery doesn't end.
    fn is_under_way(&self) -> bool {
        !self.owner.is_empty() && self.ending.is_none()
    }

    /// A job that has failed gives way again, until its retry starts.
    pub(super) fn end_run(&mut self) {
        self.owner.clear();
        self.yielding.iter_mut().for_each(|it| it.deadline = None);
    }

    /// The latest time to which later jobs may put off the run of a job that has never started.
    fn deadline(&self) -> Option<Timestamp> {
        self.yielding.as_ref().filter(|_| self.owner.is_empty() && self.ending.is_none())?.deadline
    }
}

impl State {
    /// The record of a lock's holder. It fails with the jid of a holder that doesn't give way.
    fn find_yielding(&self, token: &str) -> Result<Option<String>, String> {
        let Some(holder) = self.locks.get(token) else { return Ok(None) };
        let yields = |(_, record): &(_, &Record)| {
            !matches!(record.whereabouts, Whereabouts::Dead | Whereabouts::Closed)
                && record.yielding.as_ref().is_some_and(|it| it.token == token)
        };
        let found = self.records.find(&holder.jid).filter(yields);
        found.map(|(id, _)| Some(id.to_owned())).ok_or_else(|| holder.jid.clone())
    }

    /// An operator may have deleted a successor, or run it already.
    pub fn successor_of(&self, id: &str) -> Option<String> {
        let successor = self.records.by_id.get(id)?.successor.clone()?;
        let stay = self.records.by_id.get(&successor)?.stay.as_ref()?;
        matches!(stay, (Place::Scheduled, Timestamp::MAX, _)).then_some(successor)
    }

    /// Who has ended a job that may still be in its list.
    pub fn canceller(&self, id: &str) -> Option<Canceller> {
        self.records.by_id.get(id)?.canceller
    }

    fn dismiss(&mut self, id: &str, ending: Report) {
        if self.records.entry(id).ending.is_some() {
            return;
        }
        self.finish(id, ending, "null".into());
        let Some((set, _, payload)) = self.records.entry(id).stay.take() else {
            return self.mark_cancelled(id, Canceller::Lock);
        };
        self.set(&set).remove(&payload);
        self.close_record(id);
        self.leave_sequence(Route::of(&payload), false);
    }

    /// Puts a job in the place of the lock's waiting job, or behind its running one, and gives the time
    /// for which to store it. Otherwise gives the jid of the job that keeps it from being stored.
    pub fn take_or_replace(
        &mut self,
        job: &NewJob,
        Lock { token, period, .. }: &Lock,
        due: Timestamp,
        within: Option<Duration>,
    ) -> Result<(Timestamp, Yielding), String> {
        let (id, now) = (Route::record_of(job.payload.as_bytes()).unwrap_or_default(), self.now);
        let holder = self.find_yielding(token)?;
        let record = |id: &String| self.records.by_id.get(id);
        let keeps_place = |it: &Record| {
            it.is_under_way() || (it.stay.is_none() && it.deadline().is_some_and(|it| it <= now))
        };
        let replaced = (holder.as_deref().and_then(|holder| self.successor_of(holder)))
            .or_else(|| holder.clone().filter(|holder| !record(holder).is_some_and(keeps_place)));
        let before = replaced.as_ref().and_then(record);

        let deadline = within.map(|it| before.and_then(Record::deadline).unwrap_or(now.plus(it)));
        let due = deadline.map_or(due, |deadline| due.min(deadline).max(now));
        let yielding = Yielding { token: token.clone(), deadline, due, unlocks: due.plus(*period) };
        replaced.iter().for_each(|replaced| self.dismiss(replaced, Report::Superseded));
        let Some(holder) = holder.filter(|holder| replaced.as_ref() != Some(holder)) else {
            self.locks.remove(token);
            return self.take_lock(token, &job.jid, yielding.unlocks).map(|()| (due, yielding));
        };
        self.records.entry(&holder).successor = Some(id.to_owned());
        let expiry = self.locks.expiry(token).unwrap_or_default().max(yielding.unlocks);
        self.locks.set_expiry(token, expiry);
        Ok((Timestamp::MAX, yielding))
    }

    /// Gives the lock of a job that is about to end to its successor, and lets that one run.
    pub fn start_successor(&mut self, id: &str) -> Option<()> {
        let successor = self.successor_of(id);
        let record = self.records.by_id.get_mut(id)?;
        record.successor = None;
        let successor = successor?;
        let record = self.records.entry(&successor);
        let Yielding { token, due, unlocks, .. } = record.yielding.clone()?;
        self.release_lock(&Unlock { token: token.clone(), jid: id.to_owned(), is_serial: false });
        _ = self.take_lock(&token, &successor, unlocks);
        if due <= self.now {
            return self.requeue(&successor, End::Back).map(drop);
        }
        let (_, time, payload) = self.records.entry(&successor).stay.as_mut()?;
        *time = due;
        let payload = payload.clone();
        self.add_to_set(&Place::Scheduled, due, payload);
        Some(())
    }

    /// Deletes the jobs that wait under a lock, and answers whether there were any.
    pub fn withdraw_waiting(&mut self, token: &str) -> bool {
        let Ok(Some(holder)) = self.find_yielding(token) else { return false };
        let successor = self.successor_of(&holder);
        successor.iter().for_each(|successor| self.dismiss(successor, Report::Deleted));
        let record = self.records.entry(&holder);
        if record.ending.is_some() || record.is_under_way() {
            return successor.is_some();
        }
        self.dismiss(&holder, Report::Deleted);
        self.locks.remove(token);
        true
    }
}
