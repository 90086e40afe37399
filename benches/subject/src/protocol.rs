//! What the benchmark and its subjects tell each other. `peers/sidekiq.rb` and `peers/node/` speak it too.

use serde::{Deserialize, Serialize};

/// The environment variable that holds the [`Order`].
pub const ORDER_VARIABLE: &str = "BENCH_ORDER";

/// The arguments of a job.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Job {
    pub id: u64,
    pub text: String,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Order {
    /// Of Redis, or for DBOS of PostgreSQL.
    pub url: String,
    pub role: Role,
    pub tuning: Tuning,
    /// `None` leaves the subject's default.
    pub concurrency: Option<usize>,
    /// How many queues there are beside the first.
    pub extra_queues: u64,
    pub body: Body,
    /// The length of a job's `text`.
    pub text_bytes: usize,
    /// Which jobs have a text of that length. For exq only.
    pub sizes: Sizes,
    /// Whether jobs go by way of the schedule. For exq only.
    pub scheduled: bool,
    pub tenants: Tenants,
    /// How many jobs each tenant may start in a second. For exq only.
    pub tenant_rate: Option<usize>,
    /// How many jobs a worker that has no queue is to start by itself.
    pub own_jobs: u64,
}

/// How jobs are shared out among tenants, each of which gets every so-manyth id.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Tenants {
    #[default]
    None,
    Partitions(u64),
    Sequences(u64),
    /// One tenant has them all, and their ids count from [`NOISY`].
    Noisy,
}

pub const NOISY: u64 = 1 << 32;

impl Order {
    pub fn queues(&self) -> impl Iterator<Item = String> {
        let extra = (1..=self.extra_queues).map(|number| format!("queue{number}"));
        ["default".to_owned()].into_iter().chain(extra)
    }

    /// The job with this id, among so many.
    pub fn job(&self, id: u64, jobs: u64) -> Job {
        let has_text = match self.sizes {
            Sizes::Equal => true,
            Sizes::Mixed { one_in } => (id + 1).is_multiple_of(one_in),
            Sizes::Sorted { one_in } => id >= jobs - jobs / one_in,
        };
        let id = if self.tenants == Tenants::Noisy { NOISY + id } else { id };
        Job { id, text: "x".repeat(if has_text { self.text_bytes } else { 0 }) }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub enum Sizes {
    #[default]
    Equal,
    /// One job in so many has a text, and they are evenly spread.
    Mixed { one_in: u64 },
    /// The same jobs, but those with a text come last.
    Sorted { one_in: u64 },
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub enum Role {
    #[default]
    Work,
    Produce(Load),
}

/// A producer enqueues the ids from 0, until it reaches `jobs` or `seconds`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Load {
    pub jobs: u64,
    pub seconds: f64,
    pub tasks: usize,
    /// Jobs in each call.
    pub batch: u64,
}

/// What a peer's settings are chosen for.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Tuning {
    #[default]
    Defaults,
    Throughput,
    Latency,
}

/// What a job does, beside being counted.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub enum Body {
    #[default]
    Nothing,
    /// Notes when it starts. Its producer notes when it was sent, and pauses between jobs.
    Stamp,
    /// The same, but it takes 5 ms, and a noisy tenant's job notes nothing.
    Brief,
    /// Sleeps for 10 to 50 ms, and notes when.
    Sleep,
    /// Never ends.
    Hang,
    /// Returns an error. For exq only.
    Fail,
    /// Has ten durable steps that do nothing, and is counted after them.
    Steps,
    /// Has three children that do nothing, and is counted after them.
    Family,
    /// Notes when it ends. Its producer notes when it has the result. For exq only.
    Answer,
    /// Sleeps for an hour, without a slot. For exq only.
    Rest,
}

impl Body {
    /// Whether exq keeps a record of such a job, as 0.1 can't.
    pub fn has_record(self) -> bool {
        matches!(self, Self::Steps | Self::Family | Self::Answer | Self::Rest)
    }
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub struct Report {
    pub tally: Tally,
    /// When the first job and the last started, or when enqueuing began and ended.
    pub first: u64,
    pub last: u64,
    /// What was noted since the previous report.
    pub spans: Vec<Span>,
}

/// Times are microseconds since 1970.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Span {
    pub id: u64,
    pub from: u64,
    pub to: u64,
}

/// Which jobs ran, in a size that doesn't depend on their number.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Tally {
    pub count: u64,
    pub checksum: u64,
}

impl Tally {
    /// The tally after each of `0..jobs` has run once.
    pub fn of(jobs: u64) -> Self {
        Self { count: jobs, checksum: (0..jobs).map(scramble).fold(0, u64::wrapping_add) }
    }

    pub fn plus(self, other: Self) -> Self {
        let checksum = self.checksum.wrapping_add(other.checksum);
        Self { count: self.count + other.count, checksum }
    }
}

/// Not linear, so that repeated jobs don't add up to the same sum as missing ones, and small enough
/// for Ruby's machine integers.
pub(crate) fn scramble(id: u64) -> u64 {
    let x = (id + 1) * 48_271 % 2_147_483_647;
    x * x % 2_147_483_647
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mixed_and_sorted_sizes_differ_only_in_order() {
        let lengths = |sizes| {
            let order = Order { text_bytes: 9, sizes, ..Order::default() };
            [0, 1, 2, 3, 4, 5, 6].map(|id| order.job(id, 7).text.len())
        };
        assert_eq!(lengths(Sizes::Mixed { one_in: 3 }), [0, 0, 9, 0, 0, 9, 0]);
        assert_eq!(lengths(Sizes::Sorted { one_in: 3 }), [0, 0, 0, 0, 0, 9, 9]);
    }

    #[test]
    fn repeats_do_not_hide_losses() {
        let ran = |ids: [u64; 4]| Tally { count: 4, checksum: ids.map(scramble).iter().sum() };
        assert_eq!(ran([3, 1, 0, 2]), Tally::of(4));
        assert_ne!(ran([1, 1, 2, 2]), Tally::of(4));
    }
}
