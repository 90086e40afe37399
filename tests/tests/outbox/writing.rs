//! `in_transaction` and `migrate`.

use std::time::SystemTime;

use exq::{Priority, testing};
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_enqueued_if_and_only_if_its_transaction_commits_and_needs_no_redis_until_then() {
    let shop = Shop::open().await;
    shop.redis.kill();
    let _relay = shop.relay().await;
    let (mut late, mut undone) =
        (shop.pool.begin().await.unwrap(), shop.pool.begin().await.unwrap());
    let sent = shop.receipt(1).in_transaction(&mut late).await.unwrap();
    shop.receipt(2).in_transaction(&mut undone).await.unwrap();
    undone.rollback().await.unwrap();
    shop.commit(3..1300).await;

    shop.redis.restart();
    shop.is_relayed().await;
    late.commit().await.unwrap();
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, Vec::from_iter((3..1300).chain([1])));
    let job = shop.client.api().find(sent.jid()).await.unwrap().unwrap();
    assert_eq!(job.field("retry"), Some(2));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_option_survives_and_a_delay_counts_from_the_call() {
    let (shop, when) = (Shop::open().await, SystemTime::UNIX_EPOCH + 1_000_000 * HOUR);
    let (api, mut tx) = (shop.client.api(), shop.pool.begin().await.unwrap());
    let all = shop.receipt(1).queue("other").jid("chosen").max_retries(7).field("big", u64::MAX);
    let all = all
        .partition("a\0'é")
        .ordered_by("s")
        .priority(Priority::High)
        .unique_for(HOUR)
        .unique_token("t");
    let [first, last] = [1, 2].map(|version| shop.client.enqueue(Reindex { record: 1, version }));
    let twin = shop.receipt(2).unique_for(HOUR).unique_token("t");
    let timed =
        [shop.receipt(3).delay(HOUR / 4), shop.receipt(4).delay(HOUR), shop.receipt(5).at(when)];
    let jobs = [all, twin, first, last].into_iter().chain(timed);
    let sent = exq::enqueue_all(jobs).in_transaction(&mut tx).await.unwrap();
    sqlx::query("UPDATE exq_outbox SET created_at = created_at - interval '30 minutes'")
        .execute(&mut *tx)
        .await
        .unwrap();
    tx.commit().await.unwrap();
    let _relay = shop.relay().await;
    shop.is_relayed().await;

    let job = api.find("chosen").await.unwrap().unwrap();
    assert_eq!(
        (job.queue(), job.partition(), job.sequence()),
        (Some("other"), Some("a\0'é"), Some("s"))
    );
    assert_eq!(
        (job.priority(), job.field("retry"), job.field("big")),
        (Priority::High, Some(7), Some(u64::MAX))
    );
    assert_eq!(shop.receipts().await, [3]);
    let scheduled = api.scheduled().page(0, 9).await.unwrap();
    assert_eq!(
        Vec::from_iter(scheduled.iter().map(|job| job.args().unwrap())),
        ["[1,2]", "[4]", "[5]"]
    );
    let left = scheduled[1].time().unwrap().duration_since(SystemTime::now()).unwrap();
    assert!(HOUR / 3 < left && left <= HOUR / 2 && scheduled[2].time() == Some(when), "{left:?}");
    assert_eq!(
        shop.client.track::<Reindex>(sent[2].jid()).status().await.unwrap().state,
        exq::JobState::Superseded
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_and_large_jobs_keep_their_place_among_other_rows() {
    let shop = Shop::open().await;
    let mut tx = shop.pool.begin().await.unwrap();
    shop.receipt(0).in_transaction(&mut tx).await.unwrap();
    let make = || {
        exq::batch((1..1200).map(|it| shop.receipt(it))).on_complete(shop.receipt(-1)).id("orders")
    };
    let batch = make().in_transaction(&mut tx).await.unwrap();
    make().in_transaction(&mut tx).await.unwrap();
    for order in 1200..1204 {
        shop.receipt(order)
            .field("text", "x".repeat(700_000))
            .in_transaction(&mut tx)
            .await
            .unwrap();
    }
    tx.commit().await.unwrap();
    let _relay = shop.relay().await;
    shop.is_relayed().await;

    assert_eq!(shop.receipts().await, Vec::from_iter(0..1204));
    assert_eq!(batch.status().await.unwrap().pending, 1199);
    shop.client.api().cancel_batch("orders").await.unwrap();
    assert_eq!(shop.receipts().await, [0, 1200, 1201, 1202, 1203, -1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn namespaces_share_a_table_and_databases_share_a_namespace() {
    let shop = Shop::open().await;
    let other = config(shop.redis.url()).namespace("it's");
    let (theirs, mut connection) =
        (Client::connect(other.clone()).await.unwrap(), shop.pool.acquire().await.unwrap());
    theirs.enqueue(SendReceipt { order: 1 }).in_transaction(&mut connection).await.unwrap();

    let shard = Shop { client: shop.client.clone(), ..Shop::on(Redis::start()).await };
    let relays = [shop.relay().await, shard.relay_with(config(shop.redis.url())).await];
    shop.commit([2]).await;
    shard.commit([3]).await;
    eventually_async("both", async || shop.receipts().await.len() == 2 && shop.rows().await == 1)
        .await;
    let last = shop.relay_with(other).await;
    shop.is_relayed().await;
    assert_eq!(theirs.api().queue("mail").count().await.unwrap(), 1);

    for relay in relays.into_iter().chain([last]) {
        relay.shutdown().await.unwrap();
    }
    eventually_async("no key", async || {
        shop.redis.query::<Vec<String>>(&["KEYS", "*outbox*"]).is_empty()
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_missing_table_names_migrate_which_any_number_may_call_at_once() {
    let shop = Shop::open().await;
    sqlx::query("DROP TABLE exq_outbox, exq_outbox_identity").execute(&shop.pool).await.unwrap();
    let written =
        shop.receipt(1).in_transaction(&mut shop.pool.acquire().await.unwrap()).await.unwrap_err();
    let relayed = shop.relay().await.run_until(std::future::pending::<()>()).await.unwrap_err();
    for error in [written, relayed] {
        assert!(error.to_string().contains("exq::outbox::migrate"), "{error}");
    }

    let migrate = |pool: PgPool| async move { exq::outbox::migrate(&pool).await };
    let rivals: tokio::task::JoinSet<_> =
        vec![shop.pool.clone(); 8].into_iter().map(migrate).collect();
    rivals.join_all().await.into_iter().for_each(Result::unwrap);
    shop.commit([1]).await;
    sqlx::raw_sql(exq::outbox::MIGRATION).execute(&shop.pool).await.unwrap();
    assert_eq!(shop.rows().await, 1);
}

#[exq::test]
async fn the_kit_relays_a_tests_own_rows_without_redis() {
    let postgres = Postgres::start();
    let pool = migrated(&postgres).await;
    let theirs = Client::connect(config("memory://".into())).await.unwrap();
    let mut tx = pool.begin().await.unwrap();
    theirs.enqueue(SendReceipt { order: 1 }).in_transaction(&mut tx).await.unwrap();
    SendReceipt::enqueue(2).in_transaction(&mut tx).await.unwrap();
    assert_eq!(testing::relay(&pool).await, 0);

    tx.commit().await.unwrap();
    assert_eq!((testing::relay(&pool).await, testing::relay(&pool).await), (1, 0));
    assert_eq!(testing::jobs::<SendReceipt>(), [SendReceipt { order: 2 }]);
    assert!(testing::drain().await[0].succeeded());
}

#[tokio::test]
async fn the_depth_and_the_age_are_metrics_also_while_redis_is_away() {
    let recorder = PrometheusBuilder::new().build_recorder();
    let _guard = metrics::set_default_local_recorder(&recorder);
    let value = |series: &str| {
        let page = recorder.handle().render();
        page.lines().find_map(|line| line.strip_prefix(series)?.trim().parse::<f64>().ok())
    };
    let shop = Shop::open().await;
    shop.redis.kill();
    shop.commit(0..3).await;
    sqlx::query("UPDATE exq_outbox SET created_at = now() - interval '1 hour'")
        .execute(&shop.pool)
        .await
        .unwrap();
    let _relay = shop.relay().await;
    let age = eventually_async("the age", async || {
        value(r#"exq_outbox_age_seconds{database="postgres"}"#)
    })
    .await;
    assert!(age >= 3600.0 && value(r#"exq_outbox_rows{database="postgres"}"#) == Some(3.0));

    shop.redis.restart();
    let enqueued = r#"exq_jobs_enqueued_total{class="SendReceipt",queue="mail"}"#;
    eventually_async("the count", async || value(enqueued) == Some(3.0)).await;
}
