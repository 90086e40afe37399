//! `pause` and `resume`.

use serde_json::json;

use super::partitions::subject;
use super::select::{self, PartitionChoice};
use super::{Context, Result, terminal};
use crate::Api;
use crate::store::Place;
use crate::words::why_unpaused;

#[derive(Debug, clap::Args)]
pub(super) struct QueueArgs {
    /// The queue's name
    #[arg(value_name = "QUEUE", value_parser = select::word)]
    name: String,
    #[command(flatten)]
    partition: PartitionChoice,
}

impl QueueArgs {
    pub async fn pause(self, cx: &mut Context) -> Result {
        let (api, name) = (cx.api().await?, &self.name);
        let is_known = self.is_known(&api).await?;
        if !is_known && let Ok(Place::Queue(meant)) = name.parse() {
            return Err(
                format!("there is no queue {name:?}; give the name alone: {meant:?}").into()
            );
        }
        let changed = match self.partition.name() {
            Some(partition) => api.partition(name, partition).pause().await?,
            None => api.pause(name).await?,
        };
        if !is_known {
            terminal::warn(&format!(
                "there was no queue {name:?} yet; if that is a slip, `queues` lists the names"
            ));
        }
        let queues = api.all_queues().await?;
        let own = queues.iter().filter(|queue| queue.name == *name);
        own.filter_map(why_unpaused).for_each(|why| terminal::warn(&why));
        let what = subject(name, self.partition.name());
        let text =
            if changed { format!("Paused {what}.") } else { format!("{what} is already paused.") };
        cx.out.report(&json!({ "changed": changed, "paused": true }), &text)
    }

    pub async fn resume(self, cx: &mut Context) -> Result {
        let (api, name) = (cx.api().await?, &self.name);
        let changed = match self.partition.name() {
            Some(partition) => api.partition(name, partition).resume().await?,
            None => api.resume(name).await?,
        };
        if !changed && !self.is_known(&api).await? {
            return Err(format!("there is no queue {name:?}; `queues` lists them").into());
        }
        let what = subject(name, self.partition.name());
        let text =
            if changed { format!("Resumed {what}.") } else { format!("{what} is not paused.") };
        cx.out.report(&json!({ "changed": changed, "paused": false }), &text)
    }

    async fn is_known(&self, api: &Api) -> Result<bool> {
        Ok(api.all_queues().await?.iter().any(|queue| queue.name == self.name))
    }
}
