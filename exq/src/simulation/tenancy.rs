//! The history's checks of order, fairness, priority, and the limits of partitions.

use std::collections::BTreeMap;

use super::history::History;
use super::workload::{MOST_RUNNING, MOST_STARTS, RATE_PERIOD, TENANTS};
use crate::Priority;
use crate::store::PartitionReport;
use crate::wire::{Route, Timestamp};

/// The ledger's part.
#[derive(Clone, Default)]
pub(super) struct Tenancy {
    /// By queue, partition and name: the jids, in the order in which they joined.
    sequences: BTreeMap<(String, String, String), Vec<String>>,
    /// For a ready partition and another: how many turns the other has had meanwhile.
    passed_over: BTreeMap<(String, String), u32>,
    /// When each job of the queue with limits was fetched, unless it was then sent away unstarted.
    pub starts: Vec<(Timestamp, String, String)>,
    pub pauses: BTreeMap<String, Timestamp>,
}

impl Tenancy {
    fn sequence(&mut self, route: &Route) -> Option<&mut Vec<String>> {
        let sequence = route.sequence.as_ref()?;
        let key = (sequence.queue.clone(), route.partition.clone(), sequence.name.clone());
        Some(self.sequences.entry(key).or_default())
    }
}

impl History {
    /// A job has been placed in its queue.
    pub fn placed(&mut self, jid: &str, payload: &[u8]) {
        let jids = Route::of(payload).and_then(|route| self.ledger.tenancy.sequence(&route));
        if let Some(jids) = jids.filter(|jids| jids.iter().all(|other| other != jid)) {
            jids.push(jid.to_owned());
        }
    }

    /// The job is in its lane's entry already.
    pub fn check_route(&mut self, jid: &str, route: &Route, queue: &str, now: Timestamp) {
        let jids = self.ledger.tenancy.sequence(route).cloned().unwrap_or_default();
        let is_over = |other: &String| {
            let has_ended =
                self.ledger.jobs.get(other).is_some_and(|it| it.end.is_some() && !it.holds);
            has_ended || self.is_tainted(other)
        };
        let is_first = jids.iter().take_while(|other| *other != jid).all(is_over);
        self.require(jid, is_first, "was fetched before an earlier job of its sequence had ended");
        if queue != TENANTS {
            return;
        }

        let name = &route.partition;
        let is_its = |other: &&String| {
            self.ledger.jobs.get(*other).is_some_and(|it| it.partition == *name)
                && !self.is_tainted(other)
        };
        let running = self.ledger.held(TENANTS).filter(is_its).count();
        self.require(jid, running <= MOST_RUNNING, "was fetched beyond its partition's limit");

        let Tenancy { starts, pauses, .. } = &mut self.ledger.tenancy;
        starts.push((now, jid.to_owned(), name.clone()));
        let recent = starts.iter().rev().take_while(|(at, ..)| now.since(*at) < RATE_PERIOD);
        if recent.filter(|(.., other)| other == name).count() > MOST_STARTS {
            self.fail(format!("job {jid} was fetched beyond its partition's rate"));
        } else if pauses.get(name).is_some_and(|until| now < *until) {
            self.fail(format!("job {jid} was fetched while its partition was paused"));
        }
    }

    /// Checks a fetch from a queue without limits, whose partitions were as `before` says. A fetch here
    /// is small enough for each turn to be one job.
    pub fn check_turns(
        &mut self,
        mut before: Vec<PartitionReport>,
        fetched: &[Route],
        want: usize,
    ) {
        let takeable = |it: &PartitionReport| it.size() - it.behind;
        if before.iter().map(takeable).sum::<u64>().min(want as u64) > fetched.len() as u64 {
            self.fail("a slot stayed empty while a job could start");
        }
        for Route { partition, priority, .. } in fetched {
            if let Some(at) = before.iter().position(|it| it.name == *partition) {
                let PartitionReport { by_priority: [high, normal, _], plain, .. } =
                    before.remove(at);
                let is_in_order = match priority {
                    Priority::High => true,
                    Priority::Normal => high == 0,
                    Priority::Low => high + normal + plain == 0,
                };
                if !is_in_order {
                    self.fail(format!("a job of {partition:?} passed one of a higher priority"));
                }
            }
            let passed_over = &mut self.ledger.tenancy.passed_over;
            passed_over.retain(|(ready, _), _| ready != partition);
            let is_unfair = before.iter().filter(|it| takeable(it) > 0).any(|ready| {
                let turns = passed_over.entry((ready.name.clone(), partition.clone())).or_default();
                *turns += 1;
                *turns > 1
            });
            if is_unfair {
                self.fail(format!(
                    "{partition:?} had a second turn before a ready partition had one"
                ));
            }
        }
    }
}
