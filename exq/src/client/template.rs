//! The job of a schedule, of which each tick gets a copy.

use std::time::Duration;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Client, Described, Enqueue, Request};
use crate::config::Settings;
use crate::job::{Spec, Typed};
use crate::wire::{TICK_FIELD, Timestamp};
use crate::{Job, Result};

#[derive(Clone, Debug)]
pub(crate) struct Template(Request);

impl Template {
    /// There are no settings yet, so the size is left to [`check`](Self::check).
    pub fn new<J: Job>(job: &J) -> Result<Self> {
        Request::typed(&Typed::of(job), usize::MAX).map(Self)
    }

    pub fn raw(class: &str, args: &impl Serialize) -> Result<Self> {
        Request::raw(class, args, usize::MAX).map(Self)
    }

    #[cfg(feature = "cli")]
    pub fn of(enqueue: Enqueue) -> Result<Self> {
        enqueue.request.map(Self)
    }

    /// The job with the options that a worker can't add when it meets the job.
    pub fn describe(&self, settings: &Settings, now: Timestamp) -> Result<Described> {
        let (request, args) = (&self.0, RawValue::from_string(self.0.args.clone()).ok());
        let mut job = Described::new(request.class().to_owned(), args);
        (job.queue, job.max_retries) = (Some(request.queue.to_string()), request.max_retries);
        if let Some((period, lock)) = request.unique_for.zip(request.lock(settings, now)?) {
            (job.unique_for, job.unique_token) = (Some(period.as_secs_f64()), Some(lock.token));
            job.unique_until = Some(request.until().to_string());
        }
        Ok(job)
    }

    pub fn described(job: Described, spec: Option<&'static Spec>) -> Result<Self> {
        job.into_request(spec, Duration::ZERO).map(Self)
    }

    pub fn in_queue(mut self, queue: String) -> Self {
        self.0.queue = queue.into();
        self
    }

    pub fn class(&self) -> &str {
        self.0.class()
    }

    pub fn queue(&self) -> &str {
        &self.0.queue
    }

    /// Finds now what would stop every tick from being stored.
    pub fn check(self, settings: &Settings, now: Timestamp) -> Result<Self> {
        self.request(now).into_job(settings, now).map(|_| self)
    }

    /// A tick's job, to be stored like any other.
    pub fn enqueue(&self, client: &Client, tick: Timestamp) -> Enqueue {
        Enqueue::new(client.clone(), Ok(self.request(tick)))
    }

    pub fn request(&self, tick: Timestamp) -> Request {
        let mut request = self.0.clone();
        request.extra.insert(TICK_FIELD.to_owned(), tick.to_string());
        request
    }
}
