//! What a worker did, recorded outside Redis: a file for each boot, and a JSON line for each entry.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Add;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::usage::Usage;

/// Microseconds on the wall clock, which all the processes share with Redis.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub u64);

impl Time {
    pub fn now() -> Self {
        Self::default() + UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration.as_micros() as u64)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Start {
        run: u64,
        job: u64,
        attempt: u32,
    },
    End {
        run: u64,
        ending: Ending,
    },
    /// A run does the work of a step, or of an episode.
    Work {
        run: u64,
        about: String,
    },
    /// A run has been given something that must be the same in every run.
    Fact {
        about: String,
        value: String,
    },
    /// A round trip to Redis, by a worker that has just started a job or is stopping. Pulses
    /// are a clock that stands still while the worker is frozen, starved or cut off.
    Pulse,
    /// The most that the process has used so far.
    Usage(Usage),
    /// A warning or an error in exq's log. `details` are only for a person who reads the journal.
    Log {
        event: String,
        details: String,
    },
}

impl Entry {
    /// Whether this is an event of exq's log with one of these names.
    pub fn is_event(&self, names: &[&str]) -> bool {
        matches!(self, Self::Log { event, .. } if names.contains(&event.as_str()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Done,
    Failed,
    Snoozed,
    Discarded,
}

pub struct Journal {
    file: File,
    runs: AtomicU64,
}

impl Journal {
    pub fn create(path: &Path) -> Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        Ok(Self { file, runs: AtomicU64::new(0) })
    }

    pub fn next_run(&self) -> u64 {
        self.runs.fetch_add(1, Ordering::Relaxed)
    }

    pub fn runs(&self) -> u64 {
        self.runs.load(Ordering::Relaxed)
    }

    /// One unbuffered write, so that the entry survives a kill.
    pub fn write(&self, entry: Entry) {
        let line = serde_json::to_string(&(Time::now(), entry)).expect("an entry is JSON") + "\n";
        if let Err(error) = (&self.file).write_all(line.as_bytes()) {
            // A panic would pass for a failure of the job.
            eprintln!("can't write the journal: {error}");
            std::process::abort();
        }
    }
}

/// Reads a journal, without a last line that a kill has torn.
pub fn read(path: &Path) -> Result<Vec<(Time, Entry)>> {
    let text = fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).with_context(|| line.to_owned())).collect()
}
