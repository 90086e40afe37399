//! Waiting for a time, or for an event.

use std::time::Duration;

use serde_json::value::RawValue;

use super::StepError;
use super::claim::Claim;
use super::journal::State;
use super::log::Kind;
use crate::store::Change;
use crate::wire::{JournalEntry, Timestamp};
use crate::{JobContext, JobValue};

impl JobContext {
    /// Waits until this long after a run first got here, by Redis's clock.
    ///
    /// Once no step is under way, the job *rests*: its future is dropped, it leaves its slot, and it
    /// runs again from the top when the time is up. So **whatever is not in a [step](Self::step) runs
    /// again.** Resting uses no attempt.
    ///
    /// # Errors
    ///
    /// A name that is used twice, a sleep inside a step, or a journal past its limit.
    pub fn sleep(
        &self,
        name: &str,
        period: Duration,
    ) -> impl Future<Output = Result<(), StepError>> + Send + use<> {
        let mut claim = Claim::new(self, name);
        async move {
            let outcome = sleep(&mut claim, period).await;
            claim.settle(outcome)
        }
    }

    /// Waits for the event with this name, which [`Tracked::send`](crate::Tracked::send) or an operator
    /// sends, and gives its value. One that was sent earlier is kept. The job rests meanwhile, as in
    /// [`sleep`](Self::sleep).
    ///
    /// It gives `None` if none has come `timeout` after a run first got here. Every later run gets the
    /// same answer.
    ///
    /// # Errors
    ///
    /// Those of `sleep`, and an event that is not a `T`.
    pub fn wait_for<T: JobValue>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> impl Future<Output = Result<Option<T>, StepError>> + Send + use<T> {
        let (mut claim, given) = (Claim::new(self, name), self.given(name));
        async move {
            let event = wait_for(&mut claim, timeout).await.map(|event| given.or(event));
            let outcome = event.and_then(|event| event.map(|json| claim.decode(&json)).transpose());
            claim.settle(outcome)
        }
    }
}

async fn sleep(claim: &mut Claim, period: Duration) -> Result<(), StepError> {
    claim.begin(|kind| matches!(kind, Kind::Sleep { .. })).await?;
    let (name, at) = (claim.name.to_string(), claim.began);
    claim.save(&[JournalEntry::Sleep { name, at, until: at.plus(period) }]).await?;
    let until = deadline(claim);
    claim.wait(until, |state| (state.now() >= until).then_some(())).await
}

async fn wait_for(
    claim: &mut Claim,
    timeout: Duration,
) -> Result<Option<Box<RawValue>>, StepError> {
    claim.begin(|kind| matches!(kind, Kind::Wait { .. })).await?;
    let (name, at) = (claim.name.to_string(), claim.began);
    claim.save(&[JournalEntry::Wait { name: name.clone(), at, until: at.plus(timeout) }]).await?;
    let (until, event) =
        (deadline(claim), |state: &State| Some(state.log.events.get(&name)?.1.clone()));
    loop {
        let look =
            |state: &State| event(state).map(Some).or((state.now() >= until).then_some(None));
        if let Some(outcome) = claim.wait(until, look).await? {
            return Ok(outcome);
        }
        // An event that gets into the journal first still wins.
        let entry = JournalEntry::Timeout { name: name.clone(), at: until };
        claim.journal.append(&name, &[entry], vec![Change::Timeout(name.clone())]).await?;
    }
}

/// When the wait ends, as its first run saved it. Without a worker, it is over.
fn deadline(claim: &Claim) -> Timestamp {
    match claim.journal.lock().log.item(&claim.name).and_then(|item| item.kind.as_ref()) {
        Some(Kind::Sleep { until } | Kind::Wait { until }) if !claim.journal.is_detached() => {
            *until
        }
        _ => Timestamp::default(),
    }
}
