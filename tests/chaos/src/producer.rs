//! Enqueues the workload no faster than the workers can follow, and records every answer.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use exq::{Client, Config, Error};
use exq_harness::{DEADLINE, Proxy, Redis};
use fastrand::Rng;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::batches::{self, Callback};
use crate::journal::Time;
use crate::remains;
use crate::worker::REDIS_TIMEOUT;
use crate::workload::Spec;

/// Concurrent callers of each client, so that calls share round trips.
const CALLERS: usize = 6;
const LARGEST_CALL: u64 = 100;
/// The callers wait while more jobs than this are unfinished. Otherwise a long run would have all its faults
/// at the start, and a Redis that is slow to restart.
const MOST_UNFINISHED: usize = 20_000;
const BACKLOG_POLL: Duration = Duration::from_millis(200);

/// One job that was offered to exq, and the answer.
#[derive(Clone, Debug)]
pub struct Offer {
    pub spec: Spec,
    pub sent: Time,
    pub answered: Time,
    pub answer: Answer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Accepted,
    /// With the id of the lock's holder.
    Conflict(u64),
    Unconfirmed,
    Refused,
    /// It is for its batch to enqueue.
    Callback(Callback),
}

#[derive(Clone)]
pub struct Producers {
    seed: u64,
    /// How many jobs must be accepted.
    jobs: u64,
    span: Duration,
    offered: Arc<AtomicU64>,
    accepted: Arc<AtomicU64>,
    is_ahead: Arc<AtomicBool>,
}

impl Producers {
    pub fn new(seed: u64, jobs: u64, span: Duration) -> Self {
        Self {
            seed,
            jobs,
            span,
            offered: Arc::default(),
            accepted: Arc::default(),
            is_ahead: Arc::default(),
        }
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        (self.accepted.load(Relaxed) as f64 / self.jobs as f64).min(1.0)
    }

    /// Holds the callers back while the workers are behind. It returns when all jobs are accepted.
    pub fn watch_backlog(&self, redis: &Redis) {
        while self.progress() < 1.0 {
            if let Some(unfinished) = remains::unfinished(redis, &[]) {
                self.is_ahead.store(unfinished > MOST_UNFINISHED, Relaxed);
            }
            thread::sleep(BACKLOG_POLL);
        }
        self.is_ahead.store(false, Relaxed);
    }

    /// Runs a client behind each proxy. The offers are returned in the order of their ids.
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(&self, proxies: &[Proxy]) -> Result<Vec<Offer>> {
        let offers = self.call_through(proxies).await;
        // Even after an error, so that nobody waits for more progress.
        self.accepted.store(self.jobs, Relaxed);
        offers
    }

    async fn call_through(&self, proxies: &[Proxy]) -> Result<Vec<Offer>> {
        let mut clients = Vec::new();
        for proxy in proxies {
            clients.push(connect(proxy).await?);
        }
        let (start, mut rng) = (Instant::now(), Rng::with_seed(self.seed));
        let callers = clients.iter().flat_map(|client| std::iter::repeat_n(client, CALLERS));
        let callers: JoinSet<_> =
            callers.map(|client| self.clone().call(client.clone(), start, rng.fork())).collect();
        let mut offers = Vec::new();
        for part in callers.join_all().await {
            offers.extend(part?);
        }
        offers.sort_unstable_by_key(|offer| offer.spec.id);
        Ok(offers)
    }

    async fn call(self, client: Client, start: Instant, mut rng: Rng) -> Result<Vec<Offer>> {
        let (mut offers, mut last_stored) = (Vec::new(), start);
        while self.progress() < 1.0 {
            let batch = batches::size(&mut rng);
            let count =
                batch.unwrap_or_else(|| if rng.bool() { 1 } else { rng.u64(2..=LARGEST_CALL) });
            let first = self.offered.fetch_add(count, Relaxed);
            sleep_until(start + self.span.mul_f64(first as f64 / self.jobs as f64)).await;
            let held_since = Instant::now();
            while self.is_ahead.load(Relaxed) {
                ensure!(held_since.elapsed() < 10 * DEADLINE, "the workers don't catch up");
                sleep(BACKLOG_POLL).await;
                last_stored = Instant::now();
            }

            if batch.is_some() {
                let batch =
                    batches::offer(&client, self.seed, first..first + count, &mut rng).await?;
                let accepted = batch.iter().filter(|offer| offer.answer == Answer::Accepted);
                self.accepted.fetch_add(accepted.count() as u64, Relaxed);
                offers.extend(batch);
                continue;
            }
            let specs: Vec<_> =
                (first..first + count).map(|id| Spec::generate(self.seed, id)).collect();
            let sent = Time::now();
            let result = match &specs[..] {
                [spec] => spec.enqueue(&client).await.map(|enqueued| vec![enqueued]),
                _ => exq::enqueue_all(specs.iter().map(|spec| spec.enqueue(&client))).await,
            };
            let answered = Time::now();
            match &result {
                Ok(_) => last_stored = Instant::now(),
                Err(error) => ensure!(last_stored.elapsed() < DEADLINE, "can't enqueue: {error}"),
            }

            for (index, spec) in specs.into_iter().enumerate() {
                let answer = match result.as_ref().map(|all| &all[index]) {
                    Ok(holder) if holder.is_conflict() => Answer::Conflict(holder.jid().parse()?),
                    Ok(_) => Answer::Accepted,
                    Err(Error::Unconfirmed { .. }) => Answer::Unconfirmed,
                    Err(Error::Unavailable { .. }) => Answer::Refused,
                    Err(error) => bail!("no fault explains this error: {error}"),
                };
                self.accepted.fetch_add((answer == Answer::Accepted).into(), Relaxed);
                offers.push(Offer { spec, sent, answered, answer });
            }
        }
        Ok(offers)
    }
}

async fn connect(proxy: &Proxy) -> Result<Client> {
    let deadline = Instant::now() + DEADLINE;
    loop {
        let config = Config::default().url(proxy.url()).redis_timeout(REDIS_TIMEOUT);
        match Client::connect(config).await {
            Err(error) if error.is_transient() && Instant::now() < deadline => {}
            result => return Ok(result?),
        }
    }
}
