//! Rules about what a caller was told of a job that it kept hold of.

use std::collections::HashMap;

use super::history::History;
use crate::episodes::Promise;

/// Promised work was done. Withdrawn work was not, but on a worker that died before the withdrawal.
pub fn broken(history: &History) -> Vec<String> {
    let mut is_firm = HashMap::<&str, bool>::new();
    for (about, _, is_excused) in &history.flows.works {
        *is_firm.entry(about).or_default() |= !is_excused;
    }
    let broken = history.promises.iter().filter(|promise| match promise {
        Promise::Done(work) => !is_firm.contains_key(work.as_str()),
        Promise::Undone(work) => is_firm.get(work.as_str()) == Some(&true),
    });
    broken.map(|promise| format!("{promise:?}")).collect()
}
