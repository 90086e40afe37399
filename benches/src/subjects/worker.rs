//! exq, as an application runs it.

use std::time::Duration;

use anyhow::{Result, ensure};
use exq::{App, Client, Config, Enqueue, Mode};
use exq_bench_subject::{Body, Job, ORDER, Producer, Role, await_start, perform, produce};

use super::{CLASS, SCHEDULE_DELAY};

// The name brings a payload to about 170 bytes.
#[exq::job(name = "BenchmarkIdling", backoff = after_the_benchmark)]
async fn idle(id: u64, text: String) -> Result<()> {
    drop(text);
    perform(id).await;
    ensure!(ORDER.body != Body::Fail, "{CLASS} was told to fail");
    Ok(())
}

fn after_the_benchmark(_attempt: u32) -> Duration {
    Duration::from_secs(3600)
}

#[exq::main(config = config, cli = false)]
pub async fn main(app: &mut App) -> Result<()> {
    #[cfg(feature = "current")]
    if let Some(starts) = ORDER.tenant_rate {
        app.limit("default", exq::Limit::rate(starts, Duration::from_secs(1)).per_partition());
    }
    match ORDER.role {
        Role::Produce(load) => produce(Exq(app.client()), load).await,
        Role::Work => await_start(),
    }
}

async fn config() -> Config {
    let config = Config::default().url(&ORDER.url).queues(ORDER.queues());
    match (ORDER.role, ORDER.concurrency) {
        (Role::Produce(_), _) => config.mode(Mode::Enqueuer),
        (Role::Work, Some(concurrency)) => config.concurrency(concurrency),
        (Role::Work, None) => config,
    }
}

#[derive(Clone)]
struct Exq(Client);

impl Exq {
    fn request(&self, Job { id, text }: Job) -> Enqueue {
        #[cfg(feature = "current")]
        if ORDER.body.has_record() {
            return super::steps::request(&self.0, id);
        }
        let request = self.0.enqueue(Idle { id, text });
        let request = match id % (ORDER.extra_queues + 1) {
            0 => request,
            number => request.queue(format!("queue{number}")),
        };
        #[cfg(feature = "current")]
        let request = match ORDER.tenants {
            exq_bench_subject::Tenants::None => request,
            exq_bench_subject::Tenants::Partitions(count) => request.partition(id % count),
            exq_bench_subject::Tenants::Sequences(count) => request.ordered_by(id % count),
            exq_bench_subject::Tenants::Noisy => request.partition("noisy"),
        };
        if ORDER.scheduled { request.delay(SCHEDULE_DELAY) } else { request }
    }
}

impl Producer for Exq {
    async fn push(&mut self, job: Job) -> Result<()> {
        #[cfg(feature = "current")]
        if ORDER.body == Body::Answer {
            return super::steps::ask(&self.0, job.id).await;
        }
        self.request(job).await?;
        Ok(())
    }

    async fn push_all(&mut self, jobs: Vec<Job>) -> Result<()> {
        let requests: Vec<_> = jobs.into_iter().map(|job| self.request(job)).collect();
        exq::enqueue_all(requests).await?;
        Ok(())
    }
}
