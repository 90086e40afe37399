//! The cursors of schedules. A store compares and keeps them, and never looks inside.

mod memory;
mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{NewJob, Stored};
use crate::Result;
use crate::wire::Timestamp;

#[async_trait]
pub(crate) trait Cron {
    /// The store's clock, and a schedule's cursor if it has one.
    async fn cursor(&self, schedule: &str) -> Result<(Timestamp, Option<Bytes>)>;

    /// Replaces a cursor and stores a tick's job, both or neither. Sending it again does nothing,
    /// since the cursor is then no longer the one that was seen.
    async fn advance(&self, advance: Advance) -> Result<Advanced>;

    /// The JSON of each declaration of a schedule that is in force, in no order.
    async fn declared(&self, schedule: &str) -> Result<Vec<String>>;
}

#[derive(Clone, Debug)]
pub(crate) struct Advance {
    pub schedule: String,
    pub seen: Option<Bytes>,
    /// Never empty.
    pub cursor: String,
    /// Takes the place of `cursor` if no job is stored.
    pub cursor_without_job: String,
    pub kept_for: Duration,
    pub job: Option<NewJob>,
    /// When the period of the job's unique lock began.
    pub locked_from: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Advanced {
    /// The cursor was replaced, and the job, if there was one, got this answer.
    Yes(Option<Stored>),
    /// The cursor is no longer the one that was seen. Nothing happened.
    Overtaken,
}
