//! One test's clients and records. It belongs to the test's runtime, and ends with it.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio_util::sync::CancellationToken;

use super::driver::Driver;
use super::faults::Faults;
use super::{Run, TestMode, inline};
use crate::api::{Filter, Location, StoredJob};
use crate::client::{Backend, Observer, set_test_client};
use crate::clock::Clock;
use crate::config::Settings;
use crate::run::{Stack, TypeMap};
use crate::store::{Destination, Due, Entry, Fate, MemoryStore, NewJob};
use crate::wire::{CALLBACK_FIELD, Route, Timestamp, new_jid};
use crate::{Client, Config, Death, Error, Middleware, Result, Schedule};

static KITS: LazyLock<Mutex<HashMap<runtime::Id, Arc<Kit>>>> = LazyLock::new(Mutex::default);

pub(super) struct Kit {
    runtime: runtime::Id,
    memory: Client,
    /// It connects only if it is used.
    redis: Client,
    redis_config: Result<Config>,
    #[cfg(feature = "postgres")]
    namespace: String,
    used_redis: AtomicBool,
    /// How far the test has moved the clock of `memory`.
    ahead: Arc<Mutex<Duration>>,
    state: Mutex<KitState>,
}

#[derive(Default)]
struct KitState {
    mode: TestMode,
    values: TypeMap,
    middleware: Stack,
    schedules: Vec<Schedule>,
    enqueued: Vec<StoredJob>,
    runs: Vec<Run>,
    stop: CancellationToken,
    faults: Option<Arc<Mutex<Faults>>>,
    /// The records of the jobs that have been put to rest, and have not been seen to wake.
    rested: HashSet<String>,
}

impl Kit {
    /// The kit of the test whose runtime this is, made on first use.
    pub fn current() -> Arc<Self> {
        let runtime = Handle::try_current()
            .expect("`exq::testing` needs a Tokio runtime: use `#[exq::test]` or `#[tokio::test]`");
        let mut kits = KITS.lock();
        if let Some(kit) = kits.get(&runtime.id()) {
            return Arc::clone(kit);
        }
        let kit = Arc::new_cyclic(|kit| Self::new(runtime.id(), kit));
        kit.set_mode(TestMode::Fake);
        kits.insert(runtime.id(), Arc::clone(&kit));
        drop(kits);

        // A runtime drops its tasks when it ends, even after a panic.
        let teardown = Teardown(Arc::clone(&kit));
        runtime.spawn(async move {
            let _teardown = teardown;
            std::future::pending::<()>().await;
        });
        kit
    }

    fn new(runtime: runtime::Id, kit: &Weak<Self>) -> Self {
        let client = |backend: Result<Backend>| {
            let observer: Arc<dyn Observer> = Arc::new(Weak::clone(kit));
            Client::from_backend(
                backend.map(|backend| Backend { observer: Some(observer), ..backend }),
            )
        };
        let (settings, ahead) = (Settings::default(), Arc::new(Mutex::new(Duration::ZERO)));
        let moved = Arc::clone(&ahead);
        let clock = Clock::replaced_by(move || Clock::SYSTEM.now().plus(*moved.lock()));
        let store = Arc::new(MemoryStore::new(&settings, clock.clone()));
        // The braces make it a hash tag, which Cluster needs.
        let namespace = format!("{{exq-test-{}}}", new_jid());
        let redis_config = Config::from_env()
            .map(|config| config.namespace(&*namespace).mode(crate::Mode::Default));
        Self {
            runtime,
            memory: client(Ok(Backend::new(store, settings, clock))),
            redis: client(redis_config.clone().and_then(|config| Backend::open(&config))),
            redis_config,
            #[cfg(feature = "postgres")]
            namespace,
            used_redis: AtomicBool::new(false),
            ahead,
            state: Mutex::default(),
        }
    }

    fn client(&self, mode: TestMode) -> &Client {
        if mode == TestMode::Redis { &self.redis } else { &self.memory }
    }

    pub fn set_mode(&self, mode: TestMode) {
        self.state.lock().mode = mode;
        self.used_redis.fetch_or(mode == TestMode::Redis, Ordering::Relaxed);
        set_test_client(self.runtime, Some(self.client(mode).clone()));
    }

    pub fn redis_config(&self) -> Result<Config> {
        self.used_redis.store(true, Ordering::Relaxed);
        self.redis_config.clone()
    }

    pub fn add_state<T: Send + Sync + 'static>(&self, value: T) {
        self.state.lock().values.insert(value);
    }

    pub fn add_middleware(&self, middleware: impl Middleware) {
        self.state.lock().middleware.push(middleware, [&self.memory, &self.redis]);
    }

    pub fn add_schedule(&self, schedule: Schedule) {
        self.state.lock().schedules.push(schedule);
    }

    pub fn schedules(&self) -> Vec<Schedule> {
        self.state.lock().schedules.clone()
    }

    pub fn enqueued(&self) -> Vec<StoredJob> {
        self.state.lock().enqueued.clone()
    }

    pub fn runs(&self) -> Vec<Run> {
        self.state.lock().runs.clone()
    }

    pub fn record(&self, run: Run) {
        self.state.lock().runs.push(run);
    }

    pub fn move_clock(&self, by: Duration) -> Result<()> {
        if self.state.lock().mode == TestMode::Redis {
            return Err(Error::input("Redis's clock can't be moved; use the `fake` mode"));
        }
        let ahead = &mut *self.ahead.lock();
        *ahead = ahead.saturating_add(by);
        Ok(())
    }

    pub fn set_faults(&self, faults: Option<Arc<Mutex<Faults>>>) {
        self.state.lock().faults = faults;
    }

    pub fn set_shutting_down(&self, is_shutting_down: bool) {
        let stop = &mut self.state.lock().stop;
        if is_shutting_down {
            stop.cancel();
        } else if stop.is_cancelled() {
            *stop = CancellationToken::new();
        }
    }

    pub fn note_fate(&self, Fate { destination, rewritten, .. }: &Fate) {
        let rests = matches!(destination, Destination::Resting { .. });
        let record = rewritten.as_deref().and_then(Route::record_of).filter(|_| rests);
        self.state.lock().rested.extend(record.map(str::to_owned));
    }

    /// The jobs that the store has put back in their queues after a rest. No client is told of them.
    pub async fn woken_jobs(self: &Arc<Self>) -> Result<Vec<StoredJob>> {
        if self.state.lock().rested.is_empty() {
            return Ok(Vec::new());
        }
        let mut jobs = self.driver().queued().await?;
        jobs.retain(|job| job.record_id().is_some_and(|id| self.state.lock().rested.remove(id)));
        Ok(jobs)
    }

    /// Notes the `on_dead` jobs that the store has enqueued. No client is told of them.
    async fn admit_hooks(self: &Arc<Self>) -> Result<()> {
        let mut hooks = self.driver().queued().await?;
        hooks.retain(|job| job.field::<Death>(Death::FIELD).is_some());
        hooks.retain(|job| self.state.lock().enqueued.iter().all(|seen| seen.jid() != job.jid()));
        self.admit(hooks).await
    }

    /// Notes jobs that have been enqueued, and in inline mode runs them.
    async fn admit(self: &Arc<Self>, jobs: Vec<StoredJob>) -> Result<()> {
        let mode = {
            let mut state = self.state.lock();
            state.enqueued.extend(jobs.iter().cloned());
            state.mode
        };
        if mode == TestMode::Inline { inline::run(self, jobs).await } else { Ok(()) }
    }

    pub fn driver(self: &Arc<Self>) -> Driver {
        let state = self.state.lock();
        Driver {
            kit: Arc::clone(self),
            client: self.client(state.mode).clone(),
            values: state.values.clone(),
            middleware: state.middleware.clone(),
            stop: state.stop.clone(),
            faults: state.faults.clone(),
            keeps_time: false,
        }
    }
}

#[async_trait]
impl Observer for Weak<Kit> {
    async fn stored(&self, jobs: Vec<NewJob>) -> Result<()> {
        let Some(kit) = self.upgrade() else { return Ok(()) };
        let now = kit.memory.backend()?.clock.now();
        kit.admit(jobs.into_iter().map(|job| as_stored(job, now)).collect()).await
    }

    async fn batch_changed(&self, id: &str) -> Result<()> {
        let Some(kit) = self.upgrade() else { return Ok(()) };
        let mut fired = waiting_callbacks(&kit.driver().client, id).await?;
        fired.retain(|job| kit.state.lock().enqueued.iter().all(|seen| seen.jid() != job.jid()));
        kit.admit(fired).await
    }

    async fn buried(&self) -> Result<()> {
        let Some(kit) = self.upgrade() else { return Ok(()) };
        kit.admit_hooks().await
    }

    async fn woken(&self) -> Result<()> {
        let is_inline = |kit: &Arc<Kit>| kit.state.lock().mode == TestMode::Inline;
        let Some(kit) = self.upgrade().filter(is_inline) else { return Ok(()) };
        inline::run(&kit, kit.woken_jobs().await?).await
    }

    #[cfg(feature = "postgres")]
    fn outbox_namespace(&self) -> Option<String> {
        Some(self.upgrade()?.namespace.clone())
    }

    /// In the test's own pool, where it keeps a paused clock from jumping to the job's timeout.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(inline::in_this_round(work));
    }
}

fn as_stored(job: NewJob, now: Timestamp) -> StoredJob {
    let time = match job.due {
        Due::Now => None,
        Due::In(delay) => Some(now.plus(delay)),
        Due::At(time) => Some(time),
    };
    let time = time.filter(|time| *time > now);
    let location = time.map_or(Location::Queue(job.queue.into_owned()), |_| Location::Scheduled);
    StoredJob::new(Entry { payload: job.payload.into(), position: 0, time }, location)
}

struct Teardown(Arc<Kit>);

impl Drop for Teardown {
    fn drop(&mut self) {
        let kit = &self.0;
        KITS.lock().remove(&kit.runtime);
        set_test_client(kit.runtime, None);
        if !kit.used_redis.load(Ordering::Relaxed) {
            return;
        }
        // The test's own runtime is ending, and this thread can't start another.
        let purge = || -> Result<(), crate::BoxError> {
            let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
            Ok(runtime.block_on(kit.redis.backend()?.store.purge())?)
        };
        if let Ok(Err(error)) = std::thread::scope(|scope| scope.spawn(purge).join()) {
            eprintln!("exq::testing: the test's keys were not deleted: {error}");
        }
    }
}

/// The callbacks of a batch that are waiting to run. The store enqueues them by itself, so no
/// client is told of them.
async fn waiting_callbacks(client: &Client, id: &str) -> Result<Vec<StoredJob>> {
    // Only a batch without pending members can have just fired any.
    if client.backend()?.store.batch(id).await?.is_none_or(|batch| batch.pending > 0) {
        return Ok(Vec::new());
    }
    let (api, mut found) = (client.api(), Vec::new());
    let queues = api.queues().await?.into_iter().map(|queue| api.queue(queue.name));
    for set in queues.chain([api.scheduled()]) {
        found.extend(set.matching(Filter::new().text(id)).page(0, usize::MAX).await?);
    }
    found.retain(|job| job.field::<String>(CALLBACK_FIELD).is_some_and(|batch| batch == id));
    Ok(found)
}
