//! All that one seed's simulation shares, and its course: faults, then calm, then a clean stop.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::process::{self, Process};
use super::workload::{self, FAIR, LIMITED, RATED, TENANTS, TICK_PERIOD};
use super::{Report, nemesis};
use crate::Pool;
use crate::clock::Clock;
use crate::config::Settings;
use crate::store::MemoryStore;
use crate::wire::Timestamp;

/// How long the work may take to end once the faults have stopped.
const PATIENCE: Duration = Duration::from_mins(30);

pub(super) struct World {
    pub store: MemoryStore,
    pub clock: Clock,
    /// What every process has in common.
    pub settings: Settings,
    pub has_ambushes: bool,
    pub history: Mutex<History>,
    /// The latest process on each machine.
    pub processes: Mutex<Vec<Option<Arc<Process>>>>,
    /// Cancelled, and replaced, when the store breaks all its connections.
    pub connections: Mutex<CancellationToken>,
    pub store_down_until: Mutex<Instant>,
    /// `calm` is cancelled when the faults stop, and `over` when the fleet stops.
    pub calm: CancellationToken,
    pub over: CancellationToken,
}

pub(super) fn millis(range: RangeInclusive<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

pub(super) fn one_of<T, const N: usize>(choices: [T; N]) -> T {
    fastrand::choice(choices).unwrap()
}

pub(super) fn chance(percent: u8) -> bool {
    fastrand::u8(..100) < percent
}

/// A clock that follows the virtual time, and is off by so many seconds.
pub(super) fn clock(skew: f64) -> Clock {
    let (origin, began) = (Timestamp::from_secs(2e9 + skew), Instant::now());
    Clock::replaced_by(move || origin.plus(began.elapsed()))
}

impl World {
    pub fn new(is_traced: bool) -> Arc<Self> {
        let seconds = |choices: [u64; 3]| Duration::from_secs(one_of(choices));
        let concurrency = one_of([1, 3, 8]);
        let pool = one_of([
            None,
            Some(Pool::strict(concurrency, [TENANTS, RATED])),
            Some(Pool::weighted(concurrency, [(FAIR, 2), (TENANTS, 1), (LIMITED, 1)])),
        ]);
        let settings = Settings {
            heartbeat_interval: seconds([1, 3, 3]),
            missed_heartbeats_allowed: one_of([2, 5]),
            redis_timeout: seconds([1, 5, 30]),
            shutdown_timeout: seconds([0, 2, 25]),
            concurrency: concurrency.into(),
            pools: pool.map(|pool| vec![pool]),
            queues: Some(workload::QUEUES.map(Into::into).into()),
            ..Settings::default()
        };
        let clock = clock(0.0);
        Arc::new(Self {
            store: MemoryStore::new(&settings, clock.clone()),
            history: Mutex::new(History::new(clock.clone(), is_traced)),
            processes: Mutex::new(vec![None; fastrand::usize(2..=4)]),
            has_ambushes: chance(40),
            connections: Mutex::default(),
            store_down_until: Mutex::new(Instant::now()),
            calm: CancellationToken::new(),
            over: CancellationToken::new(),
            clock,
            settings,
        })
    }

    pub async fn run(self: Arc<Self>) -> Report {
        let (began, failed) = (Instant::now(), self.history.lock().failed.clone());
        failed.run_until_cancelled(self.play()).await;
        let history = self.history.lock();
        let (violation, digest) = (history.violation.clone(), history.digest());
        Report { violation, simulated: began.elapsed(), digest }
    }

    async fn play(self: &Arc<Self>) {
        let machines = 0..self.processes.lock().len();
        let machines =
            machines.map(|index| tokio::spawn(process::supervise(Arc::clone(self), index)));
        let machines: Vec<_> = machines.collect();
        let producer = tokio::spawn(workload::produce(Arc::clone(self)));
        tokio::spawn(workload::release_sequences(Arc::clone(self)));

        nemesis::rage(self, millis(30_000..=150_000)).await;
        self.calm.cancel();
        producer.await.unwrap();
        self.wait_for_the_work_to_end().await;
        workload::probe_locks(self).await;

        let quiet_since = self.clock.now();
        sleep(TICK_PERIOD * 2).await;
        self.wait_for_the_work_to_end().await;
        self.history.lock().check_the_end(quiet_since);

        self.over.cancel();
        join_all(machines).await;
        let left = self.store.snapshot();
        if left.owners() > 0 || left.lanes() > 0 {
            self.history.lock().fail("the fleet has stopped, but an owner or a lane is left");
        }
    }

    /// Waits until no job is left, and the store knows of exactly the processes that run.
    async fn wait_for_the_work_to_end(&self) {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            let is_well =
                |process: &Option<Arc<Process>>| process.as_ref().is_some_and(|it| it.is_steady());
            let (machines, all_well) = {
                let processes = self.processes.lock();
                (processes.len(), processes.iter().all(is_well))
            };
            if all_well
                && let left = self.store.snapshot()
                && (left.unfinished_jobs(), left.sequences(), left.owners()) == (0, 0, machines)
                && (left.live_records(), self.history.lock().flows.waiters) == (0, 0)
            {
                return;
            }
            sleep(Duration::from_millis(2300)).await;
        }
        let (left, waiters) = (self.store.snapshot(), self.history.lock().flows.waiters);
        let (jobs, records) = (left.whereabouts(), left.live_records());
        self.history.lock().fail(format!(
            "the work has not ended in {PATIENCE:?}, with {records} records, {waiters} waiters and jobs {jobs}"
        ));
    }

    pub fn lease(&self) -> Duration {
        self.settings.heartbeat_interval * (self.settings.missed_heartbeats_allowed + 1)
    }

    /// The processes that are running.
    pub fn alive(&self) -> Vec<Arc<Process>> {
        self.processes.lock().iter().flatten().cloned().collect()
    }
}
