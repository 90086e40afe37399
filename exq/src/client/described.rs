//! A job that is given as JSON, for a program to enqueue later: a row that plain SQL wrote to an outbox, or the
//! job of a stored schedule. Both are stored, so no field may change its name or its meaning.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Request, Role};
use crate::Result;
use crate::job::{Routing, Spec, text_of};
use crate::store::Due;
use crate::wire::Timestamp;

/// Times and durations are seconds. An option that is absent or `null` is left to the job's attribute.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Described {
    pub class: String,
    pub args: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_retries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_for: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_until: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unique_token: Option<String>,

    // A schedule has none of the rest.
    #[serde(skip_serializing)]
    jid: Option<String>,
    #[serde(skip_serializing)]
    delay: Option<f64>,
    #[serde(skip_serializing)]
    at: Option<f64>,
    #[serde(skip_serializing)]
    replace: Option<bool>,
    #[serde(skip_serializing)]
    partition: Option<Box<RawValue>>,
    #[serde(skip_serializing)]
    ordered_by: Option<Box<RawValue>>,
    #[serde(skip_serializing)]
    priority: Option<String>,
    #[serde(skip_serializing)]
    fields: Option<BTreeMap<String, Box<RawValue>>>,
}

impl Described {
    pub fn new(class: String, args: Option<Box<RawValue>>) -> Self {
        Self { class, args, ..Self::default() }
    }

    pub fn args(&self) -> &str {
        self.args.as_deref().map_or("[]", RawValue::get)
    }

    /// `spec` is given if this program knows the class. A delay is shortened by the `age`.
    pub fn into_request(self, spec: Option<&'static Spec>, age: Duration) -> Result<Request> {
        let mut request = Request::of_json(spec, &self.class, self.args())?;
        let seconds = |name, seconds| {
            let problem =
                || request.refusal(format_args!("its `{name}` is no number of seconds from 0 up"));
            Duration::try_from_secs_f64(seconds).map_err(|_| problem())
        };
        let unique_for = self.unique_for.map(|period| seconds("unique_for", period)).transpose()?;
        let due = match (self.delay, self.at) {
            (None, None) => Due::Now,
            (Some(delay), None) => Due::In(seconds("delay", delay)?.saturating_sub(age)),
            (None, Some(time)) => Due::At(Timestamp::from_secs(time)),
            (Some(_), Some(_)) => return Err(request.refusal("it has `delay` and `at`; give one")),
        };
        let name = |json: Box<RawValue>| text_of(json.get());
        request.routing = Routing {
            partition: self.partition.and_then(name),
            sequence: self.ordered_by.and_then(name),
            priority: self.priority.map(|text| text.parse()).transpose()?,
            holds: None,
        };
        request.queue = self.queue.map_or(request.queue, Into::into);
        request.max_retries = self.max_retries.or(request.max_retries);
        request.unique_for = unique_for.or(request.unique_for);
        request.unique_until = self.unique_until.map(|text| text.parse()).transpose()?;
        (request.due, request.jid, request.unique_token) = (due, self.jid, self.unique_token);
        request.replace = self.replace.unwrap_or_default();
        request.role = if spec.is_some() { Role::Own } else { Role::Relayed };
        self.fields
            .iter()
            .flatten()
            .try_for_each(|(name, json)| request.set_json_field(name, json.get()))?;
        Ok(request)
    }
}
