//! [`Timed`] on Redis.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{BYTES_PER_GRACE, CLAIM_GRACE};
use crate::Result;
use crate::store::backend::redis::{FORMAT, PAGES, RedisStore, Script};
use crate::store::places::redis::SHELVES;
use crate::store::{DueJobs, Entry, Look, StoredSchedule, Ticks, Timed};
use crate::wire::Timestamp;

static DUE: Script = Script::writing(include_str!("due.lua"), &[&FORMAT, &PAGES, &SHELVES]);

#[async_trait]
impl Timed for RedisStore {
    async fn due(&self, Look { scheduler, sets, ticks, longest_wait }: &Look) -> Result<DueJobs> {
        let mut call = self.call(&DUE);
        call.arg(scheduler).arg(CLAIM_GRACE.as_secs_f64()).arg(BYTES_PER_GRACE);
        call.arg(longest_wait.as_secs_f64()).arg(match ticks {
            Ticks::First => 1,
            Ticks::Last => sets.len() + 1,
            Ticks::Ignored => 0,
        });
        for (set, skip) in sets {
            call.place(set).arg(skip);
        }
        let (what, number, page): (String, u64, Vec<(Bytes, f64)>) = call.run().await?;
        let page = page.into_iter().map(|(text, score)| (text, Timestamp::from_secs(score)));
        Ok(match (&*what, sets.get(number as usize)) {
            ("jobs", Some((set, skip))) => {
                let entry =
                    |((payload, time), position)| Entry { payload, position, time: Some(time) };
                DueJobs::Page(set.clone(), page.zip(*skip..).map(entry).collect())
            }
            ("ticks", _) => {
                let now = Timestamp::default().plus(Duration::from_micros(number));
                DueJobs::Ticks(now, page.map(schedule).collect())
            }
            ("withdrawals", _) => DueJobs::Withdrawals,
            _ => DueJobs::Wait(Duration::from_micros(number).min(*longest_wait)),
        })
    }
}

fn schedule((text, next): (Bytes, Timestamp)) -> StoredSchedule {
    let text = String::from_utf8_lossy(&text);
    let (name, definition) = text.split_once('\n').unwrap_or_default();
    StoredSchedule { name: name.to_owned(), definition: definition.to_owned(), next, fired: None }
}
