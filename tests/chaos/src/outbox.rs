//! A producer that commits and rolls back, and its relays, while those and PostgreSQL are killed.
//!
//! No worker serves the jobs' queue, so at the end it shows how often each was enqueued, and in which order.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::Result;
use exq::{App, Client, Config, Mode};
use exq_harness::{DEADLINE, Postgres, Process, Proxy, Redis};
use fastrand::Rng;
use sqlx::postgres::PgPoolOptions;
use sqlx::{Connection as _, PgConnection};

use crate::worker::REDIS_TIMEOUT;

/// The first argument of a relay.
pub const ROLE: &str = "relay";
const QUEUE: &str = "outbox";

/// A writer, and the number of one of its jobs.
pub type Order = (i64, i64);

#[derive(Debug, Default)]
pub struct Record {
    /// Each was written in the transaction of its job.
    pub committed: Vec<Order>,
    /// In the queue's order.
    pub enqueued: Vec<Order>,
    pub rolled_back: usize,
    pub relay_faults: usize,
    pub postgres_kills: usize,
}

fn config(redis: &str) -> Config {
    Config::default()
        .url(redis)
        .mode(Mode::Enqueuer)
        .lazy_connect(true)
        .redis_timeout(REDIS_TIMEOUT)
}

#[tokio::main(flavor = "current_thread")]
pub async fn relay(redis: &str, postgres: &str) -> Result<()> {
    let mut app = App::new(config(redis));
    app.outbox(PgPoolOptions::new().acquire_timeout(REDIS_TIMEOUT).connect_lazy(postgres)?);
    Ok(app.start().await?.run_until(std::future::pending::<()>()).await?)
}

/// Writes and harms until `is_over`.
pub fn run(redis: &Redis, seed: u64, is_over: impl Fn() -> bool + Sync) -> Result<Session> {
    let (postgres, proxy) = (Postgres::start(), Proxy::start(redis));
    prepare(&postgres.url())?;
    let (mut record, mut rng) = (Record::default(), Rng::with_seed(seed));
    let start = || {
        let mut command = Command::new(env::current_exe().expect("can't find this program"));
        Process::spawn(command.env_clear().args([ROLE, &proxy.url(), &postgres.url()]))
    };
    let mut relays = [start(), start()];
    thread::scope(|scope| {
        let writers = scope.spawn(|| write(&postgres.url(), seed, &is_over));
        for fault in (0..4).cycle().take_while(|_| !is_over()) {
            thread::sleep(Duration::from_millis(rng.u64(500..2500)));
            match fault {
                0 => (0..3).for_each(|_| proxy.drop_reply_to(r#""queue":"outbox""#)),
                1 => {
                    postgres.kill();
                    postgres.restart();
                }
                2 => relays = [start(), start()],
                _ => {
                    // Past its lease, if it is the active one.
                    let relay = &relays[rng.usize(..2)];
                    relay.freeze();
                    thread::sleep(Duration::from_secs(7));
                    relay.thaw();
                }
            }
            *(if fault == 1 { &mut record.postgres_kills } else { &mut record.relay_faults }) += 1;
        }
        record.rolled_back = writers.join().expect("a writer has panicked")?;
        Ok::<_, anyhow::Error>(())
    })?;
    Ok(Session { record, _relays: relays, _proxy: proxy, postgres })
}

/// What is left running when the writers have stopped.
pub struct Session {
    record: Record,
    _relays: [Process; 2],
    _proxy: Proxy,
    postgres: Postgres,
}

impl Session {
    /// Lets the relays finish, and takes their jobs out of Redis, which must be well by now.
    #[tokio::main(flavor = "current_thread")]
    pub async fn conclude(mut self, redis: &Redis) -> Result<Record> {
        let (mut database, began) =
            (PgConnection::connect(&self.postgres.url()).await?, Instant::now());
        let key = format!("exq:queue:{QUEUE}");
        let notes: Vec<String> = redis.query(&["KEYS", "exq:xq:outbox:*"]);
        let is_noted = || notes.iter().any(|key| redis.query::<i64>(&["TTL", key]) == -1);
        let left = "SELECT EXISTS (SELECT FROM exq_outbox)";
        while (sqlx::query_scalar(left).fetch_one(&mut database).await? || is_noted())
            && began.elapsed() < DEADLINE
        {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        let orders = sqlx::query_as("SELECT writer, number FROM orders");
        self.record.committed = orders.fetch_all(&mut database).await?;
        for job in redis.query::<Vec<String>>(&["LRANGE", &key, "0", "-1"]).iter().rev() {
            let job: serde_json::Value = serde_json::from_str(job)?;
            self.record.enqueued.push(serde_json::from_value(job["args"].clone())?);
        }
        redis.run(&["DEL", &key]);
        Ok(self.record)
    }
}

#[tokio::main(flavor = "current_thread")]
async fn prepare(url: &str) -> Result<()> {
    let pool = sqlx::PgPool::connect(url).await?;
    sqlx::query("CREATE TABLE orders (writer bigint, number bigint)").execute(&pool).await?;
    Ok(exq::outbox::migrate(&pool).await?)
}

/// Answers how many transactions were rolled back.
#[tokio::main(flavor = "current_thread")]
async fn write(url: &str, seed: u64, is_over: &(impl Fn() -> bool + Sync)) -> Result<usize> {
    // A row needs no Redis.
    let client = Client::connect(config("memory://")).await?;
    let writer = async |writer: i64| {
        let (mut rng, mut number, mut rolled_back) = (Rng::with_seed(seed ^ writer as u64), 0, 0);
        while !is_over() {
            tokio::time::sleep(Duration::from_millis(50)).await;
            let Ok(mut database) = PgConnection::connect(url).await else { continue };
            while !is_over() {
                let orders: Vec<_> =
                    (number..number + rng.i64(1..=3)).map(|it| (writer, it)).collect();
                number += orders.len() as i64;
                // Some commit long after later ones.
                let pause =
                    Duration::from_millis(if rng.u8(..50) == 0 { 500 } else { rng.u64(..40) });
                let commits = rng.u8(..5) > 0;
                if transact(&client, &mut database, &orders, pause, commits).await.is_err() {
                    break;
                }
                rolled_back += usize::from(!commits);
            }
        }
        rolled_back
    };
    let (a, b, c, d) = tokio::join!(writer(0), writer(1), writer(2), writer(3));
    Ok(a + b + c + d)
}

async fn transact(
    client: &Client,
    database: &mut PgConnection,
    orders: &[Order],
    pause: Duration,
    commits: bool,
) -> Result<()> {
    let mut transaction = database.begin().await?;
    for (writer, number) in orders {
        let insert = sqlx::query("INSERT INTO orders VALUES ($1, $2)").bind(writer).bind(number);
        insert.execute(&mut *transaction).await?;
    }
    let jobs = orders.iter().map(|order| client.enqueue_raw("Ship", order).queue(QUEUE));
    exq::enqueue_all(jobs).in_transaction(&mut transaction).await?;
    tokio::time::sleep(pause).await;
    Ok(if commits { transaction.commit().await } else { transaction.rollback().await }?)
}
