//! The scenarios about partitions and sequences.

use exq_bench_subject::{Body, Tenants};

use super::{Case, FLAT, Method, Scenario, growth, sized};
use crate::report::Against::{Baseline, BestPeer, Nothing};
use crate::report::Metric::*;
use crate::report::Target;
use crate::subjects::{EXQ, GROUPMQ, Setting};

const TENANTS: u64 = 1_000;

fn among(tenants: Tenants, jobs: u64, label: &str) -> Case {
    sized(jobs, label).with(|order| order.tenants = tenants)
}

fn groupmq(setting: Setting) -> Case {
    Case::drain(&GROUPMQ, setting).with(|order| order.tenants = Tenants::Sequences(TENANTS))
}

pub fn drain() -> Scenario {
    let (partitions, sequences) = ("1,000 partitions", "1,000 sequences");
    Scenario {
        name: "tenants",
        title: "Draining the jobs of 1,000 tenants",
        cases: vec![
            among(Tenants::Partitions(TENANTS), 300_000, partitions),
            among(Tenants::Sequences(TENANTS), 100_000, sequences),
            groupmq(GROUPMQ.near),
        ],
        columns: &[Rate, RedisCpu, WorkerCpu, LongestScript, Jobs],
        targets: vec![
            Target::at_least(Rate, 4.0, BestPeer).only_for(partitions),
            Target::at_least(Rate, 2.0, BestPeer).only_for(sequences),
        ],
        ..Scenario::default()
    }
}

pub fn neighbours() -> Scenario {
    let case = Case { jobs: 1_000_000, ..Case::defaults(&EXQ, Method::Neighbours) };
    Scenario {
        name: "tenants-fair",
        title: "From enqueue to start for 500 tenants, while another has a million jobs",
        cases: vec![
            case.with(|it| (it.body, it.tenants) = (Body::Brief, Tenants::Partitions(500))),
        ],
        columns: &[Median, Tail],
        targets: vec![Target::at_most(Tail, 50.0, Nothing)],
        ..Scenario::default()
    }
}

pub fn throttled() -> Scenario {
    let case = |(jobs, label)| {
        let case = among(Tenants::Partitions(TENANTS), jobs, label);
        Case { method: Method::Throttled, ..case }.with(|order| order.tenant_rate = Some(2))
    };
    let cases = [(30_000, "30,000 jobs"), (1_000_000, "1,000,000 jobs")].map(case);
    Scenario {
        columns: &[Rate, RedisCpu, Commands],
        targets: [RedisCpu, Commands].map(|metric| Target::at_most(metric, FLAT, Baseline)).into(),
        ..growth("tenants-rates", "1,000 tenants, each at its rate of 2 a second", cases)
    }
}

pub fn more_partitions() -> Scenario {
    let case = |(count, label)| among(Tenants::Partitions(count), 1_000_000, label);
    let cases = [(TENANTS, "1,000 partitions"), (100_000, "100,000 partitions")].map(case);
    growth("growth-partitions", "More partitions", cases)
}

pub fn sweep() -> Scenario {
    let grid = [(1, 10), (1, 100), (1, 1_000), (2, 10), (2, 100), (2, 500)];
    let case =
        |(processes, concurrency)| groupmq(Setting { processes, concurrency, ..GROUPMQ.near });
    Scenario {
        name: "sweep-tenants",
        title: "groupmq's settings",
        cases: grid.map(case).into(),
        columns: &[Rate, RedisCpu],
        on_request: true,
        ..Scenario::default()
    }
}
