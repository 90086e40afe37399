//! What 0.2 stored. This file never changes, so it uses only exq's public API and bare servers.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use exq::api::{Filter, StepState};
use exq::{Api, App, Child, Client, Config, JobContext, JobResult, JobState, Limit, Prepared};
use exq_harness::{Redis, eventually_async};

const HOUR: Duration = Duration::from_hours(1);
const QUEUES: [&str; 5] = ["default", "orphaned", "unserved", "relayed", "doomed"];

#[derive(Clone, Default)]
struct Runs(Arc<Mutex<Vec<String>>>);

impl Runs {
    fn add(&self, label: String) {
        self.0.lock().unwrap().push(label);
    }

    /// In the order in which they ran.
    fn among(&self, labels: &[&str]) -> Vec<String> {
        self.0.lock().unwrap().iter().filter(|it| labels.contains(&it.as_str())).cloned().collect()
    }

    async fn have(&self, labels: &[&str]) {
        for label in labels {
            eventually_async(label, async || !self.among(&[label]).is_empty()).await;
        }
    }
}

#[exq::job]
async fn memo(label: String, #[state] runs: Runs) {
    runs.add(label);
}

#[exq::job(debounce = "1h", unique_by = [record])]
async fn reindex(label: String, record: u64, #[state] runs: Runs) {
    _ = record;
    runs.add(label);
}

/// Only its payload names its hook.
#[exq::job]
async fn fulfil(label: String) -> JobResult {
    Err(label.into())
}

#[exq::job(queue = "unserved")]
async fn mourn(label: String, #[state] runs: Runs, #[context] job: JobContext) {
    runs.add(format!("{label}, of {}", job.death().unwrap().class));
}

#[exq::job(keep_result = "1h")]
async fn flow(label: String, #[context] job: JobContext) -> JobResult<String> {
    let first: String = job.step("first", async { Ok("fresh".to_owned()) }).await?;
    let event = async |name| job.wait_for::<u64>(name, HOUR).await;
    let rest = match &*label {
        "sleeps" => {
            job.sleep("nap", HOUR).await?;
            format!("{:?}", job.checkpoint::<u64>().await?)
        }
        "waits" => {
            format!("{:?}", [event("late").await?, event("approval").await?, event("early").await?])
        }
        "misfit" => format!("{:?}", event("count").await?),
        "races" => tokio::select! {
            biased;
            _ = job.wait_for::<()>("never", Duration::ZERO) => "the loser".into(),
            _ = job.sleep("brief", HOUR) => "the winner".into(),
        },
        "calls" => {
            let child = |label: &str| Child::new(Flow { label: label.into() }, |it| it);
            job.call_all("parts", ["child done", "child waiting"].map(child)).await?.concat()
        }
        _ => String::new(),
    };
    Ok(format!("({first} {rest})"))
}

/// The fixture's dead jobs are older than the default keeps.
fn config(redis: &Redis) -> Config {
    Config::default().url(redis.url()).dead_timeout(100 * 365 * 24 * HOUR)
}

async fn load() -> (Redis, Client) {
    let redis = Redis::start();
    let mut connection = redis.connection();
    for command in include_str!("format_2.redis").lines() {
        connection.send_packed_command(format!("{command}\r\n").as_bytes()).unwrap();
        connection.recv_response().unwrap().extract_error().expect(command);
    }
    let client = Client::connect(config(&redis)).await.unwrap();
    (redis, client)
}

fn app(redis: &Redis, node_id: &str, runs: &Runs) -> App {
    let mut app = App::new(config(redis).node_id(node_id).queues(QUEUES));
    app.state(runs.clone());
    app
}

async fn steps(api: &Api, jid: &str) -> Vec<StepState> {
    api.record(jid).timeline().await.unwrap().steps.iter().map(|step| step.state).collect()
}

#[tokio::test]
async fn it_reads_as_it_was_left() {
    use StepState::*;

    let (redis, client) = load().await;
    let api = client.api();
    let stats = api.stats().await.unwrap();
    assert_eq!([stats.scheduled, stats.retries, stats.resting, stats.dead], [5, 2, 4, 4]);

    let limited = api.partition("unserved", "ünï:a").status().await.unwrap();
    assert_eq!((limited.size, limited.own_limits), (3, vec![Limit::concurrency(1)]));
    let [ordered] = &api.partition("unserved", "acme").sequences(9).await.unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (&*ordered.name, ordered.behind, ordered.first_jid.as_deref()),
        ("a b", 2, Some("first"))
    );
    assert!(api.dead().find("held dead").await.unwrap().unwrap().holds_sequence());
    let mourned = api.dead().matching(Filter::new().class("Fulfil")).page(0, 1).await.unwrap();
    assert_eq!(mourned[0].error_causes(), ["refused"]);

    assert_eq!(client.track::<Flow>("done").result().await.unwrap(), "saved");
    let sleeps = api.record("sleeps").timeline().await.unwrap();
    let progress = sleeps.status.progress.map(|it| (it.done, it.total));
    assert_eq!((progress, sleeps.checkpoint.as_deref()), (Some((1, 2)), Some("7")));
    assert_eq!(steps(&api, "waits").await, [Done, TimedOut, Pending, Early]);
    assert_eq!(steps(&api, "misfit").await, [Done, Failed]);
    assert!(steps(&api, "races").await.contains(&Abandoned));
    assert_eq!(api.record("cancelled").status().await.unwrap().state, JobState::Cancelled);
    for taken in ["late", "early"] {
        assert!(api.record("waits").send(taken, 0).await.is_err(), "{taken}");
    }

    let [often] = &api.stored_schedules("", 9).await.unwrap()[..] else { panic!() };
    assert_eq!(
        (&*often.name, &*often.timezone, often.last_tick.is_some()),
        ("often", "Europe/Paris", true)
    );

    let prepared: String = redis.query(&["GET", "application:prepared"]);
    let prepared: Prepared = serde_json::from_str(&prepared).unwrap();
    assert!(client.enqueue_prepared([prepared]).await.unwrap()[0].is_conflict());

    // Each takes the place of a stored job, or removes one.
    client.enqueue(Reindex { label: "newer".into(), record: 1 }).await.unwrap();
    assert!(client.withdraw("meeting").await.unwrap());
    assert_eq!(api.stats().await.unwrap().scheduled, stats.scheduled - 1);
}

#[tokio::test]
async fn its_figures_are_read() {
    let (redis, client) = load().await;
    // They are found by the time, so one minute's are moved to the present.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let minutes: Vec<String> = redis.query(&["KEYS", "exq:xq:figures:minute:*"]);
    for (ago, key) in (1..).zip(minutes) {
        redis.run(&["RENAME", &key, &format!("exq:xq:figures:minute:{}", (now / 60 - ago) * 60)]);
    }
    let figures = client.api().class("Fulfil", HOUR).await.unwrap().unwrap().total;
    assert_eq!((figures.runs, figures.failures, figures.run_time.is_some()), (1, 1, true));
}

#[tokio::test]
async fn the_killed_node_works_it_to_the_end() {
    work_to_the_end("writer").await;
}

#[tokio::test]
async fn another_node_works_it_to_the_end() {
    work_to_the_end("survivor").await;
}

async fn work_to_the_end(node_id: &str) {
    let ((redis, client), runs) = (load().await, Runs::default());
    let api = client.api();
    api.record("misfit").send("count", 3).await.unwrap();
    // A deleted parent's last children are yet to be cancelled, and may run until they are.
    api.pause("doomed").await.unwrap();
    let doomed = api.queue("doomed").page(0, 9).await.unwrap();
    assert_eq!(doomed.len(), 3);
    let workers = app(&redis, node_id, &runs).start().await.unwrap();

    let ordered: [&[&str]; 5] = [
        &["high", "normal", "low"],
        &["first", "second", "third"],
        &["running", "behind the runner"],
        &["serial running", "serial deferred"],
        &["reindexing", "successor"],
    ];
    let mut expected = vec!["plain", "scheduled", "failed", "ended", "orphan running", "prepared"];
    expected.extend([
        "debounced",
        "replaceable",
        "mourned, of Fulfil",
        "doomed to fail, of Fulfil",
    ]);
    expected.extend(ordered.concat());
    runs.have(&expected).await;
    for labels in ordered {
        assert_eq!(runs.among(labels), labels);
    }

    api.record("waits").send("approval", 1).await.unwrap();
    for (jid, result) in [
        ("sleeps", "(saved Some(7))"),
        ("waits", "(saved [None, Some(1), Some(2)])"),
        ("misfit", "(saved Some(3))"),
        ("races", "(saved the winner)"),
        ("calls", "(saved saved(fresh ))"),
    ] {
        assert_eq!(client.track::<Flow>(jid).result().await.unwrap(), result);
    }

    let held = ["paused", "outbox relayed", "held dead", "behind the dead", "dead"];
    assert_eq!(runs.among(&held), [""; 0]);
    api.partition("unserved", "paused").resume().await.unwrap();
    api.resume("relayed").await.unwrap();
    api.dead().matching(Filter::new().class("Memo").cancelled(false)).run_all_now().await.unwrap();
    runs.have(&held).await;
    assert_eq!(runs.among(&held[2..4]), held[2..4]);
    expected.extend(held);

    for child in doomed.iter().map(|job| api.record(job.record_id().unwrap())) {
        let is_cancelled = async || child.status().await.unwrap().state == JobState::Cancelled;
        eventually_async("a child to be cancelled", is_cancelled).await;
    }
    api.resume("doomed").await.unwrap();

    runs.have(&["tick"]).await;
    assert!(api.remove_schedule("often").await.unwrap());
    eventually_async("every job to end", async || {
        let stats = api.stats().await.unwrap();
        [stats.enqueued, stats.busy, stats.scheduled, stats.retries, stats.resting] == [0; 5]
    })
    .await;
    workers.shutdown().await.unwrap();

    // Nothing ran twice, and nothing that was cancelled ran at all.
    let mut ran = runs.0.lock().unwrap().clone();
    ran.retain(|label| label != "tick");
    ran.sort();
    expected.sort_unstable();
    assert_eq!(ran, expected);
    assert_eq!(api.dead().matching(Filter::new().cancelled(true)).count().await.unwrap(), 3);
    assert_eq!(api.locks("", 9).await.unwrap(), []);
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn the_outbox_relays_each_row_once() {
    let ((redis, client), postgres) = (load().await, exq_harness::Postgres::start());
    let (pool, runs) = (sqlx::PgPool::connect(&postgres.url()).await.unwrap(), Runs::default());
    sqlx::raw_sql(include_str!("format_2.sql")).execute(&pool).await.unwrap();
    exq::outbox::migrate(&pool).await.unwrap();
    let mut app = app(&redis, "survivor", &runs);
    app.outbox(pool.clone());
    let _workers = app.start().await.unwrap();

    runs.have(&["outbox waiting", "outbox member", "outbox callback", "outbox by hand"]).await;
    eventually_async("the rows to go", async || {
        let rows = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM exq_outbox");
        rows.fetch_one(&pool).await.unwrap() == 0
    })
    .await;
    assert_eq!(client.api().queue("relayed").count().await.unwrap(), 1);
}
