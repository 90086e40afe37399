//! Steers workers from anywhere.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Plan;
use crate::config::{Settings, check_queue_name};
use crate::run::{Registry, TypeMap};
use crate::worker::health::Vitals;
use crate::{Api, Client, Concurrency, Error, Pool, Result};

/// Steers an [`App`](crate::App)'s workers. Clones are cheap, and dropping one stops nothing.
///
/// A [`Supervisor`](crate::Supervisor) has the same methods.
#[derive(Clone, Debug)]
pub struct Handle(Arc<HandleState>);

#[derive(Debug)]
struct HandleState {
    client: Client,
    plan: watch::Sender<Plan>,
    /// Cancelled when shutdown begins.
    stop: CancellationToken,
    /// What made the workers stop, if an error did.
    failure: OnceLock<Error>,
    /// The types of the jobs' state, once the workers have started. Keeping the values would make a
    /// cycle, since one of them may hold a handle.
    state: OnceLock<Vec<TypeId>>,
    vitals: Vitals,
}

impl Handle {
    /// The client that the workers use.
    pub fn client(&self) -> Client {
        self.0.client.clone()
    }

    /// Inspects and manages the jobs in the workers' store.
    pub fn api(&self) -> Api {
        self.0.client.api()
    }

    /// Starts to serve a queue, or changes how many of its jobs run at once.
    ///
    /// Jobs that are still running from an earlier subscription count toward the limit.
    ///
    /// # Errors
    ///
    /// A bad name or concurrency, missing state for the queue's jobs, a mode without workers, or
    /// workers that have been shut down.
    pub fn subscribe(
        &self,
        queue: impl Into<String>,
        concurrency: impl Into<Concurrency>,
    ) -> Result<()> {
        let (queue, mode) = (queue.into(), self.settings()?.mode);
        if !mode.works() {
            let mode = mode.to_string();
            return Err(Error::WrongMode { operation: "serve a queue", mode, needed: "default" });
        }
        if self.0.stop.is_cancelled() {
            return Err(Error::Stopped);
        }
        check_queue_name(&queue).map_err(Error::input)?;
        let concurrency = concurrency.into().checked("concurrency")?;
        if let Some(state) = self.0.state.get() {
            Registry::global()?.check_state(&queue, state)?;
        }
        #[cfg(feature = "metrics")]
        crate::telemetry::metrics::label_queue(&queue);
        self.0.plan.send_modify(|plan| {
            plan.subscribed.insert(queue.clone());
            plan.queues.insert(queue, concurrency);
        });
        Ok(())
    }

    /// Stops fetching from a queue. Its running jobs finish. Answers whether it was being served.
    pub fn unsubscribe(&self, queue: &str) -> bool {
        self.0.plan.send_if_modified(|plan| plan.queues.remove(queue).is_some())
    }

    /// Stops fetching from every queue, until the next [`subscribe`](Self::subscribe).
    pub fn unsubscribe_all(&self) {
        self.0.plan.send_modify(|plan| plan.queues.clear());
    }

    /// The queues that are served, each with its concurrency.
    pub fn subscriptions(&self) -> BTreeMap<String, Concurrency> {
        self.plan().queues.clone()
    }

    /// Stops fetching for good, ahead of a shutdown. Running jobs finish, with no deadline.
    pub fn quiet(&self) {
        if self.0.plan.send_if_modified(|plan| !std::mem::replace(&mut plan.quiet, true)) {
            tracing::info!(event = "quiet", "quiet: fetching no more jobs");
        }
    }

    /// Whether the workers have stopped fetching for good.
    pub fn is_quiet(&self) -> bool {
        self.plan().quiet
    }

    /// Begins to shut down, as SIGTERM does, and returns at once. So a job or a service may call it.
    pub fn shutdown(&self) {
        self.0.plan.send_modify(|plan| plan.quiet = true);
        self.0.stop.cancel();
    }

    pub(in crate::worker) fn new(client: Client, plan: Plan) -> Self {
        #[cfg(feature = "metrics")]
        plan.queues.keys().for_each(|queue| crate::telemetry::metrics::label_queue(queue));
        Self(Arc::new(HandleState {
            client,
            plan: watch::Sender::new(plan),
            stop: CancellationToken::new(),
            failure: OnceLock::new(),
            state: OnceLock::new(),
            vitals: Vitals::default(),
        }))
    }

    /// Does nothing if the `pools` setting is given.
    pub(super) fn add_pool(&self, pool: Pool) {
        let Some(settings) = self.settings().ok().filter(|it| it.pools.is_none()) else { return };
        self.0.plan.send_modify(|plan| plan.add_pool(pool, settings));
        #[cfg(feature = "metrics")]
        self.plan().queues.keys().for_each(|queue| crate::telemetry::metrics::label_queue(queue));
    }

    pub(in crate::worker) fn settings(&self) -> Result<&Settings> {
        Ok(&self.0.client.backend()?.settings)
    }

    pub(in crate::worker) fn plan(&self) -> watch::Ref<'_, Plan> {
        self.0.plan.borrow()
    }

    pub(in crate::worker) fn watch_plan(&self) -> watch::Receiver<Plan> {
        self.0.plan.subscribe()
    }

    pub(in crate::worker) fn stop(&self) -> &CancellationToken {
        &self.0.stop
    }

    pub(in crate::worker) fn vitals(&self) -> &Vitals {
        &self.0.vitals
    }

    pub(in crate::worker) fn set_state(&self, state: &TypeMap) {
        self.0.state.get_or_init(|| state.types());
    }

    /// Shuts down because of an error. The first one is what the supervisor reports.
    pub(in crate::worker) fn fail(&self, error: Error) {
        tracing::error!(event = "fatal_error", error = error.to_string(), "shutting down");
        self.0.failure.get_or_init(|| error);
        self.shutdown();
    }

    pub(in crate::worker) fn failure(&self) -> Result<()> {
        self.0.failure.get().cloned().map_or(Ok(()), Err)
    }
}
