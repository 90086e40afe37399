//! Limits on a queue across the fleet, and how workers spell them to each other. No I/O.

use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

const LONGEST_PERIOD: Duration = Duration::from_hours(366 * 24);
const LONGEST_MARGIN: Duration = Duration::from_millis(250);

/// A limit on one queue, over all workers together. Give it to [`App::limit`](crate::App::limit).
///
/// ```
/// use std::time::Duration;
///
/// assert_eq!(exq::Limit::concurrency(5).to_string(), "5 at once");
/// assert_eq!(exq::Limit::rate(100, Duration::from_secs(60)).to_string(), "100 per 1m");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Limit {
    pub(crate) rule: Rule,
    per_partition: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Rule {
    Running(usize),
    Starts(usize, Duration),
}

impl Limit {
    /// At most this many of the queue's jobs run at once.
    pub const fn concurrency(jobs: usize) -> Self {
        Self { rule: Rule::Running(jobs), per_partition: false }
    }

    /// At most this many of the queue's jobs start in any span of time as long as `period`, which
    /// may be up to 366 days. Each retry is a start.
    pub const fn rate(jobs: usize, period: Duration) -> Self {
        Self { rule: Rule::Starts(jobs, period), per_partition: false }
    }

    /// Applies the limit to each of the queue's [partitions](crate::Enqueue::partition) on its own.
    /// The jobs that name no partition form one more.
    ///
    /// ```
    /// let limit = exq::Limit::concurrency(3).per_partition();
    /// assert_eq!(limit.to_string(), "3 at once in each partition");
    /// ```
    #[must_use]
    pub const fn per_partition(self) -> Self {
        Self { per_partition: true, ..self }
    }

    /// Whether it applies to each partition, and not to the whole queue.
    pub const fn is_per_partition(&self) -> bool {
        self.per_partition
    }

    /// The same limit, for one partition.
    pub(crate) const fn for_one(&self) -> Self {
        Self { rule: self.rule, per_partition: false }
    }

    /// How many jobs it allows: at once, or in each [`period`](Self::period).
    pub const fn jobs(&self) -> usize {
        let (Rule::Running(jobs) | Rule::Starts(jobs, _)) = self.rule;
        jobs
    }

    /// The period, if this is a rate.
    pub const fn period(&self) -> Option<Duration> {
        if let Rule::Starts(_, period) = self.rule { Some(period) } else { None }
    }

    /// Says what is wrong with it, if anything is.
    pub(crate) fn check(&self) -> Result<(), String> {
        match self.period() {
            _ if self.jobs() == 0 => {
                Err("expected at least 1 job, but got 0; to stop a queue, pause it".to_owned())
            }
            Some(period) if period.is_zero() || period > LONGEST_PERIOD => Err(format!(
                "expected a period above zero and of at most 366 days, but got {period:?}"
            )),
            _ => Ok(()),
        }
    }

    /// How much longer than its period a rate remembers a fetch. A job starts a little after it is
    /// fetched, and that delay varies.
    pub(crate) fn margin(period: Duration) -> Duration {
        (period / 20).min(LONGEST_MARGIN)
    }

    /// The declaration that `limits.lib.lua` reads.
    pub(crate) fn encode(limits: &[Self]) -> String {
        let rule = |limit: &Self| match limit.rule {
            Rule::Running(jobs) => json!({ "running": jobs }),
            Rule::Starts(jobs, period) => json!({
                "starts": jobs,
                "per": period.as_secs_f64(),
                "margin": Self::margin(period).as_secs_f64(),
            }),
        };
        // 0.1 passes over an entry that has neither `running` nor `starts`.
        let entry =
            |it: &Self| if it.per_partition { json!({ "each": rule(it) }) } else { rule(it) };
        limits.iter().map(entry).collect::<Value>().to_string()
    }

    /// Reads a declaration, without the kinds of limit that only a later version knows.
    pub(crate) fn decode(json: &str) -> impl Iterator<Item = Self> + use<> {
        serde_json::from_str::<Vec<Value>>(json).unwrap_or_default().into_iter().filter_map(
            |entry| {
                let (rule, per_partition) =
                    entry.get("each").map_or((&entry, false), |rule| (rule, true));
                let count = |name: &str| usize::try_from(rule[name].as_u64()?).ok();
                let period = || Duration::try_from_secs_f64(rule["per"].as_f64()?).ok();
                let rate = || Some(Self::rate(count("starts")?, period()?));
                Some(Self {
                    per_partition,
                    ..count("running").map(Self::concurrency).or_else(rate)?
                })
            },
        )
    }

    /// The limits that no other one implies, the whole queue's first, and concurrency first.
    pub(crate) fn strictest(mut limits: Vec<Self>) -> Vec<Self> {
        limits.sort_by_key(|limit| (limit.per_partition, limit.rule));
        limits.dedup();
        let is_implied = |limit: &Self| limits.iter().any(|by| by != limit && by.implies(limit));
        limits.iter().filter(|limit| !is_implied(limit)).cloned().collect()
    }

    fn implies(&self, other: &Self) -> bool {
        self.per_partition == other.per_partition
            && self.period().is_some() == other.period().is_some()
            && self.jobs() <= other.jobs()
            && self.period() >= other.period()
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rule {
            Rule::Running(jobs) => write!(f, "{jobs} at once")?,
            Rule::Starts(jobs, period) => {
                write!(f, "{jobs} per {}", humantime::format_duration(period))?;
            }
        }
        f.write_str(if self.per_partition { " in each partition" } else { "" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn per(jobs: usize, millis: u64) -> Limit {
        Limit::rate(jobs, Duration::from_millis(millis))
    }

    #[test]
    fn a_declaration_reads_back_without_its_unknown_kinds() {
        let limits = [Limit::concurrency(usize::MAX), per(100, 60_100), per(1, 2).per_partition()];
        let json = Limit::encode(&limits).replacen('[', r#"[{"each":3},7,"#, 1);
        assert_eq!(Vec::from_iter(Limit::decode(&json)), limits);
        assert_eq!(Limit::decode("{").count(), 0);
    }

    #[test]
    fn only_the_limits_that_can_bind_are_the_strictest() {
        let most = Limit::concurrency;
        let all = vec![per(100, 60_000), most(5), per(10, 1000), most(2), per(20, 1000), most(2)];
        assert_eq!(Limit::strictest(all), [most(2), per(10, 1000), per(100, 60_000)]);
    }
}
