//! Durable steps: the methods of [`JobContext`](super::JobContext) that use a job's journal.
//!
//! | File | Holds |
//! |---|---|
//! | `log.rs` | What a journal's entries add up to |
//! | `journal.rs` | One run's view of its journal, and its writes |
//! | `scribe.rs` | The task that sends those writes, one note at a time |
//! | `claim.rs` | One step's, wait's or call's use of its name |
//! | `rest.rs` | When a run is to be dropped, because it only waits |

mod call;
mod claim;
mod error;
mod journal;
pub(crate) mod log;
mod progress;
mod rest;
mod scribe;
mod step;
mod wait;

pub use error::StepError;
pub(super) use journal::{Halt, Journal, Seat};
pub(super) use rest::drive;
pub(crate) use scribe::{Holder, Reply};
