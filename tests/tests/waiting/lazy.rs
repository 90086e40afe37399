//! A process that starts while Redis is down.

use std::time::Duration;

use exq::{App, Client, Error, Mode};
use exq_harness::Redis;

#[tokio::test]
async fn a_lazy_client_starts_without_redis_and_connects_on_first_use() {
    let redis = Redis::start();
    redis.kill();
    let config = exq_tests::config(redis.url())
        .mode(Mode::Enqueuer)
        .redis_timeout(Duration::from_millis(500));
    assert!(matches!(Client::connect(config.clone()).await, Err(Error::Unavailable { .. })));

    let config = config.lazy_connect(true);
    let client = Client::connect(config.clone()).await.unwrap();
    App::new(config.clone()).start().await.unwrap().shutdown().await.unwrap();
    assert!(matches!(Client::connect(config.url("nonsense")).await, Err(Error::Config { .. })));
    assert!(matches!(client.enqueue_raw("Job", [1]).await, Err(Error::Unavailable { .. })));
    client.enqueue_raw("Job", [2]).prepare().await.unwrap();

    redis.restart();
    exq_harness::eventually_async("an enqueue", async || {
        client.enqueue_raw("Job", [3]).await.is_ok()
    })
    .await;
}
