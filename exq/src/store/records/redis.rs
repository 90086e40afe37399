//! [`Records`] on Redis, and how notes are written for `notes.lib.lua`.

use async_trait::async_trait;
use bytes::Bytes;
use redis::{Cmd, FromRedisValue, ParsingError, Value};
use tokio::time::Instant;

use super::{Admission, Sent, Whereabouts};
use super::{Brood, Cancelled, Change, Note, Noted, RecordReport, Records, Refusal};
use crate::Result;
use crate::store::backend::redis::{Call, FORMAT, Library, PAGES, RedisStore, Script};
use crate::store::fate::redis::FATES;
use crate::store::intake::redis::{INTAKE, RECEIPT, Receipts};
use crate::store::overdraft::redis::bytes_of;
use crate::store::owners::redis::OWNERS;
use crate::store::places::redis::SHELVES;
use crate::store::queue::redis::PLACE;
use crate::wire::{Report, Route, Timestamp};

pub(crate) static INDEX: Library = Library::new(include_str!("index.lib.lua"), &[]);
static RECORDS: Library =
    Library::new(include_str!("records.lib.lua"), &[&PLACE, &SHELVES, &OWNERS, &PAGES]);
pub(crate) static MOVES: Library = Library::new(include_str!("moves.lib.lua"), &[&RECORDS]);
pub(crate) static NOTES: Library = Library::new(include_str!("notes.lib.lua"), &[&FATES, &INTAKE]);

static READ: Script = Script::reading(include_str!("read.lua"), &[&INDEX, &PAGES]);
static SEND: Script = Script::adding(include_str!("send.lua"), &[&FORMAT, &RECEIPT, &RECORDS]);
static CANCEL: Script = Script::writing(include_str!("cancel.lua"), &[&FORMAT, &RECORDS]);

#[async_trait]
impl Records for RedisStore {
    async fn record(&self, name: &str, with_value: bool) -> Result<Option<RecordReport>> {
        type Text = Option<String>;
        type Row =
            (String, Text, String, Text, Option<Bytes>, Text, Text, Text, Option<f64>, Text, Text);
        let row: Option<Row> =
            self.call(&READ).arg("record").arg(name).arg(with_value).run().await?;
        Ok(row.map(
            |(id, jid, state, ending, text, progress, queue, route, time, parent, cancel)| {
                let numbers = |text: String| {
                    let (done, total) = text.split_once(' ')?;
                    done.parse().ok().zip(total.parse().ok())
                };
                RecordReport {
                    id,
                    jid,
                    is_cancelled: cancel.is_some(),
                    whereabouts: match &*state {
                        "running" => Whereabouts::Running,
                        "resting" => Whereabouts::Resting,
                        "dead" => Whereabouts::Dead,
                        "closed" => Whereabouts::Closed,
                        _ => Whereabouts::Waiting,
                    },
                    ending: ending.as_deref().and_then(Report::parse),
                    text,
                    progress: progress.and_then(numbers),
                    queue: queue.unwrap_or_default(),
                    route: route.as_deref().and_then(Route::parse),
                    time: time.map(Timestamp::from_secs),
                    parent,
                }
            },
        ))
    }

    async fn ending(&self, id: &str) -> Result<()> {
        let key = self.server.keys.record(id);
        let is_over = |reply| {
            let (state, ending): (Option<Bytes>, Option<Bytes>) = self.server.decode(reply)?;
            Ok(state.is_none() || ending.is_some())
        };
        let read = Cmd::hmget(&key, &["state", "ending"]);
        self.lookouts.wait_until(&self.server, &key, &read, is_over).await
    }

    async fn journal(&self, id: &str, skip: usize) -> Result<Vec<Bytes>> {
        self.call(&READ).arg("journal").arg(id).arg(skip).run().await
    }

    async fn checkpoint(&self, id: &str) -> Result<Option<Bytes>> {
        self.server.query(&Cmd::get(self.server.keys.checkpoint(id))).await
    }

    async fn send(&self, id: &str, name: &str, entry: Bytes) -> Result<Sent> {
        let (mut call, deadline) = (self.call(&SEND), Instant::now() + self.server.timeout);
        Receipts::new().add_next(&mut call);
        call.arg(id).arg(name).arg(&*entry);
        Ok(match &*call.run_until_answered::<String>(deadline).await? {
            "sent" => Sent::Yes,
            "repeated" => Sent::Repeated,
            "late" => Sent::Late,
            "full" => Sent::Full,
            _ => Sent::Ended,
        })
    }

    async fn cancel(&self, id: &str) -> Result<Cancelled> {
        let (is_new, requeued, is_unfinished) = self.call(&CANCEL).arg(id).run().await?;
        Ok(Cancelled { is_new, requeued, is_unfinished })
    }

    async fn continue_withdrawals(&self) -> Result<bool> {
        Ok(self.cancel("").await?.is_unfinished)
    }
}

impl Call<'_> {
    /// Adds what `read_notes` reads.
    pub fn notes(&mut self, notes: &[Note]) -> &mut Self {
        self.arg(notes.len());
        for Note { record, known, entries, changes } in notes {
            self.arg(record).arg(known).arg(entries.len());
            entries.iter().for_each(|entry| _ = self.arg(&**entry));
            self.arg(changes.len());
            changes.iter().for_each(|change| _ = self.change(change));
        }
        self
    }

    fn change(&mut self, change: &Change) -> &mut Self {
        match change {
            Change::Open { route, jid, keep_result } => {
                let keep = keep_result.unwrap_or_default().as_secs_f64();
                self.arg("open").arg(route.to_string()).arg(jid).arg(keep)
            }
            Change::Rewrite(slot, payload) => self.arg("rewrite").arg(slot).arg(&**payload),
            Change::Checkpoint(value) => self.arg("checkpoint").arg(&**value),
            Change::Progress(done, total) => self.arg("progress").arg(format!("{done} {total}")),
            Change::Event(name, admission) => self.arg("event").arg(name).arg(match admission {
                Admission::Open => "open",
                Admission::Taken => "1",
                Admission::Late => "",
            }),
            Change::Abandon(call) => self.arg("abandon").arg(call),
            Change::Spawn(Brood { call, jobs, replaces, is_overdraft }) => {
                self.arg("spawn").arg(call).range(replaces);
                self.overdraft(is_overdraft.then(|| bytes_of(jobs)));
                // Each has a route, and so is an item of its own.
                self.arg(jobs.len()).jobs(&Vec::from_iter(jobs))
            }
        }
    }
}

impl FromRedisValue for Noted {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        if matches!(value, Value::Int(_)) {
            return Ok(Self::Written);
        }
        let (length, problem, entries): (_, Option<String>, _) = redis::from_redis_value(value)?;
        let refusal = problem.map(|problem| match problem.split_once(' ') {
            None if problem == "EXQNEWS" => Refusal::News,
            Some(("EXQUPGRADE", process)) => Refusal::Upgrade(process.to_owned()),
            Some(("OOM", _)) => Refusal::Full,
            _ => Refusal::Other(problem),
        });
        Ok(Self::Behind { length, refusal, entries })
    }
}
