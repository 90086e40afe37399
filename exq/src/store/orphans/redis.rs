//! [`Orphans`] on Redis.

use async_trait::async_trait;
use redis::Cmd;

use crate::Result;
use crate::store::backend::redis::{RedisStore, Script};
use crate::store::fate::redis::FATES;
use crate::store::lanes::redis::LANES;
use crate::store::retention::Evicted;
use crate::store::{Fate, Orphan, Orphans, Slot};
use crate::wire::Timestamp;

static MARK: Script = Script::writing(include_str!("mark.lua"), &[]);
static LIST: Script = Script::reading(include_str!("list.lua"), &[]);
static AGREE: Script = Script::writing(include_str!("agree.lua"), &[]);
static SETTLE: Script = Script::writing(include_str!("settle.lua"), &[&FATES, &LANES]);

#[async_trait]
impl Orphans for RedisStore {
    async fn mark_cancelled(&self, lane: &str, run: &str, slot: Slot) -> Result<bool> {
        self.call(&MARK).arg(lane).arg(slot).arg(run).run().await
    }

    async fn cancelled_runs(&self, lane: &str) -> Result<Vec<String>> {
        let read = Cmd::hvals(self.server.keys.cancels(lane));
        Ok(self.server.read_each(vec![read]).await?.pop().unwrap_or_default())
    }

    async fn orphans(&self) -> Result<Vec<Orphan>> {
        let mut rows: Vec<(String, String, String, Option<f64>)> = self.call(&LIST).run().await?;
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        let orphan = |(lane, queue, state, mark): (_, _, String, Option<f64>)| Orphan {
            lane,
            queue,
            is_dead: state != "left",
            crashed: state == "crashed",
            long_run_mark: mark.map(Timestamp::from_secs),
        };
        Ok(rows.into_iter().map(orphan).collect())
    }

    async fn agree_on_crash(&self, lanes: &[String], account: &str) -> Result<Vec<String>> {
        self.call(&AGREE).arg(account).arg(lanes).run().await
    }

    async fn settle(&self, lane: &str, fates: &[(Slot, Fate)]) -> Result<usize> {
        let (moved, problem, evicted): (usize, Option<String>, Evicted) =
            self.call_with_fates(&SETTLE).arg(lane).slot_fates(fates).run().await?;
        evicted.report();
        problem.map_or(Ok(moved), |problem| Err(self.server.connector.refused(problem)))
    }
}
