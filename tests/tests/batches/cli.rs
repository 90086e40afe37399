//! Batches on the command line.

use std::sync::Arc;

use exq_harness::{Redis, eventually_async};
use exq_tests::config;
use exq_tests::workers::{Fleet, Program};
use serde_json::{Value, json};

use crate::support::*;

type Finish = Arc<tokio::sync::Notify>;

#[exq::job(queue = "stalled")]
async fn stall(#[state] finish: Finish) {
    finish.notified().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_operator_reads_a_batch_deletes_its_members_and_forgets_it() {
    let redis = Redis::start();
    let (fleet, (client, api)) = (Fleet::new(&redis), connect(config(redis.url())).await);
    let run = |args: &[&str]| fleet.worker().args(args).succeeds();
    let json = |args: &[&str]| serde_json::from_str::<Value>(&run(args).stdout()).unwrap();
    assert_eq!(run(&["batches"]).stdout().trim(), "No batches.");

    let members = |count| (0..count).map(|_| member(&client, Act::Succeed));
    let older = watched(&client, members(1200)).await.unwrap();
    let batch = watched(&client, members(2).chain([member(&client, Act::Succeed).jid("j")]));
    let batch = batch.name("Invoices").await.unwrap();
    let id = batch.id();

    let listing = run(&["batches"]).stdout();
    let rows: Vec<Vec<_>> = listing.lines().map(|row| row.split_whitespace().collect()).collect();
    assert_eq!(rows[1][..6], [id, "Invoices", "running", "3", "3", "0"]);
    assert_eq!(rows[2][..5], [older.id(), "running", "1,200", "1,200", "0"]);
    assert!(run(&["batches", "--limit", "1"]).stderr().contains("--all"));
    assert_eq!(json(&["batches", "--json"])[1]["id"], older.id());
    assert_eq!(json(&["show", "j", "--json"])["batch"], id);

    let refusal = exq::batch(members(1)).name("n".repeat(256)).await.unwrap_err();
    assert!(refusal.to_string().contains("at most 255 bytes"), "{refusal}");

    run(&["delete", "queue:default", "--batch", id, "--yes"]);
    let status = json(&["batch", &format!(" {}\r", id.to_uppercase()), "--json"]);
    let fields = ["state", "total", "pending", "failed"].map(|field| &status[field]);
    assert_eq!(json!(fields), json!(["failed", 3, 0, 3]));
    assert_eq!(fired(&api).await, ["Complete"]);

    run(&["forget-batch", id]);
    let error = fleet.worker().args(["batch", id]).fails().stderr();
    assert!(error.contains(&format!("there is no batch {id:?}")), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_deploy_check_reads_running_jobs_and_callbacks() {
    let redis = Redis::start();
    let (client, _api) = connect(config(redis.url())).await;
    let batch = exq::batch([client.enqueue(Stall {}).queue("default").jid("member")]);
    let batch = batch.on_success(client.enqueue_raw("Gone", [1])).await.unwrap();
    let mut app = exq::App::new(config(redis.url()).queues(["default"]));
    let finish = Finish::default();
    app.state(finish.clone()).state(Snoozed::default());
    let workers = app.start().await.unwrap();
    eventually_async("the member to run", async || {
        !redis.query::<bool>(&["EXISTS", "exq:queue:default"])
    })
    .await;

    // That program has neither job.
    let report = Program::named("shop").set("url", redis.url()).args(["check"]).fails().stdout();
    assert!(report.contains("Stall: 1 job, such as member in running"), "{report}");
    assert!(report.contains(&format!(" in batch:{}", batch.id())), "{report}");
    finish.notify_one();
    workers.shutdown().await.unwrap();
}
