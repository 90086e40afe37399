//! One run's view of its job's journal, and its writes to it.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::StepError;
use super::log::Log;
use super::rest::Waiting;
use super::scribe::{self, Write};
use crate::run::Environment;
use crate::store::{Change, JOURNAL_BYTES};
use crate::wire::{JournalEntry, Timestamp};
use crate::{Error, Result};

/// Shared by a run's contexts, its executor and its scribe.
pub(in crate::run) struct Journal {
    pub(super) environment: Arc<Environment>,
    state: Mutex<State>,
    /// Has the steps and waits look again.
    pub(super) changed: Notify,
    /// Has [`halted`](Self::halted) look again.
    pub(super) stirred: Notify,
    /// Has the scribe look again.
    pub(super) has_work: Notify,
}

/// The job that a journal is for.
pub(in crate::run) struct Seat {
    /// What its [holder](super::Holder) knows the run by.
    pub key: usize,
    pub queue: Arc<str>,
    pub payload: Bytes,
    pub keep_result: Option<Duration>,
}

/// Why a run is dropped before its function has returned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::run) enum Halt {
    Rest {
        until: Timestamp,
        seen: usize,
    },
    Cancelled,
    /// The process was declared dead, so the job is another's.
    Fenced,
    /// It waits only for this, which an earlier run abandoned.
    Stuck(String),
}

pub(super) struct State {
    pub log: Log,
    /// The job as its slot has it, or is about to.
    pub payload: Bytes,
    /// `None` until the store has answered the run's first note, and all of the journal is read.
    pub opened: Option<Result<()>>,
    pub halt: Option<Halt>,
    pub is_closed: bool,
    /// The store's time at the last answer, and when that came.
    pub clock: (Timestamp, Instant),

    pub outbox: VecDeque<Write>,
    /// The size of the entries that the log is yet to have.
    pub unwritten: usize,
    /// The latest, unless it has been sent.
    pub progress: Option<(u64, u64)>,
    /// `None` until it has been read or written.
    pub checkpoint: Option<Option<Bytes>>,
    pub result: Option<Bytes>,

    /// The names that this run has used.
    pub claimed: HashSet<String>,
    /// How many steps, calls and children the job has, with those that the log is yet to have.
    pub steps: usize,
    pub calls: u32,
    pub children: usize,
    /// What the run has dropped and not yet recorded as abandoned, and when each began.
    pub dropped: Vec<(String, Timestamp)>,
    /// Whether the last thing to happen was an error, which drops the rest of a `try_join!`.
    pub is_failing: bool,
    /// The calls that have failed since the run last began something new.
    pub failed_calls: Vec<String>,

    /// How many steps and calls have work under way.
    pub busy: usize,
    pub waits: BTreeMap<String, Waiting>,
    /// Counts everything that may let the run go on.
    pub epoch: u64,
}

impl State {
    pub fn now(&self) -> Timestamp {
        self.clock.0.plus(self.clock.1.elapsed())
    }

    /// Has the scribe send a write before any later one.
    fn queue(&mut self, write: Write) {
        self.unwritten += write.entries.iter().map(Bytes::len).sum::<usize>();
        self.outbox.push_back(write);
    }

    /// Adds what the run has dropped to a write, so that no later run takes another way.
    fn abandon_dropped(&mut self, write: &mut Write) {
        let at = self.now();
        for (name, began) in std::mem::take(&mut self.dropped) {
            if self.log.item(&name).is_none_or(|item| item.abandoned.is_none()) {
                write.changes.extend(self.log.call(&name).map(|call| Change::Abandon(call.number)));
                write.entries.push(JournalEntry::Abandoned { name, began, at }.to_bytes());
            }
        }
    }
}

impl Journal {
    /// Begins to open the job's record. Without a seat, the journal is kept only here.
    pub fn start(environment: Arc<Environment>, seat: Option<Seat>) -> Arc<Self> {
        let now = environment.client.backend().map(|backend| backend.clock.now());
        let state = State {
            log: Log::default(),
            payload: seat.as_ref().map(|seat| seat.payload.clone()).unwrap_or_default(),
            opened: seat.is_none().then_some(Ok(())),
            halt: None,
            is_closed: false,
            clock: (now.unwrap_or_default(), Instant::now()),
            outbox: VecDeque::new(),
            unwritten: 0,
            progress: None,
            checkpoint: seat.is_none().then_some(None),
            result: None,
            claimed: HashSet::new(),
            steps: 0,
            calls: 0,
            children: 0,
            dropped: Vec::new(),
            is_failing: false,
            failed_calls: Vec::new(),
            busy: 0,
            waits: BTreeMap::new(),
            epoch: 0,
        };
        let (changed, stirred, has_work) = Default::default();
        let journal =
            Arc::new(Self { environment, state: state.into(), changed, stirred, has_work });
        seat.into_iter().for_each(|seat| scribe::spawn(&journal, seat));
        journal
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Whether no worker runs the job, as in a unit test.
    pub(super) fn is_detached(&self) -> bool {
        self.environment.holder.is_none()
    }

    /// Notes that something has happened which may let the run go on.
    pub(super) fn stir(&self, state: &mut State) {
        state.epoch += 1;
        if !state.waits.is_empty() || state.halt.is_some() {
            self.stirred.notify_one();
        }
    }

    /// Waits until `look` finds something. It fails once the run is over.
    pub(super) async fn until<T>(
        &self,
        mut look: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        loop {
            let changed = self.changed.notified();
            {
                let mut state = self.lock();
                if state.is_closed {
                    return Err(run_is_over());
                }
                if let Some(found) = state.halt.is_none().then(|| look(&mut state)).flatten() {
                    return Ok(found);
                }
            }
            changed.await;
        }
    }

    pub(super) async fn opened(&self) -> Result<()> {
        self.until(|state| state.opened.clone()).await?
    }

    /// For the executor: waits until the record is open, and answers why the job must not run, if so.
    pub async fn admission(&self) -> Result<Option<Halt>> {
        loop {
            let changed = self.changed.notified();
            let found = {
                let State { halt, opened, .. } = &*self.lock();
                halt.clone()
                    .map(|halt| Ok(Some(halt)))
                    .or(opened.clone().map(|it| it.map(|()| None)))
            };
            match found {
                Some(found) => return found,
                None => changed.await,
            }
        }
    }

    /// Sends entries and changes together, and waits until the log has all that the store had then. If
    /// the store has lost data, the entries may be missing from it.
    pub(super) async fn write(&self, entries: Vec<Bytes>, changes: Vec<Change>) -> Result<()> {
        let result = self.send(entries, changes).await;
        // A run that is to be dropped must go no further.
        self.until(|_| Some(())).await.and(result)
    }

    pub(super) async fn send(&self, entries: Vec<Bytes>, changes: Vec<Change>) -> Result<()> {
        let (reply, answer) = oneshot::channel();
        {
            let mut state = self.lock();
            if state.is_closed {
                return Err(run_is_over());
            }
            if self.is_detached() {
                entries.iter().for_each(|entry| state.log.read(entry));
                return Ok(());
            }
            state.queue(Write { entries, changes, reply: Some(reply) });
        }
        self.has_work.notify_one();
        answer.await.unwrap_or_else(|_| Err(run_is_over()))
    }

    /// The same for entries of the step with this name, if the journal has room for them. What the run
    /// has dropped is recorded first.
    pub(super) async fn append(
        &self,
        name: &str,
        entries: &[JournalEntry],
        changes: Vec<Change>,
    ) -> Result<(), StepError> {
        let entries: Vec<_> = entries.iter().map(JournalEntry::to_bytes).collect();
        let size: usize = entries.iter().map(Bytes::len).sum();
        {
            let state = self.lock();
            if state.log.bytes + state.unwritten + size > JOURNAL_BYTES {
                let problem = "the job's journal would pass 32 MiB; give ids instead of data, or split the job";
                return Err(StepError::lasting(name, problem));
            }
        }
        self.record_dropped();
        self.write(entries, changes).await.map_err(|error| StepError::new(name, error))
    }

    /// Has what the run has dropped written before anything later. Answers whether there was any.
    pub(super) fn record_dropped(&self) -> bool {
        let (mut state, mut write) = (self.lock(), Write::default());
        state.abandon_dropped(&mut write);
        let is_needed = !write.entries.is_empty() && !self.is_detached();
        if is_needed {
            state.queue(write);
        }
        is_needed
    }

    /// Has an entry written before anything later, and doesn't wait for it.
    pub(super) fn post(&self, entry: &JournalEntry) {
        self.lock().queue(Write { entries: vec![entry.to_bytes()], ..Write::default() });
        self.has_work.notify_one();
    }

    /// Stores the latest progress now, if it has not been.
    pub async fn flush_progress(&self) {
        let progress = {
            let mut state = self.lock();
            let is_open = matches!(state.opened, Some(Ok(()))) && state.halt.is_none();
            state.progress.take().filter(|_| is_open)
        };
        if let Some((done, total)) = progress {
            _ = self.send(Vec::new(), vec![Change::Progress(done, total)]).await;
        }
    }

    /// Ends the run. No note is sent after this.
    pub fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        state.outbox.clear();
        self.changed.notify_waiters();
        self.has_work.notify_one();
    }

    pub fn payload(&self) -> Bytes {
        self.lock().payload.clone()
    }

    pub fn halt(&self) -> Option<Halt> {
        self.lock().halt.clone()
    }

    pub fn set_result(&self, json: Bytes) {
        self.lock().result = Some(json);
    }

    pub fn take_result(&self) -> Option<Bytes> {
        self.lock().result.take()
    }

    /// Notes that the run ends with the error of this call.
    pub fn note_unhandled(&self, call: &str) {
        self.lock().failed_calls.push(call.to_owned());
    }

    /// The entry that has the failed calls made anew, if the job dies now and is retried.
    pub fn last_entry(&self) -> Option<Bytes> {
        let names = std::mem::take(&mut self.lock().failed_calls);
        (!names.is_empty()).then(|| JournalEntry::Unhandled { names }.to_bytes())
    }
}

pub(super) fn run_is_over() -> Error {
    Error::input("the job's run is over, so nothing more can be saved for it")
}
