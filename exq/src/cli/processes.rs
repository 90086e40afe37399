//! `processes`, `quiet`, `stop`, `recover` and `recover-exq-backups`.

use serde_json::json;

use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Result, select, text};
use crate::api::{ExqBackup, ProcessKind};

pub(super) async fn list(cx: &mut Context) -> Result {
    let mut table = Table::new([
        Text("PROCESS", 100),
        Text("KIND", 10),
        Text("STATE", 20),
        Number("BUSY"),
        Number("MEMORY"),
        Text("STARTED", 20),
        Text("LAST BEAT", 20),
        Text("QUEUES", 60),
    ]);
    let mut records = Vec::new();
    for process in cx.api().await?.processes().await? {
        let kind = match process.kind {
            ProcessKind::Rust => "rust",
            ProcessKind::Elixir => "elixir",
            ProcessKind::Sidekiq => "sidekiq",
        };
        table.row([
            &process.id,
            kind,
            match (process.responding, process.quiet) {
                (false, _) => "not responding",
                (true, true) => "quiet",
                (true, false) => "working",
            },
            &format!("{}/{}", process.busy, process.concurrency),
            &process.memory.map(|bytes| format!("{} MiB", bytes >> 20)).unwrap_or_default(),
            &process.started_at.map(text::relative).unwrap_or_default(),
            &text::relative(process.beat_at),
            &process.queues.join(", "),
        ]);
        records.push(json!({
            "beat_at": text::timestamp(process.beat_at),
            "busy": process.busy,
            "concurrency": process.concurrency,
            "id": process.id,
            "kind": kind,
            "memory": process.memory,
            "node_id": process.node_id,
            "pid": process.pid,
            "queues": process.queues,
            "quiet": process.quiet,
            "responding": process.responding,
            "started_at": process.started_at.map(text::timestamp),
        }));
    }
    cx.out.report(&records, &if records.is_empty() { "No processes.".into() } else { table.take() })
}

#[derive(Debug, clap::Args)]
pub(super) struct NodeArgs {
    /// A process's id, or a node id for all of that node's processes
    #[arg(value_parser = select::word)]
    id: String,
}

impl NodeArgs {
    pub async fn quiet(self, cx: &mut Context) -> Result {
        let told = cx.api().await?.quiet(&self.id).await?;
        self.report(cx, told, "stop fetching")
    }

    pub async fn stop(self, cx: &mut Context) -> Result {
        let told = cx.api().await?.stop(&self.id).await?;
        self.report(cx, told, "shut down")
    }

    fn report(self, cx: &mut Context, told: usize, order: &str) -> Result {
        let noun = match told {
            0 => {
                let id = self.id;
                return Err(format!("no node or process is {id:?}; `processes` lists them").into());
            }
            1 => "process",
            _ => "processes",
        };
        cx.out.report(&json!({ "told": told }), &format!("Told {told} {noun} to {order}."))
    }
}

pub(super) async fn recover(cx: &mut Context) -> Result {
    let jobs = cx.api().await?.recover().await?.jobs;
    cx.out.report(&json!({ "recovered": jobs }), &format!("Recovered {}.", text::jobs(jobs)))
}

pub(super) async fn recover_exq_backups(cx: &mut Context) -> Result {
    let mut table =
        Table::new([Text("NODE", 60), Text("QUEUE", 60), Number("RETURNED"), Number("LEFT")]);
    let mut records = Vec::new();
    for backup in cx.api().await?.recover_exq_backups().await? {
        let ExqBackup { node_id, queue, returned, left } = backup;
        table.row([&node_id, &queue, &text::number(returned), &text::number(left)]);
        records.push(json!({
            "left": left, "node_id": node_id, "queue": queue, "returned": returned,
        }));
    }
    cx.out.report(&records, &if records.is_empty() { "No backups.".into() } else { table.take() })
}
