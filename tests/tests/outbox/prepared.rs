//! Prepared jobs, for any database.

use exq::{Error, Prepared};
use exq_harness::Proxy;
use serde_json::Value;

use crate::*;

/// As a database's JSON type gives it back.
fn stored(row: &Prepared) -> Prepared {
    serde_json::from_value(serde_json::to_value(row).unwrap()).unwrap()
}

async fn mail(client: &Client) -> u64 {
    client.api().queue("mail").count().await.unwrap()
}

#[tokio::test]
async fn a_repeat_stores_nothing_until_it_is_confirmed() {
    let redis = Redis::start();
    let proxy = Proxy::start(&redis);
    for url in ["memory://".to_owned(), proxy.url()] {
        let client = Client::connect(config(url)).await.unwrap();
        let receipts = |count| (0..count).map(|order| client.enqueue(SendReceipt { order }));
        let mut rows = exq::enqueue_all(receipts(1200)).prepare().await.unwrap();
        rows.insert(700, exq::batch(receipts(600)).prepare().await.unwrap());
        let rows: Vec<_> = rows.iter().map(stored).collect();
        assert_eq!(mail(&client).await, 0);

        client.enqueue_prepared(&rows[..10]).await.unwrap();
        proxy.drop_reply_to(rows[10].jid());
        let answers = client.enqueue_prepared(&rows).await.unwrap();
        assert!(answers.iter().zip(&rows).all(|(answer, row)| answer.jid() == row.jid()));
        assert_eq!(answers.iter().filter(|it| it.is_conflict()).count(), 10);
        client.api().forget_batch(rows[700].jid()).await.unwrap();
        assert!(
            client.enqueue_prepared(rows.clone()).await.unwrap().iter().all(|it| it.is_conflict())
        );
        assert_eq!(mail(&client).await, 1800);

        let marks = || redis.query::<Vec<String>>(&["KEYS", "exq:xq:prepared:*"]);
        assert!(
            marks()
                .iter()
                .take(9)
                .all(|key| (86_000..=86_400).contains(&redis.query::<i64>(&["TTL", key])))
        );
        client.confirm_prepared(&rows).await.unwrap();
        assert_eq!(marks().len(), 0);
    }
}

#[exq::test]
async fn a_delay_counts_from_the_call() {
    let row = SendReceipt::enqueue_in(HOUR, 1).prepare().await.unwrap();
    exq::testing::advance(HOUR / 2).await;
    Client::current().unwrap().enqueue_prepared([row]).await.unwrap();
    assert_eq!(exq::testing::advance(HOUR / 3).await.len(), 0);
    assert_eq!(exq::testing::advance(HOUR / 5).await.len(), 1);
}

#[exq::test]
async fn a_damaged_or_foreign_row_is_refused_before_any_is_stored() {
    let (client, good) =
        (Client::current().unwrap(), Reindex::enqueue(1, 1).prepare().await.unwrap());
    let changed = |pointer: &str, value: Value| {
        let mut json = serde_json::to_value(&good).unwrap();
        *json.pointer_mut(pointer).unwrap() = value;
        serde_json::from_value::<Prepared>(json)
    };
    assert!(changed("/exq_prepared", 2.into()).unwrap_err().to_string().contains("upgrade exq"));
    for (pointer, value) in [
        ("/namespace", "other".into()),
        ("/content/job/payload", "{".into()),
        ("/content/job/payload", r#"{"class":"A","args":[]}"#.into()),
        ("/content/job/queue", "".into()),
        ("/content/job/delay", (-1).into()),
    ] {
        let result = client.enqueue_prepared([&good, &changed(pointer, value).unwrap()]).await;
        assert!(matches!(result, Err(Error::InvalidInput { .. })), "{pointer}");
    }
    assert!(exq::testing::pending().await.is_empty());
}

/// Users' databases hold such rows, so this text never changes.
#[exq::test]
async fn version_1_is_read() {
    let rows = r#"[
      {"exq_prepared":1,"id":"a1","namespace":"exq","made_at":1798218426.5,"content":{"job":{
        "payload":"{\"exq_route\":\":normal#0a\",\"class\":\"Reindex\",\"args\":[1,2],\"jid\":\"0a\"}",
        "jid":"0a","queue":"default","at":4000000000.0,"keep_result":3600.0,
        "unique":{"token":"t","period":60.0,"if_held":"replace","within":null}}}},
      {"exq_prepared":1,"id":"a2","namespace":"exq","made_at":1798218426.5,"content":{"batch":{
        "id":"0b","has_chosen_id":false,"name":"old","on_success":[],
        "members":[{"payload":"{\"class\":\"SendReceipt\",\"args\":[7]}","jid":"m","queue":"mail","delay":0.0}],
        "on_complete":[{"payload":"{\"class\":\"SendReceipt\",\"args\":[8]}","jid":"c","queue":"mail"}]}}}
    ]"#;
    let client = Client::current().unwrap();
    client.enqueue_prepared(serde_json::from_str::<Vec<Prepared>>(rows).unwrap()).await.unwrap();
    assert!(client.withdraw("t").await.unwrap());
    assert_eq!((client.api().batch("0b").await.unwrap().pending, mail(&client).await), (1, 1));
}
