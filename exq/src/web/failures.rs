//! Groups failed jobs by what went wrong.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use super::bookmark::digest;
use super::search::{Budget, visit};
use crate::api::JobSet;
use crate::api::filter::Predicate;
use crate::wire::{Payload, canonical_class};
use crate::{Error, Result};

/// How much of a class or a message tells groups apart.
const SIGNIFICANT_CHARS: usize = 200;

/// A set's entries, grouped by class and error, so that many failures read as a few problems.
#[derive(Clone, Debug)]
pub(super) struct Failures {
    /// The largest first.
    pub groups: Vec<FailureGroup>,
    /// If the budget ran out: how many entries come before the unread ones.
    pub stopped_at: Option<usize>,
}

/// The jobs of one class that failed in the same way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct FailureGroup {
    pub id: GroupId,
    /// Their class, or `None` for the group of unreadable entries.
    pub class: Option<String>,
    /// The type of their errors.
    pub error_class: Option<String>,
    /// The start of their messages' first line, with `…` for each number, id and quoted value.
    pub pattern: String,
    /// How many there are.
    pub count: usize,
    /// The latest of their [times](crate::api::StoredJob::time).
    pub latest: Option<SystemTime>,
}

/// Names a [`FailureGroup`], in any process. Its text is safe in a URL, and parses back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct GroupId(u64);

impl FailureGroup {
    /// The group that an entry belongs to, still empty.
    fn of(entry: &[u8]) -> Self {
        let job = Payload::parse(entry).ok();
        let job = job.as_ref();
        let start = |text: &str| text.chars().take(SIGNIFICANT_CHARS).collect::<String>();
        let class = job.map(|job| start(&job.call().class));
        let error_class = job.and_then(Payload::error_class).map(|class| start(&class));
        let pattern = pattern(&job.and_then(Payload::error_message).unwrap_or_default());
        let key = serde_json::json!([class.as_deref().map(canonical_class), error_class, pattern]);
        let id = GroupId(digest(key.to_string().as_bytes()) as u64);
        Self { id, class, error_class, pattern, count: 0, latest: None }
    }
}

impl GroupId {
    /// Narrows a set to this group's entries.
    pub fn within(self, mut set: JobSet) -> JobSet {
        set.predicate = Some(Arc::new(self));
        set
    }
}

impl Predicate for GroupId {
    fn passes(&self, entry: &[u8]) -> bool {
        FailureGroup::of(entry).id == *self
    }
}

impl Failures {
    pub async fn of(set: &JobSet, budget: Budget) -> Result<Self> {
        let mut groups = HashMap::new();
        let visit = visit(set, budget, |entry| {
            let group = FailureGroup::of(&entry.payload);
            let group = groups.entry(group.id).or_insert(group);
            group.count += 1;
            group.latest = group.latest.max(entry.time.map(SystemTime::from));
        });
        let stopped_at = visit.await?;
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| (Reverse(group.count), group.id));
        Ok(Self { groups, stopped_at })
    }
}

/// A message without the parts that differ from job to job.
fn pattern(message: &str) -> String {
    let mut rest = message.trim_start().lines().next().unwrap_or_default().trim_end();
    let mut pattern = String::new();
    while let Some(first) = rest.chars().next()
        && pattern.len() < SIGNIFICANT_CHARS
    {
        let length = if first.is_ascii_alphanumeric() {
            let in_word = |c: char| c.is_ascii_alphanumeric() || "_-.@+".contains(c);
            let word = rest.split(|c| !in_word(c)).next().unwrap_or(rest).trim_end_matches('.');
            let kept = word.get(..SIGNIFICANT_CHARS).unwrap_or(word);
            pattern.push_str(if is_value(word) { "…" } else { kept });
            word.len()
        } else if let Some(length) = quoted(rest, pattern.ends_with(char::is_alphanumeric)) {
            pattern.extend([first, '…', first]);
            length
        } else {
            pattern.push(first);
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    pattern
}

/// Whether a word is a number, an id or an address.
fn is_value(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit() || c == '@')
        || word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit())
}

/// The length of the quotation that `text` begins with. After a letter, `'` is an apostrophe.
fn quoted(text: &str, after_letter: bool) -> Option<usize> {
    let mut chars = text.char_indices();
    let (_, open) =
        chars.next().filter(|&(_, c)| "\"`".contains(c) || c == '\'' && !after_letter)?;
    while let Some((index, c)) = chars.next() {
        if c == '\\' {
            chars.next();
        } else if c == open {
            return Some(index + 1);
        }
    }
    None
}

impl fmt::Display for GroupId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for GroupId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let id = u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16);
        id.map(Self).ok_or_else(|| Error::input("a group's id is 16 hexadecimal digits"))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;
    use crate::store::{Due, NewJob};
    use crate::{Client, Config};

    #[tokio::test]
    async fn ten_thousand_failures_read_as_three_problems() {
        let client = Client::connect(Config::default().url("memory://")).await.unwrap();
        let errors = (0..10_000).map(|n| match n {
            ..7000 => format!("order {n} timed out after {n}ms"),
            7000..9990 => format!("no user 'name {n}'"),
            _ => "declined".into(),
        });
        let jobs = errors.map(|error| NewJob {
            payload: json!({ "class": "Charge", "args": [], "error_message": error }).to_string(),
            jid: String::new(),
            queue: "default".into(),
            due: Due::Now,
            lock: None,
            keep_result: None,
            is_from_job: false,
        });
        client.backend().unwrap().store.enqueue(jobs.collect()).await.unwrap();

        let budget = Budget::new(10_000, Duration::MAX);
        let found = Failures::of(&client.api().queue("default"), budget).await.unwrap();
        let groups: Vec<_> = found.groups.iter().map(|it| (it.count, &*it.pattern)).collect();
        let expected =
            [(7000, "order … timed out after …"), (2990, "no user '…'"), (10, "declined")];
        assert_eq!((&groups[..], found.stopped_at), (&expected[..], None));
    }

    #[test]
    fn values_are_left_out_and_words_stay() {
        for (message, expected) in [
            ("order 17 timed out after 2.5s.", "order … timed out after …."),
            ("no user 3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab", "no user …"),
            ("can't mail 'Zoë' at zoe@example.com", "can't mail '…' at …"),
            (r#"bad "a \" b" in `x`"#, r#"bad "…" in `…`"#),
            ("\nGET /users/42: refused\r\nat line 7", "GET /users/…: refused"),
            ("用户42不存在", "用户…不存在"),
            ("an open \" quote", "an open \" quote"),
        ] {
            assert_eq!(pattern(message), expected);
        }
    }
}
