//! Picks jobs out of a set.

use std::cell::LazyCell;
use std::fmt::{Debug, Display};

use bytes::Bytes;

use super::query::{Query, Wanted, fold};
use crate::shown;
use crate::wire::{CANCELLED_CLASS, Payload, Route, canonical_class};

/// Which jobs of a [`JobSet`](super::JobSet) count. A job must meet every condition.
///
/// All text means itself: there are no wildcards.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Condition {
    Jid(String),
    Class(String),
    Queue(String),
    Batch(String),
    Partition(String),
    Cancelled(bool),
    /// In lower case.
    Error(String),
    /// In lower case.
    Text(String),
    Search(Query),
    Argument(Wanted),
}

/// A condition that a [`Filter`] can't express, which another part of exq puts on a set.
pub(crate) trait Predicate: Debug + Send + Sync {
    fn passes(&self, entry: &Bytes) -> bool;
}

impl Filter {
    /// A filter that every entry passes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the job with exactly this id.
    pub fn jid(self, jid: impl Into<String>) -> Self {
        self.and(Condition::Jid(jid.into()))
    }

    /// Only jobs of this class, in any of its spellings: `A::B` is also `A.B`. A Rails mail also answers to
    /// `Mailer#method`.
    pub fn class(self, class: impl AsRef<str>) -> Self {
        self.and(Condition::Class(canonical_class(class.as_ref()).into_owned()))
    }

    /// Only jobs that name this queue, and so go to it when they are due or retried.
    pub fn queue(self, name: impl Into<String>) -> Self {
        self.and(Condition::Queue(name.into()))
    }

    /// Only members of the batch with this id.
    pub fn batch(self, id: impl AsRef<str>) -> Self {
        self.and(Condition::Batch(super::batches::tidy(id.as_ref())))
    }

    /// Only jobs of the partition with this name. The empty name is that of the jobs that have none.
    pub fn partition(self, name: impl Display) -> Self {
        self.and(Condition::Partition(name.to_string()))
    }

    /// Only jobs whose last run was cancelled, or only the others.
    pub fn cancelled(self, is_cancelled: bool) -> Self {
        self.and(Condition::Cancelled(is_cancelled))
    }

    /// Only jobs whose error's message or class holds this text, in any letter case.
    pub fn error(self, text: impl AsRef<str>) -> Self {
        self.and(Condition::Error(fold(text.as_ref())))
    }

    /// Only jobs in which the argument with this name has exactly this value. A string is given without
    /// its quotes, so `4711` is both that number and `"4711"`.
    ///
    /// The name is a parameter's if this program has the job, a position from `#1` on, or a key of an
    /// argument that is an object. `order.id` reaches into an object.
    pub fn argument(self, name: impl Into<String>, value: impl Display) -> Self {
        self.and(Condition::Argument(Wanted { path: name.into(), value: value.to_string() }))
    }

    /// Only jobs that the dashboard's search finds: those whose class, arguments, error, queue or
    /// partition shows this text in any letter case, or whose jid or batch is this text.
    ///
    /// A number is never matched inside a longer one. `name=value` asks for an
    /// [`argument`](Self::argument), in each job that has one of that name.
    pub fn search(self, text: impl AsRef<str>) -> Self {
        self.and(Condition::Search(Query::new(text.as_ref())))
    }

    /// Only entries whose stored JSON holds this text, in any letter case. Times and ids count too, so
    /// look for a number with [`search`](Self::search) or [`argument`](Self::argument).
    pub fn text(self, text: impl AsRef<str>) -> Self {
        self.and(Condition::Text(fold(text.as_ref())))
    }

    fn and(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.conditions.extend(other.conditions);
    }

    pub(super) fn partition_name(&self) -> Option<&str> {
        self.conditions
            .iter()
            .find_map(|it| if let Condition::Partition(name) = it { Some(&**name) } else { None })
    }

    /// Whether every entry passes, or every entry of this partition.
    pub(super) fn passes_all_of(&self, partition: Option<&str>) -> bool {
        let is_met =
            |it: &Condition| matches!(it, Condition::Partition(name) if Some(&**name) == partition);
        self.conditions.iter().all(is_met)
    }

    pub(crate) fn passes(&self, entry: &[u8]) -> bool {
        let parsed = LazyCell::new(|| Payload::parse(entry).ok());
        let job = || parsed.as_ref();
        self.conditions.iter().all(|condition| match condition {
            Condition::Text(text) => mentions(entry, text),
            Condition::Search(query) => query.finds(entry, job()),
            Condition::Argument(wanted) => {
                job().and_then(|job| wanted.is_among(&shown::arguments(job))) == Some(true)
            }
            Condition::Jid(jid) => job().and_then(Payload::jid).is_some_and(|own| own == *jid),
            Condition::Queue(name) => job().is_some_and(|job| job.queue() == *name),
            Condition::Batch(id) => job().and_then(Payload::batch).is_some_and(|own| own == *id),
            Condition::Partition(name) => Route::of(entry).unwrap_or_default().partition == *name,
            Condition::Cancelled(wanted) => {
                (job().and_then(Payload::error_class).as_deref() == Some(CANCELLED_CLASS))
                    == *wanted
            }
            Condition::Class(class) => job().is_some_and(|job| {
                canonical_class(&job.call().class) == *class
                    || class.contains('#') && shown::class(job) == *class
            }),
            Condition::Error(text) => job().is_some_and(|job| {
                let parts = [job.error_class(), job.error_message()];
                parts.into_iter().flatten().any(|part| fold(&part).contains(text))
            }),
        })
    }
}

/// Whether the text is in the entry as it is stored, or in one of its strings once unescaped.
fn mentions(entry: &[u8], text: &str) -> bool {
    fn in_strings(value: &serde_json::Value, text: &str) -> bool {
        match value {
            serde_json::Value::String(string) => fold(string).contains(text),
            serde_json::Value::Array(items) => items.iter().any(|item| in_strings(item, text)),
            serde_json::Value::Object(fields) => fields.values().any(|item| in_strings(item, text)),
            _ => false,
        }
    }

    fold(&String::from_utf8_lossy(entry)).contains(text)
        || entry.contains(&b'\\')
            && serde_json::from_slice(entry).is_ok_and(|value| in_strings(&value, text))
}
