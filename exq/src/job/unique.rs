//! When two jobs count as the same, and for how long.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::args::MAX_DEPTH;
use super::phash2::phash2;
use crate::config::UniqueTokens;
use crate::error::Error;
use crate::wire::without_elixir_prefix;

/// When a unique job stops refusing its duplicates. `unique_for` is always the upper limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum UniqueUntil {
    /// When the job has succeeded, or is dead.
    #[default]
    Success,
    /// Just before the job first runs, so that a change made during the run gets a run of its own.
    Start,
    /// Only when `unique_for` has passed, however early the job ends.
    Expiry,
    /// As `Success`, but once the job has started, one duplicate is accepted, and waits for its end. So
    /// a change made during a run gets a run of its own, and the two don't overlap.
    Serial,
}

impl UniqueUntil {
    /// The name in the attribute and in the payload: `success`, `start`, `expiry` or `serial`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Success => "success",
            Self::Start => "start",
            Self::Expiry => "expiry",
            Self::Serial => "serial",
        }
    }
}

impl fmt::Display for UniqueUntil {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for UniqueUntil {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        [Self::Success, Self::Start, Self::Expiry, Self::Serial]
            .into_iter()
            .find(|until| until.as_str().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| {
                Error::input(format!(
                    "`unique_until` is \"success\", \"start\", \"expiry\" or \"serial\", not {text:?}"
                ))
            })
    }
}

/// The default token of a unique job. `by` picks the arguments that count.
///
/// Tokens outlive a deploy, so the bytes that are hashed must never change.
pub(crate) fn unique_token(
    tokens: UniqueTokens,
    queue: &str,
    class: &str,
    args: &str,
    by: Option<&[usize]>,
) -> String {
    // Encoded arguments are always an array.
    let mut args: Vec<&RawValue> = serde_json::from_str(args).unwrap_or_default();
    if let Some(by) = by {
        args = by.iter().filter_map(|&index| args.get(index).copied()).collect();
    }
    STANDARD.encode(match tokens {
        UniqueTokens::Sha256 => {
            let mut hash = Canonical(Sha256::new());
            hash.text(b's', queue);
            hash.text(b's', class);
            hash.array(args, 1);
            hash.0.finalize()
        }
        UniqueTokens::Elixir | UniqueTokens::ElixirAtoms => {
            let mut text = format!("{queue}:{}", without_elixir_prefix(class));
            let atom_keys = tokens == UniqueTokens::ElixirAtoms;
            text.extend(args.into_iter().map(|arg| format!(":{}", phash2(arg, atom_keys))));
            Sha256::digest(text)
        }
    })
}

/// Hashes JSON by its meaning: spacing, escapes and the order of keys don't count.
///
/// It reads `RawValue`s because a `Value` would round large numbers, and so confuse them.
struct Canonical(Sha256);

impl Canonical {
    fn value(&mut self, value: &RawValue, depth: usize) {
        let json = value.get();
        let nests = depth < MAX_DEPTH;
        let parsed = match json.as_bytes().first() {
            Some(b'[') if nests => serde_json::from_str::<Vec<&RawValue>>(json)
                .map(|items| self.array(items, depth + 1))
                .is_ok(),
            Some(b'{') if nests => {
                serde_json::from_str(json).map(|fields| self.object(fields, depth + 1)).is_ok()
            }
            Some(b'"') => {
                serde_json::from_str::<String>(json).map(|text| self.text(b's', &text)).is_ok()
            }
            _ => false,
        };
        if !parsed {
            self.text(b'r', json);
        }
    }

    fn array<'a>(&mut self, items: impl IntoIterator<Item = &'a RawValue>, depth: usize) {
        self.0.update(b"[");
        for item in items {
            self.value(item, depth);
        }
        self.0.update(b"]");
    }

    fn object(&mut self, fields: BTreeMap<String, &RawValue>, depth: usize) {
        self.0.update(b"{");
        for (key, value) in fields {
            self.text(b's', &key);
            self.value(value, depth);
        }
        self.0.update(b"}");
    }

    /// The length comes first, so that no characters inside a text can be taken for its end.
    fn text(&mut self, tag: u8, text: &str) {
        self.0.update([tag]);
        self.0.update((text.len() as u64).to_be_bytes());
        self.0.update(text);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn token(args: &str) -> String {
        unique_token(UniqueTokens::Sha256, "default", "Job", args, None)
    }

    #[test]
    fn the_token_is_stable_across_releases() {
        assert_eq!(token(r#"[1,{"a":"b"}]"#), "6YglB08LBhZ3g6vlc4LuNCreV6BLFzMzd4JWNRd9FTI=");
    }

    #[test]
    fn key_order_spacing_and_escapes_do_not_count() {
        assert_eq!(
            token(r#"[{"a":1,"b":[{"x":"é","y":null}]}]"#),
            token(r#"[ {"b": [{"y": null, "x": "\u00e9"}], "a": 1} ]"#),
        );
    }

    #[test]
    fn different_jobs_have_different_tokens() {
        let odd = [
            "[]",
            "[[]]",
            "[{}]",
            "[null]",
            r#"["null"]"#,
            r#"["1"]"#,
            "[1.0]",
            "[1,2]",
            "[2,1]",
            "[[1],2]",
            "[[1,2]]",
            r#"["ab","c"]"#,
            r#"["a","bc"]"#,
            r#"[{"a":"bc"}]"#,
            "[1180591620717411303424]",
            "[1180591620717411303425]",
        ];
        let tokens: Vec<_> = (1..=1_000_000)
            .map(|id| token(&format!("[{id}]")))
            .chain(odd.map(token))
            .chain([
                unique_token(UniqueTokens::Sha256, "ab", "c", "[]", None),
                unique_token(UniqueTokens::Sha256, "a", "bc", "[]", None),
            ])
            .collect();
        assert_eq!(tokens.iter().collect::<HashSet<_>>().len(), tokens.len());
    }

    #[test]
    fn only_the_chosen_arguments_count() {
        let by_ends =
            |args| unique_token(UniqueTokens::Sha256, "default", "Job", args, Some(&[0, 2]));
        assert_eq!(by_ends("[1,2,3]"), by_ends("[1,9,3]"));
        assert_ne!(by_ends("[1,2,3]"), by_ends("[1,2,9]"));
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_ne!(token(&nested(20_000)), token(&nested(20_001)));
        let elixir = |depth| unique_token(UniqueTokens::Elixir, "q", "Job", &nested(depth), None);
        assert_ne!(elixir(20_000), elixir(20_001));
    }

    #[test]
    fn unique_until_is_read_as_people_type_it() {
        for until in
            [UniqueUntil::Success, UniqueUntil::Start, UniqueUntil::Expiry, UniqueUntil::Serial]
        {
            assert_eq!(format!(" {until}\n").to_uppercase().parse::<UniqueUntil>().unwrap(), until);
        }
        let error = "strat".parse::<UniqueUntil>().unwrap_err().to_string();
        assert_eq!(
            error,
            r#"`unique_until` is "success", "start", "expiry" or "serial", not "strat""#
        );
    }
}
