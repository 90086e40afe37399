//! Copies of the whole state, for a simulation to look at and to roll back to.

use super::{MemoryStore, State};

pub(crate) struct Snapshot(State);

impl MemoryStore {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.state.lock().clone())
    }

    /// Whoever waits for a job or a signal must begin again, as after a broken connection.
    pub fn roll_back(&self, to: Snapshot) {
        *self.state.lock() = to.0;
    }
}

impl Snapshot {
    pub fn owners(&self) -> usize {
        self.0.owners.len()
    }

    /// Open or orphaned.
    pub fn lanes(&self) -> usize {
        self.0.lanes.len() + self.0.orphans.len()
    }

    /// The sequences that have a first job.
    pub fn sequences(&self) -> usize {
        self.0.queues.all().map(|backlog| backlog.sequences()).sum()
    }

    /// The records of jobs that are neither dead nor gone.
    pub fn live_records(&self) -> usize {
        self.0.records.live()
    }

    /// Where the jobs that are not dead are, for a person to read.
    pub fn whereabouts(&self) -> String {
        let State { queues, scheduled, retries, resting, lanes, orphans, .. } = &self.0;
        let queued = Vec::from_iter(queues.all().flat_map(|backlog| backlog.jobs()));
        let [scheduled, retries, resting] =
            [scheduled, retries, resting].map(|set| Vec::from_iter(set.iter()));
        let held = Vec::from_iter(lanes.values().flat_map(|lane| lane.slots.values()));
        let orphaned = Vec::from_iter(orphans.values().flat_map(|lane| lane.slots.values()));
        format!(
            "queued {queued:?}, scheduled {scheduled:?}, to be retried {retries:?}, \
             resting {resting:?}, held {held:?}, orphaned {orphaned:?}"
        )
    }

    /// Every job that is not dead.
    pub fn unfinished_jobs(&self) -> usize {
        let State { queues, scheduled, retries, resting, lanes, orphans, .. } = &self.0;
        let open = lanes.values().map(|lane| lane.slots.len());
        let held = open.chain(orphans.values().map(|lane| lane.slots.len()));
        queues.len() + scheduled.len() + retries.len() + resting.len() + held.sum::<usize>()
    }
}
