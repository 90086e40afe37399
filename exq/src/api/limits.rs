//! Pausing queues, and reading their limits.

use std::collections::BTreeMap;

use super::Api;
use crate::config::check_queue_name;
use crate::store::Topic;
use crate::{Error, Limit, Result};

impl Api {
    /// Stops every exq worker fetching from a queue, until it is [resumed](Self::resume). Answers
    /// `false` if it was paused already.
    ///
    /// Jobs that have been fetched run on, and enqueuing goes on. The pause is kept in Redis, so it
    /// outlasts the workers, and the queue need not exist yet. Sidekiq's and Exq's workers know
    /// nothing of it.
    pub async fn pause(&self, queue: &str) -> Result<bool> {
        self.store()?.set_paused(checked(queue)?, true).await
    }

    /// Ends a [pause](Self::pause), which workers notice within a second. Answers `false` if the
    /// queue was not paused.
    pub async fn resume(&self, queue: &str) -> Result<bool> {
        self.store()?.set_paused(checked(queue)?, false).await
    }

    /// All that live workers declare, by queue.
    pub(super) async fn limits(&self) -> Result<BTreeMap<String, Vec<Limit>>> {
        let mut limits = BTreeMap::<_, Vec<_>>::new();
        for (_owner, declaration) in self.store()?.declarations().await? {
            if let Topic::Limits(queue) = declaration.topic {
                limits.entry(queue).or_default().extend(Limit::decode(&declaration.json));
            }
        }
        Ok(limits)
    }
}

pub(super) fn checked(queue: &str) -> Result<&str> {
    check_queue_name(queue).map_err(|why| Error::input(format!("for the queue, {why}")))?;
    Ok(queue)
}
