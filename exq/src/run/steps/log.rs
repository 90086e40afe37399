//! What the entries of a journal add up to. No I/O.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;

use crate::Ending;
use crate::wire::{JournalEntry, Report, Spawned, Timestamp};

/// The most bytes in the name of a step or an event.
pub(crate) const NAME_BYTES: usize = 1024;
pub(super) const MOST_STEPS: usize = 10_000;
pub(super) const MOST_CHILDREN: usize = 50_000;

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// How many entries it has read, and their size.
    pub len: usize,
    pub bytes: usize,
    /// In the order of their first entries.
    pub items: Vec<Item>,
    /// By name: when its event came or its wait timed out, and the event's value.
    pub events: BTreeMap<String, (Timestamp, Option<Box<RawValue>>)>,
    /// By name: whether the event fits, once a run has read it.
    pub verdicts: BTreeMap<String, bool>,
    pub is_cancelled: bool,
    by_name: HashMap<String, usize>,
    /// By the id of its record, a child's item and its index there.
    by_child: HashMap<String, (usize, usize)>,
}

/// A step, a sleep, a wait or a call.
#[derive(Debug)]
pub(crate) struct Item {
    pub name: String,
    pub began: Timestamp,
    /// `None` if it was abandoned before anything of it was saved.
    pub kind: Option<Kind>,
    pub abandoned: Option<Timestamp>,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Step { ended: Timestamp, value: Box<RawValue> },
    Sleep { until: Timestamp },
    Wait { until: Timestamp },
    Call(Call),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub number: u32,
    pub class: String,
    /// `None` for one that has never been enqueued.
    pub children: Vec<Option<ChildLog>>,
    pub succeeded: usize,
    /// The first child to fail, as it was then. It stands until the job is buried for it and revived.
    pub failure: Option<ChildLog>,
    is_unhandled: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ChildLog {
    pub id: String,
    pub jid: String,
    pub state: ChildState,
}

#[derive(Clone, Debug)]
pub(crate) enum ChildState {
    Pending,
    /// Another is to be enqueued in its place.
    Void,
    Ended {
        at: Timestamp,
        report: Report,
        text: Box<RawValue>,
    },
}

impl Kind {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Step { .. } => "a step",
            Self::Sleep { .. } => "a sleep",
            Self::Wait { .. } => "a wait for an event",
            Self::Call(_) => "a call",
        }
    }
}

impl Call {
    /// Whether the child with this index is yet to be enqueued.
    pub fn lacks(&self, index: usize) -> bool {
        self.children.get(index).is_some_and(|child| {
            child.as_ref().is_none_or(|child| matches!(child.state, ChildState::Void))
        })
    }

    fn void(&mut self, is_meant: impl Fn(&ChildState) -> bool) {
        let children = self.children.iter_mut().flatten().filter(|child| is_meant(&child.state));
        children.for_each(|child| child.state = ChildState::Void);
    }
}

impl ChildState {
    pub fn value(&self) -> Option<&RawValue> {
        if let Self::Ended { report: Report::Succeeded, text, .. } = self {
            Some(text)
        } else {
            None
        }
    }
}

/// How a job has failed to succeed, if that is what the report says.
pub(crate) fn ending_of(report: Report) -> Option<Ending> {
    match report {
        Report::Dead => Some(Ending::Dead),
        Report::Cancelled => Some(Ending::Cancelled),
        Report::Deleted => Some(Ending::Deleted),
        Report::Superseded => Some(Ending::Superseded),
        Report::Duplicate => Some(Ending::Duplicate),
        Report::Succeeded | Report::Oversized | Report::Revived => None,
    }
}

impl Log {
    /// Whether no run has been able to read this event, so that the next replaces it.
    pub fn is_misfit(&self, name: &str) -> bool {
        self.verdicts.get(name) == Some(&false)
    }

    pub fn item(&self, name: &str) -> Option<&Item> {
        self.items.get(*self.by_name.get(name)?)
    }

    pub fn call(&self, name: &str) -> Option<&Call> {
        if let Kind::Call(call) = self.item(name)?.kind.as_ref()? { Some(call) } else { None }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.items.iter().filter_map(|item| match &item.kind {
            Some(Kind::Call(call)) => Some(call),
            _ => None,
        })
    }

    /// Takes in the next entry. One that makes no sense is only counted.
    pub fn read(&mut self, entry: &[u8]) {
        self.len += 1;
        self.bytes += entry.len();
        JournalEntry::parse(entry).and_then(|entry| self.apply(entry));
    }

    fn apply(&mut self, entry: JournalEntry) -> Option<()> {
        match entry {
            JournalEntry::Step { name, began, at, value } => {
                self.begin(name, began, Kind::Step { ended: at, value });
            }
            JournalEntry::Sleep { name, at, until } => self.begin(name, at, Kind::Sleep { until }),
            JournalEntry::Wait { name, at, until } => self.begin(name, at, Kind::Wait { until }),
            JournalEntry::Event { name, at, value } => {
                if self.is_misfit(&name) {
                    self.verdicts.remove(&name);
                    self.events.remove(&name);
                }
                self.events.entry(name).or_insert((at, Some(value)));
            }
            JournalEntry::Verdict { name, fits } => _ = self.verdicts.insert(name, fits),
            JournalEntry::Timeout { name, at } => _ = self.events.entry(name).or_insert((at, None)),
            JournalEntry::Call { name, at, number, class, count } => {
                let (children, succeeded) = (vec![None; count.min(MOST_CHILDREN)], 0);
                let call =
                    Call { number, class, children, succeeded, failure: None, is_unhandled: false };
                self.begin(name, at, Kind::Call(call));
            }
            JournalEntry::Spawn { name, children } => {
                let item = *self.by_name.get(&name)?;
                for Spawned(index, id, jid) in children {
                    let call = self.call_at(item).filter(|call| call.lacks(index))?;
                    let jid = jid.unwrap_or_else(|| id.clone());
                    call.children[index] =
                        Some(ChildLog { id: id.clone(), jid, state: ChildState::Pending });
                    self.by_child.insert(id, (item, index));
                }
            }
            JournalEntry::Child { id, at, report, text } => {
                self.hear(&id, ChildState::Ended { at, report, text })?;
            }
            JournalEntry::Abandoned { name, began, at } => {
                self.entry(name, began).abandoned.get_or_insert(at);
            }
            JournalEntry::Unhandled { names } => {
                for name in names {
                    self.call_at(*self.by_name.get(&name)?)?.is_unhandled = true;
                }
            }
            JournalEntry::Cancelled { .. } => {
                self.is_cancelled = true;
                self.calls_mut().for_each(|call| call.void(|it| matches!(it, ChildState::Pending)));
            }
            JournalEntry::Revived { .. } => {
                self.is_cancelled = false;
                for call in self.calls_mut().filter(|call| call.is_unhandled) {
                    (call.is_unhandled, call.failure) = (false, None);
                    call.void(|it| matches!(it, ChildState::Ended { .. }) && it.value().is_none());
                }
            }
        }
        Some(())
    }

    fn hear(&mut self, id: &str, news: ChildState) -> Option<()> {
        let (item, index) = *self.by_child.get(id)?;
        let call = self.call_at(item)?;
        let child =
            call.children[index].as_mut().filter(|it| it.id == id && it.state.value().is_none())?;
        match (&child.state, &news) {
            (_, ChildState::Ended { report: Report::Revived, .. }) => {
                child.state = ChildState::Pending
            }
            (_, ChildState::Ended { report: Report::Succeeded, .. }) => {
                child.state = news;
                call.succeeded += 1;
            }
            (ChildState::Void, _) => {}
            _ => {
                child.state = news;
                call.failure.get_or_insert_with(|| child.clone());
            }
        }
        Some(())
    }

    fn begin(&mut self, name: String, began: Timestamp, kind: Kind) {
        self.entry(name, began).kind.get_or_insert(kind);
    }

    fn entry(&mut self, name: String, began: Timestamp) -> &mut Item {
        let index = *self.by_name.entry(name).or_insert_with_key(|name| {
            self.items.push(Item { name: name.clone(), began, kind: None, abandoned: None });
            self.items.len() - 1
        });
        &mut self.items[index]
    }

    fn call_at(&mut self, item: usize) -> Option<&mut Call> {
        if let Kind::Call(call) = self.items[item].kind.as_mut()? { Some(call) } else { None }
    }

    fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        self.items.iter_mut().filter_map(|item| match &mut item.kind {
            Some(Kind::Call(call)) => Some(call),
            _ => None,
        })
    }
}
