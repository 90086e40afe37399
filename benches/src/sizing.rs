//! Measures what jobs take of Redis's memory, with exq in this process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use exq::{App, Client, Config, Enqueue, JobContext, JobResult};
use exq_harness::{DEADLINE, Redis};

use crate::report::{Figures, Metric};

const DAY: Duration = Duration::from_hours(24);
const STEPS: u32 = 10;

/// Only this queue has a worker.
const SERVED: &str = "sizing";

#[exq::job(queue = SERVED)]
async fn sleeper(id: u64, steps: u32, #[context] job: JobContext) -> JobResult {
    for step in 0..steps {
        job.step(&format!("step {step}"), async { Ok(id) }).await?;
    }
    Ok(job.sleep("a day", DAY).await?)
}

#[exq::job(queue = SERVED, keep_result = "1d")]
async fn echo(id: u64) -> u64 {
    id
}

fn plain(client: &Client, id: u64) -> Enqueue {
    client.enqueue_raw("Idle", (id, ""))
}

/// What Redis's memory grows by for each of `count` jobs, once the served ones have run.
#[tokio::main]
async fn bytes_each(count: u64, job: impl Fn(&Client, u64) -> Enqueue) -> Result<f64> {
    let redis = Redis::start();
    let used = || -> Result<f64> {
        // The scripts and the clients' buffers are not the jobs'.
        redis.run(&["SCRIPT", "FLUSH", "SYNC"]);
        let field = |name| anyhow::Ok(redis.info(name).context(name)?.parse::<f64>()?);
        Ok(field("used_memory")? - field("mem_clients_normal")?)
    };
    let (before, app) = (used()?, App::new(Config::default().url(redis.url()).queues([SERVED])));
    let (client, workers, began) = (app.client(), app.start().await?, Instant::now());
    for ids in Vec::from_iter(0..count).chunks(1000) {
        exq::enqueue_all(ids.iter().map(|id| job(&client, *id))).await?;
    }
    while client.api().queue(SERVED).count().await? > 0 {
        ensure!(began.elapsed() < DEADLINE, "the worker is stuck");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    workers.shutdown().await?;
    Ok((used()? - before) / count as f64)
}

fn figure(bytes: f64) -> Figures {
    Figures::from([(Metric::Bytes, bytes)])
}

pub fn waiting(count: u64, _scale: f64) -> Result<Figures> {
    bytes_each(count, plain).map(figure)
}

pub fn scheduled(count: u64, _scale: f64) -> Result<Figures> {
    bytes_each(count, |client, id| plain(client, id).delay(DAY)).map(figure)
}

pub fn lock(count: u64, _scale: f64) -> Result<Figures> {
    let unique = bytes_each(count, |client, id| plain(client, id).unique_for(DAY))?;
    Ok(figure(unique - bytes_each(count, plain)?))
}

pub fn partition(count: u64, _scale: f64) -> Result<Figures> {
    let among = |names| bytes_each(count, |client, id| plain(client, id).partition(id % names));
    Ok(figure(among(count)? - among(1)?))
}

fn sleepers(count: u64, steps: u32) -> Result<f64> {
    bytes_each(count, |client, id| client.enqueue(Sleeper { id, steps }))
}

pub fn resting(count: u64, _scale: f64) -> Result<Figures> {
    sleepers(count, 0).map(figure)
}

pub fn step(count: u64, _scale: f64) -> Result<Figures> {
    Ok(figure((sleepers(count, STEPS)? - sleepers(count, 0)?) / f64::from(STEPS)))
}

pub fn result(count: u64, _scale: f64) -> Result<Figures> {
    bytes_each(count, |client, id| client.enqueue(Echo { id })).map(figure)
}
