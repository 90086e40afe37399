//! Carries out, in memory, what running jobs write to their records.

use super::{Record, child_entry};
use crate::store::backend::memory::{State, page_budget};
use crate::store::lanes::memory::Payloads;
use crate::store::{Admission, Stored, Whereabouts};
use crate::store::{Brood, Change, Destination, Lane, Note, Noted, PAGE_JOBS, Place, Refusal};
use crate::wire::{Report, Route, Timestamp};

impl State {
    /// Writes a note of a job in one of the lane's `slots`, or says why not.
    pub fn write_note(
        &mut self,
        note: &Note,
        lane: &Lane,
        slots: &mut Payloads,
    ) -> Result<(), Refusal> {
        let (id, record) = (&*note.record, self.records.entry(&note.record));
        let is_refused = |change: &Change| {
            matches!(change, Change::Spawn(Brood { replaces, .. })
                if record.canceller.is_some() || (!replaces.is_empty() && record.news > note.known))
        };
        if note.changes.iter().any(is_refused) {
            return Err(Refusal::News);
        }
        note.entries.iter().for_each(|entry| record.append(entry.clone()));
        for change in &note.changes {
            let record = self.records.entry(id);
            match change {
                Change::Open { route, jid, keep_result } => {
                    let is_newly_kept = keep_result.is_some() && record.keep_result.is_none();
                    record.keep_result = record.keep_result.or(*keep_result);
                    self.open(id, route, lane);
                    if is_newly_kept {
                        self.index(id, jid);
                    }
                }
                Change::Rewrite(slot, payload) => _ = slots.insert(*slot, payload.clone()),
                Change::Checkpoint(value) => record.checkpoint = Some(value.clone()),
                Change::Progress(done, total) => record.progress = Some((*done, *total)),
                Change::Event(name, Admission::Open) => _ = record.events.remove(name),
                Change::Event(name, admission) => {
                    record.events.entry(name.clone()).or_insert(*admission);
                }
                Change::Abandon(call) => self.withdraw(id, Some(*call)),
                Change::Spawn(brood) => self.spawn(id, brood),
            }
        }
        Ok(())
    }

    fn open(&mut self, id: &str, route: &Route, lane: &Lane) {
        if !matches!(
            self.records.entry(id).whereabouts,
            Whereabouts::Waiting | Whereabouts::Running
        ) {
            self.note_move(route, &Destination::Handed, None);
        }
        let record = self.records.entry(id);
        (record.whereabouts, record.is_stale) = (Whereabouts::Running, false);
        (record.owner, record.queue) = (lane.owner.to_string(), lane.queue.to_string());
        record.route = Some(route.clone());
    }

    fn index(&mut self, id: &str, jid: &str) {
        if jid != id && self.records.entry(id).jid.is_none() && !self.records.is_jid_taken(jid) {
            self.records.by_jid.insert(jid.to_owned(), id.to_owned(), Timestamp::MAX);
            self.records.entry(id).jid = Some(jid.to_owned());
        }
    }

    fn spawn(&mut self, id: &str, Brood { call, jobs, replaces, .. }: &Brood) {
        for old in replaces {
            if let Some(Record { stay: Some((Place::Dead, _, payload)), .. }) =
                self.records.by_id.get(old)
                && let Some(payload) = self.dead.remove(&payload.clone())
            {
                self.apply_one(payload, &Destination::Dropped.into());
            }
        }
        for job in jobs {
            let child = Route::record_of(job.payload.as_bytes()).unwrap_or_default();
            match self.enqueue_under(job.clone(), Some((id.to_owned(), *call))) {
                Stored::New(_) => _ = self.records.entry(id).children.insert((*call, child.into())),
                Stored::Conflict(holder) => {
                    let holder = serde_json::Value::from(holder).to_string();
                    let entry = child_entry(child, Report::Duplicate, holder.as_bytes(), self.now);
                    self.records.entry(id).append(entry);
                    self.wake(id);
                }
            }
        }
    }

    /// `written` has what [`write_note`](Self::write_note) said of each, unless this is a repeat.
    pub fn answer_notes(&self, notes: &[Note], written: &[Result<(), Refusal>]) -> Vec<Noted> {
        let (mut room, mut has_room) = (4 * PAGE_JOBS, page_budget());
        let answer = |(index, note): (usize, &Note)| {
            let journal = self.records.by_id.get(&note.record).map_or(&[][..], |it| &it.journal);
            let (length, written) = (journal.len(), written.get(index).cloned());
            if written == Some(Ok(())) && length == note.known + note.entries.len() {
                return Noted::Written;
            }
            let unread = journal.iter().skip(note.known).take(room).cloned();
            let entries: Vec<_> = unread.take_while(&mut has_room).collect();
            room -= entries.len();
            Noted::Behind { length, refusal: written.and_then(Result::err), entries }
        };
        notes.iter().enumerate().map(answer).collect()
    }
}
