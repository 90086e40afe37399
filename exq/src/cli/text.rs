//! Text for people. Whatever came from Redis goes through [`escape`] or [`cut`].

use std::time::SystemTime;

use unicode_width::UnicodeWidthChar;

pub(super) use crate::words::{
    counted, duration, is_unprintable, number, relative, skipped, why_waiting,
};

fn printable(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(|c| {
        let escaped = is_unprintable(c).then(|| c.escape_default());
        escaped.is_none().then_some(c).into_iter().chain(escaped.into_iter().flatten())
    })
}

/// The text on one line, with `\n` or `\u{1b}` for each unprintable character.
pub(super) fn escape(text: &str) -> String {
    printable(text).collect()
}

/// The escaped text, in at most so many columns.
pub(super) fn cut(text: &str, columns: usize) -> String {
    let (mut shown, mut used, mut room_for_mark) = (String::new(), 0, 0);
    for c in printable(text) {
        // A combining mark counts too, or a flood of them would never be cut.
        used += c.width().unwrap_or(1).max(1);
        if used > columns {
            shown.truncate(room_for_mark);
            shown.push('…');
            break;
        }
        shown.push(c);
        if used < columns {
            room_for_mark = shown.len();
        }
    }
    shown
}

/// `1 job`, or `2,000 jobs`.
pub(super) fn jobs(count: u64) -> String {
    counted(count, "job", "jobs")
}

/// RFC 3339, in UTC.
pub(super) fn timestamp(time: SystemTime) -> String {
    format!("{:.3}", jiff::Timestamp::try_from(time).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_by_the_columns_that_it_fills() {
        assert_eq!(cut("abcd", 4), "abcd");
        assert_eq!(cut("abcde", 4), "abc…");
        assert_eq!(cut("日本語", 4), "日…");
        assert_eq!(cut("\x1b[2J", 8), "\\u{1b}[…");
    }
}
