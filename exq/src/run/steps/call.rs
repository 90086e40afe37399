//! Calling other jobs as children, and waiting for their values.

use std::collections::VecDeque;

use serde_json::value::RawValue;

use super::StepError;
use super::claim::Claim;
use super::journal::State;
use super::log::{ChildLog, ChildState, Kind, MOST_CHILDREN};
use crate::JobValue;
use crate::client::Submission;
use crate::job::encode_args;
use crate::run::{Problem, Registry};
use crate::store::{Brood, Change, NewJob, Stored, next_page};
use crate::wire::{ANCESTRY_FIELD, JournalEntry, Report, Route, Spawned, Timestamp};
use crate::{Child, IntoChild, Job, JobContext, Outcome};

impl JobContext {
    /// Enqueues a job as this one's child, once, and gives its value. The job rests meanwhile, as in
    /// [`sleep`](Self::sleep).
    ///
    /// The child keeps its own queue, retries and other options, and a [`Child`] gives it more. It is
    /// cancelled if this job is, or ends without it.
    ///
    /// # Errors
    ///
    /// Those of `sleep` and of an [`Enqueue`](crate::Enqueue). If the child dies, is cancelled, is deleted
    /// or is a duplicate, [`StepError::child`] says which. A job that returns that error goes to the dead
    /// set at once, and retrying it calls the child anew.
    pub fn call<C: IntoChild>(
        &self,
        name: &str,
        child: C,
    ) -> impl Future<Output = Result<C::Output, StepError>> + Send + use<C> {
        let (mut claim, given) = (Claim::new(self, name), self.given(name));
        let (context, children) = (self.clone(), vec![child.into_child()]);
        async move {
            let outcome = match given {
                Some(json) => claim.decode(&json),
                None => call(&mut claim, &context, children).await.and_then(|values| {
                    values.into_iter().next().ok_or_else(|| claim.error("it has no value"))
                }),
            };
            claim.settle(outcome)
        }
    }

    /// Calls several children at once, and gives their values in the same order. Every run must give the
    /// same children. A job may have 50,000 in all.
    ///
    /// ```
    /// # #[exq::job(keep_result = "1h")] async fn count_words(page: u64) -> u64 { 0 }
    /// #[exq::job(keep_result = "1d")]
    /// async fn count_all(pages: u64, #[context] job: exq::JobContext) -> exq::JobResult<u64> {
    ///     let counts = job.call_all("count", (0..pages).map(|page| CountWords { page })).await?;
    ///     Ok(counts.iter().sum())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`call`](Self::call), as soon as one child has failed. The others run on until this job
    /// succeeds, is cancelled or is deleted, so a retry calls anew only those that failed.
    pub fn call_all<I>(
        &self,
        name: &str,
        children: I,
    ) -> impl Future<Output = Result<Vec<<I::Item as IntoChild>::Output>, StepError>> + Send + use<I>
    where
        I: IntoIterator<Item: IntoChild>,
    {
        let (mut claim, given, context) = (Claim::new(self, name), self.given(name), self.clone());
        let children = children.into_iter().take(MOST_CHILDREN + 1).map(IntoChild::into_child);
        let children: Vec<_> = children.collect();
        async move {
            let outcome = match given {
                Some(json) => (claim.decode::<Vec<Box<RawValue>>>(&json))
                    .and_then(|values| values.iter().map(|json| claim.decode(json)).collect()),
                None => call(&mut claim, &context, children).await,
            };
            claim.settle(outcome)
        }
    }
}

async fn call<J: Job>(
    claim: &mut Claim,
    context: &JobContext,
    children: Vec<Child<J>>,
) -> Result<Vec<J::Output>, StepError> {
    claim.begin(|kind| matches!(kind, Kind::Call(_))).await?;
    if claim.journal.is_detached() {
        return run_here(claim, children).await;
    }
    let (header, lacking) = plan(claim, J::NAME, children.len())?;
    let children = children.into_iter().enumerate().filter(|(index, _)| lacking[*index]).collect();
    enqueue(claim, context, header, children).await?;

    let name = claim.name.clone();
    let look = |state: &State| {
        let call = state.log.call(&name)?;
        if let Some(child) = &call.failure {
            return Some(Err(StepError::of_child(&name, &call.class, child)));
        }
        let values = call.children.iter().flatten().filter_map(|child| child.state.value());
        (call.succeeded == call.children.len())
            .then(|| Ok(values.map(RawValue::to_owned).collect()))
    };
    let values: Result<Vec<_>, _> = claim.wait(Timestamp::MAX, look).await?;
    let values = values.inspect_err(|_| claim.journal.note_unhandled(&name))?;
    values.iter().map(|json| claim.decode(json)).collect()
}

/// The entry that begins the call, and for each child whether it is yet to be enqueued.
fn plan(
    claim: &Claim,
    class: &str,
    count: usize,
) -> Result<((u32, JournalEntry), Vec<bool>), StepError> {
    let state = &mut *claim.journal.lock();
    let (number, lacking) = match state.log.call(&claim.name) {
        Some(call) if call.children.len() != count => {
            return Err(claim.error(format!(
                "it has {count} children, where an earlier run gave it {}; \
                 work the list out in a step, so that every run has the same",
                call.children.len()
            )));
        }
        Some(call) => (
            call.number,
            (0..count).map(|index| call.failure.is_none() && call.lacks(index)).collect(),
        ),
        None if state.children + count > MOST_CHILDREN => {
            return Err(
                claim.lasting("a job may have 50,000 children; let each do more, or call its own")
            );
        }
        None => {
            (state.children, state.calls) = (state.children + count, state.calls + 1);
            (state.calls - 1, vec![true; count])
        }
    };
    let (name, class) = (claim.name.to_string(), class.to_owned());
    Ok(((number, JournalEntry::Call { name, at: claim.began, number, class, count }), lacking))
}

/// Checks every child before any is stored.
async fn enqueue<J: Job>(
    claim: &Claim,
    context: &JobContext,
    (number, header): (u32, JournalEntry),
    children: Vec<(usize, Child<J>)>,
) -> Result<(), StepError> {
    if children.is_empty() {
        return claim.save(&[header]).await;
    }
    let (client, ancestry) = (context.client(), ancestry(context));
    let (indexes, children): (Vec<_>, Vec<_>) = children.into_iter().unzip();
    let mut submission = Submission::begin(&client).map_err(|error| claim.error(error))?;
    let requests = children.into_iter().map(|child| child.into_request(&client, &ancestry));
    let jobs = requests.collect::<Result<Vec<_>, _>>().and_then(|it| submission.prepare(it));
    let jobs = jobs.map_err(|error| claim.error(error))?;

    let sequence = |job: &NewJob| Route::of(job.payload.as_bytes())?.sequence_key();
    let is_held = |key: String| ancestry.split(' ').any(|held| held == key);
    if !ancestry.is_empty() && jobs.iter().filter_map(sequence).any(is_held) {
        return Err(claim.lasting(
            "a child would wait in the sequence of this job or of one above it, which waits for the \
             child; give the child another `ordered_by`",
        ));
    }

    let mut failure = None;
    let store = |jobs: Vec<NewJob>| async {
        let pending: VecDeque<_> = indexes.into_iter().zip(jobs).collect();
        let ids = Vec::from_iter(pending.iter().map(|(index, job)| (*index, record_of(job))));
        failure = spawn(claim, number, header, pending).await.err();
        Ok(answers(claim, ids))
    };
    submission.store(jobs, store).await.map_err(|error| claim.error(error))?;
    failure.map_or(Ok(()), Err)
}

/// The sequences that this job and its ancestors hold.
fn ancestry(context: &JobContext) -> String {
    let own = Route::of(context.payload()).and_then(|route| route.sequence_key());
    let has_field = memchr::memmem::find(context.payload(), ANCESTRY_FIELD.as_bytes()).is_some();
    let above = has_field.then(|| context.field::<String>(ANCESTRY_FIELD)).flatten();
    Vec::from_iter(above.into_iter().chain(own)).join(" ")
}

fn record_of(job: &NewJob) -> String {
    Route::record_of(job.payload.as_bytes()).unwrap_or_default().to_owned()
}

/// Enqueues a page at a time, until the log has each child or the call has failed.
async fn spawn(
    claim: &Claim,
    call: u32,
    header: JournalEntry,
    mut pending: VecDeque<(usize, NewJob)>,
) -> Result<(), StepError> {
    let journal = &claim.journal;
    loop {
        let (mut entries, page, replaces) = {
            let state = journal.lock();
            let saved = state.log.call(&claim.name);
            let is_needed = |index| saved.is_none_or(|it| it.failure.is_none() && it.lacks(index));
            while pending.pop_front_if(|(index, _)| !is_needed(*index)).is_some() {}
            let mut needed = pending.iter().filter(|(index, _)| is_needed(*index)).cloned();
            let page = next_page(&mut needed, |(_, job)| job.payload.len());
            let earlier = page.iter().filter_map(|(index, _)| saved?.children[*index].as_ref());
            let replaces = earlier.map(|child| child.id.clone()).collect();
            (Vec::from_iter(saved.is_none().then(|| header.clone())), page, replaces)
        };
        if page.is_empty() {
            return Ok(());
        }
        let listed = page.iter().map(|(index, job)| {
            let id = record_of(job);
            Spawned(*index, id.clone(), (job.jid != id).then(|| job.jid.clone()))
        });
        entries
            .push(JournalEntry::Spawn { name: claim.name.to_string(), children: listed.collect() });
        let is_overdraft = journal.environment.was_store_full().await;
        let jobs = page.into_iter().map(|(_, job)| job).collect();
        let brood = Change::Spawn(Brood { call, jobs, replaces, is_overdraft });
        journal.append(&claim.name, &entries, vec![brood]).await?;
    }
}

/// What became of each child that was to be enqueued, given its index and the id of its record.
fn answers(claim: &Claim, children: Vec<(usize, String)>) -> Vec<Stored> {
    let state = claim.journal.lock();
    let call = state.log.call(&claim.name);
    let answer = |(index, id): (usize, String)| match call
        .and_then(|it| it.children[index].as_ref())
    {
        Some(ChildLog { state: ChildState::Ended { report: Report::Duplicate, .. }, .. })
        | None => Stored::Conflict(id),
        Some(child) if child.id == id => Stored::New(child.jid.clone()),
        Some(_) => Stored::Conflict(id),
    };
    children.into_iter().map(answer).collect()
}

/// Calls the children's functions, for a job that no worker runs.
async fn run_here<J: Job>(
    claim: &Claim,
    children: Vec<Child<J>>,
) -> Result<Vec<J::Output>, StepError> {
    let mut values = Vec::new();
    for child in children {
        let (context, args) = (JobContext::new(), encode_args(&child.into_job(), usize::MAX));
        let args = args.map_err(|error| claim.error(error.to_string()))?;
        let registration = Registry::global().ok().and_then(|registry| registry.find(J::NAME));
        let registration = registration.ok_or_else(|| claim.error("its job is not registered"))?;
        let result = async { registration.start(&args, &context)?.await }.await;
        let reason = match result {
            Ok(Outcome::Done) => {
                let json = context.journal().take_result().unwrap_or("null".into());
                values.push(JobValue::from_stored(&json).map_err(|why| claim.error(why))?);
                continue;
            }
            Ok(Outcome::Snooze(_)) => "it snoozed".to_owned(),
            Ok(Outcome::Discard(reason)) => reason,
            Err(failure) => Problem::from(&failure).message,
        };
        let text = serde_json::value::to_raw_value(&reason).map_err(|error| claim.error(error))?;
        let (jid, at) = (context.jid().to_owned(), Timestamp::default());
        let child = ChildLog {
            id: jid.clone(),
            jid,
            state: ChildState::Ended { at, report: Report::Dead, text },
        };
        return Err(StepError::of_child(&claim.name, J::NAME, &child));
    }
    Ok(values)
}
