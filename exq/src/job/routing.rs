//! Works out a job's route from its options, its call's and its arguments.

use serde_json::Value;
use serde_json::value::RawValue;

use super::Spec;
use crate::Priority;
use crate::wire::{Route, Sequence, Ticket, Timestamp};

/// The most bytes in the name of a partition or a sequence.
const NAME_BYTES: usize = 1024;

/// The options of one call. One that is unset falls back to the job's own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Routing {
    pub partition: Option<String>,
    pub sequence: Option<String>,
    pub priority: Option<Priority>,
    pub holds: Option<bool>,
}

impl Spec {
    /// Whether the attribute has an option that needs a route.
    pub(crate) fn is_routed(&self) -> bool {
        !(self.partition_by.is_empty() && self.ordered_by.is_empty())
            || self.priority != Priority::Normal
    }
}

impl Routing {
    /// What the producer of a job outside a sequence has chosen. It may not have known the class.
    pub fn chosen(Route { partition, priority, .. }: Route) -> Self {
        let priority = Some(priority).filter(|priority| *priority != Priority::Normal);
        Self { partition: Some(partition), priority, ..Self::default() }
    }

    /// `None` for a plain job. A job whose attribute is routed always has a route, or a worker would
    /// take it for a peer's and give it one.
    pub fn route(
        self,
        spec: Option<&Spec>,
        args: &str,
        queue: &str,
        jid: &str,
        now: Timestamp,
    ) -> Result<Option<Route>, String> {
        let by = |indexes: fn(&Spec) -> &[usize]| spec.and_then(|it| name_from(args, indexes(it)));
        let partition = self.partition.filter(|name| !name.is_empty());
        let partition = partition.or_else(|| by(|spec| spec.partition_by)).unwrap_or_default();
        let sequence = self.sequence.or_else(|| by(|spec| spec.ordered_by));
        let priority = self.priority.or(spec.map(|spec| spec.priority)).unwrap_or_default();
        if self.holds == Some(true)
            && sequence.is_none()
            && spec.is_none_or(|it| it.ordered_by.is_empty())
        {
            return Err("`hold_when_dead` needs `ordered_by`; add that too".to_owned());
        }
        let is_plain = partition.is_empty() && sequence.is_none() && priority == Priority::Normal;
        if is_plain && !spec.is_some_and(Spec::is_routed) {
            return Ok(None);
        }

        check_partition_name(&partition)?;
        sequence.iter().try_for_each(|name| check_length("sequence", name))?;
        let sequence = sequence.map(|name| Sequence {
            queue: queue.to_owned(),
            name,
            ticket: Ticket::new(jid, now),
            holds: self.holds.or(spec.map(|spec| spec.hold_when_dead)).unwrap_or_default(),
        });
        Ok(Some(Route { partition, priority, sequence, record: None }))
    }
}

pub(crate) fn check_partition_name(name: &str) -> Result<(), String> {
    check_length("partition", name)
}

fn check_length(what: &str, name: &str) -> Result<(), String> {
    match name.len() {
        ..=NAME_BYTES => Ok(()),
        bytes => Err(format!(
            "the name of the {what} is {bytes} bytes, and may be 1,024; use an id or a hash instead"
        )),
    }
}

/// The text of one argument, or the texts of several between commas. A lone `null` names nothing.
///
/// Names outlive a deploy, so these texts must never change.
fn name_from(args: &str, indexes: &[usize]) -> Option<String> {
    if indexes.is_empty() {
        return None;
    }
    let args: Vec<&RawValue> = serde_json::from_str(args).unwrap_or_default();
    let text = |index: &usize| args.get(*index).and_then(|arg| text_of(arg.get()));
    if let [only] = indexes {
        return text(only);
    }
    let escaped = |index| text(index).unwrap_or_default().replace('\\', r"\\").replace(',', r"\,");
    Some(indexes.iter().map(escaped).collect::<Vec<_>>().join(","))
}

/// The name that one JSON value gives to a partition or a sequence.
pub(crate) fn text_of(json: &str) -> Option<String> {
    match serde_json::from_str(json) {
        Ok(Value::Null) => None,
        Ok(Value::String(text)) => Some(text),
        Ok(mut nested @ (Value::Array(_) | Value::Object(_))) => {
            nested.sort_all_objects();
            Some(nested.to_string())
        }
        // A `Value` would round a large number.
        _ => Some(json.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_name_by_their_text() {
        let args = r#"[42, "42", null, {"b":1, "a":[]}, 1180591620717411303425, "a,b\\"]"#;
        for (indexes, name) in [
            (&[0][..], Some("42")),
            (&[1], Some("42")),
            (&[2], None),
            (&[9], None),
            (&[3], Some(r#"{"a":[],"b":1}"#)),
            (&[4], Some("1180591620717411303425")),
            (&[5], Some(r"a,b\")),
            (&[5, 2, 0], Some(r"a\,b\\,,42")),
        ] {
            assert_eq!(name_from(args, indexes).as_deref(), name, "{indexes:?}");
        }
    }
}
