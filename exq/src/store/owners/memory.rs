//! [`Owners`] in memory.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::Result;
use crate::store::backend::memory::{MemoryStore, State};
use crate::store::lanes::memory::OpenLane;
use crate::store::orphans::memory::OrphanedLane;
use crate::store::{
    Beat, Declaration, Fence, Harvest, Inbox, Orphan, OtherOwner, Owner, Owners, Pulse, WorkUpdate,
};
use crate::wire::Timestamp;

const SIGNAL_KEPT_FOR: Duration = Duration::from_mins(1);
/// How long a process record is kept, unless the lease is longer.
const BEAT_KEPT_FOR: Duration = Duration::from_mins(1);

#[derive(Clone)]
pub(crate) struct OwnerRecord {
    owner: Owner,
    deadline: Timestamp,
    /// Whether its declarations are withdrawn until its next beat.
    lapsed: bool,
    is_stopping: bool,
    /// The number of the last that has counted.
    harvest: u64,
}

impl OwnerRecord {
    fn describe(&self) -> OtherOwner {
        OtherOwner {
            id: self.owner.id.to_string(),
            deadline: self.deadline,
            lease: self.owner.lease,
        }
    }
}

/// What a process has published.
#[derive(Clone, Default)]
pub(crate) struct ProcessRecord {
    pub beat_at: Timestamp,
    /// Without its `work` and `figures`.
    pub beat: Beat,
    pub work: BTreeMap<String, String>,
    revision: Option<u64>,
}

impl ProcessRecord {
    /// Answers whether the busy list is now as the update expected.
    fn update_work(&mut self, update: &WorkUpdate) -> bool {
        match update.base {
            None => self.work.clear(),
            base if base != self.revision => return false,
            Some(_) => update.ended.iter().for_each(|name| _ = self.work.remove(name)),
        }
        self.work.extend(update.started.iter().cloned());
        self.revision = Some(update.revision);
        self.work.len() == update.size
    }
}

impl State {
    pub fn leave_signal(&mut self, process: &str, signal: String) {
        let mut waiting = self.signals.remove(process).unwrap_or_default();
        waiting.push_back(signal);
        self.signals.insert(process.to_owned(), waiting, self.now.plus(SIGNAL_KEPT_FOR));
        self.signalled.notify_waiters();
    }

    fn overdue_owners(&self) -> Vec<OtherOwner> {
        let overdue = self.owners.values().filter(|each| each.deadline <= self.now);
        let mut overdue: Vec<_> = overdue.map(OwnerRecord::describe).collect();
        overdue.sort_by_key(|other| other.deadline);
        overdue
    }

    pub fn is_overdue(&self, owner: &str) -> bool {
        self.owners.get(owner).is_some_and(|each| each.deadline < self.now)
    }

    /// The declarations in force, each after its owner's id.
    pub fn declarations(&self) -> impl Iterator<Item = (&str, &Declaration)> {
        let alive = self.owners.values().filter(|each| !each.lapsed).map(|each| &each.owner);
        alive.flat_map(|owner| owner.declarations.iter().map(|each| (&*owner.id, each)))
    }
}

#[async_trait]
impl Owners for MemoryStore {
    async fn join(&self, owner: &Owner) -> Result<()> {
        let mut state = self.step().await;
        let deadline = state.now.plus(owner.lease);
        let before = state.owners.get(&*owner.id);
        let (is_stopping, harvest) = before.map_or((false, 0), |it| (it.is_stopping, it.harvest));
        let record =
            OwnerRecord { owner: owner.clone(), deadline, lapsed: false, is_stopping, harvest };
        state.owners.insert(owner.id.to_string(), record);
        Ok(())
    }

    async fn beat(&self, owner: &Owner, beat: &Beat) -> Result<Option<Pulse>> {
        let mut state = self.step().await;
        let now = state.now;
        let Some(record) = state.owners.get_mut(&*owner.id) else { return Ok(None) };
        record.deadline = now.plus(owner.lease);
        record.lapsed = false;
        record.is_stopping |= beat.is_stopping;
        if !beat.figures.classes.is_empty() && beat.figures.number > record.harvest {
            record.harvest = beat.figures.number;
            state.add_figures(&beat.figures);
        }
        let expiry = now.plus(owner.lease.max(BEAT_KEPT_FOR));
        let mut process = state.processes.remove(&*owner.id).unwrap_or_default();
        process.beat_at = now;
        process.beat =
            Beat { work: WorkUpdate::default(), figures: Harvest::default(), ..beat.clone() };
        let has_work = process.update_work(&beat.work);
        state.processes.insert(owner.id.to_string(), process, expiry);
        let overdue = state.overdue_owners();
        Ok(Some(Pulse { now, overdue, has_orphans: !state.orphans.is_empty(), has_work }))
    }

    async fn namesakes(&self, owner: &Owner) -> Result<Vec<OtherOwner>> {
        let is_namesake = |other: &Owner| other.node_id == owner.node_id && other.id != owner.id;
        let state = self.step().await;
        let namesakes = state.owners.values().filter(|each| is_namesake(&each.owner));
        Ok(namesakes.map(OwnerRecord::describe).collect())
    }

    async fn overdue(&self) -> Result<(Timestamp, Vec<OtherOwner>)> {
        let state = self.step().await;
        Ok((state.now, state.overdue_owners()))
    }

    async fn fence(&self, owner: &str, why: Fence) -> Result<bool> {
        let state = &mut *self.step().await;
        let Some(record) = state.owners.get_mut(owner) else { return Ok(false) };
        let is_own = |open: &OpenLane| *open.lane.owner == *owner;
        let holds_jobs = state.lanes.values().any(|open| is_own(open) && !open.slots.is_empty());
        if let Fence::Silent(seen) | Fence::Overdue(seen) = why
            && seen != record.deadline
        {
            return Ok(false);
        }
        let withdrawn = if record.lapsed { Vec::new() } else { record.owner.declarations.clone() };
        if matches!(why, Fence::Overdue(_)) && holds_jobs && !record.owner.mortal {
            record.lapsed = true;
            state.review_partitions(&withdrawn);
            return Ok(false);
        }

        let is_dead = why != Fence::Leaving;
        let crashed = is_dead && !record.is_stopping;
        let mark = record.deadline.minus(record.owner.lease.saturating_mul(2));
        let long_run_mark = crashed.then_some(mark);
        let fenced: Vec<_> = state.lanes.extract_if(.., |_, open| is_own(open)).collect();
        for (id, OpenLane { lane, slots, .. }) in fenced {
            if slots.is_empty() {
                state.close_lane(&id, is_dead);
                continue;
            }
            let orphan = Orphan {
                lane: id.clone(),
                queue: lane.queue.to_string(),
                is_dead,
                crashed,
                long_run_mark,
            };
            state.orphans.insert(id, OrphanedLane { orphan, slots, account: None });
        }
        state.owners.remove(owner);
        state.review_partitions(&withdrawn);
        state.processes.remove(owner);
        state.signals.remove(owner);
        Ok(true)
    }

    async fn signal(&self, process: &str, signal: &str) -> Result<()> {
        self.step().await.leave_signal(process, signal.to_owned());
        Ok(())
    }

    fn inbox(&self, owner: &str) -> Arc<dyn Inbox> {
        Arc::new(OwnerInbox { store: self.clone(), owner: owner.to_owned() })
    }
}

struct OwnerInbox {
    store: MemoryStore,
    owner: String,
}

#[async_trait]
impl Inbox for OwnerInbox {
    async fn next(&self) -> Result<String> {
        let take = |state: &mut State| {
            let signal = state.signals.get_mut(&self.owner).and_then(VecDeque::pop_front);
            signal.ok_or_else(|| Arc::clone(&state.signalled))
        };
        Ok(self.store.wait_for(take).await)
    }
}
