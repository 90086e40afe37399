//! What exq makes of the list of settings, which is `setting_syntax/table.rs` in `exq-macros`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use self::units::{DAY, INTERVAL, MIB, MILLISECOND, YEAR};
use super::value::{Parsed, Show, Value};
use super::{
    Concurrency, CredentialSource, LogFormat, Mode, Pool, QueueConfig, Secret, UniqueTokens, parse,
};

/// What a source or a listing needs to know of one setting.
pub(crate) struct Setting {
    pub(crate) name: &'static str,
    /// One sentence.
    #[cfg_attr(not(any(test, feature = "cli")), expect(dead_code, reason = "only for flags"))]
    pub(crate) help: &'static str,
    pub(super) parse: fn(&Value, &mut Settings) -> Parsed<()>,
    pub(super) show: fn(&Settings) -> String,
}

impl Setting {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.name == name)
    }

    /// The setting that `typo` was probably meant to name.
    pub(super) fn closest_to(typo: &str) -> Option<&'static Self> {
        let typo = typo.to_lowercase();
        let scored = SETTINGS.iter().map(|setting| {
            let likeness = strsim::normalized_damerau_levenshtein(&typo, setting.name);
            let shares_a_word = typo.split(['_', '-']).any(|word| word == setting.name);
            (setting, if shares_a_word { likeness.max(0.6) } else { likeness })
        });
        let best = scored.filter(|(_, score)| *score >= 0.6).max_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(setting, _)| setting)
    }

    pub(super) fn variable(&self) -> String {
        format!("EXQ_{}", self.name.to_uppercase())
    }
}

/// Turns the table's entries into [`Settings`] and [`SETTINGS`].
macro_rules! settings {
    ($(
        #[doc = $help:literal]
        $name:ident: $type:ty = $default:expr,
            $kind:ident($($limits:expr)?), $example:literal $(, $synonyms:expr)?;
    )*) => {
        /// The checked value of every setting.
        #[derive(Clone, Debug)]
        pub(crate) struct Settings {
            $(#[doc = $help] pub(crate) $name: $type,)*
            /// Only code can give a function, so the table has no entry for it.
            pub(crate) credentials: Option<CredentialSource>,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* credentials: None }
            }
        }

        pub(crate) static SETTINGS: &[Setting] = &[$(Setting {
            name: stringify!($name),
            help: $help.trim_ascii(),
            parse: |value, settings| {
                parse::$kind(value $(, $limits)?).map(|parsed| settings.$name = parsed)
            },
            show: |settings| settings.$name.show(),
        },)*];
    };
}

// The module `units`, and a call of `settings!` with every entry.
exq_macros::setting_syntax!();

impl Settings {
    pub(crate) fn is_resques(&self, queue: &str) -> bool {
        self.resque_queues.iter().any(|name| name == queue)
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.url.expose().trim().eq_ignore_ascii_case("memory://")
    }
}

fn host_name() -> String {
    let name = gethostname::gethostname();
    if name.is_empty() { "localhost".into() } else { name.to_string_lossy().into_owned() }
}
