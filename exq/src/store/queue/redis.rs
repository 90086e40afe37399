//! [`Queues`] on Redis, and the libraries through which scripts change a queue.

use std::sync::Arc;

use async_trait::async_trait;

use crate::Result;
use crate::store::backend::redis::{
    ABRIDGE, COUNTS, Library, MaybeAbridged, PAGES, RedisStore, Script, UPGRADE,
};
use crate::store::fate::redis::FATES;
use crate::store::partitions::redis::{NUDGE, SEQUENCES, TURNS};
use crate::store::places::redis::SHELVES;
use crate::store::{End, PAGE_JOBS, QueueReport, Queues, Watcher};

pub(crate) static PLACE: Library =
    Library::new(include_str!("place.lib.lua"), &[&UPGRADE, &SEQUENCES]);
pub(crate) static TAKE_PLAIN: Library = Library::new(include_str!("take_plain.lib.lua"), &[&PAGES]);
pub(crate) static TAKE: Library =
    Library::new(include_str!("take.lib.lua"), &[&TAKE_PLAIN, &TURNS]);
static SIZES: Library = Library::new(include_str!("sizes.lib.lua"), &[&COUNTS]);
pub(crate) static REMOVE: Library = Library::new(include_str!("remove.lib.lua"), &[&FATES, &PAGES]);

static FRONTS: Script = Script::reading(include_str!("fronts.lua"), &[&PAGES, &SIZES, &ABRIDGE]);
static SIZE: Script = Script::reading(include_str!("size.lua"), &[&SIZES]);
static FORGET: Script = Script::writing(include_str!("forget.lua"), &[&NUDGE]);

pub(crate) static DELIVER: Library =
    Library::new(include_str!("deliver.lib.lua"), &[&PLACE, &SHELVES]);

#[async_trait]
impl Queues for RedisStore {
    async fn queues(&self) -> Result<Vec<QueueReport>> {
        let server = &self.server;
        let names = server.members(&server.keys.queues()).await?;
        let (mut unread, mut reports) = (names.iter(), Vec::new());
        while unread.len() > 0 {
            let mut call = self.call(&FRONTS);
            for name in unread.clone().take(PAGE_JOBS) {
                call.arg(name).arg(server.side(name, End::Front).name());
            }
            let rows: Vec<(u64, u64, Vec<MaybeAbridged>)> = call.run().await?;
            for ((size, partitions, samples), name) in rows.into_iter().zip(&mut unread) {
                let samples = samples.iter().map(|it| &it.0);
                reports.push(QueueReport::new(name.clone(), size, partitions, samples));
            }
        }
        Ok(reports)
    }

    async fn queue_size(&self, queue: &str) -> Result<u64> {
        self.total_size(&[queue]).await
    }

    async fn forget_queue(&self, queue: &str) -> Result<()> {
        self.call(&FORGET).arg(queue).run().await
    }

    fn watcher(&self, queue: &str) -> Arc<dyn Watcher> {
        Arc::new(self.lookouts.watcher(&self.server, queue))
    }
}

impl RedisStore {
    /// How many jobs wait in all of these queues. It reads none of them.
    pub async fn total_size(&self, queues: &[&str]) -> Result<u64> {
        let mut total = 0;
        for queues in queues.chunks(PAGE_JOBS) {
            total += self.call(&SIZE).arg(queues).run::<u64>().await?;
        }
        Ok(total)
    }
}
