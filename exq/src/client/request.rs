//! Turns a call's options, its job's options and the settings into what is stored.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

use crate::config::{Settings, check_queue_name};
use crate::job::{Routing, Spec, encode_args, encode_raw_args, unique_token};
use crate::store::{Due, Lock, NewJob};
use crate::wire::{
    ActiveJob, DEFAULT_QUEUE, Draft, Timestamp, Uniqueness, new_jid, without_elixir_prefix,
};
use crate::{Error, Job, Result, UniqueUntil};

/// A job's encoded arguments, and the options of one call. An option that is unset falls back to
/// the job's own.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    spec: Option<&'static Spec>,
    class: Cow<'static, str>,
    pub args: String,
    pub queue: Cow<'static, str>,
    pub due: Due,
    pub jid: Option<String>,
    pub max_retries: Option<u32>,
    pub unique_for: Option<Duration>,
    pub unique_until: Option<UniqueUntil>,
    pub unique_token: Option<String>,
    pub routing: Routing,
    pub active_job: bool,
    pub is_child: bool,
    pub extra: BTreeMap<String, String>,
}

fn invalid(class: &str, problem: impl Display) -> Error {
    Error::InvalidJob { class: class.to_owned(), problem: problem.to_string() }
}

impl Request {
    pub fn typed<J: Job>(job: &J, max_size: usize) -> Result<Self> {
        let args = encode_args(job, max_size).map_err(|e| invalid(J::NAME, e))?;
        Ok(Self::new(Some(J::SPEC), J::NAME.into(), args))
    }

    pub fn raw(class: &str, args: &impl Serialize, settings: &Settings) -> Result<Self> {
        let class = without_elixir_prefix(class).to_owned();
        if class.trim().is_empty() {
            return Err(invalid(
                "a job",
                "its class is empty; give the name that its worker knows",
            ));
        }
        let args = encode_raw_args(args, settings.max_job_size).map_err(|e| invalid(&class, e))?;
        Ok(Self::new(None, class.into(), args))
    }

    fn new(spec: Option<&'static Spec>, class: Cow<'static, str>, args: String) -> Self {
        Self {
            spec,
            class,
            args,
            queue: spec.map_or(DEFAULT_QUEUE, |spec| spec.queue).into(),
            due: Due::Now,
            jid: None,
            max_retries: spec.and_then(|spec| spec.max_retries),
            unique_for: spec.and_then(|spec| spec.unique_for),
            unique_until: None,
            unique_token: None,
            routing: Routing::default(),
            active_job: false,
            is_child: false,
            extra: BTreeMap::new(),
        }
    }

    pub fn class(&self) -> &str {
        &self.class
    }

    pub fn refusal(&self, problem: impl Display) -> Error {
        invalid(&self.class, problem)
    }

    pub fn set_field(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        if Draft::is_reserved(name) {
            return Err(self
                .refusal(format_args!("exq writes the field `{name}` itself; use another name")));
        }
        // The value is encoded as an argument, so that it gets the same checks.
        let array = encode_raw_args(&[value], usize::MAX)
            .map_err(|error| self.refusal(format_args!("its field `{name}`: {error}")))?;
        self.extra.insert(name.to_owned(), array[1..array.len() - 1].to_owned());
        Ok(())
    }

    /// Sets one of the fields that are reserved for exq.
    pub fn set_own_field(&mut self, name: &str, text: &str) {
        self.extra.insert(name.to_owned(), serde_json::Value::from(text).to_string());
    }

    pub fn into_job(mut self, settings: &Settings, now: Timestamp) -> Result<NewJob> {
        let keep_result = self.spec.and_then(|spec| spec.keep_result);
        let record = (keep_result.is_some() || self.is_child).then(new_jid);
        let jid = self.jid.take().or_else(|| record.clone()).unwrap_or_else(new_jid);
        let lock = self.lock(settings, now)?;
        let refuse = |problem: &dyn Display| invalid(&self.class, problem);
        check_queue_name(&self.queue).map_err(|problem| refuse(&problem))?;
        if jid.is_empty() {
            return Err(refuse(&"its `jid` is empty; leave it out to get a random one"));
        }
        let due_at = match self.due {
            Due::Now => now,
            Due::In(delay) => now.plus(delay),
            Due::At(time) => time.max(now),
        };
        if due_at == Timestamp::MAX {
            return Err(refuse(&"it would be due after the year 4999; give an earlier time"));
        }

        let for_resque = settings.resque_queues.iter().any(|name| *name == self.queue);
        let route = self.routing.route(self.spec, &self.args, &self.queue, &jid, now);
        let mut route = route.map_err(|problem| refuse(&problem))?;
        if record.is_some() {
            route.get_or_insert_default().record = record;
        }
        if for_resque && route.is_some() {
            return Err(refuse(&format_args!(
                "the queue {:?} is shared with Resque, which would never see a job with a \
                 partition, an order, a priority, a result or a parent; use a queue that is not in \
                 `resque_queues`",
                self.queue,
            )));
        }

        let until = self.unique_until.or(self.spec.map(|spec| spec.unique_until));
        let wrapper = self.active_job.then(|| {
            let (class, args, queue) = (&*self.class, &*self.args, &*self.queue);
            let job = ActiveJob { class, args, queue, for_resque, now };
            self.extra.insert(ActiveJob::FIELD.to_owned(), job.real_class());
            job.wrapper()
        });
        let draft = Draft {
            class: wrapper.as_ref().map_or(&self.class, |wrapper| &wrapper.class),
            args: wrapper.as_ref().map_or(&self.args, |wrapper| &wrapper.args),
            queue: &self.queue,
            jid: &jid,
            max_retries: self.max_retries.unwrap_or(settings.max_retries),
            created_at: now,
            enqueued_at: due_at,
            uniqueness: lock.as_ref().map(|lock| Uniqueness {
                token: &lock.token,
                until: until.unwrap_or_default().as_str(),
                period: lock.period,
            }),
            route: route.as_ref(),
            extra: &self.extra,
        };
        let payload = draft.to_json().map_err(|problem| refuse(&problem))?;
        if payload.len() > settings.max_job_size {
            return Err(refuse(&format_args!(
                "it is {} bytes, and `max_job_size` is {}; store the data elsewhere and pass its id",
                payload.len(),
                settings.max_job_size,
            )));
        }
        Ok(NewJob {
            payload,
            jid,
            queue: self.queue,
            due: self.due,
            lock,
            keep_result,
            is_from_job: super::in_job(),
        })
    }

    fn lock(&mut self, settings: &Settings, now: Timestamp) -> Result<Option<Lock>> {
        let refuse = |problem| Err(invalid(&self.class, problem));
        let period = match (self.unique_for, &self.unique_token, self.unique_until) {
            (None, None, None) => return Ok(None),
            (None, Some(_), _) => return refuse("`unique_token` needs `unique_for`; add that too"),
            (None, _, Some(_)) => return refuse("`unique_until` needs `unique_for`; add that too"),
            (Some(Duration::ZERO), ..) => return refuse("`unique_for` must be longer than zero"),
            (_, Some(token), _) if token.is_empty() => {
                return refuse("its `unique_token` is empty");
            }
            (Some(period), ..) => period.min(Timestamp::MAX.since(now)),
        };
        let token = self.unique_token.take().unwrap_or_else(|| {
            let by = self.spec.and_then(|spec| spec.unique_by);
            unique_token(settings.unique_tokens, &self.queue, &self.class, &self.args, by)
        });
        Ok(Some(Lock { token, period }))
    }
}
