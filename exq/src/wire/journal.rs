//! The entries of a job's journal, each of which is one JSON object.
//!
//! The job appends most of them. The store's scripts write `child`, `cancelled` and `revived`.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum JournalEntry {
    Step {
        name: String,
        began: Timestamp,
        at: Timestamp,
        value: Box<RawValue>,
    },
    Sleep {
        name: String,
        at: Timestamp,
        until: Timestamp,
    },
    Wait {
        name: String,
        at: Timestamp,
        until: Timestamp,
    },
    /// Of an event and a timeout with one name, the first counts, unless a `Verdict` has opened the name.
    Event {
        name: String,
        at: Timestamp,
        value: Box<RawValue>,
    },
    Timeout {
        name: String,
        at: Timestamp,
    },
    /// A run could or couldn't read the event. One that has never fitted stands until the next replaces it.
    Verdict {
        name: String,
        fits: bool,
    },
    /// `number` tells the call's children from those of the job's other calls.
    Call {
        name: String,
        at: Timestamp,
        number: u32,
        class: String,
        count: usize,
    },
    /// Children that were enqueued in the step that wrote this.
    Spawn {
        name: String,
        children: Vec<Spawned>,
    },
    /// `text` is the child's value, or else the reason as a string.
    Child {
        id: String,
        at: Timestamp,
        report: Report,
        text: Box<RawValue>,
    },
    /// The job dropped this step or wait, and went on without it.
    Abandoned {
        name: String,
        began: Timestamp,
        at: Timestamp,
    },
    /// The job was buried for the failures of these calls.
    Unhandled {
        names: Vec<String>,
    },
    Cancelled {
        at: Timestamp,
    },
    /// The job has left the dead set, to run again.
    Revived {
        at: Timestamp,
    },
}

/// A child's index in its call, the id of its record, and its jid if that is another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Spawned(pub usize, pub String, pub Option<String>);

/// How a job has ended, or what else its parent must know.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Report {
    Succeeded,
    Dead,
    Cancelled,
    Deleted,
    /// A later job has taken its place.
    Superseded,
    /// The child was refused, since an equal job is there.
    Duplicate,
    /// The child succeeded, but its parent's journal has no room for the value.
    Oversized,
    /// The child was dead, and runs again.
    Revived,
}

impl Report {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
            Self::Deleted => "deleted",
            Self::Superseded => "superseded",
            Self::Duplicate => "duplicate",
            Self::Oversized => "oversized",
            Self::Revived => "revived",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        serde_json::from_value(text.into()).ok()
    }
}

impl JournalEntry {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    pub fn to_bytes(&self) -> Bytes {
        // No entry has a map, so this can't fail.
        serde_json::to_vec(self).unwrap_or_default().into()
    }
}
