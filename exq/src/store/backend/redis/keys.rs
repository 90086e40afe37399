//! The name of every key that Rust spells. `keys.lib.lua` has those that scripts spell, and
//! `docs/redis-keys.md` describes them all.

use crate::store::{Grain, Period};
use crate::wire::Timestamp;

/// Key names under one namespace.
#[derive(Clone, Debug)]
pub(crate) struct Keys {
    prefix: String,
}

impl Keys {
    pub fn new(namespace: &str) -> Self {
        let prefix = if namespace.is_empty() { String::new() } else { format!("{namespace}:") };
        Self { prefix }
    }

    fn named(&self, start: &str, rest: &str) -> String {
        [&self.prefix, start, rest].concat()
    }

    /// What every key begins with, unless there is no namespace.
    pub fn prefix(&self) -> Option<&str> {
        Some(&*self.prefix).filter(|prefix| !prefix.is_empty())
    }

    /// The one key that every script declares. It never exists, so while a Cluster slot is
    /// migrating Redis turns a script away before it starts, rather than half way through.
    pub fn anchor(&self) -> String {
        self.named("xq:anchor", "")
    }

    pub fn queues(&self) -> String {
        self.named("queues", "")
    }

    pub fn queue(&self, queue: &str) -> String {
        self.named("queue:", queue)
    }

    pub fn rotation(&self, queue: &str) -> String {
        self.named("xq:rotation:", queue)
    }

    /// What the keys of Exq's backup lists begin with.
    pub fn backups(&self) -> String {
        self.queue("backup::")
    }

    pub fn lock(&self, token: &str) -> String {
        self.named("unique:", token)
    }

    pub fn prepared(&self, id: &str) -> String {
        self.named("xq:prepared:", id)
    }

    pub fn receipt(&self, writer: &str) -> String {
        self.named("xq:receipt:", writer)
    }

    pub fn rules(&self, queue: &str) -> String {
        self.named("xq:rules:", queue)
    }

    pub fn schedule(&self, name: &str) -> String {
        self.named("xq:schedule:", name)
    }

    pub fn record(&self, id: &str) -> String {
        self.named("xq:job:", id)
    }

    pub fn checkpoint(&self, id: &str) -> String {
        self.named("xq:checkpoint:", id)
    }

    pub fn owners(&self) -> String {
        self.named("xq:owners", "")
    }

    pub fn owner(&self, owner: &str) -> String {
        self.named("xq:owner:", owner)
    }

    pub fn lane(&self, lane: &str) -> String {
        self.named("xq:lane:", lane)
    }

    pub fn cancels(&self, lane: &str) -> String {
        self.named("xq:cancels:", lane)
    }

    #[cfg(any(feature = "web", test))]
    pub fn change(&self, id: &str) -> String {
        self.named("xq:change:", id)
    }

    pub fn figures(&self, grain: Grain, start: Timestamp) -> String {
        self.named("xq:figures:", &format!("{}:{:.0}", grain.name(), start.as_secs()))
    }

    /// The counters of processed and of failed runs.
    pub fn counters(&self, period: Period) -> [String; 2] {
        let suffix = match period {
            Period::Ever => String::new(),
            Period::Day(_) => format!(":{period}"),
            Period::Second(_) => format!("_rt:{period}"),
        };
        ["stat:processed", "stat:failed"].map(|name| self.named(name, &suffix))
    }

    /// Each set of processes, with what the keys of its members' records begin with.
    pub fn processes(&self) -> impl Iterator<Item = (String, &str)> {
        self.process_prefixes().map(|start| (format!("{start}processes"), start))
    }

    /// A process's running jobs. Exq and Sidekiq 6 write the first key, later Sidekiqs the second.
    pub fn busy(&self, process: &str) -> [String; 2] {
        [":workers", ":work"].map(|end| self.named(process, end))
    }

    pub fn signals(&self, process: &str) -> Vec<String> {
        self.process_prefixes().map(|start| format!("{start}{process}-signals")).collect()
    }

    /// Without a namespace, Exq leaves a colon before the keys about processes.
    fn process_prefixes(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&*self.prefix).chain(self.prefix.is_empty().then_some(":"))
    }
}
