//! Which queues a process fetches from, and how many jobs.

use std::collections::{BTreeMap, BTreeSet};

use crate::config::Settings;
use crate::run::Registry;
use crate::{Concurrency, Pool};

/// What the workers should be fetching.
#[derive(Clone, Debug, Default)]
pub(in crate::worker) struct Plan {
    pub queues: BTreeMap<String, Concurrency>,
    /// The queues that were given their concurrency by a subscription.
    pub subscribed: BTreeSet<String>,
    /// Fixed once the workers have started.
    pub pools: Vec<Pool>,
    pub quiet: bool,
}

impl Plan {
    pub(super) fn new(settings: &Settings, registry: &Registry) -> Self {
        let usual = settings.concurrency;
        let queues = match &settings.queues {
            _ if !settings.mode.works() => BTreeMap::new(),
            Some(queues) => queues
                .iter()
                .map(|queue| (queue.name.clone(), queue.concurrency.unwrap_or(usual)))
                .collect(),
            None => registry.jobs().iter().map(|job| (job.spec.queue.to_owned(), usual)).collect(),
        };
        let mut plan = Self { queues, ..Self::default() };
        settings.pools.iter().flatten().for_each(|pool| plan.add_pool(pool.clone(), settings));
        plan
    }

    /// Serves a pool's queues, unless `queues` leaves them out, and lifts the default concurrency.
    pub(super) fn add_pool(&mut self, pool: Pool, settings: &Settings) {
        for (name, _) in pool.queues.iter().filter(|_| settings.mode.works()) {
            let is_free = settings.queues.as_ref().is_none_or(|queues| {
                queues.iter().any(|queue| queue.name == *name && queue.concurrency.is_none())
            });
            if is_free && !(self.subscribed.contains(name) && self.queues.contains_key(name)) {
                self.queues.insert(name.clone(), pool.concurrency);
            }
        }
        self.pools.push(pool);
    }

    /// How many jobs may run at once. What is unlimited counts as 0, as all of Exq's queues do.
    pub fn concurrency(&self) -> usize {
        let finite = |count: usize| if count == usize::MAX { 0 } else { count };
        let mut unpooled = self.queues.clone();
        let pooled = self.pools.iter().map(|pool| {
            let own = pool.queues.iter().filter_map(|(name, _)| unpooled.remove(name));
            own.map(Concurrency::get).fold(0, usize::saturating_add).min(pool.concurrency.get())
        });
        pooled.map(finite).sum::<usize>()
            + unpooled.values().map(|it| finite(it.get())).sum::<usize>()
    }
}
