//! Runs every program in `examples/`, and checks what it prints.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::LazyLock;

use exq_harness::{Cluster, Redis};
use exq_tests::cargo;
use exq_tests::workers::Program;

/// Makes two tests for each example: one as it is, and one with `REDIS_URL` set. It must exit by
/// itself, having printed one line for each text, in any order.
macro_rules! examples {
    ($($name:ident: $lines:expr,)*) => {
        const TESTED: &[&str] = &["axum", "checkout", "dashboard", "pipeline", "prometheus", "shards", $(stringify!($name)),*];

        $(mod $name {
            #[test]
            fn runs_in_memory() {
                super::check(super::example(stringify!($name)), &$lines);
            }

            #[test]
            fn runs_on_redis() {
                super::check_on_redis(stringify!($name), &$lines);
            }
        })*
    };
}

examples! {
    quickstart: [
        "welcome, user 42 (en)",
        "refused a duplicate of job",
        "charged order 7 on attempt 2",
        "the scheduled job ran",
    ],
    limits: [
        "resuming mail: 6 waiting, 1 at once and 2 per 500ms",
        "sent mail 1", "sent mail 2", "sent mail 3", "sent mail 4", "sent mail 5", "sent mail 6",
    ],
    webhooks: [
        "acme answered 429",
        "acme/orders got event 1", "acme/orders got event 2", "acme/orders got event 3",
        "acme/stock got event 1", "acme/stock got event 2", "acme/stock got event 3",
        "initech/orders got event 1", "initech/orders got event 2", "initech/orders got event 3",
    ],
    batches: [
        "started batch",
        "resized photo 1",
        "resized photo 2",
        "resized photo 3",
        "published album 7",
        "4 of 4 jobs succeeded",
    ],
    import: [
        "attempt 1 starts at page 0", "imported page 0", "imported page 1",
        "attempt 2 starts at page 2", "imported page 2", "imported page 3",
        "400 rows in all",
    ],
    debounce: ["called off the reminder", "indexed version 5 of document 3"],
    cron: ["checked the stock in Lyon"],
    middleware: ["SendInvoice[1] failed: initech is suspended", "sent invoice 2 for acme"],
    snooze: ["is at 0%", "is at 50%", "fetched export 7, still on attempt 1"],
    testing: ["welcome, user 42"],
    unique: [
        "charged order 7",
        "refused a second charge",
        "reindexed document 3",
        "sent one digest to user 42",
    ],
}

#[test]
fn axum_runs_what_its_handler_enqueues_until_it_is_terminated() {
    let redis = Redis::start();
    for url in ["memory://".to_owned(), redis.url()] {
        let server = example("axum").env("REDIS_URL", url).env("LISTEN", "127.0.0.1:0").spawn();
        let line = server.wait_for_line("listening on ");
        let mut stream = TcpStream::connect(line.split_whitespace().last().unwrap()).unwrap();
        stream.set_read_timeout(Some(exq_harness::DEADLINE)).unwrap();

        let form = "email=ada%40example.com";
        let request = format!(
            "POST /sign-up HTTP/1.0\r\nContent-Type: application/x-www-form-urlencoded\r\n\
             Content-Length: {}\r\n\r\n{form}",
            form.len()
        );
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 202 "), "{response}");

        server.wait_for_line(r#"welcome, "ada@example.com""#);
        server.terminate();
        assert!(server.wait().success());
    }
    assert_eq!(redis.query::<u64>(&["GET", "axum:stat:processed"]), 1);
}

#[test]
fn pipeline_shows_its_progress_and_goes_on_in_another_process() {
    let redis = Redis::start();
    let start = || {
        let server = example("pipeline").env("REDIS_URL", redis.url());
        let server = server.env("LISTEN", "127.0.0.1:0").spawn();
        let address = server.wait_for_line("listening on ").replace("listening on ", "");
        (server, address)
    };
    let post = |address: &str, path: &str| {
        exq_tests::http::send(address, &format!("POST {path} HTTP/1.0\r\n\r\n"))
    };

    let (first, address) = start();
    let run = format!("/runs/{}", post(&address, "/videos/7").1);
    let status = || exq_tests::http::get(&address, &run).1;
    exq_harness::eventually("the wait for approval", || status() == "resting, 2 of 3\n");
    first.kill();

    let (second, address) = start();
    assert_eq!(post(&address, &format!("{run}/approve")).0, 200);
    let result = exq_tests::http::get(&address, &format!("{run}/result"));
    assert_eq!(result, (200, "7-480p.mp4\n7-720p.mp4\n7-1080p.mp4\n".into()));
    assert_eq!(post(&address, &format!("{run}/approve")).0, 409);
    assert_eq!(post(&address, "/runs/nobody/approve").0, 404);
    second.wait_for_line("told the customer");
    assert!(!second.stdout().contains("probed"));
}

#[test]
fn prometheus_serves_the_metrics_of_its_jobs() {
    let server = example("prometheus").env("LISTEN", "127.0.0.1:0").spawn();
    let line = server.wait_for_line("listening on ");
    let address = line.split_whitespace().last().unwrap();
    let expected = [
        r#"exq_runs_total{class="Resize",queue="photos",outcome="done"}"#,
        r#"exq_run_duration_seconds_bucket{class="Resize",queue="photos",le="+Inf"}"#,
        r#"exq_queue_size{queue="photos"}"#,
    ];
    exq_harness::eventually("the metrics", || {
        let (status, page) = exq_tests::http::get(address, "/metrics");
        status == 200 && expected.iter().all(|series| page.contains(series))
    });
    server.terminate();
    assert!(server.wait().success());
}

#[test]
fn dashboard_shows_its_jobs_until_it_is_terminated() {
    let server = example("dashboard").env("LISTEN", "127.0.0.1:0").spawn();
    let line = server.wait_for_line("the dashboard is at http://");
    exq_harness::eventually("a dead job on the dashboard", || {
        let (status, page) = exq_tests::http::get(line.split('/').nth(2).unwrap(), "/dead");
        status == 200 && page.contains("mailbox is full")
    });
    server.terminate();
    assert!(server.wait().success());
}

#[test]
fn every_example_is_tested() {
    let files = fs::read_dir(cargo::workspace().join("examples")).unwrap();
    let found: BTreeSet<_> = files
        .filter_map(|file| {
            Some(file.unwrap().file_name().to_str()?.strip_suffix(".rs")?.to_owned())
        })
        .collect();
    assert_eq!(found, TESTED.iter().map(ToString::to_string).collect());
}

fn example(name: &str) -> Program {
    // The packages and features are those of `tests/run`, after which nothing is left to build.
    static TARGET: LazyLock<&Path> = LazyLock::new(|| {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
        let args = ["--workspace", "--all-features", "--examples", "--locked"];
        cargo::build(cargo::workspace(), target, &args);
        target
    });
    Program::at(TARGET.join("debug/examples").join(name))
}

fn check(example: Program, expected: &[&str]) {
    let example = example.succeeds();
    let stdout = example.stdout();
    for text in expected {
        assert_eq!(stdout.lines().filter(|line| line.contains(text)).count(), 1, "{text:?}");
    }
    assert_eq!(stdout.lines().count(), expected.len());
}

fn check_on_redis(name: &str, expected: &[&str]) {
    let redis = Redis::start();
    check(example(name).env("REDIS_URL", redis.url()), expected);
    assert_ne!(redis.query::<u64>(&["DBSIZE"]), 0, "the example didn't use Redis");
}

#[test]
fn the_checkout_runs_the_jobs_of_its_committed_order_alone() {
    let postgres = exq_harness::Postgres::start();
    let lines = [
        "no order: the card is expired",
        "sent the receipt for order 2",
        "marked as failed: the warehouse has nothing for order 2",
    ];
    check(example("checkout").env("DATABASE_URL", postgres.url()), &lines);
}

#[test]
fn shards_spreads_its_tenants_over_a_cluster_of_three() {
    let lines = [0, 1, 2, 3, 4, 5].map(|it| format!("tenant {it} in {{shop-{}}}", it % 3 + 1));
    let (lines, cluster) = (lines.each_ref().map(String::as_str), Cluster::start());
    check(example("shards"), &lines);
    check(example("shards").env("REDIS_URL", cluster.url()), &lines);

    for node in cluster.nodes() {
        let [counter] = &node.query::<Vec<String>>(&["KEYS", "*:stat:processed"])[..] else {
            panic!("each shard should have one namespace");
        };
        assert_eq!(node.query::<u64>(&["GET", counter]), 2);
    }
}
