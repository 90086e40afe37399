//! Reads batches, and forgets them.

use super::bulk::JobAction;
use super::{Api, Filter, Location, StoredJob};
use crate::client::key_of_batch;
use crate::store::{Callbacks, Entry};
use crate::{BatchStatus, Error, Result};

impl Api {
    /// The counts of the batch with this id, which may be the one that it was [given](crate::NewBatch::id).
    /// [`Filter::batch`](super::Filter::batch) finds its jobs.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownBatch`] if there is none, or it has expired.
    pub async fn batch(&self, id: &str) -> Result<BatchStatus> {
        BatchStatus::read(self.store()?, &self.stored_id(id).await?).await
    }

    /// Up to `limit` batches, after the first `offset`. Those with pending members come first, the
    /// newest first. The others follow, the last to expire first.
    pub async fn batches(&self, offset: usize, limit: usize) -> Result<Vec<BatchStatus>> {
        let (store, mut found) = (self.store()?, Vec::new());
        while found.len() < limit {
            let page =
                store.batches(offset.saturating_add(found.len()), limit - found.len()).await?;
            if page.is_empty() {
                break;
            }
            found.extend(page.into_iter().map(BatchStatus::new));
        }
        Ok(found)
    }

    /// The callbacks of a batch that have yet to fire.
    pub(crate) async fn callbacks(&self, batch: &BatchStatus) -> Result<Callbacks<StoredJob>> {
        Ok(self.store()?.callbacks(&batch.id).await?.map(|payload| {
            let entry = Entry { payload: payload.clone(), position: 0, time: None };
            StoredJob::new(entry, Location::Callback { batch: batch.id.clone() })
        }))
    }

    /// Cancels every pending member of a batch, and answers how many there were. They go to the dead set,
    /// so `on_complete` fires and `on_success` doesn't. A running one's future is dropped.
    ///
    /// From the first step on no member starts, even if its worker dies or this call is cut short. The call
    /// then reads through the queues and sets, to bury the members that wait there.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownBatch`] if there is none, or it has expired.
    pub async fn cancel_batch(&self, id: &str) -> Result<u64> {
        let (store, id) = (self.store()?, self.stored_id(id).await?);
        let pending =
            store.cancel_batch(&id).await?.ok_or_else(|| Error::UnknownBatch { id: id.clone() })?;
        let queues = self.queues().await?.into_iter().map(|queue| self.queue(queue.name));
        for set in [self.scheduled(), self.retries(), self.resting()].into_iter().chain(queues) {
            if store.batch(&id).await?.is_none_or(|batch| batch.pending == 0) {
                break;
            }
            set.matching(Filter::new().batch(&id)).apply_to_all(JobAction::Cancel).await?;
        }
        Ok(pending)
    }

    /// Forgets a batch, so that no further callback of it fires. Its members run as ordinary jobs.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownBatch`] if there is none, or it has expired.
    pub async fn forget_batch(&self, id: &str) -> Result<()> {
        let id = self.stored_id(id).await?;
        if self.store()?.forget_batch(&id).await? {
            Ok(())
        } else {
            Err(Error::UnknownBatch { id })
        }
    }

    /// The id under which a batch is stored, from that or from the one that it was given.
    async fn stored_id(&self, id: &str) -> Result<String> {
        // The id becomes part of a key, so anything but hex digits could name another key.
        let typed = Some(tidy(id)).filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        for candidate in typed.into_iter().chain([key_of_batch(id)]) {
            if self.store()?.batch(&candidate).await?.is_some() {
                return Ok(candidate);
            }
        }
        Err(Error::UnknownBatch { id: id.to_owned() })
    }
}

/// An id as exq writes it, from one that was typed or pasted.
pub(super) fn tidy(id: &str) -> String {
    id.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}').to_ascii_lowercase()
}
