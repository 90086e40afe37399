//! The scenarios that run in the benchmark's own process.

use super::{Case, FLAT, Method, Scenario, growth};
use crate::report::Against::{Baseline, Nothing};
use crate::report::Metric::*;
use crate::report::{Figures, Target};
use crate::subjects::EXQ;
use crate::{intake, sizing};

fn case(measure: fn(u64, f64) -> anyhow::Result<Figures>, jobs: u64, label: &str) -> Case {
    Case { jobs, label: label.into(), ..Case::defaults(&EXQ, Method::Here(measure)) }
}

pub fn relay() -> Scenario {
    Scenario {
        name: "relay",
        title: "Relaying an outbox",
        cases: vec![case(intake::relay, 200_000, "one relay")],
        columns: &[Rate, RedisCpu, Jobs],
        targets: vec![Target::at_least(Rate, 20_000.0, Nothing)],
        ..Scenario::default()
    }
}

pub fn relay_latency() -> Scenario {
    Scenario {
        name: "relay-latency",
        title: "From a commit to its job's start",
        cases: vec![case(intake::relay_latency, 100, "defaults")],
        columns: &[Median, Tail],
        targets: vec![Target::at_most(Median, 100.0, Nothing)],
        ..Scenario::default()
    }
}

pub fn replace() -> Scenario {
    let sizes = [(10, "10 scheduled jobs"), (1_000_000, "1,000,000 scheduled jobs")];
    Scenario {
        columns: &[Rate, RedisCpu],
        targets: vec![Target::at_most(RedisCpu, FLAT, Baseline)],
        ..growth(
            "replace",
            "Replacing and withdrawing",
            sizes.map(|(jobs, label)| case(intake::replace, jobs, label)),
        )
    }
}

pub fn schedules() -> Scenario {
    let sizes = [(1, "1 schedule"), (100_000, "100,000 schedules")];
    Scenario {
        columns: &[Commands],
        targets: vec![Target::at_most(Commands, 1.1, Baseline)],
        ..growth(
            "schedules",
            "Idle beside stored schedules",
            sizes.map(|(count, label)| case(intake::schedules, count, label)),
        )
    }
}

pub fn sizes() -> Scenario {
    let case = |measure, label| Case { once: true, ..case(measure, 20_000, label) };
    Scenario {
        name: "sizes",
        title: "What each thing takes of Redis's memory",
        cases: vec![
            case(sizing::waiting, "a job in its queue"),
            case(sizing::scheduled, "a scheduled job"),
            case(sizing::lock, "a unique lock adds"),
            case(sizing::partition, "a partition with jobs adds"),
            case(sizing::resting, "a job that rests"),
            case(sizing::step, "a saved step adds"),
            case(sizing::result, "a kept result"),
        ],
        columns: &[Bytes],
        ..Scenario::default()
    }
}
