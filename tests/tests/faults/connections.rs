//! What a worker's connections cost with many queues, large jobs and a Redis at `maxclients`.

use std::time::{Duration, Instant};

use exq_harness::{Cluster, Process, Redis, Sentinel, eventually};
use exq_tests::events::Events;
use exq_tests::workers::{Event, Fleet, Program, Step};
use redis::{Connection, FromRedisValue, InfoDict};

use crate::support::*;

const MIB: usize = 1 << 20;

/// A connection that the test keeps, so that it gets its answers at `maxclients`.
struct Observer(Connection);

impl Observer {
    fn new(redis: &Redis) -> Self {
        Self(redis.connection())
    }

    fn query<T: FromRedisValue>(&mut self, command: &[&str]) -> T {
        redis::Cmd::new().arg(command).query(&mut self.0).unwrap()
    }

    fn count(&mut self, field: &str) -> usize {
        self.query::<InfoDict>(&["INFO"]).get(field).unwrap()
    }

    fn calls(&mut self, command: &str) -> usize {
        let stats: InfoDict = self.query(&["INFO", "commandstats"]);
        let stats: String = stats.get(&format!("cmdstat_{command}")).unwrap_or("calls=0".into());
        stats.split(['=', ',']).nth(1).unwrap().parse().unwrap()
    }

    /// The ends of the workers' leases, in the order of their ids.
    fn leases(&mut self) -> Vec<(String, f64)> {
        let mut leases: Vec<(String, f64)> =
            self.query(&["ZRANGE", "exq:xq:owners", "0", "-1", "WITHSCORES"]);
        leases.sort_by(|a, b| a.0.cmp(&b.0));
        leases
    }

    /// Waits until every worker has gone on beating for so many seconds.
    fn watch_beats(&mut self, seconds: f64) {
        let before = self.leases();
        eventually("every worker to go on beating", || {
            self.leases().iter().zip(&before).all(|(now, then)| now.1 > then.1 + seconds)
        });
    }

    /// Pushes a job as another language would, and waits until it has run.
    fn run_job(&mut self, fleet: &Fleet, queue: &str) {
        let jid = format!("job-{}", fastrand::u64(..));
        let job = serde_json::json!({"class": exq_tests::script::CLASS, "args": [[]], "jid": jid});
        self.query::<()>(&["LPUSH", &format!("exq:queue:{queue}"), &job.to_string()]);
        fleet.wait_for(Event::Finished, &jid);
    }
}

fn on_queues(worker: Program, count: usize) -> Program {
    let queues: Vec<_> = (0..count).map(|number| format!("q{number}=1")).collect();
    worker.sturdy().set("queues", queues.join(","))
}

/// A job whose payload is at least this large.
fn large(bytes: usize) -> [Step; 2] {
    // The job ends before it comes to the gate.
    [Step::Discard, Step::wait_at(&"x".repeat(bytes))]
}

#[test]
fn a_thousand_queues_share_one_connection_and_cost_nothing_while_idle() {
    let redis = Redis::start();
    let (fleet, mut observer) = (Fleet::new(&redis), Observer::new(&redis));
    let _worker = on_queues(fleet.worker(), 1000).start();
    // Each has its list and its rotation.
    eventually("every queue to be tracked", || observer.count("tracking_total_keys") == 2000);

    let reads = |observer: &mut Observer| {
        ["exists", "llen", "rpop", "blmove"].map(|command| observer.calls(command))
    };
    let before = reads(&mut observer);
    observer.watch_beats(0.5);
    let [_, idle @ ..] = reads(&mut observer);
    assert_eq!(idle, before[1..]);

    // Neither a poll nor a check of the connection finds these jobs: each is announced.
    for queue in ["q0", "q500", "q999", "q500"] {
        observer.run_job(&fleet, queue);
    }
    assert!(observer.calls("llen") <= before[1] + 12);
    assert!(observer.count("connected_clients") <= 1 + 6);
}

#[test]
fn without_tracking_eight_queues_block_and_one_command_polls_the_rest() {
    let redis = Redis::builder().user("narrow", "word", "~exq:* +@all -client").start();
    let (fleet, mut observer) = (Fleet::new(&redis), Observer::new(&redis));
    let worker = on_queues(fleet.worker(), 1000).set("url", redis.url_as("narrow", "word")).start();
    worker.wait_for_event("tracking_refused");
    // One more waits for signals.
    eventually("eight queues to block", || observer.count("blocked_clients") == 9);
    eventually("every queue to be found empty", || observer.calls("rpop") >= 1000);

    let fetches = observer.calls("rpop");
    for number in (0..10).chain([500, 999]) {
        observer.run_job(&fleet, &format!("q{number}"));
    }
    assert!(observer.calls("rpop") < fetches + 100, "a job woke other queues");
    assert!(observer.count("connected_clients") <= 1 + 13);
}

#[test]
fn a_large_job_is_sent_only_to_the_worker_that_runs_it() {
    let redis = Redis::start();
    let (fleet, mut observer) =
        (Fleet::new(&redis).set("redis_timeout", "1m"), Observer::new(&redis));
    let _workers = [(); 4].map(|()| fleet.worker().sturdy().start());
    eventually("the workers to wait", || observer.count("tracking_total_items") == 8);

    let before = observer.count("total_net_output_bytes");
    fleet.wait_for(Event::Discarded, &fleet.enqueue(large(4 * MIB)));
    let sent = observer.count("total_net_output_bytes") - before;
    assert!((4 * MIB..5 * MIB).contains(&sent), "{sent}");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_worker_keeps_no_buffer_of_a_large_job() {
    let redis = Redis::start();
    // A call that timed out on a loaded machine would replace the connection too.
    let fleet = Fleet::new(&redis).set("redis_timeout", "1m");
    // Otherwise the allocator may keep what the worker has freed.
    let worker = fleet.worker().sturdy().env("MALLOC_MMAP_THRESHOLD_", "131072").start();
    let api = connect(fleet.config()).api();
    let memory = || block_on(api.processes()).unwrap()[0].memory.unwrap() as usize;
    fleet.wait_for(Event::Discarded, &fleet.enqueue(large(1)));
    beats_for(&redis, &worker, Duration::from_millis(100));
    let before = memory();

    fleet.enqueue(large(15 * MIB));
    eventually("the burial", || redis.query::<u64>(&["ZCARD", "exq:dead"]) == 2);
    beats_for(&redis, &worker, Duration::from_millis(100));
    eventually("the memory to be given back", || memory() < before + 8 * MIB);
    fleet.wait_for(Event::Finished, &fleet.enqueue([]));
}

#[test]
fn a_worker_without_room_to_wait_says_so_backs_off_and_still_works() {
    // The observer, the heartbeat, and the requests of the worker's three runtimes.
    let redis = Redis::builder().args(["--maxclients", "5"]).start();
    let (fleet, mut observer) = (Fleet::new(&redis), Observer::new(&redis));
    let started = Instant::now();
    let worker = on_queues(fleet.worker(), 50).start();
    worker.wait_for_event("connection_refused");
    observer.run_job(&fleet, "q7");
    observer.watch_beats(1.0);

    let scripts = observer.calls("hget");
    observer.run_job(&fleet, "q49");
    observer.watch_beats(1.0);
    assert!(observer.calls("hget") < scripts + 100, "a refusal made the worker check every lane");

    let (id, _) = observer.leases().remove(0);
    observer.query::<()>(&["LPUSH", &format!("exq:{id}-signals"), "TERM"]);
    assert!(worker.wait().success());
    let refusals = observer.count("rejected_connections") as u64;
    assert!(refusals < 20 + started.elapsed().as_secs(), "{refusals}");
    assert_eq!(worker.events_named("connection_refused").len(), 1);
}

#[test]
fn every_heartbeat_gets_into_a_redis_that_restarts_with_too_little_room() {
    // The observer, and two connections for each worker, which would like more.
    let redis = Redis::builder().aof().args(["--maxclients", "9"]).start();
    redis.run(&["CONFIG", "SET", "maxclients", "100"]);
    let fleet = Fleet::new(&redis);
    let workers = [(); 4].map(|()| on_queues(fleet.worker(), 20).start());

    workers.iter().for_each(Process::freeze);
    redis.restart();
    let mut observer = Observer::new(&redis);
    workers.iter().for_each(Process::thaw);
    eventually("a refusal", || observer.count("rejected_connections") > 0);
    assert_eq!(observer.leases().len(), 4);
    observer.watch_beats(0.5);
    observer.run_job(&fleet, "q19");
}

#[test]
fn a_worker_that_needs_every_kind_of_connection_holds_at_most_sixteen() {
    let set = Sentinel::builder().sentinels(1).start();
    let (primary, sentinel) = (set.primary(), &set.sentinels()[0]);
    primary.run(&["ACL", "SETUSER", "default", "-client|tracking"]);
    let clients = |redis: &Redis| Observer::new(redis).count("connected_clients");
    let others = clients(primary) + clients(sentinel);

    let fleet = Fleet::at(set.url(), "exq");
    let worker = on_queues(fleet.worker(), 100).set("wait_for_replicas", 1).start();
    fleet.enqueue_all([[Step::Spawn(Vec::new())]], |job| job.queue("q99"));
    fleet.wait_for_count(Event::Finished, 2);
    // By then each runtime would have asked the sentinel.
    beats_for(primary, &worker, Duration::from_millis(1500));
    assert_eq!(primary.info("blocked_clients").unwrap(), "9");
    let held = clients(primary) + clients(sentinel) - others;
    assert!(held <= 16, "{held}");
}

/// An idle worker tracks its queue on `old`, and then on the primary that `replace` returns.
fn tracking_follows<'a>(fleet: Fleet, old: &Redis, replace: impl FnOnce() -> &'a Redis) {
    let fleet = fleet.set("tls_ca_file", old.certificates().ca_file().display());
    let _worker = fleet.worker().sturdy().start();
    wait_until_idle(old);
    let new = replace();
    wait_until_idle(new);
    eventually("the old primary to be left", || old.info("tracking_clients").unwrap() == "0");
    fleet.wait_for(Event::Finished, &fleet.enqueue([]));
}

#[test]
fn tracking_follows_a_sentinel_failover_over_tls() {
    let set = Sentinel::builder().servers(Redis::builder().tls()).sentinels(1).start();
    tracking_follows(Fleet::at(set.url(), "exq"), set.primary(), || set.failover());
}

#[test]
fn tracking_follows_a_slot_to_another_shard_over_tls() {
    const SHOP: &str = "{shop}";
    let cluster = Cluster::builder().servers(Redis::builder().tls()).start();
    let migrate = || cluster.begin_migration(SHOP).finish();
    tracking_follows(Fleet::at(cluster.url(), SHOP), cluster.primary(SHOP), migrate);
}
