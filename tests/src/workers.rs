//! Worker processes whose jobs follow a script.
//!
//! ```no_run
//! use exq_tests::workers::{Event, Fleet, Step};
//!
//! let redis = exq_harness::Redis::start();
//! let fleet = Fleet::new(&redis);
//! let jid = fleet.enqueue([Step::wait_at("gate")]);
//! let worker = fleet.worker().set("concurrency", 1).start();
//! fleet.wait_for(Event::Started, &jid);
//! fleet.open("gate");
//! assert_eq!(fleet.wait_for(Event::Finished, &jid).pid, worker.id());
//! ```

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, thread};

use exq::{Client, Config, Enqueue};
use exq_harness::{Process, Redis, eventually};
use tempfile::TempDir;

use crate::events::Events;
use crate::script;
pub use crate::script::{Entry, Event, Step};

/// The workers of one test: their Redis, their journal and their gates.
#[derive(Debug)]
pub struct Fleet {
    /// What its workers and clients have in common.
    settings: BTreeMap<String, String>,
    directory: TempDir,
}

impl Fleet {
    /// A fleet on `redis`, with no worker yet.
    pub fn new(redis: &Redis) -> Self {
        Self::at(redis.url(), "exq")
    }

    /// A fleet on any kind of store.
    pub fn at(url: impl Into<String>, namespace: &str) -> Self {
        let directory = TempDir::new().expect("can't make a temporary directory");
        Self { settings: BTreeMap::new(), directory }
            .set("url", url.into())
            .set("namespace", namespace)
            .set("scheduler_poll_interval", "20ms")
    }

    /// Gives a setting to all the fleet's workers and clients.
    pub fn set(mut self, setting: &str, value: impl Display) -> Self {
        self.settings.insert(setting.to_owned(), value.to_string());
        self
    }

    /// The settings for a client of the fleet's store.
    pub fn config(&self) -> Config {
        serde_json::from_value(serde_json::json!(self.settings)).expect("a setting is wrong")
    }

    /// A worker to set up and start. It has two runtime threads, and a quick scheduler.
    pub fn worker(&self) -> Program {
        self.enlist(Program::named("worker"))
    }

    /// Gives any build of `worker` the fleet's settings, journal and gates.
    pub fn enlist(&self, worker: Program) -> Program {
        let worker = worker.env(script::DIRECTORY, self.directory.path());
        self.settings.iter().fold(worker, |worker, (setting, value)| worker.set(setting, value))
    }

    /// Enqueues a job on `default`, and returns its jid.
    pub fn enqueue(&self, steps: impl Into<Vec<Step>>) -> String {
        self.enqueue_all([steps.into()], |job| job).swap_remove(0)
    }

    /// Enqueues a job for each script, in order and with the given options, and returns their jids.
    pub fn enqueue_all(
        &self,
        scripts: impl IntoIterator<Item = impl Into<Vec<Step>>>,
        options: impl Fn(Enqueue) -> Enqueue + Sync,
    ) -> Vec<String> {
        let scripts: Vec<Vec<Step>> = scripts.into_iter().map(Into::into).collect();
        let enqueue = async {
            let client = Client::connect(self.config()).await?;
            let jobs = scripts.iter().map(|steps| client.enqueue_raw(script::CLASS, (steps,)));
            exq::enqueue_all(jobs.map(&options).collect::<Vec<_>>()).await
        };
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        // On a thread of its own, since the caller may be inside a runtime.
        let sent = thread::scope(|scope| {
            scope.spawn(|| runtime().expect("can't make a runtime").block_on(enqueue)).join()
        });
        let sent = sent.expect("enqueuing panicked").expect("can't enqueue");
        sent.iter().map(|job| job.jid().to_owned()).collect()
    }

    /// Lets the jobs that wait at `gate` go on, now and later.
    pub fn open(&self, gate: &str) {
        fs::write(self.directory.path().join(gate), "").expect("can't open the gate");
    }

    /// All that the fleet's jobs have done, oldest first.
    pub fn journal(&self) -> Vec<Entry> {
        script::journal(self.directory.path()).expect("can't read the journal")
    }

    /// The journal's entries of one kind.
    pub fn entries(&self, event: Event) -> Vec<Entry> {
        self.journal().into_iter().filter(|entry| entry.event == event).collect()
    }

    /// What happened to one job, each with its attempt.
    pub fn history(&self, jid: &str) -> Vec<(Event, u32)> {
        let entries = self.journal().into_iter().filter(|entry| entry.jid == jid);
        entries.map(|entry| (entry.event, entry.attempt)).collect()
    }

    /// Waits until `event` has happened to a job, and returns the first such entry.
    #[track_caller]
    pub fn wait_for(&self, event: Event, jid: &str) -> Entry {
        eventually(&format!("job {jid} to have {event:?}"), || {
            self.entries(event).into_iter().find(|entry| entry.jid == jid)
        })
    }

    /// Waits until `event` has happened at least `count` times, and returns all those entries.
    #[track_caller]
    pub fn wait_for_count(&self, event: Event, count: usize) -> Vec<Entry> {
        eventually(&format!("{count} job(s) to have {event:?}"), || {
            Some(self.entries(event)).filter(|entries| entries.len() >= count)
        })
    }
}

/// A program that is about to start, with no environment but what it is given here.
#[derive(Debug)]
#[must_use]
pub struct Program(Command);

impl Program {
    /// A program that Cargo built along with this test, such as `worker` or `examples/quickstart`.
    pub fn named(name: &str) -> Self {
        let test = env::current_exe().expect("can't find the running test");
        Self::at(test.ancestors().nth(2).expect("a test is in `deps`").join(name))
    }

    /// Any program.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        let mut command = Command::new(path.into());
        command.env_clear().env("TOKIO_WORKER_THREADS", "2");
        Self(command)
    }

    /// Gives a setting through its `EXQ_*` variable.
    pub fn set(self, setting: &str, value: impl Display) -> Self {
        self.env(&format!("EXQ_{}", setting.to_uppercase()), value.to_string())
    }

    /// Makes a worker declare a limit on `default`.
    pub fn limit(self, limit: exq::Limit) -> Self {
        let worker =
            self.env(script::LIMIT, serde_json::json!([limit.jobs(), limit.period()]).to_string());
        if limit.is_per_partition() { worker.env(script::PER_PARTITION, "1") } else { worker }
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Adds command-line arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Starts the program.
    #[track_caller]
    pub fn spawn(mut self) -> Process {
        Process::spawn(&mut self.0)
    }

    /// Starts a worker, and waits until it has begun to fetch.
    #[track_caller]
    pub fn start(self) -> Process {
        let worker = self.spawn();
        worker.wait_for_event("working");
        worker
    }

    /// Runs the program to its end, which must be a success.
    #[track_caller]
    pub fn succeeds(self) -> Process {
        self.exits_with(0)
    }

    /// Runs the program to its end, which must be a reported error and not a panic.
    #[track_caller]
    pub fn fails(self) -> Process {
        self.exits_with(1)
    }

    #[track_caller]
    fn exits_with(self, code: i32) -> Process {
        let process = self.spawn();
        assert_eq!(process.wait().code(), Some(code));
        process
    }
}
