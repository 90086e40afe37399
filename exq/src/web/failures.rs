//! Groups failed jobs by what went wrong.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use super::bookmark::digest;
use super::pattern::Pattern;
use crate::api::filter::Predicate;
use crate::api::{JobSet, StoredJob};
use crate::store::Entry;
use crate::wire::{Payload, Timestamp, abridged, canonical_class};
use crate::{Error, Result, shown};

/// How much of a class tells problems apart.
const CLASS_CHARS: usize = 200;
/// Failures of one wording are split by their values into at most so many problems.
const MOST_VARIANTS: usize = 8;
/// Only so many of a message's first values can do that.
const TELLING_VALUES: usize = u16::BITS as usize;

/// The jobs of one class that failed in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Problem {
    pub id: GroupId,
    /// Their class, or `None` for the unreadable entries.
    pub class: Option<String>,
    /// The type of their errors.
    pub error_class: Option<String>,
    /// The start of their messages, with `…` for each value in which they differ.
    pub pattern: String,
    pub count: u64,
    /// The latest of their [times](crate::api::StoredJob::time).
    pub latest: Option<SystemTime>,
}

/// Names a [`Problem`], in any process. Its text is safe in a URL, and parses back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GroupId {
    /// A bit for each of a message's first values, which is set if the value is part of the problem.
    kept: u16,
    /// 48 bits.
    digest: u64,
}

/// What an entry says of its failure.
#[derive(Default)]
struct Failure {
    class: Option<String>,
    error_class: Option<String>,
    pattern: Pattern,
}

impl Failure {
    /// A large entry is abridged, so that it is the same problem however much of it was read.
    fn of(entry: &Bytes) -> Self {
        let entry = abridged(entry);
        let Ok(job) = Payload::parse(&entry) else { return Self::default() };
        let start = |text: &str| text.chars().take(CLASS_CHARS).collect::<String>();
        Self {
            class: Some(start(&shown::class(&job))),
            error_class: job.error_class().map(|class| start(&class)),
            pattern: Pattern::of(&job.error_message().unwrap_or_default()),
        }
    }

    fn text(&self, kept: u16) -> String {
        self.pattern.spell(|index| index < TELLING_VALUES && kept >> index & 1 == 1)
    }

    fn id(&self, kept: u16) -> GroupId {
        let class = self.class.as_deref().map(canonical_class);
        let key =
            serde_json::json!([class, self.error_class, self.pattern.wording, self.text(kept)]);
        GroupId { kept, digest: digest(key.to_string().as_bytes()) as u64 >> 16 }
    }

    /// Its problem, still without jobs.
    fn problem(&self, kept: u16) -> Problem {
        let (class, error_class) = (self.class.clone(), self.error_class.clone());
        Problem {
            id: self.id(kept),
            class,
            error_class,
            pattern: self.text(kept),
            count: 0,
            latest: None,
        }
    }
}

/// Failures by their wording, which become problems once all are known. Each wording is kept once.
#[derive(Default)]
pub(super) struct Failures(HashMap<GroupId, (Failure, Vec<Occurrence>)>);

struct Occurrence {
    /// The first values of its message, each followed by a line break.
    values: Box<str>,
    time: Option<Timestamp>,
}

impl Failures {
    pub fn add(&mut self, entry: &Entry) {
        let failure = Failure::of(&entry.payload);
        let values =
            failure.pattern.values.iter().take(TELLING_VALUES).flat_map(|value| [value, "\n"]);
        let occurrence = Occurrence { values: String::from_iter(values).into(), time: entry.time };
        self.0.entry(failure.id(0)).or_insert((failure, Vec::new())).1.push(occurrence);
    }

    /// The largest first.
    pub fn problems(self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (mut failure, alike) in self.0.into_values() {
            let (kept, mut by_text) = (telling_values(&alike), HashMap::new());
            for Occurrence { values, time } in &alike {
                let slots = failure.pattern.values.iter_mut().zip(values.split_terminator('\n'));
                slots.for_each(|(slot, value)| value.clone_into(slot));
                let problem =
                    by_text.entry(failure.text(kept)).or_insert_with(|| failure.problem(kept));
                problem.count += 1;
                problem.latest = problem.latest.max(time.map(SystemTime::from));
            }
            problems.extend(by_text.into_values());
        }
        problems.sort_by_key(|problem| (Reverse(problem.count), problem.id));
        problems
    }
}

/// Which values tell failures of one wording apart: those that are the same in all, and those of which a
/// few recur. An id differs in nearly every job, and a measure such as `30s` differs by chance.
fn telling_values(alike: &[Occurrence]) -> u16 {
    let is_measure = |value: &&str| {
        value.starts_with(|c: char| c.is_ascii_digit()) && value.parse::<u64>().is_err()
    };
    let variants = |index| {
        let distinct: HashSet<_> =
            alike.iter().filter_map(|it| it.values.split_terminator('\n').nth(index)).collect();
        let recurs = distinct.len() * 2 <= alike.len() && !distinct.iter().any(is_measure);
        (distinct.len() == 1 || recurs && !distinct.is_empty()).then_some((distinct.len(), index))
    };
    // The values with the fewest variants are the likeliest to be kinds of failure.
    let mut candidates = Vec::from_iter((0..TELLING_VALUES).filter_map(variants));
    candidates.sort_unstable();
    let mut problems = 1;
    let affordable = candidates.into_iter().take_while(|(variants, _)| {
        problems *= variants;
        problems <= MOST_VARIANTS
    });
    affordable.fold(0, |kept, (_, index)| kept | 1 << index)
}

impl GroupId {
    /// Narrows a set to this problem's entries.
    pub fn within(self, mut set: JobSet) -> JobSet {
        set.predicate = Some(Arc::new(self));
        set
    }

    /// The problem, as one of its jobs shows it.
    pub fn describe(self, job: &StoredJob) -> Problem {
        Failure::of(&job.entry.payload).problem(self.kept)
    }
}

impl Predicate for GroupId {
    fn passes(&self, entry: &Bytes) -> bool {
        Failure::of(entry).id(self.kept) == *self
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.class.as_deref().unwrap_or("Unreadable entries"))?;
        let parts = self.error_class.iter().chain([&self.pattern]);
        parts.filter(|part| !part.is_empty()).try_for_each(|part| write!(f, ": {part}"))
    }
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}{:012x}", self.kept, self.digest)
    }
}

impl FromStr for GroupId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        let id = id.ok_or_else(|| Error::input("a group's id is 16 hexadecimal digits"))?;
        Ok(Self { kept: (id >> 48) as u16, digest: id << 16 >> 16 })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_that_recur_split_a_problem_and_each_problem_finds_its_own_jobs() {
        let errors = (0..1000).map(|n| match n {
            ..600 => format!("order {n} timed out after {}ms on db1", 30_000 + n % 2),
            600..900 => format!("shard {}: ORA-0094{}: no user 'name {n}'", n % 5, n % 3 / 2),
            _ => "declined".into(),
        });
        let job =
            |error| json!({ "class": "Charge", "args": [], "error_message": error }).to_string();
        let entries = Vec::from_iter(errors.map(|error| Entry {
            payload: job(error).into(),
            position: 0,
            time: None,
        }));
        let mut failures = Failures::default();
        entries.iter().for_each(|entry| failures.add(entry));

        let problems = failures.problems();
        let mut found = Vec::from_iter(problems.iter().map(|it| (it.count, &*it.pattern)));
        found.sort_by_key(|(count, pattern)| (Reverse(*count), *pattern));
        let expected = [
            (600, "order … timed out after … on db1"),
            (200, "shard …: ORA-00940: no user '…'"),
            (100, "declined"),
            (100, "shard …: ORA-00941: no user '…'"),
        ];
        assert_eq!(found, expected);
        for Problem { id, count, .. } in problems {
            let id: GroupId = id.to_string().parse().unwrap();
            assert_eq!(entries.iter().filter(|it| id.passes(&it.payload)).count() as u64, count);
        }
    }
}
