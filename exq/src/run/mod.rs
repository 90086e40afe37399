//! Running one job: finding its function, calling it, and deciding what becomes of it.

mod activity;
pub(crate) mod blame;
mod blocking;
mod context;
mod environment;
mod executor;
mod failure;
pub(crate) mod fates;
mod middleware;
mod on_dead;
mod panics;
mod recorder;
pub(crate) mod recovery;
mod registry;
mod setback;
mod steer;
pub(crate) mod steps;
mod threads;

pub(crate) use activity::Activity;
pub use context::{JobContext, keep, state};
pub(crate) use context::{MISSING_STATE, TypeMap};
pub(crate) use environment::Environment;
pub(crate) use executor::Executor;
pub(crate) use failure::{Problem, describe, panic_message};
pub(crate) use middleware::Stack;
pub use middleware::{Middleware, Pipeline, Work, Worked};
pub(crate) use recorder::Recorder;
pub(crate) use registry::Registry;
pub use registry::{JobFuture, Perform, Registration, StateNeed};
pub use steps::StepError;
pub(crate) use steps::{Holder, Reply};
pub(crate) use threads::classes_on_threads;
