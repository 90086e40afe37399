//! Where in its queue a job waits: its partition, its priority and its sequence.
//!
//! A *routed* job's payload opens with its route, so that a script finds it without parsing JSON:
//!
//! ```text
//! {"exq_route":"PARTITION:PRIORITY",…
//! {"exq_route":"PARTITION:QUEUE:SEQUENCE:TICKET:pass:PRIORITY",…    or `hold` for `pass`
//! ```
//!
//! A job that has a [record](crate::store::Records) adds `#` and the record's id.
//!
//! The priority follows the ticket, since a set orders jobs that are due together by their bytes.
//! Names are percent-encoded, there and in keys, so none holds a colon, a quote or a brace.

use std::fmt;
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Timestamp, new_jid};
use crate::Error;

const OPENING: &str = r#"{"exq_route":""#;
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@').remove(b',').remove(b'/');

/// Which of a partition's waiting jobs start first. It never puts a job ahead of another partition's,
/// or ahead of an earlier job of its sequence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Before every normal job.
    High,
    /// The default.
    #[default]
    Normal,
    /// Only while no other job waits.
    Low,
}

impl Priority {
    /// The most urgent first.
    pub(crate) const ALL: [Self; 3] = [Self::High, Self::Normal, Self::Low];

    /// The name in the attribute and in the payload: `high`, `normal` or `low`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Normal => "normal",
            Self::Low => "low",
        }
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Priority {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let named = Self::ALL.into_iter().find(|it| it.as_str().eq_ignore_ascii_case(text.trim()));
        named.ok_or_else(|| {
            Error::input(format!("a priority is \"high\", \"normal\" or \"low\", not {text:?}"))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Route {
    /// Empty for the partition of the jobs that name none.
    pub partition: String,
    pub priority: Priority,
    pub sequence: Option<Sequence>,
    pub record: Option<String>,
}

/// A job's membership of a sequence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Sequence {
    /// A job that is deleted from a set must find its sequence too.
    pub queue: String,
    pub name: String,
    pub ticket: Ticket,
    /// Whether the job stays first when it dies.
    pub holds: bool,
}

/// Tells a job from the others of its sequence, since jids may repeat: `TIME-RANDOM.JID`.
///
/// The time keeps jobs that are due together in the order in which they were made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(String);

impl Ticket {
    pub fn new(jid: &str, now: Timestamp) -> Self {
        let micros = now.since(Timestamp::default()).as_micros();
        Self(format!("{micros}-{:.4}.{jid}", new_jid()))
    }

    pub fn from_encoded(text: &str) -> Self {
        Self(decode_name(text))
    }

    pub fn jid(&self) -> &str {
        self.0.split_once('.').map_or("", |(_, jid)| jid)
    }
}

impl Route {
    pub const FIELD: &str = "exq_route";

    /// The route that a payload opens with.
    pub fn of(payload: &[u8]) -> Option<Self> {
        Self::parse(Self::text_of(payload)?)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (text, record) = text.split_once('#').map_or((text, None), |(it, id)| (it, Some(id)));
        let parts: Vec<_> = text.split(':').collect();
        let [partition, ref rest @ .., priority] = parts[..] else { return None };
        let sequence = match *rest {
            [queue, name, ticket, at_death] => Some(Sequence {
                queue: decode_name(queue),
                name: decode_name(name),
                ticket: Ticket::from_encoded(ticket),
                holds: at_death == "hold",
            }),
            _ => None,
        };
        let priority = Priority::ALL.into_iter().find(|it| it.as_str() == priority)?;
        Some(Self {
            partition: decode_name(partition),
            priority,
            sequence,
            record: record.map(str::to_owned),
        })
    }

    /// The id of a payload's record.
    pub fn record_of(payload: &[u8]) -> Option<&str> {
        Some(Self::text_of(payload)?.split_once('#')?.1)
    }

    /// A payload's route, unparsed. For most payloads it takes one comparison.
    pub fn text_of(payload: &[u8]) -> Option<&str> {
        let rest = payload.strip_prefix(OPENING.as_bytes())?;
        str::from_utf8(&rest[..memchr::memchr(b'"', rest)?]).ok()
    }

    /// The start of a payload, up to where its next field goes.
    pub fn opening(&self) -> String {
        format!("{OPENING}{self}\",")
    }

    /// Names the job's sequence among those of the namespace, without a space.
    pub fn sequence_key(&self) -> Option<String> {
        let Sequence { queue, name, .. } = self.sequence.as_ref()?;
        let [queue, partition, name] = [queue, &self.partition, name].map(|it| encode_name(it));
        Some(format!("{queue}:{partition}:{name}"))
    }

    /// Whether the job, if it dies, keeps the rest of its sequence waiting.
    pub fn holds(&self) -> bool {
        self.sequence.as_ref().is_some_and(|sequence| sequence.holds)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:", encode_name(&self.partition))?;
        if let Some(Sequence { queue, name, ticket, holds }) = &self.sequence {
            let [queue, name, ticket] = [queue, name, &ticket.0].map(|text| encode_name(text));
            write!(f, "{queue}:{name}:{ticket}:{}:", if *holds { "hold" } else { "pass" })?;
        }
        self.priority.fmt(f)?;
        self.record.iter().try_for_each(|id| write!(f, "#{id}"))
    }
}

/// A partition's or a sequence's name, as routes and keys spell it.
pub(crate) fn encode_name(name: &str) -> impl fmt::Display {
    utf8_percent_encode(name, ESCAPED)
}

pub(crate) fn decode_name(encoded: &str) -> String {
    percent_decode_str(encoded).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Payload;

    #[test]
    fn any_name_reads_back_as_itself_and_survives_a_rewrite() {
        for name in ["", "a:b", "\"}{\\", "#%41 *\n\0", "é🦀"] {
            let ticket = Ticket::new(name, Timestamp::MAX);
            let sequence = Sequence { queue: name.into(), name: name.into(), ticket, holds: true };
            let (sequence, record) = (Some(sequence), Some(new_jid()));
            let route = Route { partition: name.into(), priority: Priority::Low, sequence, record };
            let json = route.opening() + r#""class":"A","args":[]}"#;
            let rewritten = Payload::parse(json.as_bytes()).unwrap().named().to_bytes();
            assert_eq!(Route::of(&rewritten).as_ref(), Some(&route));
            assert_eq!(route.sequence.unwrap().ticket.jid(), name);
        }
    }

    #[test]
    fn a_route_counts_only_at_the_opening() {
        let json = r#"{"class":"A","args":[],"exq_route":"a:high"}"#;
        assert_eq!(Route::of(&Payload::parse(json.as_bytes()).unwrap().named().to_bytes()), None);
        assert_eq!(Route::of(br#"{"exq_route":"a:urgent"}"#), None);
    }

    #[test]
    fn a_priority_is_read_as_people_type_it() {
        assert_eq!(" HIGH\r\n".parse::<Priority>().unwrap(), Priority::High);
        assert!("urgent".parse::<Priority>().unwrap_err().to_string().contains(r#""low", not"#));
    }
}
