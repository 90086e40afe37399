//! Records: what the store knows of a job beside its payload.
//!
//! A job has a *record* if it keeps a result or is a child, and otherwise from its first step. Its
//! [route](crate::wire::Route) names the record, so every move of the job updates the record in the same
//! step. A record's id is random. It is the jid if exq made that, and otherwise an index leads from the
//! jid to the record of the latest job with that jid.
//!
//! A record has a *journal*, to which entries are only appended. A running job writes to it with
//! [`Note`]s in its lane's exchanges, so each is fenced, and is written once. Events and children add to
//! it too, and set the record's *news* to the length that the job must have read before it may rest.

pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{NewJob, Slot};
use crate::Result;
use crate::wire::{Report, Route, Timestamp};

/// The most bytes in a journal, and the most events.
pub(crate) const JOURNAL_BYTES: usize = 32 << 20;
pub(crate) const MOST_EVENTS: usize = 10_000;

#[async_trait]
pub(crate) trait Records {
    /// Reads the record that a jid or an id names. A success has its text only `with_value`.
    async fn record(&self, name: &str, with_value: bool) -> Result<Option<RecordReport>>;

    /// Waits, through any outage, until the job has ended or its record is gone.
    async fn ending(&self, id: &str) -> Result<()>;

    /// Reads a page of a journal. Only an empty page is the end.
    async fn journal(&self, id: &str, skip: usize) -> Result<Vec<Bytes>>;

    async fn checkpoint(&self, id: &str) -> Result<Option<Bytes>>;

    /// Appends an event's entry unless its name has had one, and wakes the job.
    async fn send(&self, id: &str, name: &str, entry: Bytes) -> Result<Sent>;

    /// Cancels a job, and some of the children that are to be cancelled.
    ///
    /// A running job's worker is signalled, and the job ends when it leaves its slot. Any other ends
    /// now, and goes from its set to its queue's front, for a worker or the caller to dispose of.
    async fn cancel(&self, id: &str) -> Result<Cancelled>;

    /// Cancels some of the children that earlier steps have left, and answers whether more may be left.
    async fn continue_withdrawals(&self) -> Result<bool>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RecordReport {
    pub id: String,
    /// If the index has it, and it is not the id.
    pub jid: Option<String>,
    pub whereabouts: Whereabouts,
    pub ending: Option<Report>,
    /// True at once, though a running job has its ending only when it leaves its slot.
    pub is_cancelled: bool,
    /// The ending's JSON: the value, or the reason as a string.
    pub text: Option<Bytes>,
    pub progress: Option<(u64, u64)>,
    pub queue: String,
    pub route: Option<Route>,
    /// Its score, if it is in a set.
    pub time: Option<Timestamp>,
    /// The id of its parent's record.
    pub parent: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    /// In a queue, the scheduled set or the retry set, or fetched and not yet opened.
    #[default]
    Waiting,
    Running,
    Resting,
    /// In the dead set.
    Dead,
    /// Nowhere. Only the ending is left, until the record expires.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sent {
    Yes,
    /// The name has had an event.
    Repeated,
    /// The wait for that name has timed out.
    Late,
    /// The job is gone. A dead job still takes events.
    Ended,
    Full,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Cancelled {
    /// Whether the job had not ended, and had not been cancelled.
    pub is_new: bool,
    /// Its payload, if that went to its queue.
    pub requeued: Option<Bytes>,
    /// Whether children may be left to cancel.
    pub is_unfinished: bool,
}

/// What a running job writes to its record. Either all of it is written, or none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Note {
    pub record: String,
    /// How many entries the job has read.
    pub known: usize,
    pub entries: Vec<Bytes>,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    /// Begins a run. It makes the record if there is none, and indexes it if `keep_result` is new.
    Open {
        route: Route,
        jid: String,
        keep_result: Option<Duration>,
    },
    /// The job's new payload. The runner knows the slot.
    Rewrite(Slot, Bytes),
    Checkpoint(Bytes),
    Progress(u64, u64),
    /// Decides what becomes of later events of this name.
    Event(String, Admission),
    /// Cancels the children of the call with this number.
    Abandon(u32),
    Spawn(Brood),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// The next is taken.
    Open,
    /// They are refused as [repeated](Sent::Repeated).
    Taken,
    /// They are refused as [late](Sent::Late), unless the name is taken.
    Late,
}

/// Children to enqueue, each with a record. It is refused if the job has been cancelled.
#[derive(Clone, Debug)]
pub(crate) struct Brood {
    pub call: u32,
    pub jobs: Vec<NewJob>,
    /// The records of earlier children whose places these take. Those that are dead are deleted. With
    /// any, the brood is refused unless the job has read its news.
    pub replaces: Vec<String>,
    /// Whether the store is full, so that the jobs count toward the overdraft.
    pub is_overdraft: bool,
}

impl Note {
    /// About what it costs an exchange, in jobs and in bytes.
    pub fn weight(&self) -> (usize, usize) {
        let (mut jobs, mut bytes) = (self.entries.len(), self.entries.iter().map(Bytes::len).sum());
        for change in &self.changes {
            match change {
                Change::Rewrite(_, value) | Change::Checkpoint(value) => bytes += value.len(),
                Change::Spawn(brood) => {
                    jobs += brood.jobs.len() + brood.replaces.len();
                    bytes += brood.jobs.iter().map(|job| job.payload.len()).sum::<usize>();
                }
                _ => {}
            }
        }
        (jobs.max(1), bytes)
    }
}

/// The answer to a [`Note`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Noted {
    /// It was written, and its entries are the only ones that the job had not read.
    Written,
    /// The journal has this length, and these are the next entries after those that the job has read.
    /// They show whether the note's own are there.
    Behind { length: usize, refusal: Option<Refusal>, entries: Vec<Bytes> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The job must read its journal first.
    News,
    /// This 0.1 worker is registered.
    Upgrade(String),
    Full,
    Other(String),
}

/// How a job with a record has ended, for the fate that carries this.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Conclusion {
    pub record: String,
    pub ending: Report,
    /// JSON: the value, or the reason as a string.
    pub text: Bytes,
    /// A last entry for its journal.
    pub entry: Option<Bytes>,
}
