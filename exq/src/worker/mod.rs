//! Running workers. `app` is their public face, `runner` serves the queues, `fleet` keeps the
//! process a member of its fleet, and `health` says how it is doing.
//!
//! Jobs and services run on the application's runtime. exq's loops run on two threads of their own,
//! which jobs can't block. The runner, the scheduler and cron share one, since they call gates and
//! middleware. The heartbeat, recovery and the shutdown deadline have the other.

mod app;
mod cron;
mod fleet;
mod health;
mod launch;
mod node;
mod runner;
mod scheduler;
mod tasks;
mod ticks;
mod upkeep;

pub use app::{App, Gate, Handle, MainOutput, Stop, Supervisor};
pub use health::{Health, HealthReason};
