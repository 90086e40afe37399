//! Joins the producers' answers, the workers' journals and what Redis holds, job by job.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::ops::Range;

use anyhow::{Context, Result};

use crate::episodes::Promise;
use crate::events::{DISOWNED, REJOINING};
use crate::flows::ANY_FLOW;
use crate::journal::{Ending, Entry, Time};
use crate::outbox;
use crate::producer::{Answer, Offer};
use crate::remains::Remains;
use crate::usage::Usage;
use crate::workload::MAX_RETRIES;

/// A result must be in Redis within this many of its worker's pulses: 200 ms on an idle machine.
pub const ALLOWANCE: usize = 10;

/// One worker process, as it was recorded.
pub struct Boot {
    pub entries: Vec<(Time, Entry)>,
    pub exit: Exit,
}

#[derive(Debug, PartialEq)]
pub enum Exit {
    Stopped,
    Killed,
    Failed(String),
}

pub struct History {
    /// By id.
    pub jobs: Vec<Job>,
    pub workers: Vec<Worker>,
    pub remains: Remains,
    /// When the limited queue was surely paused.
    pub pauses: Vec<Range<Time>>,
    pub flows: Flows,
    pub promises: Vec<Promise>,
    pub outbox: outbox::Record,
}

/// The jobs with steps, and those of the episodes.
#[derive(Default)]
pub struct Flows {
    pub runs: Vec<Run>,
    /// What each piece of work was about, when it began, and whether its run is excused.
    pub works: Vec<(String, Time, bool)>,
    /// By what they are about.
    pub facts: BTreeMap<String, Vec<(Time, String)>>,
    /// How each of those that were accepted has ended.
    pub statuses: Vec<(String, exq::JobStatus)>,
}

pub struct Worker {
    pub exit: Exit,
    /// How often it was declared dead, and came back.
    pub rejoins: usize,
    pub pulses: Vec<Time>,
    pub peak: Usage,
}

pub struct Job {
    pub offer: Offer,
    /// In the order of their starts.
    pub runs: Vec<Run>,
    /// The error class of each of its entries in the dead set.
    pub burials: Vec<String>,
}

pub struct Run {
    pub worker: usize,
    pub attempt: u32,
    /// A fetch's reply has the same allowance as a result.
    pub fetched_after: Time,
    pub start: Time,
    pub end: Option<(Time, Ending)>,
    /// Whether its worker was killed or declared dead before the result had to be in Redis. Only
    /// then may the result not count. No other fault excuses anything.
    pub excused: bool,
}

impl History {
    /// `offers` are in the order of their ids, which count from 0.
    pub fn new(offers: Vec<Offer>, boots: Vec<Boot>, remains: Remains) -> Result<Self> {
        let job = |offer| Job { offer, runs: Vec::new(), burials: Vec::new() };
        let mut jobs: Vec<_> = offers.into_iter().map(job).collect();
        let (mut workers, mut flows) = (Vec::new(), Flows::default());
        for (number, boot) in boots.into_iter().enumerate() {
            let runs = runs_of(number, &boot)?;
            for (time, entry) in &boot.entries {
                match entry {
                    Entry::Work { run, about } => {
                        let (_, run) = runs.get(run).context("a step without a run")?;
                        flows.works.push((about.clone(), *time, run.excused));
                    }
                    Entry::Fact { about, value } => {
                        flows.facts.entry(about.clone()).or_default().push((*time, value.clone()))
                    }
                    _ => {}
                }
            }
            for (id, run) in runs.into_values() {
                match id {
                    ANY_FLOW => flows.runs.push(run),
                    id => jobs
                        .get_mut(id as usize)
                        .context("a job ran that nobody sent")?
                        .runs
                        .push(run),
                }
            }
            let rejoins = boot.entries.iter().filter(|(_, entry)| entry.is_event(&[REJOINING]));
            let pulses = boot.entries.iter().filter(|(_, entry)| *entry == Entry::Pulse);
            let pulses = pulses.map(|&(time, _)| time).collect();
            let peak = boot.entries.iter().fold(Usage::default(), |peak, (_, entry)| match entry {
                Entry::Usage(usage) => peak.peak(*usage),
                _ => peak,
            });
            workers.push(Worker { rejoins: rejoins.count(), pulses, peak, exit: boot.exit });
        }
        for dead in &remains.dead {
            let job = jobs.get_mut(dead.jid.parse::<usize>()?);
            job.context("a job died that nobody sent")?.burials.push(dead.error_class.clone());
        }
        jobs.iter_mut().for_each(|job| job.runs.sort_by_key(|run| run.start));
        Ok(Self {
            jobs,
            workers,
            remains,
            pauses: Vec::new(),
            flows,
            promises: Vec::new(),
            outbox: outbox::Record::default(),
        })
    }

    pub fn runs(&self) -> impl Iterator<Item = &Run> {
        self.jobs.iter().flat_map(|job| &job.runs)
    }

    /// Describes the jobs for which `is_wrong` holds.
    pub fn jobs_where(&self, is_wrong: impl Fn(&Job) -> bool) -> Vec<String> {
        self.jobs.iter().filter(|job| is_wrong(job)).map(Job::to_string).collect()
    }
}

/// By number, each with its job's id.
fn runs_of(worker: usize, boot: &Boot) -> Result<HashMap<u64, (u64, Run)>> {
    // Each run has the pulses at which it started and ended.
    let (mut runs, mut deaths, mut pulse) = (HashMap::new(), Vec::new(), 0);
    let mut pulse_times = Vec::new();
    for &(time, ref entry) in &boot.entries {
        match *entry {
            Entry::Start { run, job, attempt } => {
                let fetched_after =
                    pulse_times.iter().nth_back(ALLOWANCE).copied().unwrap_or_default();
                let started =
                    Run { worker, attempt, fetched_after, start: time, end: None, excused: false };
                runs.insert(run, (job, started, pulse, usize::MAX));
            }
            Entry::End { run, ending } => {
                let (_, run, _, last) = runs.get_mut(&run).context("an end without a start")?;
                (run.end, *last) = (Some((time, ending)), pulse);
            }
            Entry::Pulse => {
                pulse += 1;
                pulse_times.push(time);
            }
            Entry::Usage(_) | Entry::Work { .. } | Entry::Fact { .. } => {}
            Entry::Log { .. } => deaths.extend(entry.is_event(&DISOWNED).then_some(pulse)),
        }
    }
    deaths.extend((boot.exit == Exit::Killed).then_some(pulse));

    let judge = |(job, run, first, last): (_, _, usize, usize)| {
        // A job that was fetched before a worker learns of its death may start just after.
        let exposed = first.saturating_sub(ALLOWANCE)..=last.saturating_add(ALLOWANCE);
        (job, Run { excused: deaths.iter().any(|death| exposed.contains(death)), ..run })
    };
    Ok(runs.into_iter().map(|(number, run)| (number, judge(run))).collect())
}

impl Job {
    pub fn was_stored(&self) -> bool {
        !self.runs.is_empty() || !self.burials.is_empty()
    }

    pub fn is_callback(&self) -> bool {
        matches!(self.offer.answer, Answer::Callback(_))
    }

    pub fn has_ended(&self, ending: Ending) -> bool {
        self.runs.iter().any(|run| run.ending() == Some(ending))
    }

    pub fn was_buried_for_crashes(&self) -> bool {
        self.burials.iter().any(|class| class.ends_with("Crashed"))
    }

    /// The earliest time at which it may run.
    pub fn due(&self) -> Time {
        self.offer.sent + self.offer.spec.delay
    }

    /// The runs of each attempt, without those that snoozed. There should be one.
    pub fn attempts(&self) -> impl Iterator<Item = Vec<&Run>> {
        (1..=MAX_RETRIES + 1).map(|attempt| {
            let counts =
                |run: &&Run| run.attempt == attempt && run.ending() != Some(Ending::Snoozed);
            self.runs.iter().filter(counts).collect()
        })
    }

    pub fn repeats(&self) -> usize {
        self.attempts().map(|runs| runs.len().saturating_sub(1)).sum()
    }
}

impl Run {
    pub fn ending(&self) -> Option<Ending> {
        self.end.map(|(_, ending)| ending)
    }

    /// Whether its result sends the job to the dead set.
    pub fn is_fatal(&self) -> bool {
        self.ending() == Some(Ending::Discarded)
            || (self.ending() == Some(Ending::Failed) && self.attempt > MAX_RETRIES)
    }

    pub fn is_final(&self) -> bool {
        self.is_fatal() || self.ending() == Some(Ending::Done)
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Offer { spec, sent, answer, .. } = &self.offer;
        let since = |time: Time| (time.0 as f64 - sent.0 as f64) / 1e6;
        write!(f, "job {} ({:?}, {answer:?}) sent at {}", spec.id, spec.behaviour, sent.0)?;
        for Run { worker, attempt, start, end, excused, .. } in &self.runs {
            write!(f, "; attempt {attempt} on worker {worker} at {:+.3} s", since(*start))?;
            match end {
                Some((time, ending)) => write!(f, ", {ending:?} at {:+.3} s", since(*time))?,
                None => f.write_str(", never ended")?,
            }
            f.write_str(if *excused { " (the worker died)" } else { "" })?;
        }
        self.burials.iter().try_for_each(|class| write!(f, "; dead of {class}"))
    }
}
