//! Finds an entry again, without an index and without reading everything.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use crate::api::{JobSet, StoredJob};
use crate::store::{End, Entry, PAGE_JOBS};
use crate::wire::{Route, Timestamp, abridged};
use crate::{Error, Result};

/// How far an entry may have been pushed back, by others that were put ahead of it.
const SETBACK: usize = 10_000;
const PATIENCE: Duration = Duration::from_secs(5);

/// Names one entry of a [`JobSet`], even an unreadable one or one without a jid.
///
/// Its text parses back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Bookmark {
    position: usize,
    time: Option<Timestamp>,
    /// Of the abridged entry, which is all that a list has read.
    digest: u128,
    /// Says which of a queue's lists to look in.
    route: Option<Route>,
}

impl Bookmark {
    pub fn of(job: &StoredJob) -> Self {
        let Entry { position, time, ref payload } = job.entry;
        let route = Route::of(payload).filter(|_| time.is_none());
        Self { position, time, digest: digest(&abridged(payload)), route }
    }

    /// The entry, if it is still in `set` and unchanged. The set's filter is ignored.
    ///
    /// In a set it goes by the entry's time. In a queue it reads from 10,000 places behind where the
    /// entry was to the front, nearest first, and gives up after 5 seconds.
    pub async fn locate(&self, set: &JobSet) -> Result<Option<StoredJob>> {
        let deadline = Instant::now() + PATIENCE;
        for place in set.homes_of(self.route.as_ref()) {
            if let Some(job) = self.search(&place, deadline).await? {
                return Ok(Some(job));
            }
        }
        Ok(None)
    }

    async fn search(&self, set: &JobSet, deadline: Instant) -> Result<Option<StoredJob>> {
        let at = self.position;
        if let Some(job) = self.look(set, at..at.saturating_add(1)).await? {
            return Ok(Some(job));
        }

        let size = usize::try_from(set.size().await?).unwrap_or(usize::MAX);
        let Range { start, end } = match self.time {
            None => 0..size.min(at.saturating_add(SETBACK)),
            Some(time) => {
                // The margins allow for entries that come and go meanwhile.
                let first = rank(set, size, |other| other < time).await?;
                let end = rank(set, size, |other| other <= time).await?;
                first.saturating_sub(PAGE_JOBS / 2)..end.saturating_add(PAGE_JOBS / 2)
            }
        };
        let mut ahead = at.min(end).max(start);
        let mut behind = ahead;
        while (start < ahead || behind < end) && Instant::now() < deadline {
            let nearer = ahead.saturating_sub(PAGE_JOBS).max(start);
            let further = behind.saturating_add(PAGE_JOBS).min(end);
            // Entries drift to the front, so reading in that direction lets none slip past.
            for range in [behind..further, nearer..ahead] {
                if let Some(job) = self.look(set, range).await? {
                    return Ok(Some(job));
                }
            }
            (ahead, behind) = (nearer, further);
        }
        Ok(None)
    }

    async fn look(&self, set: &JobSet, mut at: Range<usize>) -> Result<Option<StoredJob>> {
        let is_it = |entry: &Entry| {
            entry.time == self.time && digest(&abridged(&entry.payload)) == self.digest
        };
        while !at.is_empty() {
            let page = set.read(End::Front, at.start, at.len()).await?;
            if page.is_empty() {
                break;
            }
            at.start += page.len();
            if let Some(entry) = page.into_iter().find(is_it) {
                return Ok(Some(set.job(entry)));
            }
        }
        Ok(None)
    }
}

/// How many entries at the front of a set have a time that `is_before` accepts.
async fn rank(set: &JobSet, size: usize, is_before: impl Fn(Timestamp) -> bool) -> Result<usize> {
    let (mut low, mut high) = (0, size);
    while low < high {
        let middle = low.midpoint(high);
        let page = set.read(End::Front, middle, 1).await?;
        if page.first().and_then(|entry| entry.time).is_some_and(&is_before) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}

pub(super) fn digest(bytes: &[u8]) -> u128 {
    Sha256::digest(bytes).iter().take(16).fold(0, |sum, &byte| sum << 8 | u128::from(byte))
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}-{}", self.digest, self.position)?;
        let micros = self.time.map(|time| time.since(Timestamp::default()).as_micros());
        micros.map_or(Ok(()), |micros| write!(f, "-{micros}"))?;
        self.route.as_ref().map_or(Ok(()), |route| write!(f, ":{route}"))
    }
}

impl FromStr for Bookmark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (text, route) = match text.split_once(':') {
                Some((text, route)) => (text, Some(Route::parse(route)?)),
                None => (text, None),
            };
            let mut parts = text.splitn(3, '-');
            let digest = parts.next().filter(|digest| digest.len() == 32)?;
            let position = parts.next()?.parse().ok()?;
            let micros = parts.next().map(str::parse).transpose().ok()?;
            let time =
                micros.map(|micros| Timestamp::default().plus(Duration::from_micros(micros)));
            Some(Self { position, time, route, digest: u128::from_str_radix(digest, 16).ok()? })
        };
        parse().ok_or_else(|| Error::input("this is not a job's bookmark; it may be cut short"))
    }
}
