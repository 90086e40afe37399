//! Reads through one list or set that changes meanwhile.

use std::cmp::Ordering;

use super::Api;
use crate::Result;
use crate::store::{Detail, End, Entry, PAGE_BYTES, PAGE_JOBS, Place, Shelf};

#[derive(Debug)]
pub(super) struct PlaceScan {
    api: Api,
    pub place: Place,
    from: End,
    /// How many entries came before the unread ones, when that was last seen.
    offset: usize,
    /// The last entry read. Each page reads that entry again, to show whether entries have shifted.
    last: Option<Entry>,
}

impl PlaceScan {
    pub fn new(api: Api, place: Place, from: End, offset: usize) -> Self {
        Self { api, place, from, offset, last: None }
    }

    /// About `limit` unread entries. An empty answer is the end.
    pub async fn read(&mut self, limit: usize) -> Result<Vec<Entry>> {
        // A queue may have a million short lists, so none is read once more just to find its end.
        let is_at_front = self.last.as_ref().is_some_and(|last| last.position == 0);
        if is_at_front && self.from == End::Back && matches!(self.place, Place::Routed { .. }) {
            return Ok(Vec::new());
        }
        let mut overlap = usize::from(self.last.is_some());
        loop {
            let skip = self.offset.saturating_sub(overlap);
            let limit = limit.saturating_add(overlap);
            let last = self.last.as_ref().filter(|_| overlap == 1).map(|it| it.payload.clone());
            let store = self.api.store()?;
            let mut page = store
                .page_expecting(&self.place, self.from, skip, limit, self.api.detail, last)
                .await?;
            let seen = self.seen(&page, overlap > 0);
            if seen == 0 && overlap > 0 && skip > 0 {
                // Entries that were read have gone, so unread ones may have slipped behind.
                overlap = overlap.saturating_mul(2).max(self.half_a_page());
                continue;
            }
            self.offset = skip.saturating_add(page.len());
            if seen > 0 && seen == page.len() {
                // One large entry can fill a page, and then an overlap would never get past it.
                overlap = usize::from(seen > 1);
                continue;
            }
            page.drain(..seen);
            self.last = page.last().cloned().or(self.last.take());
            self.api.note_read(page.len());
            return Ok(page);
        }
    }

    /// How many entries at the start of a page come no later than the last one read.
    fn seen(&self, page: &[Entry], overlaps: bool) -> usize {
        let Some(last) = &self.last else { return 0 };
        let is_last = |entry: &Entry| (entry.time, &entry.payload) == (last.time, &last.payload);
        if overlaps && let Some(index) = page.iter().position(is_last) {
            return index + 1;
        }
        let order = |entry: &Entry| (entry.time, Shelf::of(&self.place, &entry.payload));
        let compare = |entry: &Entry| match self.place.queue() {
            Some(_) => entry.position.cmp(&last.position),
            None => order(entry).cmp(&order(last)).then_with(|| match self.api.detail {
                Detail::Whole => entry.payload.cmp(&last.payload),
                // The store orders ties by bytes that an abridged entry lacks.
                Detail::Abridged => entry.position.cmp(&last.position),
            }),
        };
        let unread = match self.from {
            End::Front => Ordering::Greater,
            End::Back => Ordering::Less,
        };
        page.iter().take_while(|entry| compare(entry) != unread).count()
    }

    /// How many entries fill half a page, if they are as large as the last one.
    fn half_a_page(&self) -> usize {
        let size = self.last.as_ref().map_or(0, |last| last.payload.len());
        (PAGE_BYTES / size.max(1)).min(PAGE_JOBS) / 2
    }

    pub fn ends_with(&self, entry: &Entry) -> bool {
        self.last.as_ref() == Some(entry)
    }

    /// Takes note that so many of the entries that were read have left their places.
    pub fn note_departures(&mut self, count: usize) {
        self.offset = self.offset.saturating_sub(count);
    }

    /// Takes note that entries have gone to the queue's front, so that neither their bytes nor
    /// their positions show how far the scan has got.
    pub fn note_reordering(&mut self) {
        self.last = None;
    }
}
