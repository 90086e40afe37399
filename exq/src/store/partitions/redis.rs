//! [`Partitions`] on Redis, and the libraries through which scripts keep routed jobs.

use async_trait::async_trait;

use super::{Adjustment, PartitionReport, Partitions, Pick, SequenceReport, Stamp};
use crate::store::PAGE_JOBS;
use crate::store::backend::redis::{FORMAT, Library, PAGES, RedisStore, Script};
use crate::store::limits::redis::LIMITS;
use crate::wire::{Ticket, Timestamp, decode_name, encode_name};
use crate::{Limit, Result};

pub(crate) static NUDGE: Library = Library::new(include_str!("nudge.lib.lua"), &[]);
static ROUTE: Library = Library::new(include_str!("route.lib.lua"), &[]);
static BACKLOG: Library = Library::new(include_str!("backlog.lib.lua"), &[&ROUTE, &NUDGE]);
pub(crate) static SEQUENCES: Library =
    Library::new(include_str!("sequences.lib.lua"), &[&BACKLOG, &PAGES]);
static ALLOWANCE: Library = Library::new(include_str!("allowance.lib.lua"), &[&LIMITS]);
pub(crate) static TURNS: Library =
    Library::new(include_str!("turns.lib.lua"), &[&SEQUENCES, &ALLOWANCE]);

static ADJUST: Script = Script::writing(include_str!("adjust.lua"), &[&FORMAT, &BACKLOG, &PAGES]);
static READ: Script = Script::reading(include_str!("read.lua"), &[&BACKLOG, &LIMITS]);
static READ_SEQUENCES: Script = Script::reading(include_str!("read_sequences.lua"), &[]);

#[async_trait]
impl Partitions for RedisStore {
    async fn partitions(
        &self,
        queue: &str,
        pick: Pick,
        limit: usize,
    ) -> Result<Vec<PartitionReport>> {
        type Row =
            (String, Stamp, [u64; 3], u64, u64, u64, Option<f64>, Option<f64>, Option<String>);
        if limit == 0 {
            return Ok(Vec::new());
        }
        let mut call = self.call(&READ);
        call.arg(queue).arg(limit.min(PAGE_JOBS));
        match pick {
            Pick::Named(name) => call.arg("named").arg(encode_name(&name).to_string()),
            Pick::Largest => call.arg("largest"),
            Pick::Oldest(after) => call.arg("oldest").arg(after),
            Pick::Adjusted => call.arg("adjusted"),
        };
        let (rows, now): (Vec<Row>, f64) = call.run().await?;
        let to_come = |time: Option<f64>| time.filter(|it| *it > now).map(Timestamp::from_secs);
        let report =
            |(name, stamp, by_priority, plain, behind, running, score, pause, own): Row| {
                PartitionReport {
                    name: decode_name(&name),
                    stamp,
                    by_priority,
                    plain,
                    behind,
                    running,
                    rests_until: to_come(score),
                    paused_until: to_come(pause),
                    own_limits: Limit::decode(&own.unwrap_or_default()).collect(),
                }
            };
        Ok(rows.into_iter().map(report).collect())
    }

    async fn sequences(
        &self,
        queue: &str,
        partition: &str,
        after: Stamp,
        limit: usize,
    ) -> Result<Vec<SequenceReport>> {
        let mut call = self.call(&READ_SEQUENCES);
        call.arg(queue).arg(encode_name(partition).to_string()).arg(after);
        let rows: Vec<_> = call.arg(limit.min(PAGE_JOBS)).run().await?;
        let report = |(name, stamp, behind, first): (String, _, _, String)| {
            let (ticket, mark) = first.split_once(':').unwrap_or((&first, ""));
            let first_jid = Ticket::from_encoded(ticket).jid().to_owned();
            let (name, is_held) = (decode_name(&name), mark == "dead");
            SequenceReport { name, stamp, behind, first_jid, is_held }
        };
        Ok(rows.into_iter().map(report).collect())
    }

    async fn adjust(&self, queue: &str, partition: &str, how: Adjustment) -> Result<bool> {
        let mut call = self.call(&ADJUST);
        call.arg(queue).arg(encode_name(partition).to_string());
        match how {
            Adjustment::Pause => call.arg("pause"),
            Adjustment::Hold(period) => call.arg("hold").arg(period.as_secs_f64()),
            Adjustment::Resume => call.arg("resume"),
            Adjustment::Limits(none) if none.is_empty() => call.arg("limits").arg(""),
            Adjustment::Limits(limits) => call.arg("limits").arg(Limit::encode(&limits)),
        };
        call.run().await
    }
}
