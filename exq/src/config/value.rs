//! A setting's value before it is parsed, and how it is shown afterwards.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::{Concurrency, LogFormat, Mode, Pool, QueueConfig, Secret, UniqueTokens};

/// A parsed value, or a sentence with what was given and what is accepted.
pub(super) type Parsed<T> = Result<T, String>;

/// A value as it was given. It may be a password, so it isn't `Debug`.
#[derive(Clone)]
pub(crate) enum Value {
    Null,
    Text(OsString),
    /// An integer or a boolean from a file. It is parsed like text, but is not accepted as a
    /// queue's name.
    Bare(String),
    List(Vec<Value>),
    Table(Vec<(String, Value)>),
}

impl Value {
    /// A single value, trimmed.
    pub(super) fn text(&self) -> Parsed<&str> {
        match self {
            Self::Null => Ok(""),
            Self::Text(text) => text.to_str().map(trim).ok_or_else(|| "expected UTF-8 text".into()),
            Self::Bare(text) => Ok(text),
            Self::List(_) => Err("expected a single value, but got a list".into()),
            Self::Table(_) => Err("expected a single value, but got a table".into()),
        }
    }
}

impl<T: Into<OsString>> From<T> for Value {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

/// Drops what editors and shells leave around a value: spaces, line ends and a byte-order mark.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// The sentence for a refused value, which it escapes. Never call it with a secret.
pub(super) fn refuse(text: &str, accepted: &str) -> String {
    format!("expected {accepted}, but got {text:?}")
}

/// Writes a value the way that a user would type it, but without credentials.
pub(super) trait Show {
    fn show(&self) -> String;
}

macro_rules! show_as_displayed {
    ($($type:ty),*) => {$(
        impl Show for $type {
            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

show_as_displayed!(bool, u32, u64, usize, String, SocketAddr);
show_as_displayed!(Concurrency, LogFormat, Mode, Secret, UniqueTokens);

impl<T: Show> Show for Option<T> {
    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }
}

impl Show for PathBuf {
    fn show(&self) -> String {
        self.display().to_string()
    }
}

impl Show for Duration {
    /// Stops at days, where humantime would turn `180d` into months of 30.44 days and a remainder.
    fn show(&self) -> String {
        let (days, seconds) = (self.as_secs() / 86_400, self.as_secs() % 86_400);
        let rest = Self::new(seconds, self.subsec_nanos());
        match (days, humantime::format_duration(rest)) {
            (0, shown) => shown.to_string(),
            _ if rest.is_zero() => format!("{days}d"),
            (_, shown) => format!("{days}d {shown}"),
        }
    }
}

impl Show for Vec<String> {
    fn show(&self) -> String {
        self.join(",")
    }
}

impl Show for Vec<Pool> {
    fn show(&self) -> String {
        let pools: Vec<_> = self.iter().map(Pool::to_string).collect();
        if pools.is_empty() { "none".to_owned() } else { pools.join("; ") }
    }
}

impl Show for Vec<QueueConfig> {
    fn show(&self) -> String {
        let show = |queue: &QueueConfig| match queue.concurrency {
            Some(limit) => format!("{}={limit}", queue.name),
            None => queue.name.clone(),
        };
        self.iter().map(show).collect::<Vec<_>>().join(",")
    }
}
