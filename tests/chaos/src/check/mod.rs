//! Holds the record of a run to exq's promise. No I/O.

mod batches;
mod episodes;
mod flows;
mod history;
mod jobs;
mod leftovers;
mod limits;
mod locks;
mod outbox;
mod tenants;
#[cfg(test)]
mod tests;
mod ticks;
mod workers;

pub use batches::partial as partial_batches;
pub use history::{Boot, Exit, History, Job};
pub use workers::most_held;

/// A rule describes each place where the history breaks it.
type Rule = fn(&History) -> Vec<String>;

const RULES: &[(&str, Rule)] = &[
    ("lost", jobs::lost),
    ("ran though refused", jobs::ran_though_refused),
    ("wrongly dead", jobs::wrongly_dead),
    ("repeated without a fault", jobs::repeated_without_a_fault),
    ("wrong attempt", jobs::wrong_attempt),
    ("early", jobs::early),
    ("lock shared", locks::shared),
    ("false conflict", locks::false_conflict),
    ("too many at once", limits::too_many_at_once),
    ("too many starts", limits::too_many_starts),
    ("fetched while paused", limits::fetched_while_paused),
    ("out of order", tenants::out_of_order),
    ("sequence overlapped", tenants::overlapping),
    ("unfair", tenants::unfair),
    ("callback missed", batches::missed),
    ("callback unearned", batches::unearned),
    ("callback early", batches::early),
    ("saved step repeated", flows::step_repeated),
    ("replay differs", flows::replay_differs),
    ("flow unfinished", flows::unfinished),
    ("promise broken", episodes::broken),
    ("committed but not enqueued once", outbox::miscounted),
    ("relayed out of order", outbox::out_of_order),
    ("tick repeated", ticks::repeated),
    ("tick mistimed", ticks::mistimed),
    ("tick missing", ticks::missing),
    ("more repeats than slots", workers::more_repeats_than_slots),
    ("run abandoned", workers::abandoned_runs),
    ("worker failed", workers::failed),
    ("over budget", workers::over_budget),
    ("too much memory", workers::too_much_memory),
    ("too many connections", workers::too_many_connections),
    ("runs miscounted", leftovers::miscounted),
    ("key left behind", leftovers::keys),
];

#[derive(Debug)]
pub struct Violation {
    pub rule: &'static str,
    pub detail: String,
}

pub fn all(history: &History) -> Vec<Violation> {
    let apply = |&(rule, check): &(_, Rule)| {
        check(history).into_iter().map(move |detail| Violation { rule, detail })
    };
    RULES.iter().flat_map(apply).collect()
}
