//! Random sequences of operations, which must give the same answers on both stores and lose no job.
//! Both run on one replaced clock, so rates and expiry are compared too. A failure is shrunk.

mod operation;
mod player;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use exq_harness::Redis;
use proptest::collection::vec;
use proptest::prop_assert_eq;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

use super::support::{Subject, expire_keys, far};
use crate::clock::Clock;
use operation::{Operation, operations};
use player::Player;

const CASES: u32 = 96;
const MOST_OPERATIONS: usize = 150;

/// Redis expires keys by the millisecond, and Lua's times are floats, so the stores may differ about
/// an instant that is exactly at the end of a period. Every wait is whole seconds, each operation
/// takes this long, and no period's fraction of a second is a multiple of it.
const TICK: Duration = Duration::from_millis(3);

#[test]
fn random_operations_agree_on_both_stores_and_conserve_jobs() {
    let config = Config {
        cases: CASES,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 4000,
        ..Config::default()
    };
    let (redis, runtime) = (Redis::start().into(), tokio::runtime::Runtime::new().unwrap());
    let sequences = vec(operations(), 0..MOST_OPERATIONS);
    let result =
        TestRunner::new(config).run(&sequences, |all| runtime.block_on(compare(&redis, &all)));
    result.unwrap_or_else(|failure| panic!("{failure}"));
}

async fn compare(redis: &Arc<Redis>, operations: &[Operation]) -> TestCaseResult {
    let millis = Arc::new(AtomicU64::new(0));
    let clock = Clock::replaced_by({
        let millis = Arc::clone(&millis);
        move || far(0).plus(Duration::from_millis(millis.load(Relaxed)))
    });
    let mut connection = redis.connection();
    redis::cmd("FLUSHALL").exec(&mut connection).unwrap();
    let mut in_memory = Player::new(Subject::in_memory().on_clock(clock.clone()));
    let mut on_redis = Player::new(Subject::on(redis).on_clock(clock.clone()));

    for operation in Operation::opening().iter().chain(operations).chain([&Operation::Census]) {
        let wait = if let Operation::Wait(seconds) = operation { *seconds } else { 0 };
        millis.fetch_add(wait * 1000 + TICK.as_millis() as u64, Relaxed);
        expire_keys(&mut connection, clock.now());

        let answers = (in_memory.play(operation).await, on_redis.play(operation).await);
        prop_assert_eq!(answers.0, answers.1, "memory and Redis differ at {:?}", operation);
    }
    Ok(())
}
