//! Reads through a queue or a set that changes meanwhile.

use super::lists::Lists;
use super::place_scan::PlaceScan;
use super::{JobSet, StoredJob};
use crate::Result;
use crate::store::{End, Entry, PAGE_JOBS};

/// A pass over a [`JobSet`], from the newest or latest entry to the oldest, in flat memory. A queue is
/// read one partition at a time.
///
/// In a set, it gives each entry that stays there exactly once, whatever else comes and goes. In a
/// queue, a scan has only positions to go by. It can repeat entries if the queue changes at both
/// ends, and miss some if jobs are moved to the front.
#[derive(Debug)]
#[must_use]
pub struct Scan {
    set: JobSet,
    from: End,
    lists: Lists,
    current: Option<PlaceScan>,
    /// How many entries are still to be passed over.
    skip: usize,
}

impl Scan {
    pub(super) fn new(set: JobSet, from: End, skip: usize) -> Self {
        Self { lists: Lists::new(&set, from), set, from, current: None, skip }
    }

    /// The next part, or `None` at the end. Under a filter, a part may be empty.
    pub async fn next(&mut self) -> Result<Option<Vec<StoredJob>>> {
        let Some(entries) = self.next_entries().await? else { return Ok(None) };
        Ok(Some(entries.into_iter().map(|entry| self.set.job(entry)).collect()))
    }

    pub(super) async fn next_entries(&mut self) -> Result<Option<Vec<Entry>>> {
        let mut entries = self.read(PAGE_JOBS).await?;
        if entries.is_empty() {
            return Ok(None);
        }
        entries.retain(|entry| self.set.passes(entry));
        Ok(Some(entries))
    }

    /// About `limit` unread entries, whatever the filter says. An empty answer is the end.
    pub(crate) async fn read(&mut self, limit: usize) -> Result<Vec<Entry>> {
        loop {
            if let Some(current) = &mut self.current {
                let page = current.read(limit).await?;
                if !page.is_empty() {
                    return Ok(page);
                }
            }
            self.current = None;
            let Some((place, size)) = self.lists.next().await? else { return Ok(Vec::new()) };
            match size.and_then(|size| self.skip.checked_sub(size)).filter(|_| self.skip > 0) {
                Some(left) => self.skip = left,
                None => {
                    let (api, skip) = (self.set.api.clone(), std::mem::take(&mut self.skip));
                    self.current = Some(PlaceScan::new(api, place, self.from, skip));
                }
            }
        }
    }
}
