//! Describes this process as the peers' dashboards expect.

use std::time::Duration;

use serde_json::json;

use super::busy_list::BusyList;
use crate::store::Beat;
use crate::wire::OWN_LABEL;
use crate::worker::node::Node;

pub(super) fn describe(node: &Node, busy: &mut BusyList, round_trip: Duration) -> Beat {
    let plan = node.handle.plan().clone();
    let (concurrency, held) = (plan.concurrency(), node.runner.held());
    let info = json!({
        "hostname": node.owner.node_id,
        "identity": &*node.owner.id,
        "pid": std::process::id(),
        "started_at": node.started_at.as_secs(),
        "tag": "",
        "labels": [OWN_LABEL],
        "concurrency": concurrency,
        // Exq reads these two here, and Sidekiq from the record's own fields.
        "busy": held,
        "quiet": plan.quiet,
        "heartbeat_interval": node.settings.heartbeat_interval.as_secs_f64(),
        "queues": plan.queues.keys().collect::<Vec<_>>(),
    });
    Beat {
        info: info.to_string(),
        busy: held,
        concurrency,
        quiet: plan.quiet,
        is_stopping: node.handle.stop().is_cancelled(),
        rss_kib: resident_kib().unwrap_or(0),
        round_trip,
        work: busy.update(node),
        figures: node.executor.recorder.harvest(),
    }
}

/// Known on Linux only.
fn resident_kib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.split_whitespace().next()?.parse().ok()
}
