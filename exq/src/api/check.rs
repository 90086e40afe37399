//! The deploy check: whether the stored jobs fit this program's types.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::catch_unwind;

use super::{Api, JobSet, Location, Queue, StoredJob};
use crate::Result;
use crate::client::Backend;
use crate::config::Settings;
use crate::cron::Kept;
use crate::job::ArgsError;
use crate::run::{Registry, panic_message};
use crate::store::{PAGE_JOBS, StoredSchedule};
use crate::wire::{Payload, Unreadable};

/// The most groups in a report, so that its size doesn't depend on what is stored.
const MOST_GROUPS: usize = 1000;
/// The most bytes of any one text in a report.
const MOST_BYTES: usize = 1024;

/// What [`Api::check`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Check {
    /// The queues whose jobs were checked.
    pub queues: Vec<String>,
    /// How many jobs were checked.
    pub checked: u64,
    /// How many of them don't fit.
    pub unfit: u64,
    /// The jobs that don't fit, grouped by class and cause, the largest group first. At most 1,000
    /// groups.
    pub misfits: Vec<Misfit>,
    /// The queues, this program's or not, that hold jobs and that no process fetches from.
    pub unattended: Vec<Queue>,
}

/// Jobs of one class that this program would fail, for one reason, without running them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Misfit {
    /// Their class, unless they are unreadable.
    pub class: Option<String>,
    /// How many there are.
    pub count: u64,
    /// The id of one of them.
    pub jid: Option<String>,
    /// Where that job is.
    pub location: Location,
    /// What is wrong with that job.
    pub cause: String,
}

impl Api {
    /// Decodes the jobs that are waiting, scheduled, retrying, running or awaiting recovery for this program's queues,
    /// the callbacks of running batches and the stored schedules, into this program's types. It runs and changes nothing,
    /// and its memory doesn't grow with the waiting jobs.
    ///
    /// The queues are the `queues` setting, or else those that the jobs name. Without the setting,
    /// one of this program's jobs in any other queue doesn't fit either: it would be left behind.
    /// An unreadable entry of the scheduled or retry set has no queue, and always counts.
    ///
    /// ```standalone_crate
    /// #[exq::job]
    /// async fn resize(photo: u64) {}
    ///
    /// # #[tokio::main] async fn main() -> exq::Result<()> {
    /// # let client = exq::Client::connect(exq::Config::default().url("memory://")).await?;
    /// client.enqueue_raw("Resize", ["seven"]).await?;
    /// let check = client.api().check().await?;
    /// assert_eq!(check.unfit, 1);
    /// assert!(check.misfits[0].cause.contains("`photo` of type `u64`"));
    /// # Ok(()) }
    /// ```
    pub async fn check(&self) -> Result<Check> {
        let mut findings = Findings::new(self)?;
        // The places are read in the order in which jobs move through them, so that no waiting job
        // is missed.
        self.check_schedules(&mut findings).await?;
        self.check_callbacks(&mut findings).await?;
        for process in self.processes().await? {
            self.running(&process).await?.iter().for_each(|run| findings.examine_stored(&run.job));
        }
        let mut awaiting = self.awaiting_recovery().await?;
        while let Some(jobs) = awaiting.next().await? {
            jobs.iter().for_each(|job| findings.examine_stored(job));
        }
        for set in self.sets_to_check().await? {
            let (mut scan, location) = (set.scan(), Location::from(&set.place));
            while let Some(entries) = scan.next_entries().await? {
                entries.iter().for_each(|entry| findings.examine(&entry.payload, &location));
            }
        }
        let Findings { queues, checked, unfit, groups, .. } = findings;
        let mut misfits: Vec<_> = groups.into_values().collect();
        misfits.sort_by_key(|misfit| std::cmp::Reverse(misfit.count));
        let mut unattended = self.queues().await?;
        unattended.retain(|queue| queue.size > 0 && queue.workers == 0);
        Ok(Check { queues: queues.into_iter().collect(), checked, unfit, misfits, unattended })
    }

    async fn check_schedules(&self, findings: &mut Findings) -> Result<()> {
        let (mut pages, Backend { settings, clock, .. }) =
            (self.schedule_pages(""), self.client.backend()?);
        while let Some(page) = pages.next(PAGE_JOBS).await? {
            for StoredSchedule { name, definition, .. } in page {
                let job = Kept::parse(&definition).ok().and_then(|kept| {
                    let (spec, now) = (Registry::spec_of(&kept.job.class), clock.now());
                    kept.template(spec).ok()?.request(now).into_job(settings, now).ok()
                });
                let entry = job.map_or(definition, |job| job.payload);
                findings.examine(entry.as_bytes(), &Location::Schedule { name });
            }
        }
        Ok(())
    }

    async fn check_callbacks(&self, findings: &mut Findings) -> Result<()> {
        for offset in (0..).step_by(PAGE_JOBS) {
            let mut batches = self.batches(offset, PAGE_JOBS).await?;
            // Batches with pending members are listed first.
            batches.retain(|batch| batch.pending > 0);
            for batch in &batches {
                self.callbacks(batch).await?.iter().for_each(|job| findings.examine_stored(job));
            }
            if batches.len() < PAGE_JOBS {
                break;
            }
        }
        Ok(())
    }

    pub(crate) async fn sets_to_check(&self) -> Result<Vec<JobSet>> {
        let mut queues = self.own_queues()?;
        if self.serves_all_own_jobs()? {
            queues.extend(self.queues().await?.into_iter().map(|queue| queue.name));
        }
        let queues = queues.into_iter().map(|queue| self.queue(queue));
        Ok([self.scheduled(), self.retries(), self.resting()].into_iter().chain(queues).collect())
    }

    /// With the `queues` setting, the other queues are taken to be other workers'.
    fn serves_all_own_jobs(&self) -> Result<bool> {
        Ok(self.client.backend()?.settings.queues.is_none())
    }

    /// The queues that this program serves when its mode lets it.
    fn own_queues(&self) -> Result<BTreeSet<String>> {
        let Settings { queues, pools, .. } = &self.client.backend()?.settings;
        let pooled = pools.iter().flatten().flat_map(|pool| &pool.queues).map(|(name, _)| &**name);
        Ok(match queues {
            Some(queues) => queues.iter().map(|queue| queue.name.clone()).collect(),
            None => {
                let named = Registry::global()?.jobs().iter().map(|job| job.spec.queue);
                named.chain(pooled).map(str::to_owned).collect()
            }
        })
    }
}

enum Cause {
    Unreadable(Unreadable),
    UnknownClass,
    Unserved(String),
    Arguments(ArgsError),
    Panic(String),
}

impl Cause {
    /// The part that doesn't vary with the job's data.
    fn summary(&self) -> String {
        match self {
            Self::Unreadable(_) => "unreadable".into(),
            Self::UnknownClass => "unknown class".into(),
            Self::Unserved(queue) => format!("this program doesn't serve the queue {queue:?}"),
            Self::Arguments(error) => error.summary(),
            Self::Panic(_) => "decoding the arguments panicked".into(),
        }
    }

    fn in_full(&self) -> String {
        let summary = self.summary();
        match self {
            Self::Unreadable(why) => format!("{summary}: {why}"),
            Self::UnknownClass => {
                format!("{summary}: if the job was renamed, add this to its `aliases`")
            }
            Self::Unserved(_) => format!("{summary}: set `queues` to all that it is to serve"),
            Self::Arguments(error) => error.to_string(),
            Self::Panic(message) => format!("{summary}: {message}"),
        }
    }
}

struct Findings {
    registry: &'static Registry,
    queues: BTreeSet<String>,
    serves_all_own_jobs: bool,
    checked: u64,
    unfit: u64,
    /// By class and summary.
    groups: BTreeMap<(Option<String>, String), Misfit>,
}

impl Findings {
    fn new(api: &Api) -> Result<Self> {
        Ok(Self {
            registry: Registry::global()?,
            queues: api.own_queues()?,
            serves_all_own_jobs: api.serves_all_own_jobs()?,
            checked: 0,
            unfit: 0,
            groups: BTreeMap::new(),
        })
    }

    fn examine_stored(&mut self, job: &StoredJob) {
        self.examine(job.raw(), job.location());
    }

    fn examine(&mut self, entry: &[u8], location: &Location) {
        let job = Payload::parse(entry);
        let queue =
            location.queue().map(Into::into).or_else(|| job.as_ref().ok().map(Payload::queue));
        match (job, queue.filter(|queue| !self.queues.contains(&**queue))) {
            (Ok(job), None) => {
                if let Err(cause) = self.decode(&job) {
                    self.add(Some(&job), cause, location);
                }
            }
            (Err(why), None) => self.add(None, Cause::Unreadable(why), location),
            (Ok(job), Some(unserved)) if self.is_left_behind(&job) => {
                self.add(Some(&job), Cause::Unserved(bounded(&unserved)), location);
            }
            (_, Some(_)) => return,
        }
        self.checked += 1;
    }

    fn is_left_behind(&self, job: &Payload<'_>) -> bool {
        self.serves_all_own_jobs && self.registry.find(&job.call().class).is_some()
    }

    fn decode(&self, job: &Payload<'_>) -> Result<(), Cause> {
        let call = job.call();
        let registration = self.registry.find(&call.class).ok_or(Cause::UnknownClass)?;
        // `Deserialize` is the application's code.
        match catch_unwind(|| registration.fits(&call.args)) {
            Ok(decoded) => decoded.map_err(Cause::Arguments),
            Err(panic) => Err(Cause::Panic(panic_message(&*panic).to_owned())),
        }
    }

    fn add(&mut self, job: Option<&Payload<'_>>, cause: Cause, location: &Location) {
        self.unfit += 1;
        let key = (job.map(|job| bounded(&job.call().class)), cause.summary());
        if let Some(group) = self.groups.get_mut(&key) {
            group.count += 1;
        } else if self.groups.len() < MOST_GROUPS {
            let misfit = Misfit {
                class: key.0.clone(),
                count: 1,
                jid: job.and_then(Payload::jid).map(|jid| bounded(&jid)),
                location: location.clone(),
                cause: bounded(&cause.in_full()),
            };
            self.groups.insert(key, misfit);
        }
    }
}

fn bounded(text: &str) -> String {
    text[..text.floor_char_boundary(MOST_BYTES)].to_owned()
}
