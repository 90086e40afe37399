//! `stats` and `queues`.

use std::collections::BTreeMap;

use serde_json::json;

use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Result, text};
use crate::words::name;
use crate::{Api, Limit};

pub(super) async fn stats(cx: &mut Context) -> Result {
    let stats = cx.api().await?.stats().await?;
    let totals = [
        ("processed", stats.processed),
        ("failed", stats.failed),
        ("enqueued", stats.enqueued),
        ("busy", stats.busy),
        ("scheduled", stats.scheduled),
        ("retries", stats.retries),
        ("resting", stats.resting),
        ("dead", stats.dead),
        ("processes", stats.processes),
        ("awaiting_recovery", stats.awaiting_recovery),
    ];
    let mut table = Table::new([Text("", 20), Number("")]);
    for (name, total) in totals {
        table.row([&name.replace('_', " "), &text::number(total)]);
    }
    cx.out.report(&BTreeMap::from(totals), &table.take())
}

pub(super) async fn queues(cx: &mut Context) -> Result {
    let mut table = Table::new([
        Text("QUEUE", 200),
        Number("SIZE"),
        Number("LATENCY"),
        Number("WORKERS"),
        Text("STATE", 20),
        Text("LIMITS", 60),
    ]);
    let mut records = Vec::new();
    let api = cx.api().await?;
    for queue in api.queues().await? {
        let limits: Vec<_> = queue.limits.iter().map(Limit::to_string).collect();
        table.row([
            &name(&queue.name, 60),
            &text::number(queue.size),
            &text::duration(queue.latency),
            &text::number(queue.workers),
            match (queue.paused, queue.workers) {
                (true, _) if queue.peer_workers > 0 => "paused for exq only",
                (true, _) => "paused",
                (false, 0) => "no worker",
                (false, _) => "active",
            },
            &limits.join(", "),
        ]);
        records.push(json!({
            "latency": queue.latency.as_secs_f64(),
            "limits": Vec::from_iter(queue.limits.iter().map(limit_record)),
            "name": queue.name,
            "partitions": queue.partitions,
            "paused": queue.paused,
            "peer_workers": queue.peer_workers,
            "size": queue.size,
            "workers": queue.workers,
        }));
    }
    if records.is_empty() {
        return cx.out.report(&records, &no_queues(&api));
    }
    cx.out.report(&records, &table.take())
}

pub(super) fn no_queues(api: &Api) -> String {
    let namespace = api.namespace();
    format!("No queues in the namespace {namespace:?}. Sidekiq's are usually in --namespace \"\".")
}

pub(super) fn limit_record(limit: &Limit) -> serde_json::Value {
    json!({
        "jobs": limit.jobs(),
        "per_partition": limit.is_per_partition(),
        "period": limit.period().map(|period| period.as_secs_f64()),
    })
}
