//! Unique locks, which outlive their jobs when a peer deletes those.

use std::collections::BTreeMap;
use std::time::SystemTime;

use super::Api;
use crate::Result;
use crate::store::LockReport;
use crate::wire::Timestamp;

/// A lock that is held, as it was when it was read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct UniqueLock {
    /// What its job's `unique_token` is, whether that was given or computed.
    pub token: String,
    /// The id of the job that holds it. That job may be gone.
    pub jid: String,
    /// When it expires, unless it lasts for as long as its job does.
    pub expires_at: Option<SystemTime>,
}

impl From<LockReport> for UniqueLock {
    fn from(LockReport { token, jid, expires_at }: LockReport) -> Self {
        // Two clocks have gone into that time.
        let is_set = Timestamp::MAX.since(expires_at).as_secs() > 86_400;
        Self { token, jid, expires_at: is_set.then(|| expires_at.into()) }
    }
}

impl Api {
    /// The lock with this token, if it is held.
    pub async fn lock(&self, token: &str) -> Result<Option<UniqueLock>> {
        Ok(self.store()?.lock(token).await?.map(UniqueLock::from))
    }

    /// Up to `limit` of the locks whose token or holder's jid contains `text`. Locks have no index, so
    /// this looks through the keys of Redis until it has that many.
    pub async fn locks(&self, text: &str, limit: usize) -> Result<Vec<UniqueLock>> {
        let (store, mut found, mut cursor) = (self.store()?, BTreeMap::new(), Some(0));
        while let Some(at) = cursor.filter(|_| found.len() < limit) {
            let (next, page) = store.locks(at).await?;
            let matching =
                page.into_iter().filter(|it| it.token.contains(text) || it.jid.contains(text));
            found.extend(matching.map(|lock| (lock.token.clone(), lock.into())));
            cursor = (next != 0).then_some(next);
        }
        Ok(found.into_values().take(limit).collect())
    }

    /// Releases a lock, so that an equal job can be enqueued, and answers whether it was held. Its holder
    /// stays where it is. A `serial` lock passes to the job that is deferred behind it, if there is one.
    pub async fn release_lock(&self, token: &str) -> Result<bool> {
        self.store()?.release(token).await
    }
}
