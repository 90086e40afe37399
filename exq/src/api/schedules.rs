//! The cron schedules that live workers declare, and those that are kept in Redis.

use std::collections::BTreeMap;
use std::time::SystemTime;

use futures_util::future::try_join_all;

use super::Api;
use crate::cron::{Cursor, Kept, Published, Timetable};
use crate::store::{Declaration, StoredSchedule, Topic};
use crate::wire::Timestamp;
use crate::{Result, Schedule};

/// A [cron schedule](crate::Schedule), as live workers declare it or Redis keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// Its name.
    pub name: String,
    /// The name of the job that it enqueues.
    pub class: String,
    /// The queue that the job goes to.
    pub queue: String,
    /// Its cron expression.
    pub cron: String,
    /// The zone in which the expression is read.
    pub timezone: String,
    /// When the latest tick that enqueued a job under this name was due. A refused duplicate doesn't count.
    pub last_tick: Option<SystemTime>,
    /// When the next is due. `None` while other workers' expression or zone is in force.
    pub next_tick: Option<SystemTime>,
    /// The ids of the processes that declare it.
    pub processes: Vec<String>,
    /// Whether it was [put](Api::put_schedule) in Redis, and needs no process to declare it.
    pub stored: bool,
    /// Its job's arguments as the text of a JSON array, if it is stored.
    pub args: Option<String>,
}

impl Api {
    /// Keeps a schedule in Redis until it is [removed](Self::remove_schedule). It replaces the stored one
    /// with the same [name](Schedule::name). Any worker's scheduler fires it, once for each tick.
    ///
    /// ```
    /// #[exq::job]
    /// async fn send_report(customer: u64) {}
    ///
    /// # #[tokio::main] async fn main() -> exq::Result<()> {
    /// # let api = exq::Client::connect(exq::Config::default().url("memory://")).await?.api();
    /// let weekly = exq::Schedule::new("0 9 * * MON", SendReport { customer: 7 });
    /// api.put_schedule(weekly.timezone("Asia/Tokyo").name("report:7")).await?;
    /// assert!(api.remove_schedule("report:7").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidInput`](crate::Error::InvalidInput) for a bad name, expression, zone or job. Nothing
    /// is stored then.
    pub async fn put_schedule(&self, schedule: Schedule) -> Result<()> {
        let (store, (checked, definition)) =
            (self.store()?, schedule.keep(self.client.backend()?)?);
        let (now, _) = store.cursor(&checked.name).await?;
        let next = checked.timetable.next(now).unwrap_or(Timestamp::MAX);
        store.put_schedule(&checked.name, &definition, next).await
    }

    /// Removes a stored schedule, and answers whether it was there. Jobs that it has enqueued still run.
    pub async fn remove_schedule(&self, name: &str) -> Result<bool> {
        self.store()?.remove_schedule(name).await
    }

    /// Up to `limit` stored schedules in order of name, from the name `from` on.
    pub async fn stored_schedules(&self, from: &str, limit: usize) -> Result<Vec<ScheduleStatus>> {
        let (mut pages, mut found) = (self.schedule_pages(from), Vec::new());
        while found.len() < limit
            && let Some(page) = pages.next(limit - found.len()).await?
        {
            found.extend(page.into_iter().map(ScheduleStatus::from));
        }
        Ok(found)
    }

    pub(crate) fn schedule_pages(&self, from: &str) -> SchedulePages<'_> {
        SchedulePages { api: self, from: from.to_owned() }
    }

    /// The schedules that live workers declare, and then all the stored ones, each by name. One on which
    /// workers disagree, as they may during a deploy, is listed once for each version.
    pub async fn schedules(&self) -> Result<Vec<ScheduleStatus>> {
        Ok([self.declared_schedules().await?, self.stored_schedules("", usize::MAX).await?]
            .concat())
    }

    pub(crate) async fn declared_schedules(&self) -> Result<Vec<ScheduleStatus>> {
        let store = self.store()?;
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for (owner, Declaration { topic, json }) in store.declarations().await? {
            if let Topic::Schedule(name) = topic
                && let Some(published) = Published::parse(&json)
            {
                versions.entry((name, published)).or_default().push(owner);
            }
        }

        let cursors = try_join_all(versions.keys().map(|(name, _)| store.cursor(name))).await?;
        let schedules = versions.into_iter().zip(cursors).map(|(version, (now, cursor))| {
            let ((name, Published { definition, class, queue }), processes) = version;
            let cursor = cursor.as_deref().and_then(Cursor::parse);
            let is_in_force = cursor.as_ref().is_none_or(|cursor| cursor.definition == definition);
            let timetable = Timetable::new(&definition).ok().filter(|_| is_in_force);
            ScheduleStatus {
                name,
                class,
                queue,
                cron: definition.cron,
                timezone: definition.timezone,
                last_tick: cursor.and_then(|cursor| cursor.fired).map(SystemTime::from),
                next_tick: timetable.and_then(|table| table.next(now)).map(SystemTime::from),
                processes,
                stored: false,
                args: None,
            }
        });
        Ok(schedules.collect())
    }
}

/// One that can't be read has only its name and its times.
impl From<StoredSchedule> for ScheduleStatus {
    fn from(StoredSchedule { name, definition, next, fired }: StoredSchedule) -> Self {
        let (definition, job) =
            Kept::parse(&definition).ok().map(|it| (it.definition, it.job)).unzip();
        let (cron, timezone) = definition.map(|it| (it.cron, it.timezone)).unwrap_or_default();
        let args = job.as_ref().map(|job| job.args().to_owned());
        let (class, queue) = job.map(|job| (job.class, job.queue)).unwrap_or_default();
        Self {
            name,
            class,
            queue: queue.unwrap_or_default(),
            cron,
            timezone,
            last_tick: fired.map(SystemTime::from),
            next_tick: (next < Timestamp::MAX).then(|| next.into()),
            processes: Vec::new(),
            stored: true,
            args,
        }
    }
}

/// Reads the stored schedules in order of name.
pub(crate) struct SchedulePages<'a> {
    api: &'a Api,
    from: String,
}

impl SchedulePages<'_> {
    pub async fn next(&mut self, most: usize) -> Result<Option<Vec<StoredSchedule>>> {
        let page = self.api.store()?.stored_schedules(&self.from, most).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.from = format!("{}\0", last.name);
        Ok(Some(page))
    }
}
