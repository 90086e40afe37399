//! The test kit.

use std::time::Duration;

use exq::testing::{self, TestMode};
use exq::{Client, JobContext, Priority};

use crate::support::*;

fn set_up() -> (Client, Log) {
    let log = Log::default();
    testing::state(log.clone());
    (Client::current().unwrap(), log)
}

#[exq::test]
async fn the_kit_keeps_order_and_priority() {
    let (client, log) = set_up();
    let late = hook(&client, 1, "late").delay(Duration::from_hours(1));
    let urgent = plain_job(&client, "urgent").queue("hooks").partition(1).priority(Priority::High);
    exq::enqueue_all([late, hook(&client, 1, "a!"), hook(&client, 1, "b"), urgent]).await.unwrap();
    let first = &testing::enqueued()[1];
    assert_eq!((first.partition(), first.sequence()), (Some("1"), Some("7")));
    testing::drain().await;
    assert_eq!(log.text(), "urgent a! a! b late");
}

#[exq::test]
async fn the_kit_heeds_an_operators_pause_and_waits_out_no_jobs() {
    let (client, log) = set_up();
    testing::set_mode(TestMode::Inline);
    let partition = client.api().partition("hooks", 2);
    partition.pause().await.unwrap();
    exq::enqueue_all([hook(&client, 1, "a~"), hook(&client, 2, "b"), hook(&client, 1, "c")])
        .await
        .unwrap();
    assert_eq!(log.text(), "a~ c");
    partition.resume().await.unwrap();
    testing::drain().await;
    assert_eq!(log.text(), "a~ c b");
}

#[exq::test]
async fn a_jobs_pause_ends_when_the_test_lets_its_time_pass() {
    let (client, log) = set_up();
    let jobs = [hook(&client, 1, "a~"), hook(&client, 1, "b"), hook(&client, 2, "other")];
    exq::enqueue_all(jobs).await.unwrap();
    testing::advance(Duration::ZERO).await;
    assert_eq!(log.text(), "a~ other");
    testing::advance(Duration::from_hours(2)).await;
    assert_eq!(log.text(), "a~ other b");
}

#[tokio::test]
async fn a_function_that_pauses_its_partition_can_be_called_without_a_client() {
    let log = Log::default();
    plain("a~".into(), log.clone(), JobContext::new()).await.unwrap();
    assert_eq!(log.text(), "a~");
}
