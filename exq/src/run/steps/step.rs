//! Work that is done once.

use std::collections::BTreeMap;
use std::pin::Pin;

use serde::Serialize;
use serde_json::value::RawValue;

use super::StepError;
use super::claim::Claim;
use super::log::Kind;
use crate::job::encode_value;
use crate::wire::JournalEntry;
use crate::{JobContext, JobResult, JobValue};

/// By name, the values that a unit test has given.
#[derive(Clone, Default)]
struct Given(BTreeMap<String, Box<RawValue>>);

impl JobContext {
    /// Does `work` and saves its value, unless an earlier run has: then it gives that value, and `work`
    /// is never polled. An error is not saved, so the next run tries again.
    ///
    /// A step is known by its name, which must be used once in a run. **It runs again if the process
    /// dies before its value is saved,** so give it an idempotency key, such as the jid and its name.
    ///
    /// ```
    /// # async fn charge(_: u64, _: &str) -> std::io::Result<String> { Ok(String::new()) }
    /// # async fn ship(_: u64, _: &str) -> std::io::Result<()> { Ok(()) }
    /// #[exq::job]
    /// async fn fulfil(order: u64, #[context] job: exq::JobContext) -> exq::JobResult {
    ///     let receipt = job.step("charge", async { Ok(charge(order, job.jid()).await?) }).await?;
    ///     // If this fails, the retry doesn't charge again.
    ///     job.step("ship", async { Ok(ship(order, &receipt).await?) }).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// That of `work`; a name that is used twice; a step inside a step; a value or a journal past its
    /// limit; or a saved value that is not a `T`. While Redis is away, the step waits.
    pub fn step<'a, T: JobValue>(
        &self,
        name: &str,
        work: impl Future<Output = JobResult<T>> + Send + 'a,
    ) -> Pin<Box<dyn Future<Output = Result<T, StepError>> + Send + 'a>> {
        let (mut claim, given) = (Claim::new(self, name), self.given(name));
        // Boxed, so that a value which can't be stored is reported once.
        Box::pin(async move {
            let outcome = run(&mut claim, given, work).await;
            claim.settle(outcome)
        })
    }

    /// For a unit test: gives the step, the call or the wait with this name its value, as if an earlier
    /// run had saved it. For [`call_all`](Self::call_all) that is a list.
    ///
    /// In a context from [`new`](Self::new), other steps run, a sleep ends at once, a wait times out at
    /// once, and a call runs its children's functions one after another.
    ///
    /// # Panics
    ///
    /// If the value can't be stored.
    #[must_use]
    #[track_caller]
    pub fn with_step(self, name: impl Into<String>, value: impl Serialize) -> Self {
        let mut given = self.get::<Given>().cloned().unwrap_or_default();
        match encode_value(&value) {
            Ok(json) => given.0.insert(name.into(), json),
            Err(why) => panic!("the value of {:?} is refused, since {why}", name.into()),
        };
        self.with_value(given)
    }

    pub(super) fn given(&self, name: &str) -> Option<Box<RawValue>> {
        self.get::<Given>()?.0.get(name).cloned()
    }
}

async fn run<T: JobValue>(
    claim: &mut Claim,
    given: Option<Box<RawValue>>,
    work: impl Future<Output = JobResult<T>>,
) -> Result<T, StepError> {
    claim.begin(|kind| matches!(kind, Kind::Step { .. })).await?;
    let journal = &claim.journal;
    if let Some(json) = given.or_else(|| saved(claim)) {
        return claim.decode(&json);
    }
    // The work may act on which way a race went.
    if journal.record_dropped() {
        journal.append(&claim.name, &[], Vec::new()).await?;
    }

    let value = claim.enclose(work).await.map_err(|error| claim.error(error))?;
    let (name, at) = (claim.name.to_string(), journal.lock().now());
    let entry = [JournalEntry::Step { name, began: claim.began, at, value: claim.encode(&value)? }];
    claim.save(&entry).await?;
    // Every run gets the value as JSON gives it back.
    saved(claim).map_or(Ok(value), |json| claim.decode(&json))
}

fn saved(claim: &Claim) -> Option<Box<RawValue>> {
    match claim.journal.lock().log.item(&claim.name)?.kind.as_ref()? {
        Kind::Step { value, .. } => Some(value.clone()),
        _ => None,
    }
}
