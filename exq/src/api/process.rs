//! Worker processes, and signals to them.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use super::Api;
use crate::store::{OtherOwner, ProcessReport};
use crate::wire::{OWN_LABEL, Signal, Timestamp, parse_boot_id};
use crate::{Error, Result};

/// How long a process that doesn't say how often it beats may be silent. Exq and Sidekiq beat at
/// least every 10 seconds.
const USUAL_SILENCE: Duration = Duration::from_secs(30);

/// A worker process, as of its last heartbeat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// The id of this run of the process.
    pub id: String,
    /// Its `node_id`, which is usually its host's name.
    pub node_id: String,
    /// The operating system's id for it.
    pub pid: Option<u32>,
    /// Which library it runs.
    pub kind: ProcessKind,
    /// The queues that it serves.
    pub queues: Vec<String>,
    /// How many jobs it may run at once, not counting unlimited queues.
    pub concurrency: u64,
    /// How many jobs it was running. None count once they [await recovery](Api::awaiting_recovery).
    pub busy: u64,
    /// Whether it has stopped fetching.
    pub quiet: bool,
    /// Its resident memory in bytes, if it says.
    pub memory: Option<u64>,
    /// When it started.
    pub started_at: Option<SystemTime>,
    /// When it last beat.
    pub beat_at: SystemTime,
    /// Whether it is still beating. One of exq's isn't once it has missed two beats, and a peer's
    /// after 30 seconds.
    pub responding: bool,
    /// Whether its lease has run out, so that its jobs await recovery.
    pub(super) is_overdue: bool,
}

/// Which library a [`Process`] runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProcessKind {
    /// This library, exq.
    Rust,
    /// Elixir's Exq.
    Elixir,
    /// Sidekiq, or something else that writes its records.
    Sidekiq,
}

impl Process {
    fn new(
        ProcessReport { id, beat_at, beat }: ProcessReport,
        now: Timestamp,
        is_overdue: bool,
    ) -> Self {
        let info: Value = serde_json::from_str(&beat.info).unwrap_or_default();
        let texts = |field: &str| {
            let items = info[field].as_array().into_iter().flatten();
            items.filter_map(|item| Some(item.as_str()?.to_owned())).collect::<Vec<_>>()
        };
        let (kind, pid) = match &info["pid"] {
            Value::String(pid) => (ProcessKind::Elixir, pid.parse().ok()),
            pid if texts("labels").iter().any(|label| label == OWN_LABEL) => {
                (ProcessKind::Rust, pid.as_u64())
            }
            pid => (ProcessKind::Sidekiq, pid.as_u64()),
        };
        let two_beats = |interval: f64| Duration::try_from_secs_f64(2.0 * interval + 1.0).ok();
        let allowed = info["heartbeat_interval"].as_f64().and_then(two_beats);
        Self {
            responding: !is_overdue && now.since(beat_at) <= allowed.unwrap_or(USUAL_SILENCE),
            is_overdue,
            node_id: info["hostname"].as_str().unwrap_or(&id).to_owned(),
            id,
            pid: pid.and_then(|pid| pid.try_into().ok()),
            kind,
            queues: texts("queues"),
            concurrency: info["concurrency"].as_u64().unwrap_or(beat.concurrency as u64),
            busy: if is_overdue { 0 } else { beat.busy as u64 },
            quiet: beat.quiet,
            memory: (beat.rss_kib > 0).then(|| beat.rss_kib.saturating_mul(1024)),
            started_at: time(&info["started_at"]),
            beat_at: beat_at.into(),
        }
    }

    /// What is still known of a dead process whose record has expired.
    fn without_record(owner: &OtherOwner) -> Self {
        let (node_id, pid) = parse_boot_id(&owner.id).unzip();
        let deadline = SystemTime::from(owner.deadline);
        Self {
            id: owner.id.clone(),
            node_id: node_id.unwrap_or(&owner.id).to_owned(),
            pid,
            kind: ProcessKind::Rust,
            queues: Vec::new(),
            concurrency: 0,
            busy: 0,
            quiet: false,
            memory: None,
            started_at: None,
            beat_at: deadline.checked_sub(owner.lease).unwrap_or(deadline),
            responding: false,
            is_overdue: true,
        }
    }
}

pub(super) fn time(number: &Value) -> Option<SystemTime> {
    Some(Timestamp::from_payload(number.as_f64()?).into())
}

impl Api {
    /// The worker processes, the peers' included, by id. One that was killed stays listed, as not
    /// [`responding`](Process::responding), until its jobs are recovered. A peer's, or one that
    /// held no job, stays for at most a minute.
    pub async fn processes(&self) -> Result<Vec<Process>> {
        let store = self.store()?;
        let (now, mut overdue) = store.overdue().await?;
        let mut processes = Vec::new();
        for report in store.processes().await? {
            let is_overdue = overdue.extract_if(.., |owner| owner.id == report.id).count() > 0;
            processes.push(Process::new(report, now, is_overdue));
        }
        if !overdue.is_empty() {
            let holdings = self.dead_lanes(&overdue).await?;
            overdue.retain(|owner| holdings.iter().any(|holding| holding.process == owner.id));
            processes.extend(overdue.iter().map(Process::without_record));
            processes.sort_by(|a, b| a.id.cmp(&b.id));
        }
        Ok(processes)
    }

    /// Tells a process to stop fetching. `id` is its id, or a node id for all of that node's
    /// processes. Answers how many processes were told.
    pub async fn quiet(&self, id: &str) -> Result<usize> {
        self.signal(id, &Signal::Quiet).await
    }

    /// Tells a process to shut down, as SIGTERM does. `id` and the answer are as for
    /// [`quiet`](Self::quiet).
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] if `id` names only nodes of Elixir's Exq, which can't be stopped.
    pub async fn stop(&self, id: &str) -> Result<usize> {
        self.signal(id, &Signal::Stop).await
    }

    async fn signal(&self, id: &str, signal: &Signal) -> Result<usize> {
        let mut processes = self.processes().await?;
        processes.retain(|process| process.id == id || process.node_id == id);
        let ignores = |it: &mut Process| it.kind == ProcessKind::Elixir && *signal == Signal::Stop;
        if processes.extract_if(.., ignores).count() > 0 && processes.is_empty() {
            return Err(Error::input(format!(
                "{id:?} is a node of Elixir's Exq, which ignores a stop; \
                 `quiet` it, and then end its process"
            )));
        }
        for process in &processes {
            self.store()?.signal(&process.id, &signal.to_string()).await?;
        }
        Ok(processes.len())
    }
}
