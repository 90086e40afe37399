//! How far a batch has come.

use std::fmt;
use std::time::SystemTime;

use crate::store::{BatchReport, Store};
use crate::{Error, Result};

/// A batch as it was at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchStatus {
    /// Its id.
    pub id: String,
    /// Its [name](crate::NewBatch::name), if it was given one.
    pub name: Option<String>,
    /// What the counts add up to.
    pub state: BatchState,
    /// How many members it has had. Refused duplicates don't count.
    pub total: u64,
    /// Members that are waiting, running or to be retried.
    pub pending: u64,
    /// Members that died or were deleted, and have not been retried since.
    pub failed: u64,
    /// When it was made.
    pub created_at: SystemTime,
    /// When it will be forgotten. Never while a member is pending.
    pub expires_at: Option<SystemTime>,
}

/// The stage that a batch is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum BatchState {
    /// Its members are still being stored, or their producer died first. The batch can't end in
    /// this state.
    Partial,
    /// Some members are pending.
    Running,
    /// It has ended, with failed members. Retrying them makes it run again, but one that was
    /// deleted stays failed.
    Failed,
    /// Every member has succeeded.
    Succeeded,
}

impl BatchStatus {
    /// How many members have succeeded.
    pub fn succeeded(&self) -> u64 {
        self.total.saturating_sub(self.pending).saturating_sub(self.failed)
    }

    pub(crate) fn new(report: BatchReport) -> Self {
        let BatchReport { id, name, total, pending, failed, is_held, created_at, expires_at } =
            report;
        let state = match (is_held, pending, failed) {
            (true, ..) => BatchState::Partial,
            (_, 1.., _) => BatchState::Running,
            (_, _, 1..) => BatchState::Failed,
            _ => BatchState::Succeeded,
        };
        let (created_at, expires_at) = (created_at.into(), expires_at.map(SystemTime::from));
        let name = Some(name).filter(|name| !name.is_empty());
        Self { id, name, state, total, pending, failed, created_at, expires_at }
    }

    pub(crate) async fn read(store: &dyn Store, id: &str) -> Result<Self> {
        let report = store.batch(id).await?;
        report.map(Self::new).ok_or_else(|| Error::UnknownBatch { id: id.to_owned() })
    }
}

impl BatchState {
    /// Whether the batch is `Failed` or `Succeeded`, so that `on_complete` has been enqueued.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Failed | Self::Succeeded)
    }
}

/// The name, in lower case.
impl fmt::Display for BatchState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Partial => "partial",
            Self::Running => "running",
            Self::Failed => "failed",
            Self::Succeeded => "succeeded",
        })
    }
}
