//! What tests and the `worker` program agree on: the steps of a job, and the journal of its runs.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::SystemTime;

use exq::JobContext;
use serde::{Deserialize, Serialize};

/// The name of the worker's one job. Its argument is a list of [`Step`]s.
pub const CLASS: &str = "Script";

/// The variable that names the directory of the journal and the gates.
pub const DIRECTORY: &str = "WORKER_DIRECTORY";

/// The variable that holds a worker's limit on `default`, as the JSON of its jobs and its period.
pub const LIMIT: &str = "WORKER_LIMIT";

/// The variable that makes that limit one for each partition.
pub const PER_PARTITION: &str = "WORKER_LIMIT_PER_PARTITION";

const JOURNAL: &str = "journal.jsonl";

/// One thing for a job to do. A job succeeds when it has no step left.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Step {
    /// Sleeps for so many milliseconds.
    Sleep(u64),
    /// Waits until the named gate is open.
    WaitAt(String),
    /// Blocks its thread for so many milliseconds.
    Block(u64),
    /// Blocks its thread until the named gate is open.
    BlockAt(String),
    /// Waits until the worker begins to shut down.
    WaitForShutdown,
    /// Aborts the process.
    Abort,
    /// Panics.
    Panic,
    /// Fails on so many attempts, and then goes on. A retry is due at once.
    FailTimes(u32),
    /// Snoozes for a moment on so many runs, and then goes on.
    SnoozeTimes(usize),
    /// Goes to the dead set.
    Discard,
    /// Enqueues a job with these steps on its own queue.
    Spawn(Vec<Step>),
    /// Adds so many jobs without steps to its own batch.
    AddMembers(usize),
    /// Schedules a job without steps, so many seconds ahead.
    Schedule(u64),
    /// Follows these steps inside a durable step with this name.
    Saved(String, Vec<Step>),
    /// Rests for so many milliseconds.
    Rest(u64),
    /// Calls a child for each script.
    Call(Vec<Vec<Step>>),
    /// Saves a checkpoint and aborts the process, on so many runs.
    AdvanceAndAbort(u32),
}

impl Step {
    /// [`Step::WaitAt`].
    pub fn wait_at(gate: &str) -> Self {
        Self::WaitAt(gate.to_owned())
    }

    /// [`Step::BlockAt`].
    pub fn block_at(gate: &str) -> Self {
        Self::BlockAt(gate.to_owned())
    }
}

/// What happened to a run. One that panics, is cut short or dies has only a start.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Event {
    Started,
    Finished,
    Failed,
    Snoozed,
    Discarded,
    /// The work of a durable step has begun.
    Stepped,
}

/// A line of the journal, which is kept outside Redis so that it can bear witness.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub event: Event,
    pub pid: u32,
    pub jid: String,
    pub queue: String,
    pub attempt: u32,
    pub time: SystemTime,
}

/// Adds a line to the journal in `directory`.
pub fn record(directory: &Path, event: Event, job: &JobContext) -> io::Result<()> {
    let entry = Entry {
        event,
        pid: std::process::id(),
        jid: job.jid().to_owned(),
        queue: job.queue().to_owned(),
        attempt: job.attempt(),
        time: SystemTime::now(),
    };
    // One write, so that the lines of several processes don't mix. The line break comes first, so
    // that a line which a kill cut short doesn't spoil the next.
    let line = format!("\n{}", serde_json::to_string(&entry)?);
    File::options()
        .create(true)
        .append(true)
        .open(directory.join(JOURNAL))?
        .write_all(line.as_ref())
}

/// The whole lines of the journal in `directory`, oldest first.
pub fn journal(directory: &Path) -> io::Result<Vec<Entry>> {
    match fs::read_to_string(directory.join(JOURNAL)) {
        Ok(text) => Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
