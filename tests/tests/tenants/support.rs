//! Jobs that note their runs, for workers in this process.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use exq::{App, Client, Config, JobContext, JobResult, Outcome};
use exq_harness::{Redis, eventually_async};

/// The ids of the runs so far.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    pub fn text(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }

    pub async fn after(&self, runs: usize) -> String {
        eventually_async("runs", async || self.0.lock().unwrap().len() >= runs).await;
        self.text()
    }

    /// An id says what its job does: `!` fails once, `?` snoozes once, `#` is discarded on its first
    /// run, and `~` pauses its partition for an hour.
    async fn run(&self, id: String, job: &JobContext) -> JobResult<Outcome> {
        let is_first = {
            let mut ids = self.0.lock().unwrap();
            ids.push(id.clone());
            ids.iter().filter(|other| **other == id).count() == 1
        };
        match id.chars().last().filter(|_| is_first) {
            Some('!') => Err("it fails once".into()),
            Some('?') => Ok(Outcome::Snooze(Duration::from_millis(30))),
            Some('#') => Ok(Outcome::discard("as planned")),
            Some('~') => {
                Ok(job.pause_partition(Duration::from_hours(1)).await.map(|()| Outcome::Done)?)
            }
            _ => Ok(Outcome::Done),
        }
    }
}

fn soon(_attempt: u32) -> Duration {
    Duration::from_millis(30)
}

#[exq::job(backoff = soon)]
pub async fn plain(
    id: String,
    #[state] log: Log,
    #[context] job: JobContext,
) -> JobResult<Outcome> {
    log.run(id, &job).await
}

#[exq::job(queue = "hooks", partition_by = [tenant], ordered_by = [endpoint], backoff = soon)]
pub async fn deliver(
    tenant: Option<u64>,
    endpoint: String,
    id: String,
    #[state] log: Log,
    #[context] job: JobContext,
) -> JobResult<Outcome> {
    assert_eq!(job.partition(), tenant.map(|tenant| tenant.to_string()), "{endpoint}");
    log.run(id, &job).await
}

#[exq::job(queue = "hooks", ordered_by = account, hold_when_dead = true, priority = "High")]
pub async fn debit(
    account: u64,
    id: String,
    #[state] log: Log,
    #[context] job: JobContext,
) -> JobResult<Outcome> {
    log.run(format!("{account}:{id}"), &job).await
}

/// An app that runs one job at a time in each queue.
pub struct Rig {
    pub app: App,
    pub client: Client,
    pub log: Log,
}

impl Rig {
    pub fn new(url: &str) -> Self {
        Self::with(exq_tests::config(url).concurrency(1))
    }

    pub fn with(config: Config) -> Self {
        let (mut app, log) = (App::new(config), Log::default());
        app.state(log.clone());
        Self { client: app.client(), app, log }
    }
}

pub fn plain_job(client: &Client, id: &str) -> exq::Enqueue {
    client.enqueue(Plain { id: id.into() }).jid(id)
}

pub fn hook(client: &Client, tenant: u64, id: &str) -> exq::Enqueue {
    client.enqueue(Deliver { tenant: Some(tenant), endpoint: "7".into(), id: id.into() }).jid(id)
}

/// Runs a test on each store, with its URL.
pub async fn on_both_stores(test: impl AsyncFn(&str)) {
    test("memory://").await;
    test(&Redis::start().url()).await;
}

/// The keys that partitions and sequences have in Redis.
pub fn partition_keys(redis: &Redis) -> Vec<String> {
    let kinds = ["partition", "sequence", "rotation", "sizes", "ages", "ended", "routed"];
    let keys = |kind| redis.query::<Vec<String>>(&["KEYS", &format!("exq:xq:{kind}*")]);
    kinds.into_iter().flat_map(keys).collect()
}
