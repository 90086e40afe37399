//! Decides when a run only waits, so that its future is dropped and the job rests.
//!
//! A wait that exists need not be awaited: it may be pinned, and have lost a race. So once no step is
//! under way, the *roll* is called. Every wait is woken, and those that the job still polls answer.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::StepError;
use super::journal::{Halt, Journal, State};
use super::scribe::Write;
use crate::Outcome;
use crate::job::Failure;
use crate::run::{Activity, JobFuture};
use crate::wire::Timestamp;

/// How long the others have to answer once one wait has, since they may be on other threads.
const ROLL_GRACE: Duration = Duration::from_millis(50);
/// How long a run may wait for nothing but what was abandoned, beyond the time that that had run for.
/// Whatever won the race then has this long to win it again.
const STUCK_GRACE: Duration = Duration::from_mins(1);

pub(super) struct Waiting {
    /// When it ends at the latest. `None` if it has been abandoned.
    pub until: Option<Timestamp>,
    patience: Duration,
    /// The epoch in which it was last polled.
    answered: u64,
}

impl Waiting {
    pub fn until(time: Timestamp) -> Self {
        Self { until: Some(time), patience: Duration::ZERO, answered: 0 }
    }

    pub fn abandoned(after: Duration) -> Self {
        Self { until: None, patience: after.saturating_add(STUCK_GRACE), answered: 0 }
    }
}

impl State {
    /// What the answers to this epoch's roll come to, and how long to wait for more.
    fn verdict(&self) -> Option<(Halt, Duration)> {
        let has_answered = |wait: &Waiting| wait.answered == self.epoch;
        if !self.waits.values().any(|wait| has_answered(wait) && wait.until.is_some()) {
            let answered = self.waits.iter().filter(|(_, wait)| has_answered(wait));
            let (name, wait) = answered.max_by_key(|(_, wait)| wait.patience)?;
            return Some((Halt::Stuck(name.clone()), wait.patience));
        }
        // One that nobody polls, and whose time has passed, would wake the job again and again.
        let now = self.now();
        let times = self
            .waits
            .values()
            .filter_map(|it| it.until.filter(|at| has_answered(it) || *at > now));
        let rest = Halt::Rest { until: times.min()?, seen: self.log.len };
        Some((
            rest,
            if self.waits.values().all(has_answered) { Duration::ZERO } else { ROLL_GRACE },
        ))
    }
}

impl Journal {
    /// Notes that a wait has been polled, and goes on waiting.
    pub(super) fn answer_roll<T>(&self, state: &mut State, name: &str) -> Option<T> {
        let wait = state.waits.get_mut(name)?;
        if std::mem::replace(&mut wait.answered, state.epoch) != state.epoch {
            self.stirred.notify_one();
        }
        None
    }

    /// Has the scribe read what is new in the journal, unless it is about to.
    pub(super) fn poll_store(&self) {
        let outbox = &mut self.lock().outbox;
        if outbox.is_empty() {
            outbox.push_back(Write::default());
            self.has_work.notify_one();
        }
    }

    /// Resolves when the run is to be dropped.
    async fn halted(self: Arc<Self>) -> Halt {
        // The epoch in which the roll was called, and what the answers came to before the last pause.
        let (mut roll, mut before) = (None, None);
        loop {
            let verdict = {
                let state = &mut *self.lock();
                if let Some(halt) = &state.halt {
                    return halt.clone();
                }
                let is_idle = state.busy == 0 && !state.waits.is_empty();
                if is_idle && roll != Some(state.epoch) {
                    state.epoch += 1;
                    (roll, before) = (Some(state.epoch), None);
                    self.changed.notify_waiters();
                }
                is_idle.then(|| state.verdict()).flatten()
            };
            let Some((halt, patience)) = verdict else {
                self.stirred.notified().await;
                continue;
            };
            if before.as_ref() == Some(&halt) {
                self.try_to_halt(halt, roll).await;
            } else if patience.is_zero() {
                // `FuturesUnordered` may have yielded with futures left to poll.
                tokio::task::yield_now().await;
                before = Some(halt);
            } else if timeout(patience, self.stirred.notified()).await.is_err() {
                before = Some(halt);
            }
        }
    }

    /// Halts, unless something has happened since the roll, or is yet to be written.
    async fn try_to_halt(&self, halt: Halt, roll: Option<u64>) {
        self.flush_progress().await;
        if self.record_dropped() || self.lock().unwritten > 0 {
            _ = self.send(Vec::new(), Vec::new()).await;
        }
        let state = &mut *self.lock();
        if roll == Some(state.epoch) {
            state.halt.get_or_insert(halt);
        }
    }
}

/// Runs a job's function until it returns, or until its journal has it dropped.
pub(in crate::run) fn drive(
    mut job: JobFuture,
    activity: &Activity,
) -> impl Future<Output = Result<Outcome, Failure>> {
    let mut halted: Option<BoxFuture<'static, _>> = None;
    poll_fn(move |task| {
        if let Poll::Ready(result) = job.poll_unpin(task) {
            return Poll::Ready(result);
        }
        if halted.is_none() {
            halted = activity
                .journal_or_wake(task.waker())
                .map(|journal| outcome_of_halt(journal).boxed());
        }
        halted.as_mut().map_or(Poll::Pending, |it| it.poll_unpin(task))
    })
}

async fn outcome_of_halt(journal: Arc<Journal>) -> Result<Outcome, Failure> {
    match Arc::clone(&journal).halted().await {
        Halt::Rest { until, .. } => Ok(Outcome::Snooze(until.since(journal.lock().now()))),
        Halt::Cancelled => Ok(Outcome::discard("cancelled")),
        Halt::Fenced => {
            Err(Failure::own("Fenced", "this process was declared dead, so it saves nothing"))
        }
        Halt::Stuck(name) => Err(Failure::of(StepError::new(
            &name,
            "an earlier run dropped it, as the loser of a race, and now the job waits for nothing \
             else; give it another name, or retry the job from the top",
        ))),
    }
}
