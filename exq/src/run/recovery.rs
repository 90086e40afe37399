//! Returns the jobs of processes that have ended to their queues, for a worker or for an operator.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;

use super::blame::{self, Crash};
use super::fates;
use crate::Result;
use crate::clock::Clock;
use crate::config::Settings;
use crate::store::{Destination, Fate, Fence, Orphan, OtherOwner, Slot, SlotReader, Store};
use crate::wire::{Payload, Signal, abridged};

/// A process has two seconds to answer. The time is counted in polls that Redis has answered, so
/// that a stall of Redis doesn't count against the process.
const CHALLENGE_POLLS: u32 = 40;
const CHALLENGE_POLL: Duration = Duration::from_millis(50);

/// Whoever recovers jobs.
#[derive(Clone, Copy)]
pub(crate) struct Recoverer<'a> {
    pub store: &'a dyn Store,
    pub settings: &'a Settings,
    pub clock: &'a Clock,
}

/// Tells a run from any other of its job, though its payload may be rewritten or abridged meanwhile.
pub(crate) fn run_mark(payload: &Bytes) -> String {
    let payload = abridged(payload);
    let job = Payload::parse(&payload).ok();
    json!(job.map(|job| (job.jid(), job.enqueued_at(), job.failures()))).to_string()
}

/// Fences the owners that `list` gives, except those that prove alive by beating. Answers their ids.
pub(crate) async fn challenge<F>(store: &dyn Store, list: impl Fn() -> F) -> Result<Vec<String>>
where
    F: Future<Output = Result<Vec<OtherOwner>>>,
{
    let mut silent = list().await?;
    for other in &silent {
        store.signal(&other.id, &Signal::Challenge.to_string()).await?;
    }
    for _ in 0..CHALLENGE_POLLS {
        if silent.is_empty() {
            break;
        }
        tokio::time::sleep(CHALLENGE_POLL).await;
        let now = list().await?;
        silent.retain(|other| now.contains(other));
    }
    let mut fenced = Vec::new();
    for other in silent {
        if store.fence(&other.id, Fence::Silent(other.deadline)).await? {
            fenced.push(other.id);
        }
    }
    Ok(fenced)
}

/// Empties the orphaned lanes of one owner, or of all, and answers how many jobs that moved. An
/// error in one lane doesn't hold up the others.
pub(crate) async fn settle_orphans(by: Recoverer<'_>, only: Option<&str>) -> Result<usize> {
    let mut orphans = by.store.orphans().await?;
    orphans.retain(|orphan| only.is_none_or(|owner| orphan.owner() == owner));
    let mut result = Ok(0);
    for lanes in orphans.chunk_by(|a, b| (a.owner(), a.crashed) == (b.owner(), b.crashed)) {
        let moved = settle_process(by, lanes).await;
        result = result.and_then(|total| Ok(total + moved?));
    }
    result
}

/// Empties the lanes of one process. Only a page of its jobs is in memory at a time, so each job is
/// read twice: first to judge the whole process, and then to give the job its fate.
async fn settle_process(by: Recoverer<'_>, lanes: &[Orphan]) -> Result<usize> {
    let [first, ..] = lanes else { return Ok(0) };
    let (mut crash, mut orders) = (Crash::default(), Vec::new());
    for orphan in lanes {
        orders.push(survey(by, orphan, &mut crash).await?);
    }
    let mut crashes = vec![None; lanes.len()];
    if first.crashed && orders.iter().any(|slots| !slots.is_empty()) {
        // Another worker may have settled some of the jobs, and then only that worker has counted
        // all of them.
        let ids: Vec<_> = lanes.iter().map(|orphan| orphan.lane.clone()).collect();
        let accounts = by.store.agree_on_crash(&ids, &json!(crash).to_string()).await?;
        crashes =
            accounts.iter().map(|it| Some(serde_json::from_str(it).unwrap_or(crash))).collect();
    }

    let (mut moved, mut result) = (0, Ok(()));
    for ((orphan, slots), crash) in lanes.iter().zip(orders).zip(crashes) {
        result = result.and(settle_lane(by, orphan, slots, crash, &mut moved).await);
    }
    #[cfg(feature = "metrics")]
    if first.is_dead {
        crate::telemetry::metrics::count_recovered(moved as u64);
    }
    if moved > 0 {
        let process = first.owner();
        tracing::warn!(event = "jobs_returned", process, jobs = moved, "returned unfinished jobs");
    }
    result.map(|()| moved)
}

/// Counts a lane's jobs toward the crash, and gives their slots in the order in which to return them.
async fn survey(by: Recoverer<'_>, orphan: &Orphan, crash: &mut Crash) -> Result<Vec<Slot>> {
    let (mut reader, mut slots) = (SlotReader::all(by.store, &orphan.lane).await?, Vec::new());
    while let Some(page) = reader.next().await? {
        for (slot, payload) in page {
            let job = Payload::parse(&payload).ok();
            job.iter().for_each(|job| crash.add(job));
            slots.push((job.and_then(|job| job.enqueued_at()), slot));
        }
    }
    // Each is pushed to the front, so the oldest goes last.
    slots.sort_by_key(|(enqueued_at, _)| Reverse(*enqueued_at));
    Ok(slots.into_iter().map(|(_, slot)| slot).collect())
}

/// `crash` is `None` if the process shut down.
async fn settle_lane(
    by: Recoverer<'_>,
    orphan @ Orphan { lane, queue, .. }: &Orphan,
    slots: Vec<Slot>,
    crash: Option<Crash>,
    moved: &mut usize,
) -> Result<()> {
    let cancelled: HashSet<_> = match slots.is_empty() {
        true => HashSet::new(),
        false => by.store.cancelled_runs(lane).await?.into_iter().collect(),
    };
    let fate = |payload: &Bytes| match (Payload::parse(payload), crash) {
        // The worker that next fetches an unreadable entry buries it.
        (Err(_), _) => Fate::put_back(queue),
        (Ok(job), _) if !cancelled.is_empty() && cancelled.contains(&run_mark(payload)) => {
            fates::cancelled(&job, queue, by.clock.now())
        }
        (Ok(job), None) => blame::excused(&job, queue),
        (Ok(job), Some(crash)) => {
            let fate = crash.fate(&job, orphan, by.settings.max_crashes, by.clock.now());
            if fate.destination == Destination::Dead {
                let (class, jid) = (job.call().class, job.jid());
                tracing::error!(
                    event = "job_crash_looping",
                    class = &*class,
                    jid = jid.as_deref(),
                    "job keeps crashing its process, and is buried"
                );
            }
            fate
        }
    };
    let (mut reader, mut result) = (SlotReader::new(by.store, lane, slots), Ok(()));
    // Even a lane without jobs is settled once, which closes it.
    let mut next = Some(reader.next().await?.unwrap_or_default());
    while let Some(page) = next {
        let fates: Vec<_> =
            page.into_iter().map(|(slot, payload)| (slot, fate(&payload))).collect();
        result = result.and(by.store.settle(lane, &fates).await.map(|count| *moved += count));
        next = reader.next().await?;
    }
    result
}
