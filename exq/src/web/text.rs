//! Words for numbers and times, and stored text made fit to show. The templates do the escaping.

use std::borrow::Borrow;
use std::time::SystemTime;

use crate::shown::unescaped;
use crate::wire::Timestamp;
pub(super) use crate::words::{counted, duration, elapsed, number, why_waiting};
use crate::words::{is_unprintable, relative};

/// At most `most` characters, on one line.
pub(super) fn line(text: &str, most: usize) -> String {
    block(text, most).replace(['\n', '\t'], " ")
}

/// The name of a queue, a partition, a process or the like, [unlike any other](crate::words::name).
pub(super) fn name(name: &str) -> String {
    crate::words::name(name, 80)
}

/// JSON on one line, without needless escapes.
pub(super) fn json(json: &str, most: usize) -> String {
    line(&unescaped(json), most)
}

/// At most `most` characters. Those that would hide or reorder text are spelled out.
pub(super) fn block(text: &str, most: usize) -> String {
    let (mut shown, mut chars) = (String::new(), text.chars().peekable());
    for _ in 0..most {
        match chars.next() {
            None => break,
            Some('\r') if chars.peek() == Some(&'\n') => {}
            Some(c @ ('\n' | '\t')) => shown.push(c),
            Some(c) if is_unprintable(c) => shown.extend(c.escape_debug()),
            Some(c) => shown.push(c),
        }
    }
    shown.extend(chars.next().map(|_| '…'));
    shown
}

/// Indents JSON without parsing it, so that numbers and the order of keys stay as they are stored.
pub(super) fn indented(json: &str, most: usize) -> String {
    let (mut out, mut depth, mut in_string, mut escaped) = (String::new(), 0_usize, false, false);
    let newline =
        |out: &mut String, depth: usize| *out += &format!("\n{:1$}", "", depth.min(20) * 2);
    let mut previous = ' ';
    for c in unescaped(json).chars().take(most + 1) {
        if in_string {
            (in_string, escaped) = (escaped || c != '"', !escaped && c == '\\');
            out.push(c);
            continue;
        }
        if c.is_whitespace() {
            continue;
        }
        match (matches!(previous, '{' | '['), matches!(c, '}' | ']')) {
            (true, false) => {
                depth += 1;
                newline(&mut out, depth);
            }
            (false, true) => {
                depth = depth.saturating_sub(1);
                newline(&mut out, depth);
            }
            _ if previous == ',' => newline(&mut out, depth),
            _ if previous == ':' => out.push(' '),
            _ => {}
        }
        out.push(c);
        (previous, in_string) = (c, c == '"');
    }
    block(&out, most)
}

/// `1.2M`, where room is short.
pub(super) fn compact(count: impl Borrow<u64>) -> String {
    let count = *count.borrow();
    let (unit, letter) = match count {
        ..10_000 => return number(count),
        10_000..1_000_000 => (1000, 'k'),
        1_000_000..1_000_000_000 => (1_000_000, 'M'),
        _ => (1_000_000_000, 'B'),
    };
    format!("{}{letter}", (count / (unit / 10)) as f64 / 10.0)
}

pub(super) fn bytes(bytes: impl Borrow<u64>) -> String {
    match *bytes.borrow() {
        bytes @ ..1024 => format!("{bytes} B"),
        bytes @ 1024..1_048_576 => format!("{} KiB", bytes >> 10),
        bytes => format!("{} MiB", number(bytes >> 20)),
    }
}

pub(super) fn utc(time: SystemTime, format: &str) -> String {
    Timestamp::from(time).utc().strftime(format).to_string()
}

/// A time, for a `<time>` element.
pub(super) struct When {
    pub iso: String,
    pub exact: String,
    pub relative: String,
}

pub(super) fn when(time: impl Borrow<SystemTime>) -> When {
    let time = *time.borrow();
    When { iso: utc(time, "%FT%TZ"), exact: utc(time, "%F %T UTC"), relative: relative(time) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_numbers_are_shortened() {
        assert_eq!(
            [9999, 10_000, 999_999, 1_250_000].map(compact),
            ["9,999", "10k", "999.9k", "1.2M"]
        );
    }

    #[test]
    fn indenting_leaves_values_alone() {
        let json = r#"{"b":[1e999, {}],"a":"[\",:"}"#;
        assert_eq!(
            indented(json, 99),
            "{\n  \"b\": [\n    1e999,\n    {}\n  ],\n  \"a\": \"[\\\",:\"\n}"
        );
    }

    #[test]
    fn hidden_characters_are_spelled_out() {
        assert_eq!(line("a\u{202e}\0\r\nbcd", 6), r"a\u{202e}\0 b…");
    }
}
