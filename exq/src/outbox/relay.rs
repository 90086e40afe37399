//! Moves an outbox's committed rows to the store. [`Handover`](crate::store::Handover) describes why each
//! is stored once.
//!
//! Every round reads from the first row on. A cursor would pass over a row that commits late.

use std::time::Duration;

use futures_util::FutureExt;
use sqlx::PgPool;
use tokio::time::{Instant, sleep};

use super::table::{self, Row, Table};
use crate::client::{Submission, Unpacked};
use crate::store::{Backoff, Epoch, Guard, Load, NewJob, PAGE_JOBS};
use crate::wire::new_jid;
use crate::{Client, Error, Result, Stop};

/// How often the active relay reads an empty outbox.
const POLL: Duration = Duration::from_millis(50);
/// How often it then renews its lease, and how often the others try to claim.
const RENEWAL: Duration = Duration::from_secs(1);
const LEASE: Duration = Duration::from_secs(5);

pub(crate) struct Relay {
    client: Client,
    table: Table,
    name: String,
    /// Read from the table. `None` after an error there.
    identity: Option<String>,
    /// `None` unless this relay is active, and knows what its latest step has done.
    epoch: Option<Epoch>,
    renewed: Instant,
    lease: Duration,
    /// How many rows to read. It shrinks around a row that must go alone.
    most: usize,
    /// The latest row that Redis has refused.
    suspect: Option<i64>,
}

enum Round {
    /// So many rows have gone, and more may be left.
    Moved(usize),
    Idle,
    StandingBy,
}

impl Relay {
    pub fn new(client: Client, pool: PgPool) -> Result<Self> {
        client.backend()?.check_mode()?;
        let table = Table::new(pool, &super::namespace(&client)?);
        let (name, renewed) = (new_jid(), Instant::now());
        Ok(Self {
            client,
            table,
            name,
            identity: None,
            epoch: None,
            renewed,
            lease: LEASE,
            most: PAGE_JOBS,
            suspect: None,
        })
    }

    pub async fn run(mut self, stop: Stop) -> Result<()> {
        #[cfg(feature = "metrics")]
        let _gauges =
            tokio_util::task::AbortOnDropHandle::new(tokio::spawn(gauge(self.table.clone())));
        let (mut backoff, mut has_seen_table) = (Backoff::default(), false);
        while stop.clone().now_or_never().is_none() {
            // Only an active relay has a step to finish.
            let round = match self.epoch {
                Some(_) => self.round().await,
                None => {
                    tokio::select! { round = self.round() => round, () = stop.clone() => break }
                }
            };
            has_seen_table |= self.identity.is_some();
            if round.is_ok() {
                backoff.reset();
            }
            let pause = match round {
                Ok(Round::Moved(_)) => continue,
                Ok(Round::Idle) => POLL,
                Ok(Round::StandingBy) => RENEWAL,
                Err(error) if table::is_missing(&error) && !has_seen_table => return Err(error),
                Err(error) => self.note_failure(&error, &mut backoff),
            };
            _ = tokio::time::timeout(pause, stop.clone()).await;
        }
        // Otherwise the next relay waits for the lease, and then does the same.
        _ = self.resign().await;
        Ok(())
    }

    /// Moves every committed row, and answers how many there were.
    pub async fn drain(mut self) -> Result<usize> {
        let mut total = 0;
        loop {
            match self.round().await? {
                Round::Moved(rows) => total += rows,
                Round::StandingBy => sleep(POLL).await,
                Round::Idle => return self.resign().await.map(|()| total),
            }
        }
    }

    /// Gives the time to wait.
    fn note_failure(&mut self, error: &Error, backoff: &mut Backoff) -> Duration {
        // Under its old name, a relay that reaches Redis but not its table would keep the lease for ever.
        if matches!(error, Error::Outbox { .. }) {
            (self.name, self.identity) = (new_jid(), None);
        }
        if backoff.should_log() {
            let error = error.to_string();
            tracing::warn!(
                event = "outbox_stalled",
                error,
                "the outbox can't be relayed; its rows wait"
            );
        }
        backoff.next_pause()
    }

    async fn round(&mut self) -> Result<Round> {
        let Some(mut epoch) = self.claim().await? else { return Ok(Round::StandingBy) };
        let (began, was_clear) = (Instant::now(), epoch.rows.is_empty());
        self.table.delete(&std::mem::take(&mut epoch.rows)).await?;
        let (identity, rows) = self.table.read(self.most).await?;
        // Relays would take a slow table from each other, and none would finish a round.
        self.lease = LEASE + 3 * began.elapsed();
        epoch.lease = self.lease;
        if identity != epoch.outbox {
            self.identity = Some(identity);
            return Ok(Round::Moved(0));
        }
        if rows.is_empty() && was_clear && self.renewed.elapsed() < RENEWAL {
            self.epoch = Some(epoch);
            return Ok(Round::Idle);
        }

        let count = self.step(epoch, &rows).await?;
        Ok(if rows.is_empty() && self.epoch.is_some() { Round::Idle } else { Round::Moved(count) })
    }

    /// Takes the epoch, so that any error from here on leads to a new claim.
    async fn claim(&mut self) -> Result<Option<Epoch>> {
        if self.epoch.is_some() {
            return Ok(self.epoch.take());
        }
        let identity = match &self.identity {
            Some(identity) => identity,
            None => self.identity.insert(self.table.read(0).await?.0),
        };
        self.client.backend()?.store.claim_outbox(identity, &self.name, self.lease).await
    }

    /// Stores the jobs at the head of `rows`, or else the first row alone. Answers how many rows that was.
    async fn step(&mut self, epoch: Epoch, rows: &[Row]) -> Result<usize> {
        let (jobs, other) = head_of(rows, &self.client);
        let taken = &rows[..jobs.len() + usize::from(other.is_some())];
        let noted = Epoch { rows: table::note(taken), ..epoch.clone() };
        self.most =
            if taken.len() < rows.len() { taken.len() + 1 } else { PAGE_JOBS.min(2 * self.most) };

        let lone_job = jobs.first().filter(|_| jobs.len() == 1).map(|job| job.payload.clone());
        let result = match other {
            Some(Err(error)) => Err(error),
            Some(Ok(Unpacked::Batch(batch))) => {
                let (client, guard) = (&self.client, Some(Guard::Relay(noted.clone())));
                let submission = Submission::resume(client, &batch.members)?;
                batch.store(client, submission, guard).await.map(|stored| stored.is_some())
            }
            _ => self.store_jobs(&noted, jobs).await,
        };
        let is_admitted = match (result, taken) {
            // The cause may be the connection's, such as a password. Then the next claim fails too.
            (Err(Error::Refused { .. }), [row]) if self.suspect != Some(row.id) => {
                self.suspect = Some(row.id);
                return Ok(0);
            }
            (Err(why), [row]) if is_lasting(&why) => self.bury(&noted, row, lone_job, &why).await?,
            // Nothing was stored, and the cause may be one row's alone.
            (Err(why), [_, _, ..]) if is_lasting(&why) => {
                (self.most, self.epoch) = (taken.len() / 2, Some(epoch));
                return Ok(0);
            }
            (result, _) => result?,
        };
        self.epoch = is_admitted.then(|| Epoch { number: noted.number + 1, ..noted });
        self.renewed = Instant::now();
        Ok(if is_admitted { taken.len() } else { 0 })
    }

    /// Answers whether the epoch was still in force.
    async fn store_jobs(&self, epoch: &Epoch, jobs: Vec<NewJob>) -> Result<bool> {
        let (store, mut is_admitted) = (&self.client.backend()?.store, false);
        let step = async |jobs| {
            let stored = store.relay(epoch, Load::Jobs(jobs)).await?;
            is_admitted = stored.is_some();
            Ok(stored.unwrap_or_default())
        };
        Submission::resume(&self.client, &jobs)?.store(jobs, step).await?;
        Ok(is_admitted)
    }

    async fn bury(
        &self,
        epoch: &Epoch,
        row: &Row,
        job: Option<String>,
        why: &Error,
    ) -> Result<bool> {
        let backend = self.client.backend()?;
        let fate = row.burial(job.as_deref(), why, backend.clock.now());
        let is_admitted = backend.store.relay(epoch, Load::Burial(fate)).await?.is_some();
        if is_admitted {
            let (row, error) = (row.id, why.to_string());
            tracing::error!(
                event = "outbox_row_buried",
                row,
                error,
                "a row of the outbox goes to the dead set"
            );
        }
        Ok(is_admitted)
    }

    async fn resign(&mut self) -> Result<()> {
        let Some(epoch) = self.epoch.take() else { return Ok(()) };
        self.table.delete(&epoch.rows).await?;
        let last = Epoch { lease: Duration::ZERO, rows: String::new(), ..epoch };
        self.store_jobs(&last, Vec::new()).await.map(drop)
    }
}

/// The jobs that the rows begin with, or else what the first row is.
fn head_of(rows: &[Row], client: &Client) -> (Vec<NewJob>, Option<Result<Unpacked>>) {
    let mut jobs = Vec::new();
    for row in rows {
        match row.unpack(client) {
            Ok(Unpacked::Job(job)) => jobs.push(job),
            other if jobs.is_empty() => return (jobs, Some(other)),
            _ => break,
        }
    }
    (jobs, None)
}

/// Whether the same rows would get this error again, however long they waited.
fn is_lasting(error: &Error) -> bool {
    match error {
        Error::PartialBatch { cause, .. } => is_lasting(cause),
        error => matches!(
            error,
            Error::Refused { .. } | Error::InvalidJob { .. } | Error::InvalidInput { .. }
        ),
    }
}

/// Keeps the outbox's gauges up to date, whether or not this relay is the active one.
#[cfg(feature = "metrics")]
async fn gauge(table: Table) {
    use crate::telemetry::metrics::{gauge_outbox, recording};

    const INTERVAL: Duration = Duration::from_secs(5);
    loop {
        if recording()
            && let Ok((database, rows, age)) = table.measure().await
        {
            gauge_outbox(database, rows, age);
        }
        sleep(INTERVAL).await;
    }
}
