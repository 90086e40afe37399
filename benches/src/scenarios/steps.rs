//! The scenarios about steps, children and results.

use exq_bench_subject::Body;

use super::{Case, FLAT, Method, Scenario, growth, sized};
use crate::report::Against::{Baseline, BestPeer, Nothing};
use crate::report::Metric::*;
use crate::report::Target;
use crate::subjects::{BULLMQ, DBOS, EXQ, Setting, Subject};

fn with(body: Body, case: Case) -> Case {
    case.with(|order| order.body = body)
}

fn peer(subject: &'static Subject, setting: Setting) -> Case {
    with(if *subject == DBOS { Body::Steps } else { Body::Family }, Case::drain(subject, setting))
}

pub fn cost() -> Scenario {
    let cases = [sized(400_000, "plain jobs"), with(Body::Steps, sized(50_000, "ten steps"))];
    Scenario {
        targets: vec![Target::at_most(RedisCpu, 10.0 * 3.0, Baseline)],
        ..growth("steps", "Jobs of ten steps, beside plain jobs", cases)
    }
}

pub fn synced() -> Scenario {
    let exq = Case { syncs: true, ..with(Body::Steps, sized(30_000, "appendfsync always")) };
    Scenario {
        name: "steps-synced",
        title: "Jobs of ten steps, each synced to disk",
        cases: vec![exq, peer(&DBOS, DBOS.near)],
        columns: &[Rate, WorkerCpu, Jobs],
        targets: vec![Target::at_least(Rate, 10.0, BestPeer)],
        ..Scenario::default()
    }
}

pub fn children() -> Scenario {
    Scenario {
        name: "children",
        title: "Parents with three children",
        cases: vec![
            with(Body::Family, sized(30_000, "concurrency 1000")),
            peer(&BULLMQ, BULLMQ.near),
        ],
        columns: &[Rate, RedisCpu, WorkerCpu, LongestScript, Jobs],
        targets: vec![Target::at_least(Rate, 4.0, BestPeer)],
        ..Scenario::default()
    }
}

pub fn results() -> Scenario {
    Scenario {
        name: "results",
        title: "From a job's end until its waiter has the result",
        cases: vec![with(
            Body::Answer,
            Case { jobs: 400 + 20, ..Case::defaults(&EXQ, Method::Latency) },
        )],
        columns: &[Median, Tail],
        targets: vec![Target::at_most(Median, 2.0, Nothing)],
        ..Scenario::default()
    }
}

pub fn sleepers() -> Scenario {
    let case = |(jobs, label, once)| Case { once, ..with(Body::Rest, sized(jobs, label)) };
    let cases = [(100_000, "100,000 jobs", false), (1_000_000, "1,000,000 jobs", true)].map(case);
    growth("growth-resting", "More jobs resting", cases)
        .aiming(Target::at_most(Memory, FLAT, Baseline))
}

pub fn sweep() -> Scenario {
    let grid = |subject: &'static Subject| {
        [10, 100, 1_000].map(|concurrency| peer(subject, Setting { concurrency, ..subject.near }))
    };
    let two = peer(&BULLMQ, Setting { processes: 2, ..BULLMQ.near });
    Scenario {
        name: "sweep-steps",
        title: "The settings of DBOS and of BullMQ's flows",
        cases: grid(&DBOS).into_iter().chain(grid(&BULLMQ)).chain([two]).collect(),
        columns: &[Rate, WorkerCpu],
        on_request: true,
        ..Scenario::default()
    }
}
