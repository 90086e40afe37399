//! Enqueuing: [`Client`], [`Enqueue`], and which client is the current one.

mod alarm;
mod batch;
mod batch_status;
mod batch_steps;
mod child;
mod current;
mod described;
mod enqueue;
mod enqueue_all;
mod hooks;
mod prepared;
mod request;
mod submission;
mod template;

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;
use serde::Serialize;

pub(crate) use alarm::Alarm;
pub(crate) use batch::key_of_batch;
pub use batch::{Batch, NewBatch, batch};
pub use batch_status::{BatchState, BatchStatus};
pub(crate) use batch_steps::WrittenBatch;
pub use child::{Child, IntoChild};
pub(crate) use current::{InJob, in_job, install, set_test_client};
pub use current::{enqueue_job, init};
pub(crate) use described::Described;
pub use enqueue::{Enqueue, Enqueued};
pub use enqueue_all::{EnqueueAll, enqueue_all};
use hooks::Hook;
pub(crate) use hooks::Observer;
pub use hooks::Outgoing;
pub use prepared::Prepared;
#[cfg(feature = "postgres")]
pub(crate) use prepared::Unpacked;
pub(crate) use request::Request;
use request::Role;
pub(crate) use submission::Submission;
pub(crate) use template::Template;

use crate::clock::Clock;
use crate::config::Settings;
use crate::job::Typed;
use crate::store::{self, Store};
use crate::{Config, Error, Job, Result};

/// A connection to a job store. Clones are cheap, share it, and work on any Tokio runtime.
///
/// Most programs never name one, since a job's own `enqueue` uses the [current](Self::current)
/// client. Make one to reach a second Redis or namespace, or to do without a global.
///
/// ```
/// #[exq::job]
/// async fn send_welcome(user_id: u64) {}
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// let client = exq::Client::connect(exq::Config::default().url("memory://")).await?;
/// client.enqueue(SendWelcome { user_id: 42 }).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Client(
    /// An error here is given by every operation. That lets a function that can't fail, such as
    /// `App::new`, put off reporting a bad setting until something is awaited.
    Arc<Result<Backend>>,
);

pub(crate) struct Backend {
    pub store: Arc<dyn Store>,
    pub settings: Settings,
    pub clock: Clock,
    /// Replaced rather than changed, so that no lock is held while a hook runs.
    pub hooks: RwLock<Arc<[Hook]>>,
    pub observer: Option<Arc<dyn Observer>>,
    pub alarm: Alarm,
}

impl Backend {
    pub fn new(store: Arc<dyn Store>, settings: Settings, clock: Clock) -> Self {
        Self {
            store,
            settings,
            clock,
            hooks: RwLock::default(),
            observer: None,
            alarm: Alarm::default(),
        }
    }

    pub fn check_mode(&self) -> Result<()> {
        if self.settings.mode.enqueues() {
            return Ok(());
        }
        let mode = self.settings.mode.to_string();
        Err(Error::WrongMode { operation: "enqueue", mode, needed: "api,enqueuer" })
    }

    /// Checks the settings, without any I/O.
    pub fn open(config: &Config) -> Result<Self> {
        config.warn_of_slips();
        let settings = config.resolve()?;
        let store = store::open(&settings, Clock::SYSTEM).map_err(|error| config.respell(error))?;
        Ok(Self::new(store, settings, Clock::SYSTEM))
    }
}

impl Client {
    /// Connects, and checks that Redis can be used. Later outages are mended by reconnecting.
    ///
    /// With [`lazy_connect`](Config::lazy_connect) it only checks the settings.
    ///
    /// # Errors
    ///
    /// Fails promptly on a bad setting, or if Redis is unreachable, refuses or is too old.
    pub async fn connect(config: Config) -> Result<Self> {
        let client = Self::lazy(&config);
        let Backend { store, settings, .. } = client.backend()?;
        if !settings.lazy_connect {
            store.verify().await?;
        }
        Ok(client)
    }

    /// Prepares to enqueue a job. Await the result to store it.
    pub fn enqueue<J: Job>(&self, job: J) -> Enqueue {
        self.clone().into_enqueue(&Typed::of(&job))
    }

    /// Prepares to enqueue a job that has no type here, such as one written in Ruby or Elixir.
    ///
    /// `args` must serialise to an array: a tuple, a `Vec` or `serde_json::json!([..])`.
    pub fn enqueue_raw(&self, class: impl Into<String>, args: impl Serialize) -> Enqueue {
        let request = self
            .backend()
            .and_then(|to| Request::raw(&class.into(), &args, to.settings.max_job_size));
        Enqueue::new(self.clone(), request)
    }

    /// Deletes the waiting job that has this [`unique_token`](Enqueue::unique_token), and answers
    /// whether there was one. It is one step, however many jobs wait.
    ///
    /// Only a job that was enqueued with [`replace`](Enqueue::replace) or `debounce` is found. One that
    /// has started is left to finish, unless it waits for a retry.
    ///
    /// # Errors
    ///
    /// Redis is away or refuses, or the mode doesn't enqueue.
    pub async fn withdraw(&self, token: &str) -> Result<bool> {
        let backend = self.backend()?;
        backend.check_mode()?;
        backend.store.withdraw(token).await
    }

    pub(crate) fn into_enqueue(self, job: &Typed<'_>) -> Enqueue {
        let request = self.backend().and_then(|to| Request::typed(job, to.settings.max_job_size));
        Enqueue::new(self, request)
    }

    /// Makes a client without any I/O.
    pub(crate) fn lazy(config: &Config) -> Self {
        Self::from_backend(Backend::open(config))
    }

    pub(crate) fn from_backend(backend: Result<Backend>) -> Self {
        Self(Arc::new(backend))
    }

    pub(crate) fn backend(&self) -> Result<&Backend> {
        (*self.0).as_ref().map_err(Error::clone)
    }

    pub(crate) fn add_hook(&self, hook: Hook) {
        if let Ok(backend) = self.backend() {
            let mut hooks = backend.hooks.write();
            *hooks = hooks.iter().cloned().chain([hook]).collect();
        }
    }

    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Stores all of the requests, or none.
    async fn submit(&self, requests: impl IntoIterator<Item = Request>) -> Result<Vec<Enqueued>> {
        let (store, mut submission) = (&self.backend()?.store, Submission::begin(self)?);
        let jobs = submission.prepare(requests)?;
        let stored = submission.store(jobs, |jobs| store.enqueue(jobs)).await?;
        Ok(stored.into_iter().map(Enqueued).collect())
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = f.debug_struct("Client");
        match self.backend() {
            Ok(Backend { settings, .. }) => {
                client.field("url", &settings.url).field("namespace", &settings.namespace)
            }
            Err(error) => client.field("error", &error),
        }
        .finish_non_exhaustive()
    }
}
