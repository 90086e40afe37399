//! The store in memory: plain data behind one mutex. It is also the specification of the store on
//! Redis, so it is written to be read.
//!
//! No result depends on the order of a hash map, so that a simulation can be replayed.

mod expiring;
#[cfg(test)]
mod snapshot;
mod sorted_set;
mod step;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use expiring::Expiring;
use parking_lot::Mutex;
pub(crate) use sorted_set::SortedSet;
use step::Step;
use tokio::sync::Notify;

use crate::clock::Clock;
use crate::config::Settings;
use crate::store::batches::memory::BatchBook;
use crate::store::figures::memory::FigureBook;
use crate::store::handover::memory::Handovers;
use crate::store::lanes::memory::OpenLane;
use crate::store::limits::memory::Limits;
use crate::store::orphans::memory::OrphanedLane;
use crate::store::owners::memory::{OwnerRecord, ProcessRecord};
use crate::store::queue::memory::Lists;
use crate::store::records::memory::RecordBook;
use crate::store::reports::counters::Counters;
use crate::store::retention::{Evicted, Retention};
use crate::store::schedules::memory::ScheduleBook;
use crate::store::timed::Claim;
use crate::store::unique::memory::Holders;
use crate::store::{PAGE_BYTES, Slot};
use crate::wire::Timestamp;

#[derive(Clone)]
pub(crate) struct MemoryStore {
    state: Arc<Mutex<State>>,
    clock: Clock,
}

/// Every job is in exactly one of `queues`, `scheduled`, `retries`, `resting`, `dead`, `lanes` and `orphans`.
#[derive(Clone, Default)]
pub(crate) struct State {
    /// The time of the step under way.
    pub now: Timestamp,
    /// This process's own.
    pub retention: Retention,
    /// By the step under way.
    pub evicted: Evicted,

    pub queues: Lists,
    pub scheduled: SortedSet,
    pub retries: SortedSet,
    pub resting: SortedSet,
    pub dead: SortedSet,
    pub records: RecordBook,
    /// Which scheduler promotes the due jobs.
    pub claim: Option<Claim>,
    pub locks: Holders,
    pub handovers: Handovers,
    pub counters: Counters,
    pub figures: FigureBook,
    pub changes: Expiring<String, String>,
    pub batches: BatchBook,
    pub limits: Limits,
    /// Each cron schedule's cursor.
    pub cursors: Expiring<String, Bytes>,
    pub schedules: ScheduleBook,

    pub lanes: BTreeMap<String, OpenLane>,
    pub orphans: BTreeMap<String, OrphanedLane>,
    /// By lane: the runs that were told to stop.
    pub cancels: BTreeMap<String, BTreeMap<Slot, String>>,
    /// The settled lanes of dead owners.
    pub tombstones: Expiring<String, ()>,

    pub owners: BTreeMap<String, OwnerRecord>,
    pub processes: Expiring<String, ProcessRecord>,
    pub signals: Expiring<String, VecDeque<String>>,
    pub signalled: Arc<Notify>,
}

impl MemoryStore {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        let state = State { retention: Retention::of(settings), ..State::default() };
        Self { state: Arc::new(Mutex::new(state)), clock }
    }

    /// Begins an atomic step, which lasts as long as the guard.
    pub async fn step(&self) -> Step<'_> {
        // Nothing here waits for I/O, so a loop of steps would otherwise never yield its thread.
        tokio::task::coop::consume_budget().await;
        let mut state = self.state.lock();
        state.advance(self.clock.now());
        Step(state)
    }

    /// Waits until `look` finds something. When it finds nothing, `look` gives the `Notify` that
    /// will tell of a change.
    pub async fn wait_for<T>(&self, look: impl Fn(&mut State) -> Result<T, Arc<Notify>>) -> T {
        loop {
            let notified = {
                let mut state = self.step().await;
                match look(&mut state) {
                    Ok(found) => return found,
                    // Made within the step, so that a change just after the look still wakes it.
                    Err(changed) => changed.notified_owned(),
                }
            };
            notified.await;
        }
    }
}

impl State {
    /// Sets the time of a new step, and forgets what has expired by then.
    fn advance(&mut self, clock: Timestamp) {
        // No two steps share a time, however coarse the clock, unless it has really been set back.
        let was_set_back = self.now.since(clock) > Duration::from_secs(1);
        let earliest = self.now.plus(Duration::from_micros(1));
        self.now = if was_set_back { clock } else { clock.max(earliest) };

        self.locks.purge(self.now);
        self.handovers.purge(self.now);
        self.records.purge(self.now);
        self.batches.purge(self.now);
        self.counters.purge(self.now);
        self.figures.purge(self.now);
        self.changes.purge(self.now);
        self.limits.purge(self.now);
        self.cursors.purge(self.now);
        self.tombstones.purge(self.now);
        self.processes.purge(self.now);
        self.signals.purge(self.now);
    }
}

/// For `take_while`: accepts payloads until they have filled a page. The first always fits.
pub(crate) fn page_budget() -> impl FnMut(&Bytes) -> bool {
    let mut bytes = 0;
    move |payload| {
        let has_room = bytes < PAGE_BYTES;
        bytes += payload.len();
        has_room
    }
}
