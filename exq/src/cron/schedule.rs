//! A schedule as an application describes it, and as its workers tell the fleet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Definition, Kept, Timetable};
use crate::client::Backend;
use crate::client::Template;
use crate::config::check_queue_name;
use crate::store::{Declaration, Topic};
use crate::{Error, Job, Result};

/// A job to enqueue at the times of a cron expression. Add it with
/// [`App::schedule`](crate::App::schedule), or keep it in Redis with
/// [`Api::put_schedule`](crate::Api::put_schedule). That is where a mistake in it is reported.
///
/// A job without arguments, whose times are known at compile time, needs only
/// `#[exq::job(cron = "..")]`.
///
/// ```
/// use exq::Schedule;
///
/// #[exq::job]
/// async fn send_digest(region: String) {}
///
/// # let mut app = exq::App::new(exq::Config::default().url("memory://"));
/// let digest = SendDigest { region: "fr".into() };
/// app.schedule(Schedule::new("0 9 * * MON-FRI", digest).timezone("Europe/Paris").name("digest-fr"));
/// ```
///
/// Each tick is enqueued once, however many workers declare the schedule. After downtime, only the
/// latest missed tick is, and only within [`cron_catch_up`](crate::Config::cron_catch_up).
#[derive(Clone, Debug)]
#[must_use = "a schedule does nothing until it is given to `App::schedule` or `Api::put_schedule`"]
pub struct Schedule {
    name: String,
    cron: String,
    timezone: Option<String>,
    queue: Option<String>,
    job: Result<Template>,
}

impl Schedule {
    /// Runs `job` at the times of `cron`: five fields as in crontab (minute, hour, day, month,
    /// weekday), six with seconds first, or a name such as `@daily`. A zone may follow them, or stand
    /// before them as `CRON_TZ=Europe/Paris`.
    pub fn new<J: Job>(cron: impl Into<String>, job: J) -> Self {
        Self::of(cron.into(), J::NAME, Template::new(&job))
    }

    /// The same for a job that has no type here, as [`Client::enqueue_raw`](crate::Client::enqueue_raw)
    /// takes it.
    pub fn raw(cron: impl Into<String>, class: &str, args: impl Serialize) -> Self {
        Self::of(cron.into(), class, Template::raw(class, &args))
    }

    pub(crate) fn of(cron: String, name: &str, job: Result<Template>) -> Self {
        Self { name: name.to_owned(), cron, timezone: None, queue: None, job }
    }

    /// Reads the times in this IANA zone, such as `"Europe/Paris"`, instead of UTC.
    pub fn timezone(mut self, timezone: impl Into<String>) -> Self {
        self.timezone = Some(timezone.into());
        self
    }

    /// Sets the name by which workers know that they declare the same schedule. The default is the
    /// job's name, so a job's second schedule needs one.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Puts the jobs in this queue instead of their usual one.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.queue = Some(queue.into());
        self
    }

    fn timetable(&self) -> Result<Timetable, String> {
        Timetable::read(&self.cron, self.timezone.as_deref())
    }

    /// Checks it for the store, and gives its definition.
    pub(crate) fn keep(self, backend: &Backend) -> Result<(Checked, String)> {
        let (name, has_own_queue) = (self.name.clone(), self.queue.is_some());
        let checked = (self.check(backend))
            .map_err(|problem| Error::input(format!("the schedule {name:?}: {problem}")))?;
        let job = checked.job.describe(&backend.settings, backend.clock.now())?;
        let definition = checked.timetable.definition.clone();
        Ok((checked, Kept { definition, job, has_own_queue }.to_text()))
    }

    fn check(self, Backend { settings, clock, .. }: &Backend) -> Result<Checked, String> {
        // The same rules as for a queue's name, for the same reasons.
        check_queue_name(&self.name)?;
        let timetable = self.timetable()?;
        if let Some(difference) = timetable.difference {
            tracing::warn!(
                event = "schedule_ambiguous",
                schedule = self.name,
                difference,
                "another scheduler would fire this schedule on other days"
            );
        }
        if timetable.next(clock.now()).is_none() {
            return Err(format!(
                "{:?} can never fire, since the clocks skip all of its times",
                self.cron
            ));
        }
        let job = self.job.map(|job| self.queue.into_iter().fold(job, Template::in_queue));
        let job =
            job.and_then(|job| job.check(settings, clock.now())).map_err(|e| e.to_string())?;
        Ok(Checked { name: self.name, timetable, job })
    }
}

/// The schedule of a `#[exq::job(cron = "..")]`.
#[derive(Debug)]
pub struct CronRegistration(pub fn() -> Schedule);

inventory::collect!(CronRegistration);

impl CronRegistration {
    fn all() -> impl Iterator<Item = Schedule> {
        inventory::iter::<Self>.into_iter().map(|each| each.0())
    }

    /// What the attribute of the job with this name says.
    #[cfg(feature = "cli")]
    pub(crate) fn of(job: &str) -> Option<Definition> {
        Some(Self::all().find(|schedule| schedule.name == job)?.timetable().ok()?.definition)
    }
}

/// A schedule that can fire.
#[derive(Debug)]
pub(crate) struct Checked {
    pub name: String,
    pub timetable: Timetable,
    pub job: Template,
}

/// What a worker tells the fleet about a schedule.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Published {
    #[serde(flatten)]
    pub definition: Definition,
    pub class: String,
    pub queue: String,
}

impl Published {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }
}

impl Checked {
    pub fn declaration(&self) -> Declaration {
        let published = Published {
            definition: self.timetable.definition.clone(),
            class: self.job.class().to_owned(),
            queue: self.job.queue().to_owned(),
        };
        let json = serde_json::json!(published).to_string();
        Declaration { topic: Topic::Schedule(self.name.clone()), json }
    }
}

/// The schedules of this program's attributes, and those that were added, by name.
pub(crate) fn check_all(added: &[Schedule], backend: &Backend) -> Result<Vec<Checked>> {
    let mut all = BTreeMap::new();
    for schedule in CronRegistration::all().chain(added.iter().cloned()) {
        let name = schedule.name.clone();
        let checked = (schedule.check(backend))
            .map_err(|problem| Error::boot(format!("the schedule {name:?}: {problem}")))?;
        if all.insert(name.clone(), checked).is_some() {
            return Err(Error::boot(format!(
                "two schedules have the name {name:?}; give one its own, with `Schedule::name`"
            )));
        }
    }
    Ok(all.into_values().collect())
}
