//! Commands for a process, as the peers spell them.

use std::fmt;

use serde::Deserialize;

use super::{Payload, Route};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Quiet,
    Stop,
    /// `pid` is the run's name in its process's busy list. Only Elixir's Exq needs it.
    Cancel {
        jid: String,
        pid: String,
    },
    /// exq's own: beat now, or be taken for dead.
    Challenge,
    /// exq's own: this queue's limits have room, and it is this process's turn.
    Wake(String),
    /// exq's own: cancel these jobs, if they run here.
    Abort(Victim),
}

/// Which running jobs to cancel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Victim {
    /// The job whose record has this id.
    Record(String),
    /// The members of this batch.
    Batch(String),
}

impl Victim {
    pub fn is(&self, payload: &[u8]) -> bool {
        match self {
            Self::Record(id) => Route::record_of(payload) == Some(id),
            Self::Batch(id) => {
                Payload::parse(payload).is_ok_and(|job| job.batch().as_deref() == Some(id))
            }
        }
    }
}

impl Signal {
    pub fn parse(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Cancel {
            jid: String,
        }

        match text {
            "TSTP" => Some(Self::Quiet),
            "TERM" => Some(Self::Stop),
            "PING" => Some(Self::Challenge),
            _ if let Some(queue) = text.strip_prefix("WAKE:") => Some(Self::Wake(queue.to_owned())),
            _ if let Some(victim) = text.strip_prefix("ABORT:") => {
                Some(Self::Abort(match victim.split_once(':')? {
                    ("record", id) => Victim::Record(id.to_owned()),
                    ("batch", id) => Victim::Batch(id.to_owned()),
                    _ => return None,
                }))
            }
            _ => {
                let Cancel { jid } = serde_json::from_str(text.strip_prefix("CANCEL:")?).ok()?;
                Some(Self::Cancel { jid, pid: String::new() })
            }
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Quiet => f.write_str("TSTP"),
            Self::Stop => f.write_str("TERM"),
            Self::Challenge => f.write_str("PING"),
            Self::Wake(queue) => write!(f, "WAKE:{queue}"),
            Self::Abort(Victim::Record(id)) => write!(f, "ABORT:record:{id}"),
            Self::Abort(Victim::Batch(id)) => write!(f, "ABORT:batch:{id}"),
            Self::Cancel { jid, pid } => {
                write!(f, "CANCEL:{}", serde_json::json!({ "jid": jid, "pid": pid }))
            }
        }
    }
}
