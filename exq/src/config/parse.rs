//! One parser for each kind of setting in the table.

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use super::table::units::{self, MIB, NAME_BYTES};
use super::value::{Parsed, Show, Value, refuse};
use super::{Concurrency, LogFormat, Mode, Pool, QueueConfig, Secret, UniqueTokens, pool, queue};

pub(super) fn mode(value: &Value) -> Parsed<Mode> {
    Mode::parse(value)
}

pub(super) fn log_format(value: &Value) -> Parsed<LogFormat> {
    LogFormat::parse(value)
}

pub(super) fn unique_tokens(value: &Value) -> Parsed<UniqueTokens> {
    UniqueTokens::parse(value)
}

pub(super) fn concurrency(value: &Value) -> Parsed<Concurrency> {
    Concurrency::parse(value.text()?)
}

pub(super) fn queues(value: &Value) -> Parsed<Option<Vec<QueueConfig>>> {
    queue::parse(value).map(Some)
}

pub(super) fn pools(value: &Value) -> Parsed<Option<Vec<Pool>>> {
    let is_unset = value.text().is_ok_and(str::is_empty);
    (!is_unset).then(|| pool::parse(value)).transpose()
}

/// The store parses the URL, since it knows the schemes.
pub(super) fn url(value: &Value) -> Parsed<Secret> {
    match value.text()? {
        "" => Err(refuse("", "a URL such as `redis://host:6379` or `memory://`")),
        url => Ok(Secret::url(url)),
    }
}

pub(super) fn namespace(value: &Value) -> Parsed<String> {
    if value.text()?.is_empty() { Ok(String::new()) } else { name(value) }
}

pub(super) fn name(value: &Value) -> Parsed<String> {
    let text = value.text()?;
    check_name(text).map(|()| text.to_owned())
}

/// A list of names, or one text with commas between them.
pub(super) fn names(value: &Value) -> Parsed<Vec<String>> {
    match value {
        Value::List(items) => items.iter().map(name).collect(),
        _ if value.text()?.is_empty() => Ok(Vec::new()),
        _ if value.text()?.contains('=') => Err(refuse(value.text()?, "names without limits")),
        _ => value.text()?.split(',').map(|item| name(&item.into())).collect(),
    }
}

/// The rule for whatever becomes part of a key.
pub(super) fn check_name(name: &str) -> Parsed<()> {
    if name.len() > NAME_BYTES {
        Err(format!("expected a name of at most 1,024 bytes, but got one of {}", name.len()))
    } else if name.is_empty() {
        Err(refuse(name, "a name that is not empty"))
    } else if name.contains(char::is_control) {
        Err(refuse(name, "a name without control characters"))
    } else {
        Ok(())
    }
}

pub(super) fn text(value: &Value) -> Parsed<Option<String>> {
    optional(value, str::to_owned)
}

pub(super) fn password(value: &Value) -> Parsed<Option<Secret>> {
    optional(value, Secret::password)
}

/// Any text, where empty means none.
fn optional<T>(value: &Value, make: fn(&str) -> T) -> Parsed<Option<T>> {
    Ok(Some(value.text()?).filter(|text| !text.is_empty()).map(make))
}

pub(super) fn path(value: &Value) -> Parsed<Option<PathBuf>> {
    match value {
        Value::Text(path) if path.to_str().is_none() => Ok(Some(path.into())),
        _ => optional(value, |path| path.into()),
    }
}

/// An address to listen on, where empty means none.
pub(super) fn address(value: &Value) -> Parsed<Option<SocketAddr>> {
    let text = value.text()?;
    let accepted = "an IP address and a port, such as `0.0.0.0:8081` or `127.0.0.1:8081`";
    let numeric = text.to_ascii_lowercase().replace("localhost:", "127.0.0.1:");
    (!text.is_empty()).then(|| numeric.parse().map_err(|_| refuse(text, accepted))).transpose()
}

pub(super) fn switch(value: &Value) -> Parsed<bool> {
    let text = value.text()?;
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(refuse(text, "`true` or `false`")),
    }
}

/// A switch, where empty means that it is not set.
pub(super) fn optional_switch(value: &Value) -> Parsed<Option<bool>> {
    (!value.text()?.is_empty()).then(|| switch(value)).transpose()
}

pub(super) fn number<T: From<u32>>(value: &Value, range: RangeInclusive<u32>) -> Parsed<T> {
    let text = value.text()?;
    text.parse().ok().filter(|number| range.contains(number)).map(T::from).ok_or_else(|| {
        refuse(text, &format!("a whole number from {} to {}", range.start(), range.end()))
    })
}

pub(super) fn size(value: &Value, max: usize) -> Parsed<usize> {
    let text = value.text()?;
    units::size(text).filter(|bytes| (1..=max).contains(bytes)).ok_or_else(|| {
        let max = max / MIB;
        refuse(text, &format!("a size from 1 byte to {max} MiB, such as `4096` or `512 KiB`"))
    })
}

/// A duration that is typed like a setting's, but isn't one.
#[cfg(any(feature = "cli", feature = "web"))]
pub(crate) fn parse_delay(text: &str) -> Parsed<Duration> {
    duration(&text.into(), Duration::ZERO..=100 * units::YEAR)
}

pub(super) fn duration(value: &Value, range: RangeInclusive<Duration>) -> Parsed<Duration> {
    let text = value.text()?;
    if units::has_ambiguous_unit(text) {
        return Err(refuse(text, "`m` for minutes or `months` for months"));
    }
    units::duration(text).filter(|duration| range.contains(duration)).ok_or_else(|| {
        let (min, max) = (range.start().show(), range.end().show());
        refuse(text, &format!("a duration from {min} to {max} with a unit, such as `30s` or `5m`"))
    })
}
