//! Makes the job that a death enqueues. No I/O.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Problem, Registry};
use crate::config::check_queue_name;
use crate::store::{Due, NewJob};
use crate::wire::{ActiveJob, Death, Draft, OnDead, Payload, Route, Timestamp, new_jid};

/// The peers' fields that describe the dead job itself.
const NOT_INHERITED: [&str; 6] =
    [ActiveJob::FIELD, "backtrace", "dead", "error_backtrace", "retry_for", "retry_queue"];

/// The hook that a job's payload names, or else its class. A hook has none.
pub(super) fn hook(
    job: &Payload<'_>,
    jid: &str,
    problem: &Problem,
    now: Timestamp,
) -> Option<NewJob> {
    let (fields, call) = (job.rewrite(), job.call());
    let named = fields.get(OnDead::FIELD).and_then(|json| serde_json::from_str(json).ok());
    let hook: OnDead = named.or_else(|| Registry::spec_of(&call.class)?.hook())?;
    if fields.get(Death::FIELD).is_some() || check_queue_name(&hook.queue).is_err() {
        return None;
    }

    let is_custom =
        |(name, _): &(&str, _)| !Draft::is_reserved(name) && !NOT_INHERITED.contains(name);
    let custom = fields.fields().filter(is_custom);
    let mut extra: BTreeMap<_, _> = custom.map(|(name, json)| (name.into(), json.into())).collect();
    let death = Death {
        jid: jid.to_owned(),
        class: call.class.into_owned(),
        error_class: problem.class.clone(),
        cause: problem.message.clone(),
    };
    extra.insert(Death::FIELD.to_owned(), json!(death).to_string());

    // The worker that meets the hook adds whatever else of a route its class declares.
    let priority = hook.priority.and_then(|name| name.parse().ok()).unwrap_or_default();
    let partition = job.route().map(|route| route.partition).filter(|name| !name.is_empty());
    let (route, jid) =
        (partition.map(|partition| Route { partition, priority, ..Route::default() }), new_jid());
    let draft = Draft {
        class: &hook.class,
        args: &call.args,
        queue: &hook.queue,
        jid: &jid,
        max_retries: hook.retry,
        created_at: now,
        enqueued_at: now,
        uniqueness: None,
        route: route.as_ref(),
        extra: &extra,
    };
    let (payload, queue) = (draft.to_json().ok()?, hook.queue.into());
    Some(NewJob {
        payload,
        jid,
        queue,
        due: Due::Now,
        lock: None,
        keep_result: None,
        is_from_job: false,
    })
}
