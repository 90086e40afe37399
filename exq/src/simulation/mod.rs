//! Runs a fleet of real nodes on the memory store, on one thread and in virtual time.
//!
//! A seed decides the settings, the jobs, every delay and every fault, so a seed that fails does so
//! again in the same way. `tests/simulate` runs many seeds, or shows the steps of one.
//!
//! Jobs (`workload`, `flows`, `latecomers`) run in processes (`process`), which reach the store over a faulty `network`
//! while a `nemesis` harms them. A `witness` notes each step of the store in a `ledger`, and the
//! `history` checks the steps and the runs against exq's promises.

mod flows;
mod history;
mod latecomers;
mod ledger;
mod nemesis;
mod network;
mod process;
mod stories;
mod tenancy;
mod witness;
mod workload;
mod world;

use std::cell::Cell;
use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use world::World;

const USUAL_SEEDS: Range<u64> = 0..100;

thread_local! {
    /// Tokio and exq both survive a panic in a task, so panics are counted here.
    static PANICS: Cell<u32> = const { Cell::new(0) };
}

/// What came of one seed.
#[derive(Debug, PartialEq, Eq)]
struct Report {
    violation: Option<String>,
    simulated: Duration,
    /// A hash of every step and its time.
    digest: u64,
}

fn simulate(seed: u64, is_traced: bool) -> Report {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.set(PANICS.get() + 1);
            usual(panic);
        }));
    });
    PANICS.set(0);
    fastrand::seed(seed);
    crate::wire::draw_ids_from_the_seed();

    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let mut report = runtime.block_on(async { World::new(is_traced).run().await });
    if PANICS.get() > 0 {
        report.violation.get_or_insert_with(|| "a task panicked".to_owned());
    }
    report
}

fn number(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.trim().parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, not a number")))
}

#[test]
fn every_promise_holds_under_faults() {
    let first = number("SIMULATE_FIRST").unwrap_or(USUAL_SEEDS.start);
    let count = number("SIMULATE_SEEDS").unwrap_or(USUAL_SEEDS.end);
    let (began, next) = (Instant::now(), AtomicU64::new(0));
    let (simulated, failures) = (Mutex::new(Duration::ZERO), Mutex::new(Vec::new()));
    let work = || {
        while let offset = next.fetch_add(1, Relaxed)
            && offset < count
            && failures.lock().is_empty()
        {
            let report = simulate(first + offset, count == 1);
            *simulated.lock() += report.simulated;
            failures.lock().extend(report.violation.map(|violation| (first + offset, violation)));
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));

    if let Some((seed, violation)) = failures.into_inner().into_iter().min() {
        panic!("seed {seed} failed: {violation}\n`tests/simulate 1 {seed}` shows its steps");
    }
    let (minutes, seconds) = (simulated.lock().as_secs_f64() / 60.0, began.elapsed().as_secs_f64());
    println!(
        "{count} seeds passed: {minutes:.0} simulated minutes in {seconds:.1} s, \
         which is {:.0} a second on each of {threads} threads",
        minutes / seconds / threads as f64
    );
}

#[test]
fn a_seed_plays_out_the_same_way_on_any_thread() {
    for seed in 0..8 {
        let again = std::thread::spawn(move || simulate(seed, false)).join().unwrap();
        assert_eq!(simulate(seed, false), again, "seed {seed}");
    }
    assert_ne!(simulate(0, false).digest, simulate(1, false).digest);
}
