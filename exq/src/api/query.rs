//! What someone has typed into a search, and whether a job answers to it.

use crate::shown::{self, Argument};
use crate::wire::Payload;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Query {
    /// Made [plain].
    text: String,
    /// If it reads as `name: value` or `name=value`.
    argument: Option<Wanted>,
    has_equals_sign: bool,
}

/// A value that an argument must have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Wanted {
    pub path: String,
    pub value: String,
}

impl Query {
    pub fn new(typed: &str) -> Self {
        // A row that is cut short ends with an ellipsis, which gets copied with it.
        let typed = crate::config::trim(typed);
        let typed = typed.strip_suffix('…').filter(|rest| !rest.is_empty()).unwrap_or(typed);
        let is_path = |(path, _): &(&str, &str)| {
            let name = path.trim_end().trim_start_matches('#');
            !name.is_empty() && name.chars().all(|c| is_in_word(c) || c == '.')
        };
        let equation = typed.split_once('=').filter(is_path);
        let argument = equation.or(typed.split_once(": ").filter(is_path));
        let wanted = |(path, value): (&str, &str)| Wanted {
            path: path.trim().into(),
            value: value.trim().into(),
        };
        Self {
            text: plain(typed),
            argument: argument.map(wanted),
            has_equals_sign: equation.is_some(),
        }
    }

    /// `job` is `None` for an unreadable entry, whose row shows its bytes.
    pub fn finds(&self, entry: &[u8], job: Option<&Payload<'_>>) -> bool {
        let Some(job) = job else { return self.is_in(&String::from_utf8_lossy(entry)) };
        let arguments = shown::arguments(job);
        match self.argument.as_ref().and_then(|wanted| wanted.is_among(&arguments)) {
            Some(true) => return true,
            Some(false) if self.has_equals_sign => return false,
            _ => {}
        }
        let partition = job.route().map(|route| route.partition.into());
        let texts = [job.error_class(), job.error_message(), Some(job.queue()), partition];
        [job.jid(), job.batch()].iter().flatten().any(|id| plain(id) == self.text)
            || texts.iter().flatten().any(|text| self.is_in(text))
            || self.is_in(&shown::class(job))
            || self.is_in(&shown::in_a_line(&arguments))
    }

    /// A number is never part of a longer one or of a word, nor is an argument's name.
    fn is_in(&self, text: &str) -> bool {
        let (text, wanted) = (plain(text), &*self.text);
        let is_number = !wanted.is_empty() && wanted.chars().all(|c| c.is_ascii_digit());
        let runs_on = |edge: Option<char>, beyond: &mut dyn Iterator<Item = char>| {
            let (next, after) = (beyond.next(), beyond.next());
            let is_digit = |c: Option<char>| c.is_some_and(|c| c.is_ascii_digit());
            is_digit(edge) && (is_digit(next) || next == Some('.') && is_digit(after))
                || is_number && next.is_some_and(|c| c.is_ascii_alphabetic())
        };
        text.match_indices(wanted).any(|(start, _)| {
            let (before, after) = (&text[..start], &text[start + wanted.len()..]);
            !(self.argument.is_some() && before.ends_with(is_in_word)
                || is_number && is_in_uuid(&text, start)
                || runs_on(wanted.chars().next(), &mut before.chars().rev())
                || runs_on(wanted.chars().next_back(), &mut after.chars()))
        })
    }
}

impl Wanted {
    /// `None` if there is no argument with that path.
    pub fn is_among(&self, arguments: &[Argument]) -> Option<bool> {
        let mut names = self.path.split('.');
        let first = names.next()?;
        let position = first.strip_prefix('#').and_then(|number| number.parse::<usize>().ok());
        let named =
            (1..).zip(arguments).find(|(at, it)| it.name == Some(first) || position == Some(*at));
        let in_an_object =
            || arguments.iter().find_map(|it| Some(shown::field(&it.json, first)?.get()));
        let outer = named.map(|(_, argument)| &*argument.json).or_else(in_an_object)?;
        let json = names.try_fold(outer, |json, name| Some(shown::field(json, name)?.get()))?;
        Some(
            json == self.value
                || serde_json::from_str(json).is_ok_and(|text: String| text == self.value),
        )
    }
}

/// Whether a group of a UUID begins here.
fn is_in_uuid(text: &str, at: usize) -> bool {
    let is_uuid = |id: &str| {
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12])
            && id.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
    };
    [0, 9, 14, 19, 24]
        .into_iter()
        .filter_map(|offset| text.get(at.checked_sub(offset)?..)?.get(..36))
        .any(is_uuid)
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Lower case, with the Greek final sigma replaced, since that letter depends on where a word ends.
pub(super) fn fold(text: &str) -> String {
    text.to_lowercase().replace('ς', "σ")
}

/// Folded, and with white space as a page shows it.
fn plain(text: &str) -> String {
    Vec::from_iter(fold(text).split_whitespace()).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_what_a_row_shows_and_nothing_else() {
        let entry = br#"{"class":"SendMail","jid":"00815ab","queue":"q","enqueued_at":1798.9999,
            "args":[14711,"Zo\u00eb",{"user":{"id":"7"},"order":52,"total":1.25},"3f2b8c1e-aaaa-4711-8ccc-0123456789ab"],
            "error_message":"took 30s\n  for code=23505, my_id: 3"}"#;
        let finds = |typed| Query::new(typed).finds(entry, Payload::parse(entry).ok().as_ref());
        for typed in [
            "14711",
            " MAIL\r\n",
            "zoë",
            "14711, \"Zoë\"",
            "took 30",
            "30s for",
            "00815AB",
            "#1=14711",
            "#2 = Zoë",
            "#2=\"Zoë\"",
            "order=52",
            "order: 52",
            "user.id=7",
            "#3.user.id=7",
            "code=23505",
            "my_id: 3",
            "1.25",
            "for co…",
        ] {
            assert!(finds(typed), "{typed}");
        }
        for typed in [
            "4711",
            "1471",
            "815",
            "9999",
            "25",
            "30",
            "u00eb",
            "enqueued",
            "#1=1471",
            "#2=zoë",
            "order=5",
            "order=\"52\"",
            "id: 3",
            "code=235",
            "#5=1",
            "user.id.x=7",
        ] {
            assert!(!finds(typed), "{typed}");
        }
    }
}
