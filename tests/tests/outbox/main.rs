//! Jobs that are enqueued with a transaction, on a real PostgreSQL.

mod faults;
mod prepared;
mod rows;
mod writing;

use std::time::Duration;

use exq::{App, Client, Config, JobContext, Mode, Supervisor};
use exq_harness::{Postgres, Redis, eventually_async};
use sqlx::PgPool;

const HOUR: Duration = Duration::from_hours(1);

#[exq::job(queue = "mail", max_retries = 2)]
async fn send_receipt(order: i64) {
    _ = order;
}

#[exq::job(debounce = "1h", debounce_max = "1d", unique_by = [record], keep_result = "1h", on_dead = Mourn)]
async fn reindex(record: u64, version: u64) -> u64 {
    record + version
}

#[exq::job]
async fn mourn(record: u64, version: u64, #[context] job: JobContext) {
    _ = (record, version, job);
}

struct Shop {
    pool: PgPool,
    client: Client,
    redis: Redis,
    postgres: Postgres,
}

fn config(url: String) -> Config {
    exq_tests::config(url).mode(Mode::ApiEnqueuer).lazy_connect(true)
}

async fn migrated(postgres: &Postgres) -> PgPool {
    let pool = PgPool::connect(&postgres.url()).await.unwrap();
    exq::outbox::migrate(&pool).await.unwrap();
    pool
}

impl Shop {
    async fn open() -> Self {
        Self::on(Redis::builder().aof().start()).await
    }

    async fn on(redis: Redis) -> Self {
        let (postgres, client) =
            (Postgres::start(), Client::connect(config(redis.url())).await.unwrap());
        Self { pool: migrated(&postgres).await, client, redis, postgres }
    }

    async fn relay(&self) -> Supervisor {
        self.relay_with(config(self.redis.url())).await
    }

    async fn relay_with(&self, config: Config) -> Supervisor {
        let mut app = App::new(config);
        app.outbox(self.pool.clone());
        app.start().await.unwrap()
    }

    fn receipt(&self, order: i64) -> exq::Enqueue {
        self.client.enqueue(SendReceipt { order })
    }

    async fn commit(&self, orders: impl IntoIterator<Item = i64>) {
        let mut tx = self.pool.begin().await.unwrap();
        exq::enqueue_all(orders.into_iter().map(|it| self.receipt(it)))
            .in_transaction(&mut tx)
            .await
            .unwrap();
        tx.commit().await.unwrap();
    }

    async fn insert(&self, row: &str) {
        let insert = sqlx::query("INSERT INTO exq_outbox (namespace, job) VALUES ('exq', $1)");
        insert.bind(row).execute(&self.pool).await.unwrap();
    }

    async fn rows(&self) -> i64 {
        sqlx::query_scalar("SELECT count(*) FROM exq_outbox").fetch_one(&self.pool).await.unwrap()
    }

    async fn is_relayed(&self) {
        eventually_async("the outbox to empty", async || self.rows().await == 0).await;
    }

    /// The orders whose receipts are in Redis, in the queue's order.
    async fn receipts(&self) -> Vec<i64> {
        let jobs = self.client.api().queue("mail").page(0, usize::MAX).await.unwrap();
        jobs.iter().map(|job| job.decode::<SendReceipt>().unwrap().order).collect()
    }
}
