//! Transitions of the jobs that a worker holds.
//!
//! A worker holds each job in a numbered slot of a lane. A lane belongs to one owner and one queue,
//! and has at most one exchange under way.

pub(super) mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Detail, Effect, Fate, Note, Noted, PAGE_JOBS, Rest, Tally};
use crate::Result;
use crate::wire::Timestamp;

pub(crate) type Slot = u32;

#[async_trait]
pub(crate) trait Lanes {
    /// Records finished jobs, then fills free slots as far as the queue's limits allow. Sending it
    /// again changes nothing more, and gives the same jobs.
    async fn exchange(&self, exchange: &Exchange) -> Result<Exchanged>;

    /// Opens a lane, or repairs one that the store has lost track of: afterwards it holds exactly
    /// `held` and expects exchange `next`. Any other job that the lane held returns to the queue's
    /// front. A lane that is fenced, or expects `next` or a later one already, is left alone.
    ///
    /// A slot whose job was [rewritten](Exchange::rewrites) is listed twice, as it was fetched and
    /// then as it is now, so that the store knows the job in either form.
    ///
    /// Answers `false`, and changes nothing, if the lane's owner has not joined. A large lane may take
    /// several steps, between which every exchange is lost.
    async fn restore(&self, lane: &Lane, held: &[(Slot, Bytes)], next: u64) -> Result<bool>;

    /// The slots of a lane that hold a job, in order.
    async fn occupied(&self, lane: &str) -> Result<Vec<Slot>>;

    /// Reads a lane's slots until they fill a page, so the answers are for a prefix of `slots`.
    async fn read_slots(
        &self,
        lane: &str,
        slots: &[Slot],
        detail: Detail,
    ) -> Result<Vec<Option<Bytes>>>;
}

/// Reads chosen slots of a lane in their order, a page at a time.
pub(crate) struct SlotReader<'a> {
    lanes: &'a (dyn Lanes + Sync),
    lane: &'a str,
    unread: VecDeque<Slot>,
    pub detail: Detail,
}

impl<'a> SlotReader<'a> {
    pub fn new(lanes: &'a (dyn Lanes + Sync), lane: &'a str, slots: Vec<Slot>) -> Self {
        Self { lanes, lane, unread: slots.into(), detail: Detail::Whole }
    }

    /// Reads every slot that holds a job now.
    pub async fn all(lanes: &'a (dyn Lanes + Sync), lane: &'a str) -> Result<Self> {
        Ok(Self::new(lanes, lane, lanes.occupied(lane).await?))
    }

    /// The next page, without the slots that are empty by now.
    pub async fn next(&mut self) -> Result<Option<Vec<(Slot, Bytes)>>> {
        let wanted: Vec<_> = self.unread.iter().copied().take(PAGE_JOBS).collect();
        if wanted.is_empty() {
            return Ok(None);
        }
        let payloads = self.lanes.read_slots(self.lane, &wanted, self.detail).await?;
        let read = self.unread.drain(..payloads.len().min(wanted.len())).zip(payloads);
        Ok(Some(read.filter_map(|(slot, payload)| Some((slot, payload?))).collect()))
    }

    #[cfg(test)]
    pub async fn read_all(lanes: &'a (dyn Lanes + Sync), lane: &'a str) -> Vec<(Slot, Bytes)> {
        let (mut reader, mut held) = (Self::all(lanes, lane).await.unwrap(), Vec::new());
        while let Some(page) = reader.next().await.unwrap() {
            held.extend(page);
        }
        held
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lane {
    pub owner: Arc<str>,
    /// Never used twice by one owner.
    pub number: u64,
    pub queue: Arc<str>,
}

impl Lane {
    pub fn id(&self) -> String {
        format!("{}:{}", self.owner, self.number)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub lane: Lane,
    /// Counts a lane's exchanges, from 1.
    pub number: u64,
    /// Slots whose jobs succeeded.
    pub done: Vec<Slot>,
    /// The effects of those successes.
    pub effects: Vec<Effect>,
    /// The routes of those of the jobs that have one, so that Redis need not read the slots.
    pub routes: Vec<String>,
    /// Slots whose jobs go somewhere else. Such a move can fail, so the same exchange doesn't
    /// refill these slots.
    pub fates: Vec<(Slot, Fate)>,
    /// New payloads for jobs that stay in their slots.
    pub rewrites: Vec<(Slot, Bytes)>,
    /// What running jobs write to their records. It comes before all else.
    pub notes: Vec<Note>,
    /// Empty slots.
    pub spare: Vec<Slot>,
    /// How many jobs to fetch, into the slots of `done` and then those of `spare`.
    pub want: usize,
    pub tally: Tally,
}

impl Exchange {
    /// An exchange that records nothing and asks for nothing.
    pub fn new(lane: Lane, number: u64) -> Self {
        let (done, effects, routes, fates, rewrites, notes, spare, tally) = Default::default();
        Self { lane, number, done, effects, routes, fates, rewrites, notes, spare, want: 0, tally }
    }

    /// The slots that fetched jobs land in, in order.
    pub fn offered(&self) -> impl Iterator<Item = Slot> {
        self.done.iter().chain(&self.spare).copied().take(self.want)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Exchanged {
    Done(Fetched),
    /// The store doesn't know the lane, or has missed an exchange. Nothing happened.
    Lost,
    /// The owner was declared dead, and the lane's jobs are someone else's. Nothing happened.
    Fenced,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fetched {
    pub jobs: Vec<Bytes>,
    pub supply: Supply,
    /// The slots among `fates` whose destination can't be written. They still hold their jobs.
    pub stuck: Vec<Slot>,
    /// Why something was refused.
    pub problem: Option<String>,
    /// The store's clock.
    pub time: Timestamp,
    /// Whether each job is known to count toward a rate, as a start at `time`.
    pub is_rated: bool,
    /// One for each note.
    pub answers: Vec<Noted>,
    /// The cancelled batches that any of the jobs may be a member of.
    pub cancelled: Vec<String>,
}

/// What an exchange learned about its queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Supply {
    /// The queue may hold more jobs.
    #[default]
    More,
    /// The queue gave fewer jobs than were asked for.
    Drained,
    /// The same, though it holds jobs: each of their partitions is paused or at a limit.
    Resting(Rest),
    /// The queue holds jobs that a limit or a pause keeps back. Ask again after this long, or when
    /// woken.
    Limited(Duration),
}
