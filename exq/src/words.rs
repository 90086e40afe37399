//! How the command line and the dashboard put numbers, times and reasons, and what neither may print.

use std::borrow::Borrow;
use std::time::{Duration, SystemTime};

use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use crate::api::{
    ChildStatus, Figures, Location, PartitionStatus, Percentiles, Queue, ScheduleStatus, Step,
    StepKind, StepState, StoredJob, Wait,
};
use crate::config::{parse_delay, trim};
use crate::cron::Timetable;
use crate::wire::Timestamp;
use crate::{JobState, Limit, Progress};

/// Whether a terminal or a browser would obey the character, hide it, or reorder the text around it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

// These take a `Borrow`, because templates pass references.

/// `1,234,567`.
pub(crate) fn number(value: impl Borrow<u64>) -> String {
    match *value.borrow() {
        value @ 0..1000 => value.to_string(),
        value => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// `1 job`, or `2,000 jobs`.
pub(crate) fn counted(count: impl Borrow<u64>, one: &str, many: &str) -> String {
    let count = *count.borrow();
    format!("{} {}", number(count), if count == 1 { one } else { many })
}

/// A length of time in its two largest units: `3m 20s`.
pub(crate) fn duration(duration: impl Borrow<Duration>) -> String {
    match duration.borrow().as_secs() {
        s @ ..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {}s", s / 60, s % 60),
        s @ 3600..86_400 => format!("{}h {}m", s / 3600, s / 60 % 60),
        s => format!("{}d {}h", s / 86_400, s / 3600 % 24),
    }
}

/// A length of time that may be short, to two digits or more: `420 µs`, `85 ms`, `1.3 s`, `3m 20s`.
pub(crate) fn elapsed(time: impl Borrow<Duration>) -> String {
    match time.borrow().as_secs_f64() {
        0.0 => "0".into(),
        s @ ..0.001 => format!("{:.0} µs", s * 1e6),
        s @ ..0.01 => format!("{:.1} ms", s * 1e3),
        s @ ..1.0 => format!("{:.0} ms", s * 1e3),
        s @ ..60.0 => format!("{s:.1} s"),
        _ => duration(time),
    }
}

/// A class's median and 99th percentile of run time, and then of wait. A dash stands for none.
pub(crate) fn percentiles(figures: &Figures) -> [String; 4] {
    let both = |of: Option<Percentiles>| [of.map(|it| it.median), of.map(|it| it.p99)];
    let ([a, b], [c, d]) = (both(figures.run_time), both(figures.wait));
    [a, b, c, d].map(|time| time.map_or_else(|| "–".into(), elapsed))
}

/// A name in at most about so many characters, and unlike any other name. Spaces that a page would
/// swallow are marked, and a long name keeps its end and gains a digest.
pub(crate) fn name(name: &str, most: usize) -> String {
    let marks_spaces = name.trim() != name || name.contains("  ");
    let spell = |part: &mut dyn Iterator<Item = char>| {
        part.fold(String::new(), |mut spelled, c| {
            match c {
                ' ' => spelled.push(if marks_spaces { '␣' } else { c }),
                _ if c.is_whitespace() || c == '␣' || is_unprintable(c) => {
                    spelled.extend(c.escape_default())
                }
                _ => spelled.push(c),
            }
            spelled
        })
    };
    let length = name.chars().count();
    if length <= most {
        return spell(&mut name.chars());
    }
    let (start, end) =
        (spell(&mut name.chars().take(most / 2)), spell(&mut name.chars().skip(length - most / 3)));
    let digest = Sha256::digest(name);
    format!("{start}…{end} #{:02x}{:02x}{:02x}", digest[0], digest[1], digest[2])
}

/// A schedule's tick as the clocks of its zone show it.
pub(crate) fn tick(schedule: &ScheduleStatus, time: SystemTime) -> String {
    let timetable = Timetable::read(&schedule.cron, Some(&schedule.timezone)).ok();
    let local = timetable.and_then(|timetable| timetable.spell(time.into()));
    local.unwrap_or_else(|| Timestamp::from(time).utc().strftime("%a %F %T UTC").to_string())
}

/// Why a pause doesn't stop a queue, if it doesn't.
pub(crate) fn why_unpaused(queue: &Queue) -> Option<String> {
    (queue.paused && queue.peer_workers > 0).then(|| {
        let peers = counted(queue.peer_workers, "process still takes", "processes still take");
        format!(
            "Sidekiq and Exq ignore a pause, and {peers} its jobs; quiet those to stop the queue"
        )
    })
}

/// The times of a job's life that have passed, each with its label. One that waits for a later run has
/// that run's time as `enqueued_at`.
pub(crate) fn history(job: &StoredJob) -> Vec<(&'static str, SystemTime)> {
    let time = |field| job.field(field).map(|number| Timestamp::from_payload(number).into());
    let is_waiting = matches!(job.location(), Location::Scheduled | Location::Retries);
    let times = [
        ("Created", time("created_at").filter(|_| is_waiting || job.failures() > 0)),
        ("Enqueued", job.enqueued_at().filter(|_| !is_waiting)),
        ("First failed", job.failed_at()),
        ("Last failed", time("retried_at").filter(|_| job.failures() > 1)),
    ];
    times.into_iter().filter_map(|(label, time)| Some((label, time?))).collect()
}

/// `in 5s`, or `5s ago`.
pub(crate) fn relative(time: SystemTime) -> String {
    match time.elapsed() {
        Ok(past) if past.as_secs() == 0 => "just now".into(),
        Ok(past) => format!("{} ago", duration(past)),
        Err(future) if future.duration().as_secs() == 0 => "now".into(),
        Err(future) => format!("in {}", duration(future.duration())),
    }
}

/// Why a job that is due doesn't start, if that is because of its crashes.
pub(crate) fn why_waiting(job: &StoredJob) -> Option<String> {
    job.waits_as_suspect().then(|| {
        let processes = counted(u64::from(job.crashes()), "process", "processes");
        format!("it was running when {processes} died, so it runs apart from other suspects")
    })
}

/// A partition's name, or words for the one that has none.
pub(crate) fn partition_name(name: &str) -> &str {
    if name.is_empty() { "(no partition)" } else { name }
}

/// Why a partition's jobs don't start.
pub(crate) fn why_resting(partition: &PartitionStatus) -> String {
    match partition.waits_for {
        None => "empty".into(),
        Some(Wait::Turn) => "waits for its turn".into(),
        Some(Wait::Resume) => "paused".into(),
        Some(Wait::PauseEnd { until }) => format!("paused by a job, goes on {}", relative(until)),
        Some(Wait::Concurrency) => "at its concurrency limit".into(),
        Some(Wait::Rate { until }) => format!("at its rate, goes on {}", relative(until)),
        Some(Wait::Sequence) => "behind earlier jobs of its sequences".into(),
    }
}

/// What kind of step it is, or what it calls.
pub(crate) fn step_kind(step: &Step) -> String {
    match &step.kind {
        StepKind::Step => "step".into(),
        StepKind::Sleep => "sleep".into(),
        StepKind::Event => "event".into(),
        StepKind::Call { class, count: 1 } => format!("call of {class}"),
        StepKind::Call { class, count } => format!("{} calls of {class}", number(*count as u64)),
    }
}

/// What has become of a step, or what it waits for.
pub(crate) fn step_state(step: &Step) -> String {
    let took = || match step.ends_at.and_then(|end| end.duration_since(step.started_at).ok()) {
        Some(took) if took.as_secs() == 0 => format!(" after {} ms", took.as_millis()),
        Some(took) => format!(" after {}", duration(took)),
        None => String::new(),
    };
    match (step.state, &step.kind, step.ends_at) {
        (StepState::Pending, StepKind::Call { count, .. }, _) => {
            let ended =
                step.children.iter().filter(|it| it.state == Some(JobState::Succeeded)).count();
            format!("waits for {} of {}", number((count - ended) as u64), number(*count as u64))
        }
        (StepState::Pending, StepKind::Sleep, Some(end)) => format!("ends {}", relative(end)),
        (StepState::Pending, _, Some(end)) => format!("waits, and times out {}", relative(end)),
        (StepState::Pending, _, None) => "waits".into(),
        (StepState::Done, ..) => format!("done{}", took()),
        (StepState::TimedOut, ..) => format!("timed out{}", took()),
        (StepState::Failed, StepKind::Event, _) => "doesn't fit: send another".into(),
        (StepState::Failed, ..) => format!("failed{}", took()),
        (StepState::Abandoned, ..) => format!("abandoned{}", took()),
        (StepState::Early, ..) => "sent, and not yet awaited".into(),
    }
}

pub(crate) fn child_state(child: &ChildStatus) -> String {
    child.state.map_or("pending".into(), |state| state.to_string())
}

/// Up to `most` of a call's children: first those that have failed, and then those that are pending.
pub(crate) fn notable_children(step: &Step, most: usize) -> Vec<&ChildStatus> {
    let mut children = Vec::from_iter(&step.children);
    children.sort_by_key(|child| (child.state == Some(JobState::Succeeded), child.state.is_none()));
    children.truncate(most);
    children
}

/// Words for the entries that a change has left alone, if there are any.
pub(crate) fn skipped(count: u64) -> Option<String> {
    let entries = counted(count, "entry", "entries");
    (count > 0).then(|| format!("Skipped {entries} that had moved on, or can't run: unreadable, or behind another of a sequence."))
}

/// `3 of 8`.
pub(crate) fn progress(progress: impl Borrow<Progress>) -> String {
    format!("{} of {}", number(progress.borrow().done), number(progress.borrow().total))
}

/// Reads an event's value as an operator has typed it.
pub(crate) fn parse_event(text: &str) -> Result<Box<RawValue>, String> {
    serde_json::from_str(trim(text)).map_err(|error| {
        format!("the value is not JSON ({error}); write a text in double quotes, as in \"yes\"")
    })
}

/// Reads limits between commas, such as `3, 10/1s`, or as they are shown. `none` is none.
pub(crate) fn parse_limits(text: &str) -> Result<Vec<Limit>, String> {
    let limit = |item: &str| {
        let item = item.trim().trim_end_matches(" at once").replace(" per ", "/");
        let Some((jobs, period)) = item.split_once('/') else {
            return item.parse().ok().map(Limit::concurrency);
        };
        let period = parse_delay(period).or_else(|_| parse_delay(&format!("1{}", period.trim())));
        Some(Limit::rate(jobs.trim().parse().ok()?, period.ok()?))
    };
    let is_thousands = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 3;
    // In `1,000` the comma may or may not part two limits, and `1M` may be a minute or a month.
    let is_ambiguous = text.contains('M') || text.split(',').skip(1).any(is_thousands);
    let lower = trim(text).to_lowercase();
    let limits: Option<Vec<_>> =
        if lower == "none" { Some(Vec::new()) } else { lower.split(',').map(limit).collect() };
    let has_one_concurrency =
        |all: &Vec<Limit>| all.iter().filter(|it| it.period().is_none()).count() <= 1;
    limits.filter(|all| !is_ambiguous && has_one_concurrency(all)).ok_or_else(|| {
        "expected a number of jobs at once, rates such as `10/1s` or `100/5m`, both as in \
         `3, 10/1s`, or `none`; write numbers without commas, and a space after each comma"
            .to_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_read_as_people_type_them() {
        let both = vec![Limit::concurrency(3), Limit::rate(10, Duration::from_secs(1))];
        for text in ["3,10/1s", "\u{feff} 3 At Once , 10 per 1S\r\n", "3, 10 / s"] {
            assert_eq!(parse_limits(text).as_ref(), Ok(&both), "{text:?}");
        }
        assert_eq!(parse_limits(" None "), Ok(Vec::new()));
        for text in ["", "3,", "-1", "1,000", "1,500", "1,000/1s", "5/1M", "5/", "three"] {
            assert!(parse_limits(text).is_err(), "{text:?}");
        }
    }

    #[test]
    fn different_names_look_different() {
        let long = |middle| format!("{0}{middle}{0}", "x".repeat(50));
        let names = ["a b", "a  b", "a b ", " a b", "a\u{a0}b", "a\tb", "a␣b", &long(1), &long(2)];
        let shown = names.map(|it| Vec::from_iter(name(it, 60).split_whitespace()).join(" "));
        assert_eq!(std::collections::BTreeSet::from(shown.clone()).len(), names.len(), "{shown:?}");
        assert_eq!((&*shown[0], &*shown[1]), ("a b", "a␣␣b"));
    }

    #[test]
    fn numbers_are_grouped_in_thousands() {
        assert_eq!([0, 999, 1000, 1_002_003].map(number), ["0", "999", "1,000", "1,002,003"]);
    }
}
