//! The limits and gates that an application puts on its queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{App, Gate};
use crate::config::{Settings, check_queue_name};
use crate::store::{Declaration, Topic};
use crate::{Error, Limit, Result};

/// By queue.
pub(in crate::worker) type Gates = BTreeMap<String, Vec<Arc<dyn Gate>>>;

#[derive(Default)]
pub(in crate::worker) struct QueueLimits {
    by_queue: BTreeMap<String, Vec<Limit>>,
    pub gates: Gates,
}

impl App {
    /// Limits a queue over all of exq's workers together, for as long as this worker is alive.
    ///
    /// Every limit of every live worker applies, so the strictest wins. A limit also binds the
    /// workers that declare none, and the worker that declares it need not serve the queue. Waiting
    /// jobs keep their order, and use no attempts. Sidekiq's and Exq's workers know nothing of
    /// limits.
    ///
    /// A limit of zero, or a zero period, is reported by [`start`](Self::start).
    ///
    /// ```
    /// # let mut app = exq::App::new(exq::Config::default().url("memory://"));
    /// use std::time::Duration;
    ///
    /// app.limit("mail", exq::Limit::concurrency(5))
    ///     .limit("mail", exq::Limit::rate(100, Duration::from_secs(60)));
    /// ```
    pub fn limit(&mut self, queue: impl Into<String>, limit: Limit) -> &mut Self {
        self.limits.by_queue.entry(queue.into()).or_default().push(limit);
        self
    }

    /// Lets this process fetch from a queue only what `gate` admits. Every gate of a queue applies.
    ///
    /// ```
    /// # let mut app = exq::App::new(exq::Config::default().url("memory://"));
    /// app.gate("exports", || !std::path::Path::new("/run/maintenance").exists());
    /// ```
    pub fn gate(&mut self, queue: impl Into<String>, gate: impl Gate) -> &mut Self {
        self.limits.gates.entry(queue.into()).or_default().push(Arc::new(gate));
        self
    }
}

impl QueueLimits {
    pub fn check(&self, settings: &Settings) -> Result<()> {
        let wrong = |what, queue: &str, why| Error::boot(format!("the {what} on {queue:?}: {why}"));
        for (queue, limits) in &self.by_queue {
            check_queue_name(queue)
                .and_then(|()| limits.iter().try_for_each(|limit| limit.check()))
                .map_err(|why| wrong("limit", queue, why))?;
            if settings.is_resques(queue) && limits.iter().any(Limit::is_per_partition) {
                let why =
                    "a queue that is shared with Resque has no partitions; remove `per_partition`";
                return Err(wrong("limit", queue, why.to_owned()));
            }
        }
        let mut gated = self.gates.keys();
        gated.try_for_each(|queue| check_queue_name(queue).map_err(|why| wrong("gate", queue, why)))
    }

    /// The queues that have a limit or a gate.
    pub fn queues(&self) -> impl Iterator<Item = &str> {
        self.by_queue.keys().chain(self.gates.keys()).map(String::as_str)
    }

    pub fn declarations(&self) -> impl Iterator<Item = Declaration> {
        self.by_queue.iter().map(|(queue, limits)| Declaration {
            topic: Topic::Limits(queue.clone()),
            json: Limit::encode(limits),
        })
    }
}
