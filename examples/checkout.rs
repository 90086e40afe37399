//! A checkout on PostgreSQL, whose jobs are enqueued if and only if its order is committed.
//!
//! `DATABASE_URL=postgres://localhost/shop cargo run --example checkout --features postgres`

use anyhow::{Context, Result, ensure};
use exq::{Handle, JobContext};
use sqlx::PgPool;

#[exq::job]
async fn send_receipt(order: i64) {
    println!("sent the receipt for order {order}");
}

#[exq::job(max_retries = 0, on_dead = MarkFailed)]
async fn fulfil(order: i64) -> Result<()> {
    anyhow::bail!("the warehouse has nothing for order {order}")
}

#[exq::job]
async fn mark_failed(
    order: i64,
    #[state] pool: PgPool,
    #[state] workers: Handle,
    #[context] job: JobContext,
) -> Result<()> {
    let cause = job.death().context("this job runs only for a death")?.cause;
    let update = sqlx::query("UPDATE example_orders SET failure = $1 WHERE id = $2");
    update.bind(&cause).bind(order).execute(&pool).await?;
    println!("marked as failed: {cause}");
    workers.shutdown();
    Ok(())
}

async fn check_out(pool: &PgPool, card: &str) -> Result<()> {
    let mut tx = pool.begin().await?;
    let insert = sqlx::query_scalar("INSERT INTO example_orders DEFAULT VALUES RETURNING id");
    let order = insert.fetch_one(&mut *tx).await?;
    SendReceipt::enqueue(order).in_transaction(&mut tx).await?;
    Fulfil::enqueue(order).in_transaction(&mut tx).await?;

    // An early return rolls back the order, and its jobs with it.
    ensure!(card == "valid", "the card is {card}");
    Ok(tx.commit().await?)
}

#[exq::main(url = "memory://", namespace = "checkout", concurrency = 1)]
async fn main(app: &mut exq::App) -> Result<()> {
    let url = std::env::var("DATABASE_URL").context("set DATABASE_URL to a PostgreSQL database")?;
    let pool = PgPool::connect(&url).await?;
    let create = "CREATE TABLE IF NOT EXISTS example_orders (id bigserial, failure text)";
    sqlx::query(create).execute(&pool).await?;
    exq::outbox::migrate(&pool).await?;
    app.state(app.handle()).state(pool.clone()).outbox(pool.clone());

    for card in ["expired", "valid"] {
        if let Err(error) = check_out(&pool, card).await {
            println!("no order: {error}");
        }
    }
    Ok(())
}
