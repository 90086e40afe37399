//! Turns a call's options, its job's options and the settings into what is stored.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

use crate::config::{Settings, check_queue_name};
use crate::job::{Routing, Spec, Typed, encode_raw_args, unique_token};
use crate::store::{Due, IfHeld, Lock, NewJob};
use crate::wire::{
    ActiveJob, DEFAULT_QUEUE, Draft, OnDead, TICK_FIELD, Timestamp, Uniqueness, new_jid,
    without_elixir_prefix,
};
use crate::{Error, Result, UniqueUntil};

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
    pub replace: bool,
    pub routing: Routing,
    pub active_job: bool,
    pub role: Role,
    pub extra: BTreeMap<String, String>,
}

/// Why a job is enqueued, where that changes what is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Own,
    Child,
    Member,
    /// It takes no unique lock, since a conflict would keep it from firing.
    Callback,
    /// It is stored for another program, so this one's `max_retries` setting doesn't apply.
    Relayed,
}

pub(super) fn invalid(class: &str, problem: impl Display) -> Error {
    Error::InvalidJob { class: class.to_owned(), problem: problem.to_string() }
}

impl Request {
    pub fn typed(job: &Typed<'_>, max_size: usize) -> Result<Self> {
        let args = job.encode(max_size).map_err(|e| invalid(job.spec.name, e))?;
        Ok(Self::new(Some(job.spec), job.spec.name.into(), args))
    }

    pub fn raw(class: &str, args: &impl Serialize, max_size: usize) -> Result<Self> {
        let args = encode_raw_args(args, max_size).map_err(|e| invalid(class, e))?;
        Self::of_json(None, class, &args)
    }

    /// `spec` is given if this program knows the class. `args` is JSON.
    pub fn of_json(spec: Option<&'static Spec>, class: &str, args: &str) -> Result<Self> {
        let class = spec.map_or(without_elixir_prefix(class), |spec| spec.name).to_owned();
        if class.trim().is_empty() {
            return Err(invalid(
                "a job",
                "its class is empty; give the name that its worker knows",
            ));
        }
        if !args.starts_with('[') {
            return Err(invalid(&class, "its `args` must be an array, such as `[7]`"));
        }
        Ok(Self::new(spec, class.into(), args.to_owned()))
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
            replace: false,
            routing: Routing::default(),
            active_job: false,
            role: Role::Own,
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
        // The value is encoded as an argument, so that it gets the same checks.
        let array = encode_raw_args(&[value], usize::MAX)
            .map_err(|error| self.refusal(format_args!("its field `{name}`: {error}")))?;
        self.set_json_field(name, &array[1..array.len() - 1])
    }

    pub fn set_json_field(&mut self, name: &str, json: &str) -> Result<()> {
        if Draft::is_reserved(name) {
            return Err(self
                .refusal(format_args!("exq writes the field `{name}` itself; use another name")));
        }
        self.extra.insert(name.to_owned(), json.to_owned());
        Ok(())
    }

    /// Sets one of the fields that are reserved for exq.
    pub fn set_own_field(&mut self, name: &str, text: &str) {
        self.extra.insert(name.to_owned(), serde_json::Value::from(text).to_string());
    }

    pub fn into_job(mut self, settings: &Settings, now: Timestamp) -> Result<NewJob> {
        let keep_result = self.spec.and_then(|spec| spec.keep_result);
        let lock = self.lock(settings, now)?;
        let until = self.until();
        let gives_way = matches!(lock, Some(Lock { if_held: IfHeld::Replace { .. }, .. }));
        let record = (keep_result.is_some() || gives_way || self.role == Role::Child).then(new_jid);
        let jid = self.jid.take().or_else(|| record.clone()).unwrap_or_else(new_jid);
        if let (Due::Now, Some(quiet)) = (self.due, self.debounce()) {
            self.due = Due::In(quiet);
        }
        if let Some(hook) = self.spec.and_then(Spec::hook) {
            self.extra.insert(OnDead::FIELD.to_owned(), serde_json::json!(hook).to_string());
        }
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

        let for_resque = settings.is_resques(&self.queue);
        let route = self.routing.route(self.spec, &self.args, &self.queue, &jid, now);
        let mut route = route.map_err(|problem| refuse(&problem))?;
        if record.is_some() {
            route.get_or_insert_default().record = record;
        }
        if for_resque && route.is_some() {
            return Err(refuse(&format_args!(
                "the queue {:?} is shared with Resque, which would never see a job with a \
                 partition, an order, a priority, a result, a parent, `replace` or a debounce; use a \
                 queue that is not in `resque_queues`",
                self.queue,
            )));
        }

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
            max_retries: self
                .max_retries
                .or((self.role != Role::Relayed).then_some(settings.max_retries)),
            created_at: now,
            enqueued_at: due_at,
            uniqueness: lock.as_ref().map(|lock| Uniqueness {
                token: &lock.token,
                until: until.as_str(),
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

    pub fn until(&self) -> UniqueUntil {
        self.unique_until.or(self.spec.map(|spec| spec.unique_until)).unwrap_or_default()
    }

    fn debounce(&self) -> Option<Duration> {
        // Ticks that came faster than the quiet time would put each other off for ever.
        let is_exempt = || self.role == Role::Callback || self.extra.contains_key(TICK_FIELD);
        self.spec?.debounce.filter(|_| !is_exempt())
    }

    pub fn lock(&self, settings: &Settings, now: Timestamp) -> Result<Option<Lock>> {
        let Some((period, if_held)) = self.uniqueness().map_err(|problem| self.refusal(problem))?
        else {
            return Ok(None);
        };
        let token = self.unique_token.clone().unwrap_or_else(|| {
            let by = self.spec.and_then(|spec| spec.unique_by);
            let hash =
                unique_token(settings.unique_tokens, &self.queue, &self.class, &self.args, by);
            // A job from before its class had `debounce` would refuse every call, while it held the lock.
            if self.debounce().is_some() { format!("debounce:{hash}") } else { hash }
        });
        Ok(Some(Lock { token, period: period.min(Timestamp::MAX.since(now)), if_held }))
    }

    /// How long the job's lock lasts, and what happens if another job has it.
    fn uniqueness(&self) -> Result<Option<(Duration, IfHeld)>, &'static str> {
        let (is_debounced, is_serial) =
            (self.debounce().is_some(), self.until() == UniqueUntil::Serial);
        match (self.unique_for, self.unique_until, self.unique_token.as_deref()) {
            _ if self.role == Role::Callback => Ok(None),
            (.., Some("")) => Err("its `unique_token` is empty"),
            _ if (is_debounced || self.replace)
                && matches!(self.role, Role::Child | Role::Member) =>
            {
                Err("a job with `replace` or `debounce` may never run, so no parent or batch can \
                     wait for it; enqueue it by itself")
            }
            _ if (is_debounced || self.replace) && self.jid.is_some() => Err(
                "with `replace` or `debounce`, a job may wait while an equal one runs, so they \
                     can't share a `jid`; remove it, and name them by `unique_token`",
            ),
            // Its lock ends with its record, however long it waits.
            (None, None, _) if is_debounced => {
                let within = self.spec.and_then(|spec| spec.debounce_max);
                Ok(Some((Duration::MAX, IfHeld::Replace { within })))
            }
            _ if is_debounced => {
                Err("`unique_for` and `unique_until` contradict its `debounce`; remove them")
            }
            (None, ..) if self.replace => Err(
                "`replace` needs `unique_for`, by which the job to replace is found; add that, and \
                 `unique_token` unless both jobs have the same arguments",
            ),
            (None, None, None) => Ok(None),
            (None, _, Some(_)) => Err("`unique_token` needs `unique_for`; add that too"),
            (None, Some(_), _) => Err("`unique_until` needs `unique_for`; add that too"),
            (Some(Duration::ZERO), ..) => Err("`unique_for` must be longer than zero"),
            _ if self.replace && self.until() != UniqueUntil::Success => Err(
                "`replace` needs a lock that lasts until its job has ended, and no longer; set \
                 `unique_until` to \"success\"",
            ),
            (Some(period), ..) if self.replace => {
                Ok(Some((period, IfHeld::Replace { within: None })))
            }
            (Some(period), ..) => {
                Ok(Some((period, if is_serial { IfHeld::Defer } else { IfHeld::Refuse })))
            }
        }
    }
}
