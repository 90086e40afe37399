//! Every statement on the outbox's tables.
//!
//! The relay's statements are simple queries, each a transaction of its own. So they hold no lock while a
//! relay hangs, and need no session, which PgBouncer would not keep.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Executor as _, PgConnection, PgPool, Row as _};
use tokio::time::timeout;

use super::MIGRATION;
use crate::store::PAGE_BYTES;
use crate::{Error, Prepared, Result};

/// After this long, a connection counts as dead.
const PATIENCE: Duration = Duration::from_secs(30);
/// PostgreSQL takes 1 GiB in one statement, and a relay must hold a row in memory.
const MOST_BYTES: usize = 256 << 20;
const UNDEFINED_TABLE: &str = "42P01";

/// A queue's statistics are always stale, and with them the planner would read the whole table for a page.
const BY_INDEX: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; \
                        SET LOCAL enable_sort = off; SET LOCAL jit = off";
/// A copy of a database has the same random id, under another name.
const IDENTITY: &str = "SELECT id || ':' || md5(current_database()) FROM exq_outbox_identity";
const CREATED: &str = "(extract(epoch FROM created_at) * 1e6)::int8";
const AGE: &str = "extract(epoch FROM statement_timestamp() - created_at)::float8";

pub(super) struct Row {
    pub id: i64,
    pub job: String,
    /// In microseconds since 1970.
    created: i64,
    pub age: Duration,
}

/// One namespace's rows.
#[derive(Clone)]
pub(super) struct Table {
    pool: PgPool,
    /// The condition that picks them.
    own: String,
}

pub(super) async fn migrate(pool: &PgPool) -> Result<()> {
    // `IF NOT EXISTS` fails when two sessions race.
    let lock = "SELECT pg_advisory_xact_lock(hashtext('exq_outbox'))";
    // Or each boot would log that the tables exist.
    let sql = format!("{lock}; SET LOCAL client_min_messages = warning; {MIGRATION}");
    let done = pool.execute(AssertSqlSafe(sql)).await;
    done.map(drop).map_err(|error| failure("make the outbox's tables", error))
}

pub(super) async fn insert(
    connection: &mut PgConnection,
    namespace: &str,
    rows: &[Prepared],
) -> Result<()> {
    const INSERT: &str = "INSERT INTO exq_outbox (namespace, job) \
                          SELECT $1, job FROM unnest($2::text[]) WITH ORDINALITY AS jobs (job, place) ORDER BY place";
    let jobs: Vec<_> = rows.iter().map(|row| serde_json::json!(row).to_string()).collect();
    if jobs.iter().map(String::len).sum::<usize>() > MOST_BYTES {
        return Err(Error::input(
            "one call writes at most 256 MiB to the outbox; split the jobs over several",
        ));
    }
    let done = sqlx::query(INSERT).bind(namespace).bind(jobs).execute(connection).await;
    done.map(drop).map_err(|error| failure("write to the outbox", error))
}

impl Table {
    pub fn new(pool: PgPool, namespace: &str) -> Self {
        // A simple query has no parameters, and escapes need no quoting. It must be a literal: a function's
        // result may have another collation than the index.
        let text: String =
            namespace.chars().map(|it| format!("\\U{:08x}", u32::from(it))).collect();
        Self { pool, own: format!("namespace = E'{text}'") }
    }

    /// The outbox's identity, and its first rows: at most `most`, and at most a page of bytes.
    pub async fn read(&self, most: usize) -> Result<(String, Vec<Row>)> {
        let own = &self.own;
        let sql = format!(
            "{BY_INDEX}; {IDENTITY}; \
             SELECT id, job, {CREATED}, {AGE} FROM ( \
                 SELECT *, sum(octet_length(job)) OVER (ORDER BY id) - octet_length(job) AS bytes_before \
                 FROM (SELECT * FROM exq_outbox WHERE {own} ORDER BY id LIMIT {most}) AS first \
             ) AS sized WHERE bytes_before < {PAGE_BYTES} ORDER BY id"
        );
        self.query("read the outbox", sql, |rows| {
            let (identity, rows) = rows.split_first().ok_or(sqlx::Error::RowNotFound)?;
            let row = |row: &PgRow| {
                let (id, job, created) = (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
                Ok(Row { id, job, created, age: seconds(row.try_get(3)?) })
            };
            Ok((identity.try_get(0)?, rows.iter().map(row).collect::<sqlx::Result<_>>()?))
        })
        .await
    }

    /// Deletes the rows that a [`note`] names.
    pub async fn delete(&self, note: &str) -> Result<()> {
        let (ids, times) = note.split_once(' ').unwrap_or_default();
        let numbers = |text: &str| Vec::from_iter(text.split(',').filter_map(|it| it.parse().ok()));
        let (own, ids, times) = (&self.own, numbers(ids), list(numbers(times)));
        // Without this range, the planner may look for the ids among all of the namespace's rows.
        let Some((&first, &last)) = ids.first().zip(ids.last()) else { return Ok(()) };
        let ids = list(ids);
        // Redis forgets these rows next, so their deletion must survive a crash.
        let sql = format!(
            "{BY_INDEX}; SET LOCAL synchronous_commit = on; \
             DELETE FROM exq_outbox WHERE {own} AND id BETWEEN {first} AND {last} \
             AND id = ANY ('{{{ids}}}') AND {CREATED} = ANY ('{{{times}}}')"
        );
        self.query("delete relayed rows from the outbox", sql, |_| Ok(())).await
    }

    /// The database's name, how many rows wait, and the age of the oldest.
    #[cfg(feature = "metrics")]
    pub async fn measure(&self) -> Result<(String, u64, Duration)> {
        let own = &self.own;
        let sql = format!(
            "SELECT current_database()::text, count(*), coalesce(max({AGE}), 0) FROM exq_outbox WHERE {own}"
        );
        self.query("measure the outbox", sql, |rows| {
            let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
            Ok((
                row.try_get(0)?,
                row.try_get::<i64, _>(1)?.unsigned_abs(),
                seconds(row.try_get(2)?),
            ))
        })
        .await
    }

    async fn query<T>(
        &self,
        action: &str,
        sql: String,
        read: impl FnOnce(&[PgRow]) -> sqlx::Result<T>,
    ) -> Result<T> {
        let rows = timeout(PATIENCE, self.pool.fetch_all(AssertSqlSafe(sql))).await;
        let rows = rows.unwrap_or_else(|elapsed| Err(sqlx::Error::Io(elapsed.into())));
        rows.and_then(|rows| read(&rows)).map_err(|error| failure(action, error))
    }
}

/// Names rows by their ids, and by when they were made. A table that is emptied, restored or copied gives
/// the same ids to other rows.
pub(super) fn note(rows: &[Row]) -> String {
    let (ids, times) = (rows.iter().map(|row| row.id), rows.iter().map(|row| row.created));
    if rows.is_empty() { String::new() } else { format!("{} {}", list(ids), list(times)) }
}

fn list(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

pub(super) fn is_missing(error: &Error) -> bool {
    matches!(error, Error::Outbox { source, .. } if source.downcast_ref().is_some_and(lacks_table))
}

fn lacks_table(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::RowNotFound)
        || error
            .as_database_error()
            .and_then(|error| error.code())
            .is_some_and(|code| code == UNDEFINED_TABLE)
}

fn failure(action: &str, error: sqlx::Error) -> Error {
    let advice =
        "its tables are missing, so call `exq::outbox::migrate`, or run `exq::outbox::MIGRATION`: ";
    let advice = if lacks_table(&error) { advice } else { "" };
    Error::Outbox { problem: format!("can't {action}: {advice}{error}"), source: Arc::new(error) }
}
