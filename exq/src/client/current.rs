//! The client that a job's generated methods use.

use std::collections::HashMap;
use std::sync::OnceLock;

use parking_lot::RwLock;
use tokio::runtime;

use super::{Client, Enqueue};
use crate::job::Typed;
use crate::{Config, Error, Job, Result};

static PROCESS: OnceLock<Client> = OnceLock::new();
/// Each test has a runtime of its own. Outside tests this stays unset, and costs nothing.
static TESTS: OnceLock<RwLock<HashMap<runtime::Id, Client>>> = OnceLock::new();

tokio::task_local! {
    static RUNNING_JOB: InJob;
}

/// What an enqueue knows of the job in which it is called.
pub(crate) struct InJob {
    /// Its worker's, which is the current one.
    pub client: Client,
    /// Its jid, if it is unique.
    pub lock_holder: Option<Box<str>>,
}

impl InJob {
    /// The caller's job, if there is one, for work that goes on elsewhere.
    pub fn inherit(client: Client) -> Self {
        let lock_holder = RUNNING_JOB.try_with(|job| job.lock_holder.clone()).ok().flatten();
        Self { client, lock_holder }
    }

    pub fn run<F: Future>(self, job: F) -> impl Future<Output = F::Output> {
        RUNNING_JOB.scope(self, job)
    }

    pub fn run_blocking<T>(self, work: impl FnOnce() -> T) -> T {
        RUNNING_JOB.sync_scope(self, work)
    }
}

impl Client {
    /// The client that a job's `enqueue` would use here: the running job's, else the test's, else
    /// the process's.
    ///
    /// # Errors
    ///
    /// [`Error::NoClient`] if there is none.
    pub fn current() -> Result<Self> {
        let job = RUNNING_JOB.try_with(|job| job.client.clone()).ok();
        let test = || TESTS.get()?.read().get(&runtime::Handle::try_current().ok()?.id()).cloned();
        job.or_else(test).or_else(|| PROCESS.get().cloned()).ok_or(Error::NoClient)
    }

    /// The current client, or one whose operations all say that there is none.
    pub(crate) fn current_or_none() -> Self {
        Self::current().unwrap_or_else(|error| Self::from_backend(Err(error)))
    }
}

/// Connects, and makes that the process's client, which every job's `enqueue` then uses.
///
/// For programs that don't use [`#[exq::main]`](macro@crate::main), such as a web server that only
/// enqueues.
///
/// # Errors
///
/// Those of [`Client::connect`], and [`Error::AlreadyInitialized`] the second time.
pub async fn init(config: Config) -> Result<Client> {
    if PROCESS.get().is_some() {
        return Err(Error::AlreadyInitialized);
    }
    let client = Client::connect(config).await?;
    install(client.clone())?;
    Ok(client)
}

pub(crate) fn install(client: Client) -> Result<()> {
    PROCESS.set(client).map_err(|_| Error::AlreadyInitialized)
}

/// Sets or removes the current client of every task of a runtime.
pub(crate) fn set_test_client(runtime: runtime::Id, client: Option<Client>) {
    let mut tests = TESTS.get_or_init(RwLock::default).write();
    match client {
        Some(client) => tests.insert(runtime, client),
        None => tests.remove(&runtime),
    };
}

/// What a job's generated `enqueue` calls.
pub fn enqueue_job<J: Job>(job: J) -> Enqueue {
    Client::current_or_none().into_enqueue(&Typed::of(&job))
}

/// Whether the caller is a running job, or its middleware.
pub(crate) fn in_job() -> bool {
    RUNNING_JOB.try_with(|_| ()).is_ok()
}

/// Whether the caller is the unique job with this jid.
pub(super) fn is_running(jid: &str) -> bool {
    RUNNING_JOB.try_with(|job| job.lock_holder.as_deref() == Some(jid)) == Ok(true)
}
