//! One entry of a queue, a set or a process's slots.

use std::borrow::Cow;
use std::time::SystemTime;

use serde::de::DeserializeOwned;

use crate::job::decode_args;
use crate::store::{Entry, Place};
use crate::wire::{
    CAUSES_FIELD, Crashes, PanicTrace, Payload, Route, Timestamp, sidekiq_backtrace,
};
use crate::{Error, Job, Priority, Result};

/// Where a [`StoredJob`] was seen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Location {
    /// Waiting in this queue.
    Queue(String),
    /// In the scheduled set.
    Scheduled,
    /// In the retry set.
    Retries,
    /// Waiting for a time, an event or its children.
    Resting,
    /// In the dead set.
    Dead,
    /// Held by a process.
    #[non_exhaustive]
    Running {
        /// The queue that it was taken from.
        queue: String,
    },
    /// Held by a process that has died, until it is [recovered](super::Api::recover).
    #[non_exhaustive]
    AwaitingRecovery {
        /// The id of that process, or of the Elixir node.
        process: String,
        /// The queue that it was taken from, and goes back to.
        queue: String,
    },
    /// Waiting for a batch to end.
    #[non_exhaustive]
    Callback {
        /// The batch's id.
        batch: String,
    },
    /// The job of a [stored schedule](super::Api::put_schedule).
    #[non_exhaustive]
    Schedule {
        /// The schedule's name.
        name: String,
    },
}

impl Location {
    /// The queue that a job here is in or was taken from, whatever its payload says.
    pub(super) fn queue(&self) -> Option<&str> {
        match self {
            Self::Queue(queue) | Self::Running { queue } | Self::AwaitingRecovery { queue, .. } => {
                Some(queue)
            }
            Self::Scheduled
            | Self::Retries
            | Self::Resting
            | Self::Dead
            | Self::Callback { .. }
            | Self::Schedule { .. } => None,
        }
    }
}

impl From<&Place> for Location {
    fn from(place: &Place) -> Self {
        match place {
            Place::Queue(queue) | Place::Routed { queue, .. } => Self::Queue(queue.clone()),
            Place::Scheduled => Self::Scheduled,
            Place::Retry => Self::Retries,
            Place::Resting => Self::Resting,
            Place::Dead => Self::Dead,
        }
    }
}

/// A job as it was when it was read.
///
/// An entry that is not a job is listed too: [`unreadable`](Self::unreadable) then says why, and
/// everything but [`raw`](Self::raw), its location and its time is `None`.
#[derive(Clone, Debug)]
pub struct StoredJob {
    pub(crate) entry: Entry,
    location: Location,
    summary: Result<Summary, String>,
}

#[derive(Clone, Debug)]
struct Summary {
    class: String,
    args: String,
    queue: String,
    jid: Option<String>,
    batch: Option<String>,
    route: Route,
    failures: u32,
    crashes: Crashes,
    error_class: Option<String>,
    error_message: Option<String>,
    enqueued_at: Option<Timestamp>,
    failed_at: Option<Timestamp>,
}

impl StoredJob {
    pub(crate) fn new(entry: Entry, location: Location) -> Self {
        let summarize = |job: Payload<'_>| Summary {
            class: job.call().class.into_owned(),
            args: job.call().args.into_owned(),
            queue: location.queue().map_or_else(|| job.queue().into_owned(), str::to_owned),
            jid: job.jid().map(Cow::into_owned),
            batch: job.batch().map(Cow::into_owned),
            route: job.route().unwrap_or_default(),
            failures: job.failures(),
            crashes: job.crashes().unwrap_or_default(),
            error_class: job.error_class().map(Cow::into_owned),
            error_message: job.error_message().map(Cow::into_owned),
            enqueued_at: job.enqueued_at(),
            failed_at: job.failed_at(),
        };
        let summary = Payload::parse(&entry.payload).map(summarize).map_err(|why| why.to_string());
        Self { entry, location, summary }
    }

    fn summary(&self) -> Option<&Summary> {
        self.summary.as_ref().ok()
    }

    /// The stored bytes.
    pub fn raw(&self) -> &[u8] {
        &self.entry.payload
    }

    /// Why the entry is not a job, if it isn't.
    pub fn unreadable(&self) -> Option<&str> {
        self.summary.as_ref().err().map(String::as_str)
    }

    /// Where it was.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// When it is due, in the scheduled and retry sets. When it died, in the dead set. When it wakes at
    /// the latest, if it rests and doesn't wait only for children. A [successor](Self::is_successor) has none.
    pub fn time(&self) -> Option<SystemTime> {
        let is_set = |time: &Timestamp| {
            *time < Timestamp::MAX || !(self.location == Location::Resting || self.is_successor())
        };
        self.entry.time.filter(is_set).map(SystemTime::from)
    }

    /// Whether it waits in the scheduled set for the end of the run that it was debounced behind, or was to
    /// [replace](crate::Enqueue::replace).
    pub fn is_successor(&self) -> bool {
        (&self.location, self.entry.time) == (&Location::Scheduled, Some(Timestamp::MAX))
            && self.record_id().is_some()
    }

    /// Its id. A job from Resque has none until it fails.
    pub fn jid(&self) -> Option<&str> {
        self.summary()?.jid.as_deref()
    }

    /// Its class as it was written. For an ActiveJob wrapper, the real one.
    pub fn class(&self) -> Option<&str> {
        Some(&self.summary()?.class)
    }

    /// The queue that it is in, came from or will go to.
    pub fn queue(&self) -> Option<&str> {
        Some(&self.summary()?.queue)
    }

    /// Its arguments, as the text of a JSON array.
    pub fn args(&self) -> Option<&str> {
        Some(&self.summary()?.args)
    }

    /// The id of the batch of which it is a member.
    pub fn batch_id(&self) -> Option<&str> {
        self.summary()?.batch.as_deref()
    }

    /// The name of its partition, if it has one.
    pub fn partition(&self) -> Option<&str> {
        Some(&*self.summary()?.route.partition).filter(|name| !name.is_empty())
    }

    /// Its priority within its partition.
    pub fn priority(&self) -> Priority {
        self.summary().map(|summary| summary.route.priority).unwrap_or_default()
    }

    /// The name of its [sequence](crate::Enqueue::ordered_by), if it has one.
    pub fn sequence(&self) -> Option<&str> {
        Some(&self.summary()?.route.sequence.as_ref()?.name)
    }

    /// Whether it is dead, and keeps the rest of its sequence waiting until it is retried or deleted.
    pub fn holds_sequence(&self) -> bool {
        self.location == Location::Dead && self.summary().is_some_and(|it| it.route.holds())
    }

    /// The name under which [`Api::record`](super::Api::record) finds its steps, if it has a record.
    pub fn record_id(&self) -> Option<&str> {
        self.summary()?.route.record.as_deref()
    }

    /// How many of its runs have failed.
    pub fn failures(&self) -> u32 {
        self.summary().map_or(0, |summary| summary.failures)
    }

    /// How many processes have died while they ran it, since one of its runs last ended.
    pub fn crashes(&self) -> u32 {
        self.summary().map_or(0, |summary| summary.crashes.deaths())
    }

    /// Whether it waits because of its [`crashes`](Self::crashes). Such a job runs apart from other
    /// suspects, and the last process that took it was running one. It moves between the scheduled
    /// set and its queue until a process has a turn for it.
    pub fn waits_as_suspect(&self) -> bool {
        matches!(self.location, Location::Scheduled | Location::Queue(_))
            && self.summary().is_some_and(|summary| summary.crashes.waiting)
    }

    /// The type of its last error.
    pub fn error_class(&self) -> Option<&str> {
        self.summary()?.error_class.as_deref()
    }

    /// The message of its last error.
    pub fn error_message(&self) -> Option<&str> {
        self.summary()?.error_message.as_deref()
    }

    /// The causes of the error that it died of, the outermost first.
    pub fn error_causes(&self) -> Vec<String> {
        self.field(CAUSES_FIELD).unwrap_or_default()
    }

    /// The file, line and column of the panic that it died of.
    pub fn panicked_at(&self) -> Option<String> {
        self.field(PanicTrace::FIELD).map(|trace: PanicTrace| trace.at)
    }

    /// The frames of the panic that it died of, or those that Sidekiq kept of its error, the innermost first.
    pub fn backtrace(&self) -> Vec<String> {
        let own = self.field(PanicTrace::FIELD).map(|trace: PanicTrace| trace.backtrace);
        own.or_else(|| sidekiq_backtrace(&self.payload()?)).unwrap_or_default()
    }

    /// When its latest or next run became, or becomes, due.
    pub fn enqueued_at(&self) -> Option<SystemTime> {
        self.summary()?.enqueued_at.map(SystemTime::from)
    }

    /// When it first failed.
    pub fn failed_at(&self) -> Option<SystemTime> {
        self.summary()?.failed_at.map(SystemTime::from)
    }

    /// Any field of its payload, if it is there and is a `T`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        self.payload()?.field(name)
    }

    pub(crate) fn payload(&self) -> Option<Payload<'_>> {
        Payload::parse(self.raw()).ok()
    }

    /// Whether its class is the name of `J`, or one of its aliases.
    pub fn is<J: Job>(&self) -> bool {
        let Some(class) = self.class().map(crate::wire::canonical_class) else { return false };
        [J::NAME]
            .iter()
            .chain(J::SPEC.aliases)
            .any(|name| crate::wire::canonical_class(name) == class)
    }

    /// Decodes it to its type, as a worker would.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`] if it is unreadable, is another job, or has arguments that don't fit.
    pub fn decode<J: Job>(&self) -> Result<J> {
        let refuse =
            |why: &dyn std::fmt::Display| Error::input(format!("not a {}: {why}", J::NAME));
        match &self.summary {
            Err(why) => Err(refuse(why)),
            Ok(job) if !self.is::<J>() => {
                Err(refuse(&format_args!("its class is {:?}", job.class)))
            }
            Ok(job) => decode_args(&job.args).map_err(|why| refuse(&why)),
        }
    }
}
