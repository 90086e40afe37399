//! What a [`Prepared`](super::Prepared) is stored as. Users' databases hold this, so no field may change its
//! name or its meaning. Times and durations are seconds.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::client::{Backend, WrittenBatch, in_job};
use crate::config::check_queue_name;
use crate::store::{Callbacks, Due, IfHeld, Lock, NewJob, Opening};
use crate::wire::{Payload, Route, Timestamp, new_jid};

pub(crate) enum Unpacked {
    Job(NewJob),
    Batch(WrittenBatch),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Sheet {
    exq_prepared: Version,
    /// By which a repeat is recognised. Jids may repeat.
    pub id: String,
    namespace: String,
    pub made_at: Timestamp,
    content: Content,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        let later =
            || format!("a later release prepared this job, in version {number}; upgrade exq");
        (number == u32::from(Self)).then_some(Self).ok_or_else(later)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Job(Job),
    Batch {
        id: String,
        has_chosen_id: bool,
        name: String,
        members: Vec<Job>,
        on_success: Vec<Job>,
        on_complete: Vec<Job>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Job {
    /// As text, since a database's JSON type would reorder its fields and round its numbers.
    payload: String,
    jid: String,
    queue: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    delay: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unique: Option<Unique>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keep_result: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Unique {
    token: String,
    period: f64,
    if_held: Rule,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    within: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Rule {
    Refuse,
    Defer,
    Replace,
}

impl Sheet {
    pub fn of_job(job: NewJob, backend: &Backend) -> Self {
        Self::new(Content::Job(job.into()), backend)
    }

    pub fn of_batch(batch: WrittenBatch, backend: &Backend) -> Self {
        let WrittenBatch { id, members, opening, has_chosen_id, .. } = batch;
        let Opening { name, callbacks } = opening.unwrap_or_default();
        let [members, on_success, on_complete] =
            [members, callbacks.on_success, callbacks.on_complete]
                .map(|jobs| jobs.into_iter().map(Job::from).collect());
        Self::new(
            Content::Batch { id, has_chosen_id, name, members, on_success, on_complete },
            backend,
        )
    }

    fn new(content: Content, Backend { settings, clock, .. }: &Backend) -> Self {
        let (id, namespace) = (new_jid(), settings.namespace.clone());
        Self { exq_prepared: Version, id, namespace, made_at: clock.now(), content }
    }

    pub fn jid(&self) -> &str {
        match &self.content {
            Content::Job(job) => &job.jid,
            Content::Batch { id, .. } => id,
        }
    }

    /// An error is the rest of a sentence about the job.
    pub fn unpack(self, namespace: &str, age: Duration) -> Result<Unpacked, String> {
        if self.namespace != namespace {
            return Err(format!(
                "is for the namespace {:?}, and this is {namespace:?}",
                self.namespace
            ));
        }
        self.content.unpack(age).map_err(|problem| format!("is damaged: {problem}"))
    }
}

impl Content {
    fn unpack(self, age: Duration) -> Result<Unpacked, String> {
        let all = |jobs: Vec<Job>, age| {
            jobs.into_iter().map(|job| job.unpack(age)).collect::<Result<_, _>>()
        };
        match self {
            Self::Job(job) => job.unpack(age).map(Unpacked::Job),
            // The id becomes part of a key.
            Self::Batch { id, .. } if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                Err("its batch's id is not hex digits".to_owned())
            }
            Self::Batch { id, has_chosen_id, name, members, on_success, on_complete } => {
                // A callback's delay counts from the batch's end.
                let callbacks = Callbacks {
                    on_success: all(on_success, Duration::ZERO)?,
                    on_complete: all(on_complete, Duration::ZERO)?,
                };
                let (members, opening) = (all(members, age)?, Some(Opening { name, callbacks }));
                Ok(Unpacked::Batch(WrittenBatch {
                    id,
                    members,
                    opening,
                    has_chosen_id,
                    is_own: false,
                }))
            }
        }
    }
}

impl From<NewJob> for Job {
    fn from(NewJob { payload, jid, queue, due, lock, keep_result, .. }: NewJob) -> Self {
        let (delay, at) = match due {
            Due::Now => (None, None),
            Due::In(delay) => (Some(delay.as_secs_f64()), None),
            Due::At(time) => (None, Some(time)),
        };
        let unique = lock.map(|Lock { token, period, if_held }| {
            let (if_held, within) = match if_held {
                IfHeld::Refuse => (Rule::Refuse, None),
                IfHeld::Defer => (Rule::Defer, None),
                IfHeld::Replace { within } => (Rule::Replace, within.map(|it| it.as_secs_f64())),
            };
            Unique { token, period: period.as_secs_f64(), if_held, within }
        });
        let keep_result = keep_result.map(|period| period.as_secs_f64());
        Self { payload, jid, queue: queue.into_owned(), delay, at, unique, keep_result }
    }
}

impl Job {
    /// Checks all that the store relies on.
    fn unpack(self, age: Duration) -> Result<NewJob, String> {
        let Self { payload, jid, queue, delay, at, unique, keep_result } = self;
        Payload::parse(payload.as_bytes())
            .map_err(|why| format!("its payload is no job, since {why}"))?;
        check_queue_name(&queue)?;
        let duration =
            |seconds| Duration::try_from_secs_f64(seconds).map_err(|why| why.to_string());
        let due = match (at, delay.map(duration).transpose()?) {
            (Some(time), _) => Due::At(time),
            (None, Some(delay)) if delay > age => Due::In(delay - age),
            (None, _) => Due::Now,
        };
        let lock = unique.map(|Unique { token, period, if_held, within }| {
            let if_held = match if_held {
                Rule::Refuse => IfHeld::Refuse,
                Rule::Defer => IfHeld::Defer,
                Rule::Replace
                    if Route::of(payload.as_bytes()).is_some_and(|it| it.record.is_some()) =>
                {
                    IfHeld::Replace { within: within.map(duration).transpose()? }
                }
                Rule::Replace => return Err("its payload lacks its route".to_owned()),
            };
            Ok(Lock { token, period: duration(period)?, if_held })
        });
        let (lock, keep_result) = (lock.transpose()?, keep_result.map(duration).transpose()?);
        Ok(NewJob {
            payload,
            jid,
            queue: queue.into(),
            due,
            lock,
            keep_result,
            is_from_job: in_job(),
        })
    }
}
