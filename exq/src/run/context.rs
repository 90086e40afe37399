//! What a job can learn about its own run.

use std::any::{Any, TypeId, type_name};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::steps::{Halt, Journal, Seat};
use super::{Activity, Environment, blocking};
use crate::job::Failure;
use crate::store::Adjustment;
use crate::wire::{DEFAULT_QUEUE, Payload, Route, TICK_FIELD, Timestamp, new_jid};
use crate::{Batch, Client, Death, JobValue, Outcome};

/// Describes one run of a job. Ask for it with a `#[context]` parameter. Clones are cheap.
///
/// ```
/// use exq::{JobContext, Outcome};
///
/// #[exq::job]
/// async fn charge(order: u64, #[context] job: JobContext) -> Outcome {
///     if job.attempt() > 3 { Outcome::discard("too late to charge") } else { Outcome::Done }
/// }
///
/// // In a unit test:
/// # #[tokio::main] async fn main() {
/// assert_eq!(charge(7, JobContext::new()).await, Outcome::Done);
/// assert_ne!(charge(7, JobContext::new().with_attempt(4)).await, Outcome::Done);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct JobContext(Arc<RunState>);

#[derive(Clone, Debug)]
struct RunState {
    environment: Arc<Environment>,
    class: Cow<'static, str>,
    queue: Arc<str>,
    jid: String,
    attempt: u32,
    max_retries: u32,
    enqueued_at: Option<Timestamp>,
    payload: Bytes,
    /// What middleware has left for the job.
    values: TypeMap,
    activity: Activity,
}

/// A tick that a unit test has set, among the values.
struct Tick(SystemTime);

impl JobContext {
    /// A first attempt with a random jid, for calling a job's function from a unit test.
    pub fn new() -> Self {
        let (state, stop) = (TypeMap::default(), CancellationToken::new());
        let environment = Environment::new(Client::current_or_none(), state, stop, None);
        Self(Arc::new(RunState {
            environment: Arc::new(environment),
            class: "".into(),
            queue: DEFAULT_QUEUE.into(),
            jid: new_jid(),
            attempt: 1,
            max_retries: 25,
            enqueued_at: None,
            payload: Bytes::new(),
            values: TypeMap::default(),
            activity: Activity::default(),
        }))
    }

    pub(super) fn of(
        payload: Bytes,
        job: &Payload<'_>,
        class: Cow<'static, str>,
        queue: Arc<str>,
        max_retries: u32,
        environment: Arc<Environment>,
        activity: Activity,
    ) -> Self {
        Self(Arc::new(RunState {
            environment,
            class,
            queue,
            jid: job.jid().map_or_else(new_jid, Cow::into_owned),
            attempt: job.failures().saturating_add(1),
            max_retries,
            enqueued_at: job.enqueued_at(),
            payload,
            values: TypeMap::default(),
            activity,
        }))
    }

    /// Sets the attempt, for a unit test.
    #[must_use]
    pub fn with_attempt(mut self, attempt: u32) -> Self {
        Arc::make_mut(&mut self.0).attempt = attempt;
        self
    }

    /// Sets the jid, for a unit test.
    #[must_use]
    pub fn with_jid(mut self, jid: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).jid = jid.into();
        self
    }

    /// Sets the [`tick`](Self::tick), for a unit test.
    #[must_use]
    pub fn with_tick(self, tick: SystemTime) -> Self {
        self.with_value(Tick(tick))
    }

    /// Sets the [`death`](Self::death), for a unit test.
    #[must_use]
    pub fn with_death(self, jid: impl Into<String>, cause: impl Into<String>) -> Self {
        self.with_value(Death { jid: jid.into(), cause: cause.into(), ..Death::default() })
    }

    /// Makes the run [cancelled](Self::is_cancelled), for a unit test.
    #[must_use]
    pub fn with_cancelled(mut self) -> Self {
        // Other clones keep the old one.
        Arc::make_mut(&mut self.0).activity = Activity::default();
        self.0.activity.cancel();
        self
    }

    /// Has the worker [shut down](Self::is_shutting_down), for a unit test.
    #[must_use]
    pub fn with_shutting_down(mut self) -> Self {
        let (Environment { client, state, .. }, stop) =
            (&*self.0.environment, CancellationToken::new());
        stop.cancel();
        let environment = Environment::new(client.clone(), state.clone(), stop, None);
        Arc::make_mut(&mut self.0).environment = Arc::new(environment);
        self
    }

    /// Adds a value as middleware would, for a unit test.
    #[must_use]
    pub fn with_value<T: Send + Sync + 'static>(mut self, value: T) -> Self {
        self.insert(value);
        self
    }

    pub(super) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        Arc::make_mut(&mut self.0).values.insert(value);
    }

    /// The value of this type that middleware has [inserted](crate::Pipeline::insert), if any.
    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.0.values.get()
    }

    /// A field of the payload, if it is there and is a `T`. See [`Enqueue::field`](crate::Enqueue::field).
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        Payload::parse(&self.0.payload).ok()?.field(name)
    }

    /// The job's id. It is the same on every attempt, so it makes a good idempotency key.
    ///
    /// A job from Resque has none of its own. It gets one here, and keeps it if this run fails.
    pub fn jid(&self) -> &str {
        &self.0.jid
    }

    /// The job's name.
    pub fn class(&self) -> &str {
        &self.0.class
    }

    /// The queue that the job was taken from.
    pub fn queue(&self) -> &str {
        &self.0.queue
    }

    /// The name of the job's [partition](crate::Enqueue::partition), if it has one.
    pub fn partition(&self) -> Option<String> {
        Route::of(&self.0.payload).map(|route| route.partition).filter(|name| !name.is_empty())
    }

    /// Starts no more jobs of this job's partition for so long, on any worker, as when a service has
    /// answered 429. Those that have started run on. A longer pause is never cut short.
    ///
    /// For a job without a partition, it pauses the queue's other such jobs. In a context that no
    /// worker made, it does nothing.
    ///
    /// # Errors
    ///
    /// Redis is away, or refuses.
    pub async fn pause_partition(&self, period: Duration) -> crate::Result<()> {
        let RunState { environment, queue, payload, .. } = &*self.0;
        if payload.is_empty() {
            return Ok(());
        }
        let (store, partition) = (&environment.client.backend()?.store, self.partition());
        store
            .adjust(queue, &partition.unwrap_or_default(), Adjustment::Hold(period))
            .await
            .map(drop)
    }

    /// One more than the number of failures so far. Snoozes, shutdowns and crashes don't count.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// How many retries the job is allowed. An attempt above this number is the last one.
    pub fn max_retries(&self) -> u32 {
        self.0.max_retries
    }

    /// When this run became due, if the payload says.
    pub fn enqueued_at(&self) -> Option<SystemTime> {
        self.0.enqueued_at.map(SystemTime::from)
    }

    /// The [batch](crate::batch) of which the job is a member or a callback.
    pub fn batch(&self) -> Option<Batch> {
        Batch::of(&Payload::parse(&self.0.payload).ok()?, self.client())
    }

    /// When the job's tick was due, if a cron [`Schedule`](crate::Schedule) enqueued it. It is a
    /// whole second, and the same on every attempt, however late the job runs.
    pub fn tick(&self) -> Option<SystemTime> {
        let stored = || self.field::<Timestamp>(TICK_FIELD).map(SystemTime::from);
        self.get().map(|Tick(time)| *time).or_else(stored)
    }

    /// Which job has died and why, if this one runs as that job's `on_dead`.
    ///
    /// ```
    /// #[exq::job(on_dead = MarkFailed)]
    /// async fn fulfil(order: u64) {}
    ///
    /// #[exq::job]
    /// async fn mark_failed(order: u64, #[context] job: exq::JobContext) {
    ///     println!("order {order} has failed: {}", job.death().unwrap_or_default().cause);
    /// }
    /// ```
    pub fn death(&self) -> Option<Death> {
        self.get().cloned().or_else(|| self.field(Death::FIELD))
    }

    /// The worker's client. The job itself has it as the current one; a task that it spawns doesn't.
    pub fn client(&self) -> Client {
        self.0.environment.client.clone()
    }

    /// Whether the worker has begun to shut down. The job then has `shutdown_timeout` to finish.
    pub fn is_shutting_down(&self) -> bool {
        self.0.environment.stop.is_cancelled()
    }

    /// Resolves when the worker begins to shut down.
    pub async fn shutting_down(&self) {
        self.0.environment.stop.cancelled().await;
    }

    /// Whether this run's work should stop, because its result is no longer wanted: the run has
    /// timed out, an operator has cancelled it, `shutdown_timeout` has passed, or it has ended.
    ///
    /// It is for work that can't be dropped: a blocking job, [blocking work](Self::spawn_blocking)
    /// or a spawned task. An async job's own future is dropped before this becomes true.
    pub fn is_cancelled(&self) -> bool {
        self.0.activity.is_cancelled()
    }

    /// Resolves when the run [is cancelled](Self::is_cancelled).
    pub async fn cancelled(&self) {
        self.0.activity.cancelled().await;
    }

    /// Starts `work` on a thread where it may block, and gives its result. A panic in it is passed
    /// on to whoever awaits that.
    ///
    /// Unlike with Tokio's `spawn_blocking`, the job counts as running until `work` returns, even if
    /// the future is dropped. So a retry never overlaps it, and limits hold. `work` has the job's
    /// client and span. If it is long, it should watch [`is_cancelled`](Self::is_cancelled).
    ///
    /// ```
    /// #[exq::job(timeout = "1m")]
    /// async fn archive(path: String, #[context] job: exq::JobContext) -> exq::JobResult {
    ///     let bytes = job.spawn_blocking(|| std::fs::read(path)).await?;
    ///     println!("read {} bytes", bytes.len());
    ///     Ok(())
    /// }
    /// ```
    pub fn spawn_blocking<T, F>(&self, work: F) -> impl Future<Output = T> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        blocking::spawn(self.client(), &self.0.activity, work)
    }

    /// Waits for a future, such as an enqueue, in a blocking job or in
    /// [blocking work](Self::spawn_blocking).
    ///
    /// ```
    /// # #[exq::job] async fn publish(photo: u64) {}
    /// #[exq::job]
    /// fn resize(photo: u64, #[context] job: exq::JobContext) -> exq::JobResult {
    ///     job.block_on(Publish::enqueue(photo))?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Panics
    ///
    /// In async code, which should `.await` instead, and on a thread that has no Tokio runtime.
    #[track_caller]
    pub fn block_on<F: IntoFuture>(&self, future: F) -> F::Output {
        Handle::current().block_on(future.into_future())
    }

    /// Whether the run has ended in a [rest](Self::sleep). Middleware sees that as a snooze.
    pub fn is_resting(&self) -> bool {
        matches!(self.0.activity.journal().and_then(|it| it.halt()), Some(Halt::Rest { .. }))
    }

    /// The run's journal. The first call opens the job's record.
    pub(super) fn journal(&self) -> Arc<Journal> {
        let RunState { environment, queue, payload, activity, .. } = &*self.0;
        activity.journal_from(|key| {
            let (queue, payload) = (Arc::clone(queue), payload.clone());
            let key = key.filter(|_| environment.holder.is_some());
            let seat = key.map(|key| Seat { key, queue, payload, keep_result: None });
            Journal::start(Arc::clone(environment), seat)
        })
    }

    pub(super) fn payload(&self) -> &[u8] {
        &self.0.payload
    }

    pub(super) fn activity(&self) -> &Activity {
        &self.0.activity
    }
}

impl Default for JobContext {
    fn default() -> Self {
        Self::new()
    }
}

/// The kind of failure that [`state`] gives.
pub(crate) const MISSING_STATE: &str = "MissingState";

/// The value of a `#[state]` parameter.
pub fn state<T: Clone + Send + Sync + 'static>(context: &JobContext) -> Result<T, Failure> {
    context.0.environment.state.get().cloned().ok_or_else(|| {
        let (class, state) = (context.class(), type_name::<T>());
        let message = format!(
            "{class} takes `#[state]` of type `{state}`, and none was provided; \
             add one with `app.state(..)`, or in a test with `exq::testing::state(..)`"
        );
        Failure::own(MISSING_STATE, message)
    })
}

/// Keeps the value that a job has returned, to be stored with its success.
pub fn keep(context: &JobContext, value: &impl JobValue) -> Outcome {
    match value.to_stored() {
        Ok(json) => {
            context.journal().set_result(Bytes::copy_from_slice(json.get().as_bytes()));
            Outcome::Done
        }
        Err(why) => Outcome::discard(format_args!("the job's result is refused, since {why}")),
    }
}

/// At most one value of each type. Clones share the values.
#[derive(Clone, Debug, Default)]
pub(crate) struct TypeMap(BTreeMap<TypeId, Arc<dyn Any + Send + Sync>>);

impl TypeMap {
    pub fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.0.insert(TypeId::of::<T>(), Arc::new(value));
    }

    pub fn get<T: 'static>(&self) -> Option<&T> {
        self.0.get(&TypeId::of::<T>())?.downcast_ref()
    }

    pub fn types(&self) -> Vec<TypeId> {
        self.0.keys().copied().collect()
    }
}
