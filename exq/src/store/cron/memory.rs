//! [`Cron`] in memory.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::{Advance, Advanced, Cron, NewJob, Stored, Topic};
use crate::wire::Timestamp;

#[async_trait]
impl Cron for MemoryStore {
    async fn cursor(&self, schedule: &str) -> Result<(Timestamp, Option<Bytes>)> {
        let state = self.step().await;
        Ok((state.now, state.cursors.get(schedule).cloned()))
    }

    async fn advance(&self, advance: Advance) -> Result<Advanced> {
        let Advance { schedule, seen, cursor, cursor_without_job, kept_for, job, locked_from } =
            advance;
        let state = &mut *self.step().await;
        if state.cursors.get(&schedule) != seen.as_ref() {
            return Ok(Advanced::Overtaken);
        }
        let stored = job.map(|job| state.enqueue_tick(job, locked_from));
        let cursor =
            if matches!(stored, Some(Stored::New(_))) { cursor } else { cursor_without_job };
        state.cursors.insert(schedule, cursor.into(), state.now.plus(kept_for));
        Ok(Advanced::Yes(stored))
    }

    async fn declared(&self, schedule: &str) -> Result<Vec<String>> {
        let (state, topic) = (self.step().await, Topic::Schedule(schedule.to_owned()));
        let declared = state.declarations().filter(|(_, each)| each.topic == topic);
        Ok(declared.map(|(_, each)| each.json.clone()).collect())
    }
}

impl State {
    /// Stores a tick's job, whose lock's period began at `locked_from`.
    pub fn enqueue_tick(&mut self, mut job: NewJob, locked_from: Timestamp) -> Stored {
        if let Some(lock) = &mut job.lock {
            let left = lock.period.saturating_sub(self.now.since(locked_from));
            lock.period = left.max(Duration::from_millis(1));
        }
        self.enqueue(job)
    }
}
