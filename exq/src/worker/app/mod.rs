//! The workers' public face. [`App`] describes them before they start, and [`Supervisor`] and
//! [`Handle`] steer them afterwards.

mod gate;
mod handle;
mod limits;
mod plan;
mod service;
mod supervisor;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use gate::Gate;
pub use handle::Handle;
pub(super) use limits::Gates;
use limits::QueueLimits;
pub(super) use plan::Plan;
use service::Service;
pub use service::{MainOutput, Stop};
pub use supervisor::Supervisor;

use super::health::Probe;
use super::launch;
use crate::client::Backend;
use crate::config::{Settings, check_pools};
use crate::cron;
use crate::run::{Registry, Stack, TypeMap};
use crate::store::Backoff;
use crate::{Api, Client, Config, Error, Middleware, Pool, Result, Schedule};

/// Workers that have not started yet: their settings, state and services.
///
/// [`#[exq::main]`](macro@crate::main) makes one and starts it. Do it by hand in an application
/// that owns its runtime; several can run in one process.
///
/// ```standalone_crate
/// #[derive(Clone)]
/// struct Db;
///
/// #[exq::job]
/// async fn reindex(id: u64, #[state] db: Db) {}
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// let mut app = exq::App::new(exq::Config::default().url("memory://"));
/// app.state(Db);
/// let supervisor = app.start().await?;
/// supervisor.client().enqueue(Reindex { id: 7 }).await?;
/// supervisor.shutdown().await?;
/// # Ok(()) }
/// ```
#[must_use = "an app does nothing until it is started"]
pub struct App {
    pub(super) handle: Handle,
    pub(super) state: TypeMap,
    pub(super) middleware: Stack,
    pub(super) services: Vec<Service>,
    pub(super) limits: QueueLimits,
    pub(super) probe: Option<Probe>,
    schedules: Vec<Schedule>,
    /// Whether Redis has answered already.
    connected: bool,
}

impl App {
    /// Makes an app, without any I/O. A bad setting is reported by [`start`](Self::start).
    pub fn new(config: Config) -> Self {
        Self::with_client(Client::lazy(&config))
    }

    pub(crate) fn with_client(client: Client) -> Self {
        let plan = match (client.backend(), Registry::global()) {
            (Ok(backend), Ok(registry)) => Plan::new(&backend.settings, registry),
            _ => Plan::default(),
        };
        Self {
            handle: Handle::new(client, plan),
            state: TypeMap::default(),
            middleware: Stack::default(),
            services: Vec::new(),
            limits: QueueLimits::default(),
            probe: None,
            schedules: Vec::new(),
            connected: false,
        }
    }

    /// Provides a value for the jobs' `#[state]` parameters of this type. Each run gets a clone.
    /// A second value of the same type replaces the first.
    pub fn state<T: Clone + Send + Sync + 'static>(&mut self, value: T) -> &mut Self {
        self.state.insert(value);
        self
    }

    /// Adds middleware, around this app's runs and its client's enqueues.
    pub fn middleware(&mut self, middleware: impl Middleware) -> &mut Self {
        self.middleware.push(middleware, [&self.handle.client()]);
        self
    }

    /// Lets several queues share this process's concurrency. Its queues are served, unless the
    /// `queues` setting leaves them out. If the `pools` setting is given, that replaces these.
    ///
    /// A queue in two pools, a weight of 0 or an empty pool is reported by [`start`](Self::start).
    ///
    /// ```
    /// # let mut app = exq::App::new(exq::Config::default().url("memory://"));
    /// app.pool(exq::Pool::strict(10, ["reset", "news"]))
    ///     .pool(exq::Pool::weighted(20, [("paid", 3), ("free", 1)]));
    /// ```
    pub fn pool(&mut self, pool: Pool) -> &mut Self {
        self.handle.add_pool(pool);
        self
    }

    /// Enqueues a job on a timetable, once for the whole fleet, while any worker that declares it
    /// is alive. A mode without workers only checks it.
    pub fn schedule(&mut self, schedule: Schedule) -> &mut Self {
        self.schedules.push(schedule);
        self
    }

    /// Runs a task of the application's own, such as an HTTP server, beside the workers.
    ///
    /// It starts with them, in any mode. [`Stop`] resolves when shutdown begins, and the task then
    /// has `shutdown_timeout` to return. If it fails or panics, everything shuts down.
    ///
    /// ```
    /// # let mut app = exq::App::new(exq::Config::default().url("memory://"));
    /// app.service(|stop| async move {
    ///     let listener = tokio::net::TcpListener::bind("127.0.0.1:3000").await?;
    ///     stop.await;
    ///     std::io::Result::Ok(())
    /// });
    /// ```
    pub fn service<F>(&mut self, service: impl FnOnce(Stop) -> F + Send + 'static) -> &mut Self
    where
        F: Future<Output: MainOutput> + Send + 'static,
    {
        self.services.push(Service::new(service));
        self
    }

    /// A handle to these workers, which is good before they start and after.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// The client that the workers use.
    pub fn client(&self) -> Client {
        self.handle.client()
    }

    /// The means to inspect and manage this app's jobs. Short for `app.client().api()`.
    pub fn api(&self) -> Api {
        self.client().api()
    }

    /// Starts the workers and services on the current Tokio runtime.
    ///
    /// If Redis is down, workers log that and wait for it in the background. This doesn't make the
    /// app's client the process's: see [`init`](crate::init).
    ///
    /// # Errors
    ///
    /// A bad setting, limit, pool or schedule, no jobs at all, two jobs with one name, missing state, or a
    /// Redis that refuses. In a mode without workers, also a Redis that is down, unless
    /// [`lazy_connect`](Config::lazy_connect) is set.
    pub async fn start(mut self) -> Result<Supervisor> {
        self.open_probe()?;
        let schedules = self.check()?;
        if !self.connected {
            // An outage is ignored here, since the heartbeat reports it.
            _ = self.try_to_connect().await?;
        }
        launch::launch(self, schedules)
    }

    /// Finds what would keep the workers from starting.
    pub(super) fn check(&self) -> Result<Vec<cron::Checked>> {
        let client = self.client();
        let backend @ Backend { settings, .. } = client.backend()?;
        self.limits.check(settings)?;
        check_pools(&self.handle.plan().pools).map_err(Error::boot)?;
        let schedules = cron::check_all(&self.schedules, backend)?;
        if settings.mode.works() {
            let registry = jobs_to_run()?;
            check_resque_queues(registry, settings)?;
            let (plan, provided) = (self.handle.plan().clone(), self.state.types());
            plan.queues.keys().try_for_each(|queue| registry.check_state(queue, &provided))?;
            warn_of_unserved_jobs(registry, &schedules, &plan);
            warn_of_unknown_queues(registry, &plan, &self.limits);
        }
        Ok(schedules)
    }

    /// Checks all that can be known before the application's own set-up, and waits for Redis.
    pub(crate) async fn connect(&mut self) -> Result<()> {
        if self.handle.settings()?.mode.works() {
            jobs_to_run()?;
        }
        self.open_probe()?;
        let mut backoff = Backoff::default();
        while let Some(error) = self.try_to_connect().await? {
            if backoff.should_log() {
                tracing::warn!(event = "redis_waiting", %error, "waiting for Redis");
            }
            tokio::time::sleep(backoff.next_pause()).await;
        }
        self.connected = true;
        Ok(())
    }

    fn open_probe(&mut self) -> Result<()> {
        if let (None, Some(address)) = (&self.probe, self.handle.settings()?.probe_listen) {
            self.probe = Some(Probe::open(address, self.handle())?);
        }
        Ok(())
    }

    /// Gives an outage that is worth waiting out, and fails on any other error.
    async fn try_to_connect(&self) -> Result<Option<Error>> {
        let client = self.client();
        let backend = client.backend()?;
        if backend.settings.lazy_connect && !backend.settings.mode.works() {
            return Ok(None);
        }
        match backend.store.verify().await {
            Err(error) if error.is_transient() && backend.settings.mode.works() => Ok(Some(error)),
            Err(error) => Err(error),
            Ok(()) => {
                self.handle.vitals().note_redis_answered();
                Ok(None)
            }
        }
    }
}

impl fmt::Debug for App {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("App").field("handle", &self.handle).finish_non_exhaustive()
    }
}

fn jobs_to_run() -> Result<&'static Registry> {
    let registry = Registry::global()?;
    if registry.jobs().is_empty() {
        return Err(Error::boot(
            "this program has no `#[exq::job]`. If the jobs are in another crate, \
             name it so that it is linked: `use my_jobs as _;`",
        ));
    }
    Ok(registry)
}

/// Resque takes jobs from the plain list alone.
fn check_resque_queues(registry: &Registry, settings: &Settings) -> Result<()> {
    let is_hidden =
        |spec: &crate::job::Spec| spec.is_routed() || spec.keep_result.or(spec.debounce).is_some();
    match registry
        .jobs()
        .iter()
        .find(|job| is_hidden(job.spec) && settings.is_resques(job.spec.queue))
    {
        None => Ok(()),
        Some(job) => Err(Error::boot(format!(
            "the job {} has a partition, an order, a priority, a result or a debounce, and its queue \
             {:?} is shared with Resque, which would never see it; use a queue that is not in `resque_queues`",
            job.place(),
            job.spec.queue,
        ))),
    }
}

fn warn_of_unserved_jobs(registry: &Registry, schedules: &[cron::Checked], plan: &Plan) {
    let jobs = registry.jobs().iter().map(|job| (job.spec.queue, job.spec.name));
    let ticks = schedules.iter().map(|schedule| (schedule.job.queue(), &*schedule.name));
    let mut unserved = BTreeMap::<_, BTreeSet<_>>::new();
    for (queue, name) in jobs.chain(ticks).filter(|(queue, _)| !plan.queues.contains_key(*queue)) {
        unserved.entry(queue).or_default().insert(name);
    }
    for (queue, jobs) in unserved {
        let jobs = Vec::from_iter(jobs).join(", ");
        tracing::warn!(
            event = "queue_unserved",
            queue,
            jobs,
            "`queues` leaves this queue out, so its jobs need another worker"
        );
    }
}

/// A limit or a gate on an unknown queue may be meant for another program's queue. It may also be a
/// mistyped name, which leaves the intended queue unlimited.
fn warn_of_unknown_queues(registry: &Registry, plan: &Plan, limits: &QueueLimits) {
    for queue in limits.queues().filter(|queue| !plan.queues.contains_key(*queue)) {
        if registry.jobs().iter().all(|job| job.spec.queue != queue) {
            tracing::warn!(
                event = "queue_unknown",
                queue,
                "this queue has a limit or a gate, but no job or setting names it"
            );
        }
    }
}
