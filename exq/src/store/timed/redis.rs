//! [`Timed`] on Redis.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{BYTES_PER_GRACE, CLAIM_GRACE};
use crate::Result;
use crate::store::backend::redis::{FORMAT, PAGES, RedisStore, Script};
use crate::store::places::redis::SHELVES;
use crate::store::{DueJobs, Entry, Look, Timed};
use crate::wire::Timestamp;

static DUE: Script = Script::writing(include_str!("due.lua"), &[&FORMAT, &PAGES, &SHELVES]);

#[async_trait]
impl Timed for RedisStore {
    async fn due(&self, Look { scheduler, sets, longest_wait }: &Look) -> Result<DueJobs> {
        let mut call = self.call(&DUE);
        call.arg(scheduler).arg(CLAIM_GRACE.as_secs_f64()).arg(BYTES_PER_GRACE);
        call.arg(longest_wait.as_secs_f64());
        for (set, skip) in sets {
            call.place(set).arg(skip);
        }
        let (micros, index, page): (u64, isize, Vec<(Bytes, f64)>) = call.run().await?;
        let Ok(index) = usize::try_from(index) else { return Ok(DueJobs::Withdrawals) };
        Ok(match sets.get(index).filter(|_| !page.is_empty()) {
            Some((set, skip)) => {
                let entries = page.into_iter().zip(*skip..).map(|((payload, score), position)| {
                    Entry { payload, position, time: Some(Timestamp::from_secs(score)) }
                });
                DueJobs::Page(set.clone(), entries.collect())
            }
            None => DueJobs::Wait(Duration::from_micros(micros).min(*longest_wait)),
        })
    }
}
