//! Jobs that wait in the application's own database, so that they can share its transactions.

mod format;

use std::borrow::Borrow;

use serde::{Deserialize, Serialize};

use self::format::Sheet;
pub(crate) use self::format::Unpacked;
use super::{Backend, Client, Enqueue, EnqueueAll, Enqueued, NewBatch, Submission, WrittenBatch};
use crate::store::{Guard, NewJob, PAGE_BYTES, PAGE_JOBS, Stored};
use crate::{Error, Result};

/// A job or a batch that is written and not yet enqueued. It has its jid and its options, and has been
/// through the middleware.
///
/// Store it in the transaction that it belongs to, and later hand it to [`Client::enqueue_prepared`]. Use a
/// format that names its fields, such as JSON. Every later release of exq reads what this one writes.
///
/// ```
/// #[exq::job]
/// async fn send_receipt(order: u64) {}
///
/// # #[tokio::main] async fn main() -> exq::JobResult {
/// # let client = exq::init(exq::Config::default().url("memory://")).await?;
/// let row = serde_json::to_string(&SendReceipt::enqueue(7).prepare().await?)?;
///
/// // Once that row is committed:
/// let rows: Vec<exq::Prepared> = vec![serde_json::from_str(&row)?];
/// client.enqueue_prepared(&rows).await?;
/// // Once its deletion is committed:
/// client.confirm_prepared(&rows).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Prepared(Sheet);

impl Prepared {
    /// The job's id, or the batch's.
    pub fn jid(&self) -> &str {
        self.0.jid()
    }

    /// Gives what to store. A delay is shortened by the `age`, so that it counts from the call.
    pub(crate) fn unpack(self, backend: &Backend, age: std::time::Duration) -> Result<Unpacked> {
        let jid = self.jid().to_owned();
        (self.0.unpack(&backend.settings.namespace, age))
            .map_err(|problem| Error::input(format!("the prepared job {jid:?} {problem}")))
    }
}

impl Enqueue {
    /// Writes the job for [`Client::enqueue_prepared`], without Redis. A delay counts from now.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidJob`], as from an enqueue.
    pub async fn prepare(self) -> Result<Prepared> {
        self.into_prepared().map(|(_, prepared)| prepared)
    }

    pub(crate) fn into_prepared(self) -> Result<(Client, Prepared)> {
        let job = Submission::write_one(&self.client, self.request?)?;
        let prepared = Prepared(Sheet::of_job(job, self.client.backend()?));
        Ok((self.client, prepared))
    }
}

impl EnqueueAll {
    /// Does [`Enqueue::prepare`] for each of the jobs.
    ///
    /// # Errors
    ///
    /// The same, and [`Error::InvalidInput`] as from [`enqueue_all`](crate::enqueue_all).
    pub async fn prepare(self) -> Result<Vec<Prepared>> {
        Ok(self.into_prepared()?.map(|(_, prepared)| prepared).unwrap_or_default())
    }

    /// `None` if there is no job.
    pub(crate) fn into_prepared(mut self) -> Result<Option<(Client, Vec<Prepared>)>> {
        let (Some(client), requests) = self.take()? else { return Ok(None) };
        let (backend, jobs) = (client.backend()?, Submission::begin(&client)?.prepare(requests)?);
        let prepared = jobs.into_iter().map(|job| Prepared(Sheet::of_job(job, backend))).collect();
        Ok(Some((client, prepared)))
    }
}

impl NewBatch {
    /// Writes the whole batch for [`Client::enqueue_prepared`], without Redis.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidJob`] and [`Error::InvalidInput`], as from awaiting it.
    pub async fn prepare(self) -> Result<Prepared> {
        self.into_prepared().map(|(_, prepared)| prepared)
    }

    pub(crate) fn into_prepared(self) -> Result<(Client, Prepared)> {
        let client = self.client();
        let batch = self.write(&client, &mut Submission::begin(&client)?)?;
        let prepared = Prepared(Sheet::of_batch(batch, client.backend()?));
        Ok((client, prepared))
    }
}

impl Client {
    /// Enqueues [prepared](Prepared) jobs and batches in order, and answers for each.
    ///
    /// It is safe to repeat, after any error and from several processes. One that was enqueued before is a
    /// conflict, until it is [confirmed](Self::confirm_prepared) or a day has passed.
    ///
    /// # Errors
    ///
    /// Those of [`Enqueue`] and [`NewBatch`], after which some may be stored. [`Error::InvalidInput`],
    /// before any is stored, if one is damaged or was prepared for another namespace.
    pub fn enqueue_prepared<I: IntoIterator<Item: Borrow<Prepared>>>(
        &self,
        rows: I,
    ) -> impl Future<Output = Result<Vec<Enqueued>>> + Send + use<I> {
        // The rows are read now, so that the future is `Send` whatever the iterator is.
        let unpack = |row: I::Item| {
            let (row, backend) = (row.borrow().clone(), self.backend()?);
            let (id, age) = (row.0.id.clone(), backend.clock.now().since(row.0.made_at));
            Ok((id, row.unpack(backend, age)?))
        };
        let (client, rows) =
            (self.clone(), rows.into_iter().map(unpack).collect::<Result<Vec<_>>>());
        async move { Ok(client.store_unpacked(rows?).await?.into_iter().map(Enqueued).collect()) }
    }

    /// Says that these will never be enqueued again, so that Redis need not remember them for a day.
    ///
    /// Call it once their rows' deletion is committed, and only if no other process can still be about to
    /// enqueue them.
    ///
    /// # Errors
    ///
    /// Redis is away, or refuses.
    pub fn confirm_prepared<I: IntoIterator<Item: Borrow<Prepared>>>(
        &self,
        rows: I,
    ) -> impl Future<Output = Result<()>> + Send + use<I> {
        let ids: Vec<_> = rows.into_iter().map(|row| row.borrow().0.id.clone()).collect();
        let client = self.clone();
        async move {
            for page in ids.chunks(PAGE_JOBS) {
                client.backend()?.store.confirm(page).await?;
            }
            Ok(())
        }
    }

    async fn store_unpacked(&self, rows: Vec<(String, Unpacked)>) -> Result<Vec<Stored>> {
        let (mut stored, mut page, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (id, row) in rows {
            if matches!(row, Unpacked::Batch(_)) || page.len() == PAGE_JOBS || bytes >= PAGE_BYTES {
                stored.extend(self.store_once(std::mem::take(&mut page)).await?);
                bytes = 0;
            }
            match row {
                Unpacked::Job(job) => {
                    bytes += job.payload.len();
                    page.push((id, job));
                }
                Unpacked::Batch(batch) => stored.push(self.store_batch_once(id, batch).await?),
            }
        }
        stored.extend(self.store_once(page).await?);
        Ok(stored)
    }

    async fn store_once(&self, page: Vec<(String, NewJob)>) -> Result<Vec<Stored>> {
        if page.is_empty() {
            return Ok(Vec::new());
        }
        let (store, (ids, jobs)): (_, (Vec<_>, Vec<_>)) =
            (&self.backend()?.store, page.into_iter().unzip());
        let step = |jobs: Vec<NewJob>| store.enqueue_once(ids.into_iter().zip(jobs).collect());
        Submission::resume(self, &jobs)?.store(jobs, step).await
    }

    async fn store_batch_once(&self, id: String, batch: WrittenBatch) -> Result<Stored> {
        let (name, submission) = (batch.id.clone(), Submission::resume(self, &batch.members)?);
        let stored = batch.store(self, submission, Some(Guard::Prepared(id))).await?;
        Ok(if stored.is_some() { Stored::New(name) } else { Stored::Conflict(name) })
    }
}
