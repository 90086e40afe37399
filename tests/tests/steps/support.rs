//! Jobs whose bodies each test supplies, for workers in this process.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use exq::api::StoredJob;
use exq::{App, Client, Config, Enqueue, JobContext, JobResult, JobState, Supervisor, Tracked};
use exq_harness::{DEADLINE, Redis, eventually_async};
use serde_json::Value;

pub const MOMENT: Duration = Duration::from_millis(30);
pub const HOUR: Duration = Duration::from_hours(1);

/// What a body is given.
#[derive(Clone)]
pub struct Cx {
    pub job: JobContext,
    pub id: String,
    pub log: Log,
}

impl Cx {
    /// A step that notes its name.
    pub async fn step(&self, name: &str) -> Result<usize, exq::StepError> {
        self.job.step(name, async { Ok(self.log.add(name)) }).await
    }
}

type Boxed = Pin<Box<dyn Future<Output = JobResult<Value>> + Send>>;

#[derive(Clone)]
pub struct Body(Arc<dyn Fn(Cx) -> Boxed + Send + Sync>, Log);

impl Body {
    pub fn new<F>(log: &Log, body: impl Fn(Cx) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = JobResult<Value>> + Send + 'static,
    {
        Self(Arc::new(move |cx| Box::pin(body(cx))), log.clone())
    }

    pub fn run(self, id: String, job: JobContext) -> Boxed {
        (self.0)(Cx { job, id, log: self.1 })
    }
}

pub fn soon(_attempt: u32) -> Duration {
    MOMENT
}

#[exq::job(keep_result = "1h", max_retries = 2, backoff = soon)]
pub async fn kept(id: String, #[state] body: Body, #[context] job: JobContext) -> JobResult<Value> {
    body.run(id, job).await
}

#[exq::job(max_retries = 2, backoff = soon)]
pub async fn plain(id: String, #[state] body: Body, #[context] job: JobContext) -> JobResult {
    body.run(id, job).await.map(drop)
}

pub fn kept_child(id: impl ToString) -> Kept {
    Kept { id: id.to_string() }
}

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    /// Answers how often it has this line now.
    pub fn add(&self, line: &str) -> usize {
        self.0.lock().unwrap().push(line.to_owned());
        self.count(line)
    }

    pub fn count(&self, line: &str) -> usize {
        self.0.lock().unwrap().iter().filter(|other| *other == line).count()
    }

    pub fn text(&self) -> String {
        self.0.lock().unwrap().join(" ")
    }

    pub async fn has(&self, line: &str) {
        let deadline = Instant::now() + DEADLINE;
        while self.count(line) == 0 {
            assert!(
                Instant::now() < deadline,
                "waited in vain for {line:?}, after {:?}",
                self.text()
            );
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

/// An app that has yet to start.
pub struct Rig {
    pub app: App,
    pub side: Side,
}

/// What a test has beside the workers.
#[derive(Clone)]
pub struct Side {
    pub client: Client,
    pub log: Log,
}

impl Rig {
    pub fn new<F>(config: Config, body: impl Fn(Cx) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = JobResult<Value>> + Send + 'static,
    {
        let (mut app, log) = (App::new(config), Log::default());
        app.state(Body::new(&log, body));
        Self { side: Side { client: app.client(), log }, app }
    }

    pub async fn start(self) -> (Side, Supervisor) {
        (self.side, self.app.start().await.unwrap())
    }
}

pub async fn start<F>(
    url: &str,
    body: impl Fn(Cx) -> F + Send + Sync + 'static,
) -> (Side, Supervisor)
where
    F: Future<Output = JobResult<Value>> + Send + 'static,
{
    Rig::new(exq_tests::config(url), body).start().await
}

impl Side {
    pub fn job(&self, id: &str) -> Enqueue {
        self.client.enqueue(kept_child(id))
    }

    pub async fn track(&self, job: Enqueue) -> Tracked<Kept> {
        self.client.track(job.await.unwrap().jid())
    }

    pub async fn run(&self, id: &str) -> Tracked<Kept> {
        self.track(self.job(id)).await
    }

    /// The dead job with this argument.
    pub async fn dead(&self, id: &str) -> StoredJob {
        let find = async || {
            let dead = self.client.api().dead().page(0, 1000).await.unwrap();
            dead.into_iter().find(|job| job.args() == Some(&format!("[{id:?}]")))
        };
        eventually_async("a death", find).await
    }

    /// Waits until no job waits, rests or is held.
    pub async fn is_idle(&self) {
        let api = self.client.api();
        eventually_async("every job to end", async || {
            let stats = api.stats().await.unwrap();
            stats.enqueued + stats.scheduled + stats.retries + stats.resting == 0
        })
        .await;
    }
}

pub async fn result(job: &Tracked<Kept>) -> exq::Result<Value> {
    tokio::time::timeout(DEADLINE, job.result()).await.expect("the job should have ended")
}

pub async fn reaches(job: &Tracked<Kept>, state: JobState) {
    eventually_async(&state.to_string(), async || job.status().await.unwrap().state == state).await;
}

pub fn ending(result: exq::Result<Value>) -> (exq::Ending, String) {
    match result {
        Err(exq::Error::NoResult { ending, reason, .. }) => (ending, reason.unwrap_or_default()),
        other => panic!("the job gave {other:?}"),
    }
}

/// Runs a test on each store, with its URL. On Redis, only kept results may be left.
pub async fn on_both_stores(test: impl AsyncFn(&str)) {
    test("memory://").await;
    let redis = Redis::start();
    test(&redis.url()).await;
    if redis.query::<u64>(&["ZCARD", "exq:xq:routed:dead"]) == 0 {
        eventually_async("the keys to go", async || lasting_keys(&redis).is_empty()).await;
    }
}

/// The keys of records that have no expiry.
pub fn lasting_keys(redis: &Redis) -> Vec<String> {
    let kinds = [
        "job",
        "jid",
        "journal",
        "events",
        "checkpoint",
        "children",
        "withdrawals",
        "resting",
        "cancelled",
    ];
    let keys = |kind| redis.query::<Vec<String>>(&["KEYS", &format!("exq:xq:{kind}*")]);
    kinds.into_iter().flat_map(keys).filter(|key| redis.query::<i64>(&["TTL", key]) == -1).collect()
}
