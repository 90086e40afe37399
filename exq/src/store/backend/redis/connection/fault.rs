//! What went wrong with a request, and what that says about whether it ran.

use std::fmt::Display;

use redis::ServerError;

use crate::Error;
use crate::error::Setback;

/// An [`Error`] that doesn't know its address yet. The variants mean the same.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0}")]
    Unavailable(String),
    /// Unavailable, because the server has no room for another connection.
    #[error("{0}")]
    TooManyClients(String),
    #[error("{0}")]
    Unconfirmed(String),
    #[error("it is out of memory")]
    OutOfMemory,
    #[error("{0}")]
    Refused(String),
    #[error("its data is in format {0}")]
    UnknownFormat(String),
    #[error("the worker {0} is of an earlier release")]
    UpgradeUnfinished(String),
}

impl Fault {
    /// Classifies an error reply.
    pub(super) fn of(error: &ServerError) -> Self {
        let detail = error.details().unwrap_or_default();
        let text = format!("{} {}", error.code(), detail.trim_end_matches('.'));
        match error.code() {
            "OOM" => Self::OutOfMemory,
            "EXQFORMAT" => Self::UnknownFormat(detail.to_owned()),
            "EXQUPGRADE" => Self::UpgradeUnfinished(detail.to_owned()),
            "ASK" | "TRYAGAIN" => {
                Self::Unavailable(format!("the namespace is moving to another shard ({text})"))
            }
            "LOADING" | "BUSY" | "NOREPLICAS" | "MISCONF" => Self::Unavailable(text),
            _ if is_wrong_server(error) => Self::Unavailable(text),
            _ if detail.starts_with("max number of clients") => {
                Self::TooManyClients(format!("{text}; raise `maxclients`, or run fewer processes"))
            }
            "WRONGTYPE" => Self::Refused(format!(
                "{text}; delete or rename that key, or give exq a `namespace` of its own"
            )),
            // A proxy in front of shards says this in words of its own.
            code if code == "CROSSSLOT"
                || detail.contains("hash to the same slot")
                || detail.contains("non local key") =>
            {
                Self::Refused(format!(
                    "{text}; this Redis is sharded, so `namespace` needs a hash tag, such as \"{{exq}}\""
                ))
            }
            // Inside a script, a missing permission is a plain ERR, in words that vary by version.
            code if code == "NOPERM"
                || detail.starts_with("The user executing the script")
                || detail.starts_with("ACL failure") =>
            {
                Self::Refused(format!(
                    "{text}; the Redis user needs the namespace's keys, \
                     and `+@all -@admin -@dangerous` is enough for the commands"
                ))
            }
            _ => Self::Refused(text),
        }
    }

    /// Says which of several servers failed.
    pub(super) fn at(self, server: impl Display) -> Self {
        match self {
            Self::Unavailable(cause) => Self::Unavailable(format!("{server}: {cause}")),
            Self::TooManyClients(cause) => Self::TooManyClients(format!("{server}: {cause}")),
            Self::Unconfirmed(cause) => Self::Unconfirmed(format!("{server}: {cause}")),
            Self::Refused(cause) => Self::Refused(format!("{server}: {cause}")),
            Self::OutOfMemory | Self::UnknownFormat(_) | Self::UpgradeUnfinished(_) => self,
        }
    }

    /// Sums up a search in which every server failed. A refusal takes precedence, since it needs an
    /// operator.
    pub(super) fn of_all(faults: Vec<Self>) -> Self {
        let (mut causes, mut crowded) = (Vec::new(), None);
        for fault in faults {
            match fault {
                Self::Unavailable(cause) if causes.contains(&cause) => {}
                Self::Unavailable(cause) => causes.push(cause),
                Self::TooManyClients(_) => crowded = Some(fault),
                other => return other,
            }
        }
        crowded.unwrap_or_else(|| Self::Unavailable(causes.join("; ")))
    }

    pub(super) fn into_error(self, address: &str) -> Error {
        let address = address.to_owned();
        match self {
            Self::Unavailable(cause) | Self::TooManyClients(cause) => {
                Error::unavailable(address, cause)
            }
            Self::Unconfirmed(cause) => Error::Unconfirmed { address, cause },
            Self::OutOfMemory => Error::out_of_memory(address),
            Self::Refused(cause) => Error::Refused { address, cause },
            Self::UnknownFormat(format) => Error::UnknownFormat { address, format },
            Self::UpgradeUnfinished(process) => {
                Error::UpgradeUnfinished { address, process, source: Setback }
            }
        }
    }
}

/// Whether the reply means that this server is no longer the namespace's primary, or may not be.
pub(super) fn is_wrong_server(error: &ServerError) -> bool {
    matches!(error.code(), "READONLY" | "UNBLOCKED" | "MASTERDOWN" | "MOVED" | "CLUSTERDOWN")
}
