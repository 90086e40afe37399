//! Writes a namespace and an outbox that hold every kind of key and row that format 2 adds.
//! `tests/tests/stored_format/README.md` says when to run it.

mod dump;
mod jobs;

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context as _, Result, bail};
use exq::api::Filter;
use exq::{Api, Client, Config, Enqueue, JobState, Limit, Priority, Schedule, UniqueUntil};
use exq_harness::{Postgres, Process, Redis, eventually, eventually_async};
use sqlx::{Executor as _, PgPool};

use crate::jobs::{CENTURY, Flow, Fulfil, HOUR, Memo, Reindex};

#[tokio::main]
async fn main() -> Result<()> {
    let stem = match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [redis, postgres] => return jobs::work(redis, postgres).await,
        [stem] => stem.clone(),
        _ => bail!("give the path of the files to write, without an extension"),
    };
    let (redis, postgres) = (Redis::start(), Postgres::start());
    let client = exq::init(Config::default().url(redis.url())).await?;
    let (api, pool) = (client.api(), PgPool::connect(&postgres.url()).await?);
    exq::outbox::migrate(&pool).await?;
    let program = env::current_exe()?;
    let boot = || Process::spawn(Command::new(&program).args([redis.url(), postgres.url()]));

    // Twice, so that the job is a suspect. The next boot can't return it.
    memo("orphan running").queue("orphaned").await?;
    for _ in 0..2 {
        let worker = boot();
        is_running(&api, &worker, 1).await;
    }
    redis.run(&["SET", "exq:queue:orphaned", "not a list"]);
    let worker = boot();

    partitions(&api).await?;
    flows(&api).await?;
    let batch = waiting(&client, &redis).await?;
    outbox(&pool, &redis).await?;
    overdraw(&redis).await?;
    is_running(&api, &worker, 5).await;
    has_key(&redis, "exq:xq:figures:minute:*");
    has_key(&redis, "exq:xq:promoter");
    worker.kill();
    // The claim says when it lapses, and must outlast the dump.
    redis.run(&["EXPIRE", "exq:xq:promoter", "600"]);
    redis.run(&["DEL", "exq:queue:orphaned"]);

    api.cancel("cancelled running").await?;
    api.cancel_batch(&batch).await?;
    leave_children(&api).await?;
    pause_from_the_dashboard(&api).await?;
    let mut transaction = pool.begin().await?;
    memo("outbox waiting").partition("acme").delay(HOUR).in_transaction(&mut transaction).await?;
    exq::batch([memo("outbox member")])
        .on_success(memo("outbox callback"))
        .in_transaction(&mut transaction)
        .await?;
    let by_hand = r#"{"class":"Memo","args":["outbox by hand"],"partition":7}"#;
    let insert = sqlx::query("INSERT INTO exq_outbox (namespace, job) VALUES ('exq', $1)");
    insert.bind(by_hand).execute(&mut *transaction).await?;
    transaction.commit().await?;

    fs::write(format!("{stem}.redis"), dump::redis(&redis)?)?;
    Ok(fs::write(format!("{stem}.sql"), dump::outbox(&pool).await?)?)
}

fn memo(label: &str) -> Enqueue {
    Memo::enqueue(label.into()).jid(label)
}

async fn is_running(api: &Api, worker: &Process, jobs: u64) {
    eventually_async("the worker to list its jobs", async || {
        let processes = api.processes().await.unwrap_or_default();
        processes.iter().any(|process| (process.pid, process.busy) == (Some(worker.id()), jobs))
    })
    .await;
}

fn has_key(redis: &Redis, pattern: &str) {
    eventually(pattern, || !redis.query::<Vec<String>>(&["KEYS", pattern]).is_empty());
}

async fn partitions(api: &Api) -> Result<()> {
    let unserved = |label: &str, partition| memo(label).queue("unserved").partition(partition);
    api.partition("unserved", "paused").pause().await?;
    api.partition("unserved", "ünï:a").set_limits([Limit::concurrency(1)]).await?;
    exq::enqueue_all([
        unserved("low", "ünï:a").priority(Priority::Low),
        unserved("normal", "ünï:a"),
        unserved("high", "ünï:a").priority(Priority::High),
        unserved("first", "acme").ordered_by("a b"),
        unserved("second", "acme").ordered_by("a b"),
        unserved("third", "acme").ordered_by("a b"),
        unserved("paused", "paused"),
        memo("plain").queue("unserved"),
        memo("scheduled").partition("acme").delay(HOUR),
        memo("failed").partition("acme"),
        memo("dead").partition("acme"),
        memo("running").partition("acme").ordered_by(1),
        memo("behind the runner").partition("acme").ordered_by(1),
        memo("held dead").ordered_by(2).hold_when_dead(true),
        memo("behind the dead").ordered_by(2),
        memo("throttles").partition("throttled"),
        memo("cancelled running"),
    ])
    .await?;

    // A step that has passed on 1 MiB leaves the next sequence to a worker.
    let big = |key| unserved("big", "big").ordered_by(key).field("padding", "x".repeat(1 << 20));
    let heads = [1, 2, 3].map(|key| unserved("head", "big").ordered_by(key));
    let behind = [big(1), unserved("ended", "big").ordered_by(2), big(3)];
    exq::enqueue_all(heads.into_iter().chain(behind)).await?;
    let jobs = || api.partition("unserved", "big").jobs();
    jobs().matching(Filter::new().jid("head")).clear().await?;
    jobs().matching(Filter::new().jid("big")).clear().await?;
    Ok(())
}

async fn flows(api: &Api) -> Result<()> {
    let labels = ["done", "sleeps", "waits", "cancelled", "misfit", "races", "calls", "deleted"];
    exq::enqueue_all(labels.map(|label| Flow::enqueue(label.into()).jid(label))).await?;
    api.record("waits").send("early", 2).await?;
    api.record("misfit").send("count", "three").await?;
    for (label, steps) in labels.into_iter().zip([0, 2, 4, 3, 2, 4, 2, 2]) {
        let state = match label {
            "done" => JobState::Succeeded,
            "misfit" => JobState::Waiting,
            _ => JobState::Resting,
        };
        eventually_async(label, async || {
            let timeline = api.record(label).timeline().await;
            timeline.is_ok_and(|it| (it.status.state, it.steps.len()) == (state, steps))
        })
        .await;
    }
    Ok(api.record("cancelled").cancel().await.map(drop)?)
}

/// Gives the id of a batch that has a running member.
async fn waiting(client: &Client, redis: &Redis) -> Result<String> {
    let serial = |label| {
        memo(label).unique_for(CENTURY).unique_token("serial").unique_until(UniqueUntil::Serial)
    };
    exq::enqueue_all([
        Reindex::enqueue("debounced".into(), 1),
        Reindex::enqueue("reindexing".into(), 2).delay(Duration::ZERO),
        Memo::enqueue("replaceable".into())
            .delay(HOUR)
            .unique_for(HOUR)
            .unique_token("meeting")
            .replace(),
        serial("serial running"),
        Fulfil::enqueue("mourned".into()),
        Fulfil::enqueue("doomed to fail".into()).queue("unserved"),
    ])
    .await?;
    has_key(redis, "exq:xq:started:serial");
    serial("serial deferred").await?;
    let api = client.api();
    eventually_async("the reindexing", async || {
        let processes = api.processes().await.ok()?;
        let runs = api.running(processes.first()?).await.ok()?;
        runs.iter().find(|run| run.job.is::<Reindex>()).map(drop)
    })
    .await;
    // A job counts as started once its record is open.
    eventually_async("the successor", async || {
        _ = Reindex::enqueue("successor".into(), 2).await;
        let scheduled = api.scheduled().page(0, 9).await.unwrap_or_default();
        scheduled.iter().any(exq::api::StoredJob::is_successor)
    })
    .await;

    let schedule = Schedule::new("* * * * * *", Memo { label: "tick".into() });
    api.put_schedule(schedule.name("often").timezone("Europe/Paris").queue("unserved")).await?;
    has_key(redis, "exq:xq:cron:fired");

    // The application keeps this wherever it likes.
    let prepared = memo("prepared").queue("unserved").prepare().await?;
    client.enqueue_prepared([&prepared]).await?;
    redis.run(&["SET", "application:prepared", &serde_json::to_string(&prepared)?]);
    Ok(exq::batch([memo("member running")]).await?.id().to_owned())
}

/// Leaves a row whose job is in Redis already.
async fn outbox(pool: &PgPool, redis: &Redis) -> Result<()> {
    const REFUSE_DELETION: &str = "
        CREATE FUNCTION refuse() RETURNS trigger AS 'BEGIN RAISE ''refused''; END' LANGUAGE plpgsql;
        CREATE TRIGGER refuse BEFORE DELETE ON exq_outbox FOR EACH ROW EXECUTE FUNCTION refuse()";
    pool.execute(REFUSE_DELETION).await?;
    memo("outbox relayed").queue("relayed").in_transaction(&mut *pool.acquire().await?).await?;
    has_key(redis, "exq:queue:relayed");
    Ok(())
}

async fn overdraw(redis: &Redis) -> Result<()> {
    memo("overdraws").delay(Duration::from_secs(1)).await?;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    has_key(redis, "exq:xq:overdraft");
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    // As a peer would take the job, which repays nothing.
    redis.run(&["DEL", "exq:queue:padding"]);
    Ok(())
}

/// Deletes a parent, and then those of its children that the same step has cancelled.
async fn leave_children(api: &Api) -> Result<()> {
    api.resting().matching(Filter::new().jid("deleted")).clear().await?;
    let doomed = api.queue("doomed");
    for child in doomed.page(0, usize::MAX).await? {
        let record = api.record(child.record_id().context("a child has no record")?);
        if record.status().await?.state == JobState::Cancelled {
            doomed.remove(&child).await?;
        }
    }
    Ok(())
}

async fn pause_from_the_dashboard(api: &Api) -> Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/queues", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, exq::web::Dashboard::new(api.clone()).router()).into_future(),
    );
    let post = minreq::post(url)
        .with_follow_redirects(false)
        .with_header("Content-Type", "application/x-www-form-urlencoded");
    tokio::task::spawn_blocking(|| post.with_body("pause=relayed").send()).await??;
    Ok(())
}
