//! Adds up a process's runs by class, until a heartbeat takes them to the store.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use parking_lot::Mutex;

use crate::store::{Harvest, Runs};

/// Jobs that this program doesn't have share a name, so that no payload can add one.
const UNKNOWN_CLASS: &str = "(unknown class)";
/// More classes than this take turns, so that a beat stays short.
const CLASSES_PER_HARVEST: usize = 100;

#[derive(Default)]
pub(crate) struct Recorder(Mutex<Recorded>);

#[derive(Default)]
struct Recorded {
    fresh: BTreeMap<&'static str, Runs>,
    /// The keys of `fresh`, the oldest first.
    line: VecDeque<&'static str>,
    /// Without classes once the store has it.
    latest: Harvest,
}

impl Recorder {
    pub fn add(
        &self,
        class: Option<&'static str>,
        took: Duration,
        waited: Option<Duration>,
        has_failed: bool,
    ) {
        let Recorded { fresh, line, .. } = &mut *self.0.lock();
        let runs = fresh.entry(class.unwrap_or(UNKNOWN_CLASS)).or_insert_with_key(|class| {
            line.push_back(class);
            Runs::default()
        });
        runs.add(took, waited, has_failed);
    }

    /// The same harvest until it is [confirmed](Self::confirm), since the store may or may not have it.
    pub fn harvest(&self) -> Harvest {
        let Recorded { fresh, line, latest } = &mut *self.0.lock();
        if latest.classes.is_empty() {
            let classes = line.drain(..line.len().min(CLASSES_PER_HARVEST));
            latest.classes.extend(classes.filter_map(|class| fresh.remove_entry(class)));
            latest.number += 1;
        }
        latest.clone()
    }

    pub fn confirm(&self) {
        self.0.lock().latest.classes.clear();
    }

    pub fn is_empty(&self) -> bool {
        let recorded = self.0.lock();
        recorded.fresh.is_empty() && recorded.latest.classes.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_harvest_is_repeated_until_it_is_confirmed_and_busy_classes_starve_no_other() {
        let recorder = Recorder::default();
        let names = Vec::from_iter((0..150).map(|number| &*format!("{number:03}").leak()));
        let run_all =
            || names.iter().for_each(|it| recorder.add(Some(it), Duration::ZERO, None, false));
        run_all();
        let first = recorder.harvest();
        run_all();
        let again = recorder.harvest();
        assert_eq!((again.number, again.classes.len()), (first.number, CLASSES_PER_HARVEST));
        assert_eq!(again.classes, first.classes);

        recorder.confirm();
        let second = recorder.harvest();
        assert!(second.number > first.number);
        assert_eq!((second.classes[49].0, second.classes[49].1.count), ("149", 2));
    }
}
