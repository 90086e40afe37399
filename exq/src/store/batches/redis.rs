//! [`Batches`] on Redis.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::Instant;

use crate::store::backend::redis::{Call, FORMAT, Library, RedisStore, Script};
use crate::store::handover::redis::GUARDS;
use crate::store::intake::redis::{INTAKE, RECEIPT, Receipts, answers};
use crate::store::overdraft::redis::{OVERDRAFT, bytes_of};
use crate::store::owners::redis::OWNERS;
use crate::store::queue::redis::DELIVER;
use crate::store::retention::redis::RETENTION;
use crate::store::{
    BatchReport, BatchStep, Batches, Callbacks, End, Grown, NewJob, Opening, PAGE_JOBS,
};
use crate::wire::Timestamp;
use crate::{Error, Result};

pub(crate) static BATCHES: Library =
    Library::new(include_str!("batches.lib.lua"), &[&DELIVER, &RETENTION]);

static GROW: Script = Script::adding(
    include_str!("grow.lua"),
    &[&FORMAT, &BATCHES, &RECEIPT, &OVERDRAFT, &INTAKE, &GUARDS],
);
static GROW_AS_OVERDRAFT: Script = GROW.even_when_full();
static FORGET: Script = Script::writing(include_str!("forget.lua"), &[&FORMAT, &BATCHES]);
static CANCEL: Script = Script::writing(include_str!("cancel.lua"), &[&FORMAT, &OWNERS]);
static READ: Script = Script::reading(include_str!("read.lua"), &[]);

#[async_trait]
impl Batches for RedisStore {
    async fn grow_batch(&self, id: &str, step: BatchStep) -> Result<Grown> {
        let (server, BatchStep { opening, holds, jobs, bytes_to_come, resumable }) =
            (&*self.server, step);
        let deadline = Instant::now() + server.timeout;
        let grow = |script, overdraft| {
            let mut call = self.call(script);
            Receipts::new().add_next(call.retention());
            call.overdraft(overdraft).guard(resumable.as_ref().and_then(|it| it.guard.as_ref()));
            call.range(Vec::from_iter(resumable.iter().flat_map(|part| [part.offset, part.total])));
            call.arg(id).arg(holds).arg(opening.is_some());
            if let Some(Opening { name, callbacks }) = &opening {
                call.arg(name).callbacks(&callbacks.on_success).callbacks(&callbacks.on_complete);
            }
            call.range(Vec::from_iter(jobs.iter().map(|job| &job.jid)));
            call.jobs(&Vec::from_iter(&jobs));
            async move { call.run_until_answered(deadline).await }
        };
        let all_jobs = || jobs.iter().chain(opening.iter().flat_map(|it| it.callbacks.iter()));

        let reply = match grow(&GROW, None).await {
            Err(Error::OutOfMemory { .. }) if all_jobs().any(|job| job.is_from_job) => {
                grow(&GROW_AS_OVERDRAFT, Some(bytes_of(all_jobs()) + bytes_to_come)).await
            }
            result => result,
        };
        let (word, count, conflicts): (String, _, _) = reply?;
        Ok(match &*word {
            "unknown" => Grown::Unknown,
            "ended" => Grown::Ended,
            "at" => Grown::At(count),
            "total" => Grown::OtherTotal(count),
            "overtaken" => Grown::Overtaken,
            _ => Grown::Yes(jobs.into_iter().map(answers(conflicts)).collect()),
        })
    }

    async fn batch(&self, id: &str) -> Result<Option<BatchReport>> {
        Ok(read(self.call(&READ).arg("one").arg(id)).await?.pop())
    }

    async fn callbacks(&self, id: &str) -> Result<Callbacks<Bytes>> {
        let read = async |event| self.call(&READ).arg("callbacks").arg(id).arg(event).run().await;
        Ok(Callbacks {
            on_success: read("on_success").await?,
            on_complete: read("on_complete").await?,
        })
    }

    async fn batches(&self, skip: usize, limit: usize) -> Result<Vec<BatchReport>> {
        let (skip, limit) = (skip.min(u32::MAX as usize), limit.min(PAGE_JOBS));
        read(self.call(&READ).arg("page").arg(skip).arg(limit)).await
    }

    async fn cancel_batch(&self, id: &str) -> Result<Option<u64>> {
        self.call(&CANCEL).arg(id).run().await
    }

    async fn forget_batch(&self, id: &str) -> Result<bool> {
        self.call(&FORGET).retention().arg(id).run().await
    }
}

impl Call<'_> {
    /// Adds what `read_callbacks` reads.
    fn callbacks(&mut self, callbacks: &[NewJob]) -> &mut Self {
        self.arg(callbacks.len());
        for job in callbacks {
            let push = self.server.side(&job.queue, End::Back).push();
            self.arg(push).arg(&*job.queue).arg(&job.payload).due(job.due);
        }
        self
    }
}

async fn read(call: &Call<'_>) -> Result<Vec<BatchReport>> {
    type Row = (String, String, u64, u64, u64, i64, f64, Option<f64>);
    let report =
        |(id, name, total, pending, failed, holds, created_at, expires_at): Row| BatchReport {
            id,
            name,
            total,
            pending,
            failed,
            is_held: holds > 0,
            created_at: Timestamp::from_secs(created_at),
            expires_at: expires_at.map(Timestamp::from_secs),
        };
    Ok(call.run::<Vec<Row>>().await?.into_iter().map(report).collect())
}
