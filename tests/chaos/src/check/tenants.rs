//! Rules about order and fairness.

use std::collections::BTreeMap;

use super::history::{History, Job, Run};
use crate::producer::Answer;
use crate::workload::{FLOODED, FLOODER};

/// The most jobs in one turn.
pub const TURN: usize = 16;

/// Each pair of jobs of one sequence, the lower id first.
fn pairs(history: &History) -> impl Iterator<Item = (&Job, &Job)> {
    let mut sequences = BTreeMap::<_, Vec<_>>::new();
    for job in history.jobs.iter().filter(|job| job.was_stored()) {
        let spec = &job.offer.spec;
        if let Some(name) = spec.sequence {
            sequences.entry((spec.queue, spec.partition, name)).or_default().push(job);
        }
    }
    sequences.into_values().flat_map(|jobs| {
        let indexes =
            (0..jobs.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        indexes.map(move |(first, second)| (jobs[first], jobs[second]))
    })
}

/// Whether `first` surely joined its sequence before `second` did.
fn precedes(first: &Job, second: &Job) -> bool {
    let (a, b) = (&first.offer, &second.offer);
    let is_same_call = (a.sent, a.answered) == (b.sent, b.answered) && a.spec.id < b.spec.id;
    a.answer == Answer::Accepted
        && a.spec.delay.is_zero()
        && (a.answered < b.sent || (is_same_call && !second.is_callback()))
}

/// No job starts before a run has ended each earlier job of its sequence. No fault excuses that.
pub fn out_of_order(history: &History) -> Vec<String> {
    let is_overtaken = |(first, second): &(&Job, &Job)| {
        let ends = first.runs.iter().filter(|run| run.is_final()).filter_map(|run| run.end);
        let (end, start) =
            (ends.map(|(time, _)| time).min(), second.runs.first().map(|run| run.start));
        precedes(first, second)
            && !first.was_buried_for_crashes()
            && start.is_some()
            && end.is_none_or(|end| Some(end) > start)
    };
    let both_ways = pairs(history).flat_map(|(a, b)| [(a, b), (b, a)]);
    both_ways
        .filter(is_overtaken)
        .map(|(first, second)| format!("{second} overtook {first}"))
        .collect()
}

/// Two jobs of a sequence run at once only on a worker that was declared dead.
pub fn overlapping(history: &History) -> Vec<String> {
    let span = |run: &Run| Some(run.start..run.end?.0).filter(|_| !run.excused);
    let overlap = |(a, b): &(&Job, &Job)| {
        let mut spans = a.runs.iter().filter_map(span);
        spans.any(|a| b.runs.iter().filter_map(span).any(|b| a.start < b.end && b.start < a.end))
    };
    pairs(history).filter(overlap).map(|(a, b)| format!("{a} ran beside {b}")).collect()
}

/// A job with a partition to itself waits for one turn of the tenant that floods its queue.
///
/// A worker that dies between a fetch and a start leaves no record of that job, so a quarter may miss.
pub fn unfair(history: &History) -> Vec<String> {
    let queued = history.jobs.iter().filter(|job| job.offer.spec.queue == FLOODED);
    let (flood, mut lone): (Vec<_>, Vec<_>) =
        queued.partition(|job| job.offer.spec.partition == Some(FLOODER));
    lone.retain(|job| job.offer.answer == Answer::Accepted && !job.runs.is_empty());
    let is_passed_over = |job: &&&Job| {
        let is_meanwhile = |run: &&Run| {
            job.offer.answered < run.fetched_after && run.start < job.runs[0].fetched_after
        };
        flood.iter().flat_map(|other| &other.runs).filter(is_meanwhile).count() > TURN
    };
    let (late, all) = (lone.iter().filter(is_passed_over).count(), lone.len());
    let describe = || format!("{late} of {all} lone jobs waited for more than a turn of the flood");
    (late * 4 > all).then(describe).into_iter().collect()
}
