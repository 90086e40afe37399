//! Rules about jobs that were enqueued with a transaction.

use std::collections::BTreeMap;

use super::history::History;

/// Each committed job is enqueued exactly once, and no other.
pub fn miscounted(history: &History) -> Vec<String> {
    let mut counts = BTreeMap::<_, (usize, usize)>::new();
    history.outbox.committed.iter().for_each(|order| counts.entry(order).or_default().0 += 1);
    history.outbox.enqueued.iter().for_each(|order| counts.entry(order).or_default().1 += 1);
    let wrong = counts.into_iter().filter(|(_, (committed, enqueued))| committed != enqueued);
    wrong
        .map(|(order, counts)| format!("{order:?} was committed and enqueued {counts:?} times"))
        .collect()
}

/// One connection's jobs keep their order.
pub fn out_of_order(history: &History) -> Vec<String> {
    let mut latest = BTreeMap::new();
    let overtaken = (history.outbox.enqueued.iter()).filter(|(writer, number)| {
        latest.insert(writer, number).is_some_and(|before| before > number)
    });
    overtaken.map(|order| format!("{order:?} came after a later job of its writer")).collect()
}
