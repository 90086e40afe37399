//! [`Places`] on Redis.

use async_trait::async_trait;
use bytes::Bytes;
use redis::Value;

use crate::Result;
use crate::store::backend::redis::{
    ABRIDGE, COUNTS, Call, FORMAT, Library, MaybeAbridged, PAGES, RedisStore, Script, Side,
};
use crate::store::queue::redis::REMOVE;
use crate::store::retention::Evicted;
use crate::store::{Detail, End, Entry, Fate, Moved, PAGE_JOBS, Part, Place, Places};
use crate::wire::{Timestamp, encode_name};

pub(crate) static SHELVES: Library = Library::new(include_str!("shelves.lib.lua"), &[]);
static PLACES: Library = Library::new(include_str!("places.lib.lua"), &[&SHELVES]);

static COUNT: Script = Script::reading(include_str!("count.lua"), &[&PLACES, &COUNTS]);
static PAGE: Script = Script::reading(include_str!("page.lua"), &[&PLACES, &PAGES, &ABRIDGE]);
static TRANSFER: Script =
    Script::writing(include_str!("transfer.lua"), &[&FORMAT, &PLACES, &REMOVE]);

/// How much of each end of a payload tells it from its neighbours. Every peer writes the jid near one.
const END_BYTES: usize = 512;

#[async_trait]
impl Places for RedisStore {
    async fn count(&self, place: &Place) -> Result<u64> {
        self.call(&COUNT).place(place).run().await
    }

    async fn page_expecting(
        &self,
        place: &Place,
        from: End,
        skip: usize,
        limit: usize,
        detail: Detail,
        first: Option<Bytes>,
    ) -> Result<Vec<Entry>> {
        // Lua's numbers are floats, and no list or set is this long.
        let (skip, limit) = (skip.min(u32::MAX as usize), limit.min(PAGE_JOBS));
        let mut call = self.call(&PAGE);
        call.end_of(place, from).arg(skip).arg(limit).arg(detail == Detail::Abridged);
        let first = first.filter(|payload| payload.len() > 2 * END_BYTES);
        if let Some(payload) = &first {
            let length = payload.len();
            call.arg(length).arg(&payload[..END_BYTES]).arg(&payload[length - END_BYTES..]);
        }
        let (payloads, scores, size, is_expected): (Vec<MaybeAbridged>, _, usize, bool) =
            call.run().await?;
        let mut payloads = Vec::from_iter(payloads.into_iter().map(|it| it.0));
        if is_expected && let Some((left_out, expected)) = payloads.first_mut().zip(first) {
            *left_out = expected;
        }
        Ok(entries(payloads, scores, |index| match from {
            End::Front => skip + index,
            End::Back => size.saturating_sub(skip + index + 1),
        }))
    }

    async fn transfer(&self, from: &Place, moves: &[(Entry, Fate)]) -> Result<Vec<Moved>> {
        let mut call = self.call_with_fates(&TRANSFER);
        call.end_of(from, End::Front);
        for (entry, fate) in moves.iter().take(PAGE_JOBS) {
            call.arg(&*entry.payload).arg(entry.position).fate(fate);
        }
        let (answers, evicted): (Vec<Value>, Evicted) = call.run().await?;
        evicted.report();
        let read = |answer| match answer {
            Value::Int(0) => Ok(Moved::Gone),
            Value::Int(_) => Ok(Moved::Yes),
            problem => self.server.decode(problem).map(Moved::Refused),
        };
        answers.into_iter().map(read).collect()
    }
}

impl Call<'_> {
    /// Adds what `read_place` reads.
    pub fn place(&mut self, place: &Place) -> &mut Self {
        let encoded = |name| encode_name(name).to_string();
        match place {
            Place::Scheduled => self.arg("schedule"),
            Place::Retry => self.arg("retry"),
            Place::Resting => self.arg("resting"),
            Place::Dead => self.arg("dead"),
            Place::Queue(queue) => self.arg("queue").arg(queue),
            Place::Routed { queue, partition, part: Part::Priority(priority) } => {
                self.arg("partition").arg(queue).arg(encoded(partition)).arg(priority.as_str())
            }
            Place::Routed { queue, partition, part: Part::Sequence(name) } => {
                self.arg("sequence").arg(queue).arg(encoded(partition)).arg(encoded(name))
            }
        }
    }

    /// Adds a place, and the side on which `end` is.
    fn end_of(&mut self, place: &Place, end: End) -> &mut Self {
        let side = match (place, end) {
            (Place::Queue(queue), _) => self.server.side(queue, end),
            (Place::Routed { .. }, End::Front) => Side::Right,
            (Place::Routed { .. }, End::Back) | (_, End::Front) => Side::Left,
            (_, End::Back) => Side::Right,
        };
        self.place(place).arg(side.name())
    }
}

fn entries(
    payloads: Vec<Bytes>,
    scores: Vec<f64>,
    position: impl Fn(usize) -> usize,
) -> Vec<Entry> {
    let mut times = scores.into_iter().map(Timestamp::from_secs);
    let entry = |(index, payload)| Entry { payload, position: position(index), time: times.next() };
    payloads.into_iter().enumerate().map(entry).collect()
}
