//! Jobs as the peers write them, and as they must find them afterwards.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use exq_tests::jobs_in_list;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::samples;
use crate::support::{FailJob, Invoice, Site, sorted};

/// The fields of a payload, each with its exact text.
fn fields(payload: &str) -> BTreeMap<String, &str> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(payload).unwrap();
    fields.into_iter().map(|(name, value)| (name, value.get())).collect()
}

fn seconds_ago(seconds: u64) -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap() - Duration::from_secs(seconds)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_sample_runs_with_its_real_class_and_arguments() {
    let (site, mut expected) = (Site::new("exq"), Vec::new());
    for job in samples::jobs() {
        site.push(&job);
        let job: Value = serde_json::from_str(&job).unwrap();
        expected.push(match job["class"].as_str().unwrap() {
            class if class.ends_with("Wrapper") => json!(["WelcomeJob", [42, {"plan": "basic"}]]),
            class => json!([class.replace('.', "::"), job["args"]]),
        });
    }
    let _workers = site.work(site.config()).await;
    assert_eq!(sorted(site.runs.wait_for(expected.len())), sorted(expected));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_sample_keeps_its_arguments_and_unknown_fields_through_failure_and_death() {
    const REWRITTEN: &str = "queue enqueued_at failed_at retried_at retry_count error_class error_message error_backtrace";
    let site = Site::new("exq");
    site.runs.fail();
    // Some samples share a jid, and some have none.
    let numbered = samples::jobs().into_iter().enumerate().map(|(number, job)| {
        format!(r#"{{"sample":{number},"odd":[1.0e+20,18446744073709551616,{{}}],{}"#, &job[1..])
    });
    let jobs: Vec<_> = numbered.collect();
    jobs.iter().for_each(|job| site.push(job));
    let _workers =
        site.work(site.config().queues(["default", "low"]).scheduler_enable(false)).await;

    let checked = |set: &str| {
        let entries: Vec<String> = site.redis.query(&["ZRANGE", &site.key(set), "0", "-1"]);
        for entry in &entries {
            let after = fields(entry);
            let mut before = fields(&jobs[after["sample"].parse::<usize>().unwrap()]);
            before.retain(|name, _| !REWRITTEN.split(' ').any(|rewritten| rewritten == name));
            assert!(before.iter().all(|(name, text)| after[name] == *text), "{before:?}: {entry}");

            // What the peers' schedulers and dashboards can't do without.
            let job: Value = serde_json::from_str(entry).unwrap();
            assert!(job["queue"].is_string() && job["jid"].is_string(), "{entry}");
            assert!(job["failed_at"].is_number() && job["retried_at"].is_f64(), "{entry}");
            assert!(job["retry_count"].is_u64() && !job["retry"].is_null(), "{entry}");
            assert_eq!(job["error_message"], "boom from Rust");
        }
        entries.len() as u64
    };

    let retries = site.client().await.api().retries();
    let mut failures = jobs.len() as u64;
    site.wait_for_failures(failures).await;
    assert!(checked("retry") > 0);
    while checked("retry") > 0 {
        failures += retries.run_all_now().await.unwrap();
        site.wait_for_failures(failures).await;
    }
    let kept = jobs.iter().filter(|job| !job.contains(r#""dead":false"#));
    assert_eq!(checked("dead"), kept.count() as u64);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_spelling_of_a_class_finds_its_job() {
    let site = Site::new("exq");
    let spellings = [
        "Elixir.Billing.InvoiceJob",
        "Billing.InvoiceJob",
        "Billing::InvoiceJob",
        "Billing.InvoiceJob/run",
        "Billing::InvoiceJob/run",
    ];
    for class in spellings {
        site.push(&json!({"class": class, "args": [7]}).to_string());
    }
    let _workers = site.work(site.config()).await;
    assert_eq!(site.runs.wait_for(5), vec![json!(["Billing::InvoiceJob", [7]]); 5]);
}

/// Fails a job once, and tells where it went and what it became.
async fn after_failure(mut job: Value) -> Option<(&'static str, Value)> {
    let site = Site::new("exq");
    (job["class"], job["args"]) = (json!("FailJob"), json!(["x"]));
    site.push(&job.to_string());
    let _workers = site.work(site.config().max_retries(2)).await;
    site.wait_for_failures(1).await;
    ["retry", "dead"].into_iter().find_map(|set| Some((set, site.set(set).pop()?)))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_payloads_options_decide_where_a_failure_goes() {
    let (recently, long_ago) = (seconds_ago(5), seconds_ago(7200));
    let failing_since =
        |at: Value| json!({"retry": 9, "retry_for": 3600, "retry_count": 0, "failed_at": at});
    for (job, expected) in [
        (json!({}), Some("retry")),
        (json!({"retry": false}), Some("dead")),
        (json!({"retry": 0}), Some("dead")),
        (json!({"retry": true, "retry_count": 0}), Some("retry")),
        (json!({"retry": true, "retry_count": 1}), Some("dead")),
        (json!({"retry": 3, "retry_count": 1}), Some("retry")),
        // Exq counts from 1.
        (json!({"retry": 2, "retry_count": 1, "processor": null}), Some("retry")),
        (json!({"retry": 2, "retry_count": 2, "processor": null}), Some("dead")),
        (json!({"retry": 1, "dead": false}), Some("retry")),
        (json!({"retry": 0, "dead": false}), None),
        (failing_since(json!(recently.as_secs_f64())), Some("retry")),
        (failing_since(json!(long_ago.as_secs_f64())), Some("dead")),
        (failing_since(json!(recently.as_millis())), Some("retry")),
        (failing_since(json!(long_ago.as_millis())), Some("dead")),
    ] {
        assert_eq!(after_failure(job.clone()).await.map(|(set, _)| set), expected, "{job}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_first_failure_is_counted_as_the_jobs_producer_counts_it() {
    let uuid = "0f8f3a6e-5c1d-4b7a-9e2f-3d4c5b6a7988";
    for (job, count, has_processor) in [
        (json!({"jid": uuid}), 1, true),
        (json!({"jid": uuid, "created_at": 1.0}), 0, false),
        (json!({"jid": "a"}), 0, false),
        // As 0.1 left it after one failure.
        (json!({"jid": uuid, "retry_count": 0}), 2, true),
    ] {
        let (_, after) = after_failure(job.clone()).await.unwrap();
        let found = (after["retry_count"].as_u64(), after.get("processor").is_some());
        assert_eq!(found, (Some(count), has_processor), "{job}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_promoted_job_is_enqueued_at_its_due_time_in_its_producers_unit() {
    let (site, made, due) = (Site::new(""), seconds_ago(9000).as_secs(), seconds_ago(60).as_secs());
    let cases = [
        (json!({"created_at": made * 1000}), due, json!(due * 1000)),
        (json!({"enqueued_at": made as f64}), due, json!(due as f64)),
        (json!({"created_at": made as f64}), 0, json!(made as f64)),
    ];
    for (queue, (job, score, _)) in cases.iter().enumerate() {
        let mut job = job.clone();
        (job["class"], job["args"], job["queue"]) =
            (json!("A"), json!([]), json!(queue.to_string()));
        site.redis.run(&["ZADD", "schedule", &score.to_string(), &job.to_string()]);
    }
    let _workers = site.work(site.config()).await;
    site.wait_for_set("schedule", 0);
    for (queue, (_, _, expected)) in cases.iter().enumerate() {
        assert_eq!(
            jobs_in_list(&site.redis, &format!("queue:{queue}"))[0]["enqueued_at"],
            *expected
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_is_bound_for_its_retry_queue_or_else_the_list_it_came_from() {
    let (_, job) = after_failure(json!({"queue": "default", "retry_queue": "low"})).await.unwrap();
    assert_eq!(job["queue"], "low");
    let (_, job) = after_failure(json!({"queue": "other", "at": 1.0})).await.unwrap();
    assert_eq!((&job["queue"], job.get("at")), (&json!("default"), None));
}

#[tokio::test]
async fn a_new_job_is_written_as_every_peer_reads_it() {
    let site = Site::new("");
    let client = site.client().await;
    client.enqueue(Invoice { id: 7 }).await.unwrap();
    let due = UNIX_EPOCH + Duration::from_secs(4_000_000_000);
    client.enqueue(FailJob { text: "x".into() }).at(due).await.unwrap();

    let job = jobs_in_list(&site.redis, "queue:default").remove(0);
    assert_eq!((&job["class"], &job["retry"]), (&json!("Billing::InvoiceJob"), &json!(25)));
    assert!(job["created_at"].is_f64() && job["enqueued_at"].is_f64(), "{job}");
    let job = site.set("schedule").remove(0);
    assert_eq!((&job["enqueued_at"], job.get("at")), (&json!(4e9), None));
    assert_eq!(job["queue"], "default");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_active_job_is_the_same_unique_job_as_its_plain_form() {
    let site = Site::new("exq");
    let client = site.client().await;
    let unique = || client.enqueue(Invoice { id: 7 }).unique_for(Duration::from_secs(600));
    assert!(!unique().active_job().await.unwrap().is_conflict());
    assert!(unique().active_job().await.unwrap().is_conflict());
    assert!(unique().await.unwrap().is_conflict());

    let _workers = site.work(site.config()).await;
    assert_eq!(site.runs.wait_for(1), [json!(["Billing::InvoiceJob", [7]])]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_routed_active_job_waits_where_only_exq_fetches() {
    let site = Site::new("");
    let client = site.client().await;
    client.enqueue(Invoice { id: 7 }).active_job().partition("acme").await.unwrap();
    assert_eq!(site.redis.query::<u64>(&["LLEN", "queue:default"]), 0);

    let _workers = site.work(site.config()).await;
    assert_eq!(site.runs.wait_for(1), [json!(["Billing::InvoiceJob", [7]])]);
}
