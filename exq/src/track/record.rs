//! What can be done with any job that has a record, whatever its type.

use bytes::Bytes;
use serde::Serialize;

use super::JobStatus;
use crate::client::Backend;
use crate::job::encode_value;
use crate::run::fates;
use crate::run::steps::log::{NAME_BYTES, ending_of};
use crate::store::{Backoff, End, Entry, PAGE_JOBS, Place, RecordReport, Sent, Store};
use crate::wire::{JournalEntry, Payload, Route};
use crate::{Client, Error, EventRefusal, Result};

/// What Redis knows of a job beside its payload. [`Api::record`](crate::Api::record) gives one.
///
/// A job has a record if it has `keep_result` or is a child, and otherwise from its first step,
/// checkpoint or progress. The methods are those of [`Tracked`](crate::Tracked), without a type.
#[derive(Clone, Debug)]
#[must_use]
pub struct Record {
    client: Client,
    name: String,
}

impl Record {
    pub(crate) fn new(client: Client, name: String) -> Self {
        Self { client, name }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn backend(&self) -> Result<&Backend> {
        self.client.backend()
    }

    pub(crate) async fn read(&self) -> Result<RecordReport> {
        self.backend()?.store.record(&self.name, false).await?.ok_or_else(|| self.unknown())
    }

    fn unknown(&self) -> Error {
        Error::UnknownJob { jid: self.name.clone() }
    }

    /// See [`Tracked::status`](crate::Tracked::status).
    pub async fn status(&self) -> Result<JobStatus> {
        let report = self.backend()?.store.record(&self.name, false).await?;
        Ok(report.as_ref().map(JobStatus::new).unwrap_or_default())
    }

    /// Waits for the job's end, and gives the JSON of its value.
    pub(super) async fn value(&self) -> Result<Bytes> {
        let (store, mut name) = (&self.backend()?.store, self.name.clone());
        loop {
            let report =
                Backoff::default().outlast("read a result", || store.record(&name, true)).await?;
            let RecordReport { id, ending, text, .. } = report.ok_or_else(|| self.unknown())?;
            match ending.map(ending_of) {
                None => store.ending(&id).await?,
                Some(None) => return Ok(text.unwrap_or("null".into())),
                Some(Some(ending)) => {
                    let text = text.filter(|_| ending == crate::Ending::Dead);
                    let reason = text.and_then(|text| serde_json::from_slice(&text).ok());
                    return Err(Error::NoResult { jid: self.name.clone(), ending, reason });
                }
            }
            // Another job may have the jid by now.
            name = id;
        }
    }

    /// See [`Tracked::send`](crate::Tracked::send).
    pub fn send<V: Serialize>(
        &self,
        name: &str,
        value: V,
    ) -> impl Future<Output = Result<()>> + Send + use<V> {
        let (record, name, value) = (self.clone(), name.to_owned(), encode_value(&value));
        async move {
            if name.len() > NAME_BYTES {
                return Err(Error::input("an event's name has at most 1,024 bytes"));
            }
            let value = value.map_err(|why| {
                Error::input(format!("the event {name:?} is refused, since {why}"))
            })?;
            let (Backend { store, clock, .. }, id) = (record.backend()?, record.read().await?.id);
            let entry =
                JournalEntry::Event { name: name.clone(), at: clock.now(), value }.to_bytes();
            let why = match store.send(&id, &name, entry).await? {
                Sent::Yes => return record.tell_kit().await,
                Sent::Repeated => EventRefusal::Repeated,
                Sent::Late => EventRefusal::Late,
                Sent::Ended => EventRefusal::Ended,
                Sent::Full => EventRefusal::Full,
            };
            Err(Error::EventRefused { jid: record.name, name, why })
        }
    }

    /// See [`Tracked::cancel`](crate::Tracked::cancel).
    pub async fn cancel(&self) -> Result<bool> {
        let (store, report) = (&*self.backend()?.store, self.read().await?);
        let cancelled = store.cancel(&report.id).await?;
        // The job is cancelled for good. Workers would do the rest, so an error in it is no failure.
        let tidy = async {
            let mut is_unfinished = cancelled.is_unfinished;
            while is_unfinished {
                is_unfinished = store.continue_withdrawals().await?;
            }
            if cancelled.is_new && JobStatus::new(&report).state != crate::JobState::Running {
                self.bury(store, &report, cancelled.requeued.clone()).await?;
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = tidy.await {
            tracing::debug!(event = "step_failed", action = "bury a cancelled job", %error, "a worker will bury it");
        }
        self.tell_kit().await.map(|()| cancelled.is_new)
    }

    /// Takes a cancelled job from its queue, if its payload is known or it is within a page of either end.
    async fn bury(
        &self,
        store: &dyn Store,
        report: &RecordReport,
        payload: Option<Bytes>,
    ) -> Result<()> {
        let is_meant = |entry: &Entry| Route::record_of(&entry.payload) == Some(&report.id);
        for list in Place::Queue(report.queue.clone()).homes_of(report.route.as_ref()) {
            let mut found =
                payload.clone().map(|payload| Entry { payload, position: 0, time: None });
            for end in [End::Back, End::Front] {
                if found.is_none() {
                    found = store.page(&list, end, 0, PAGE_JOBS).await?.into_iter().find(is_meant);
                }
            }
            let Some(entry) = found else { continue };
            let Ok(job) = Payload::parse(&entry.payload) else { continue };
            let fate = fates::cancelled(&job, &report.queue, self.backend()?.clock.now());
            store.transfer(&list, &[(entry.clone(), fate.clone())]).await?;
            if let Some(kit) = &self.backend()?.observer {
                kit.moved(&[fate]).await?;
            }
        }
        Ok(())
    }

    async fn tell_kit(&self) -> Result<()> {
        match &self.backend()?.observer {
            Some(kit) => kit.woken().await,
            None => Ok(()),
        }
    }
}
