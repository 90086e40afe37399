//! Keeps a record in memory true while its job moves.

use bytes::Bytes;

use super::{Canceller, Record, Yielding, child_entry, woken};
use crate::store::backend::memory::State;
use crate::store::{Conclusion, Destination, End, NewJob, Place, Whereabouts};
use crate::wire::{JournalEntry, Report, Route, Timestamp};

/// A set that a job has entered, with its score and its payload.
pub(crate) type Stay = (Place, Timestamp, Bytes);

impl State {
    /// Makes the record of a job that has just been stored, if it is to have one.
    pub fn create_record(
        &mut self,
        job: &NewJob,
        stay: Option<Stay>,
        parent: Option<(String, u32)>,
        yielding: Option<Yielding>,
    ) {
        let Some(id) = Route::record_of(job.payload.as_bytes()) else { return };
        let jid = (job.jid != id).then(|| job.jid.clone());
        if let Some(jid) = &jid {
            self.records.by_jid.insert(jid.clone(), id.to_owned(), Timestamp::MAX);
        }
        let (queue, route) = (job.queue.to_string(), Route::of(job.payload.as_bytes()));
        let keep_result = job.keep_result;
        *self.records.entry(id) =
            Record { queue, route, stay, keep_result, jid, parent, yielding, ..Record::default() };
    }

    pub fn conclude(&mut self, conclusion: &Conclusion) {
        self.records.conclusions.insert(conclusion.record.clone(), conclusion.clone());
    }

    /// Makes a job run from the top.
    pub fn restart(&mut self, id: &str) {
        if self.records.by_id.get(id).is_some() {
            self.forget_work(id);
            let record = self.records.entry(id);
            (record.news, record.bytes, record.progress) = (0, 0, None);
        }
    }

    /// Notes that a job's lane has been restored.
    pub fn doubt_record(&mut self, payload: &[u8], owner: &str) {
        if let Some(record) =
            Route::record_of(payload).and_then(|id| self.records.by_id.get_mut(id))
        {
            (record.is_stale, record.owner) = (true, owner.to_owned());
        }
    }

    /// Where a job really goes, given its record, and as what. It rests only if it has read all that it
    /// must, and a cancelled one goes to its queue instead of any set but the dead one.
    pub fn steer(&self, to: &Destination, payload: Bytes) -> (Destination, Bytes) {
        let record = Route::record_of(&payload).and_then(|id| self.records.by_id.get(id));
        let canceller = record.and_then(|record| record.canceller);
        match (to, record) {
            (Destination::Resting { queue, seen, .. }, _) => {
                let is_current = |it: &Record| {
                    it.whereabouts == Whereabouts::Running && !it.is_stale && it.news <= *seen
                };
                if record.is_some_and(is_current) && canceller.is_none() {
                    return (to.clone(), payload);
                }
                (Destination::Queue(queue.clone(), End::Back), woken(&payload, self.now))
            }
            (Destination::Retry(_) | Destination::Scheduled(_), Some(record))
                if canceller.is_some() && record.whereabouts != Whereabouts::Dead =>
            {
                (Destination::Queue(record.queue.clone(), End::Front), payload)
            }
            (Destination::Dead, _) if canceller.is_some_and(|by| by != Canceller::Caller) => {
                (Destination::Dropped, payload)
            }
            _ => (to.clone(), payload),
        }
    }

    /// Notes a fate that has been carried out.
    pub fn note_move(&mut self, route: &Route, to: &Destination, stay: Option<Stay>) {
        let Some(id) = route.record.as_deref() else { return };
        // After the store has lost data there may be two of a job, and nothing would wake the one that
        // rests or is a successor.
        let is_this = |other| matches!(&stay, Some((Place::Scheduled, _, this)) if this == other);
        match &self.records.entry(id).stay.take() {
            Some((Place::Resting, _, other)) => _ = self.resting.remove(other),
            Some((Place::Scheduled, Timestamp::MAX, other)) if !is_this(other) => {
                self.scheduled.remove(other);
            }
            _ => {}
        }

        let record = self.records.entry(id);
        let whereabouts = match to {
            Destination::Done | Destination::Dropped | Destination::Dead => {
                self.note_ending(id, to);
                if stay.is_none() {
                    return self.close_record(id);
                }
                Whereabouts::Dead
            }
            _ => {
                if matches!(record.whereabouts, Whereabouts::Dead | Whereabouts::Closed) {
                    self.revive(id);
                } else if record.canceller.is_some() {
                    self.finish_as_cancelled(id);
                }
                let rests = matches!(to, Destination::Resting { .. });
                if rests { Whereabouts::Resting } else { Whereabouts::Waiting }
            }
        };
        self.records.by_id.set_expiry(id, Timestamp::MAX);
        let record = self.records.entry(id);
        (record.whereabouts, record.route, record.stay) = (whereabouts, Some(route.clone()), stay);
        match to {
            Destination::Queue(queue, _) | Destination::Resting { queue, .. } => {
                record.queue.clone_from(queue)
            }
            Destination::Retry(_) => record.end_run(),
            _ => {}
        }
    }

    fn note_ending(&mut self, id: &str, to: &Destination) {
        let (told, record) = (self.records.conclusions.remove(id), self.records.entry(id));
        let ending = match (to, &told) {
            (Destination::Done, _) => Report::Succeeded,
            _ if record.canceller.is_some() => Report::Cancelled,
            (_, Some(told)) => told.ending,
            (Destination::Dead, None) => Report::Dead,
            (_, None) => Report::Deleted,
        };
        if ending == Report::Cancelled && record.canceller.is_none() {
            self.mark_cancelled(id, Canceller::Caller);
        }
        let (text, entry) = told.map_or(("null".into(), None), |told| (told.text, told.entry));
        let record = self.records.entry(id);
        if let Some(entry) = entry.filter(|_| !record.journal.is_empty()) {
            record.append(entry);
        }
        self.finish(id, ending, text);
    }

    fn forget_work(&mut self, id: &str) {
        let record = self.records.entry(id);
        (record.journal, record.events, record.checkpoint) = Default::default();
        self.withdraw(id, None);
    }

    /// Forgets a job that is nowhere any more, but for how it ended, which is kept for as long as it asked.
    pub fn close_record(&mut self, id: &str) {
        self.forget_work(id);
        let record = self.records.entry(id);
        (record.whereabouts, record.stay) = (Whereabouts::Closed, None);
        let expiry = self.now.plus(record.keep_result.unwrap_or_default());
        if let Some(jid) = record.jid.clone()
            && self.records.by_jid.get(&jid).is_some_and(|own| own == id)
        {
            self.records.by_jid.set_expiry(&jid, expiry);
        }
        self.records.by_id.set_expiry(id, expiry);
        self.records.purge(self.now);
    }

    /// Takes back the ending of a job that runs again. A child reports to its parent once more.
    fn revive(&mut self, id: &str) -> Option<()> {
        let record = self.records.entry(id);
        (record.ending, record.canceller) = (None, None);
        if !record.journal.is_empty() {
            record.append(JournalEntry::Revived { at: self.now }.to_bytes());
        }
        let (jid, parent) = (record.jid.clone(), record.parent.clone());
        if let Some(jid) = jid.filter(|jid| self.records.by_jid.get(jid).is_none_or(|it| it == id))
        {
            self.records.by_jid.insert(jid, id.to_owned(), Timestamp::MAX);
        }

        let (parent, call) = parent?;
        let parent = self.records.by_id.get_mut(&parent).filter(|it| !it.journal.is_empty())?;
        parent.append(child_entry(id, Report::Revived, b"null", self.now));
        parent.children.insert((call, id.to_owned()));
        parent.news = parent.journal.len();
        Some(())
    }
}
