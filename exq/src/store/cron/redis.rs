//! [`Cron`] on Redis.

use async_trait::async_trait;
use bytes::Bytes;
use redis::Cmd;

use crate::Result;
use crate::store::backend::redis::{FORMAT, RedisStore, Script};
use crate::store::intake::redis::{Conflict, INTAKE, answers};
use crate::store::{Advance, Advanced, Cron};
use crate::wire::Timestamp;

static CURSOR: Script = Script::reading(include_str!("cursor.lua"), &[]);
static ADVANCE: Script = Script::adding(include_str!("advance.lua"), &[&FORMAT, &INTAKE]);

#[async_trait]
impl Cron for RedisStore {
    async fn cursor(&self, schedule: &str) -> Result<(Timestamp, Option<Bytes>)> {
        let (now, cursor) = self.call(&CURSOR).arg(schedule).run().await?;
        Ok((Timestamp::from_secs(now), cursor))
    }

    async fn advance(&self, advance: Advance) -> Result<Advanced> {
        let Advance { schedule, seen, cursor, cursor_without_job, kept_for, job, locked_from } =
            advance;
        let mut call = self.call(&ADVANCE);
        call.arg(schedule)
            .arg(seen.as_deref().unwrap_or_default())
            .arg(cursor)
            .arg(cursor_without_job);
        call.arg(kept_for.as_millis().max(1))
            .arg(locked_from.to_string())
            .jobs(job.as_ref().as_slice());
        let conflicts: Option<Vec<Conflict>> = call.run().await?;
        Ok(conflicts.map_or(Advanced::Overtaken, |found| Advanced::Yes(job.map(answers(found)))))
    }

    async fn declared(&self, schedule: &str) -> Result<Vec<String>> {
        self.server.query(&Cmd::hvals(self.server.keys.schedule(schedule))).await
    }
}
