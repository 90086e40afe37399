//! What promoting due jobs costs a fleet, and what becomes of them when their promoter fails.

use std::time::Duration;

use exq_harness::{Process, Proxy, Redis, eventually};
use exq_tests::workers::Fleet;

use crate::support::*;

const MIB: u64 = 1 << 20;

/// Schedules jobs for a queue that nobody serves, in one step. `due` (in seconds from now) and
/// `padding` (in bytes) are Lua expressions of a job's number `i`. Gives the payloads' size.
fn schedule(redis: &Redis, count: u64, due: &str, padding: &str) -> u64 {
    let script = format!(
        r#"local time, bytes = redis.call('TIME'), 0
        for i = 1, {count} do
            local job = '{{"class":"Script","queue":"unserved","jid":"' .. i .. '","args":["'
                .. string.rep('x', {padding}) .. '"]}}'
            redis.call('ZADD', 'exq:schedule', time[1] + time[2] / 1e6 + {due}, job)
            bytes = bytes + #job
        end
        return bytes"#
    );
    redis.query(&["EVAL", &script, "0"])
}

fn wait_until_promoted(redis: &Redis, count: u64) {
    eventually("the jobs to be promoted", || {
        redis.query::<u64>(&["LLEN", "exq:queue:unserved"]) == count
    });
}

fn calls(redis: &Redis, command: &str) -> u64 {
    let stats = redis.info(&format!("cmdstat_{command}")).unwrap_or_else(|| "calls=0".into());
    stats.trim_start_matches("calls=").split(',').next().unwrap().parse().unwrap()
}

fn traffic(redis: &Redis) -> u64 {
    let bytes = |way| redis.info(&format!("total_net_{way}_bytes")).unwrap().parse::<u64>();
    bytes("input").unwrap() + bytes("output").unwrap()
}

/// Starts workers that do little but promote, and then resets Redis's statistics.
fn schedulers(redis: &Redis, count: usize, poll: &str) -> Vec<Process> {
    let fleet = Fleet::new(redis).set("scheduler_poll_interval", poll);
    let start = |node| fleet.worker().set("node_id", node).set("heartbeat_interval", "1h").start();
    let workers = (0..count).map(start).collect();
    redis.run(&["CONFIG", "RESETSTAT"]);
    workers
}

#[test]
fn twenty_workers_read_and_send_back_a_flood_of_due_jobs_once() {
    const JOBS: u64 = 20_000;

    let redis = Redis::start();
    let _workers = schedulers(&redis, 20, "100ms");
    let bytes = schedule(&redis, JOBS, "0.2", "1000");
    wait_until_promoted(&redis, JOBS);

    // Jobs are read one at a time, and sent back in pages of 500.
    let (read, sent_back) = (calls(&redis, "zrange"), 500 * calls(&redis, "zmscore"));
    let once = JOBS..JOBS * 5 / 4;
    assert!(
        once.contains(&read) && once.contains(&sent_back),
        "{read} read, {sent_back} sent back"
    );
    assert!(traffic(&redis) < 3 * bytes, "{} bytes for {bytes}", traffic(&redis));
}

#[test]
fn twenty_workers_do_not_all_wake_for_each_job_of_a_trickle() {
    const JOBS: u64 = 100;

    let redis = Redis::start();
    let _workers = schedulers(&redis, 20, "1s");
    schedule(&redis, JOBS, "1 + i * 0.02", "0");
    wait_until_promoted(&redis, JOBS);

    // A job takes a look that finds it, its move, and a look that finds nothing more.
    let scripts = calls(&redis, "evalsha");
    assert!(scripts < 6 * JOBS, "{scripts} scripts");
}

#[test]
fn jobs_of_mixed_sizes_are_read_once_and_only_when_they_are_due() {
    const JOBS: u64 = 45;

    let redis = Redis::start();
    let _workers = schedulers(&redis, 2, "20ms");
    // Four small jobs lead the large ones. The last job is not due.
    let due = format!("(i > {JOBS} and 3600 or i - 100)");
    let padding = format!("(i == 20 and 16 * {MIB} or i > 4 and i % 2 == 0 and {MIB} or 0)");
    let bytes = schedule(&redis, JOBS + 1, &due, &padding);
    wait_until_promoted(&redis, JOBS);
    let scripts = calls(&redis, "evalsha");
    eventually("more polls", || calls(&redis, "evalsha") > scripts + 20);

    // A slow machine can make a second scheduler take a page over.
    assert!(calls(&redis, "zrange") < JOBS * 3 / 2, "{} read", calls(&redis, "zrange"));
    assert!(traffic(&redis) < 3 * bytes, "{} bytes for {bytes}", traffic(&redis));
}

#[test]
fn the_claim_of_a_promoter_that_is_killed_or_frozen_lapses_within_a_second() {
    const JOBS: u64 = 5000;

    for fault in [Process::kill, Process::freeze] {
        let redis = Redis::start();
        let (fleet, proxy) = (Fleet::new(&redis), Proxy::start(&redis));
        let promoter = fleet.worker().sturdy().set("url", proxy.url()).start();
        proxy.set_latency(Duration::from_millis(200));
        schedule(&redis, JOBS, "0", "0");
        eventually("the claim", || redis.query::<bool>(&["EXISTS", "exq:xq:promoter"]));
        fault(&promoter);
        assert!(redis.query::<i64>(&["PTTL", "exq:xq:promoter"]) <= 1001);
        assert!(redis.query::<u64>(&["ZCARD", "exq:schedule"]) > 0);

        // Its next poll is too late, so it must wait for the lapse itself.
        let _heir = fleet.worker().sturdy().set("scheduler_poll_interval", "1h").start();
        wait_until_promoted(&redis, JOBS);
    }
}
