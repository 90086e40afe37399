//! Jobs that are enqueued if, and only if, a PostgreSQL transaction commits.
//!
//! [`Enqueue::in_transaction`] writes a job to a table, and a [relay](App::outbox) moves it to Redis, once.
//!
//! ```no_run
//! #[exq::job]
//! async fn send_receipt(order: i64) {}
//!
//! async fn check_out(pool: &sqlx::PgPool) -> exq::JobResult {
//!     let mut tx = pool.begin().await?;
//!     let insert = sqlx::query_scalar("INSERT INTO orders DEFAULT VALUES RETURNING id");
//!     SendReceipt::enqueue(insert.fetch_one(&mut *tx).await?).in_transaction(&mut tx).await?;
//!     Ok(tx.commit().await?)
//! }
//!
//! #[exq::main]
//! async fn main(app: &mut exq::App) -> exq::JobResult {
//!     let pool = sqlx::PgPool::connect("postgres://localhost/shop").await?;
//!     exq::outbox::migrate(&pool).await?;
//!     app.outbox(pool);
//!     Ok(())
//! }
//! ```

mod relay;
mod row;
mod table;

use sqlx::{PgConnection, PgPool};

pub(crate) use self::relay::Relay;
use crate::store::Stored;
use crate::{App, Batch, Client, Enqueue, EnqueueAll, Enqueued, NewBatch, Prepared, Result};

/// The SQL that [`migrate`] runs, for an application that runs its own migrations.
pub const MIGRATION: &str = include_str!("migration.sql");

/// Makes the outbox's tables in the pool's current schema, unless they are there. Any number of processes
/// may call it at once.
///
/// # Errors
///
/// [`Error::Outbox`](crate::Error::Outbox) if PostgreSQL is away or refuses.
pub async fn migrate(pool: &PgPool) -> Result<()> {
    table::migrate(pool).await
}

impl Enqueue {
    /// Writes the job to the [outbox](crate::outbox), so that it is enqueued if, and only if, the
    /// transaction commits. It needs no Redis. A delay counts from this call.
    ///
    /// Redis learns of the job when it is relayed. So a duplicate of a unique job is refused then, and
    /// not here, and until then the job can't be [tracked](crate::track) or withdrawn.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidJob`](crate::Error::InvalidJob), as from an enqueue, and
    /// [`Error::Outbox`](crate::Error::Outbox).
    pub async fn in_transaction(self, transaction: &mut PgConnection) -> Result<Enqueued> {
        let (client, row) = self.into_prepared()?;
        table::insert(transaction, &namespace(&client)?, std::slice::from_ref(&row)).await?;
        Ok(answer(&row))
    }
}

impl EnqueueAll {
    /// Does [`Enqueue::in_transaction`] for all of the jobs, in one statement. They reach Redis in order,
    /// some hundreds at a time.
    ///
    /// # Errors
    ///
    /// The same, and [`Error::InvalidInput`](crate::Error::InvalidInput) as from
    /// [`enqueue_all`](crate::enqueue_all).
    pub async fn in_transaction(self, transaction: &mut PgConnection) -> Result<Vec<Enqueued>> {
        let Some((client, rows)) = self.into_prepared()? else { return Ok(Vec::new()) };
        table::insert(transaction, &namespace(&client)?, &rows).await?;
        Ok(rows.iter().map(answer).collect())
    }
}

impl NewBatch {
    /// Does [`Enqueue::in_transaction`] for the whole batch, as one row. Redis knows the batch once that
    /// row is relayed.
    ///
    /// # Errors
    ///
    /// The same, and [`Error::InvalidInput`](crate::Error::InvalidInput) as from awaiting the batch.
    pub async fn in_transaction(self, transaction: &mut PgConnection) -> Result<Batch> {
        let (client, row) = self.into_prepared()?;
        table::insert(transaction, &namespace(&client)?, std::slice::from_ref(&row)).await?;
        Ok(Batch::with_id(client, row.jid().to_owned()))
    }
}

impl App {
    /// Relays the [outbox](crate::outbox) in this pool's database to Redis, in any mode that enqueues.
    ///
    /// Any number of processes may do so. One is active, and another takes over within about six seconds
    /// of its death. Outages of Redis and of PostgreSQL are waited out. If the tables are missing at the
    /// start, the app shuts down with an error.
    pub fn outbox(&mut self, pool: PgPool) -> &mut Self {
        let client = self.client();
        self.service(|stop| async move { Relay::new(client, pool)?.run(stop).await })
    }
}

fn answer(row: &Prepared) -> Enqueued {
    Enqueued(Stored::New(row.jid().to_owned()))
}

/// What a client's rows are known by.
fn namespace(client: &Client) -> Result<String> {
    let backend = client.backend()?;
    let of_test = backend.observer.as_ref().and_then(|kit| kit.outbox_namespace());
    Ok(of_test.unwrap_or_else(|| backend.settings.namespace.clone()))
}
