//! The jobs that processes are running, and cancelling them.

use std::collections::HashMap;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::future::try_join_all;
use serde_json::Value;

use super::process::time;
use super::{Api, Location, Process, ProcessKind, StoredJob};
use crate::run::recovery::run_mark;
use crate::store::{Entry, Lane, PAGE_JOBS, Slot, SlotReader};
use crate::wire::{Signal, run_name};
use crate::{Error, Result};

/// A job that a process holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunningJob {
    /// The job.
    pub job: StoredJob,
    /// When it started. That is published with the heartbeat, for a process's 500 oldest.
    pub started_at: Option<SystemTime>,
    /// Whether it has been [cancelled](Api::cancel), and has yet to stop. Known for exq's processes only.
    pub cancelled: bool,
    /// Its name in the process's busy list.
    name: String,
    /// Its lane and its slot, in one of exq's processes.
    seat: Option<(String, Slot)>,
}

impl RunningJob {
    fn new(name: String, queue: &str, payload: Bytes, started_at: Option<SystemTime>) -> Self {
        let entry = Entry { payload, position: 0, time: None };
        let job = StoredJob::new(entry, Location::Running { queue: queue.to_owned() });
        Self { job, started_at, cancelled: false, name, seat: None }
    }

    /// Reads an entry of a busy list.
    fn published((name, json): (String, String)) -> Self {
        let record: Value = serde_json::from_str(&json).unwrap_or_default();
        let payload =
            record["payload"].as_str().map_or_else(|| record["payload"].to_string(), str::to_owned);
        let queue = record["queue"].as_str().unwrap_or_default();
        Self::new(name, queue, payload.into(), time(&record["run_at"]))
    }

    /// Sorts the longest running first. A job without a time is younger than those that have one.
    pub(crate) fn seniority(&self) -> impl Ord + use<> {
        (self.started_at.is_none(), self.started_at)
    }
}

impl Api {
    /// The jobs that a process is running, the longest running first.
    ///
    /// For one of exq's processes the list is exact and complete. For a peer's process it is as of
    /// the last heartbeat. It is empty once the jobs [await recovery](Self::awaiting_recovery).
    pub async fn running(&self, process: &Process) -> Result<Vec<RunningJob>> {
        let mut running = self.runs_in(process).await?;
        self.consult_records(running.iter_mut().collect()).await?;
        Ok(running)
    }

    /// Notes which of these runs were cancelled through their records. That takes a read for each record.
    pub(crate) async fn consult_records(&self, mut runs: Vec<&mut RunningJob>) -> Result<()> {
        let store = self.store()?;
        for runs in runs.chunks_mut(PAGE_JOBS) {
            let ids = runs.iter().filter_map(|run| run.job.record_id());
            let records =
                try_join_all(Vec::from_iter(ids.map(|id| store.record(id, false)))).await?;
            let recorded = runs.iter_mut().filter(|run| run.job.record_id().is_some());
            for (run, record) in recorded.zip(records) {
                run.cancelled |= record.is_some_and(|record| record.is_cancelled);
            }
        }
        Ok(())
    }

    /// [`running`](Self::running), before the records are consulted.
    pub(crate) async fn runs_in(&self, process: &Process) -> Result<Vec<RunningJob>> {
        let store = self.store()?;
        if process.is_overdue {
            return Ok(Vec::new());
        }
        let mut running: Vec<_> =
            store.work(&process.id).await?.into_iter().map(RunningJob::published).collect();
        if process.kind == ProcessKind::Rust {
            let published: HashMap<_, _> =
                running.drain(..).map(|run| (run.name.clone(), run)).collect();
            for lane in store.lanes(&process.id).await? {
                running.extend(self.held_in(&lane).await?);
            }
            for run in &mut running {
                // The slot may have had another job at the last beat.
                let same = published.get(&run.name).filter(|seen| seen.job.jid() == run.job.jid());
                run.started_at = same.and_then(|seen| seen.started_at);
            }
        }
        running.sort_by_key(RunningJob::seniority);
        Ok(running)
    }

    async fn held_in(&self, lane: &Lane) -> Result<Vec<RunningJob>> {
        let (store, id, mut held) = (self.store()?, lane.id(), Vec::new());
        let mut reader = SlotReader::all(store, &id).await?;
        reader.detail = self.detail;
        while let Some(page) = reader.next().await? {
            let marks =
                if page.is_empty() { Vec::new() } else { store.cancelled_runs(&id).await? };
            held.extend(page.into_iter().map(|(slot, payload)| RunningJob {
                cancelled: !marks.is_empty() && marks.contains(&run_mark(&payload)),
                seat: Some((id.clone(), slot)),
                ..RunningJob::new(run_name(lane.number, slot), &lane.queue, payload, None)
            }));
        }
        Ok(held)
    }

    /// The runs of the job with this id, each with its process. There is more than one only if jids repeat.
    pub(crate) async fn runs_of(&self, jid: &str) -> Result<Vec<(Process, RunningJob)>> {
        let mut found = Vec::new();
        for process in self.processes().await? {
            let runs = self.runs_in(&process).await?.into_iter();
            found.extend(
                runs.filter(|run| run.job.jid() == Some(jid)).map(|run| (process.clone(), run)),
            );
        }
        self.consult_records(found.iter_mut().map(|(_, run)| run).collect()).await?;
        Ok(found)
    }

    /// Tells the process that is running a job to drop its future, and to put it in the dead set as
    /// cancelled. If one of exq's processes has died unnoticed, or dies first, recovery puts the job there.
    ///
    /// Answers `false` if no process is running it, as when it [awaits recovery](Self::awaiting_recovery).
    /// [`Record::cancel`](super::Record::cancel) reaches a job that has a record wherever it is.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] if Sidekiq is running it, which can't cancel a job.
    pub async fn cancel(&self, jid: &str) -> Result<bool> {
        let (store, mut told) = (self.store()?, false);
        for (process, run) in self.abridging().runs_of(jid).await? {
            if process.kind == ProcessKind::Sidekiq {
                return Err(Error::input(format!(
                    "Sidekiq is running {jid:?}, and can't cancel a job"
                )));
            }
            if let Some((lane, slot)) = &run.seat
                && !store.mark_cancelled(lane, &run_mark(&run.job.entry.payload), *slot).await?
            {
                continue;
            }
            let signal = Signal::Cancel { jid: jid.to_owned(), pid: run.name };
            store.signal(&process.id, &signal.to_string()).await?;
            told = true;
        }
        Ok(told)
    }
}
