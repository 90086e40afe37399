//! What is measured, and with which settings.

pub mod bare;
#[cfg(feature = "current")]
mod steps;
pub mod worker;

use std::time::Duration;

const CLASS: &str = "BenchmarkIdling";

/// How long after its enqueue a scheduled job is due.
pub const SCHEDULE_DELAY: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq)]
pub struct Subject {
    pub name: &'static str,
    pub kind: Kind,
    /// The list in which its jobs wait.
    pub key: &'static str,
    /// A sorted set to which its client adds jobs instead, for its worker to move.
    pub inbox: Option<&'static str>,
    pub has_bulk: bool,
    /// Whether its client has settings that make it faster.
    pub tunable_client: bool,
    /// Whether its default worker takes seconds to notice a job.
    pub polls: bool,
    /// How many jobs it drains in a second or two with its defaults.
    pub default_jobs: u64,
    /// Its best settings beside Redis. The `sweep` scenario looks for better.
    pub near: Setting,
    /// Its best settings 1 ms away.
    pub far: Setting,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Exq,
    /// An earlier exq, which `release.rs` builds.
    Released,
    Loop,
    /// A crate, whose program in `peers/` has its name.
    Crate,
    Sidekiq,
    /// A package from npm, whose program in `peers/node/` has its name.
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Setting {
    pub processes: usize,
    /// In each process.
    pub concurrency: usize,
    /// How many jobs it then drains in a second or two.
    pub jobs: u64,
}

impl Subject {
    /// Whether it is exq, of any version.
    pub fn is_exq(&self) -> bool {
        matches!(self.kind, Kind::Exq | Kind::Released)
    }

    pub fn is_peer(&self) -> bool {
        matches!(self.kind, Kind::Crate | Kind::Sidekiq | Kind::Node)
    }
}

pub const EXQ: Subject = Subject {
    name: "exq",
    kind: Kind::Exq,
    key: "exq:queue:default",
    inbox: None,
    has_bulk: true,
    tunable_client: false,
    polls: false,
    default_jobs: 200_000,
    near: Setting { processes: 1, concurrency: 1_000, jobs: 400_000 },
    far: Setting { processes: 1, concurrency: 1_000, jobs: 200_000 },
};

pub const RELEASED: Subject = Subject { name: "exq 0.1", kind: Kind::Released, ..EXQ };

pub const LOOP: Subject = Subject {
    name: "loop",
    kind: Kind::Loop,
    key: bare::KEY,
    near: Setting { processes: 1, concurrency: 1_024, jobs: 700_000 },
    far: Setting { processes: 1, concurrency: 1_024, jobs: 400_000 },
    ..EXQ
};

/// Runs one job of each group at a time, in order. It is only in the scenarios about tenants.
pub const GROUPMQ: Subject = Subject {
    name: "groupmq",
    kind: Kind::Node,
    has_bulk: false,
    near: Setting { processes: 1, concurrency: 100, jobs: 30_000 },
    ..EXQ
};

/// Keeps its steps in PostgreSQL. Its worker starts its jobs by itself, which spares it a queue.
pub const DBOS: Subject = Subject {
    name: "dbos",
    near: Setting { processes: 1, concurrency: 100, jobs: 1_000 },
    ..GROUPMQ
};

/// BullMQ for Node.js, which has flows.
pub const BULLMQ: Subject = Subject {
    name: "bullmq",
    near: Setting { processes: 1, concurrency: 100, jobs: 8_000 },
    ..GROUPMQ
};

pub const PEERS: [&Subject; 5] = [
    &Subject {
        name: "apalis-redis",
        kind: Kind::Crate,
        key: "default:active",
        inbox: Some("default:scheduled"),
        has_bulk: true,
        tunable_client: true,
        polls: true,
        default_jobs: 15_000,
        near: Setting { processes: 2, concurrency: 1_000, jobs: 100_000 },
        far: Setting { processes: 2, concurrency: 1_000, jobs: 100_000 },
    },
    &Subject {
        name: "rusty-sidekiq",
        kind: Kind::Crate,
        key: "queue:default",
        inbox: None,
        has_bulk: false,
        tunable_client: true,
        polls: false,
        default_jobs: 5_000,
        near: Setting { processes: 1, concurrency: 100, jobs: 20_000 },
        far: Setting { processes: 1, concurrency: 100, jobs: 8_000 },
    },
    &Subject {
        name: "oxana",
        kind: Kind::Crate,
        key: "oxanus:queue:default",
        inbox: None,
        has_bulk: true,
        tunable_client: false,
        polls: true,
        default_jobs: 3_000,
        near: Setting { processes: 4, concurrency: 25, jobs: 6_000 },
        far: Setting { processes: 8, concurrency: 25, jobs: 2_500 },
    },
    &Subject {
        name: "bullmq-official",
        kind: Kind::Crate,
        key: "bull:default:wait",
        inbox: None,
        has_bulk: true,
        tunable_client: false,
        polls: false,
        default_jobs: 6_000,
        near: Setting { processes: 1, concurrency: 1_000, jobs: 18_000 },
        far: Setting { processes: 2, concurrency: 100, jobs: 12_000 },
    },
    &Subject {
        name: "sidekiq",
        kind: Kind::Sidekiq,
        key: "queue:default",
        inbox: None,
        has_bulk: true,
        tunable_client: false,
        polls: false,
        default_jobs: 4_000,
        near: Setting { processes: 2, concurrency: 10, jobs: 12_000 },
        far: Setting { processes: 2, concurrency: 10, jobs: 8_000 },
    },
];
