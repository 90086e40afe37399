//! Typed background jobs on Redis, which share queues with Sidekiq, Resque and Elixir's Exq.
//!
//! ```no_run
//! #[exq::job(queue = "mail", max_retries = 5)]
//! async fn send_welcome(user_id: u64, locale: String) -> exq::JobResult {
//!     println!("welcome, user {user_id} ({locale})");
//!     Ok(())
//! }
//!
//! #[exq::main]
//! async fn main() -> exq::JobResult {
//!     SendWelcome::enqueue(42, "en".into()).await?;
//!     Ok(()) // The workers start now, and run until SIGTERM or Ctrl-C.
//! }
//! ```
//!
//! Once `enqueue` returns `Ok`, the job runs at least once, or is in the dead set with the reason.
//! It can run more than once if a process dies under it, so make jobs idempotent.
//!
//! | To | See |
//! |---|---|
//! | Define a job | [`#[exq::job]`](macro@job), [`JobContext`], [`Outcome`] |
//! | Enqueue | [`Enqueue`], [`enqueue_all`], [`batch()`], [`Client`], [`init`] |
//! | Enqueue with a transaction | [`Prepared`], and `outbox` for PostgreSQL |
//! | Move or take back a waiting job | [`Enqueue::replace`], [`Client::withdraw`] |
//! | Get a result, or work in durable steps | [`track`], [`JobContext::step`], [`JobContext::call`], [`JobError`] |
//! | Run workers | [`#[exq::main]`](macro@main), [`App`], [`Config`], [`Middleware`] |
//! | Repeat or restrain jobs | [`Schedule`], [`Limit`], [`Gate`] |
//! | Share workers among tenants and queues | [`Enqueue::partition`], [`Enqueue::ordered_by`], [`Priority`], [`Pool`] |
//! | Inspect and manage | [`Api`] |
//! | Test | [`#[exq::test]`](macro@test), [`testing`] |
//!
//! | Cargo feature | Adds |
//! |---|---|
//! | `cli` (default) | Flags and subcommands for every `#[exq::main]` program, and the `exq` binary |
//! | `web` | The dashboard |
//! | `metrics` | Counters, histograms and gauges, through the `metrics` facade |
//! | `postgres` | The `outbox`: jobs that are enqueued when a transaction commits, on sqlx |
//! | `opentelemetry` | The trace context, carried from an enqueue to its runs |

#![warn(missing_docs, missing_debug_implementations)]

// A module imports only from those above it.
mod error;

mod config;
mod limit;
mod wire;

mod clock;
mod job;

mod store;

mod client;

mod cron;
mod run;
mod track;

mod shown;

pub mod api;

mod worker;

#[cfg(feature = "postgres")]
pub mod outbox;

mod signals;
#[cfg(any(feature = "cli", feature = "web"))]
mod words;

#[cfg(feature = "web")]
pub mod web;

#[cfg(feature = "cli")]
mod cli;

mod boot;
pub mod testing;

mod macros;

#[cfg(test)]
mod simulation;
// For the simulation's job.
#[cfg(test)]
extern crate self as exq;

// The exception to that order: the modules above report to `telemetry`, and it reads their types.
mod telemetry;

#[doc(hidden)]
#[path = "private.rs"]
pub mod __private;

pub use api::Api;
pub use client::{
    Batch, BatchState, BatchStatus, Child, Client, Enqueue, EnqueueAll, Enqueued, IntoChild,
    NewBatch, Outgoing, Prepared, batch, enqueue_all, init,
};
pub use config::{
    Concurrency, Config, Credentials, LogFormat, Mode, Pool, QueueConfig, UniqueTokens,
};
pub use cron::Schedule;
pub use error::{BoxError, Ending, Error, EventRefusal, Result};
pub use job::{Job, JobError, JobResult, JobValue, KeepsResult, Outcome, UniqueUntil};
pub use limit::Limit;
pub use macros::{job, main, test};
pub use run::{JobContext, Middleware, Pipeline, StepError, Work, Worked};
pub use track::{JobState, JobStatus, Progress, Tracked, track};
pub use wire::{Death, Priority};
pub use worker::{App, Gate, Handle, Health, HealthReason, Stop, Supervisor};
