//! [`Figures`] on Redis. What can't be read is left out.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use redis::Cmd;
use serde_json::json;

use super::{Figures, Grain, Harvest, Runs};
use crate::Result;
use crate::store::backend::redis::{Call, Library, RedisStore};
use crate::wire::{Timestamp, canonical_class};

pub(crate) static FIGURES: Library = Library::new(include_str!("figures.lib.lua"), &[]);

impl Call<'_> {
    /// Adds what `add_figures` reads.
    pub fn harvest(&mut self, Harvest { number, classes }: &Harvest) -> &mut Self {
        if classes.is_empty() {
            return self;
        }
        // Only Sidekiq 7 and later have metrics, and they have no namespace.
        let is_shared = self.server.keys.prefix().is_none();
        let periods = is_shared.then(|| sidekiq_periods(self.server.clock.now()));
        let periods = Vec::from_iter(periods.into_iter().flatten());
        self.arg(number).arg(periods.len() * 2).arg(periods);
        classes.iter().fold(self, |call, (class, runs)| {
            call.arg(class).arg(json!(runs).to_string()).arg(&*canonical_class(class));
            call.arg((runs.good_seconds * 1e3).round() as u64)
        })
    }
}

/// Sidekiq 7's minute, and Sidekiq 8's minute and ten minutes, each with the seconds that it is kept.
fn sidekiq_periods(now: Timestamp) -> [(String, u64); 3] {
    let (time, hours) = (now.utc(), |hours| Duration::from_hours(hours).as_secs());
    [
        (time.strftime("%Y%m%d|%-H:%-M").to_string(), hours(8)),
        (time.strftime("%y%m%d|%-H:%M").to_string(), hours(8)),
        (format!("{}{}", time.strftime("%y%m%d|%-H:"), time.minute() / 10), hours(72)),
    ]
}

#[async_trait]
impl Figures for RedisStore {
    async fn figures(
        &self,
        starts: &[Timestamp],
        grain: Grain,
        class: Option<String>,
    ) -> Result<Vec<Vec<(String, Runs)>>> {
        let server = &self.server;
        let keys = starts.iter().map(|start| server.keys.figures(grain, *start));
        let periods: Vec<BTreeMap<String, Bytes>> = match class {
            None => server.read_each(keys.map(Cmd::hgetall).collect()).await?,
            Some(class) => {
                let reads = keys.map(|key| Cmd::hget(key, &class)).collect();
                let found = server.read_each::<Option<Bytes>>(reads).await?.into_iter();
                found.map(|json| json.map(|it| (class.clone(), it)).into_iter().collect()).collect()
            }
        };
        let parse = |(class, json): (_, Bytes)| Some((class, serde_json::from_slice(&json).ok()?));
        Ok(periods.into_iter().map(|it| it.into_iter().filter_map(parse).collect()).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_are_spelled_as_sidekiq_spells_them() {
        let periods = |seconds| sidekiq_periods(Timestamp::from_secs(seconds)).map(|(it, _)| it);
        assert_eq!(periods(1e9), ["20010909|1:46", "010909|1:46", "010909|1:4"]);
        assert_eq!(periods(1e9 - 2400.0), ["20010909|1:6", "010909|1:06", "010909|1:0"]);
    }
}
