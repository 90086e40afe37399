//! A set of jobs as Redis has it: unique members, in order of score, then of shelf and then of bytes.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;

use crate::store::Shelf;
use crate::wire::Timestamp;

#[derive(Clone, Default)]
pub(crate) struct SortedSet {
    ordered: BTreeSet<(Timestamp, Shelf, Bytes)>,
    scores: HashMap<Bytes, (Timestamp, Shelf)>,
    held: usize,
}

impl SortedSet {
    /// How many of the jobs hold a sequence.
    pub fn held(&self) -> usize {
        self.held
    }

    pub fn len(&self) -> usize {
        self.ordered.len()
    }

    pub fn contains(&self, member: &[u8]) -> bool {
        self.scores.contains_key(member)
    }

    /// From the lowest score up.
    pub fn iter(
        &self,
    ) -> impl DoubleEndedIterator<Item = &(Timestamp, Shelf, Bytes)> + ExactSizeIterator {
        self.ordered.iter()
    }

    /// Adds a member, or changes its score.
    pub fn insert(&mut self, score: Timestamp, shelf: Shelf, member: Bytes) {
        self.remove(&member);
        self.scores.insert(member.clone(), (score, shelf));
        self.held += usize::from(shelf == Shelf::Held);
        self.ordered.insert((score, shelf, member));
    }

    pub fn remove(&mut self, member: &[u8]) -> Option<Bytes> {
        let (member, (score, shelf)) = self.scores.remove_entry(member)?;
        self.held -= usize::from(shelf == Shelf::Held);
        self.ordered.take(&(score, shelf, member)).map(|(.., member)| member)
    }
}
