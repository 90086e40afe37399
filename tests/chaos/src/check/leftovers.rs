//! Rules about what Redis holds at the end.

use super::history::History;
use crate::remains::Key;

/// These may stay for good.
const LASTING: &[&str] = &[
    "queues",
    "queue:ticks",
    "dead",
    "stat:processed",
    "stat:failed",
    "xq:format",
    "xq:routed:dead",
];
/// Keys that begin like this may stay until they expire.
const EXPIRING: &[&str] = &[
    "stat:processed:",
    "stat:failed:",
    "stat:processed_rt:",
    "stat:failed_rt:",
    "xq:job:",
    "xq:outbox:",
    "xq:promoter",
    "xq:figures:",
    "xq:receipt:",
    "xq:starts:",
    "xq:turns:",
    "xq:tick:",
];

/// No job, lock, lane or owner is left, nor any key that `docs/redis-keys.md` doesn't list.
pub fn keys(history: &History) -> Vec<String> {
    let left = history.remains.keys.iter().filter(|key| !may_stay(key));
    left.map(|key| format!("{key:?}")).collect()
}

fn may_stay(Key { name, expires, fields }: &Key) -> bool {
    let is_tombstone = name.starts_with("xq:lane:") && *fields <= 2;
    // A challenge may be sent to a process just as it leaves.
    let is_signal = name.ends_with("-signals");
    let is_batch = name.starts_with("xq:batch") && !name.ends_with(":pending");
    let is_rate = name.starts_with("xq:partition:") && name.ends_with(":starts");
    let may_expire = is_rate
        || is_batch
        || is_tombstone
        || is_signal
        || EXPIRING.iter().any(|key| name.starts_with(key));
    if *expires { may_expire } else { LASTING.contains(&name.as_str()) }
}

/// Each result is counted once, however often it is sent.
pub fn miscounted(history: &History) -> Vec<String> {
    let ended = || history.runs().chain(&history.flows.runs).filter(|run| run.end.is_some());
    let possible = ended().filter(|run| !run.excused).count()..=ended().count();
    let counted = history.remains.processed;
    let describe = || format!("exq counted {counted} runs, and the journals allow {possible:?}");
    (!possible.contains(&counted)).then(describe).into_iter().collect()
}
