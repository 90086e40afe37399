//! With large jobs among small ones, no step reads more than a page and one job, and the traffic
//! follows the payloads.

use exq::Api;
use exq::api::{Filter, JobSet};
use exq_harness::Redis;
use redis::Value;
use serde_json::json;

use crate::support::*;

const MIB: usize = 1 << 20;

/// A Redis with jobs of chosen sizes.
struct Stock {
    redis: Redis,
    api: Api,
    /// The bytes of the jobs in each place.
    bytes: u64,
}

fn job(number: usize, size: usize) -> String {
    let class = if size < MIB { "Small" } else { "Large" };
    let text = "x".repeat(size);
    format!(r#"{{"class":"{class}","args":["{text}"],"queue":"target","jid":"{number}"}}"#)
}

impl Stock {
    /// Puts a job of each size in the queue `q`, and in the scheduled set.
    async fn of(sizes: &[usize]) -> Self {
        let redis = Redis::start();
        let jobs: Vec<_> = sizes.iter().enumerate().map(|(n, size)| job(n, *size)).collect();
        let scored: Vec<_> = (4_000_000_000_u64..).zip(&jobs).collect();
        let mut pipe = redis::pipe();
        pipe.sadd("exq:queues", "q").lpush("exq:queue:q", &jobs);
        pipe.zadd_multiple("exq:schedule", &scored).exec(&mut redis.connection()).unwrap();
        let api = client(&redis).await.api();
        Self { redis, api, bytes: jobs.iter().map(|job| job.len() as u64).sum() }
    }

    fn sets(&self) -> [JobSet; 2] {
        [self.api.queue("q"), self.api.scheduled()]
    }

    /// Does the work, and checks what Redis sent and received, as multiples of the payloads. A
    /// script's first call is sent twice, since Redis has yet to load it.
    async fn costs<T>(&self, most: [f64; 2], work: impl Future<Output = exq::Result<T>>) -> T {
        let counters = || {
            ["total_net_output_bytes", "total_net_input_bytes"].map(|it| number(&self.redis, it))
        };
        let (before, answer, after) = (counters(), work.await.unwrap(), counters());
        let cost = [0, 1].map(|way| (after[way] - before[way]) as f64 / self.bytes as f64);
        assert!(cost[0] <= most[0] && cost[1] <= most[1], "{cost:?} is more than {most:?}");
        answer
    }

    /// Makes Redis log every command, those of scripts included.
    fn log_commands(&self) {
        let settings = ["slowlog-log-slower-than", "0", "slowlog-max-len", "1000000"];
        self.redis.run(&[&["CONFIG", "SET"], &settings[..]].concat());
    }

    /// How many commands that copy a job each logged script has run. A range counts as its length.
    fn reads_by_script(&self) -> Vec<i64> {
        let log: Vec<Vec<Value>> = self.redis.query(&["SLOWLOG", "GET", "-1"]);
        let (mut scripts, mut reads) = (Vec::new(), 0);
        // A script is logged after its commands.
        for mut entry in log.into_iter().rev() {
            let words: Vec<String> = redis::from_redis_value(entry.swap_remove(3)).unwrap();
            let index = |at: usize| words[at].parse::<i64>().unwrap();
            match &*words[0] {
                "LRANGE" | "ZRANGE" | "ZREVRANGE" => reads += index(3) - index(2) + 1,
                "HGET" if words[1].contains(":xq:") && !words[1].contains(":lane:") => {}
                "LINDEX" | "HGET" => reads += 1,
                "EVAL" | "EVALSHA" => scripts.push(std::mem::take(&mut reads)),
                _ => {}
            }
        }
        scripts.retain(|reads| *reads > 0);
        scripts
    }
}

/// Large jobs behind small ones, ahead of them, and spread among them.
fn orders() -> [Vec<usize>; 3] {
    let (small, large) = (vec![50; 600], vec![MIB; 6]);
    let spread = [&small[..100], &large[..1]].concat().repeat(6);
    [[&small[..], &large].concat(), [large, small].concat(), spread]
}

#[tokio::test]
async fn a_page_ends_with_its_first_large_job() {
    let stock = Stock::of(&[&[50; 4][..], &[MIB; 8], &[50; 4]].concat()).await;
    stock.log_commands();
    for set in stock.sets() {
        assert_eq!(set.scan().next().await.unwrap().unwrap().len(), 5);
    }
    assert_eq!(stock.reads_by_script(), [5, 5]);
}

#[tokio::test]
async fn reading_sends_each_job_once_in_any_order() {
    for sizes in orders() {
        let stock = Stock::of(&sizes).await;
        for set in stock.sets() {
            assert_eq!(stock.costs([1.1, 0.1], set.page(0, usize::MAX)).await.len(), sizes.len());
            assert!(stock.costs([1.1, 0.1], set.find("missing")).await.is_none());
        }
        assert_eq!(stock.costs([0.01, 0.01], stock.api.stats()).await.enqueued, 606);
    }
}

#[tokio::test]
async fn clearing_sends_each_large_job_once_each_way() {
    for sizes in orders() {
        let stock = Stock::of(&sizes).await;
        for set in stock.sets() {
            assert_eq!(stock.costs([1.1, 1.2], set.clear()).await, 606);
            assert_eq!(set.count().await.unwrap(), 0);
        }
    }
}

#[tokio::test]
async fn running_all_now_keeps_the_order_and_sends_each_job_twice_at_most() {
    let [.., sizes] = orders();
    let stock = Stock::of(&sizes).await;
    let [queue, scheduled] = stock.sets();
    assert_eq!(stock.costs([2.2, 1.2], queue.run_all_now()).await, 606);
    assert_eq!(stock.costs([2.1, 2.1], scheduled.run_all_now()).await, 606);
    for set in [queue, stock.api.queue("target")] {
        let jobs = all(&set).await;
        assert!(jobs.iter().map(|job| job.jid().unwrap().parse::<usize>().unwrap()).eq(0..606));
    }
}

#[tokio::test]
async fn a_large_job_that_stays_is_not_read_again_for_each_page_that_goes() {
    let small = vec![50; 3000];
    let stock = Stock::of(&[&small[..], &[16 * MIB], &small].concat()).await;
    for set in stock.sets() {
        let small = set.clone().matching(Filter::new().class("Small"));
        assert_eq!(stock.costs([2.1, 0.2], small.clear()).await, 6000);
        assert_eq!(set.count().await.unwrap(), 1);
    }
}

#[tokio::test]
async fn a_job_that_has_shifted_deep_in_a_queue_is_found_without_reading_its_neighbours() {
    let stock = Stock::of(&[&[0; 6000][..], &[MIB; 4], &[0; 10]].concat()).await;
    let queue = stock.api.queue("q");
    let job = queue.page(5999, 1).await.unwrap().remove(0);
    stock.redis.run(&["RPOP", "exq:queue:q", "20"]);
    stock.log_commands();
    assert!(queue.remove(&job).await.unwrap());
    assert!(stock.reads_by_script().iter().sum::<i64>() <= 1);
}

#[tokio::test]
async fn the_fronts_of_queues_and_a_peers_busy_list_are_read_a_page_at_a_time() {
    let stock = Stock::of(&[50]).await;
    let redis = &stock.redis;
    redis.run(&["SADD", "exq:processes", "ruby"]);
    redis.run(&["HSET", "exq:ruby", "info", "{}"]);
    for name in ["a", "b", "c"] {
        let (job, queue) = (job(0, MIB), format!("exq:queue:{name}"));
        let run = json!({ "queue": name, "payload": job }).to_string();
        redis.run(&["HSET", "exq:ruby:work", name, &run]);
        redis.run(&["SADD", "exq:queues", name]);
        redis.run(&["LPUSH", &queue, &job]);
    }
    let process = stock.api.processes().await.unwrap().remove(0);
    stock.log_commands();
    let sizes = stock.api.queues().await.unwrap().into_iter().map(|queue| queue.size);
    assert_eq!(Vec::from_iter(sizes), [1; 4]);
    assert_eq!(stock.api.running(&process).await.unwrap().len(), 3);
    assert_eq!(stock.reads_by_script(), [1; 7]);
}
