//! [`Records`] in memory: reading them, waking their jobs and cancelling them.

mod moves;
mod notes;
mod successors;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::value::RawValue;
use tokio::sync::Notify;

pub(crate) use self::successors::Yielding;
use super::{Admission, Sent, Whereabouts};
use super::{Cancelled, Conclusion, JOURNAL_BYTES, MOST_EVENTS, RecordReport, Records};
use crate::Result;
use crate::store::backend::memory::{Expiring, MemoryStore, State, page_budget};
use crate::store::{End, PAGE_JOBS, Place};
use crate::wire::{JournalEntry, Report, Route, Signal, Timestamp, Victim};

/// Smaller entries don't count toward [`JOURNAL_BYTES`].
const COUNTED_BYTES: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct RecordBook {
    by_id: Expiring<String, Record>,
    by_jid: Expiring<String, String>,
    /// What effects have said of the fates that follow them, in the step under way.
    conclusions: HashMap<String, Conclusion>,
    /// The children that the step under way is yet to cancel.
    withdrawn: VecDeque<String>,
}

#[derive(Clone, Default)]
struct Record {
    whereabouts: Whereabouts,
    ending: Option<(Report, Bytes)>,
    canceller: Option<Canceller>,
    queue: String,
    route: Option<Route>,
    /// The set that the job is in, with its score and its payload.
    stay: Option<(Place, Timestamp, Bytes)>,
    owner: String,
    /// Whether its lane has been restored since the run began.
    is_stale: bool,
    news: usize,
    keep_result: Option<Duration>,
    jid: Option<String>,
    /// The parent's record, and the number of its call.
    parent: Option<(String, u32)>,
    /// Those that have yet to report, by call.
    children: BTreeSet<(u32, String)>,
    yielding: Option<Yielding>,
    /// The record of the job that is to have its lock next.
    successor: Option<String>,
    progress: Option<(u64, u64)>,
    checkpoint: Option<Bytes>,
    journal: Vec<Bytes>,
    bytes: usize,
    events: HashMap<String, Admission>,
    ended: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Canceller {
    Caller,
    Parent,
    /// It was replaced or withdrawn.
    Lock,
}

impl RecordBook {
    pub fn purge(&mut self, now: Timestamp) {
        self.by_id.purge(now);
        self.by_jid.purge(now);
    }

    /// How many records belong to jobs that are neither dead nor gone.
    #[cfg(test)]
    pub fn live(&self) -> usize {
        let is_over =
            |it: &Record| matches!(it.whereabouts, Whereabouts::Dead | Whereabouts::Closed);
        self.by_id.iter().filter(|(_, record)| !is_over(record)).count()
    }

    fn find<'a>(&'a self, name: &'a str) -> Option<(&'a str, &'a Record)> {
        let id = self.by_jid.get(name).map_or(name, String::as_str);
        Some((id, self.by_id.get(id)?))
    }

    /// Whether a job that has not ended goes by this jid.
    pub fn is_jid_taken(&self, jid: &str) -> bool {
        self.find(jid).is_some_and(|(_, record)| record.ending.is_none())
    }

    /// The record, which is made if there is none.
    fn entry(&mut self, id: &str) -> &mut Record {
        self.by_id.get_or_default(id.to_owned(), Timestamp::MAX)
    }
}

impl Record {
    fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= COUNTED_BYTES || self.bytes + bytes <= JOURNAL_BYTES
    }

    fn append(&mut self, entry: Bytes) {
        self.bytes += if entry.len() > COUNTED_BYTES { entry.len() } else { 0 };
        self.journal.push(entry);
    }
}

#[async_trait]
impl Records for MemoryStore {
    async fn record(&self, name: &str, with_value: bool) -> Result<Option<RecordReport>> {
        let state = self.step().await;
        Ok(state.records.find(name).map(|(id, record)| {
            let is_wanted = |(ending, _): &&(_, _)| with_value || *ending != Report::Succeeded;
            RecordReport {
                id: id.to_owned(),
                jid: record.jid.clone(),
                is_cancelled: record.canceller.is_some(),
                whereabouts: record.whereabouts,
                ending: record.ending.as_ref().map(|(ending, _)| *ending),
                text: record.ending.as_ref().filter(is_wanted).map(|(_, text)| text.clone()),
                progress: record.progress,
                queue: record.queue.clone(),
                route: record.route.clone(),
                time: record.stay.as_ref().map(|(_, time, _)| *time),
                parent: record.parent.as_ref().map(|(id, _)| id.clone()),
            }
        }))
    }

    async fn ending(&self, id: &str) -> Result<()> {
        let look = |state: &mut State| match state.records.by_id.get(id) {
            Some(record) if record.ending.is_none() => Err(Arc::clone(&record.ended)),
            _ => Ok(()),
        };
        self.wait_for(look).await;
        Ok(())
    }

    async fn journal(&self, id: &str, skip: usize) -> Result<Vec<Bytes>> {
        let state = self.step().await;
        let entries = state.records.by_id.get(id).into_iter().flat_map(|it| &it.journal);
        Ok(entries.skip(skip).take(PAGE_JOBS).cloned().take_while(page_budget()).collect())
    }

    async fn checkpoint(&self, id: &str) -> Result<Option<Bytes>> {
        Ok(self.step().await.records.by_id.get(id).and_then(|it| it.checkpoint.clone()))
    }

    async fn send(&self, id: &str, name: &str, entry: Bytes) -> Result<Sent> {
        let mut state = self.step().await;
        let is_there = |record: &&mut Record| record.whereabouts != Whereabouts::Closed;
        Ok(match state.records.by_id.get_mut(id).filter(is_there) {
            None => Sent::Ended,
            Some(record) if record.events.get(name) == Some(&Admission::Late) => Sent::Late,
            Some(record) if record.events.contains_key(name) => Sent::Repeated,
            Some(it) if it.events.len() >= MOST_EVENTS || !it.has_room_for(entry.len()) => {
                Sent::Full
            }
            Some(record) => {
                record.events.insert(name.to_owned(), Admission::Taken);
                record.append(entry);
                state.wake(id);
                Sent::Yes
            }
        })
    }

    async fn cancel(&self, id: &str) -> Result<Cancelled> {
        let mut state = self.step().await;
        let cancelled = state.cancel(id, Canceller::Caller);
        state.continue_withdrawals();
        Ok(cancelled.unwrap_or_default())
    }

    /// No step leaves any.
    async fn continue_withdrawals(&self) -> Result<bool> {
        Ok(false)
    }
}

/// A resting job's payload has no `enqueued_at`.
fn woken(payload: &[u8], now: Timestamp) -> Bytes {
    let fields = payload.strip_suffix(b"}").unwrap_or(payload);
    [fields, format!(r#","enqueued_at":{now}}}"#).as_bytes()].concat().into()
}

impl State {
    /// Says that a job must read all of its journal, and wakes the job if it rests.
    fn wake(&mut self, id: &str) {
        let record = self.records.entry(id);
        record.news = record.journal.len();
        if record.whereabouts == Whereabouts::Resting {
            self.requeue(id, End::Back);
        }
    }

    /// Moves a job from its set to its queue, and gives its payload.
    fn requeue(&mut self, id: &str, end: End) -> Option<Bytes> {
        let record = self.records.entry(id);
        let ((set, _, payload), queue) = (record.stay.take()?, record.queue.clone());
        record.whereabouts = Whereabouts::Waiting;
        let found = self.set(&set).remove(&payload)?;
        let payload = if set == Place::Resting { woken(&found, self.now) } else { found };
        self.queues.place(&queue, end, payload.clone());
        Some(payload)
    }

    /// Notes how a job has ended, unless it had, and tells its parent.
    fn finish(&mut self, id: &str, ending: Report, text: Bytes) -> Option<()> {
        let record = self.records.entry(id);
        record.ending.is_none().then_some(())?;
        record.ending = Some((ending, text.clone()));
        record.ended.notify_waiters();

        let (parent_id, call) = record.parent.clone()?;
        let parent = self.records.by_id.get_mut(&parent_id)?;
        parent.children.take(&(call, id.to_owned()))?;
        let is_oversized = ending == Report::Succeeded && !parent.has_room_for(text.len());
        let (report, text) =
            if is_oversized { (Report::Oversized, "null".into()) } else { (ending, text) };
        parent.append(child_entry(id, report, &text, self.now));
        let next = parent.children.range((call, String::new())..).next();
        if report != Report::Succeeded || next.is_none_or(|(other, _)| *other != call) {
            self.wake(&parent_id);
        }
        Some(())
    }

    /// Has the children of one call cancelled, or those of every call.
    fn withdraw(&mut self, id: &str, call: Option<u32>) {
        let children = &mut self.records.entry(id).children;
        let is_meant = |(own, _): &(u32, String)| call.is_none_or(|call| call == *own);
        let withdrawn: Vec<_> = children.extract_if(.., is_meant).map(|(_, id)| id).collect();
        self.records.withdrawn.extend(withdrawn);
    }

    fn mark_cancelled(&mut self, id: &str, by: Canceller) {
        let record = self.records.entry(id);
        record.canceller = Some(by);
        record.append(JournalEntry::Cancelled { at: self.now }.to_bytes());
        self.withdraw(id, None);
    }

    fn cancel(&mut self, id: &str, by: Canceller) -> Option<Cancelled> {
        let is_live = |it: &&Record| it.ending.is_none() && it.canceller.is_none();
        let record = self.records.by_id.get(id).filter(is_live)?;
        let owner = (record.whereabouts == Whereabouts::Running).then(|| record.owner.clone());
        self.mark_cancelled(id, by);
        let mut requeued = None;
        if let Some(owner) = owner {
            self.leave_signal(&owner, Signal::Abort(Victim::Record(id.to_owned())).to_string());
        } else {
            self.finish_as_cancelled(id);
            requeued = self.requeue(id, End::Front);
        }
        Some(Cancelled { is_new: true, requeued, is_unfinished: false })
    }

    fn finish_as_cancelled(&mut self, id: &str) {
        self.finish(id, Report::Cancelled, r#""cancelled""#.into());
    }

    /// Ends a step that may have withdrawn children.
    pub fn continue_withdrawals(&mut self) {
        while let Some(id) = self.records.withdrawn.pop_front() {
            self.cancel(&id, Canceller::Parent);
        }
    }
}

fn child_entry(id: &str, report: Report, text: &[u8], at: Timestamp) -> Bytes {
    let text = serde_json::from_slice(text).unwrap_or_else(|_| RawValue::NULL.to_owned());
    JournalEntry::Child { id: id.to_owned(), at, report, text }.to_bytes()
}
