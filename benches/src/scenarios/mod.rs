//! What is compared, and the targets.

#[cfg(feature = "current")]
mod intake;
mod steps;
mod tenants;

use exq_bench_subject::{Body, Order, Sizes, Tenants, Tuning};

use crate::report::Against::{Baseline, BestPeer, Loop, Nothing};
use crate::report::Metric::{self, *};
use crate::report::Target;
use crate::subjects::{EXQ, Kind, LOOP, PEERS, RELEASED, Setting, Subject};

/// How much more a job may cost in a larger system, for its cost to count as flat.
const FLAT: f64 = 1.5;

#[derive(Default)]
pub struct Scenario {
    pub name: &'static str,
    pub title: &'static str,
    pub cases: Vec<Case>,
    /// The first is charted.
    pub columns: &'static [Metric],
    /// For each of exq's cases.
    pub targets: Vec<Target>,
    pub on_request: bool,
    /// Whether the cases are too light to disturb each other.
    pub side_by_side: bool,
}

/// A row of a table.
#[derive(Clone)]
pub struct Case {
    pub subject: &'static Subject,
    pub label: String,
    pub method: Method,
    pub order: Order,
    pub jobs: u64,
    pub processes: usize,
    /// Whether its workers reach Redis through the proxy.
    pub far: bool,
    /// Whether Redis syncs each write to disk.
    pub syncs: bool,
    /// Whether it takes too long for more than one round.
    pub once: bool,
    /// The label of the smaller case that it is compared with.
    pub baseline: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Method {
    Drain,
    Enqueue {
        tasks: usize,
        batch: u64,
    },
    Latency,
    /// The latency of many tenants' jobs, beside one tenant's backlog of the case's size.
    Neighbours,
    /// A few seconds of a backlog that its tenants' rates hold back.
    Throttled,
    Idle,
    Hold,
    Build,
    /// In this process, given the case's size and the scale.
    #[cfg(feature = "current")]
    Here(fn(u64, f64) -> anyhow::Result<crate::report::Figures>),
}

impl Method {
    fn runs_a_subject(self) -> bool {
        #[cfg(feature = "current")]
        if let Self::Here(_) = self {
            return false;
        }
        !matches!(self, Self::Build)
    }
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}, {}", self.subject.name, self.label)
    }

    fn defaults(subject: &'static Subject, method: Method) -> Self {
        Self {
            subject,
            label: if subject.kind == Kind::Loop { "bare" } else { "defaults" }.into(),
            method,
            order: Order::default(),
            jobs: subject.default_jobs,
            processes: 1,
            far: false,
            syncs: false,
            once: false,
            baseline: None,
        }
    }

    fn drain(subject: &'static Subject, Setting { processes, concurrency, jobs }: Setting) -> Self {
        let tuned = if subject.is_peer() { "tuned, " } else { "" };
        let label = match processes {
            1 => format!("{tuned}concurrency {concurrency}"),
            _ => format!("{tuned}{processes} processes of {concurrency}"),
        };
        let order = Order {
            tuning: Tuning::Throughput,
            concurrency: Some(concurrency),
            ..Order::default()
        };
        Self { label, order, jobs, processes, ..Self::defaults(subject, Method::Drain) }
    }

    fn with(mut self, change: impl FnOnce(&mut Order)) -> Self {
        change(&mut self.order);
        self
    }

    fn tuned(self, tuning: Tuning) -> Self {
        Self { label: "tuned".into(), ..self }.with(|order| order.tuning = tuning)
    }
}

pub fn all() -> Vec<Scenario> {
    let ahead = |times| Target::at_least(Rate, times, BestPeer);
    let backlogs = |change: fn(&mut Order), once| {
        let large = Case { once, ..sized(1_000_000, "1,000,000 jobs") };
        [sized(100_000, "100,000 jobs").with(change), large.with(change)]
    };
    let one = Method::Enqueue { tasks: 1, batch: 1 };
    vec![
        drain(),
        defaults(),
        remote(),
        sleep(),
        enqueue("enqueue-one", "Enqueuing one job at a time", one)
            .aiming(ahead(1.0))
            .aiming(Target::at_least(Rate, 0.7, Loop)),
        enqueue(
            "enqueue-tasks",
            "Enqueuing from 64 tasks",
            Method::Enqueue { tasks: 64, batch: 1 },
        )
        .aiming(ahead(3.0)),
        enqueue("enqueue-bulk", "Enqueuing in bulk", Method::Enqueue { tasks: 1, batch: 1_000 })
            .aiming(ahead(4.0)),
        latency(),
        idle(),
        memory(),
        growth("growth-waiting", "More jobs waiting", backlogs(|_| {}, false)),
        growth("growth-scheduled", "More jobs scheduled", backlogs(|o| o.scheduled = true, true)),
        growth("growth-failing", "More jobs failing", backlogs(|o| o.body = Body::Fail, true)),
        queues(),
        latency_by_queues(),
        processes("growth-processes", "More processes", 400_000, |_| {}),
        processes("growth-schedulers", "More schedulers", 100_000, |o| o.scheduled = true),
        payloads(sized(4_000, "jobs of 100 KB")),
        mixed_sizes(),
        tenants::drain(),
        tenants::neighbours(),
        tenants::throttled(),
        tenants::more_partitions(),
        steps::cost(),
        steps::synced(),
        steps::children(),
        steps::results(),
        steps::sleepers(),
        #[cfg(feature = "current")]
        intake::relay(),
        #[cfg(feature = "current")]
        intake::relay_latency(),
        #[cfg(feature = "current")]
        intake::replace(),
        #[cfg(feature = "current")]
        intake::schedules(),
        #[cfg(feature = "current")]
        intake::sizes(),
        build(),
        sweep("sweep", "The peers' settings, beside Redis", false),
        sweep("sweep-remote", "The peers' settings, 1 ms away", true),
        tenants::sweep(),
        steps::sweep(),
    ]
}

impl Scenario {
    /// Follows each of exq's running cases with the same case on the release.
    pub fn pair_with_release(&mut self) {
        let pair = |case: &Case| {
            let runs = case.subject.kind == Kind::Exq
                && case.order.tenants == Tenants::None
                && !case.order.body.has_record()
                && case.method.runs_a_subject();
            [Some(case.clone()), runs.then(|| Case { subject: &RELEASED, ..case.clone() })]
        };
        self.cases = self.cases.iter().flat_map(pair).flatten().collect();
    }

    fn counting_connections(self) -> Self {
        let columns = &[Rate, RedisCpu, WorkerCpu, LongestScript, Memory, Connections, Jobs];
        Self { columns, ..self }.aiming(Target::at_most(Connections, 16.0, Nothing))
    }

    fn aiming(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }
}

fn everyone() -> impl Iterator<Item = &'static Subject> {
    [&EXQ, &LOOP].into_iter().chain(PEERS)
}

fn job_queues() -> impl Iterator<Item = &'static Subject> {
    everyone().filter(|subject| subject.kind != Kind::Loop)
}

fn drain() -> Scenario {
    let mut cases: Vec<_> = everyone().map(|subject| Case::drain(subject, subject.near)).collect();
    cases.insert(1, Case::drain(&EXQ, Setting { concurrency: 10_000, ..EXQ.near }));
    Scenario {
        name: "drain",
        title: "Draining jobs that do nothing, with everyone's best settings",
        cases,
        columns: &[Rate, RedisCpu, WorkerCpu, Jobs],
        targets: vec![
            Target::at_least(Rate, 5.0, BestPeer),
            Target::at_least(Rate, 0.45, Loop),
            Target::at_most(RedisCpu, 0.25, BestPeer),
        ],
        ..Scenario::default()
    }
}

fn defaults() -> Scenario {
    Scenario {
        name: "defaults",
        title: "Draining with everyone's defaults",
        cases: job_queues().map(|subject| Case::defaults(subject, Method::Drain)).collect(),
        columns: &[Rate, RedisCpu, WorkerCpu, Jobs],
        targets: vec![Target::at_least(Rate, 5.0, BestPeer)],
        ..Scenario::default()
    }
}

fn remote() -> Scenario {
    let case = |subject: &'static Subject| Case { far: true, ..Case::drain(subject, subject.far) };
    Scenario {
        name: "remote",
        title: "Draining with 1 ms added to each round trip",
        cases: everyone().map(case).collect(),
        columns: &[Rate, RedisCpu, Jobs],
        ..Scenario::default()
    }
}

fn sleep() -> Scenario {
    let case = |subject, concurrency: usize| {
        let setting = Setting { processes: 1, concurrency, jobs: 35 * concurrency as u64 };
        Case::drain(subject, setting).with(|order| order.body = Body::Sleep)
    };
    let mut cases: Vec<_> = job_queues().map(|subject| case(subject, 100)).collect();
    cases.insert(1, case(&EXQ, 1_000));
    Scenario {
        name: "sleep",
        title: "Jobs that sleep for 10 to 50 ms",
        cases,
        columns: &[Busy, Rate, Jobs],
        targets: vec![Target::at_least(Busy, 90.0, Nothing)],
        ..Scenario::default()
    }
}

fn enqueue(name: &'static str, title: &'static str, method: Method) -> Scenario {
    let single = matches!(method, Method::Enqueue { batch: 1, .. });
    let cases = everyone().filter(|subject| single || subject.has_bulk).flat_map(|subject| {
        let defaults = Case::defaults(subject, method);
        let tuned = subject.tunable_client.then(|| defaults.clone().tuned(Tuning::Throughput));
        [defaults].into_iter().chain(tuned)
    });
    let columns = &[Rate, RedisCpu, Jobs];
    Scenario { name, title, cases: cases.collect(), columns, ..Scenario::default() }
}

/// The settings with which a worker starts a job soonest.
fn prompt(subject: &'static Subject, method: Method) -> Case {
    let case = Case::defaults(subject, method).with(|order| order.tuning = Tuning::Latency);
    if subject.polls { case.tuned(Tuning::Latency) } else { case }
}

/// Jobs that are enqueued one by one, and note when they start.
fn stamped(subject: &'static Subject) -> Case {
    Case { jobs: 400 + 20, ..prompt(subject, Method::Latency) }.with(|o| o.body = Body::Stamp)
}

fn latency() -> Scenario {
    Scenario {
        name: "latency",
        title: "From enqueue to start, with an idle worker",
        cases: everyone().map(stamped).collect(),
        columns: &[Median, Tail],
        targets: [Median, Tail].map(|metric| Target::at_most(metric, 1.0, BestPeer)).into(),
        ..Scenario::default()
    }
}

fn idle() -> Scenario {
    let cases = job_queues().flat_map(|subject| {
        let tuned = subject.polls.then(|| prompt(subject, Method::Idle));
        [Case::defaults(subject, Method::Idle)].into_iter().chain(tuned)
    });
    Scenario {
        name: "idle",
        title: "Idle on three queues",
        cases: cases.map(|case| case.with(|order| order.extra_queues = 2)).collect(),
        columns: &[Commands, Memory],
        targets: vec![
            Target::at_most(Commands, 10.0, Nothing),
            Target::at_most(Memory, 12.0, Nothing),
        ],
        side_by_side: true,
        ..Scenario::default()
    }
}

fn memory() -> Scenario {
    let setting = Setting { processes: 1, concurrency: 10_000, jobs: 10_000 };
    let case = |subject| Case { method: Method::Hold, ..Case::drain(subject, setting) };
    // Sidekiq would need 10,000 threads and as many connections.
    let subjects = job_queues().filter(|subject| subject.kind != Kind::Sidekiq);
    Scenario {
        name: "memory",
        title: "Memory with 10,000 jobs running",
        cases: subjects.map(case).map(|case| case.with(|order| order.body = Body::Hang)).collect(),
        columns: &[Memory, Jobs],
        targets: vec![Target::at_most(Memory, 60.0, Nothing)],
        side_by_side: true,
        ..Scenario::default()
    }
}

fn sized(jobs: u64, label: &str) -> Case {
    Case { jobs, label: label.into(), ..Case::drain(&EXQ, EXQ.near) }
}

/// Compares each of the later cases with the first.
fn growth(name: &'static str, title: &'static str, cases: impl Into<Vec<Case>>) -> Scenario {
    let mut cases = cases.into();
    if let [first, later @ ..] = &mut cases[..] {
        later.iter_mut().for_each(|case| case.baseline = Some(first.label.clone()));
    }
    let targets = vec![
        Target::at_most(RedisCpu, FLAT, Baseline),
        Target::at_most(WorkerCpu, FLAT, Baseline),
        Target::at_most(LongestScript, 20.0, Nothing),
    ];
    let columns = &[Rate, RedisCpu, WorkerCpu, LongestScript, Memory, Jobs];
    Scenario { name, title, cases, columns, targets, ..Scenario::default() }
}

fn queues() -> Scenario {
    let case = |(queues, label): (u64, _)| {
        sized(200_000, label).with(|order| order.extra_queues = queues - 1)
    };
    let cases = [(1, "1 queue"), (100, "100 queues"), (1_000, "1,000 queues")].map(case);
    growth("growth-queues", "More queues", cases)
        .counting_connections()
        .aiming(Target::at_most(Memory, 56.0, Nothing).only_for("100 queues"))
}

fn latency_by_queues() -> Scenario {
    let case = |(queues, label): (u64, &str)| {
        Case { label: label.into(), ..stamped(&EXQ) }.with(|order| order.extra_queues = queues - 1)
    };
    Scenario {
        name: "growth-latency",
        title: "From enqueue to start, with more queues",
        cases: [(1, "1 queue"), (8, "8 queues"), (100, "100 queues")].map(case).into(),
        columns: &[Median, Tail],
        ..Scenario::default()
    }
}

fn processes(
    name: &'static str,
    title: &'static str,
    jobs: u64,
    change: fn(&mut Order),
) -> Scenario {
    let case = |(processes, label)| Case { processes, ..sized(jobs, label).with(change) };
    let cases = [(1, "1 process"), (8, "8 processes"), (50, "50 processes")].map(case);
    growth(name, title, cases).counting_connections()
}

/// Both cases have the same jobs, so any difference in cost is due to their order.
fn mixed_sizes() -> Scenario {
    let case = |(sizes, label)| {
        sized(50_000, label).with(|order| (order.sizes, order.text_bytes) = (sizes, 1_000_000))
    };
    let one_in = 200;
    let cases = [(Sizes::Sorted { one_in }, "large last"), (Sizes::Mixed { one_in }, "mixed")];
    growth("growth-mixed", "Mixed sizes", cases.map(case))
}

fn payloads(case: Case) -> Scenario {
    Scenario {
        name: "growth-payloads",
        title: "Larger jobs",
        cases: vec![case.with(|order| order.text_bytes = 100_000)],
        columns: &[Rate, RedisCpu, WorkerCpu, LongestScript, Memory, Jobs],
        targets: vec![Target::at_most(LongestScript, 20.0, Nothing)],
        ..Scenario::default()
    }
}

fn build() -> Scenario {
    let case = |subject| Case { once: true, ..Case::defaults(subject, Method::Build) };
    Scenario {
        name: "build",
        title: "The cost to an application's build",
        cases: job_queues().filter(|subject| subject.kind != Kind::Sidekiq).map(case).collect(),
        columns: &[CleanBuild, Crates, ManyJobs],
        on_request: true,
        ..Scenario::default()
    }
}

fn sweep(name: &'static str, title: &'static str, far: bool) -> Scenario {
    let one = [(1, 10), (1, 100), (1, 1_000), (1, 4_000)];
    let grid = [one, [(2, 10), (2, 100), (2, 1_000), (8, 25)]].concat();
    let cases = PEERS.into_iter().flat_map(|subject| {
        let jobs = if far { subject.far } else { subject.near }.jobs;
        // For the two Sidekiqs, each unit of concurrency is a connection.
        let limit = if subject.name.ends_with("sidekiq") { 100 } else { usize::MAX };
        let grid = grid.iter().filter(move |(_, concurrency)| *concurrency <= limit);
        grid.map(move |&(processes, concurrency)| Case {
            far,
            ..Case::drain(subject, Setting { processes, concurrency, jobs })
        })
    });
    let (cases, columns) = (cases.collect(), &[Rate, RedisCpu]);
    Scenario { name, title, cases, columns, on_request: true, ..Scenario::default() }
}
