//! Waiting for a time, or for an event.

use std::time::Duration;

use super::StepError;
use super::claim::Claim;
use super::journal::State;
use super::log::Kind;
use crate::store::{Admission, Change};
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
    /// Those of `sleep`, and an event that is not a `T`. Another may then be sent in its place.
    pub fn wait_for<T: JobValue>(
        &self,
        name: &str,
        timeout: Duration,
    ) -> impl Future<Output = Result<Option<T>, StepError>> + Send + use<T> {
        let (mut claim, given) = (Claim::new(self, name), self.given(name));
        async move {
            let outcome = match (wait_for(&mut claim, timeout).await, given) {
                (Ok(()), Some(json)) => claim.decode(&json).map(Some),
                (Ok(()), None) => read_event(&claim).await,
                (Err(error), _) => Err(error),
            };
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

/// Waits until the log has the event or its timeout.
async fn wait_for(claim: &mut Claim, timeout: Duration) -> Result<(), StepError> {
    claim.begin(|kind| matches!(kind, Kind::Wait { .. })).await?;
    let (name, at) = (claim.name.to_string(), claim.began);
    claim.save(&[JournalEntry::Wait { name: name.clone(), at, until: at.plus(timeout) }]).await?;
    let until = deadline(claim);
    loop {
        let look = |state: &State| {
            let has_ended = state.log.events.contains_key(&name);
            (has_ended || state.now() >= until).then_some(has_ended)
        };
        if claim.wait(until, look).await? {
            return Ok(());
        }
        // An event that gets into the journal first still wins.
        let entry = JournalEntry::Timeout { name: name.clone(), at: until };
        let change = Change::Event(name.clone(), Admission::Late);
        claim.journal.append(&name, &[entry], vec![change]).await?;
    }
}

/// An event that doesn't fit is kept, since the next deploy may read it. But its name is opened to
/// another, unless a run has had its value: the job may have acted on that.
async fn read_event<T: JobValue>(claim: &Claim) -> Result<Option<T>, StepError> {
    let name = &*claim.name;
    loop {
        let (json, verdict) = {
            let log = &claim.journal.lock().log;
            (
                log.events.get(name).and_then(|(_, json)| json.clone()),
                log.verdicts.get(name).copied(),
            )
        };
        let Some(json) = json else { return Ok(None) };
        let entry = |fits| JournalEntry::Verdict { name: name.to_owned(), fits };
        let (fits, admission) = match (T::from_stored(json.get().as_bytes()), verdict) {
            (_, Some(true)) => return claim.decode(&json).map(Some),
            (Ok(value), None) => {
                // To wait here would let another branch of a `select!` win.
                claim.journal.post(&entry(true));
                return Ok(Some(value));
            }
            (Ok(_), Some(false)) => (true, Admission::Taken),
            (Err(_), None) => (false, Admission::Open),
            (Err(why), Some(false)) => {
                return Err(claim.error(format!(
                    "its event doesn't fit, since {why}; send one that does, which the job's next retry reads"
                )));
            }
        };
        let change = Change::Event(name.to_owned(), admission);
        claim.journal.append(name, &[entry(fits)], vec![change]).await?;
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
