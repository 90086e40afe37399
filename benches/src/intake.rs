//! Measures the outbox, `replace` and stored schedules, with exq in this process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use exq::{App, Client, Config, Mode, Schedule};
use exq_harness::{DEADLINE, Postgres, Redis};
use sqlx::PgPool;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::report::{Figures, Metric};

const HOUR: Duration = Duration::from_hours(1);
const REPLACEMENTS: f64 = 3000.0;
const IDLE_WINDOW: Duration = Duration::from_secs(10);

const QUEUE: &str = "intake";

#[exq::job]
async fn receipt(id: u64, text: String, #[context] job: exq::JobContext) {
    _ = (id, text);
    job.get::<Starts>().into_iter().for_each(|starts| _ = starts.0.send(Instant::now()));
}

/// Hears when each job starts.
#[derive(Clone)]
struct Starts(mpsc::UnboundedSender<Instant>);

impl exq::Middleware for Starts {
    async fn before_work(&self, pipeline: &mut exq::Pipeline) -> exq::JobResult {
        pipeline.insert(self.clone());
        Ok(())
    }
}

fn job(client: &Client, id: u64) -> exq::Enqueue {
    client.enqueue(Receipt { id, text: String::new() }).queue(QUEUE)
}

fn config(redis: &Redis) -> Config {
    Config::default().url(redis.url()).queues([QUEUE])
}

fn info(redis: &Redis, field: &str) -> Result<f64> {
    Ok(redis.info(field).with_context(|| format!("INFO has no {field}"))?.parse()?)
}

fn cpu(redis: &Redis) -> Result<f64> {
    Ok(info(redis, "used_cpu_sys")? + info(redis, "used_cpu_user")?)
}

async fn migrated(postgres: &Postgres) -> Result<PgPool> {
    let pool = PgPool::connect(&postgres.url()).await?;
    exq::outbox::migrate(&pool).await?;
    Ok(pool)
}

#[tokio::main]
pub async fn relay(jobs: u64, _scale: f64) -> Result<Figures> {
    let (redis, postgres) = (Redis::start(), Postgres::start());
    let (pool, mut app) =
        (migrated(&postgres).await?, App::new(config(&redis).mode(Mode::ApiEnqueuer)));
    let (client, mut transaction) = (app.client(), pool.begin().await?);
    for ids in Vec::from_iter(0..jobs).chunks(10_000) {
        exq::enqueue_all(ids.iter().map(|id| job(&client, *id)))
            .in_transaction(&mut transaction)
            .await?;
    }
    transaction.commit().await?;

    app.outbox(pool);
    let (before, began, queue) = (cpu(&redis)?, Instant::now(), client.api().queue(QUEUE));
    let relay = app.start().await?;
    while queue.count().await? < jobs {
        ensure!(began.elapsed() < DEADLINE, "the relay is stuck");
        sleep(Duration::from_millis(10)).await;
    }
    let (seconds, used) = (began.elapsed().as_secs_f64(), cpu(&redis)? - before);
    relay.shutdown().await?;
    ensure!(queue.count().await? == jobs, "a job was relayed twice");
    let jobs = jobs as f64;
    Ok(Figures::from([
        (Metric::Jobs, jobs),
        (Metric::Rate, jobs / seconds),
        (Metric::RedisCpu, used * 1e6 / jobs),
    ]))
}

#[tokio::main]
pub async fn relay_latency(jobs: u64, _scale: f64) -> Result<Figures> {
    let (redis, postgres) = (Redis::start(), Postgres::start());
    let (pool, mut app) = (migrated(&postgres).await?, App::new(config(&redis)));
    let (sender, mut starts) = mpsc::unbounded_channel();
    app.middleware(Starts(sender)).outbox(pool.clone());
    let (workers, mut waits) = (app.start().await?, Vec::new());
    for id in 0..jobs {
        // The commits fall evenly between the relay's polls.
        sleep(Duration::from_millis(id * 37 % 50)).await;
        let mut transaction = pool.begin().await?;
        job(&workers.client(), id).in_transaction(&mut transaction).await?;
        let committed = Instant::now();
        transaction.commit().await?;
        waits.push(
            timeout(DEADLINE, starts.recv()).await?.context("the workers have stopped")?
                - committed,
        );
    }
    workers.shutdown().await?;
    waits.sort_unstable();
    let percentile =
        |rank: usize| waits[(waits.len() * rank).div_ceil(100) - 1].as_secs_f64() * 1e3;
    Ok(Figures::from([(Metric::Median, percentile(50)), (Metric::Tail, percentile(99))]))
}

#[tokio::main(flavor = "current_thread")]
pub async fn replace(scheduled: u64, scale: f64) -> Result<Figures> {
    let redis = Redis::start();
    let client = Client::connect(config(&redis)).await?;
    let reminder = |id: u64| {
        let delay = HOUR + Duration::from_secs(id * 7919 % 86_400);
        job(&client, id).delay(delay).unique_for(HOUR).unique_token(id.to_string()).replace()
    };
    for ids in Vec::from_iter(0..scheduled).chunks(1000) {
        exq::enqueue_all(ids.iter().map(|id| reminder(*id))).await?;
    }

    let (count, before, began) = ((REPLACEMENTS * scale).ceil(), cpu(&redis)?, Instant::now());
    for id in scheduled..scheduled + count as u64 {
        reminder(id).await?;
        reminder(id).await?;
        ensure!(client.withdraw(&id.to_string()).await?, "a reminder is missing");
    }
    let (seconds, used) = (began.elapsed().as_secs_f64(), cpu(&redis)? - before);
    ensure!(client.api().scheduled().count().await? == scheduled, "a reminder is left");
    Ok(Figures::from([(Metric::Rate, count / seconds), (Metric::RedisCpu, used * 1e6 / count)]))
}

#[tokio::main]
pub async fn schedules(count: u64, scale: f64) -> Result<Figures> {
    const CALLERS: u64 = 50;

    let redis = Redis::start();
    let app = App::new(config(&redis));
    let put = |first| {
        let api = app.api();
        async move {
            for id in (first..count).step_by(CALLERS as usize) {
                let schedule = Schedule::new("@yearly", Receipt { id, text: String::new() });
                api.put_schedule(schedule.name(id.to_string())).await?;
            }
            exq::Result::Ok(())
        }
    };
    (0..CALLERS)
        .map(put)
        .collect::<JoinSet<_>>()
        .join_all()
        .await
        .into_iter()
        .collect::<exq::Result<()>>()?;

    let (workers, window) = (app.start().await?, IDLE_WINDOW.mul_f64(scale));
    sleep(window / 10).await;
    let before = info(&redis, "total_commands_processed")?;
    sleep(window).await;
    let commands = info(&redis, "total_commands_processed")? - before;
    workers.shutdown().await?;
    Ok(Figures::from([(Metric::Commands, commands / window.as_secs_f64())]))
}
