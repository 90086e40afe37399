//! Writes a new job, in the form that every peer reads.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};
use std::time::Duration;

use super::{Route, Timestamp, Unreadable, scan};

/// The fields of a new job.
#[derive(Debug)]
pub(crate) struct Draft<'a> {
    pub class: &'a str,
    /// The text of a JSON array.
    pub args: &'a str,
    pub queue: &'a str,
    pub jid: &'a str,
    /// `None` leaves it to the worker.
    pub max_retries: Option<u32>,
    pub created_at: Timestamp,
    /// When the job is due, so that its latency is right whoever promotes it.
    pub enqueued_at: Timestamp,
    pub uniqueness: Option<Uniqueness<'a>>,
    pub route: Option<&'a Route>,
    /// Further fields, with their JSON text.
    pub extra: &'a BTreeMap<String, String>,
}

/// Exq's fields for a unique job.
#[derive(Debug)]
pub(crate) struct Uniqueness<'a> {
    pub token: &'a str,
    pub until: &'a str,
    pub period: Duration,
}

impl Draft<'_> {
    /// Whether exq itself writes this field, now or when the job fails.
    pub fn is_reserved(field: &str) -> bool {
        const RESERVED: &str = "class args queue jid retry created_at enqueued_at at processor \
            failed_at retried_at retry_count error_class error_message \
            unique_for unique_until unique_token unlocks_at";
        field.starts_with("exq_") || RESERVED.split(' ').any(|name| name == field)
    }

    /// The JSON text, unless a reader would refuse it.
    pub fn to_json(&self) -> Result<String, Unreadable> {
        let Self { args, max_retries, created_at, enqueued_at, .. } = self;
        let mut json = String::with_capacity(args.len() + 200);
        match self.route {
            Some(route) => json.push_str(&route.opening()),
            None => json.push('{'),
        }
        json.push_str(r#""class":"#);
        push_string(&mut json, self.class);
        json.push_str(r#","args":"#);
        json.push_str(args);
        json.push_str(r#","queue":"#);
        push_string(&mut json, self.queue);
        json.push_str(r#","jid":"#);
        push_string(&mut json, self.jid);
        // Writing to a `String` can't fail.
        let retry: &dyn Display = max_retries.as_ref().map_or(&true, |count| count);
        _ = write!(
            json,
            r#","retry":{retry},"created_at":{created_at},"enqueued_at":{enqueued_at}"#
        );
        if let Some(Uniqueness { token, until, period }) = self.uniqueness {
            let (seconds, unlocks_at) = (period.as_secs_f64(), enqueued_at.plus(period));
            _ = write!(
                json,
                r#","unique_for":{seconds},"unique_until":"{until}","unlocks_at":{unlocks_at}"#
            );
            json.push_str(r#","unique_token":"#);
            push_string(&mut json, token);
        }
        for (name, value) in self.extra {
            json.push(',');
            push_string(&mut json, name);
            json.push(':');
            json.push_str(value);
        }
        json.push('}');
        scan::check(&json)?;
        Ok(json)
    }
}

/// Appends `text` as a JSON string, without allocating when nothing needs an escape.
pub(super) fn push_string(json: &mut String, text: &str) {
    // Unlike `any`, a fold never stops early, so it compiles to vector instructions.
    if text.bytes().fold(false, |found, byte| found | matches!(byte, ..b' ' | b'"' | b'\\')) {
        json.push_str(&serde_json::Value::from(text).to_string());
    } else {
        json.extend(["\"", text, "\""]);
    }
}
