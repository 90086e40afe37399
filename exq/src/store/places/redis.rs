//! [`Places`] on Redis.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use redis::Value;

use crate::Result;
use crate::store::backend::redis::{
    ABRIDGE, COUNTS, Call, FORMAT, Library, MaybeAbridged, PAGES, RedisStore, Script, Side,
};
use crate::store::queue::redis::{PLACE, REMOVE};
use crate::store::retention::Evicted;
use crate::store::{Destination, Detail, End, Entry, Fate, Moved, PAGE_JOBS, Part, Place, Places};
use crate::wire::{Route, Timestamp, encode_name};

pub(crate) static SHELVES: Library = Library::new(include_str!("shelves.lib.lua"), &[]);
static PLACES: Library = Library::new(include_str!("places.lib.lua"), &[&SHELVES]);

static COUNT: Script = Script::reading(include_str!("count.lua"), &[&PLACES, &COUNTS]);
static PAGE: Script = Script::reading(include_str!("page.lua"), &[&PLACES, &PAGES, &ABRIDGE]);
static TRANSFER: Script =
    Script::writing(include_str!("transfer.lua"), &[&FORMAT, &PLACES, &REMOVE]);
static REQUEUE: Script = Script::writing(include_str!("requeue.lua"), &[&FORMAT, &PLACE]);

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
        let moves = &moves[..moves.len().min(PAGE_JOBS)];
        let answers = match plain_by_queue(from, moves) {
            Some(queues) => self.requeue(from, moves, queues).await?,
            None => self.transfer_each(from, moves).await?,
        };
        let read = |answer| match answer {
            Value::Int(0) => Ok(Moved::Gone),
            Value::Int(_) => Ok(Moved::Yes),
            problem => self.server.decode(problem).map(Moved::Refused),
        };
        answers.into_iter().map(read).collect()
    }
}

/// The indexes of moves, by the queue that they go to.
type ByQueue<'a> = BTreeMap<&'a str, Vec<usize>>;

/// Groups the moves, if all of them suit `requeue.lua`.
fn plain_by_queue<'a>(from: &Place, moves: &'a [(Entry, Fate)]) -> Option<ByQueue<'a>> {
    let (Place::Scheduled | Place::Retry | Place::Dead) = from else { return None };
    let mut queues = ByQueue::new();
    for (index, (entry, Fate { destination, rewritten, effects })) in moves.iter().enumerate() {
        let Destination::Queue(queue, End::Back) = destination else { return None };
        let is_routed = |payload: &Bytes| Route::text_of(payload).is_some();
        if !effects.is_empty() || is_routed(&entry.payload) || rewritten.iter().any(is_routed) {
            return None;
        }
        queues.entry(queue).or_default().push(index);
    }
    Some(queues)
}

impl RedisStore {
    async fn transfer_each(&self, from: &Place, moves: &[(Entry, Fate)]) -> Result<Vec<Value>> {
        let mut call = self.call_with_fates(&TRANSFER);
        call.end_of(from, End::Front);
        for (entry, fate) in moves {
            call.arg(&*entry.payload).arg(entry.position).fate(fate);
        }
        let (answers, evicted): (Vec<Value>, Evicted) = call.run().await?;
        evicted.report();
        Ok(answers)
    }

    async fn requeue(
        &self,
        from: &Place,
        moves: &[(Entry, Fate)],
        queues: ByQueue<'_>,
    ) -> Result<Vec<Value>> {
        let mut call = self.call(&REQUEUE);
        call.place(from);
        for (queue, indexes) in &queues {
            let moves = || indexes.iter().map(|index| &moves[*index]);
            call.arg(self.server.side(queue, End::Back).push()).arg(queue).arg(indexes.len());
            call.all(moves().map(|(entry, _)| &*entry.payload)).arg(indexes.len());
            call.all(moves().map(|(_, fate)| fate.rewritten.as_deref().unwrap_or_default()));
        }
        let answers: Vec<Value> = call.run().await?;
        let mut answers = Vec::from_iter(queues.into_values().flatten().zip(answers));
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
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
