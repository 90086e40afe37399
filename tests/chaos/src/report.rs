//! Prints the counts, and the violations.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use crate::check::{History, Job, Violation, most_held, partial_batches};
use crate::episodes::Promise;
use crate::journal::Ending;
use crate::nemesis::Fault;
use crate::producer::Answer;
use crate::usage::Usage;
use crate::workload::LIMITED;

/// How many violations of each rule are spelled out.
const EXAMPLES: usize = 3;

pub fn line(name: &str, value: impl Display) {
    println!("{name:<36}{value:>12}");
}

pub fn print(
    plan: &[Fault],
    dropped_replies: usize,
    history: &History,
    elapsed: Duration,
    violations: &[Violation],
) {
    let jobs = |is: fn(&Job) -> bool| history.jobs.iter().filter(|job| is(job)).count();
    line("seconds", elapsed.as_secs());
    line("faults", plan.len());
    for (name, faults) in group(plan, |fault| fault.name) {
        line(&format!("  {name}"), faults.len());
    }
    line("replies dropped", dropped_replies);
    line("worker processes", history.workers.len());
    let peak = history.workers.iter().map(|worker| worker.peak).fold(Usage::default(), Usage::peak);
    line("  most memory, MiB", peak.memory >> 20);
    line("  most payloads running, KiB", most_held(history).max().unwrap_or(0) >> 10);
    line("  most connections", peak.connections);
    line("live workers declared dead", history.workers.iter().map(|w| w.rejoins).sum::<usize>());
    line("jobs accepted", jobs(|job| job.offer.answer == Answer::Accepted));
    line("jobs in conflict", jobs(|job| matches!(job.offer.answer, Answer::Conflict(_))));
    line("jobs refused", jobs(|job| job.offer.answer == Answer::Refused));
    line("jobs unconfirmed", jobs(|job| job.offer.answer == Answer::Unconfirmed));
    line("  yet stored", jobs(|job| job.offer.answer == Answer::Unconfirmed && job.was_stored()));
    line("jobs that succeeded", jobs(|job| job.has_ended(Ending::Done)));
    line("jobs in the dead set", history.remains.dead.len());
    line("  for crashes", jobs(Job::was_buried_for_crashes));
    line("jobs in the limited queue", jobs(|job| job.offer.spec.queue == LIMITED));
    line("  its pauses", history.pauses.len());
    line("jobs with a partition", jobs(|job| job.offer.spec.partition.is_some()));
    line("jobs in sequences", jobs(|job| job.offer.spec.sequence.is_some()));
    line("batches left partial", partial_batches(history));
    line("callbacks of batches", jobs(Job::is_callback));
    line("  that fired", jobs(|job| job.is_callback() && job.was_stored()));
    line("runs", history.runs().count());
    line("  repeats", history.jobs.iter().map(Job::repeats).sum::<usize>());
    line("jobs with steps and children", history.flows.statuses.len());
    line("promises to callers", history.promises.len());
    let is_withdrawal = |promise: &&Promise| matches!(promise, Promise::Undone(_));
    line("  of a withdrawal", history.promises.iter().filter(is_withdrawal).count());
    line("runs of those jobs", history.flows.runs.len());
    line("jobs committed to the outbox", history.outbox.committed.len());
    line("  transactions rolled back", history.outbox.rolled_back);
    line("  faults of its relays", history.outbox.relay_faults);
    line("  PostgreSQL kills", history.outbox.postgres_kills);
    line("ticks", history.remains.ticks.len());
    line("violations", violations.len());
    for (rule, broken) in group(violations, |violation| violation.rule) {
        line(&format!("  {rule}"), broken.len());
        broken.iter().take(EXAMPLES).for_each(|violation| println!("    {}", violation.detail));
    }
}

fn group<T>(items: &[T], name: fn(&T) -> &'static str) -> BTreeMap<&'static str, Vec<&T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    items.iter().for_each(|item| groups.entry(name(item)).or_default().push(item));
    groups
}
