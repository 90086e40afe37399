//! Removes or runs all the jobs of a set, while workers go on changing it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use super::JobSet;
use super::lists::Lists;
use super::place_scan::PlaceScan;
use crate::run::fates;
use crate::store::{
    Destination, Effect, End, Entry, Fate, Moved, PAGE_BYTES, PAGE_JOBS, Part, Place,
};
use crate::wire::{Payload, Route, Timestamp};
use crate::{Error, Result};

/// An entry this large is deleted when it is first read, since reading it again would cost more than
/// finishing the first pass sooner is worth.
const LARGE: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum JobAction {
    Remove,
    Run,
    Restart,
    Cancel,
}

/// What became of the entries that were there at the start.
pub(crate) struct Applied {
    pub moved: u64,
    /// Those that someone else took first, or that can't run.
    #[cfg_attr(not(any(feature = "cli", feature = "web")), expect(dead_code))]
    pub skipped: u64,
}

impl JobSet {
    /// Deletes every entry that is here when the call begins, as [`remove`](Self::remove) does,
    /// and answers how many. A queue that ends up empty is no longer listed, unless it is paused.
    pub async fn clear(&self) -> Result<u64> {
        Ok(self.apply_to_all(JobAction::Remove).await?.moved)
    }

    /// Does [`run_now`](Self::run_now) for every job that is here when the call begins, once each
    /// even if it fails and returns meanwhile, and answers how many. Unreadable entries stay.
    pub async fn run_all_now(&self) -> Result<u64> {
        Ok(self.apply_to_all(JobAction::Run).await?.moved)
    }

    /// First notes a fingerprint of each entry, and then changes only the noted entries. A job that
    /// fails and returns meanwhile has different bytes, so it is recognised as new without any
    /// clock.
    pub(crate) async fn apply_to_all(&self, action: JobAction) -> Result<Applied> {
        let (mut pending, mut moved) = (Fingerprints::default(), 0);
        let mut matched = 0;
        let mut lists = Lists::new(self, End::Back);
        while let Some((place, _)) = lists.next().await? {
            let mut pass = Pass::new(self, place, action, End::Back);
            while let Some(mut page) = pass.next().await? {
                page.retain(|entry| self.passes(entry));
                matched += page.len() as u64;
                let (now, later): (Vec<_>, Vec<_>) = page
                    .into_iter()
                    .partition(|entry| action == JobAction::Remove && entry.payload.len() >= LARGE);
                later.iter().for_each(|entry| pending.add(entry));
                pass.apply(now).await?;
            }
            moved += pass.finish().await?;
        }

        // A set's jobs join their queues in the set's order. A queue is read from the back, where
        // workers don't shift it, and its jobs keep their order as each goes to the front.
        let order = if self.place.queue().is_some() { End::Back } else { End::Front };
        let mut lists = Lists::new(self, order);
        while !pending.is_empty()
            && let Some((place, _)) = lists.next().await?
        {
            let mut pass = Pass::new(self, place, action, order);
            while !pending.is_empty()
                && let Some(mut page) = pass.next().await?
            {
                page.retain(|entry| pending.take(entry));
                pass.apply(page).await?;
            }
            moved += pass.finish().await?;
        }
        if let (JobAction::Remove, Place::Queue(queue)) = (action, &self.place) {
            self.api.store()?.forget_queue(queue).await?;
        }
        Ok(Applied { moved, skipped: matched.saturating_sub(moved) })
    }

    /// Answers whether the entry was still there, and has moved.
    pub(super) async fn apply(&self, action: JobAction, entry: &Entry) -> Result<bool> {
        for place in self.place.homes_of(Route::of(&entry.payload).as_ref()) {
            if self.transfer(&place, self.moves(&place, action, vec![entry.clone()])?).await? == 1 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn moves(
        &self,
        from: &Place,
        action: JobAction,
        entries: Vec<Entry>,
    ) -> Result<Vec<(Entry, Fate)>> {
        let now = self.api.now()?;
        let fated = |entry| fate(from, action, &entry, now).map(|fate| (entry, fate));
        Ok(entries.into_iter().filter_map(fated).collect())
    }

    /// Answers how many of the entries were still there, and have moved.
    async fn transfer(&self, from: &Place, mut moves: Vec<(Entry, Fate)>) -> Result<usize> {
        let (mut total, mut most) = (0, PAGE_JOBS);
        while !moves.is_empty() {
            let step = first_step(&moves, most);
            let answers = self.api.store()?.transfer(from, step).await?;
            // What the store leaves undone is sent again, so send little more than it manages.
            let done = answers.len();
            most = if done < step.len() { done + done / 4 + 8 } else { PAGE_JOBS.min(most * 2) };
            let fates: Vec<_> = moves.drain(..done).map(|(_, fate)| fate).collect();
            if let Some(kit) = &self.api.client.backend()?.observer {
                kit.moved(&fates).await?;
            }
            let mut moved = 0;
            for answer in answers {
                match answer {
                    Moved::Yes => moved += 1,
                    Moved::Gone => {}
                    Moved::Refused(cause) => {
                        let address = self.api.client.backend()?.settings.url.to_string();
                        return Err(Error::Refused { address, cause });
                    }
                }
            }
            total += moved;
            // The jobs that went to the front have pushed the other entries back.
            for (entry, fate) in &mut moves {
                if matches!(fate.destination, Destination::Queue(_, End::Front)) {
                    entry.position += moved;
                }
            }
        }
        Ok(total)
    }
}

fn fate(from: &Place, action: JobAction, entry: &Entry, now: Timestamp) -> Option<Fate> {
    // Nothing reorders a sequence.
    let is_in_line = matches!(from, Place::Routed { part: Part::Sequence(_), .. });
    match (action, Payload::parse(&entry.payload), from.queue()) {
        (JobAction::Remove, Ok(job), _) => Some(fates::release(&job, Destination::Dropped)),
        (JobAction::Remove, Err(_), _) => Some(Destination::Dropped.into()),
        (_, Err(_), _) => None,
        (JobAction::Cancel, Ok(job), queue) => {
            Some(fates::cancelled(&job, queue.unwrap_or(&job.queue()), now))
        }
        (JobAction::Restart, Ok(job), _) => {
            let mut fate = fates::revived(&job, now);
            fate.effects.extend(job.route().and_then(|route| route.record).map(Effect::Restart));
            Some(fate)
        }
        (JobAction::Run, Ok(_), Some(queue)) => (!is_in_line).then(|| Fate::put_back(queue)),
        (JobAction::Run, Ok(job), None) => Some(fates::revived(&job, now)),
    }
}

/// The first moves, as many as fit in a page. An entry that is larger goes alone.
fn first_step(moves: &[(Entry, Fate)], most: usize) -> &[(Entry, Fate)] {
    let mut bytes = 0;
    let fitting = moves.iter().take(most).take_while(|(entry, _)| {
        let is_first = bytes == 0;
        bytes += entry.payload.len();
        is_first || bytes <= PAGE_BYTES
    });
    &moves[..fitting.count()]
}

/// A scan of one place that moves some of the entries that it reads.
struct Pass<'a> {
    set: &'a JobSet,
    action: JobAction,
    scan: PlaceScan,
    /// The move of the last entry read. It waits for the next page, by which time the scan has found
    /// its place by that entry. Otherwise every page would begin with the last entry that stays.
    held: Option<(Entry, Fate)>,
    moved: usize,
}

impl<'a> Pass<'a> {
    fn new(set: &'a JobSet, place: Place, action: JobAction, from: End) -> Self {
        Self {
            set,
            action,
            scan: PlaceScan::new(set.api.clone(), place, from, 0),
            held: None,
            moved: 0,
        }
    }

    /// The next page, whatever the filter says.
    async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        Ok(Some(self.scan.read(PAGE_JOBS).await?).filter(|page| !page.is_empty()))
    }

    /// Moves entries of the latest page.
    async fn apply(&mut self, entries: Vec<Entry>) -> Result<()> {
        let mut moves = Vec::from_iter(self.held.take());
        moves.extend(self.set.moves(&self.scan.place, self.action, entries)?);
        let reorders = self.action == JobAction::Run && self.scan.place.queue().is_some();
        if reorders && !moves.is_empty() {
            self.scan.note_reordering();
        }
        self.held = moves.pop_if(|(entry, _)| self.scan.ends_with(entry));
        self.scan.note_departures(moves.len());
        self.moved += self.set.transfer(&self.scan.place, moves).await?;
        Ok(())
    }

    /// Answers how many entries have moved.
    async fn finish(self) -> Result<u64> {
        Ok((self.moved + self.set.transfer(&self.scan.place, Vec::from_iter(self.held)).await?)
            as u64)
    }
}

/// A multiset of entries, at 64 bits each. A queue can hold the same bytes twice.
#[derive(Default)]
struct Fingerprints {
    keys: RandomState,
    counts: HashMap<u64, u32>,
}

impl Fingerprints {
    fn of(&self, entry: &Entry) -> u64 {
        self.keys.hash_one((&entry.payload, entry.time))
    }

    fn add(&mut self, entry: &Entry) {
        *self.counts.entry(self.of(entry)).or_default() += 1;
    }

    fn take(&mut self, entry: &Entry) -> bool {
        let fingerprint = self.of(entry);
        let count = self.counts.remove(&fingerprint);
        self.counts.extend(count.filter(|&count| count > 1).map(|count| (fingerprint, count - 1)));
        count.is_some()
    }

    fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }
}
