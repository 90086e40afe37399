//! The feature `opentelemetry`.

use exq::App;
use exq_harness::{Redis, eventually_async};
use opentelemetry::trace::{SpanId, SpanKind, Status, TraceContextExt};
use opentelemetry_sdk::trace::SpanData;
use serde_json::json;
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::{Act, RECORDED, config, serve};

/// Waits until `N` spans of this name have ended, and gives them by their start.
async fn spans<const N: usize>(name: &str) -> [SpanData; N] {
    let ended = async || {
        let mut spans = RECORDED.0.get_finished_spans().unwrap();
        spans.retain(|span| span.name == name);
        spans.sort_by_key(|span| span.start_time);
        spans.try_into().ok()
    };
    eventually_async(name, ended).await
}

fn attribute(span: &SpanData, key: &str) -> Option<String> {
    span.attributes.iter().find(|each| each.key.as_str() == key).map(|each| each.value.to_string())
}

fn act(how: &str) -> Act {
    Act { how: how.into() }
}

#[tokio::test]
async fn a_trace_runs_from_the_caller_through_every_attempt() {
    let supervisor = serve("traced").await;
    let request = tracing::info_span!("request");
    let caller = request.context().span().span_context().clone();
    let job = supervisor.client().enqueue(act("fail once")).queue("traced");
    let enqueued = job.into_future().instrument(request).await.unwrap();

    let [send] = spans("send traced").await;
    assert_eq!((&send.span_kind, send.parent_span_id), (&SpanKind::Producer, caller.span_id()));
    let [first, second] = spans("process traced").await;
    for run in [&first, &second] {
        assert_eq!(run.span_kind, SpanKind::Consumer);
        assert_eq!(run.parent_span_id, send.span_context.span_id());
        assert_eq!(run.links[0].span_context.span_id(), send.span_context.span_id());
    }
    for (span, operation) in [(&send, "send"), (&first, "process"), (&second, "process")] {
        assert_eq!(span.span_context.trace_id(), caller.trace_id());
        for (key, value) in [
            ("messaging.system", "exq"),
            ("messaging.operation.name", operation),
            ("messaging.operation.type", operation),
            ("messaging.destination.name", "traced"),
            ("messaging.message.id", enqueued.jid()),
        ] {
            assert_eq!(attribute(span, key).as_deref(), Some(value), "{key}");
        }
    }
    assert_eq!(first.status, Status::error("not yet"));
    assert_eq!(attribute(&first, "error.type").as_deref(), Some("Error"));
    assert_eq!((attribute(&second, "error.type"), second.status), (None, Status::Unset));
}

#[tokio::test]
async fn a_trace_runs_from_a_parent_to_its_child_and_back() {
    let supervisor = serve("family").await;
    supervisor.subscribe("family", 1).unwrap();
    supervisor.client().enqueue(act("call")).queue("family").await.unwrap();

    let [parent, child, resumed] = spans("process family").await;
    let [sent, called] = spans("send family").await;
    let id = |span: &SpanData| span.span_context.span_id();
    assert_eq!([parent.parent_span_id, resumed.parent_span_id], [id(&sent); 2]);
    assert_eq!([called.parent_span_id, child.parent_span_id], [id(&parent), id(&called)]);
    assert_eq!(parent.status, Status::Unset);
}

#[tokio::test]
async fn jobs_that_are_enqueued_together_share_one_send() {
    let supervisor = serve("together").await;
    let job = || supervisor.client().enqueue(act("succeed")).queue("together");
    exq::enqueue_all([job(), job()]).await.unwrap();

    let [send] = spans("send together").await;
    assert_eq!(attribute(&send, "messaging.batch.message_count").as_deref(), Some("2"));
    for run in spans::<2>("process together").await {
        assert_eq!(run.parent_span_id, send.span_context.span_id());
    }
}

#[tokio::test]
async fn a_context_that_is_in_the_job_already_is_kept() {
    let (trace, parent) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
    let supervisor = serve("foreign").await;
    let job = supervisor.client().enqueue(act("succeed")).queue("foreign");
    job.field("traceparent", format!("00-{trace}-{parent}-01")).await.unwrap();

    let [run] = spans("process foreign").await;
    assert_eq!(run.span_context.trace_id().to_string(), trace);
    assert_eq!(run.parent_span_id.to_string(), parent);
}

#[tokio::test]
async fn a_trace_links_to_and_from_elixirs_exq() {
    const HEADERS: &str = "trace_propagation_headers";
    let (trace, redis) = ("4bf92f3577b34da6a3ce929d0e0e4737", Redis::start());
    let supervisor = App::new(config(&redis.url()).queues(["from elixir"])).start().await.unwrap();
    let job = |queue| supervisor.client().enqueue(act("succeed")).queue(queue);
    let headers = json!({ "traceparent": format!("00-{trace}-00f067aa0ba902b7-01") });
    let payload = json!({ "class": "Act", "args": ["succeed"], "jid": "1", HEADERS: headers });
    redis.run(&["LPUSH", "exq:queue:from elixir", &payload.to_string()]);
    let [run] = spans("process from elixir").await;
    assert_eq!(run.span_context.trace_id().to_string(), trace);

    let stored = async |queue| {
        let stored = supervisor.api().queue(queue).page(0, 1).await.unwrap().remove(0);
        serde_json::from_slice::<serde_json::Value>(stored.raw()).unwrap()
    };
    job("to elixir").await.unwrap();
    let [send] = spans("send to elixir").await;
    let parent = stored("to elixir").await[HEADERS]["traceparent"].to_string();
    assert!(parent.contains(&send.span_context.span_id().to_string()), "{parent}");

    job("by hand").field(HEADERS, &headers).await.unwrap();
    let kept = stored("by hand").await;
    assert!(kept[HEADERS] == headers && kept["traceparent"].is_string(), "{kept}");
}

#[tokio::test]
async fn a_job_with_an_unreadable_context_starts_a_trace() {
    let supervisor = serve("garbled").await;
    for context in [json!("00-nonsense"), json!({"a": 1})] {
        let job = supervisor.client().enqueue(act("succeed")).queue("garbled");
        job.field("traceparent", context).await.unwrap();
    }
    for run in spans::<2>("process garbled").await {
        assert_eq!((run.parent_span_id, run.links.len()), (SpanId::INVALID, 0));
    }
}

#[tokio::test]
async fn a_refused_enqueue_is_an_error() {
    let supervisor = serve("refused").await;
    supervisor.client().enqueue(act("succeed")).queue("refused").jid("").await.unwrap_err();
    let [send] = spans("send refused").await;
    assert!(matches!(send.status, Status::Error { .. }));
    assert_eq!(attribute(&send, "error.type").as_deref(), Some("exq::InvalidJob"));
}

#[tokio::test]
async fn arguments_stay_out_of_traces() {
    let supervisor = serve("private").await;
    let job = supervisor.client().enqueue_raw("Act", json!([["hunter2"]])).queue("private");
    job.max_retries(0).await.unwrap();
    let [run] = spans("process private").await;
    assert_eq!(attribute(&run, "error.type").as_deref(), Some("exq::InvalidArguments"));
    assert!(!format!("{run:?}").contains("hunter2"));
}
