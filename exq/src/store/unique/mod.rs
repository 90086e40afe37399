//! Unique locks. An enqueue takes one, and a job's [effect](super::Effect::Unlock) releases it.
//!
//! **A serial lock** is Exq's. Once its holder has started, one job may be *deferred*, in a key that
//! expires with the lock. So that this job is not lost then, it is also *parked* in the scheduled set, due
//! when the lock expires. Elixir knows nothing of that copy, and would run the job twice. So under a holder
//! that Elixir has started, only a routed job is parked.
//!
//! **A holder that gives way** has a [record](super::Records) that names the token, so the lock leads to
//! the job. A later job takes a waiting holder's place. Behind a running one it is the *successor*, and waits
//! in the scheduled set at [`Timestamp::MAX`] until the holder ends or fails.

pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;

use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Locks {
    /// Notes that a job is about to run. That opens a serial lock to one deferred job, and releases
    /// any other.
    async fn start_holder(&self, lock: &Unlock) -> Result<()>;

    /// Releases a lock as its holder's end would. Answers whether it was held.
    async fn release(&self, token: &str) -> Result<bool>;

    /// Deletes a waiting holder that gives way, and any successor. Answers whether there was one.
    async fn withdraw(&self, token: &str) -> Result<bool>;

    async fn lock(&self, token: &str) -> Result<Option<LockReport>>;

    /// Reads some locks, and gives the next cursor. The first is 0, and so is the one after the last.
    async fn locks(&self, cursor: u64) -> Result<(u64, Vec<LockReport>)>;
}

/// A unique lock to take. It expires `period` after the job is due, or after now if that is later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lock {
    pub token: String,
    pub period: Duration,
    pub if_held: IfHeld,
}

/// What becomes of a job whose lock another holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfHeld {
    Refuse,
    Defer,
    /// The job has a record. It is due at most `within` after the first of the jobs that it replaces
    /// was stored.
    Replace {
        within: Option<Duration>,
    },
}

/// A lock, and the job that may still hold it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unlock {
    pub token: String,
    pub jid: String,
    pub is_serial: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LockReport {
    pub token: String,
    pub jid: String,
    pub expires_at: Timestamp,
}
