//! What a row of the outbox holds, and what the dead set gets of one that can't be enqueued.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::table::Row;
use crate::client::{Described, Submission, Unpacked};
use crate::run::{Problem, Registry, fates};
use crate::store::{Destination, Fate};
use crate::wire::{Payload, Timestamp};
use crate::{Client, Error, Prepared, Result};

/// The class of a dead entry whose one argument is a row's text.
const ROW_CLASS: &str = "exq::OutboxRow";

#[derive(Deserialize)]
struct Kind {
    exq_prepared: Option<IgnoredAny>,
}

impl Row {
    /// Reads what `in_transaction` wrote, or writes the job that a plain `INSERT` describes.
    pub fn unpack(&self, client: &Client) -> Result<Unpacked> {
        let text = self.job.trim_start_matches('\u{feff}');
        let unreadable = |why| Error::input(format!("it is not a job's JSON: {why}"));
        // Serde would also fill a struct from an array.
        if !text.trim_start().starts_with('{') {
            return Err(Error::input(
                r#"it is not a JSON object, such as {"class":"Greet","args":[7]}"#,
            ));
        }
        if serde_json::from_str::<Kind>(text).map_err(unreadable)?.exq_prepared.is_some() {
            let prepared: Prepared = serde_json::from_str(text).map_err(unreadable)?;
            return prepared.unpack(client.backend()?, self.age);
        }
        let job: Described = serde_json::from_str(text).map_err(unreadable)?;
        let spec = Registry::spec_of(&job.class);
        Submission::write_one(client, job.into_request(spec, self.age)?).map(Unpacked::Job)
    }

    /// Buries the row's job, so that an operator can retry it. Without one, the row's text is kept.
    pub fn burial(&self, payload: Option<&str>, why: &Error, now: Timestamp) -> Fate {
        let text = json!({ "class": ROW_CLASS, "args": [self.job], "retry": false }).to_string();
        let entry = payload.unwrap_or(&text);
        let problem = Problem::own("Outbox", format!("row {} of the outbox: {why}", self.id));
        match Payload::parse(entry.as_bytes()) {
            Ok(job) => fates::buried(&job, &job.queue(), &problem, now),
            Err(_) => Fate { rewritten: Some(entry.to_owned().into()), ..Destination::Dead.into() },
        }
    }
}
