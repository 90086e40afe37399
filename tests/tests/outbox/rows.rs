//! Rows that plain SQL has written, and rows that can't be enqueued.

use exq::Priority;

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_manuals_trigger_enqueues_a_job_with_the_options_of_its_attribute() {
    let (shop, page) = (Shop::open().await, include_str!("../../../docs/outbox.md"));
    sqlx::query("CREATE TABLE orders (id bigint)").execute(&shop.pool).await.unwrap();
    for sql in page.split("```sql").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        sqlx::raw_sql(sql).execute(&shop.pool).await.unwrap();
    }
    sqlx::query("INSERT INTO orders VALUES (8)").execute(&shop.pool).await.unwrap();
    let _relay = shop.relay().await;
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, [7, 8]);
    assert_eq!(
        shop.client.api().queue("mail").page(0, 1).await.unwrap()[0].field("retry"),
        Some(2)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plain_row_takes_options_however_it_is_typed() {
    let shop = Shop::open().await;
    shop.insert("\u{feff}\r\n {\"class\": \"Theirs\",\r\n \"args\": [1180591620717411303425], \"queue\": null, \"jid\": \"j\"}\r\n").await;
    shop.insert(
        r#"{"class":"Theirs", "queue":"q", "max_retries":1, "delay":3600, "partition":1180591620717411303425, "ordered_by":"s",
            "priority":" HIGH", "unique_for":60, "unique_token":"t", "replace":true, "fields":{"user":{"id":7}}}"#,
    )
    .await;
    let (_relay, api) = (shop.relay().await, shop.client.api());
    shop.is_relayed().await;

    let job = api.queue("default").page(0, 1).await.unwrap().remove(0);
    assert_eq!(job.jid(), Some("j"));
    assert_eq!((job.args(), job.field("retry")), (Some("[1180591620717411303425]"), Some(true)));
    let job = api.scheduled().page(0, 1).await.unwrap().remove(0);
    assert_eq!(
        (job.queue(), job.partition(), job.sequence(), job.priority()),
        (Some("q"), Some("1180591620717411303425"), Some("s"), Priority::High)
    );
    assert_eq!(
        (job.field("retry"), job.field("user")),
        (Some(1), Some(serde_json::json!({ "id": 7 })))
    );
    assert!(shop.client.withdraw("t").await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_is_unreadable_or_refused_is_buried_and_holds_nothing_up() {
    let shop = Shop::open().await;
    let row = serde_json::to_string(&shop.receipt(-1).prepare().await.unwrap()).unwrap();
    let bad = [
        ("not json".to_owned(), "not a JSON object"),
        (r#"["SendReceipt"]"#.into(), "not a JSON object"),
        (r#"{"class":"SendReceipt","retires":1}"#.into(), "`retires`"),
        (r#"{"class":"SendReceipt","args":7}"#.into(), "must be an array"),
        (r#"{"args":[]}"#.into(), "class is empty"),
        (r#"{"class":"A","delay":-1}"#.into(), "`delay`"),
        (format!(r#"{{"class":"A","args":{}{}}}"#, "[".repeat(110), "]".repeat(110)), "100 levels"),
        (row.replace(r#""exq_prepared":1"#, r#""exq_prepared":2"#), "upgrade exq"),
        (row.replace(r#""namespace":"exq""#, r#""namespace":"other""#), "namespace"),
    ];
    for (order, (row, _)) in (0..).zip(&bad) {
        shop.insert(row).await;
        shop.commit([order]).await;
    }
    shop.redis.run(&["SET", "exq:queue:broken", "no list"]);
    let mut tx = shop.pool.begin().await.unwrap();
    let queue = |order| if order == 333 { "broken" } else { "mail" };
    exq::enqueue_all((9..700).map(|it| shop.receipt(it).queue(queue(it))))
        .in_transaction(&mut tx)
        .await
        .unwrap();
    tx.commit().await.unwrap();
    let (_relay, api) = (shop.relay().await, shop.client.api());
    shop.is_relayed().await;

    assert_eq!(shop.receipts().await, Vec::from_iter((0..700).filter(|order| *order != 333)));
    let mut dead = api.dead().page(0, 99).await.unwrap();
    assert_eq!(dead.len(), bad.len() + 1);
    for (row, cause) in bad {
        let job = dead.pop().unwrap();
        assert_eq!(serde_json::from_str::<[String; 1]>(job.args().unwrap()).unwrap(), [row]);
        assert!(job.error_message().unwrap().contains(cause), "{:?}", job.error_message());
    }
    shop.redis.run(&["DEL", "exq:queue:broken"]);
    assert!(api.dead().run_now(&dead[0]).await.unwrap());
    assert_eq!(api.queue("broken").page(0, 1).await.unwrap()[0].args(), Some("[333]"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_row_that_makes_middleware_panic_is_buried() {
    struct Careless;
    impl exq::Middleware for Careless {
        fn before_enqueue(&self, job: &mut exq::Outgoing<'_>) -> exq::JobResult {
            assert_ne!(job.args(), "[]", "no order");
            Ok(())
        }
    }
    let shop = Shop::open().await;
    shop.insert(r#"{"class":"Theirs","args":[]}"#).await;
    shop.commit([1]).await;
    let mut app = App::new(config(shop.redis.url()));
    app.middleware(Careless).outbox(shop.pool.clone());
    let _relay = app.start().await.unwrap();
    shop.is_relayed().await;

    assert_eq!(shop.receipts().await, [1]);
    let dead = shop.client.api().dead().page(0, 9).await.unwrap();
    assert!(dead[0].error_message().unwrap().contains("no order"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_batch_goes_on_when_its_row_is_inserted_again() {
    let shop = Shop::open().await;
    shop.redis.run(&["SET", "exq:queue:broken", "no list"]);
    let mut tx = shop.pool.begin().await.unwrap();
    let members = (0..700).map(|it| shop.receipt(it)).chain([shop.receipt(700).queue("broken")]);
    exq::batch(members).in_transaction(&mut tx).await.unwrap();
    tx.commit().await.unwrap();
    let (_relay, api) = (shop.relay().await, shop.client.api());
    shop.is_relayed().await;

    let dead = api.dead().page(0, 1).await.unwrap().remove(0);
    let [row]: [String; 1] = serde_json::from_str(dead.args().unwrap()).unwrap();
    shop.redis.run(&["DEL", "exq:queue:broken"]);
    shop.insert(&row).await;
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, Vec::from_iter(0..700));
    assert_eq!(api.queue("broken").count().await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backlog_is_read_by_its_index_whatever_the_statistics_say() {
    const ROWS: i64 = 10_000;
    for analyzes_empty_table in [false, true] {
        let shop = Shop::open().await;
        if analyzes_empty_table {
            shop.commit([0]).await;
            sqlx::raw_sql("DELETE FROM exq_outbox; ANALYZE exq_outbox")
                .execute(&shop.pool)
                .await
                .unwrap();
        }
        shop.commit(0..ROWS).await;
        let (relay, queue) = (shop.relay().await, shop.client.api().queue("mail"));
        eventually_async("the jobs", async || queue.count().await.unwrap() == ROWS as u64).await;
        relay.shutdown().await.unwrap();
        // A session reports its statistics when it ends.
        shop.pool.close().await;

        let pool = PgPool::connect(&shop.postgres.url()).await.unwrap();
        let statistics = async || -> (i64, i64) {
            let sql = "SELECT n_tup_del, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables \
                       WHERE relname = 'exq_outbox'";
            sqlx::query_as(sql).fetch_one(&pool).await.unwrap()
        };
        eventually_async("the statistics", async || statistics().await.0 >= ROWS).await;
        let (_, visited) = statistics().await;
        assert!(visited <= 3 * ROWS, "{visited} rows were visited");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_jobs_are_relayed_in_order_among_small_ones() {
    let (shop, padding) = (Shop::open().await, "x".repeat((16 << 20) - 1024));
    let job = |order| match order {
        1 | 2 => shop.receipt(order).field("padding", &padding),
        _ => shop.receipt(order),
    };
    let mut tx = shop.pool.begin().await.unwrap();
    exq::enqueue_all((0..4).map(job)).in_transaction(&mut tx).await.unwrap();
    tx.commit().await.unwrap();
    let _relay = shop.relay().await;
    shop.is_relayed().await;
    assert_eq!(shop.receipts().await, [0, 1, 2, 3]);
}
