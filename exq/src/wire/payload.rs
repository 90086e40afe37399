//! Reads a job as any peer wrote it.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use memchr::memmem::Finder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Crashes, DEFAULT_QUEUE, Rewrite, Route, Timestamp, active_job, new_jid, scan};

/// Why some bytes are not a job.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("it is not UTF-8")]
    NotText,
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("it is not a job's JSON: {0}")]
    Json(#[from] serde_json::Error),
    #[error("its `args` is not an array")]
    ArgsNotAnArray,
    #[error("it holds half of a surrogate pair")]
    LoneSurrogate,
    #[error("it nests deeper than 100 levels")]
    TooDeep,
}

/// A readable job, borrowed from its stored bytes.
///
/// Only `class` and `args` must be right. Any other field that is missing, `null` or of a strange
/// type reads as absent.
#[derive(Debug)]
pub(crate) struct Payload<'a> {
    text: &'a str,
    fields: Fields<'a>,
}

/// A job's class, and the text of the JSON array of its arguments.
pub(crate) struct ClassAndArgs<'a> {
    pub class: Cow<'a, str>,
    pub args: Cow<'a, str>,
}

#[derive(Debug, Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    class: Cow<'a, str>,
    args: &'a RawValue,
    jid: Option<&'a RawValue>,
    queue: Option<&'a RawValue>,
    created_at: Option<&'a RawValue>,
    enqueued_at: Option<&'a RawValue>,
    failed_at: Option<&'a RawValue>,
    error_class: Option<&'a RawValue>,
    error_message: Option<&'a RawValue>,
    retry: Option<&'a RawValue>,
    retry_count: Option<&'a RawValue>,
    retry_queue: Option<&'a RawValue>,
    retry_for: Option<&'a RawValue>,
    dead: Option<&'a RawValue>,
    unique_token: Option<&'a RawValue>,
    unique_until: Option<&'a RawValue>,
    exq_batch: Option<&'a RawValue>,
    exq_crashes: Option<&'a RawValue>,
    /// Present, if only as `null`, once Exq has rewritten the job.
    #[serde(default, deserialize_with = "present")]
    processor: bool,
}

fn present<'de, D: Deserializer<'de>>(value: D) -> Result<bool, D::Error> {
    serde::de::IgnoredAny::deserialize(value).map(|_| true)
}

fn read<'a, T: Deserialize<'a>>(field: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

// Every run reads some numbers and texts, so `number` and `text` avoid a second pass of the JSON
// parser.

fn number(field: Option<&RawValue>) -> Option<f64> {
    field?.get().parse().ok()
}

fn text(field: Option<&RawValue>) -> Option<Cow<'_, str>> {
    match field?.get().strip_prefix('"')?.strip_suffix('"')? {
        "" => None,
        escaped if escaped.contains('\\') => read(field).map(Cow::Owned),
        plain => Some(plain.into()),
    }
}

impl<'a> Payload<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let text = str::from_utf8(bytes).map_err(|_| Unreadable::NotText)?;
        // Serde would also fill a struct from an array.
        if !text.trim_ascii_start().starts_with('{') {
            return Err(Unreadable::NotAnObject);
        }
        let fields: Fields<'_> = serde_json::from_str(text)?;
        if !fields.args.get().starts_with('[') {
            return Err(Unreadable::ArgsNotAnArray);
        }
        scan::check(text)?;
        Ok(Self { text, fields })
    }

    /// The job and its record of crashes, if it has one. Most don't, which is found without parsing.
    pub fn with_crashes(bytes: &'a [u8]) -> Option<(Self, Crashes)> {
        static FIELD: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(Crashes::FIELD));
        FIELD.find(bytes)?;
        let job = Self::parse(bytes).ok()?;
        job.crashes().map(|record| (job, record))
    }

    /// Which function to call, and with what. For an ActiveJob wrapper, the job inside it.
    pub fn call(&self) -> ClassAndArgs<'_> {
        let (class, args) = (self.class(), self.args());
        active_job::unwrap(class, args)
            .unwrap_or(ClassAndArgs { class: class.into(), args: args.into() })
    }

    /// Any field, if it is there and is a `T`.
    pub fn field<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.rewrite().get(name)?).ok()
    }

    /// A copy to change, in which every other field keeps its exact text.
    pub fn rewrite(&self) -> Rewrite<'a> {
        Rewrite::of(self.text)
    }

    /// The same, with a new jid if the job has none.
    pub fn named(&self) -> Rewrite<'a> {
        let mut job = self.rewrite();
        job.set("jid", self.jid().unwrap_or_else(|| new_jid().into()));
        job
    }

    pub fn class(&self) -> &str {
        &self.fields.class
    }

    /// The text of the JSON array of arguments.
    pub fn args(&self) -> &'a str {
        self.fields.args.get()
    }

    pub fn jid(&self) -> Option<Cow<'a, str>> {
        text(self.fields.jid)
    }

    pub fn queue(&self) -> Cow<'a, str> {
        text(self.fields.queue).unwrap_or(Cow::Borrowed(DEFAULT_QUEUE))
    }

    pub fn created_at(&self) -> Option<Timestamp> {
        number(self.fields.created_at).map(Timestamp::from_payload)
    }

    pub fn enqueued_at(&self) -> Option<Timestamp> {
        number(self.fields.enqueued_at).map(Timestamp::from_payload)
    }

    pub fn failed_at(&self) -> Option<Timestamp> {
        number(self.fields.failed_at).map(Timestamp::from_payload)
    }

    pub fn error_class(&self) -> Option<Cow<'a, str>> {
        text(self.fields.error_class)
    }

    pub fn error_message(&self) -> Option<Cow<'a, str>> {
        text(self.fields.error_message)
    }

    /// How many retries the payload allows, unless it leaves that to the worker.
    pub fn max_retries(&self) -> Option<u32> {
        match self.fields.retry?.get() {
            "false" => Some(0),
            // From 8.1 on, Sidekiq retries by time instead of by count. Only 8 writes milliseconds.
            _ if self.retry_for().is_some()
                && number(self.fields.created_at).is_some_and(Timestamp::is_in_millis) =>
            {
                Some(u32::MAX)
            }
            _ => number(self.fields.retry).map(|count| count as u32),
        }
    }

    /// How many runs have failed so far.
    pub fn failures(&self) -> u32 {
        let count = number(self.fields.retry_count);
        count.map_or(0, |count| (count + if self.fields.processor { 0.0 } else { 1.0 }) as u32)
    }

    /// Whether Elixir's Exq made the job or has rewritten it. Exq counts the first failure as 1, where
    /// Sidekiq counts 0. Such a job keeps Exq's count, so that it gets its retries wherever it runs.
    pub fn is_exqs(&self) -> bool {
        let is_uuid = |jid: Cow<'_, str>| jid.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        self.fields.processor
            || (self.fields.created_at.is_none() && self.jid().is_some_and(is_uuid))
    }

    pub fn retry_queue(&self) -> Option<Cow<'a, str>> {
        text(self.fields.retry_queue)
    }

    pub fn retry_for(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(number(self.fields.retry_for)?).ok()
    }

    /// Whether the job is kept in the dead set when its retries run out.
    pub fn kept_when_dead(&self) -> bool {
        read(self.fields.dead).unwrap_or(true)
    }

    pub fn unique_token(&self) -> Option<Cow<'a, str>> {
        text(self.fields.unique_token)
    }

    pub fn unique_until(&self) -> Option<Cow<'a, str>> {
        text(self.fields.unique_until)
    }

    /// The id of the batch of which the job is a member.
    pub fn batch(&self) -> Option<Cow<'a, str>> {
        text(self.fields.exq_batch)
    }

    pub fn route(&self) -> Option<Route> {
        Route::of(self.text.as_bytes())
    }

    pub fn crashes(&self) -> Option<Crashes> {
        read(self.fields.exq_crashes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with<T>(fields: &str, read: impl FnOnce(&Payload<'_>) -> T) -> T {
        let json = format!(r#"{{"class":"A","args":[]{fields}}}"#);
        read(&Payload::parse(json.as_bytes()).unwrap())
    }

    #[test]
    fn what_is_not_a_job_is_unreadable() {
        let entries: [&[u8]; 7] = [
            b"",
            br#"{"class":"A","args":["#,
            b"{\"class\":\"A\",\"args\":[\"\xff\"]}",
            br#"["A",[]]"#,
            br#"{"class":"A","args":{}}"#,
            br#"{"args":[]}"#,
            br#"{"class":"A","args":[],"other":"\ud800"}"#,
        ];
        for entry in entries {
            assert!(Payload::parse(entry).is_err(), "{}", entry.escape_ascii());
        }
    }

    #[test]
    fn strange_optional_fields_read_as_absent() {
        with(r#","jid":7,"queue":null,"retry":"x","enqueued_at":[],"retry_for":-1"#, |job| {
            assert_eq!((job.jid(), &*job.queue()), (None, "default"));
            assert_eq!((job.max_retries(), job.enqueued_at(), job.retry_for()), (None, None, None));
        });
    }

    #[test]
    fn retry_is_a_boolean_or_a_number() {
        for (retry, max) in [("true", None), ("false", Some(0)), ("5", Some(5)), ("-1", Some(0))] {
            assert_eq!(with(&format!(r#","retry":{retry}"#), |job| job.max_retries()), max);
        }
    }

    #[test]
    fn only_sidekiq_8_retries_by_time_instead_of_by_count() {
        for (fields, max) in [
            (r#","retry":2,"retry_for":60,"created_at":1798218426871"#, Some(u32::MAX)),
            (r#","retry":false,"retry_for":60,"created_at":1798218426871"#, Some(0)),
            (r#","retry":2,"retry_for":60,"created_at":1798218426.871"#, Some(2)),
            (r#","retry":2,"created_at":1798218426871"#, Some(2)),
        ] {
            assert_eq!(with(fields, |job| job.max_retries()), max, "{fields}");
        }
    }

    #[test]
    fn failures_follow_the_numbering_of_the_last_writer() {
        for (fields, failures) in [
            ("", 0),
            (r#","retry_count":null"#, 0),
            (r#","retry_count":-1"#, 0),
            (r#","retry_count":0"#, 1),
            (r#","retry_count":1,"processor":null"#, 1),
            (r#","retry_count":1e30"#, u32::MAX),
        ] {
            assert_eq!(with(fields, |job| job.failures()), failures, "{fields}");
        }
    }
}
