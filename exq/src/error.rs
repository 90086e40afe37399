//! What can go wrong in exq itself. A job's own error is any [`BoxError`].

use std::sync::Arc;

/// Any error. What `?` converts to inside a job.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of an exq operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of exq. No variant ever holds a password.
///
/// After a failed enqueue the job is surely not stored, unless the error is
/// [`Unconfirmed`](Self::Unconfirmed) or [`PartialBatch`](Self::PartialBatch).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a value that exq can't use.
    #[error("{setting}: {problem}")]
    #[non_exhaustive]
    Config {
        /// The setting, as it was spelled where it was set.
        setting: String,
        /// The value, and what is accepted instead.
        problem: String,
    },

    /// Redis can't be reached, or is not ready. Nothing was changed, so trying again is safe.
    ///
    /// A job that returns this error, also as the source of its own, snoozes and uses no attempt.
    #[error("Redis at {address} is unavailable, and nothing was stored: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// Where Redis was looked for.
        address: String,
        /// What went wrong.
        cause: String,
        #[doc(hidden)]
        source: Setback,
    },

    /// Redis was sent a request and never answered, so the request may or may not have taken effect.
    /// Or too few [replicas](crate::Config::wait_for_replicas) confirmed it, so a failover may undo it.
    #[error("Redis at {address} did not answer, so the request may or may not be stored: {cause}")]
    #[non_exhaustive]
    Unconfirmed {
        /// Where the request was sent.
        address: String,
        /// What went wrong.
        cause: String,
    },

    /// Redis is at its `maxmemory`. Nothing was changed.
    ///
    /// A running job gets this only once `maxmemory_allowance` is used up. If it returns the error,
    /// also as the source of its own, it snoozes and uses no attempt.
    #[error(
        "Redis at {address} is out of memory, and nothing was stored; \
         let the workers drain the queues, or raise `maxmemory`"
    )]
    #[non_exhaustive]
    OutOfMemory {
        /// The server that is full.
        address: String,
        #[doc(hidden)]
        source: Setback,
    },

    /// Redis answered, but can't be used like this: a wrong password or certificate, a missing
    /// permission, a key of the wrong type, or a version that is too old. Waiting won't help.
    #[error("Redis at {address} refused: {cause}")]
    #[non_exhaustive]
    Refused {
        /// The server that refused.
        address: String,
        /// What it refused, and the way out where there is one.
        cause: String,
    },

    /// A later release of exq has changed how jobs are stored. Nothing was changed.
    #[error(
        "Redis at {address} holds this namespace in format {format:?}, which a later release of \
         exq wrote; upgrade exq"
    )]
    #[non_exhaustive]
    UnknownFormat {
        /// The server that holds the namespace.
        address: String,
        /// The version of the format, as Redis records it.
        format: String,
    },

    /// A job needs a feature that one of the registered workers is too old for. Nothing was changed.
    ///
    /// A job that returns this error, also as the source of its own, snoozes and uses no attempt.
    #[error(
        "nothing was stored: the job uses a feature that exq 0.1 lacks, and the 0.1 worker \
         {process:?} is registered in Redis at {address}; finish the upgrade, so that no 0.1 \
         worker is left, and run `recover` if that one is dead"
    )]
    #[non_exhaustive]
    UpgradeUnfinished {
        /// The server that holds the namespace.
        address: String,
        /// The id of one such worker.
        process: String,
        #[doc(hidden)]
        source: Setback,
    },

    /// A job can't be stored as it was given.
    #[error("can't enqueue {class}: {problem}")]
    #[non_exhaustive]
    InvalidJob {
        /// The job's name.
        class: String,
        /// The argument or option at fault, and why.
        problem: String,
    },

    /// A call was given something that it doesn't accept.
    #[error("{problem}")]
    #[non_exhaustive]
    InvalidInput {
        /// What was given, and what is accepted.
        problem: String,
    },

    /// No batch has this id.
    #[error("there is no batch {id:?}: the id or the namespace is wrong, or the batch has expired")]
    #[non_exhaustive]
    UnknownBatch {
        /// What was asked for.
        id: String,
    },

    /// Storing a batch's members failed part of the way. The stored members will run. Unless a
    /// running member was adding them, the batch doesn't end, and no callback fires, until it is made again
    /// with the same [`id`](crate::NewBatch::id).
    ///
    /// If the cause is [`Unconfirmed`](Self::Unconfirmed), one more step may have been stored,
    /// which may have completed the batch. The batch's status shows whether it did.
    #[error(
        "batch {id} was cut short after {stored} of {total} jobs, which will run; at the next step, {cause}"
    )]
    #[non_exhaustive]
    PartialBatch {
        /// The batch's id.
        id: String,
        /// How many of the jobs, from the first, were stored or refused as duplicates.
        stored: usize,
        /// How many there were.
        total: usize,
        /// Why the next step failed.
        cause: Box<Error>,
    },

    /// No job that can be tracked has this jid.
    #[error(
        "there is no job {jid:?} to track: the jid or the namespace is wrong, the job keeps no \
         result, or its result has expired"
    )]
    #[non_exhaustive]
    UnknownJob {
        /// What was asked for.
        jid: String,
    },

    /// A tracked job has ended without a result.
    #[error("job {jid} {}", ending.with_reason(reason.as_deref()))]
    #[non_exhaustive]
    NoResult {
        /// The job's id.
        jid: String,
        /// How it ended.
        ending: Ending,
        /// The error that it died of, if it did.
        reason: Option<String>,
    },

    /// A job can't take an event. Nothing was changed.
    #[error("job {jid} can't take the event {name:?}: {why}")]
    #[non_exhaustive]
    EventRefused {
        /// The job's id.
        jid: String,
        /// The event's name.
        name: String,
        /// Why not.
        why: EventRefusal,
    },

    /// There is no current client to enqueue with.
    #[error(
        "there is no exq client: use `#[exq::main]`, call `exq::init(config).await?` at start-up, \
         or enqueue through a client with `client.enqueue(job)`; in a test, use `#[exq::test]`"
    )]
    NoClient,

    /// The process already has its client.
    #[error(
        "the process already has its exq client, from `#[exq::main]` or `exq::init`; \
         make further ones with `Client::connect`"
    )]
    AlreadyInitialized,

    /// The `mode` setting rules the operation out.
    #[error("can't {operation} in mode `{mode}`; set `mode` to `{needed}`")]
    #[non_exhaustive]
    WrongMode {
        /// What was attempted.
        operation: &'static str,
        /// The mode in force.
        mode: String,
        /// A mode that allows it.
        needed: &'static str,
    },

    /// The workers can't start: no jobs, two jobs with one name, missing state, or a bad limit or
    /// schedule.
    #[error("can't start the workers: {problem}")]
    #[non_exhaustive]
    Boot {
        /// What is wrong, where, and how to mend it.
        problem: String,
    },

    /// The workers have stopped, or are stopping.
    #[error("the workers have been shut down")]
    Stopped,

    /// PostgreSQL failed a statement on the outbox.
    #[error("{problem}")]
    #[non_exhaustive]
    Outbox {
        /// What failed, and the way out where there is one.
        problem: String,
        /// The `sqlx::Error`.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },

    /// A task that was added with `App::service` failed, or the dashboard's server did.
    #[error("a service failed: {source}")]
    #[non_exhaustive]
    Service {
        /// The task's own error.
        source: Arc<dyn std::error::Error + Send + Sync>,
    },
}

/// How a job has ended without succeeding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It had no retries left, gave up, or kept crashing its process.
    Dead,
    /// It was cancelled.
    Cancelled,
    /// An operator deleted it, or it was [withdrawn](crate::Client::withdraw).
    Deleted,
    /// A later call has [replaced](crate::Enqueue::replace) or debounced it.
    Superseded,
    /// It is a child that was never enqueued, because an equal unique job or a live job with its jid was.
    Duplicate,
}

impl Ending {
    /// What the job did, as the rest of a sentence.
    pub(crate) fn with_reason(self, reason: Option<&str>) -> String {
        match (self, reason) {
            (Self::Dead, Some(reason)) => format!("is dead: {reason}"),
            (Self::Dead, None) => "is dead".to_owned(),
            (Self::Cancelled, _) => "was cancelled".to_owned(),
            (Self::Deleted, _) => "was deleted".to_owned(),
            (Self::Superseded, _) => "was replaced by a later job".to_owned(),
            (Self::Duplicate, holder) => {
                format!("was refused as a duplicate of {}", holder.unwrap_or("another job"))
            }
        }
    }
}

/// Why a job can't take an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EventRefusal {
    /// The name has had its one event.
    #[error("it has had one of that name")]
    Repeated,
    /// The job's wait for it has timed out.
    #[error("its wait has timed out")]
    Late,
    /// The job has succeeded, or has been deleted.
    #[error("it has ended")]
    Ended,
    /// The job has had 10,000 events, or its journal has no room.
    #[error("it has had 10,000 events, or its journal would pass 32 MiB")]
    Full,
}

/// The source of the errors for which a job snoozes. `anyhow` and `#[error(transparent)]` hide the
/// type of the error that they wrap, but they pass its source on.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the same call may succeed later")]
pub struct Setback;

impl Error {
    /// Whether the same call may succeed later, with nothing changed but time.
    ///
    /// Repeating an enqueue after [`Unconfirmed`](Self::Unconfirmed) may store a second copy.
    pub fn is_transient(&self) -> bool {
        matches!(
            self,
            Self::Unavailable { .. }
                | Self::Unconfirmed { .. }
                | Self::OutOfMemory { .. }
                | Self::UpgradeUnfinished { .. }
        )
    }

    pub(crate) fn unavailable(address: impl Into<String>, cause: impl Into<String>) -> Self {
        Self::Unavailable { address: address.into(), cause: cause.into(), source: Setback }
    }

    pub(crate) fn out_of_memory(address: impl Into<String>) -> Self {
        Self::OutOfMemory { address: address.into(), source: Setback }
    }

    pub(crate) fn config(setting: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::Config { setting: setting.into(), problem: problem.into() }
    }

    pub(crate) fn boot(problem: impl Into<String>) -> Self {
        Self::Boot { problem: problem.into() }
    }

    pub(crate) fn input(problem: impl Into<String>) -> Self {
        Self::InvalidInput { problem: problem.into() }
    }
}
