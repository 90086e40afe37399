//! Relays that die, hang and take over, and servers that go away.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use exq_harness::{Proxy, eventually};

use crate::*;

impl Shop {
    /// Makes every deletion of a row fail, so that a relay is stopped between its two writes.
    async fn forbid_deletions(&self) {
        let sql = "CREATE FUNCTION refuse() RETURNS trigger AS 'BEGIN RAISE ''no''; END' LANGUAGE plpgsql; \
                   CREATE TRIGGER refusal BEFORE DELETE ON exq_outbox EXECUTE FUNCTION refuse()";
        sqlx::raw_sql(sql).execute(&self.pool).await.unwrap();
    }

    async fn allow_deletions(&self) {
        sqlx::query("DROP FUNCTION refuse CASCADE").execute(&self.pool).await.unwrap();
    }

    async fn has_receipts(&self, count: usize) {
        eventually_async("the receipts", async || self.receipts().await.len() >= count).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_that_ends_between_storing_and_deleting_doubles_nothing() {
    let shop = Shop::open().await;
    shop.forbid_deletions().await;
    shop.commit(0..700).await;
    let first = shop.relay().await;
    shop.has_receipts(500).await;
    first.shutdown().await.unwrap();
    let [note] = shop.redis.query::<[String; 1]>(&["KEYS", "exq:xq:outbox:*"]);
    assert_eq!(shop.redis.query::<i64>(&["TTL", &note]), -1);

    shop.allow_deletions().await;
    let _rivals = [shop.relay().await, shop.relay().await, shop.relay().await];
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, Vec::from_iter(0..700));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_table_that_gives_the_same_ids_again_loses_no_row() {
    let shop = Shop::open().await;
    shop.forbid_deletions().await;
    shop.commit([1]).await;
    let first = shop.relay().await;
    shop.has_receipts(1).await;
    first.shutdown().await.unwrap();

    shop.allow_deletions().await;
    sqlx::query("TRUNCATE exq_outbox RESTART IDENTITY").execute(&shop.pool).await.unwrap();
    shop.commit([2]).await;
    // In a copy of the database, the other row may also be the older one.
    let age = sqlx::query("UPDATE exq_outbox SET created_at = created_at - interval '1 hour'");
    age.execute(&shop.pool).await.unwrap();
    let _second = shop.relay().await;
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, [1, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_relay_that_hangs_with_rows_in_hand_is_fenced() {
    let shop = Shop::open().await;
    let hung = Arc::new(AtomicBool::new(true));
    // Middleware is called for a plain row after it is read, and before it is stored.
    struct Hang(Arc<AtomicBool>, Arc<AtomicBool>);
    impl exq::Middleware for Hang {
        fn before_enqueue(&self, _: &mut exq::Outgoing<'_>) -> exq::JobResult {
            self.1.store(true, Relaxed);
            tokio::task::block_in_place(|| eventually("the other relay", || !self.0.load(Relaxed)));
            Ok(())
        }
    }
    let (mut app, has_read) =
        (App::new(config(shop.redis.url())), Arc::new(AtomicBool::new(false)));
    app.middleware(Hang(Arc::clone(&hung), Arc::clone(&has_read))).outbox(shop.pool.clone());
    shop.insert(r#"{"class":"SendReceipt","args":[1]}"#).await;
    let first = app.start().await.unwrap();
    eventually_async("the read", async || has_read.load(Relaxed)).await;

    let _second = shop.relay().await;
    shop.is_relayed().await;
    hung.store(false, Relaxed);
    first.shutdown().await.unwrap();
    assert_eq!(shop.receipts().await, [1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn lost_replies_and_outages_of_either_server_change_nothing() {
    let shop = Shop::open().await;
    let proxy = Proxy::start(&shop.redis);
    let _relay = shop.relay_with(config(proxy.url())).await;
    shop.commit([0]).await;
    shop.is_relayed().await;
    for marker in ["[1]", "[600]"] {
        proxy.drop_reply_to(&format!(r#""args":{marker}"#));
    }
    shop.commit(1..500).await;
    let batch = exq::batch((500..1200).map(|order| shop.receipt(order)));
    batch.in_transaction(&mut shop.pool.acquire().await.unwrap()).await.unwrap();
    shop.is_relayed().await;
    assert_eq!(proxy.dropped_replies(), 2);

    shop.redis.kill();
    shop.commit(1200..1300).await;
    shop.postgres.kill();
    shop.redis.restart();
    shop.postgres.restart();
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, Vec::from_iter(0..1300));
}

#[tokio::test(flavor = "multi_thread")]
async fn rows_stay_while_redis_is_full_and_until_the_replicas_have_their_jobs() {
    let shop = Shop::open().await;
    shop.commit(0..3).await;
    shop.redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    let relay = shop.relay().await;
    let is_refused = || shop.redis.info("errorstat_OOM").is_some();
    eventually_async("a refusal", async || is_refused()).await;
    relay.shutdown().await.unwrap();
    assert_eq!((shop.rows().await, shop.client.api().dead().count().await.unwrap()), (3, 0));

    shop.redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    let replica =
        Redis::builder().args(["--replicaof", "127.0.0.1", &shop.redis.port().to_string()]).start();
    let waiting =
        config(shop.redis.url()).wait_for_replicas(1).redis_timeout(Duration::from_millis(500));
    let _relay = shop.relay_with(waiting).await;
    shop.is_relayed().await;
    replica.freeze();
    shop.commit([3]).await;
    let waits = || {
        shop.redis
            .query::<String>(&["INFO", "commandstats"])
            .lines()
            .find(|it| it.starts_with("cmdstat_wait"))
            .map(str::to_owned)
    };
    for _ in 0..3 {
        let before = waits();
        eventually_async("another wait", async || waits() != before).await;
    }
    assert_eq!(shop.rows().await, 1);
    replica.thaw();
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, [0, 1, 2, 3]);
}
