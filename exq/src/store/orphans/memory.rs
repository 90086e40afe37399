//! [`Orphans`] in memory.

use std::time::Duration;

use async_trait::async_trait;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::lanes::memory::Payloads;
use crate::store::{Fate, Orphan, Orphans, Slot};

const TOMBSTONE_KEPT_FOR: Duration = Duration::from_hours(24);

/// A lane whose owner has been fenced.
#[derive(Clone)]
pub(crate) struct OrphanedLane {
    pub orphan: Orphan,
    pub slots: Payloads,
    pub account: Option<String>,
}

impl State {
    /// Ends a fenced lane that holds no job.
    pub fn close_lane(&mut self, lane: &str, is_dead: bool) {
        self.orphans.remove(lane);
        self.cancels.remove(lane);
        if is_dead {
            self.tombstones.insert(lane.to_owned(), (), self.now.plus(TOMBSTONE_KEPT_FOR));
        }
    }
}

#[async_trait]
impl Orphans for MemoryStore {
    async fn mark_cancelled(&self, lane: &str, run: &str, slot: Slot) -> Result<bool> {
        let mut state = self.step().await;
        let is_held = state.lanes.get(lane).is_some_and(|open| open.slots.contains_key(&slot));
        if is_held {
            state.cancels.entry(lane.to_owned()).or_default().insert(slot, run.to_owned());
        }
        Ok(is_held)
    }

    async fn cancelled_runs(&self, lane: &str) -> Result<Vec<String>> {
        let state = self.step().await;
        Ok(state.cancels.get(lane).into_iter().flat_map(|marks| marks.values().cloned()).collect())
    }

    async fn orphans(&self) -> Result<Vec<Orphan>> {
        Ok(self.step().await.orphans.values().map(|lane| lane.orphan.clone()).collect())
    }

    async fn agree_on_crash(&self, lanes: &[String], account: &str) -> Result<Vec<String>> {
        let mut state = self.step().await;
        let standing = |lane| match state.orphans.get_mut(lane) {
            Some(orphaned) => orphaned.account.get_or_insert_with(|| account.to_owned()).clone(),
            None => account.to_owned(),
        };
        Ok(lanes.iter().map(standing).collect())
    }

    async fn settle(&self, lane: &str, fates: &[(Slot, Fate)]) -> Result<usize> {
        let state = &mut *self.step().await;
        let Some(OrphanedLane { orphan, slots, .. }) = state.orphans.get_mut(lane) else {
            return Ok(0);
        };
        let jobs: Vec<_> =
            fates.iter().filter_map(|(slot, fate)| Some((slots.remove(slot)?, fate))).collect();
        let queue = orphan.queue.clone();
        if slots.is_empty() {
            let is_dead = orphan.is_dead;
            state.close_lane(lane, is_dead);
        }
        let moved = jobs.len();
        state.apply(Some(&queue), jobs);
        Ok(moved)
    }
}
