//! How far a job has come: its progress for others, and its checkpoint for itself.

use bytes::Bytes;

use super::StepError;
use crate::store::{Backoff, Change};
use crate::wire::Route;
use crate::{Error, JobContext, JobValue};

const NAME: &str = "checkpoint";

impl JobContext {
    /// Says that `done` of `total` are done, for [`Tracked::status`](crate::Tracked::status) and the
    /// dashboard. Call it as often as you like: the latest is stored four times a second at most.
    pub fn progress(&self, done: u64, total: u64) {
        let journal = self.journal();
        if journal.lock().progress.replace((done, total)).is_none() {
            journal.has_work.notify_one();
        }
    }

    /// The value that this run or an earlier one last [saved](Self::save_checkpoint), if any.
    ///
    /// # Errors
    ///
    /// The value is not a `T`. While Redis is away, it waits.
    pub async fn checkpoint<T: JobValue>(&self) -> Result<Option<T>, StepError> {
        let json = self.read_checkpoint().await.map_err(|error| StepError::new(NAME, error))?;
        let misfit =
            |why| StepError::new(NAME, format!("its saved value doesn't fit, since {why}"));
        json.map(|json| JobValue::from_stored(&json).map_err(misfit)).transpose()
    }

    async fn read_checkpoint(&self) -> Result<Option<Bytes>, Error> {
        let journal = self.journal();
        journal.opened().await?;
        if let Some(known) = journal.lock().checkpoint.clone() {
            return Ok(known);
        }
        let (store, payload) = (&journal.environment.client.backend()?.store, journal.payload());
        let read = || store.checkpoint(Route::record_of(&payload).unwrap_or_default());
        let stored = Backoff::default().outlast("read a checkpoint", read).await?;
        Ok(journal.lock().checkpoint.get_or_insert(stored).clone())
    }

    /// Saves where the job has got to, in place of the last checkpoint, for a later run to go on from.
    /// It may be called any number of times, in a step too.
    ///
    /// ```
    /// # async fn import(_: u64) -> std::io::Result<()> { Ok(()) }
    /// #[exq::job]
    /// async fn import_pages(pages: u64, #[context] job: exq::JobContext) -> exq::JobResult {
    ///     for page in job.checkpoint().await?.unwrap_or(0)..pages {
    ///         import(page).await?;
    ///         job.save_checkpoint(&(page + 1)).await?;
    ///         job.progress(page + 1, pages);
    ///     }
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The value is past its limit. While Redis is away, it waits.
    pub fn save_checkpoint<T: JobValue>(
        &self,
        value: &T,
    ) -> impl Future<Output = Result<(), StepError>> + Send + use<T> {
        let (journal, json) = (self.journal(), value.to_stored());
        async move {
            let refuse =
                |why| StepError::lasting(NAME, format!("its value is refused, since {why}"));
            let json = Bytes::copy_from_slice(json.map_err(refuse)?.get().as_bytes());
            let written = journal.write(Vec::new(), vec![Change::Checkpoint(json.clone())]).await;
            written.map_err(|error| StepError::new(NAME, error))?;
            journal.lock().checkpoint = Some(Some(json));
            Ok(())
        }
    }
}
