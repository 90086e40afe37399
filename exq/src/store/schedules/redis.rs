//! [`Schedules`] on Redis.

use async_trait::async_trait;
use bytes::Bytes;
use tokio::time::Instant;

use super::{LOCK_MARGIN, Schedules, StoredSchedule, Tick, Ticked};
use crate::Result;
use crate::store::backend::redis::{FORMAT, PAGES, RedisStore, Script, UPGRADE};
use crate::store::intake::redis::INTAKE;
use crate::store::{PAGE_JOBS, Stored};
use crate::wire::Timestamp;

static PUT: Script = Script::adding(include_str!("put.lua"), &[&UPGRADE]);
static REMOVE: Script = Script::writing(include_str!("remove.lua"), &[&FORMAT]);
static READ: Script = Script::reading(include_str!("read.lua"), &[&PAGES]);
static TICK: Script = Script::adding(include_str!("tick.lua"), &[&FORMAT, &INTAKE]);

#[async_trait]
impl Schedules for RedisStore {
    async fn put_schedule(&self, name: &str, definition: &str, next: Timestamp) -> Result<()> {
        let mut call = self.call(&PUT);
        call.arg(name).arg(definition).arg(next.to_string());
        call.run_until_answered(Instant::now() + self.server.timeout).await
    }

    async fn remove_schedule(&self, name: &str) -> Result<bool> {
        self.call(&REMOVE).arg(name).run().await
    }

    async fn stored_schedules(&self, from: &str, limit: usize) -> Result<Vec<StoredSchedule>> {
        let page: Vec<(_, _, f64, Option<f64>)> =
            self.call(&READ).arg(from).arg(limit.min(PAGE_JOBS)).run().await?;
        let schedule = |(name, definition, next, fired): (_, _, _, Option<_>)| {
            let (next, fired) = (Timestamp::from_secs(next), fired.map(Timestamp::from_secs));
            StoredSchedule { name, definition, next, fired }
        };
        Ok(page.into_iter().map(schedule).collect())
    }

    async fn tick(&self, ticks: Vec<Tick>) -> Result<Vec<Ticked>> {
        let mut call = self.call(&TICK);
        call.arg(LOCK_MARGIN.as_secs_f64());
        for Tick { seen, next, fire } in &ticks {
            call.arg(&seen.name).arg(&seen.definition).arg(seen.next.to_string());
            call.arg(next.to_string());
            match fire {
                Some((time, job)) => call.arg(time.to_string()).job(job),
                None => call.arg(""),
            };
        }
        let answer = |(tick, (word, text)): (Tick, (String, Bytes))| {
            let text = String::from_utf8_lossy(&text).into_owned();
            match (&*word, tick.fire) {
                ("stored", Some((_, job))) => Ticked::Fired(Stored::New(job.jid)),
                ("conflict", _) => Ticked::Fired(Stored::Conflict(text)),
                ("refused", _) => Ticked::Refused(text),
                ("skipped", _) => Ticked::Skipped,
                _ => Ticked::Overtaken,
            }
        };
        let answers: Vec<_> = call.run().await?;
        Ok(ticks.into_iter().zip(answers).map(answer).collect())
    }
}
