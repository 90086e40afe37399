//! Where later modules attach to enqueuing: middleware before it, and the test kit after it.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;

use super::Request;
use crate::store::{Effect, Fate, NewJob};
use crate::{JobResult, Result};

pub(crate) type Hook = Arc<dyn Fn(&mut Outgoing<'_>) -> JobResult + Send + Sync>;

impl Request {
    /// Lets each hook change the job, or refuse it.
    pub fn pass_through(&mut self, hooks: &[Hook]) -> Result<()> {
        hooks.iter().try_for_each(|hook| {
            hook(&mut Outgoing(self))
                .map_err(|error| self.refusal(format_args!("middleware refused it: {error}")))
        })
    }
}

/// Is told of jobs once they are stored, before their enqueue returns.
#[async_trait]
pub(crate) trait Observer: Send + Sync {
    async fn stored(&self, jobs: Vec<NewJob>) -> Result<()>;

    /// A step has changed this batch, and so may have enqueued its callbacks.
    async fn batch_changed(&self, id: &str) -> Result<()>;

    /// A step has buried a job that has `on_dead`.
    async fn buried(&self) -> Result<()>;

    /// A call may have woken a job that rested.
    async fn woken(&self) -> Result<()>;

    /// What this test's rows are known by, in an outbox that other tests share.
    #[cfg(feature = "postgres")]
    fn outbox_namespace(&self) -> Option<String>;

    /// Starts a job's blocking work, whose enqueues it must treat as the job's own.
    fn spawn_blocking(&self, work: Box<dyn FnOnce() + Send>);
}

impl dyn Observer {
    /// Is told of fates that were carried out, whose effects may have enqueued jobs.
    pub async fn moved(&self, fates: &[Fate]) -> Result<()> {
        let batches =
            fates.iter().flat_map(|fate| &fate.effects).filter_map(|effect| match effect {
                Effect::TellBatch(member) => Some(&member.batch),
                _ => None,
            });
        for batch in batches.collect::<BTreeSet<_>>() {
            self.batch_changed(batch).await?;
        }
        if fates.iter().any(|fate| fate.hook().is_some()) {
            self.buried().await?;
        }
        Ok(())
    }
}

/// A job that is about to be stored, as
/// [`Middleware::before_enqueue`](crate::Middleware::before_enqueue) sees it.
#[derive(Debug)]
pub struct Outgoing<'a>(pub(super) &'a mut Request);

impl Outgoing<'_> {
    /// The job's name.
    pub fn class(&self) -> &str {
        self.0.class()
    }

    /// The queue that it is bound for.
    pub fn queue(&self) -> &str {
        &self.0.queue
    }

    /// Its arguments, as the text of a JSON array.
    pub fn args(&self) -> &str {
        &self.0.args
    }

    /// Adds a field to the payload, as [`Enqueue::field`](crate::Enqueue::field) does.
    ///
    /// # Errors
    ///
    /// The name is one that exq writes itself, or the value can't be written as JSON.
    pub fn set_field(&mut self, name: &str, value: impl Serialize) -> Result<()> {
        self.0.set_field(name, &value)
    }

    #[cfg(feature = "opentelemetry")]
    pub(crate) fn has_field(&self, name: &str) -> bool {
        self.0.extra.contains_key(name)
    }
}
