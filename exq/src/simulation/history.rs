//! Checks each step and each run against exq's promises, as it happens.
//!
//! A rollback can undo a job's fetch or its result, after which there may be two copies of it. Such
//! a job is *tainted*. It must still run and end, but no other promise covers it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::flows::{FLOWS, Flows};
use super::latecomers::Latecomers;
use super::ledger::{JobEntry, Ledger};
use super::workload::{LIMITED, MOST_RUNNING, MOST_STARTS, RATE_PERIOD, RATED, TICK_PERIOD};
use crate::clock::Clock;
use crate::store::{Destination, Due, NewJob, Stored};
use crate::wire::{Payload, Route, Timestamp};

pub(super) struct History {
    clock: Clock,
    began: Timestamp,
    is_traced: bool,
    digest: DefaultHasher,
    pub ledger: Ledger,
    pub flows: Flows,
    pub latecomers: Latecomers,
    /// How often each job has started.
    runs: BTreeMap<String, u32>,
    /// The jobs that have run to their end with success.
    succeeded: BTreeSet<String>,
    tainted: BTreeSet<String>,
    /// The first promise that was broken, at which `failed` is cancelled.
    pub violation: Option<String>,
    pub failed: CancellationToken,
}

impl History {
    pub fn new(clock: Clock, is_traced: bool) -> Self {
        let (digest, ledger, flows, latecomers, runs, succeeded, tainted, violation, failed) =
            Default::default();
        let began = clock.now();
        Self {
            clock,
            began,
            is_traced,
            digest,
            ledger,
            flows,
            latecomers,
            runs,
            succeeded,
            tainted,
            violation,
            failed,
        }
    }

    pub fn digest(&self) -> u64 {
        self.digest.finish()
    }

    /// Adds a step to the digest, and to the trace.
    pub fn note(&mut self, step: &str, detail: impl Debug) {
        let time = self.clock.now().since(self.began);
        (time, step).hash(&mut self.digest);
        if self.is_traced {
            println!("{:9.3} {step} {detail:?}", time.as_secs_f64());
        }
    }

    pub fn fail(&mut self, violation: impl Into<String>) {
        let time = self.clock.now().since(self.began);
        self.violation.get_or_insert_with(|| format!("at {time:.3?}, {}", violation.into()));
        self.failed.cancel();
    }

    pub fn is_tainted(&self, jid: &str) -> bool {
        self.tainted.contains(jid)
    }

    /// Fails unless the promise holds, or a rollback has voided it for this job.
    pub fn require(&mut self, jid: &str, holds: bool, broken: &str) {
        if !holds && !self.is_tainted(jid) {
            self.fail(format!("job {jid} {broken}"));
        }
    }

    pub fn roll_back(&mut self, earlier: Ledger) {
        for (jid, job) in &self.ledger.jobs {
            if earlier.jobs.get(jid).is_none_or(|before| before.moves != job.moves) {
                self.tainted.insert(jid.clone());
            }
        }
        (self.ledger, self.flows.has_rolled_back) = (earlier, true);
    }

    /// Notes that a job has moved. Gives `None` if a rollback has undone its enqueue.
    pub fn moved(&mut self, jid: &str) -> Option<&mut JobEntry> {
        let job = self.ledger.jobs.get_mut(jid)?;
        job.moves += 1;
        Some(job)
    }

    pub fn stored(&mut self, job: &NewJob, answer: &Stored) {
        self.note("stored", (answer, &job.queue, &job.lock));
        if job.queue == FLOWS {
            return self.stored_latecomer(job, answer);
        }
        if let Stored::Conflict(holder) = answer {
            let entry = self.ledger.jobs.get(holder);
            let has_started = entry.is_some_and(|it| matches!(it.lock, Some((_, true))))
                && self.runs.contains_key(holder);
            let may_hold = entry.is_some_and(|it| it.end.is_none()) && !has_started;
            return self.require(
                holder,
                may_hold,
                "still holds a lock that it should have released",
            );
        }

        let until = Payload::parse(job.payload.as_bytes()).unwrap().unique_until();
        let lock =
            job.lock.as_ref().map(|it| (it.token.clone(), until.as_deref() == Some("start")));
        if let Some((token, _)) = &lock {
            let holds = |(_, other): &(&String, &JobEntry)| match &other.lock {
                Some((theirs, until_start)) if theirs == token => {
                    other.end.is_none() && !(*until_start && other.fetches > 0)
                }
                _ => false,
            };
            let holders = self.ledger.jobs.iter().filter(holds).map(|(jid, _)| jid.clone());
            for holder in holders.collect::<Vec<_>>() {
                self.require(&holder, false, "lost its lock to an equal job");
            }
        }
        let due =
            if let Due::In(delay) = job.due { self.clock.now().plus(delay) } else { self.began };
        let route = Route::of(job.payload.as_bytes()).unwrap_or_default();
        let (holds, partition) = (route.holds(), route.partition);
        self.ledger.jobs.insert(
            job.jid.clone(),
            JobEntry { due, lock, partition, holds, ..JobEntry::default() },
        );
        if matches!(job.due, Due::Now | Due::In(Duration::ZERO)) {
            self.placed(&job.jid, job.payload.as_bytes());
        }
    }

    pub fn ticked(&mut self, tick: Timestamp) {
        if tick > self.clock.now() || self.ledger.ticks.contains(&tick) {
            self.fail(format!("the tick {tick} was enqueued early, or twice"));
        }
        self.ledger.ticks.push(tick);
    }

    /// The job is in its lane's entry already.
    pub fn fetched(&mut self, jid: &str, route: &Route, queue: &str) {
        let now = self.clock.now();
        self.check_route(jid, route, queue, now);
        if let Some(job) = self.moved(jid) {
            job.fetches += 1;
            let JobEntry { due, end, awaits, .. } = job.clone();
            self.require(jid, due <= now, "was fetched before it was due");
            self.require(jid, end.is_none(), "was fetched after it had ended");
            let is_earned = awaits.is_none_or(|(members, all_succeed)| {
                members
                    .iter()
                    .all(|member| self.is_tainted(member) || self.earns(member, all_succeed))
            });
            self.require(jid, is_earned, "is a callback that its batch has not earned");
        }

        if queue == LIMITED {
            let running = self.ledger.held(LIMITED).filter(|jid| !self.is_tainted(jid)).count();
            self.require(jid, running <= MOST_RUNNING, "was fetched beyond its queue's limit");
        } else if queue == RATED {
            self.ledger.starts.push((now, jid.to_owned()));
            let recent =
                self.ledger.starts.iter().rev().take_while(|(at, _)| now.since(*at) < RATE_PERIOD);
            if recent.count() > MOST_STARTS {
                self.fail(format!("job {jid} was fetched beyond its queue's rate"));
            }
        }
    }

    fn earns(&self, member: &str, must_succeed: bool) -> bool {
        self.ledger.jobs[member].end.is_some_and(|succeeded| succeeded || !must_succeed)
    }

    /// A job's function is called. Answers how often that job has started.
    pub fn start(&mut self, jid: &str) -> u32 {
        self.note("start", jid);
        let runs = *self.runs.entry(jid.to_owned()).and_modify(|runs| *runs += 1).or_insert(1);
        let allowed = self.ledger.jobs.get(jid).map_or(0, |job| 1 + job.repeats_allowed);
        self.require(jid, runs <= allowed, "ran again, with no fault to excuse it");
        runs
    }

    pub fn succeed(&mut self, jid: &str) {
        self.succeeded.insert(jid.to_owned());
    }

    /// A job leaves its slot.
    pub fn recorded(&mut self, jid: &str, destination: &Destination) {
        let now = self.clock.now();
        let is_done = *destination == Destination::Done;
        if is_done && !self.succeeded.contains(jid) {
            self.fail(format!("job {jid} was acknowledged, though no run of it has succeeded"));
        }
        if let Destination::Scheduled(_) = destination
            && let Some(latest) = self.ledger.starts.iter().rposition(|(_, it)| it == jid)
        {
            self.ledger.starts.remove(latest);
        }
        if let (Destination::Scheduled(_), starts) = (destination, &mut self.ledger.tenancy.starts)
            && let Some(latest) = starts.iter().rposition(|(_, it, _)| it == jid)
        {
            starts.remove(latest);
        }
        let Some(job) = self.moved(jid) else { return };
        job.holds &= !is_done;
        let had_ended = job.end.is_some();
        match destination {
            Destination::Done | Destination::Dropped | Destination::Dead => {
                job.end = Some(is_done || job.end == Some(true));
            }
            Destination::Retry(delay) => {
                job.repeats_allowed += 1;
                job.due = now.plus(*delay);
            }
            _ => {}
        }
        self.require(jid, !had_ended, "had a result recorded after it had ended");
    }

    /// No job is left, and the fleet has been well since `quiet_since`.
    pub fn check_the_end(&mut self, quiet_since: Timestamp) {
        let is_owed = |job: &JobEntry| {
            let awaited = job.awaits.as_ref();
            awaited.is_none_or(|(members, all)| members.iter().all(|it| self.earns(it, *all)))
        };
        if let Some((jid, _)) =
            self.ledger.jobs.iter().find(|(_, it)| it.end.is_none() && is_owed(it))
        {
            self.fail(format!("job {jid} is lost"));
        }
        self.check_latecomers();
        let first_due = quiet_since..quiet_since.plus(TICK_PERIOD);
        if !self.ledger.ticks.iter().any(|tick| first_due.contains(tick)) {
            self.fail("a tick was missed while the fleet was well");
        }
    }
}
