//! Chooses where a test's runs crash. No I/O.

use std::collections::{HashMap, HashSet};

use crate::store::{Change, Note};
use crate::wire::JournalEntry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// A crash before and after each write, and before the success is recorded.
    EveryBoundary,
    /// Only the last.
    LostSuccess,
}

/// Each boundary crashes one run, so every job gets through in the end.
#[derive(Debug)]
pub(super) struct Faults {
    fault: Fault,
    /// By jid.
    passed: HashMap<String, Passed>,
}

#[derive(Debug, Default)]
struct Passed {
    /// Each with whether its write had been stored.
    boundaries: HashSet<(Boundary, bool)>,
    checkpoints: usize,
}

#[derive(Debug, PartialEq, Eq, Hash)]
enum Boundary {
    Named(String),
    /// Its value may differ from run to run, so it goes by how many were stored before it.
    Checkpoint(usize),
    Success,
}

impl Faults {
    pub fn new(fault: Fault) -> Self {
        Self { fault, passed: HashMap::new() }
    }

    /// Whether the run crashes just before this note is stored, or just after.
    pub fn crashes_at(&mut self, jid: &str, note: &Note, is_stored: bool) -> bool {
        let passed = self.passed.entry(jid.to_owned()).or_default();
        let named = note.entries.iter().filter_map(|entry| match JournalEntry::parse(entry)? {
            JournalEntry::Step { name, .. }
            | JournalEntry::Sleep { name, .. }
            | JournalEntry::Wait { name, .. }
            | JournalEntry::Call { name, .. } => Some(Boundary::Named(name)),
            _ => None,
        });
        let has_checkpoint = note.changes.iter().any(|it| matches!(it, Change::Checkpoint(_)));
        let checkpoint = has_checkpoint.then_some(Boundary::Checkpoint(passed.checkpoints));
        passed.checkpoints += usize::from(has_checkpoint && is_stored);
        let before = passed.boundaries.len();
        passed.boundaries.extend(named.chain(checkpoint).map(|boundary| (boundary, is_stored)));
        passed.boundaries.len() > before && self.fault == Fault::EveryBoundary
    }

    pub fn loses_success(&mut self, jid: &str) -> bool {
        self.passed.entry(jid.to_owned()).or_default().boundaries.insert((Boundary::Success, false))
    }
}
