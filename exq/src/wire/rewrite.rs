//! Changes some fields of a payload, and passes the others through as raw JSON.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Route, Timestamp};

/// A JSON object whose values are kept as text, so that no number is ever rounded.
#[derive(Debug)]
pub(crate) struct Rewrite<'a> {
    /// Kept apart, since it must come first.
    route: Option<Route>,
    fields: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
}

/// A bare `Cow` would be copied even when it has no escape.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Rewrite<'a> {
    /// `object` is the text of a [`Payload`](super::Payload), and so a well-formed object.
    pub(super) fn of(object: &'a str) -> Self {
        let fields: BTreeMap<Name<'_>, &RawValue> =
            serde_json::from_str(object).unwrap_or_default();
        let fields = fields.into_iter().map(|(name, value)| (name.0, value.get().into())).collect();
        Self { route: Route::of(object.as_bytes()), fields }
    }

    /// A field's JSON text.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(|value| &**value)
    }

    /// Every field's name and JSON text.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        self.fields.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn set(&mut self, name: &'a str, value: impl Serialize) -> &mut Self {
        let json = serde_json::to_string(&value).map_or("null".into(), Cow::Owned);
        self.fields.insert(name.into(), json);
        self
    }

    pub fn set_time(&mut self, name: &'a str, time: Timestamp) -> &mut Self {
        self.fields.insert(name.into(), time.to_string().into());
        self
    }

    /// Sets `enqueued_at` in the unit of `created_at`.
    pub fn set_enqueued_at(&mut self, time: Timestamp) -> &mut Self {
        match self.get("created_at").and_then(|number| number.parse().ok()) {
            Some(number) if Timestamp::is_in_millis(number) => {
                self.set("enqueued_at", (time.as_secs() * 1e3) as u64)
            }
            _ => self.set_time("enqueued_at", time),
        }
    }

    pub fn set_route(&mut self, route: Route) -> &mut Self {
        self.route = Some(route);
        self
    }

    pub fn remove(&mut self, name: &str) -> &mut Self {
        self.fields.remove(name);
        self
    }

    pub fn to_bytes(&self) -> Bytes {
        let mut json = self.route.as_ref().map_or_else(|| "{".to_owned(), Route::opening);
        json.reserve(self.fields().map(|(name, value)| name.len() + value.len() + 4).sum());
        let others = self.fields.iter().filter(|(name, _)| *name != Route::FIELD);
        for (index, (name, value)) in others.enumerate() {
            json.push_str(if index == 0 { "" } else { "," });
            super::compose::push_string(&mut json, name);
            json.push(':');
            json.push_str(value);
        }
        json.push('}');
        json.into()
    }
}

#[cfg(test)]
mod tests {
    use super::super::Payload;

    #[test]
    fn untouched_fields_keep_their_text() {
        let args = r#"[18446744073709551615,1180591620717411303424,[],{},-0.0,1.0e+20,"🦀"]"#;
        let json = format!(r#"{{"class":"A","args":{args},"o\"dd":{{"b":1e3,"a":[]}},"at":1}}"#);
        let mut job = Payload::parse(json.as_bytes()).unwrap().rewrite();
        assert_eq!(
            job.set("jid", "x\n").remove("at").to_bytes(),
            format!(r#"{{"args":{args},"class":"A","jid":"x\n","o\"dd":{{"b":1e3,"a":[]}}}}"#)
        );
    }
}
