//! How the command line and the dashboard put numbers, times and reasons, and what neither may print.

use std::borrow::Borrow;
use std::time::{Duration, SystemTime};

use serde_json::value::RawValue;

use crate::api::{ChildStatus, PartitionStatus, Step, StepKind, StepState, StoredJob, Wait};
use crate::config::{parse_delay, trim};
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
    job.waits_for_turn().then(|| {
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
        Some(Wait::PauseEnd(until)) => format!("paused by a job, goes on {}", relative(until)),
        Some(Wait::Concurrency) => "at its concurrency limit".into(),
        Some(Wait::Rate(until)) => format!("at its rate, goes on {}", relative(until)),
        Some(Wait::Sequence) => "behind earlier jobs of its sequences".into(),
    }
}

/// What kind of step it is, or what it calls.
pub(crate) fn step_kind(step: &Step) -> String {
    match &step.kind {
        StepKind::Work => "step".into(),
        StepKind::Sleep => "sleep".into(),
        StepKind::Event => "event".into(),
        StepKind::Call { class, count: 1 } => format!("call of {class}"),
        StepKind::Call { class, count } => format!("{} calls of {class}", number(*count as u64)),
    }
}

/// What has become of a step, or what it waits for.
pub(crate) fn step_state(step: &Step) -> String {
    let took = || match step.ends.and_then(|end| end.duration_since(step.began).ok()) {
        Some(took) if took.as_secs() == 0 => format!(" after {} ms", took.as_millis()),
        Some(took) => format!(" after {}", duration(took)),
        None => String::new(),
    };
    match (step.state, &step.kind, step.ends) {
        (StepState::Pending, StepKind::Call { count, .. }, _) => {
            let ended =
                step.children.iter().filter(|it| it.ending == Some(JobState::Succeeded)).count();
            format!("waits for {} of {}", number((count - ended) as u64), number(*count as u64))
        }
        (StepState::Pending, StepKind::Sleep, Some(end)) => format!("ends {}", relative(end)),
        (StepState::Pending, _, Some(end)) => format!("waits, and times out {}", relative(end)),
        (StepState::Pending, _, None) => "waits".into(),
        (StepState::Done, ..) => format!("done{}", took()),
        (StepState::TimedOut, ..) => format!("timed out{}", took()),
        (StepState::Failed, ..) => format!("failed{}", took()),
        (StepState::Abandoned, ..) => format!("abandoned{}", took()),
        (StepState::Early, ..) => "sent, and not yet awaited".into(),
    }
}

pub(crate) fn child_state(child: &ChildStatus) -> String {
    match child.ending {
        None => "pending".into(),
        Some(JobState::Unknown) => "a duplicate".into(),
        Some(state) => state.to_string(),
    }
}

/// Up to `most` of a call's children: first those that have failed, and then those that are pending.
pub(crate) fn notable_children(step: &Step, most: usize) -> Vec<&ChildStatus> {
    let mut children = Vec::from_iter(&step.children);
    children
        .sort_by_key(|child| (child.ending == Some(JobState::Succeeded), child.ending.is_none()));
    children.truncate(most);
    children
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
    fn numbers_are_grouped_in_thousands() {
        assert_eq!([0, 999, 1000, 1_002_003].map(number), ["0", "999", "1,000", "1,002,003"]);
    }
}
