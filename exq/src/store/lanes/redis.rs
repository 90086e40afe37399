//! [`Lanes`] on Redis.

use std::cmp::Reverse;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::{Cmd, Value};

use crate::Result;
use crate::store::backend::redis::{
    ABRIDGE, Call, Library, MaybeAbridged, PAGES, RedisStore, Script,
};
use crate::store::fate::redis::FATES;
use crate::store::limits::redis::LIMITS;
use crate::store::queue::redis::{PLACE, TAKE, TAKE_PLAIN};
use crate::store::records::redis::NOTES;
use crate::store::reports::redis::COUNTERS;
use crate::store::retention::Evicted;
use crate::store::{
    Detail, End, Exchange, Exchanged, Fetched, Lane, Lanes, Rest, Slot, Supply, next_page,
};
use crate::wire::Timestamp;

pub(crate) static LANES: Library = Library::new(include_str!("lanes.lib.lua"), &[]);

static FEATURES: Library =
    Library::new(include_str!("features.lib.lua"), &[&FATES, &NOTES, &TAKE, &LIMITS]);

static EXCHANGE: Script =
    Script::writing_in_parts(include_str!("exchange.lua"), &[&TAKE_PLAIN, &COUNTERS], &FEATURES);
static RESTORE: Script = Script::writing(include_str!("restore.lua"), &[&PLACE, &PAGES]);
static READ: Script = Script::reading(include_str!("read.lua"), &[&PAGES, &ABRIDGE]);

#[async_trait]
impl Lanes for RedisStore {
    async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged> {
        let Exchange { lane, number, done, effects, fates, rewrites, spare, tally, .. } = exchange;
        // A job that is popped without a slot to land in would be lost.
        let want = exchange.offered().count();
        let server = &self.server;
        let mut call = self.call(&EXCHANGE);
        call.arg(lane.id()).arg(number);
        call.arg(&*lane.queue).arg(server.side(&lane.queue, End::Front).pop()).arg(want);
        call.tally(*tally).arg(done.len()).range([done.as_slice(), spare].concat()).slots(rewrites);
        let (routes, notes) = (&exchange.routes, &exchange.notes);
        call.arg(routes.len() + notes.len() + effects.len() + fates.len() == 0).retention();
        call.arg(lane.id()).arg(&*lane.owner).arg(&*lane.queue).notes(notes);

        Ok(match call.range(routes).effects(effects).slot_fates(fates).run().await? {
            Value::BulkString(word) if word == b"lost" => Exchanged::Lost,
            Value::BulkString(word) if word == b"fenced" => Exchanged::Fenced,
            reply => {
                let (
                    jobs,
                    drained,
                    stuck,
                    problem,
                    hold,
                    time,
                    is_rated,
                    evicted,
                    rest,
                    answers,
                    cancelled,
                ) = server.decode(reply)?;
                Evicted::report(evicted);
                let supply = match (hold, rest) {
                    (Some(micros), _) => Supply::Limited(Duration::from_micros(micros)),
                    (_, Some((until, holds_plain))) => {
                        Supply::Resting(Rest { until: Timestamp::from_secs(until), holds_plain })
                    }
                    _ if drained => Supply::Drained,
                    _ => Supply::More,
                };
                let time = Timestamp::from_secs(time);
                Exchanged::Done(Fetched {
                    jobs,
                    supply,
                    stuck,
                    problem,
                    time,
                    is_rated,
                    answers,
                    cancelled,
                })
            }
        })
    }

    async fn restore(&self, lane: &Lane, held: &[(Slot, Bytes)], next: u64) -> Result<bool> {
        let push = self.server.side(&lane.queue, End::Front).push();
        // The sort is stable, so the forms of a job stay in order.
        let mut held: Vec<_> = held.iter().collect();
        held.sort_by_key(|(slot, _)| Reverse(*slot));
        let mut ceiling = Slot::MAX;
        while ceiling > 0 {
            let below = &held[held.partition_point(|(slot, _)| *slot >= ceiling)..];
            let mut jobs = below.chunk_by(|a, b| a.0 == b.0);
            let page = next_page(&mut jobs, |forms| forms.iter().map(|(_, it)| it.len()).sum());
            let floor = jobs.next().map_or(0, |forms| forms[0].0 + 1);

            let mut call = self.call(&RESTORE);
            call.arg(lane.id()).arg(&*lane.owner).arg(&*lane.queue).arg(push).arg(next);
            let page: Vec<_> = page.concat().into_iter().cloned().collect();
            let Some(reached) = call.arg(floor).arg(ceiling).slots(&page).run().await? else {
                return Ok(false);
            };
            ceiling = reached;
        }
        Ok(true)
    }

    async fn occupied(&self, lane: &str) -> Result<Vec<Slot>> {
        let fields: Vec<String> =
            self.server.query(&Cmd::hkeys(self.server.keys.lane(lane))).await?;
        let mut slots: Vec<_> = fields.iter().filter_map(|field| field.parse().ok()).collect();
        slots.sort_unstable();
        Ok(slots)
    }

    async fn read_slots(
        &self,
        lane: &str,
        slots: &[Slot],
        detail: Detail,
    ) -> Result<Vec<Option<Bytes>>> {
        let page: Vec<Option<MaybeAbridged>> =
            self.call(&READ).arg(lane).arg(detail == Detail::Abridged).arg(slots).run().await?;
        Ok(page.into_iter().map(|payload| Some(payload?.0)).collect())
    }
}

impl Call<'_> {
    /// Adds a range of slots, each followed by its payload.
    fn slots(&mut self, slots: &[(Slot, Bytes)]) -> &mut Self {
        self.arg(slots.len() * 2);
        slots.iter().fold(self, |call, (slot, payload)| call.arg(slot).arg(&**payload))
    }
}
