//! Jobs with steps, children and events, and the promises that are made to them.
//!
//! A rollback can undo a saved step or a child's enqueue. After one, every job must still end, but the
//! other promises are no longer checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select, try_join};
use tokio::time::sleep;

use super::history::History;
use super::process::Process;
use super::world::{World, chance, millis, one_of};
use crate::{Client, Ending, Error, EventRefusal, JobContext, JobError, JobResult, StepError};

pub(super) const FLOWS: &str = "flows";

/// The history's part.
#[derive(Default)]
pub(super) struct Flows {
    pub has_rolled_back: bool,
    /// The owners that have been declared dead. Their runs may go on, on what they had read.
    pub fenced: BTreeSet<String>,
    /// By a jid and a name: what a run was given, which every other run must be given too.
    facts: BTreeMap<(String, String), String>,
    /// How many producers still wait for a result.
    pub waiters: usize,
}

impl History {
    pub fn agree(&mut self, jid: &str, name: &str, fact: impl ToString) {
        let fact = fact.to_string();
        self.note("fact", (jid, name, &fact));
        let known = self
            .flows
            .facts
            .entry((jid.into(), name.into()))
            .or_insert_with(|| fact.clone())
            .clone();
        if known != fact && !self.flows.has_rolled_back {
            self.fail(format!("{name} of job {jid} was {known}, and now is {fact}"));
        }
    }
}

/// A step whose value differs each time that its work is done.
async fn roll(process: &Process, job: &JobContext, name: &str) -> Result<u32, StepError> {
    let work = async {
        process.awake().await;
        {
            let history = &mut *process.world.history.lock();
            let Flows { has_rolled_back, fenced, facts, .. } = &history.flows;
            let is_excused =
                *has_rolled_back || process.owner.get().is_some_and(|id| fenced.contains(&**id));
            if facts.contains_key(&(job.jid().into(), name.into())) && !is_excused {
                history.fail(format!("the saved step {name} of job {} ran again", job.jid()));
            }
        }
        sleep(millis(0..=one_of([5, 5, 500, 3000]))).await;
        process.awake().await;
        if chance(5) {
            return Err(JobError::retry_in(millis(0..=2000), "it fails").into());
        }
        Ok(fastrand::u32(..))
    };
    let value = job.step(name, work).await?;
    process.world.history.lock().agree(job.jid(), name, value);
    Ok(value)
}

/// Has no record until its first step.
#[exq::job(queue = FLOWS)]
async fn chore(#[state] process: Arc<Process>, #[context] job: JobContext) -> JobResult {
    roll(&process, &job, "first").await?;
    job.sleep("pause", millis(0..=4000)).await?;
    try_join(roll(&process, &job, "left"), roll(&process, &job, "right")).await?;
    Ok(())
}

/// Gives its index, or dies if that is 3.
#[exq::job(queue = FLOWS, keep_result = "1d")]
async fn part(
    parent: String,
    index: u32,
    #[state] process: Arc<Process>,
    #[context] job: JobContext,
) -> JobResult<u32> {
    process.world.history.lock().agree(&parent, &format!("child {index}"), job.jid());
    roll(&process, &job, "work").await?;
    if index == 3 { Err(JobError::discard("it is the fourth").into()) } else { Ok(index) }
}

fn soon(_attempt: u32) -> Duration {
    Duration::from_secs(1)
}

/// Gives the event that came in time, if one did.
///
/// After a rollback, two runs may each drop the other's winner of the race. Its retries then run out in time.
#[exq::job(queue = FLOWS, keep_result = "1d", max_retries = 10, backoff = soon)]
async fn flow(
    parts: u32,
    #[state] process: Arc<Process>,
    #[context] job: JobContext,
) -> JobResult<Option<u32>> {
    let part = |index| Part { parent: job.jid().to_owned(), index };
    let calls = async { Ok(job.call_all("parts", (0..parts).map(part)).await.ok()) };
    let (values, _) = try_join(calls, roll(&process, &job, "beside")).await?;
    if values.is_some_and(|values| parts > 3 || values != Vec::from_iter(0..parts)) {
        process.world.history.lock().fail(format!("job {} got the wrong values", job.jid()));
    }

    // Whichever is polled first wins if both are ready, as with `select!`.
    let (timer, child) =
        (Box::pin(job.sleep("timer", millis(0..=3000))), Box::pin(job.call("racer", part(9))));
    let is_timer = if fastrand::bool() {
        matches!(select(timer, child).await, Either::Left(_))
    } else {
        matches!(select(child, timer).await, Either::Right(_))
    };
    roll(&process, &job, "after").await?;
    process.world.history.lock().agree(job.jid(), "the race", is_timer);

    let event = job.wait_for("go", Duration::from_secs(3)).await?;
    process.world.history.lock().agree(job.jid(), "the event", format!("{event:?}"));
    job.save_checkpoint(&parts).await?;
    Ok(event)
}

pub(super) async fn produce(world: &Arc<World>, client: &Client) {
    if chance(30) {
        _ = client.enqueue(Chore).await;
    } else if let Ok(sent) = client.enqueue(Flow { parts: fastrand::u32(..6) }).await {
        world.history.lock().flows.waiters += 1;
        tokio::spawn(follow(Arc::clone(world), client.clone(), sent.jid().to_owned()));
    }
}

/// Sends a job its event or cancels it, and checks its result against what that answered.
async fn follow(world: Arc<World>, client: Client, jid: String) {
    let (job, cancels) = (client.track::<Flow>(&jid), chance(20));
    let meddle = async {
        sleep(millis(0..=12_000)).await;
        if cancels { job.cancel().await.map(drop) } else { job.send("go", 7).await }
    };
    let (meddled, result) = futures_util::future::join(meddle, job.result()).await;
    let is_right = match (&meddled, &result) {
        (_, Err(Error::NoResult { ending: Ending::Cancelled, .. })) => cancels,
        (_, Err(Error::NoResult { reason: Some(reason), .. })) => reason.contains("crashed"),
        (_, Err(_)) => false,
        (Ok(()), Ok(event)) => *event == (!cancels).then_some(7),
        (
            Err(Error::EventRefused { why: EventRefusal::Late | EventRefusal::Ended, .. }),
            Ok(event),
        ) => event.is_none(),
        (Err(error), Ok(_)) => error.is_transient(),
    };
    let history = &mut *world.history.lock();
    history.flows.waiters -= 1;
    if !is_right && !history.flows.has_rolled_back {
        history.fail(format!("job {jid} gave {result:?}, after {meddled:?}"));
    }
}
