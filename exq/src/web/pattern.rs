//! Splits an error's message into its wording and the values that may differ from job to job.

use axum::http::StatusCode;

/// How much of a message, and of each value, tells problems apart.
const SIGNIFICANT_BYTES: usize = 400;
const VALUE_BYTES: usize = 80;

/// After these, a short value is a code: `HTTP 503`, `os error 111`, `code: "23505"`.
const BEFORE_CODE: &str = "answered code errno error exit got http responded response returned signal sqlstate status status_code statuscode";
/// After these, a quotation names a part of the schema or the program.
const BEFORE_NAME: &str =
    "column constraint database field function index method relation role schema table type";
/// After these, a quotation is a message itself.
const BEFORE_MESSAGE: &str = "description error message msg reason";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Pattern {
    /// With a line break in the place of each value.
    pub wording: String,
    pub values: Vec<String>,
}

impl Pattern {
    /// Reads the first line, and the second too if the first only announces it.
    pub fn of(message: &str) -> Self {
        let mut pattern = Self::default();
        for line in message.lines().map(str::trim).filter(|line| !line.is_empty()).take(2) {
            pattern.read(line);
            if !line.ends_with(':') {
                break;
            }
            pattern.wording.push(' ');
        }
        pattern
    }

    /// The message, with `…` for each value that `is_kept` doesn't accept by its index.
    pub fn spell(&self, is_kept: impl Fn(usize) -> bool) -> String {
        let values = self.values.iter().enumerate();
        let values = values.map(|(index, value)| if is_kept(index) { value } else { "…" });
        let pieces = self.wording.split('\n').zip(values.chain([""]));
        pieces.flat_map(|(wording, value)| [wording, value]).collect()
    }

    fn read(&mut self, mut rest: &str) {
        let (mut last, mut before_last) = ("", "");
        while let Some(first) = rest.chars().next()
            && self.wording.len() < SIGNIFICANT_BYTES
        {
            let length = if first.is_ascii_alphanumeric() {
                let word = word(rest);
                let is_code = !self.wording.ends_with('/')
                    && (is_among(BEFORE_CODE, last) && word.len() <= 5
                        || is_status(rest, last.is_empty() || is_among(BEFORE_CODE, before_last)));
                self.push(word, is_value(word) && !is_code);
                (before_last, last) = (last, word);
                word.len()
            } else if let Some(length) = quoted(rest, self.wording.ends_with(char::is_alphanumeric))
            {
                let inside = &rest[1..length - 1];
                self.wording.push(first);
                if is_among(BEFORE_MESSAGE, last) && inside.contains(' ') {
                    self.read(&inside.replace("\\\"", "\""));
                } else {
                    let is_name =
                        is_among(BEFORE_NAME, last) || (before_last, last) == ("for", "key");
                    self.push(
                        inside,
                        !(is_name || is_among(BEFORE_CODE, last) && inside.len() <= 5),
                    );
                }
                self.wording.push(first);
                (before_last, last) = (last, "\"");
                length
            } else {
                self.wording.push(first);
                first.len_utf8()
            };
            rest = &rest[length..];
        }
    }

    fn push(&mut self, text: &str, is_value: bool) {
        let text = &text[..text.floor_char_boundary(VALUE_BYTES)];
        self.wording.push_str(if is_value { "\n" } else { text });
        self.values.extend(is_value.then(|| text.to_owned()));
    }
}

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|each| each.eq_ignore_ascii_case(word))
}

/// The word that `text` begins with. A time of day or an address with its port is one word.
fn word(text: &str) -> &str {
    let is_number = text.starts_with(|c: char| c.is_ascii_digit());
    let in_word =
        |c: char| c.is_ascii_alphanumeric() || "_-.@+".contains(c) || is_number && c == ':';
    text.split(|c| !in_word(c)).next().unwrap_or(text).trim_end_matches(['.', ':'])
}

/// Whether a word is a number, an id or an address.
fn is_value(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit() || c == '@')
        || word.len() >= 8 && word.chars().all(|c| c.is_ascii_hexdigit())
}

/// Whether `text` begins with one of HTTP's statuses, which is expected or is followed by its reason.
fn is_status(text: &str, is_expected: bool) -> bool {
    let code = word(text);
    let reason = code.parse().ok().and_then(|status: StatusCode| status.canonical_reason());
    let rest = text[code.len()..].trim_start_matches([' ', ':', '(']);
    reason.is_some_and(|reason| is_expected || rest.starts_with(reason))
}

/// The length of the quotation that `text` begins with. After a letter, `'` is an apostrophe.
fn quoted(text: &str, after_letter: bool) -> Option<usize> {
    let mut chars = text.char_indices();
    let (_, open) =
        chars.next().filter(|&(_, c)| "\"`".contains(c) || c == '\'' && !after_letter)?;
    while let Some((index, c)) = chars.next() {
        if c == '\\' {
            chars.next();
        } else if c == open {
            return Some(index + 1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_left_out_and_words_stay() {
        for (message, expected) in [
            ("order 17 timed out after 2.5s.", "order … timed out after …."),
            ("no user 3f2b8c1e-aaaa-4bbb-8ccc-0123456789ab", "no user …"),
            ("can't mail 'Zoë' at zoe@example.com", "can't mail '…' at …"),
            (r#"bad "a \" b" in `x`"#, r#"bad "…" in `…`"#),
            ("\nGET http://api/404: refused\r\nat line 7", "GET http://api/…: refused"),
            ("order 404 is late since 16:53:11", "order … is late since …"),
            ("query failed:\n  no rows\nat line 7", "query failed: no rows"),
            ("用户42不存在", "用户…不存在"),
            ("an open \" quote", "an open \" quote"),
            (
                r#"Db { code: "22P02", message: "bad uuid: \"a b\"" }"#,
                r#"Db { code: "22P02", message: "bad uuid: "…"" }"#,
            ),
            (
                "Duplicate entry 'bob' for key 'users.email'",
                "Duplicate entry '…' for key 'users.email'",
            ),
        ] {
            let pattern = Pattern::of(message);
            assert_eq!(pattern.spell(|_| false), expected);
        }
    }

    #[test]
    fn codes_and_the_names_of_a_schema_are_no_values() {
        for message in [
            "HTTP 503",
            "404",
            "the server responded with 429",
            "upstream: 502 Bad Gateway",
            "Connection refused (os error 111)",
            "SQLSTATE[42P01]",
            r#"duplicate key value violates unique constraint "users_email_key""#,
            r#"relation "orders" does not exist"#,
        ] {
            assert_eq!(Pattern::of(message).spell(|_| false), message);
        }
    }
}
