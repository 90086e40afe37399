//! Reading and moving the jobs that wait, in a queue or in a set.

mod memory;
pub(super) mod redis;
#[cfg(test)]
mod tests;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Fate, Part};
use crate::Result;
use crate::wire::{Route, Timestamp, abridged};

#[async_trait]
pub(crate) trait Places {
    async fn count(&self, place: &Place) -> Result<u64>;

    /// Reads up to `limit` entries. Large ones make a page shorter, so only an empty page is the end.
    ///
    /// `first` is the payload that the page is expected to begin with. If it does, as far as its
    /// length and both its ends show, that payload need not be sent again.
    async fn page_expecting(
        &self,
        place: &Place,
        from: End,
        skip: usize,
        limit: usize,
        detail: Detail,
        first: Option<Bytes>,
    ) -> Result<Vec<Entry>>;

    /// The same for whole entries, when nothing is expected.
    async fn page(
        &self,
        place: &Place,
        from: End,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<Entry>> {
        self.page_expecting(place, from, skip, limit, Detail::Whole, None).await
    }

    /// Gives each entry that is still there its fate, in order. To keep the step short it may stop
    /// after any one, so the answers are for a prefix of `moves`.
    async fn transfer(&self, from: &Place, moves: &[(Entry, Fate)]) -> Result<Vec<Moved>>;
}

/// Somewhere that jobs wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// A queue's plain list.
    Queue(String),
    /// Another of its lists.
    Routed {
        queue: String,
        partition: String,
        part: Part,
    },
    Scheduled,
    Retry,
    /// Jobs that wait for a time, an event or their children. The score is when the wait ends at the latest.
    Resting,
    Dead,
}

impl Place {
    /// The queue, if this is one of its lists.
    pub fn queue(&self) -> Option<&str> {
        match self {
            Self::Queue(queue) | Self::Routed { queue, .. } => Some(queue),
            Self::Scheduled | Self::Retry | Self::Resting | Self::Dead => None,
        }
    }

    /// Where a job of this set or whole queue may be, in the order in which it moves through them.
    pub fn homes_of(&self, route: Option<&Route>) -> Vec<Self> {
        let (Self::Queue(queue), Some(route)) = (self, route) else { return vec![self.clone()] };
        let line = route.sequence.as_ref().map(|sequence| Part::Sequence(sequence.name.clone()));
        let parts = line.into_iter().chain([Part::Priority(route.priority)]);
        let list =
            |part| Self::Routed { queue: queue.clone(), partition: route.partition.clone(), part };
        parts.map(list).collect()
    }
}

/// One of the sorted sets that a set is made of, since the peers must not see routed jobs. Entries of
/// equal time are in order of shelf, and then of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Shelf {
    Plain,
    Routed,
    /// Dead jobs that hold their sequences.
    Held,
}

impl Shelf {
    pub fn of(set: &Place, payload: &[u8]) -> Self {
        match Route::of(payload) {
            None => Self::Plain,
            Some(route) if route.holds() && *set == Place::Dead => Self::Held,
            Some(_) => Self::Routed,
        }
    }
}

/// How much of a large job a read gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detail {
    Whole,
    /// [Enough to show](crate::wire::abridged), though not to move it.
    Abridged,
}

impl Detail {
    pub fn of(self, payload: &Bytes) -> Bytes {
        if self == Self::Abridged { abridged(payload) } else { payload.clone() }
    }
}

/// An end of a place. Workers take from a queue's front, and a set's front is its lowest score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Front,
    Back,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub payload: Bytes,
    /// How far from the front it was when it was read. It only guides the search for the entry.
    pub position: usize,
    /// Its score, in a set.
    pub time: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Moved {
    Yes,
    /// Someone else took the entry first.
    Gone,
    /// The destination can't be written, for this reason.
    Refused(String),
}
