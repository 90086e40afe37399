//! What the store should know, worked out from its steps alone. It rolls back with the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tenancy::Tenancy;
use crate::store::Slot;
use crate::wire::Timestamp;

#[derive(Clone, Default)]
pub(super) struct Ledger {
    /// By jid.
    pub jobs: BTreeMap<String, JobEntry>,
    /// By id.
    pub lanes: BTreeMap<String, LaneEntry>,
    /// When each job of the queue with a rate was fetched, unless it was then sent away unstarted.
    pub starts: Vec<(Timestamp, String)>,
    pub ticks: Vec<Timestamp>,
    pub tenancy: Tenancy,
}

#[derive(Clone, Default)]
pub(super) struct JobEntry {
    /// It must not be fetched sooner.
    pub due: Timestamp,
    /// Its lock's token, and whether the job's start releases it.
    pub lock: Option<(String, bool)>,
    /// If it is a callback: its batch's members, and whether it needs them all to succeed.
    pub awaits: Option<(Vec<String>, bool)>,
    pub partition: String,
    /// Whether it holds its sequence if it is dead, until it succeeds or is deleted.
    pub holds: bool,
    pub fetches: u32,
    /// How many extra runs the job may have: one for each retry, and one for each fence of its
    /// lane.
    pub repeats_allowed: u32,
    /// Whether it succeeded, once it has succeeded or died.
    pub end: Option<bool>,
    /// How often it has moved, which shows whether a rollback touches it.
    pub moves: u32,
}

#[derive(Clone)]
pub(super) struct LaneEntry {
    pub owner: Arc<str>,
    pub queue: Arc<str>,
    /// The number of its last exchange.
    pub number: u64,
    /// The jid in each slot.
    pub slots: BTreeMap<Slot, String>,
    /// Once its owner has been declared dead: how many suspects that owner was running.
    pub suspects: Option<u32>,
}

impl Ledger {
    /// The jids in the open lanes of a queue.
    pub fn held(&self, queue: &str) -> impl Iterator<Item = &String> {
        let open =
            self.lanes.values().filter(move |it| it.suspects.is_none() && *it.queue == *queue);
        open.flat_map(|lane| lane.slots.values())
    }
}
