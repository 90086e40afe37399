//! A short stand-in for a large job, made from its two ends alone, for lists that people read.

use std::collections::BTreeMap;

use bytes::Bytes;
use memchr::memmem;
use serde::de::IgnoredAny;
use serde_json::Value;

/// `abridge.lib.lua` has the same numbers. An end holds the longest error that exq writes, with its causes.
const LARGE: usize = 128 << 10;
const END: usize = 32 << 10;
/// How much is kept of the value that is cut short.
const KEPT: usize = 1024;

/// The entry itself, unless it is large and its ends name its class and its jid.
pub(crate) fn abridged(entry: &Bytes) -> Bytes {
    if entry.len() <= LARGE {
        return entry.clone();
    }
    let (head, tail) = (&entry[..END], &entry[entry.len() - END..]);
    let has =
        |field: &str| [head, tail].iter().any(|end| memmem::find(end, field.as_ref()).is_some());
    if has(r#""class":"#) && has(r#""jid":"#) { from_ends(head, tail) } else { entry.clone() }
}

/// A job with the fields that lie wholly within either end, and the start of the one that the head cuts.
pub(crate) fn from_ends(head: &[u8], tail: &[u8]) -> Bytes {
    let (head, tail) = (String::from_utf8_lossy(head), String::from_utf8_lossy(tail));
    // Bytes that aren't text have grown, and the result must not count as large again.
    let (head, tail) = (
        &head[..head.floor_char_boundary(END)],
        &tail[tail.ceil_char_boundary(tail.len().saturating_sub(END))..],
    );
    let Some(inside) = head.trim_start().strip_prefix('{') else { return head.to_owned().into() };
    let (whole, cut) = split_last(inside);
    let cut = cut.split_once(':').map(|(name, value)| match value.trim_start().strip_prefix('[') {
        Some(items) => {
            let (whole, cut) = split_last(items);
            format!("{name}:[{whole}{}]", start_of(cut))
        }
        None => format!("{name}:{}", start_of(value)),
    });
    let cut = cut.unwrap_or_else(|| r#""…":0"#.to_owned());
    let mut job = format!("{{{whole}{cut}{}", last_fields(tail));
    let fields = serde_json::from_str::<BTreeMap<String, IgnoredAny>>(&job);
    if fields.is_ok_and(|fields| !fields.contains_key("args")) {
        job.insert_str(1 + whole.len(), r#""args":["…"],"#);
    }
    job.into()
}

/// Splits the start of a list of JSON values or fields after its last comma.
fn split_last(items: &str) -> (&str, &str) {
    let (mut depth, mut in_string, mut is_escaped, mut end) = (0_isize, false, false, 0);
    for (index, byte) in items.bytes().enumerate() {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b',' if depth == 0 => end = index + 1,
            _ => {}
        }
    }
    items.split_at(end)
}

/// The whole fields at the end of an object, from the comma before the first of them.
fn last_fields(tail: &str) -> &str {
    let (mut depth, mut in_string, mut fields) = (0_isize, false, "}");
    let bytes = tail.as_bytes();
    let is_escaped = |at| bytes[..at].iter().rev().take_while(|it| **it == b'\\').count() % 2 == 1;
    for (index, byte) in bytes.iter().enumerate().rev() {
        match byte {
            b'"' if !is_escaped(index) => in_string = !in_string,
            _ if in_string => {}
            b']' | b'}' => depth += 1,
            b'[' | b'{' => depth -= 1,
            b',' if depth == 1 => fields = &tail[index..],
            _ => {}
        }
    }
    fields
}

/// A string that shows how a value begins.
fn start_of(value: &str) -> Value {
    let value = value.trim_start();
    let start = &value[..value.floor_char_boundary(KEPT)];
    // The cut may fall inside an escape, which is at most 12 bytes long.
    let mut ends = start.char_indices().rev().take(12);
    let text = ends.find_map(|(end, _)| serde_json::from_str(&format!("{}\"", &start[..end])).ok());
    (text.unwrap_or_else(|| start.to_owned()) + "…").into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::wire::Payload;

    fn short(entry: String) -> Value {
        let short = abridged(&entry.into());
        assert!(Payload::parse(&short).is_ok() && short.len() < 3 * END);
        serde_json::from_slice(&short).unwrap()
    }

    #[test]
    fn the_fields_on_both_sides_of_a_large_argument_are_kept() {
        for filler in ["é", r#"\",{[\\"#, r"\ud83e\udd80"] {
            for padding in 0..13 {
                let (jid, large) = ("j".repeat(padding), filler.repeat(LARGE));
                let job = short(format!(
                    r#"{{"jid":"{jid}","args":[7,{{"a":[1,2]}},"{large}",{{"b":1,"c":2}}],"class":"A","x":{{"y":"\",\\"}}}}"#
                ));
                assert_eq!((&job["jid"], &job["class"]), (&json!(jid), &json!("A")));
                assert_eq!(
                    (&job["args"][1], &job["x"]),
                    (&json!({"a": [1, 2]}), &json!({"y": "\",\\"}))
                );
                let first: String = serde_json::from_str(&format!("\"{filler}\"")).unwrap();
                let start = job["args"][2].as_str().unwrap();
                assert!(start.starts_with(&first) && start.ends_with('…'), "{start}");
            }
        }
    }

    #[test]
    fn arguments_between_two_large_fields_get_a_placeholder() {
        let large = "x".repeat(LARGE);
        let job =
            short(format!(r#"{{"class":"A","a":"{large}","args":[1],"b":"{large}","jid":"j"}}"#));
        assert_eq!((&job["args"], &job["jid"]), (&json!(["…"]), &json!("j")));
    }

    #[test]
    fn what_its_ends_cannot_name_stays_whole() {
        let large = "x".repeat(LARGE);
        for entry in [format!(r#"{{"class":"A","args":["{large}"]}}"#), large + "y", "{}".into()] {
            assert_eq!(abridged(&entry.clone().into()), entry);
        }
    }
}
