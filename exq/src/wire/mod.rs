//! The job JSON and the signals that exq shares with Exq, Sidekiq and Resque. No I/O.

mod abridge;
mod active_job;
mod backtrace;
mod class;
mod compose;
mod crashes;
mod death;
mod id;
mod journal;
mod payload;
mod rewrite;
mod route;
mod scan;
mod signal;
mod time;

pub(crate) use abridge::{abridged, from_ends};
pub(crate) use active_job::ActiveJob;
pub(crate) use backtrace::sidekiq_backtrace;
pub(crate) use class::{canonical_class, without_elixir_prefix};
pub(crate) use compose::{Draft, Uniqueness};
pub(crate) use crashes::Crashes;
pub use death::Death;
pub(crate) use death::{CAUSES_FIELD, OnDead, PanicTrace};
#[cfg(test)]
pub(crate) use id::draw_ids_from_the_seed;
pub(crate) use id::{new_boot_id, new_jid, parse_boot_id};
pub(crate) use journal::{JournalEntry, Report, Spawned};
pub(crate) use payload::{ClassAndArgs, Payload, Unreadable};
pub(crate) use rewrite::Rewrite;
pub use route::Priority;
pub(crate) use route::{Route, Sequence, Ticket, decode_name, encode_name};
pub(crate) use signal::{Signal, Victim};
pub(crate) use time::Timestamp;

/// Where a job goes when nothing names its queue.
pub(crate) const DEFAULT_QUEUE: &str = "default";

/// The fields that hold the id of the batch of which a job is a member, or a callback.
pub(crate) const BATCH_FIELD: &str = "exq_batch";
pub(crate) const CALLBACK_FIELD: &str = "exq_callback";

/// The field that holds the sequences of a child's ancestors, with spaces between them.
pub(crate) const ANCESTRY_FIELD: &str = "exq_above";

/// The `error_class` of a job that was cancelled.
pub(crate) const CANCELLED_CLASS: &str = "exq::Cancelled";

/// The field that holds when a cron job's tick was due.
pub(crate) const TICK_FIELD: &str = "exq_tick";

/// The label by which exq's own process records are told from Sidekiq's.
pub(crate) const OWN_LABEL: &str = "exq-rs";

/// A running job's name in its process's busy list.
pub(crate) fn run_name(lane: u64, slot: u32) -> String {
    format!("{lane}-{slot}")
}
