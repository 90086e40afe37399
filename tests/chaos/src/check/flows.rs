//! Rules about jobs with steps and children.

use std::collections::BTreeSet;

use exq::JobState;

use super::history::History;

/// Once a run has had a step's value, no run does its work, but on a worker that was declared dead.
pub fn step_repeated(history: &History) -> Vec<String> {
    let flows = &history.flows;
    let works = flows.works.iter().filter(|(about, time, is_excused)| {
        !is_excused
            && flows.facts.get(about).is_some_and(|facts| facts.iter().any(|(had, _)| had < time))
    });
    works.map(|(about, time, _)| format!("{about} ran again at {}", time.0)).collect()
}

/// Every run has the same value for a step, the same winner of a race, and the same job as a child.
pub fn replay_differs(history: &History) -> Vec<String> {
    let values =
        history.flows.facts.iter().map(|(about, facts)| {
            (about, BTreeSet::from_iter(facts.iter().map(|(_, value)| value)))
        });
    values
        .filter(|(_, values)| values.len() > 1)
        .map(|(about, values)| format!("{about} was {values:?}"))
        .collect()
}

/// No parent is left resting. Only crashes may kill one, or its child.
pub fn unfinished(history: &History) -> Vec<String> {
    let open = history.flows.statuses.iter().filter(|(_, status)| {
        status.state != JobState::Succeeded
            && status.error.as_ref().is_none_or(|it| !it.contains("crashed"))
    });
    open.map(|(jid, status)| format!("flow {jid} ended as {status:?}")).collect()
}
