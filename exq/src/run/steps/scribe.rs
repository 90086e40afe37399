//! Sends a run's writes to whoever holds its job, one note at a time, and reads the answers into the log.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::journal::{Halt, Journal, Seat, State, run_is_over};
use super::log::Log;
use crate::error::Setback;
use crate::store::{Change, Note, Noted, Refusal, next_page};
use crate::wire::{Crashes, Payload, Timestamp, new_jid};
use crate::{Error, Result};

/// The least time between two writes of progress alone.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

/// Takes a note's answer, with the store's time. It is dropped if the job's lane is fenced.
pub(crate) type Reply = oneshot::Sender<(Noted, Timestamp)>;

/// Has jobs in the slots of its lanes.
pub(crate) trait Holder: Debug + Send + Sync {
    /// Sends the note of the run with this key, before that run's fate. It fills in the slot.
    fn send(&self, key: usize, note: Note, reply: Reply);

    /// Where a run's own tasks go.
    fn runtime(&self) -> &tokio::runtime::Handle;
}

#[derive(Default)]
pub(super) struct Write {
    pub entries: Vec<Bytes>,
    pub changes: Vec<Change>,
    pub reply: Option<oneshot::Sender<Result<()>>>,
}

impl Write {
    /// Children can be refused, so they go in a note of their own.
    fn is_apart(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, Change::Spawn(_)))
    }

    fn is_advance(&self) -> bool {
        self.entries.iter().any(|entry| entry.starts_with(br#"{"step""#))
            || self.changes.iter().any(|change| matches!(change, Change::Checkpoint(_)))
    }
}

struct Scribe {
    journal: Arc<Journal>,
    holder: Arc<dyn Holder>,
    seat: Seat,
    record: String,
    progress_due: Instant,
}

pub(super) fn spawn(journal: &Arc<Journal>, seat: Seat) {
    let Some(holder) = journal.environment.holder.clone() else { return };
    let (journal, runtime) = (Arc::clone(journal), holder.runtime().clone());
    let scribe =
        Scribe { journal, holder, seat, record: String::new(), progress_due: Instant::now() };
    runtime.spawn(scribe.serve());
}

impl Scribe {
    async fn serve(mut self) {
        let (opened, journal) = (self.open().await, Arc::clone(&self.journal));
        {
            let state = &mut *journal.lock();
            if opened.is_err() {
                state.payload = self.seat.payload.clone();
            }
            state.steps = state.log.items.len();
            state.calls =
                state.log.calls().map(|it| it.number.saturating_add(1)).max().unwrap_or(0);
            state.children = state.log.calls().map(|call| call.children.len()).sum();
            state.opened = Some(opened.clone());
        }
        journal.changed.notify_waiters();
        while let Some((mut writes, progress)) = self.next_writes(opened.is_ok()).await {
            let entries: Vec<_> = writes.iter().flat_map(|it| &it.entries).cloned().collect();
            let size: usize = entries.iter().map(Bytes::len).sum();
            let cleared =
                writes.iter().any(Write::is_advance).then(|| self.clear_crashes()).flatten();
            let changes = writes.iter_mut().flat_map(|it| std::mem::take(&mut it.changes));
            let changes = changes.chain(progress).chain(cleared).collect();
            let result = match &opened {
                Ok(()) => self.write(entries, changes).await,
                Err(error) => Err(error.clone()),
            };
            journal.lock().unwritten -= size;
            writes.into_iter().filter_map(|it| it.reply).for_each(|it| _ = it.send(result.clone()));
        }
    }

    /// Begins the run in the job's record. A job that has none gets one, in its payload too.
    async fn open(&mut self) -> Result<()> {
        let (payload, queue) = (self.seat.payload.clone(), &self.seat.queue);
        let job = Payload::parse(&payload).map_err(|why| Error::input(why.to_string()))?;
        let (mut route, mut changes) = (job.route().unwrap_or_default(), Vec::new());
        if route.record.is_none() {
            let settings = &self.journal.environment.client.backend()?.settings;
            if settings.is_resques(queue) {
                return Err(Error::input(format!(
                    "the queue {queue:?} is shared with Resque, so its jobs can't have steps, \
                     checkpoints or results; use a queue that is not in `resque_queues`"
                )));
            }
            route.record = Some(new_jid());
            let payload = job.rewrite().set("queue", &**queue).set_route(route.clone()).to_bytes();
            let mut state = self.journal.lock();
            (state.payload, state.checkpoint) = (payload.clone(), Some(None));
            changes.push(Change::Rewrite(0, payload));
        }
        self.record = route.record.clone().unwrap_or_default();
        let jid = job.jid().map_or_else(|| self.record.clone(), String::from);
        changes.push(Change::Open { route, jid, keep_result: self.seat.keep_result });
        self.write(Vec::new(), changes).await
    }

    /// Waits for what the next note is to hold. `None` once the run is over.
    async fn next_writes(&mut self, takes_progress: bool) -> Option<(Vec<Write>, Option<Change>)> {
        loop {
            let has_progress = {
                let state = &mut *self.journal.lock();
                (!state.is_closed).then_some(())?;
                let is_due = takes_progress && Instant::now() >= self.progress_due;
                let writes = next_note(state);
                let progress = state.progress.take_if(|_| is_due);
                if progress.is_some() {
                    self.progress_due = Instant::now() + PROGRESS_INTERVAL;
                }
                if progress.is_some() || !writes.is_empty() {
                    return Some((writes, progress.map(|(done, all)| Change::Progress(done, all))));
                }
                takes_progress && state.progress.is_some()
            };
            let has_work = self.journal.has_work.notified();
            if has_progress {
                _ = timeout_at(self.progress_due, has_work).await;
            } else {
                has_work.await;
            }
        }
    }

    /// A job that has advanced is not the one that keeps killing its process at the same place.
    fn clear_crashes(&self) -> Option<Change> {
        let mut state = self.journal.lock();
        let cleared =
            Payload::with_crashes(&state.payload)?.0.rewrite().remove(Crashes::FIELD).to_bytes();
        state.payload = cleared.clone();
        Some(Change::Rewrite(0, cleared))
    }

    /// Sends a note, and reads on until the log has what the journal had then.
    async fn write(&self, entries: Vec<Bytes>, changes: Vec<Change>) -> Result<()> {
        let (mut goal, refusal) = self.exchange(entries, changes).await?;
        while self.journal.lock().log.len < goal {
            goal = goal.min(self.exchange(Vec::new(), Vec::new()).await?.0);
        }
        let address =
            || self.journal.environment.client.backend().map(|it| it.settings.url.to_string());
        Err(match refusal {
            None | Some(Refusal::News) => return Ok(()),
            Some(Refusal::Upgrade(process)) => {
                Error::UpgradeUnfinished { address: address()?, process, source: Setback }
            }
            Some(Refusal::Full) => Error::out_of_memory(address()?),
            Some(Refusal::Other(cause)) => Error::Refused { address: address()?, cause },
        })
    }

    /// Answers the journal's length.
    async fn exchange(
        &self,
        entries: Vec<Bytes>,
        changes: Vec<Change>,
    ) -> Result<(usize, Option<Refusal>)> {
        let (journal, (reply, answer)) = (&*self.journal, oneshot::channel());
        {
            // Under the lock, so that no note follows the run's end.
            let state = journal.lock();
            if state.is_closed {
                return Err(run_is_over());
            }
            let (record, known) = (self.record.clone(), state.log.len);
            let note = Note { record, known, entries: entries.clone(), changes };
            self.holder.send(self.seat.key, note, reply);
        }
        let answer = answer.await;

        let state = &mut *journal.lock();
        let result = answer.map_err(|_| run_is_over()).map(|(noted, time)| {
            state.clock = (time, Instant::now());
            take_in(&mut state.log, noted, &entries)
        });
        // An earlier page may end between a cancel and the retry that has undone it.
        let is_cancelled =
            |(length, _): &(usize, _)| state.log.is_cancelled && state.log.len >= *length;
        match &result {
            Err(_) => _ = state.halt.get_or_insert(Halt::Fenced),
            Ok(answer) if is_cancelled(answer) => state.halt = Some(Halt::Cancelled),
            Ok(_) => {}
        }
        journal.stir(state);
        journal.changed.notify_waiters();
        result
    }
}

/// Takes the writes that can go together.
fn next_note(state: &mut State) -> Vec<Write> {
    if let Some(apart) = state.outbox.pop_front_if(|write| write.is_apart()) {
        return vec![apart];
    }
    let mut others = std::iter::from_fn(|| state.outbox.pop_front_if(|write| !write.is_apart()));
    next_page(&mut others, |write| write.entries.iter().map(Bytes::len).sum())
}

fn take_in(log: &mut Log, noted: Noted, own: &[Bytes]) -> (usize, Option<Refusal>) {
    match noted {
        Noted::Written => {
            own.iter().for_each(|entry| log.read(entry));
            (log.len, None)
        }
        // The store has lost data, so all is read again.
        Noted::Behind { length, refusal, .. } if length < log.len => {
            *log = Log::default();
            (length, refusal)
        }
        Noted::Behind { length, refusal, entries } => {
            entries.iter().for_each(|entry| log.read(entry));
            (length, refusal)
        }
    }
}
