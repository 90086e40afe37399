//! [`Figures`] in memory.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::{Figures, Grain, Harvest, Runs};
use crate::Result;
use crate::store::backend::memory::{Expiring, MemoryStore, State};
use crate::wire::Timestamp;

pub(crate) type FigureBook = Expiring<(Grain, Timestamp), BTreeMap<String, Runs>>;

impl State {
    pub fn add_figures(&mut self, harvest: &Harvest) {
        for grain in Grain::ALL {
            let (period, expiry) =
                ((grain, grain.start(self.now)), self.now.plus(grain.kept_for()));
            let classes = self.figures.get_or_default(period, expiry);
            for (class, runs) in &harvest.classes {
                classes.entry((*class).to_owned()).or_default().merge(runs);
            }
            self.figures.set_expiry(&period, expiry);
        }
    }
}

#[async_trait]
impl Figures for MemoryStore {
    async fn figures(
        &self,
        starts: &[Timestamp],
        grain: Grain,
        class: Option<String>,
    ) -> Result<Vec<Vec<(String, Runs)>>> {
        let state = self.step().await;
        let read = |start: &Timestamp| {
            let all = state.figures.get(&(grain, *start)).into_iter().flatten();
            let wanted = all.filter(|(name, _)| class.as_ref().is_none_or(|class| class == *name));
            wanted.map(|(name, runs)| (name.clone(), runs.clone())).collect()
        };
        Ok(starts.iter().map(read).collect())
    }
}
