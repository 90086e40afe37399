//! One step's, sleep's, wait's or call's use of its name, from the method's call until its outcome.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use tokio::time::timeout;

use super::StepError;
use super::journal::{Journal, State};
use super::log::{Kind, MOST_STEPS, NAME_BYTES};
use super::rest::Waiting;
use crate::wire::{JournalEntry, Timestamp};
use crate::{JobContext, JobValue};

/// How often a run that can't rest yet looks for events and for its children's ends.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

tokio::task_local! {
    /// The journal and the name of the step whose work is being polled.
    static IN_STEP: (Arc<Journal>, Arc<str>);
}

/// It is made when the method is called, since `select!` may drop a future that it has never polled.
pub(super) struct Claim {
    pub journal: Arc<Journal>,
    pub name: Arc<str>,
    pub began: Timestamp,
    /// Why the name can't be used.
    fault: Option<&'static str>,
    is_busy: bool,
    is_settled: bool,
}

impl Claim {
    pub fn new(context: &JobContext, name: &str) -> Self {
        let journal = context.journal();
        let mut state = journal.lock();
        let fault = if name.len() > NAME_BYTES {
            Some("its name is longer than 1,024 bytes")
        } else if !state.claimed.insert(name.to_owned()) {
            Some(
                "the name is used twice in one run; give each its own, as with `&format!(\"page {n}\")`",
            )
        } else {
            None
        };
        let (began, name) = (state.now(), name[..name.floor_char_boundary(NAME_BYTES)].into());
        state.is_failing = false;
        journal.stir(&mut state);
        drop(state);
        Self { journal, name, began, fault, is_busy: false, is_settled: fault.is_some() }
    }

    pub fn error(&self, cause: impl Into<crate::BoxError>) -> StepError {
        StepError::new(&self.name, cause)
    }

    pub fn lasting(&self, cause: impl Into<crate::BoxError>) -> StepError {
        StepError::lasting(&self.name, cause)
    }

    /// Opens the journal, and checks that the name is new to it, or was saved as a kind that `fits`. It
    /// never ends for a name that an earlier run has abandoned.
    pub async fn begin(&mut self, fits: fn(&Kind) -> bool) -> Result<(), StepError> {
        let outer = IN_STEP
            .try_with(|(journal, name)| Arc::ptr_eq(journal, &self.journal).then(|| name.clone()));
        if let Ok(Some(outer)) = outer {
            return Err(self.error(format!(
                "it is inside the step {outer:?}, whose work a later run skips; move it out of that step"
            )));
        }
        self.fault.map_or(Ok(()), |fault| Err(self.error(fault)))?;
        self.set_busy(true);
        self.journal.opened().await.map_err(|error| self.error(error))?;

        let patience = {
            let state = &mut *self.journal.lock();
            self.began = state.now();
            let Some(item) = state.log.item(&self.name) else { return self.begin_anew(state) };
            match (item.abandoned, &item.kind) {
                (Some(at), None | Some(Kind::Step { .. })) => at.since(item.began),
                (Some(_), _) => Duration::ZERO,
                (None, Some(kind)) if !fits(kind) => {
                    return Err(self
                        .error(format!("it was saved as {}; give it another name", kind.noun())));
                }
                (None, _) => return Ok(()),
            }
        };
        let never = self.watch(Waiting::abandoned(patience), |_| None::<Infallible>).await?;
        match never {}
    }

    fn begin_anew(&self, state: &mut State) -> Result<(), StepError> {
        state.failed_calls.clear();
        state.steps += 1;
        if state.steps > MOST_STEPS {
            return Err(self.lasting(
                "a job may have 10,000 steps, sleeps, waits and calls; \
                 use a checkpoint for a loop, or go on in another job",
            ));
        }
        Ok(())
    }

    /// Appends the entries that begin this item, unless the log has it.
    pub async fn save(&self, entries: &[JournalEntry]) -> Result<(), StepError> {
        while self.journal.lock().log.item(&self.name).is_none_or(|item| item.kind.is_none()) {
            self.journal.append(&self.name, entries, Vec::new()).await?;
        }
        Ok(())
    }

    /// Polls a step's work.
    pub fn enclose<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        IN_STEP.scope((Arc::clone(&self.journal), Arc::clone(&self.name)), work)
    }

    /// Waits until `look` finds something in the log, which it must once the time is `until`. Meanwhile
    /// the run may be put to rest.
    pub async fn wait<T>(
        &mut self,
        until: Timestamp,
        look: impl Fn(&State) -> Option<T>,
    ) -> Result<T, StepError> {
        let found = self.watch(Waiting::until(until), look).await;
        self.set_busy(true);
        found
    }

    async fn watch<T>(
        &mut self,
        waiting: Waiting,
        look: impl Fn(&State) -> Option<T>,
    ) -> Result<T, StepError> {
        let (journal, until) = (Arc::clone(&self.journal), waiting.until);
        journal.lock().waits.insert(self.name.to_string(), waiting);
        self.set_busy(false);
        let found = loop {
            let answer =
                |state: &mut State| look(state).or_else(|| journal.answer_roll(state, &self.name));
            let left = until.map_or(Duration::MAX, |until| until.since(journal.lock().now()));
            match timeout(left.min(POLL_INTERVAL), journal.until(answer)).await {
                Ok(found) => break found,
                Err(_) if left > POLL_INTERVAL && until.is_some() => journal.poll_store(),
                Err(_) => {}
            }
        };
        journal.lock().waits.remove(&*self.name);
        found.map_err(|error| self.error(error))
    }

    fn set_busy(&mut self, is_busy: bool) {
        let state = &mut *self.journal.lock();
        state.busy = state.busy + usize::from(is_busy) - usize::from(self.is_busy);
        self.is_busy = is_busy;
        self.journal.stir(state);
    }

    /// Gives the job its outcome.
    pub fn settle<T>(mut self, outcome: Result<T, StepError>) -> Result<T, StepError> {
        self.is_settled = true;
        self.journal.lock().is_failing = outcome.is_err();
        outcome
    }

    /// A value as it is to be saved. One that a later run couldn't read is refused now.
    pub fn encode<T: JobValue>(&self, value: &T) -> Result<Box<RawValue>, StepError> {
        let refuse = |why: String| self.lasting(format!("its value is refused, since {why}"));
        let json = value.to_stored().map_err(refuse)?;
        T::from_stored(json.get().as_bytes()).map(|_| json).map_err(refuse)
    }

    pub fn decode<T: JobValue>(&self, json: &RawValue) -> Result<T, StepError> {
        JobValue::from_stored(json.get().as_bytes()).map_err(|why| {
            self.error(format!(
                "its saved value doesn't fit, since {why}; if the type has changed, give the step another name"
            ))
        })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let state = &mut *self.journal.lock();
        state.busy -= usize::from(self.is_busy);
        if !self.is_settled {
            state.waits.remove(&*self.name);
            // What an error cuts short has lost no race, and a retry must run it.
            if !state.is_failing {
                state.dropped.push((self.name.to_string(), self.began));
            }
        }
        self.journal.stir(state);
    }
}
