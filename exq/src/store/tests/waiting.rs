//! Watchers on a Redis that loses their connection, forgets their reads, or refuses them.

use std::sync::Arc;
use std::time::Duration;

use exq_harness::{Proxy, Redis, eventually_async};

use super::support::*;
use crate::Error;
use crate::config::Secret;

/// Waits on `q`, and runs `event` once Redis tracks it. A job that comes then must end the wait.
async fn wakes_after(store: &Subject, redis: &Redis, event: impl AsyncFnOnce()) {
    let watcher = store.watcher("q");
    let provoke = async {
        let is_tracked = async || redis.info("tracking_total_keys").unwrap() == "2";
        eventually_async("the queue to be tracked", is_tracked).await;
        event().await;
        redis.run(&["LPUSH", "exq:queue:q", "a"]);
    };
    tokio::join!(soon(watcher.wait(None)), provoke).0.unwrap();
    assert_eq!(redis.query::<u64>(&["LLEN", "exq:queue:q"]), 1);
}

fn through_proxy() -> (Arc<Redis>, Proxy, Subject) {
    let redis = Arc::new(Redis::start());
    let proxy = Proxy::start(&redis);
    let store = Subject::on(&redis).with(|settings| {
        settings.url = Secret::url(&proxy.url());
        settings.redis_timeout = Duration::from_secs(1);
    });
    (redis, proxy, store)
}

fn as_user(rules: &str) -> (Arc<Redis>, Subject) {
    let redis = Arc::new(Redis::builder().user("me", "word", rules).start());
    let url = Secret::url(&redis.url_as("me", "word"));
    let store = Subject::on(&redis).with(|settings| settings.url = url);
    (redis, store)
}

#[tokio::test]
async fn a_job_that_comes_while_the_connection_is_down_is_noticed() {
    let (redis, proxy, store) = through_proxy();
    wakes_after(&store, &redis, async || proxy.cut()).await;
}

#[tokio::test]
async fn a_job_that_is_announced_on_a_silent_socket_is_noticed() {
    let (redis, proxy, store) = through_proxy();
    wakes_after(&store, &redis, async || proxy.go_silent()).await;
}

#[tokio::test]
async fn a_queue_is_tracked_again_after_a_flush() {
    let (redis, proxy, store) = through_proxy();
    wakes_after(&store, &redis, async || {
        redis.run(&["FLUSHALL"]);
        eventually_async("a new tracker", async || {
            proxy.total_connections() > 1 && redis.info("tracking_total_keys").unwrap() == "2"
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn a_key_of_another_type_is_an_error_and_not_a_job() {
    let (redis, store) = as_user("~* +@all");
    redis.run(&["SET", "exq:queue:q", "text"]);
    let watcher = store.watcher("q");
    // Until the tracker is open, the poll takes any key for a list.
    eventually_async("an error", async || {
        matches!(watcher.wait(None).await, Err(Error::Refused { .. }))
    })
    .await;
}

#[tokio::test]
async fn a_watcher_that_may_not_block_on_a_full_redis_is_polled() {
    let (redis, store) = as_user("~* +@all -client");
    store.push(["a"]).await;
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let watcher = store.watcher("q");
    eventually_async("a refused BLMOVE", async || {
        soon(watcher.wait(None)).await.unwrap();
        redis.info("errorstat_OOM").is_some()
    })
    .await;
}

#[tokio::test]
async fn a_forbidden_queue_hides_no_job_of_another_from_the_poll() {
    let (_redis, store) = as_user("~exq:queue:q ~exq:queues ~exq:xq:* +@all -client -blmove");
    store.push(["a"]).await;
    let (forbidden, allowed) = (store.watcher("other"), store.watcher("q"));
    let (_, woken) = soon(async { tokio::join!(forbidden.wait(None), allowed.wait(None)) }).await;
    woken.unwrap();
}
