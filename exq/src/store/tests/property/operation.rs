//! The operations of the property test. Each makes sense in any state, so that a failing sequence
//! can be shrunk: a lane or a job is named by an index, which wraps around.

use std::time::Duration;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use crate::store::{Adjustment, Destination, Due, End, Part, Place};
use crate::{Limit, Priority};

pub const QUEUES: [&str; 2] = ["q", "other"];
pub const OWNERS: [&str; 3] = ["u", "v", "w"];
pub const TOKENS: [&str; 2] = ["x", "y"];
pub const PARTITIONS: [&str; 3] = ["", "a", "b:é"];
pub const SEQUENCES: [&str; 2] = ["s", "t"];
pub const SLOTS: usize = 4;

type Name = &'static str;

#[derive(Clone, Debug)]
pub enum Operation {
    /// So many seconds pass.
    Wait(u64),
    Enqueue(Vec<Draft>),
    /// Makes a batch of the jobs, with callbacks.
    Batch(Vec<Draft>),
    Read {
        place: Place,
        from: End,
        skip: usize,
        limit: usize,
    },
    Look {
        scheduler: Name,
        skips: [usize; 2],
        longest_wait: Duration,
    },
    /// Moves an entry of the page that was read last, which may be stale by now.
    Transfer(usize, FateDraft),
    Join {
        owner: Name,
        mortal: bool,
        limits: Vec<Limit>,
    },
    Beat {
        owner: Name,
        is_stopping: bool,
    },
    OpenLane {
        owner: Name,
        queue: Name,
    },
    Exchange {
        lane: usize,
        changes: Vec<Change>,
        want: usize,
        skips_a_number: bool,
    },
    Repeat {
        lane: usize,
    },
    /// As if the store had missed an exchange, in which the jobs that are not kept finished.
    Restore {
        lane: usize,
        kept: Vec<bool>,
    },
    Pause(Name, bool),
    Adjust(Name, Adjustment),
    Forget(Name),
    Fence {
        owner: Name,
        why: usize,
    },
    Settle {
        orphan: usize,
        moves: Vec<Option<FateDraft>>,
    },
    /// Moves a schedule's cursor, which then lasts for so many seconds.
    Tick(u64),
    /// Takes an owner's signals.
    Listen(Name),
    Census,
}

#[derive(Clone, Debug)]
pub struct Draft {
    pub queue: Name,
    pub due: Due,
    pub lock: Option<(Name, Duration)>,
    pub route: Option<RouteDraft>,
}

#[derive(Clone, Debug)]
pub struct RouteDraft {
    pub partition: Name,
    pub priority: Priority,
    /// With whether the job holds it when dead.
    pub sequence: Option<(Name, bool)>,
}

#[derive(Clone, Debug)]
pub struct FateDraft {
    pub destination: Destination,
    pub rewrites: bool,
    pub unlocks: Option<Name>,
}

/// What an exchange does with one of a lane's jobs.
#[derive(Clone, Debug)]
pub enum Change {
    Keep,
    Rewrite,
    Succeed,
    FateDraft(FateDraft),
}

pub fn places() -> Vec<Place> {
    let queues = QUEUES.map(|name| Place::Queue(name.into()));
    queues.into_iter().chain([Place::Scheduled, Place::Retry, Place::Dead]).collect()
}

/// Only the first queue has routed jobs.
pub fn routed_places() -> Vec<Place> {
    let parts = Priority::ALL
        .map(Part::Priority)
        .into_iter()
        .chain(SEQUENCES.map(|it| Part::Sequence(it.into())));
    let lists = |part: Part| {
        PARTITIONS.map(|name| Place::Routed {
            queue: QUEUES[0].into(),
            partition: name.into(),
            part: part.clone(),
        })
    };
    parts.flat_map(lists).collect()
}

impl Operation {
    /// A lane for each owner, and a backlog for them to share.
    pub fn opening() -> Vec<Self> {
        let join = |owner| Self::Join { owner, mortal: true, limits: Vec::new() };
        let lanes = OWNERS.map(|owner| [join(owner), Self::OpenLane { owner, queue: QUEUES[0] }]);
        let backlog = vec![Draft { queue: QUEUES[0], due: Due::Now, lock: None, route: None }; 12];
        lanes.into_iter().flatten().chain([Self::Enqueue(backlog)]).collect()
    }
}

pub fn operations() -> impl Strategy<Value = Operation> {
    use Operation::*;
    let (owner, lane) = (|| select(&OWNERS), || 0..5_usize);
    let declared =
        (limits(), any::<bool>()).prop_map(|(it, each)| if each { it.per_partition() } else { it });
    let limits = vec(declared, 0..3);
    prop_oneof![
        6 => select(&[1, 1, 1, 2, 4, 6, 6, 9, 61, 90_000, 700_000]).prop_map(Wait),
        8 => vec(drafts(), 0..6).prop_map(Enqueue),
        1 => vec(drafts(), 0..3).prop_map(Batch),
        3 => (select(routed_places()), ends()).prop_map(|(place, from)| Read { place, from, skip: 0, limit: 5 }),
        3 => (select(&PARTITIONS), adjustments()).prop_map(|(name, how)| Adjust(name, how)),
        1 => queues().prop_map(Forget),
        3 => (select(places()), ends(), 0..3_usize, 0..7_usize)
            .prop_map(|(place, from, skip, limit)| Read { place, from, skip, limit }),
        4 => (owner(), [0..2_usize, 0..2_usize], periods())
            .prop_map(|(scheduler, skips, longest_wait)| Look { scheduler, skips, longest_wait }),
        5 => (0..7_usize, moves()).prop_map(|(entry, to)| Transfer(entry, to)),
        3 => (owner(), any::<bool>(), limits)
            .prop_map(|(owner, mortal, limits)| Join { owner, mortal, limits }),
        1 => (owner(), any::<bool>()).prop_map(|(owner, is_stopping)| Beat { owner, is_stopping }),
        1 => (owner(), queues()).prop_map(|(owner, queue)| OpenLane { owner, queue }),
        20 => (lane(), vec(changes(), 0..=SLOTS), 0..=SLOTS, prop::bool::weighted(0.03)).prop_map(
            |(lane, changes, want, skips_a_number)| Exchange { lane, changes, want, skips_a_number }
        ),
        2 => lane().prop_map(|lane| Repeat { lane }),
        1 => (lane(), vec(any::<bool>(), 0..=SLOTS)).prop_map(|(lane, kept)| Restore { lane, kept }),
        1 => (queues(), prop::bool::weighted(0.3)).prop_map(|(queue, paused)| Pause(queue, paused)),
        1 => (owner(), 0..4_usize).prop_map(|(owner, why)| Fence { owner, why }),
        2 => (lane(), vec(option::weighted(0.8, moves()), 0..=SLOTS))
            .prop_map(|(orphan, moves)| Settle { orphan, moves }),
        1 => (1..8_u64).prop_map(Tick),
        2 => owner().prop_map(Listen),
        1 => Just(Census),
    ]
}

/// Most work goes to the first queue, so that its limits bind.
fn queues() -> impl Strategy<Value = Name> {
    prop_oneof![4 => Just(QUEUES[0]), 1 => Just(QUEUES[1])]
}

fn ends() -> impl Strategy<Value = End> {
    select(&[End::Front, End::Back])
}

fn periods() -> impl Strategy<Value = Duration> {
    select(&[1, 2, 5, 3600]).prop_map(Duration::from_secs)
}

fn limits() -> impl Strategy<Value = Limit> {
    prop_oneof![
        (1..5_usize).prop_map(Limit::concurrency),
        (1..6_usize, periods()).prop_map(|(jobs, period)| Limit::rate(jobs, period)),
    ]
}

fn drafts() -> impl Strategy<Value = Draft> {
    let due = prop_oneof![4 => Just(Due::Now), 1 => periods().prop_map(Due::In)];
    let lock = option::weighted(0.3, (select(&TOKENS), periods()));
    let sequence = option::of((select(&SEQUENCES), any::<bool>()));
    let route = (select(&PARTITIONS), select(&Priority::ALL), sequence)
        .prop_map(|(partition, priority, sequence)| RouteDraft { partition, priority, sequence });
    (queues(), due, lock, option::weighted(0.7, route)).prop_map(|(queue, due, lock, route)| {
        Draft { queue, due, lock, route: route.filter(|_| queue == QUEUES[0]) }
    })
}

fn adjustments() -> impl Strategy<Value = Adjustment> {
    prop_oneof![
        1 => Just(Adjustment::Pause),
        1 => periods().prop_map(Adjustment::Hold),
        2 => Just(Adjustment::Resume),
        2 => vec(limits(), 0..3).prop_map(Adjustment::Limits),
    ]
}

fn moves() -> impl Strategy<Value = FateDraft> {
    let destination = prop_oneof![
        1 => select(vec![Destination::Done, Destination::Dropped]),
        1 => Just(Destination::Dead),
        1 => periods().prop_map(Destination::Retry),
        1 => periods().prop_map(Destination::Scheduled),
        3 => (queues(), ends()).prop_map(|(queue, end)| Destination::Queue(queue.into(), end)),
    ];
    (destination, any::<bool>(), option::of(select(&TOKENS)))
        .prop_map(|(destination, rewrites, unlocks)| FateDraft { destination, rewrites, unlocks })
}

fn changes() -> impl Strategy<Value = Change> {
    prop_oneof![
        2 => Just(Change::Keep),
        1 => Just(Change::Rewrite),
        3 => Just(Change::Succeed),
        3 => moves().prop_map(Change::FateDraft),
    ]
}
