//! Random sequences of steps on records, which must leave both stores the same, and in the end nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use exq_harness::Redis;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

use super::*;
use crate::Priority;
use crate::clock::Clock;
use crate::store::tests::support::*;
use crate::store::{
    Destination, Due, Effect, End, Exchange, Fate, Fence, IfHeld, Lane, Lock, Part, Place, Unlock,
};
use crate::wire::JournalEntry;

const KEEP: Duration = Duration::from_secs(60);
const SLOTS: Slot = 4;
const FIELDS: &str = r#""queue":"q","unique_for":3600}"#;

/// A job or a record is named by an index, which wraps around, so that a failure can be shrunk.
#[derive(Clone, Debug)]
enum Operation {
    Wait(u64),
    Enqueue(Draft),
    Fetch,
    Note(usize, NoteDraft),
    /// With how many of the journal's last entries the job has not read.
    Rest(usize, usize),
    End(usize, Destination),
    Repeat,
    Restore,
    Send(usize, &'static str),
    Cancel(usize),
    Withdraw,
    Release,
    Move(Place, usize, Destination, bool),
}

#[derive(Clone, Debug)]
struct Draft {
    jid: Option<&'static str>,
    keeps: bool,
    is_delayed: bool,
    lock: Option<IfHeld>,
}

#[derive(Clone, Debug)]
enum NoteDraft {
    Step,
    Event(&'static str, Admission),
    Abandon(u32),
    /// With the record that it replaces.
    Spawn(u32, Vec<Draft>, Option<usize>),
}

fn sets() -> Vec<Place> {
    let part = Part::Priority(Priority::Normal);
    let queue = Place::Routed { queue: "q".into(), partition: String::new(), part };
    vec![Place::Resting, Place::Scheduled, Place::Retry, Place::Dead, queue]
}

fn operations() -> impl Strategy<Value = Operation> {
    let (index, name) = (|| 0..8_usize, || select(&["a", "b"]));
    let draft = || {
        let flag = prop::bool::weighted;
        let [replace, debounce] = [None, Some(KEEP)].map(|within| IfHeld::Replace { within });
        let lock = select(vec![IfHeld::Refuse, IfHeld::Defer, replace, debounce, debounce]);
        (
            prop::option::weighted(0.3, name()),
            flag(0.5),
            flag(0.2),
            prop::option::weighted(0.6, lock),
        )
            .prop_map(|(jid, keeps, is_delayed, lock)| Draft {
                jid: jid.filter(|_| !matches!(lock, Some(IfHeld::Replace { .. }))),
                keeps,
                is_delayed,
                lock,
            })
    };
    let note = prop_oneof![
        2 => Just(NoteDraft::Step),
        2 => (name(), prop::sample::select(&[Admission::Open, Admission::Taken, Admission::Late][..])).prop_map(|(name, admission)| NoteDraft::Event(name, admission)),
        1 => (0..2_u32).prop_map(NoteDraft::Abandon),
        4 => (0..2_u32, vec(draft(), 1..3), prop::option::weighted(0.3, index()))
            .prop_map(|(call, drafts, old)| NoteDraft::Spawn(call, drafts, old)),
    ];
    let back = Destination::Queue("q".into(), End::Back);
    let ends = [
        Destination::Done,
        Destination::Done,
        Destination::Dead,
        Destination::Retry(HOUR),
        back.clone(),
    ];
    let moves = select(vec![back.clone(), back, Destination::Dropped]);
    prop_oneof![
        1 => select(&[1, 61]).prop_map(Operation::Wait),
        7 => draft().prop_map(Operation::Enqueue),
        1 => select(vec![Operation::Withdraw, Operation::Withdraw, Operation::Release]),
        6 => Just(Operation::Fetch),
        6 => (index(), note).prop_map(|(job, note)| Operation::Note(job, note)),
        4 => (index(), select(&[0, 0, 0, 1])).prop_map(|(job, unread)| Operation::Rest(job, unread)),
        6 => (index(), select(ends.to_vec())).prop_map(|(job, to)| Operation::End(job, to)),
        1 => select(vec![Operation::Repeat, Operation::Repeat, Operation::Restore]),
        2 => (index(), name()).prop_map(|(job, name)| Operation::Send(job, name)),
        1 => index().prop_map(Operation::Cancel),
        4 => (select(sets()), index(), moves, prop::bool::weighted(0.2))
            .prop_map(|(set, job, to, restarts)| Operation::Move(set, job, to, restarts)),
    ]
}

struct Player {
    store: Subject,
    lane: Lane,
    last: Exchange,
    issued: usize,
    /// By record.
    locks: HashMap<String, Unlock>,
}

fn token(if_held: IfHeld) -> &'static str {
    if if_held == IfHeld::Defer { "serial" } else { "token" }
}

fn id(number: usize) -> String {
    format!("{number:04x}")
}

/// The stores' clocks differ by microseconds.
fn without_times(text: &str) -> String {
    let mut parts = text.split("400000");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        text + part.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.')
    })
}

impl Player {
    async fn new(store: Subject) -> Self {
        let lane = lane("w", 1);
        store.join(&owner("w")).await.unwrap();
        store.restore(&lane, &[], 1).await.unwrap();
        Self { last: exchange(&lane, 0), store, lane, issued: 0, locks: HashMap::new() }
    }

    fn job(&mut self, draft: &Draft) -> NewJob {
        self.issued += 1;
        let route = Route { record: Some(id(self.issued)), ..Route::default() };
        let jid = draft.jid.map_or(id(self.issued), |jid| format!("jid-{jid}"));
        if let Some(if_held) = draft.lock {
            let lock =
                Unlock { is_serial: if_held == IfHeld::Defer, ..unlock(token(if_held), &jid) };
            self.locks.insert(id(self.issued), lock);
        }
        NewJob {
            payload: route.opening() + FIELDS,
            due: if draft.is_delayed { Due::In(HOUR) } else { Due::Now },
            keep_result: draft.keeps.then_some(KEEP),
            lock: draft.lock.map(|if_held| Lock {
                token: token(if_held).into(),
                period: HOUR,
                if_held,
            }),
            ..job(jid)
        }
    }

    /// What releases the lock of a job that ends.
    fn unlocking(&self, record: Option<&str>) -> Option<Effect> {
        self.locks.get(record?).cloned().map(Effect::Unlock)
    }

    fn record(&self, index: usize) -> String {
        id(self.issued - index % self.issued.max(1))
    }

    async fn send(&mut self, change: impl FnOnce(&mut Exchange)) -> String {
        self.last = exchange(&self.lane, self.last.number + 1);
        change(&mut self.last);
        format!("{:?}", self.store.fetch(&self.last).await.answers)
    }

    async fn held(&self, index: usize) -> Option<(Slot, Route, usize)> {
        let (slot, payload) = self.store.slots(&self.lane).await.into_iter().cycle().nth(index)?;
        let route = Route::of(&payload)?;
        let known = self.store.journal(route.record.as_ref()?, 0).await.unwrap().len();
        Some((slot, route, known))
    }

    async fn play(&mut self, operation: &Operation) -> Option<String> {
        let store = self.store.clone();
        Some(match operation {
            Operation::Wait(_) => String::new(),
            Operation::Enqueue(draft) => format!("{:?}", store.put(self.job(draft)).await),
            Operation::Fetch => {
                let held = store.slots(&self.lane).await;
                let slot = (0..SLOTS).find(|slot| held.iter().all(|(used, _)| used != slot))?;
                self.send(|it| (it.spare, it.want) = (vec![slot], 1)).await;
                let (_, payload) =
                    store.slots(&self.lane).await.into_iter().find(|it| it.0 == slot)?;
                let route = Route::of(&payload)?;
                let record = route.record.clone()?;
                if let Some(lock) = self.locks.get(&record).filter(|lock| lock.is_serial) {
                    store.start_holder(lock).await.unwrap();
                }
                let changes = vec![Change::Open { route, jid: record.clone(), keep_result: None }];
                self.send(|it| it.notes.push(Note { record, changes, ..Note::default() })).await
            }
            Operation::Note(index, draft) => {
                let (_, route, known) = self.held(*index).await?;
                let is_for_children = |lock: &IfHeld| !matches!(lock, IfHeld::Replace { .. });
                let change = match draft {
                    NoteDraft::Step => Change::Progress(known as u64, 9),
                    NoteDraft::Event(name, admission) => Change::Event((*name).into(), *admission),
                    NoteDraft::Abandon(call) => Change::Abandon(*call),
                    NoteDraft::Spawn(call, drafts, old) => Change::Spawn(Brood {
                        call: *call,
                        replaces: Vec::from_iter(old.map(|old| self.record(old))),
                        jobs: drafts
                            .iter()
                            .map(|draft| {
                                self.job(&Draft {
                                    lock: draft.lock.filter(is_for_children),
                                    ..draft.clone()
                                })
                            })
                            .collect(),
                        is_overdraft: false,
                    }),
                };
                let (known, entries) = (known.saturating_sub(index / 6), vec!["entry".into()]);
                let note = Note { record: route.record?, known, entries, changes: vec![change] };
                self.send(|it| it.notes.push(note)).await
            }
            Operation::Rest(index, unread) => {
                let (slot, route, known) = self.held(*index).await?;
                let (queue, seen) = ("q".into(), known.saturating_sub(*unread));
                let to = Destination::Resting { queue, until: Timestamp::MAX, seen };
                let fate = rewriting(route.opening() + FIELDS, to);
                self.send(|it| it.fates.push((slot, fate))).await
            }
            Operation::End(index, to) => {
                let (slot, route, _) = self.held(*index).await?;
                let ending =
                    if *to == Destination::Done { Report::Succeeded } else { Report::Dead };
                let (record, entry) =
                    (route.record.clone()?, (index % 2 == 0).then(|| "last".into()));
                let mut told = Vec::from_iter(self.unlocking(Some(&record)));
                told.push(Effect::Conclude(Conclusion { record, ending, text: "7".into(), entry }));
                self.send(|it| match to {
                    Destination::Done => {
                        (it.done, it.routes, it.effects) =
                            (vec![slot], vec![route.to_string()], told)
                    }
                    Destination::Dead => {
                        it.fates.push((slot, Fate { effects: told, ..to.clone().into() }))
                    }
                    _ => it.fates.push((slot, to.clone().into())),
                })
                .await
            }
            Operation::Repeat => format!("{:?}", store.fetch(&self.last).await.answers),
            Operation::Restore => {
                self.last = exchange(&self.lane, self.last.number + 1);
                let held = store.slots(&self.lane).await;
                store.restore(&self.lane, &held, self.last.number + 1).await.unwrap().to_string()
            }
            Operation::Send(index, name) => {
                format!(
                    "{:?}",
                    store.send(&self.record(*index), name, "event".into()).await.unwrap()
                )
            }
            Operation::Cancel(index) => {
                format!("{:?}", store.cancel(&self.record(*index)).await.unwrap())
            }
            Operation::Withdraw => store.withdraw("token").await.unwrap().to_string(),
            Operation::Release => store.release("serial").await.unwrap().to_string(),
            Operation::Move(set, index, to, restarts) => {
                let entry = store.entries(set).await.into_iter().cycle().nth(*index)?;
                let restarts = *restarts && *set == Place::Dead && *to != Destination::Dropped;
                let restart = Route::record_of(&entry.payload).filter(|_| restarts);
                let mut effects = Vec::from_iter(restart.map(|id| Effect::Restart(id.into())));
                let ended =
                    Route::record_of(&entry.payload).filter(|_| *to == Destination::Dropped);
                effects.extend(self.unlocking(ended));
                format!(
                    "{:?}",
                    store.transfer(set, &[(entry, Fate { effects, ..to.clone().into() })]).await
                )
            }
        })
    }

    async fn census(&self) -> String {
        let mut text = format!("{:?}\n", self.store.slots(&self.lane).await);
        for token in ["token", "serial"] {
            text += &format!("{:?}\n", self.store.lock(token).await.unwrap().map(|lock| lock.jid));
        }
        for set in sets() {
            text += &format!("{set:?}: {:?}\n", self.store.jobs(&set).await);
        }
        for name in (1..=self.issued).map(id).chain(["jid-a".into(), "jid-b".into()]) {
            let Some(report) = self.store.record(&name, true).await.unwrap() else { continue };
            let journal = self.store.journal(&report.id, 0).await.unwrap();
            let entries = journal
                .iter()
                .map(|it| JournalEntry::parse(it).map_or(it.clone(), |it| it.to_bytes()));
            let report = RecordReport { time: report.time.map(|_| Timestamp::MAX), ..report };
            text += &format!("{name}: {report:?} {:?}\n", Vec::from_iter(entries));
        }
        text
    }

    /// Deletes every job, as often as that moves others.
    async fn clear(&mut self) {
        let fates = self
            .store
            .slots(&self.lane)
            .await
            .into_iter()
            .map(|(slot, _)| (slot, Destination::Dropped.into()));
        let fates = fates.collect();
        self.send(|it| it.fates = fates).await;
        for set in sets().into_iter().cycle().take(15) {
            self.store
                .transfer_all(&set, &all_to(self.store.entries(&set).await, Destination::Dropped))
                .await;
        }
        self.store.fence("w", Fence::Leaving).await.unwrap();
    }
}

#[test]
fn random_steps_agree_on_both_stores_and_leave_no_key_behind() {
    let config = Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let (redis, runtime) = (Redis::start().into(), tokio::runtime::Runtime::new().unwrap());
    let result = TestRunner::new(config)
        .run(&vec(operations(), 0..100), |all| runtime.block_on(compare(&redis, &all)));
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

async fn compare(redis: &Arc<Redis>, operations: &[Operation]) -> TestCaseResult {
    let millis = Arc::new(AtomicU64::new(0));
    let clock = Clock::replaced_by({
        let millis = Arc::clone(&millis);
        move || far(0).plus(Duration::from_millis(millis.load(Relaxed)))
    });
    let mut connection = redis.connection();
    redis.run(&["FLUSHALL"]);
    let mut pass = |seconds: u64| {
        millis.fetch_add(seconds * 1000 + 7, Relaxed);
        expire_keys(&mut connection, clock.now());
    };
    let open =
        |store: Subject| Player::new(store.with(|it| it.dead_max_jobs = 3).on_clock(clock.clone()));
    let (mut in_memory, mut on_redis) =
        (open(Subject::in_memory()).await, open(Subject::on(redis)).await);

    let first = Operation::Enqueue(Draft { jid: None, keeps: true, is_delayed: false, lock: None });
    for operation in [first, Operation::Fetch].iter().chain(operations) {
        pass(if let Operation::Wait(seconds) = operation { *seconds } else { 0 });
        let mut seen = Vec::new();
        for player in [&mut in_memory, &mut on_redis] {
            let answer = player.play(operation).await.unwrap_or_default();
            seen.push(without_times(&(answer + &player.census().await)));
        }
        prop_assert_eq!(&seen[0], &seen[1], "memory and Redis differ at {:?}", operation);
    }

    on_redis.clear().await;
    pass(3 * HOUR.as_secs());
    let mut left: Vec<String> = redis.query(&["KEYS", "exq:xq:*"]);
    left.retain(|key| !key.contains(":receipt:") && !key.ends_with(":format"));
    prop_assert_eq!(left, NOTHING);
    Ok(())
}

on_both_stores![
    a_large_family_is_cancelled_in_bounded_steps,
    a_journal_takes_no_more_than_its_limit
];

async fn a_large_family_is_cancelled_in_bounded_steps(store: Subject) {
    let (mut player, draft) = (
        Player::new(store.clone()).await,
        Draft { jid: None, keeps: false, is_delayed: true, lock: None },
    );
    player.play(&Operation::Enqueue(Draft { is_delayed: false, ..draft.clone() })).await;
    player.play(&Operation::Fetch).await;
    for _ in 0..4 {
        player.play(&Operation::Note(0, NoteDraft::Spawn(0, vec![draft.clone(); 500], None))).await;
    }
    assert_eq!(store.count(&Place::Scheduled).await.unwrap(), 2000);

    let mut is_unfinished = store.cancel(&id(1)).await.unwrap().is_unfinished;
    assert_eq!(is_unfinished, store.count(&Place::Scheduled).await.unwrap() >= 1500);
    let look = crate::store::Look::new("scheduler", Duration::from_secs(1));
    while is_unfinished {
        assert_eq!(store.due(&look).await.unwrap(), crate::store::DueJobs::Withdrawals);
        is_unfinished = store.continue_withdrawals().await.unwrap()
            && store.count(&Place::Scheduled).await.unwrap() > 0;
    }
    assert_eq!(store.queue_size("q").await.unwrap(), 2000);
    assert_eq!(
        store.record(&id(2001), false).await.unwrap().unwrap().ending,
        Some(Report::Cancelled)
    );
    assert_eq!(soon(store.inbox("w").next()).await.unwrap(), "ABORT:record:0001");
}

async fn a_journal_takes_no_more_than_its_limit(store: Subject) {
    let (mut player, draft) = (
        Player::new(store.clone()).await,
        Draft { jid: None, keeps: false, is_delayed: false, lock: None },
    );
    player.play(&Operation::Enqueue(draft.clone())).await;
    player.play(&Operation::Fetch).await;
    player.play(&Operation::Note(0, NoteDraft::Spawn(0, vec![draft], None))).await;
    let large = Bytes::from(format!("\"{}\"", "x".repeat((1 << 20) - 2)));
    for number in 0..=32 {
        let sent = store.send(&id(1), &number.to_string(), large.clone()).await.unwrap();
        assert_eq!(sent, if number < 32 { Sent::Yes } else { Sent::Full });
    }
    assert_eq!(store.journal(&id(1), 1).await.unwrap().len(), 1);

    player.play(&Operation::Fetch).await;
    let told = Conclusion { record: id(2), ending: Report::Succeeded, text: large, entry: None };
    player
        .send(|it| {
            it.fates.push((
                1,
                Fate { effects: vec![Effect::Conclude(told)], ..Destination::Done.into() },
            ))
        })
        .await;
    let last = JournalEntry::parse(&store.journal(&id(1), 33).await.unwrap()[0]);
    assert!(matches!(last, Some(JournalEntry::Child { report: Report::Oversized, .. })));
}
