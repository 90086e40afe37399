//! Each rule can fail, and passes what exq is allowed to do. Times are in milliseconds.

use std::ops::Range;
use std::time::Duration;

use super::history::ALLOWANCE;
use super::tenants::TURN;
use super::workers::{MOST_CONNECTIONS, MOST_HELD, MOST_MEMORY, slots};
use super::{Boot, Exit, History};
use crate::batches::Callback;
use crate::episodes::Promise;
use crate::events::REJOINING;
use crate::flows::ANY_FLOW;
use crate::journal::Ending::{self, Discarded, Done, Failed, Snoozed};
use crate::journal::{Entry, Time};
use crate::producer::Answer::{self, Accepted, Conflict, Refused, Unconfirmed};
use crate::producer::Offer;
use crate::remains::{Dead, Key, Remains, Tick};
use crate::usage::Usage;
use crate::workload::{FLOODED, FLOODER, LIMITED, Lock, MOST_RUNNING, MOST_STARTS, Spec, TENANTS};

const NOTHING: [&str; 0] = [];

fn at(millis: u64) -> Time {
    Time(millis * 1000)
}

/// A made-up record. Runs go to the latest worker.
#[derive(Default)]
struct Record {
    offers: Vec<Offer>,
    boots: Vec<Boot>,
    remains: Remains,
    pauses: Vec<Range<Time>>,
}

fn one(answer: Answer) -> Record {
    Record::default().offer(0, answer, Spec::default()).worker(Exit::Stopped)
}

impl Record {
    fn offer(mut self, sent: u64, answer: Answer, spec: Spec) -> Self {
        let spec = Spec { id: self.offers.len() as u64, ..spec };
        self.offers.push(Offer { spec, sent: at(sent), answered: at(sent + 1), answer });
        self
    }

    fn worker(mut self, exit: Exit) -> Self {
        self.boots.push(Boot { entries: Vec::new(), exit });
        self
    }

    fn entry(mut self, time: u64, entry: Entry) -> Self {
        self.boots.last_mut().unwrap().entries.push((at(time), entry));
        self
    }

    fn start(self, job: u64, attempt: u32, time: u64) -> Self {
        self.entry(time, Entry::Start { run: time, job, attempt })
    }

    fn run(mut self, job: u64, attempt: u32, time: u64, ending: Ending) -> Self {
        self.remains.processed += 1;
        self.start(job, attempt, time).entry(time + 10, Entry::End { run: time, ending })
    }

    fn pulses(self, count: usize) -> Self {
        (0..count).fold(self, |record, _| record.entry(0, Entry::Pulse))
    }

    fn log(self, event: &str) -> Self {
        self.entry(0, Entry::Log { event: event.into(), details: String::new() })
    }

    fn dead(mut self, class: &str) -> Self {
        self.remains.dead.push(Dead { jid: "0".into(), error_class: class.into() });
        self
    }

    /// Another worker runs the first job to success.
    fn rerun(self) -> Self {
        self.worker(Exit::Stopped).run(0, 1, 5000, Done)
    }

    fn broken(self) -> Vec<&'static str> {
        let history = History::new(self.offers, self.boots, self.remains).unwrap();
        let history = History { pauses: self.pauses, ..history };
        super::all(&history).iter().map(|violation| violation.rule).collect()
    }
}

/// Ticks that were due at these seconds, and were enqueued so much later.
fn ticked(seconds: &[f64], late: f64) -> Record {
    let mut record = Record::default();
    record.remains.ticks =
        seconds.iter().map(|&due| Tick { due, created_at: due + late }).collect();
    record
}

#[test]
fn a_tick_is_enqueued_once_in_order_and_not_before_its_time() {
    assert_eq!(ticked(&[1.0, 2.0, 9.0], 0.1).broken(), NOTHING);
    assert_eq!(ticked(&[1.0, 2.0, 2.0], 0.1).broken(), ["tick repeated"]);
    assert_eq!(ticked(&[1.0, 2.0, 1.0], 0.1).broken(), ["tick repeated"]);
    assert_eq!(ticked(&[1.0], -0.1).broken(), ["tick mistimed"]);
    assert_eq!(ticked(&[1.5], 0.1).broken(), ["tick mistimed"]);
}

#[test]
fn a_tick_may_be_missed_only_while_workers_are_unwell() {
    // A worker with a pulse every so many milliseconds, for six seconds.
    let worker = |record: Record, gap| {
        let pulses = (0..=6000).step_by(gap);
        pulses.fold(record.worker(Exit::Stopped), |record, time| record.entry(time, Entry::Pulse))
    };
    let broken =
        |ticks, gaps: [usize; 2]| gaps.into_iter().fold(ticked(ticks, 0.1), worker).broken();
    assert_eq!(broken(&[2.0, 3.0, 4.0], [100, 100]), NOTHING);
    assert_eq!(broken(&[2.0, 4.0], [100, 100]), ["tick missing"]);
    assert_eq!(broken(&[2.0, 4.0], [100, 1000]), NOTHING);
}

#[test]
fn an_accepted_job_must_succeed_or_be_dead() {
    assert_eq!(one(Accepted).run(0, 1, 5, Done).broken(), NOTHING);
    assert_eq!(one(Accepted).run(0, 1, 5, Discarded).dead("Discarded").broken(), NOTHING);
    assert_eq!(one(Accepted).broken(), ["lost"]);
    assert_eq!(one(Accepted).run(0, 1, 5, Failed).broken(), ["lost"]);
    assert_eq!(one(Accepted).run(0, 1, 5, Discarded).broken(), ["lost"]);
    assert_eq!(one(Accepted).worker(Exit::Killed).start(0, 1, 5).broken(), ["lost"]);
}

#[test]
fn only_an_unconfirmed_error_leaves_a_doubt() {
    assert_eq!(one(Unconfirmed).broken(), NOTHING);
    assert_eq!(one(Unconfirmed).run(0, 1, 5, Done).broken(), NOTHING);
    assert_eq!(one(Unconfirmed).run(0, 1, 5, Failed).broken(), ["lost"]);
    assert_eq!(one(Refused).broken(), NOTHING);
    assert_eq!(one(Refused).run(0, 1, 5, Done).broken(), ["ran though refused"]);
}

#[test]
fn a_burial_needs_a_reason_and_happens_once() {
    let killed = |times| (0..times).fold(one(Accepted), |record, _| record.worker(Exit::Killed));
    assert_eq!(killed(3).dead("Crashed").broken(), NOTHING);
    assert_eq!(killed(2).dead("Crashed").broken(), ["wrongly dead"]);
    assert_eq!(one(Accepted).run(0, 1, 5, Failed).dead("E").broken(), ["wrongly dead"]);
    assert_eq!(
        one(Accepted).run(0, 1, 5, Discarded).dead("E").dead("E").broken(),
        ["wrongly dead"]
    );
}

#[test]
fn a_death_excuses_a_repeat_only_within_the_allowance() {
    let ran = |exit, pulses| one(Accepted).worker(exit).run(0, 1, 5, Done).pulses(pulses);
    let repeated = ["repeated without a fault"];
    assert_eq!(ran(Exit::Killed, ALLOWANCE).rerun().broken(), NOTHING);
    assert_eq!(ran(Exit::Killed, ALLOWANCE + 1).rerun().broken(), repeated);
    assert_eq!(ran(Exit::Stopped, 0).log(REJOINING).rerun().broken(), NOTHING);
    assert_eq!(ran(Exit::Stopped, ALLOWANCE + 1).log(REJOINING).rerun().broken(), repeated);
    assert_eq!(ran(Exit::Stopped, 0).log("redis_waiting").rerun().broken(), repeated);

    let rejoined = one(Accepted).log(REJOINING).pulses(ALLOWANCE + 1);
    assert_eq!(rejoined.run(0, 1, 5, Done).rerun().broken(), repeated);
}

#[test]
fn a_snooze_or_a_failure_leads_to_one_later_run() {
    let after = |ending, time| one(Accepted).run(0, 1, 5, ending).run(0, 1, time, Done).broken();
    assert_eq!(after(Snoozed, 215), NOTHING);
    assert_eq!(after(Snoozed, 100), ["repeated without a fault"]);
    assert_eq!(after(Failed, 215), ["repeated without a fault"]);
}

#[test]
fn only_a_failure_counts_as_an_attempt() {
    let after = |ending| one(Accepted).run(0, 1, 5, ending).run(0, 2, 500, Done).broken();
    assert_eq!(after(Failed), NOTHING);
    assert_eq!(after(Snoozed), ["wrong attempt"]);
}

#[test]
fn nothing_runs_before_its_time() {
    let spec = Spec { delay: Duration::from_millis(100), ..Spec::default() };
    let delayed = || Record::default().offer(0, Accepted, spec).worker(Exit::Stopped);
    assert_eq!(delayed().run(0, 1, 100, Done).broken(), NOTHING);
    assert_eq!(delayed().run(0, 1, 98, Done).broken(), ["early"]);
    assert_eq!(one(Accepted).run(0, 1, 5, Failed).run(0, 2, 50, Done).broken(), ["early"]);
}

/// A unique job that runs from 100 to 110, and a rival.
fn rivals(until_start: bool, sent: u64, answer: Answer) -> Record {
    let spec = Spec { lock: Some(Lock { token: 1, until_start }), ..Spec::default() };
    let record = Record::default().offer(0, Accepted, spec).offer(sent, answer, spec);
    record.worker(Exit::Stopped).run(0, 1, 100, Done)
}

#[test]
fn a_lock_has_one_holder_at_a_time() {
    assert_eq!(rivals(false, 120, Accepted).run(1, 1, 200, Done).broken(), NOTHING);
    assert_eq!(rivals(true, 105, Accepted).run(1, 1, 200, Done).broken(), NOTHING);
    assert_eq!(rivals(false, 105, Accepted).run(1, 1, 200, Done).broken(), ["lock shared"]);
}

#[test]
fn a_conflict_names_a_holder() {
    assert_eq!(rivals(false, 105, Conflict(0)).broken(), NOTHING);
    assert_eq!(rivals(true, 50, Conflict(0)).broken(), NOTHING);
    assert_eq!(rivals(true, 105, Conflict(0)).broken(), ["false conflict"]);
    assert_eq!(rivals(false, 50, Conflict(1)).broken(), ["false conflict"]);
}

/// Members 0 and 1, then 2 for success and 3 for completion.
fn batch(second: Answer) -> Record {
    let callback = |needs_success| Answer::Callback(Callback { needs_success, members: (0, 2) });
    let offer = |record: Record, answer| record.offer(0, answer, Spec::default());
    let answers = [Accepted, second, callback(true), callback(false)];
    answers.into_iter().fold(Record::default(), offer).worker(Exit::Stopped)
}

#[test]
fn a_batch_fires_what_its_members_earn_once() {
    let succeeded = || batch(Accepted).run(0, 1, 5, Done).run(1, 1, 20, Done).run(3, 1, 40, Done);
    assert_eq!(succeeded().run(2, 1, 50, Done).broken(), NOTHING);
    assert_eq!(succeeded().broken(), ["callback missed"]);
    assert_eq!(
        succeeded().run(2, 1, 50, Done).run(2, 1, 70, Done).broken(),
        ["repeated without a fault"]
    );

    let failed = || batch(Accepted).run(0, 1, 5, Discarded).dead("E").run(1, 1, 20, Done);
    assert_eq!(failed().run(3, 1, 40, Done).broken(), NOTHING);
    assert_eq!(failed().broken(), ["callback missed"]);
    assert_eq!(failed().run(3, 1, 40, Done).run(2, 1, 50, Done).broken(), ["callback unearned"]);
}

#[test]
fn a_partial_batch_fires_nothing() {
    let partial = || batch(Unconfirmed).run(0, 1, 5, Done);
    assert_eq!(partial().broken(), NOTHING);
    assert_eq!(partial().run(3, 1, 40, Done).broken(), ["callback unearned"]);
    assert_eq!(partial().run(1, 1, 20, Done).broken(), ["callback missed"; 2]);
}

#[test]
fn a_callback_waits_for_every_member() {
    let started = || batch(Accepted).run(0, 1, 5, Done).run(2, 1, 900, Done).run(3, 1, 100, Done);
    assert_eq!(started().run(1, 1, 95, Done).broken(), ["callback early"]);
    assert_eq!(started().run(1, 1, 20, Failed).run(1, 2, 200, Done).broken(), ["callback early"]);

    let disowned = started().run(1, 1, 20, Done).worker(Exit::Killed).run(1, 1, 200, Done);
    assert_eq!(disowned.broken(), NOTHING);
}

#[test]
fn one_death_repeats_at_most_its_slots() {
    let repeat = |jobs| {
        let offer = |record: Record, _| record.offer(0, Accepted, Spec::default());
        let run_all = |record| (0..jobs).fold(record, |r: Record, job| r.run(job, 1, job, Done));
        let killed = run_all((0..jobs).fold(Record::default(), offer).worker(Exit::Killed));
        run_all(killed.worker(Exit::Stopped)).broken()
    };
    assert_eq!(repeat(slots() as u64), NOTHING);
    assert_eq!(repeat(slots() as u64 + 1), ["more repeats than slots"]);
}

#[test]
fn a_worker_finishes_its_runs_and_exits_cleanly() {
    assert!(one(Accepted).start(0, 1, 5).rerun().broken().contains(&"run abandoned"));
    assert_eq!(one(Refused).worker(Exit::Failed("status 1".into())).broken(), ["worker failed"]);
}

#[test]
fn a_workers_memory_and_connections_are_bounded() {
    let used = |memory, connections| {
        one(Refused).entry(0, Entry::Usage(Usage { memory, connections })).broken()
    };
    assert_eq!(used(MOST_MEMORY, MOST_CONNECTIONS), NOTHING);
    assert_eq!(used(MOST_MEMORY + 1, 1), ["too much memory"]);
    assert_eq!(used(1, MOST_CONNECTIONS + 1), ["too many connections"]);
}

#[test]
fn jobs_that_pass_the_budget_together_run_in_turn() {
    let large = Spec { padding: MOST_HELD / 2 + 1, ..Spec::default() };
    let second_starts_at = |time| {
        let offers = Record::default().offer(0, Accepted, large).offer(0, Accepted, large);
        offers.worker(Exit::Stopped).run(0, 1, 5, Done).run(1, 1, time, Done).broken()
    };
    assert_eq!(second_starts_at(20), NOTHING);
    assert_eq!(second_starts_at(10), ["over budget"]);
}

#[test]
fn each_result_is_counted_once() {
    for processed in [0, 2] {
        let mut record = one(Accepted).run(0, 1, 5, Done);
        record.remains.processed = processed;
        assert_eq!(record.broken(), ["runs miscounted"]);
    }
}

#[test]
fn only_counters_and_tombstones_stay() {
    let leave = |name: &str, expires, fields| {
        let mut record = Record::default();
        record.remains.keys.push(Key { name: name.into(), expires, fields });
        record.broken()
    };
    assert_eq!(leave("queues", false, 0), NOTHING);
    assert_eq!(leave("xq:lane:a:1", true, 2), NOTHING);
    for (name, expires, fields) in [
        ("unique:1", true, 0),
        ("xq:lane:a:1", false, 2),
        ("xq:lane:a:1", true, 3),
        ("xq:owner:a", false, 3),
        ("xq:receipt:a", false, 0),
        ("xq:batch:a", false, 3),
        ("xq:batch:a:pending", true, 0),
        ("queue:default", false, 0),
    ] {
        assert_eq!(leave(name, expires, fields), ["key left behind"], "{name}");
    }
}

/// Jobs of the limited queue that start at these times, on one worker that is in touch with Redis
/// until `lag` before each.
fn limited(starts: impl IntoIterator<Item = u64>, lag: u64) -> Record {
    (0..).zip(starts).fold(Record::default().worker(Exit::Stopped), |record, (job, start)| {
        let record = record.offer(0, Accepted, Spec { queue: LIMITED, ..Spec::default() });
        let record =
            (0..=ALLOWANCE).fold(record, |record, _| record.entry(start - lag, Entry::Pulse));
        record.run(job, 1, start, Done)
    })
}

#[test]
fn only_a_worker_that_was_declared_dead_may_exceed_the_cap() {
    let together = |jobs: usize| limited((1..).take(jobs), 0);
    assert_eq!(together(MOST_RUNNING).broken(), NOTHING);
    assert_eq!(together(MOST_RUNNING + 1).broken(), ["too many at once"]);
    assert_eq!(together(MOST_RUNNING + 1).log(REJOINING).broken(), NOTHING);
}

#[test]
fn starts_may_exceed_the_rate_only_if_their_fetches_need_not_have() {
    let burst = |jobs, lag| limited((5000..).step_by(20).take(jobs), lag);
    assert_eq!(burst(MOST_STARTS, 0).broken(), NOTHING);
    assert_eq!(burst(MOST_STARTS + 1, 0).broken(), ["too many starts"]);
    assert_eq!(burst(MOST_STARTS + 1, 500).broken(), NOTHING);
}

#[test]
fn only_a_job_that_was_fetched_before_a_pause_may_start_in_it() {
    let paused = |start, lag| {
        let mut record = limited([start], lag);
        record.pauses.push(at(1000)..at(2000));
        record.broken()
    };
    assert_eq!(paused(1100, 50), ["fetched while paused"]);
    assert_eq!(paused(1100, 200), NOTHING);
    assert_eq!(paused(2100, 200), NOTHING);
}

#[test]
fn a_sequence_runs_in_order_and_one_job_at_a_time() {
    let two = |sent, partition| {
        let spec = Spec { sequence: Some(1), ..Spec::default() };
        let record = Record::default().offer(0, Accepted, spec);
        record.offer(sent, Accepted, Spec { partition, ..spec }).worker(Exit::Stopped)
    };
    assert_eq!(two(5, None).run(0, 1, 10, Done).run(1, 1, 30, Done).broken(), NOTHING);
    assert_eq!(two(5, Some(1)).run(1, 1, 10, Done).run(0, 1, 15, Done).broken(), NOTHING);
    for sent in [0, 5] {
        assert_eq!(
            two(sent, None).run(1, 1, 10, Done).run(0, 1, 30, Done).broken(),
            ["out of order"]
        );
    }
    let retried = two(5, None).run(0, 1, 10, Failed).run(1, 1, 30, Done).run(0, 2, 500, Done);
    assert_eq!(retried.broken(), ["out of order"]);
    // The calls overlapped, so either job may be first.
    assert_eq!(
        two(1, None).run(1, 1, 10, Done).run(0, 1, 15, Done).broken(),
        ["sequence overlapped"]
    );
}

#[test]
fn each_partition_has_a_limit_of_its_own() {
    let crowd = |partitions| {
        let jobs = 0..=MOST_RUNNING as u64;
        let spec =
            |id| Spec { queue: TENANTS, partition: Some(id % partitions), ..Spec::default() };
        let record = jobs.clone().fold(Record::default(), |it, id| it.offer(0, Accepted, spec(id)));
        jobs.fold(record.worker(Exit::Stopped), |it, id| it.run(id, 1, 5 + id, Done)).broken()
    };
    assert_eq!((crowd(2), crowd(1)), (vec![], vec!["too many at once"]));
}

#[test]
fn a_lone_job_waits_for_one_turn_of_a_flood() {
    let behind = |ahead: u64| {
        let spec = |id| Spec {
            queue: FLOODED,
            partition: Some(if id < ahead { FLOODER } else { id }),
            ..Spec::default()
        };
        let record = (0..=ahead).fold(Record::default(), |it, id| it.offer(0, Accepted, spec(id)));
        let run = |record: Record, id| {
            let time = 100 + id * 20;
            (0..=ALLOWANCE)
                .fold(record, |it, _| it.entry(time, Entry::Pulse))
                .run(id, 1, time, Done)
        };
        (0..=ahead).fold(record.worker(Exit::Stopped), run).broken()
    };
    assert_eq!((behind(TURN as u64), behind(TURN as u64 + 1)), (vec![], vec!["unfair"]));
}

/// A worker whose run of a flow does a step's work at `work`, and then has this value for it.
fn stepped(record: Record, work: u64, value: &str) -> Record {
    record
        .worker(Exit::Stopped)
        .run(ANY_FLOW, 1, work, Done)
        .entry(work + 1, Entry::Work { run: work, about: "step".into() })
        .entry(work + 5, Entry::Fact { about: "step".into(), value: value.into() })
}

#[test]
fn a_saved_step_does_not_run_again_and_has_one_value() {
    let once = || stepped(Record::default(), 100, "1");
    assert_eq!(once().broken(), NOTHING);
    assert_eq!(stepped(once(), 102, "1").broken(), NOTHING);
    assert_eq!(stepped(once(), 102, "2").broken(), ["replay differs"]);
    assert_eq!(stepped(once(), 200, "1").broken(), ["saved step repeated"]);
}

#[test]
fn no_flow_is_left_resting() {
    let broken = |state| {
        let mut history = History::new(Vec::new(), Vec::new(), Remains::default()).unwrap();
        let mut status = exq::JobStatus::default();
        status.state = state;
        history.flows.statuses.push(("flow".into(), status));
        Vec::from_iter(super::all(&history).iter().map(|violation| violation.rule))
    };
    assert_eq!(broken(exq::JobState::Succeeded), NOTHING);
    assert_eq!(broken(exq::JobState::Resting), ["flow unfinished"]);
}

#[test]
fn promised_work_is_done_and_withdrawn_work_is_not() {
    let broken = |promise: fn(String) -> Promise, excused: &[bool]| {
        let mut history = History::new(Vec::new(), Vec::new(), Remains::default()).unwrap();
        history.promises.push(promise("work".into()));
        history.flows.works.extend(excused.iter().map(|&it| ("work".into(), at(1), it)));
        Vec::from_iter(super::all(&history).iter().map(|violation| violation.rule))
    };
    assert_eq!(broken(Promise::Done, &[false]), NOTHING);
    assert_eq!(broken(Promise::Done, &[]), ["promise broken"]);
    assert_eq!(broken(Promise::Undone, &[true]), NOTHING);
    assert_eq!(broken(Promise::Undone, &[true, false]), ["promise broken"]);
}

#[test]
fn each_committed_job_is_enqueued_once_and_in_its_writers_order() {
    let broken = |enqueued: &[_]| {
        let mut history = History::new(Vec::new(), Vec::new(), Remains::default()).unwrap();
        history.outbox.committed = vec![(0, 1), (0, 2), (1, 1)];
        history.outbox.enqueued = enqueued.to_vec();
        Vec::from_iter(super::all(&history).iter().map(|violation| violation.rule))
    };
    assert_eq!(broken(&[(0, 1), (1, 1), (0, 2)]), NOTHING);
    assert_eq!(broken(&[(0, 2), (1, 1), (0, 1)]), ["relayed out of order"]);
    for last in [&[][..], &[(1, 1), (1, 1)], &[(1, 1), (1, 2)]] {
        assert_eq!(
            broken(&[&[(0, 1), (0, 2)], last].concat()),
            ["committed but not enqueued once"]
        );
    }
}
