//! `batches`, `batch`, `cancel-batch` and `forget-batch`.

use serde_json::{Value, json};

use super::list::Length;
use super::table::Column::{Number, Text};
use super::table::Table;
use super::{Context, Result, select, terminal, text};
use crate::BatchStatus;

#[derive(Debug, clap::Args)]
pub(super) struct BatchesArgs {
    #[command(flatten)]
    length: Length,
}

impl BatchesArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let limit = self.length.limit(cx);
        let mut batches = cx.api().await?.batches(0, limit.saturating_add(1)).await?;
        let has_more = batches.len() > limit;
        batches.truncate(limit);

        let records: Vec<_> = batches.iter().map(record).collect();
        let is_empty = batches.is_empty() && !has_more;
        cx.out.report(&records, &if is_empty { "No batches.".into() } else { table(&batches) })?;
        Length::note_rest(has_more);
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct BatchArgs {
    /// The batch's id
    #[arg(value_parser = select::word)]
    id: String,
}

impl BatchArgs {
    pub async fn show(self, cx: &mut Context) -> Result {
        let batch = cx.api().await?.batch(&self.id).await?;
        cx.out.report(&record(&batch), &table(&[batch]))
    }

    pub async fn forget(self, cx: &mut Context) -> Result {
        let api = cx.api().await?;
        api.forget_batch(&api.batch(&self.id).await?.id).await?;
        cx.out.report(&json!({ "forgotten": 1 }), "Forgot the batch.")
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct CancelArgs {
    #[command(flatten)]
    batch: BatchArgs,
    /// Don't ask first
    #[arg(long, short)]
    yes: bool,
}

impl CancelArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let api = cx.api().await?;
        let BatchStatus { id, pending, .. } = api.batch(&self.batch.id).await?;
        if !self.yes && pending > 0 {
            terminal::confirm(&format!("cancel {} of batch {id}", text::jobs(pending)))?;
        }
        let cancelled = api.cancel_batch(&id).await?;
        cx.out.report(
            &json!({ "cancelled": cancelled }),
            &format!("Cancelled {}.", text::jobs(cancelled)),
        )
    }
}

fn table(batches: &[BatchStatus]) -> String {
    let mut table = Table::new([
        Text("BATCH", 60),
        Text("NAME", 40),
        Text("STATE", 10),
        Number("TOTAL"),
        Number("PENDING"),
        Number("FAILED"),
        Text("CREATED", 20),
        Text("EXPIRES", 20),
    ]);
    for batch in batches {
        table.row([
            &batch.id,
            batch.name.as_deref().unwrap_or_default(),
            &batch.state.to_string(),
            &text::number(batch.total),
            &text::number(batch.pending),
            &text::number(batch.failed),
            &text::relative(batch.created_at),
            &batch.expires_at.map(text::relative).unwrap_or_default(),
        ]);
    }
    table.take()
}

fn record(batch: &BatchStatus) -> Value {
    json!({
        "created_at": text::timestamp(batch.created_at),
        "expires_at": batch.expires_at.map(text::timestamp),
        "failed": batch.failed,
        "id": batch.id,
        "name": batch.name,
        "pending": batch.pending,
        "state": batch.state.to_string(),
        "total": batch.total,
    })
}
