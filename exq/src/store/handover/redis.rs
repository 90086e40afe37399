//! [`Handover`] on Redis.

use std::time::Duration;

use async_trait::async_trait;
use redis::Cmd;
use tokio::time::Instant;

use super::{Epoch, Guard, Handover, Load, RECOGNISED_FOR};
use crate::store::backend::redis::{Call, FORMAT, Library, RedisStore, Script};
use crate::store::fate::redis::FATES;
use crate::store::intake::redis::{Conflict, INTAKE, RECEIPT, Receipts, answers};
use crate::store::overdraft::redis::{OVERDRAFT, bytes_of};
use crate::store::retention::Evicted;
use crate::store::{NewJob, Stored};
use crate::{Error, Result};

pub(crate) static GUARDS: Library = Library::new(include_str!("guards.lib.lua"), &[]);

static ONCE: Script =
    Script::adding(include_str!("once.lua"), &[&RECEIPT, &OVERDRAFT, &INTAKE, &GUARDS]);
static ONCE_AS_OVERDRAFT: Script = ONCE.even_when_full();
static CLAIM: Script = Script::writing(include_str!("claim.lua"), &[&FORMAT, &GUARDS]);
static RELAY: Script =
    Script::adding(include_str!("relay.lua"), &[&FORMAT, &FATES, &INTAKE, &GUARDS]);
static RELAY_NOTHING: Script = RELAY.even_when_full();

#[async_trait]
impl Handover for RedisStore {
    async fn enqueue_once(&self, jobs: Vec<(String, NewJob)>) -> Result<Vec<Stored>> {
        let (ids, jobs): (Vec<_>, Vec<_>) = jobs.into_iter().unzip();
        let deadline = Instant::now() + self.server.timeout;
        let store = |script, overdraft| {
            let mut call = self.call(script);
            Receipts::new().add_next(&mut call);
            call.overdraft(overdraft).arg(RECOGNISED_FOR.as_secs()).range(&ids);
            jobs.iter().for_each(|job| _ = call.job(job));
            async move { call.run_until_answered(deadline).await }
        };
        let conflicts = match store(&ONCE, None).await {
            Err(Error::OutOfMemory { .. }) if jobs.iter().all(|job| job.is_from_job) => {
                store(&ONCE_AS_OVERDRAFT, Some(bytes_of(&jobs))).await
            }
            result => result,
        };
        Ok(jobs.into_iter().map(answers(conflicts?)).collect())
    }

    async fn confirm(&self, ids: &[String]) -> Result<()> {
        let keys: Vec<_> = ids.iter().map(|id| self.server.keys.prepared(id)).collect();
        self.server.query(&Cmd::unlink(keys)).await
    }

    async fn claim_outbox(
        &self,
        outbox: &str,
        relay: &str,
        lease: Duration,
    ) -> Result<Option<Epoch>> {
        // The noted rows are deleted next, so the replicas must have their jobs.
        let (mut call, deadline) = (self.call(&CLAIM), Instant::now() + self.server.timeout);
        call.arg(outbox).arg(relay).arg(lease.as_secs_f64());
        let claimed: Option<_> = call.run_until_answered(deadline).await?;
        Ok(claimed.map(|(number, rows)| Epoch { outbox: outbox.to_owned(), number, lease, rows }))
    }

    async fn relay(&self, epoch: &Epoch, load: Load) -> Result<Option<Vec<Stored>>> {
        let is_empty = matches!(&load, Load::Jobs(jobs) if jobs.is_empty());
        let mut call = self.call_with_fates(if is_empty { &RELAY_NOTHING } else { &RELAY });
        call.epoch(epoch);
        let jobs = match load {
            Load::Jobs(jobs) => {
                call.arg(false).jobs(&Vec::from_iter(&jobs));
                jobs
            }
            Load::Burial(fate) => {
                call.arg(true).fate(&fate);
                Vec::new()
            }
        };
        let reply: Option<(Vec<Conflict>, Evicted)> =
            call.run_until_answered(Instant::now() + self.server.timeout).await?;
        Ok(reply.map(|(conflicts, evicted)| {
            evicted.report();
            jobs.into_iter().map(answers(conflicts)).collect()
        }))
    }
}

impl Call<'_> {
    /// Adds what `read_guard` reads.
    pub fn guard(&mut self, guard: Option<&Guard>) -> &mut Self {
        match guard {
            None => self.arg(""),
            Some(Guard::Prepared(id)) => self.arg("prepared").arg(id).arg(RECOGNISED_FOR.as_secs()),
            Some(Guard::Relay(epoch)) => self.epoch(epoch),
        }
    }

    fn epoch(&mut self, Epoch { outbox, number, lease, rows }: &Epoch) -> &mut Self {
        self.arg("relay").arg(outbox).arg(number).arg(lease.as_secs_f64()).arg(rows)
    }
}
