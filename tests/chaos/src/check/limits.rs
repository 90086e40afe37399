//! Rules about the queue that has limits and pauses, and the queue that has limits for each partition.

use std::collections::BTreeMap;

use super::history::{History, Job, Run};
use crate::workload::{LIMITED, MOST_RUNNING, MOST_STARTS, RATE_PERIOD, TENANTS};

/// The jobs that share each limit, by queue and partition.
fn groups(history: &History) -> BTreeMap<(usize, Option<u64>), Vec<&Job>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for job in &history.jobs {
        match job.offer.spec.queue {
            LIMITED => groups.entry((LIMITED, None)).or_default().push(job),
            TENANTS => groups.entry((TENANTS, job.offer.spec.partition)).or_default().push(job),
            _ => {}
        }
    }
    groups
}

/// The runs that began as soon as they were fetched. After a death, a job may wait its turn first.
fn prompt_runs(jobs: Vec<&Job>) -> impl Iterator<Item = &Run> {
    jobs.into_iter().filter(|job| job.runs.iter().all(|run| !run.excused)).flat_map(|job| &job.runs)
}

/// Only a worker that was declared dead may run jobs beyond the cap.
pub fn too_many_at_once(history: &History) -> Vec<String> {
    let mut found = Vec::new();
    for (group, jobs) in groups(history) {
        let runs = jobs.iter().flat_map(|job| &job.runs).filter(|run| !run.excused);
        let spans: Vec<_> = runs.filter_map(|run| Some(run.start..run.end?.0)).collect();
        for span in &spans {
            let running = spans.iter().filter(|other| other.contains(&span.start)).count();
            if running > MOST_RUNNING {
                found.push(format!("{running} jobs of {group:?} were running at {}", span.start.0));
            }
        }
    }
    found
}

/// No period holds more fetches than the rate allows.
pub fn too_many_starts(history: &History) -> Vec<String> {
    let mut found = Vec::new();
    for (group, jobs) in groups(history) {
        let runs: Vec<_> = prompt_runs(jobs).collect();
        for first in &runs {
            let (start, end) = (first.fetched_after, first.fetched_after + RATE_PERIOD);
            let starts =
                runs.iter().filter(|run| run.fetched_after >= start && run.start < end).count();
            if starts > MOST_STARTS {
                found.push(format!(
                    "{starts} jobs of {group:?} started in the period from {}",
                    start.0
                ));
            }
        }
    }
    found
}

pub fn fetched_while_paused(history: &History) -> Vec<String> {
    let is_in_a_pause = |run: &&Run| {
        let mut pauses = history.pauses.iter();
        pauses.any(|pause| pause.contains(&run.fetched_after) && pause.contains(&run.start))
    };
    let describe = |run: &Run| format!("worker {} started a job at {}", run.worker, run.start.0);
    let jobs = groups(history).remove(&(LIMITED, None)).unwrap_or_default();
    prompt_runs(jobs).filter(is_in_a_pause).map(describe).collect()
}
