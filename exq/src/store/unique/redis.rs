//! [`Locks`] on Redis.

use std::time::Duration;

use async_trait::async_trait;
use redis::Cmd;

use crate::Result;
use crate::store::backend::redis::{FORMAT, Library, RedisStore, Script};
use crate::store::queue::redis::DELIVER;
use crate::store::records::redis::{INDEX, MOVES};
use crate::store::{LockReport, Locks, PAGE_JOBS, Unlock};
use crate::wire::Timestamp;

static UNIQUE: Library = Library::new(include_str!("unique.lib.lua"), &[]);
pub(crate) static SERIAL: Library =
    Library::new(include_str!("serial.lib.lua"), &[&UNIQUE, &DELIVER, &MOVES]);
pub(crate) static SUCCESSORS: Library =
    Library::new(include_str!("successors.lib.lua"), &[&UNIQUE, &INDEX, &MOVES]);

static START: Script = Script::writing(include_str!("start.lua"), &[&SERIAL]);
static RELEASE: Script =
    Script::writing(include_str!("release.lua"), &[&FORMAT, &SERIAL, &SUCCESSORS]);

#[async_trait]
impl Locks for RedisStore {
    async fn start_holder(&self, Unlock { token, jid, is_serial }: &Unlock) -> Result<()> {
        self.call(&START).arg(token).arg(jid).arg(is_serial).run().await
    }

    async fn release(&self, token: &str) -> Result<bool> {
        self.call(&RELEASE).arg("release").arg(token).run().await
    }

    async fn withdraw(&self, token: &str) -> Result<bool> {
        self.call(&RELEASE).arg("withdraw").arg(token).run().await
    }

    async fn lock(&self, token: &str) -> Result<Option<LockReport>> {
        Ok(self.read_locks(&[token]).await?.pop())
    }

    async fn locks(&self, cursor: u64) -> Result<(u64, Vec<LockReport>)> {
        let start = self.server.keys.lock("");
        let (cursor, keys) = self.server.scan_step("SCAN", None, &start, cursor, PAGE_JOBS).await?;
        let is_lock = |token: &&str| !token.ends_with(":started") && !token.ends_with(":pending");
        let tokens = keys.iter().filter_map(|key| key.strip_prefix(&start)).filter(is_lock);
        Ok((cursor, self.read_locks(&Vec::from_iter(tokens)).await?))
    }
}

impl RedisStore {
    async fn read_locks(&self, tokens: &[&str]) -> Result<Vec<LockReport>> {
        let server = &self.server;
        let reads = |read: fn(String) -> Cmd| {
            tokens.iter().map(|token| read(server.keys.lock(token))).collect()
        };
        let jids: Vec<Option<String>> = server.read_each(reads(Cmd::get)).await?;
        let expiries: Vec<i64> = server.read_each(reads(Cmd::pexpire_time)).await?;
        let report = |((token, jid), millis): ((&&str, Option<String>), i64)| {
            let expiry = u64::try_from(millis).map(Duration::from_millis);
            let expires_at = expiry.map_or(Timestamp::MAX, |it| Timestamp::default().plus(it));
            Some(LockReport { token: (*token).to_owned(), jid: jid?, expires_at })
        };
        Ok(tokens.iter().zip(jids).zip(expiries).filter_map(report).collect())
    }
}
