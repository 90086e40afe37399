//! Jobs that are stored in place of others or after them: debounced, serial and prepared ones, hooks and the
//! ticks of a stored schedule. After a rollback their promises are no longer checked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::sleep;

use super::flows::FLOWS;
use super::history::History;
use super::process::Process;
use super::world::{chance, millis, one_of};
use crate::store::{IfHeld, NewJob, Stored};
use crate::{Client, JobContext, JobError, JobResult, Schedule};

/// The history's part.
#[derive(Default)]
pub(super) struct Latecomers {
    /// The jids that have been stored, and must run. A debounced one is under its token, so that the
    /// next call takes its place.
    owed: BTreeMap<String, String>,
    started: BTreeSet<String>,
    /// By class, the owner whose run has yet to return.
    running: BTreeMap<String, Arc<str>>,
    /// The jobs that have given up in a process that was never declared dead, by their owners.
    discarded: BTreeMap<String, Arc<str>>,
    mourned: BTreeSet<String>,
}

impl History {
    pub fn stored_latecomer(&mut self, job: &NewJob, answer: &Stored) {
        let (Stored::New(jid), false) = (answer, job.keep_result.is_some()) else { return };
        let debounced = job.lock.as_ref().filter(|it| matches!(it.if_held, IfHeld::Replace { .. }));
        let name = debounced.map_or(jid, |lock| &lock.token).clone();
        let is_own =
            ["Reindex", "Serial", "Doomed"].iter().any(|class| job.payload.contains(class));
        if is_own && self.latecomers.owed.insert(name, jid.clone()).as_ref() == Some(jid) {
            self.fail_unless_rolled_back(format!("job {jid} was stored twice"));
        }
    }

    pub fn check_latecomers(&mut self) {
        let Latecomers { owed, started, discarded, mourned, .. } = &self.latecomers;
        let lost = owed.values().find(|jid| !started.contains(*jid));
        let is_unheard = |(jid, owner): &(&String, &Arc<str>)| {
            !mourned.contains(*jid) && !self.flows.fenced.contains(&***owner)
        };
        let unheard =
            discarded.iter().find(is_unheard).map(|(jid, _)| format!("{jid} died unheard"));
        if let Some(violation) = lost.map(|jid| format!("job {jid} never ran")).or(unheard) {
            self.fail_unless_rolled_back(violation);
        }
    }

    fn fail_unless_rolled_back(&mut self, violation: String) {
        if !self.flows.has_rolled_back {
            self.fail(violation);
        }
    }
}

/// Works for a while, apart from every other run of its class but in a process that was declared dead.
async fn work_alone(process: &Process, job: &JobContext) -> JobResult {
    process.awake().await;
    let owner = Arc::clone(process.owner.get().unwrap());
    {
        let history = &mut *process.world.history.lock();
        history.latecomers.started.insert(job.jid().to_owned());
        let is_live = |owner: &Arc<str>| !history.flows.fenced.contains(&**owner);
        if is_live(&owner)
            && let other = history.latecomers.running.insert(job.class().into(), Arc::clone(&owner))
            && other.is_some_and(|other| !history.flows.fenced.contains(&*other))
        {
            history.fail_unless_rolled_back(format!("job {} overlaps an equal one", job.jid()));
        }
    }
    let _running = Running(process, job, owner);
    sleep(millis(0..=one_of([5, 500, 4000]))).await;
    process.awake().await;
    if chance(20) { Err(JobError::retry_in(millis(0..=3000), "it fails").into()) } else { Ok(()) }
}

struct Running<'a>(&'a Process, &'a JobContext, Arc<str>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let running = &mut self.0.world.history.lock().latecomers.running;
        running.retain(|class, owner| class != self.1.class() || *owner != self.2);
    }
}

#[exq::job(queue = FLOWS, debounce = "1s", debounce_max = "4s")]
async fn reindex(#[state] process: Arc<Process>, #[context] job: JobContext) -> JobResult {
    work_alone(&process, &job).await
}

#[exq::job(queue = FLOWS, unique_for = "1d", unique_until = "serial")]
async fn serial(#[state] process: Arc<Process>, #[context] job: JobContext) -> JobResult {
    work_alone(&process, &job).await
}

#[exq::job(queue = FLOWS, on_dead = Mourn)]
async fn doomed(#[state] process: Arc<Process>, #[context] job: JobContext) -> JobResult {
    process.awake().await;
    let latecomers = &mut process.world.history.lock().latecomers;
    latecomers.started.insert(job.jid().to_owned());
    latecomers.discarded.insert(job.jid().to_owned(), Arc::clone(process.owner.get().unwrap()));
    Err(JobError::discard("it is doomed").into())
}

#[exq::job(queue = FLOWS)]
async fn mourn(#[state] process: Arc<Process>, #[context] job: JobContext) {
    let (history, dead) = (&mut *process.world.history.lock(), job.death().unwrap().jid);
    history.agree(&dead, "the hook", job.jid());
    history.latecomers.mourned.insert(dead);
}

pub(super) async fn produce(client: &Client) {
    for _ in 0..one_of([1, 2, 8]) {
        match fastrand::u8(..10) {
            0 => _ = client.api().put_schedule(Schedule::new("7,37 * * * * *", Doomed)).await,
            1 | 2 => {
                let rows = [client.enqueue(Doomed).prepare().await.unwrap()];
                for _ in 0..2 {
                    _ = client.enqueue_prepared(&rows).await;
                }
            }
            3..6 => _ = client.enqueue(Serial).await,
            _ => _ = client.enqueue(Reindex).await,
        }
        sleep(millis(0..=700)).await;
    }
}
