//! The runner by itself: events in, actions out, with no store and no clock that moves.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use super::*;
use crate::store::{
    Destination, Effect, End, Fetched, LONGEST_HOLD, PAGE_BYTES, Start, Supply, Unlock,
};
use crate::wire::{Payload, Timestamp};
use crate::{Gate, Pool};

/// A runner, and what it has asked for that is still open.
struct Bench {
    runner: Runner,
    now: Instant,
    sent: VecDeque<(LaneId, Arc<Exchange>)>,
    restored: Vec<Vec<(Slot, Bytes)>>,
    running: VecDeque<(Ticket, Bytes)>,
    aborted: Vec<Ticket>,
    watched: BTreeSet<QueueId>,
    reclaimed: Vec<(Lane, u64)>,
}

impl Bench {
    fn serving(queues: &[(&str, usize)]) -> Self {
        Self::gated(queues, Gates::new())
    }

    fn gated(queues: &[(&str, usize)], gates: Gates) -> Self {
        Self::with(queues, gates, Budget::new(usize::MAX, 0))
    }

    fn with(queues: &[(&str, usize)], gates: Gates, budget: Budget) -> Self {
        let (sent, restored, running, aborted, watched, reclaimed) = Default::default();
        let (runner, now) =
            (Runner::new("me".into(), gates, budget, Clock::SYSTEM), Instant::now());
        let mut bench = Self { runner, now, sent, restored, running, aborted, watched, reclaimed };
        bench.plan(queues);
        bench
    }

    /// Serves one queue, and runs these jobs in its first lane. The queue is then empty.
    fn running(concurrency: usize, jobs: &[&str]) -> Self {
        let mut bench = Self::serving(&[("q", concurrency)]);
        bench.answer(jobs, Supply::Drained);
        bench
    }

    fn plan(&mut self, queues: &[(&str, usize)]) {
        let queues = queues.iter().map(|&(name, limit)| (name.to_owned(), limit.into())).collect();
        self.tell([Event::Planned(Plan { queues, ..Plan::default() })]);
    }

    fn tell(&mut self, events: impl IntoIterator<Item = Event>) {
        events.into_iter().for_each(|event| self.runner.handle(event, self.now));
        while let Some(action) = self.runner.poll(self.now) {
            match action {
                Action::Send { lane, exchange, restore } => {
                    self.sent.push_back((lane, exchange));
                    self.restored.extend(restore);
                }
                Action::Start { ticket, payload, .. } => self.running.push_back((ticket, payload)),
                Action::Abort(ticket) => self.aborted.push(ticket),
                Action::Watch(queue, _, known) => {
                    assert!(self.watched.insert(queue) || known.is_some())
                }
                Action::Unwatch(queue) => _ = self.watched.remove(&queue),
                Action::Reclaim(lanes) => self.reclaimed = lanes,
                Action::Log(..) => {}
            }
        }
    }

    /// Answers the oldest exchange, and gives it.
    fn reply(&mut self, answer: Exchanged) -> Arc<Exchange> {
        let (lane, exchange) = self.sent.pop_front().expect("no exchange is under way");
        self.tell([Event::Answered(lane, answer)]);
        exchange
    }

    fn answer(&mut self, jobs: &[&str], supply: Supply) -> Arc<Exchange> {
        let jobs = jobs.iter().map(|job| job.to_string().into()).collect();
        self.reply(Exchanged::Done(Fetched { jobs, supply, ..nothing_fetched() }))
    }

    /// Ends the oldest running jobs, all at once.
    fn exit<const N: usize>(&mut self, exits: [Exit; N]) {
        let events = exits.map(|exit| Event::Exited(self.running.pop_front().unwrap().0, exit));
        self.tell(events);
    }

    fn arrive(&mut self, queue: QueueId) {
        assert!(self.watched.remove(&queue));
        self.tell([Event::Arrived(queue)]);
    }

    fn wait_for_timer(&mut self) -> Duration {
        let (before, wake) = (self.now, self.runner.next_wake().expect("no timer is set"));
        self.now = wake;
        self.tell([]);
        wake - before
    }

    fn wants(&self) -> Vec<usize> {
        self.sent.iter().map(|(_, exchange)| exchange.want).collect()
    }

    fn destinations(&self) -> Vec<Destination> {
        let fates = self.sent.iter().flat_map(|(_, exchange)| &exchange.fates);
        fates.map(|(_, fate)| fate.destination.clone()).collect()
    }
}

fn nothing_fetched() -> Fetched {
    let (jobs, stuck, problem, time, is_rated, answers, cancelled) = Default::default();
    Fetched { jobs, supply: Supply::Drained, stuck, problem, time, is_rated, answers, cancelled }
}

fn finished(fate: impl Into<Fate>, failed: bool) -> Exit {
    Exit::Finished { fate: Box::new(fate.into()), failed }
}

fn job(jid: &str) -> String {
    format!(r#"{{"class":"A","args":[],"jid":"{jid}"}}"#)
}

fn lone_suspect(jid: &str) -> String {
    format!(r#"{{"class":"A","args":[],"jid":"{jid}","exq_crashes":{{"count":2,"group":1}}}}"#)
}

#[test]
fn one_lane_asks_first_and_both_fetch_once_there_is_plenty() {
    let mut bench = Bench::serving(&[("q", 6)]);
    assert_eq!((bench.wants(), &bench.restored), (vec![3], &vec![vec![]]));
    bench.answer(&["a", "b"], Supply::More);
    assert_eq!(bench.wants(), [3, 1]);
    bench.answer(&["c", "d", "e"], Supply::More);
    bench.answer(&["f"], Supply::More);
    assert_eq!((bench.wants(), bench.running.len(), bench.runner.held), (vec![], 6, 6));
}

#[test]
fn an_empty_queue_is_watched_and_not_polled() {
    let mut bench = Bench::running(2, &[]);
    assert_eq!((bench.wants(), bench.runner.next_wake()), (vec![], None));
    bench.arrive(0);
    assert_eq!(bench.wants(), [1]);
}

#[test]
fn what_finishes_during_an_exchange_shares_the_next() {
    let mut bench = Bench::running(8, &["a", "b", "c", "d"]);
    bench.exit([Exit::Done]);
    let unlock = Effect::Unlock(Unlock { token: "t".into(), jid: "c".into(), is_serial: false });
    let success = Fate { effects: vec![unlock.clone()], ..Destination::Done.into() };
    bench.exit([Exit::Done, finished(success, false), finished(Destination::Dead, true)]);
    assert_eq!(bench.answer(&[], Supply::Drained).done, [0]);

    let next = bench.answer(&["e", "f"], Supply::Drained);
    assert_eq!((&next.done, &next.effects), (&vec![1, 2], &vec![unlock]));
    assert_eq!((next.fates.len(), next.tally.processed, next.tally.failed), (1, 3, 1));
    assert_eq!(Vec::from_iter(bench.running.iter().map(|(ticket, _)| ticket.slot)), [1, 2]);
}

#[test]
fn a_limit_is_waited_out_unless_a_wake_comes_first() {
    let mut bench = Bench::serving(&[("q", 2)]);
    bench.answer(&[], Supply::Limited(LONGEST_HOLD));
    assert!(bench.sent.is_empty() && bench.watched.is_empty());
    assert_eq!((bench.wait_for_timer(), bench.wants()), (LONGEST_HOLD, vec![1]));

    // This wake overtakes the reply, which must not erase it.
    bench.tell([Event::Woken("q".into())]);
    bench.answer(&[], Supply::Limited(LONGEST_HOLD));
    assert_eq!(bench.wants(), [1]);
}

#[test]
fn a_lost_lane_is_restored_and_sent_the_same_exchange() {
    let mut bench = Bench::running(4, &["a", "b"]);
    bench.tell([Event::Reconcile]);
    let lost = bench.reply(Exchanged::Lost);
    assert_eq!(bench.restored[1], [(0, "a".into()), (1, "b".into())]);
    assert!(Arc::ptr_eq(&lost, &bench.sent[0].1));
}

#[test]
fn a_fenced_lanes_jobs_keep_their_room_but_record_nothing() {
    let mut bench = Bench::running(1, &["a"]);
    bench.tell([Event::Reconcile]);
    let fenced = bench.reply(Exchanged::Fenced);
    assert!(bench.sent.is_empty() && !bench.runner.is_drained());

    bench.exit([Exit::Done]);
    let next = bench.answer(&[], Supply::Drained);
    assert_eq!((next.number, next.want, next.done.len()), (1, 1, 0));
    assert_ne!(next.lane, fenced.lane);
    bench.tell([Event::Reconcile]);
    assert_eq!(bench.reclaimed, [(fenced.lane.clone(), fenced.number + 2)]);
}

#[test]
fn a_refused_result_is_sent_again_later_and_counted_once() {
    let mut bench = Bench::running(1, &["a"]);
    bench.exit([finished(Destination::Dead, true)]);
    let problem = Some("WRONGTYPE".into());
    bench.reply(Exchanged::Done(Fetched { stuck: vec![0], problem, ..nothing_fetched() }));
    assert!(bench.sent.is_empty());
    bench.wait_for_timer();
    let again = bench.answer(&[], Supply::Drained);
    assert_eq!((again.fates.len(), again.tally.processed, bench.runner.held), (1, 0, 0));
}

#[test]
fn a_fetch_that_lands_after_an_unsubscribe_goes_back_in_order() {
    let mut bench = Bench::serving(&[("q", 4)]);
    bench.plan(&[]);
    bench.answer(&["a", "b"], Supply::More);
    assert_eq!(bench.destinations(), vec![Destination::Queue("q".into(), End::Front); 2]);
    let slots =
        bench.answer(&[], Supply::More).fates.iter().map(|(slot, _)| *slot).collect::<Vec<_>>();
    assert_eq!(slots, [1, 0]);
    assert!(bench.running.is_empty() && bench.runner.is_drained());
}

#[test]
fn an_earlier_subscriptions_jobs_count_toward_the_next() {
    let mut bench = Bench::running(4, &["a", "b"]);
    bench.plan(&[]);
    bench.plan(&[("q", 3)]);
    bench.arrive(0);
    assert_eq!(bench.wants(), [1]);
}

#[test]
fn a_cancelled_job_is_buried_unless_it_finished_first() {
    let mut bench = Bench::running(6, &[&job("x"), &job("x"), &job("y")]);
    bench.tell([Event::Cancel("x".into())]);
    assert_eq!(Vec::from_iter(bench.aborted.iter().map(|ticket| ticket.slot)), [0, 1]);
    bench.exit([Exit::Interrupted, Exit::Done]);
    assert_eq!((bench.destinations(), &bench.sent[0].1.done), (vec![Destination::Dead], &vec![1]));
}

#[test]
fn jobs_that_are_cut_off_stay_in_their_slots() {
    let mut bench = Bench::running(4, &["a", "b"]);
    bench.plan(&[]);
    bench.tell([Event::CutOff]);
    assert_eq!(bench.aborted.len(), 2);
    bench.exit([Exit::Interrupted, Exit::Done]);
    assert!(!bench.runner.is_drained(), "a result is not yet recorded");
    assert!(bench.answer(&[], Supply::More).fates.is_empty());
    assert!(bench.runner.is_drained() && bench.runner.held == 1);
}

#[test]
fn a_suspect_starts_only_once_the_store_has_the_evidence() {
    let mut bench = Bench::running(4, &[&lone_suspect("a")]);
    assert!(bench.running.is_empty());
    let noted = bench.answer(&[], Supply::Drained);
    assert!(Payload::parse(&noted.rewrites[0].1).unwrap().crashes().unwrap().started);
    assert_eq!(bench.running.len(), 1);

    bench.tell([Event::Reconcile]);
    bench.reply(Exchanged::Lost);
    assert_eq!(bench.restored[1], [(0, lone_suspect("a").into()), noted.rewrites[0].clone()]);
}

#[test]
fn a_suspect_without_a_turn_leaves_whatever_its_queue() {
    let mut bench = Bench::serving(&[("a", 2), ("b", 2)]);
    bench.answer(&[&lone_suspect("first")], Supply::Drained);
    bench.now += Duration::from_secs(3);
    bench.answer(&[&lone_suspect("second")], Supply::Drained);
    assert_eq!(bench.destinations(), [Destination::Scheduled(Duration::from_secs(3))]);

    bench.answer(&[], Supply::Drained);
    bench.exit([Exit::Done]);
    bench.answer(&[&lone_suspect("second")], Supply::Drained);
    assert_eq!(bench.sent[1].1.rewrites.len(), 1);
}

/// Lets so many jobs run at once, over all the queues that it is given to.
struct Cap(usize, AtomicUsize);

impl Gate for Cap {
    fn admit(&self, _wanted: usize) -> usize {
        self.0 - self.1.load(Relaxed)
    }

    fn started(&self) {
        self.1.fetch_add(1, Relaxed);
    }

    fn succeeded(&self) {
        self.1.fetch_sub(1, Relaxed);
    }
}

#[test]
fn a_gate_that_queues_share_holds_its_cap() {
    let cap: Arc<dyn Gate> = Arc::new(Cap(3, AtomicUsize::new(0)));
    let gates = ["a", "b"].map(|queue| (queue.to_owned(), vec![Arc::clone(&cap)]));
    let mut bench = Bench::gated(&[("a", 10), ("b", 10)], gates.into());
    assert_eq!(bench.wants(), [3]);
    bench.answer(&["1", "2"], Supply::More);
    assert_eq!(&*bench.answer(&["3"], Supply::More).lane.queue, "b");
    assert!(bench.sent.is_empty());
    assert_eq!(bench.wait_for_timer(), Duration::from_millis(100));

    bench.exit([Exit::Done]);
    assert_eq!(bench.wants(), [1]);
}

#[test]
fn fetching_stops_at_the_budget_and_queues_then_take_turns() {
    let (budget, large) = (Budget::new(2 * PAGE_BYTES, PAGE_BYTES), "x".repeat(PAGE_BYTES));
    let mut bench = Bench::with(&[("a", 9), ("b", 9), ("c", 9)], Gates::new(), budget);
    for queue in ["a", "b"] {
        assert_eq!(bench.sent.len(), 1, "a fetch may bring a page and the largest job");
        assert_eq!(&*bench.answer(&[&large], Supply::More).lane.queue, queue);
    }
    assert!(bench.sent.is_empty());

    bench.exit([Exit::Done]);
    assert_eq!(bench.answer(&[], Supply::More).want, 0);
    assert_eq!(&*bench.answer(&[&large], Supply::More).lane.queue, "c");
    assert_eq!((bench.sent.len(), bench.runner.shared.room.budget.held), (0, 2 * PAGE_BYTES));
}

#[test]
fn a_fenced_lanes_jobs_count_toward_the_budget_until_they_end() {
    let mut bench = Bench::with(&[("q", 9)], Gates::new(), Budget::new(4, 0));
    bench.answer(&["four"], Supply::More);
    bench.tell([Event::Reconcile]);
    bench.reply(Exchanged::Fenced);
    assert!(bench.sent.is_empty());
    bench.exit([Exit::Done]);
    assert_eq!(bench.wants(), [5]);
}

#[test]
fn a_blocked_runtime_fetches_nothing_but_records_results() {
    let mut bench = Bench::running(2, &["a"]);
    bench.tell([Event::Blocked(true)]);
    bench.arrive(0);
    bench.exit([Exit::Done]);
    let recorded = bench.answer(&[], Supply::More);
    assert_eq!((&recorded.done, recorded.want, bench.sent.len()), (&vec![0], 0, 0));
    bench.tell([Event::Blocked(false)]);
    assert_eq!(bench.wants(), [1]);
}

#[test]
fn a_queue_whose_partitions_rest_is_watched_and_asked_again_only_when_the_first_rest_ends() {
    let mut bench = Bench::serving(&[("q", 4)]);
    let hour = Duration::from_hours(1);
    let rest = |until| Supply::Resting(Rest { until, holds_plain: false });
    bench.answer(&[], rest(Timestamp::default().plus(hour)));
    assert!(bench.sent.is_empty() && bench.watched.contains(&0));
    assert_eq!(bench.wait_for_timer(), hour);

    bench.answer(&[], rest(Timestamp::MAX));
    assert_eq!((bench.wants(), bench.runner.next_wake()), (vec![], None));
    bench.arrive(0);
    assert_eq!(bench.wants(), [2]);
}

#[test]
fn a_job_that_is_rerouted_gives_back_its_start_and_is_not_counted() {
    let mut bench = Bench::serving(&[("q", 2)]);
    let jobs = vec![job("a").into()];
    bench.reply(Exchanged::Done(Fetched { jobs, is_rated: true, ..nothing_fetched() }));
    bench.exit([Exit::Skipped(Fate::put_back("q").into())]);
    let sent = bench.answer(&[], Supply::Drained);
    let start = Start { queue: "q".into(), partition: String::new(), time: Timestamp::default() };
    assert_eq!(sent.fates[0].1.effects, [Effect::Refund(start)]);
    assert_eq!(sent.tally.processed, 0);
}

/// A pool's runner, on a store in which each queue has so many jobs.
struct Pooled {
    bench: Bench,
    size: usize,
    waiting: BTreeMap<String, usize>,
    /// The queue of each job that has started, in order.
    starts: String,
}

impl Pooled {
    fn new(pool: Pool, caps: &[(&str, usize)], waiting: &[(&str, usize)]) -> Self {
        let (mut bench, size) = (Bench::serving(&[]), pool.concurrency.get());
        let own = pool.queues.iter().map(|(name, _)| (&**name, size)).chain(caps.iter().copied());
        let queues = own.map(|(name, cap)| (name.to_owned(), cap.into())).collect();
        bench.tell([Event::Planned(Plan { queues, pools: vec![pool], ..Plan::default() })]);
        let waiting = waiting.iter().map(|&(name, jobs)| (name.to_owned(), jobs)).collect();
        let mut pooled = Self { bench, size, waiting, starts: String::new() };
        pooled.settle();
        pooled
    }

    fn settle(&mut self) {
        while let Some((_, exchange)) = self.bench.sent.front().cloned() {
            let asked: usize = self.bench.wants().iter().sum();
            assert!(self.bench.running.len() + asked <= self.size, "a fetch has no room");
            let queue = &*exchange.lane.queue;
            let waiting = self.waiting.entry(queue.to_owned()).or_default();
            let count = exchange.want.min(*waiting);
            *waiting -= count;
            self.starts += &queue.repeat(count);
            let supply = if count < exchange.want { Supply::Drained } else { Supply::More };
            self.bench.answer(&vec![queue; count], supply);
        }
    }

    /// Ends so many jobs, one at a time, and gives the starts that follow.
    fn finish(&mut self, jobs: usize) -> String {
        self.starts.clear();
        for _ in 0..jobs {
            self.bench.exit([Exit::Done]);
            self.settle();
        }
        self.starts.clone()
    }

    fn add(&mut self, queue: &str, jobs: usize) {
        self.waiting.insert(queue.to_owned(), jobs);
        self.bench.arrive(self.bench.runner.by_name[queue]);
        self.settle();
    }
}

fn counts<const N: usize>(starts: &str, queues: [char; N]) -> [usize; N] {
    queues.map(|queue| starts.matches(queue).count())
}

#[test]
fn a_strict_pool_gives_a_queue_only_what_those_before_it_leave() {
    let mut pool = Pooled::new(Pool::strict(4, ["b", "a"]), &[], &[("b", 6), ("a", 99)]);
    assert_eq!(pool.starts, "bbbb");
    assert_eq!(pool.finish(6), "bbaaaa");
    pool.add("b", 3);
    assert_eq!(pool.finish(5), "bbbaa");
}

#[test]
fn a_weighted_pool_starts_jobs_in_the_ratio_of_the_weights_at_any_size() {
    for size in [1, 2, 20, 1000] {
        let full = [("a", 9999), ("b", 9999), ("c", 9999)];
        let mut pool = Pooled::new(Pool::weighted(size, [("a", 3), ("b", 1)]), &[], &full);
        assert_eq!(pool.bench.running.len(), size);
        let [a, b] = counts(&pool.finish(400), ['a', 'b']);
        assert!(a.abs_diff(300) <= 1 && a + b == 400, "{a} to {b} in a pool of {size}");

        let mut pool = Pooled::new(Pool::weighted(size, full.map(|(it, _)| (it, 1))), &[], &full);
        assert_eq!(counts(&pool.finish(300), ['a', 'b', 'c']), [100; 3], "a pool of {size}");
    }
}

#[test]
fn an_idle_pool_watches_every_queue_and_its_lightest_can_use_every_slot() {
    let mut pool = Pooled::new(Pool::weighted(10, [("a", 1000), ("b", 1)]), &[], &[]);
    assert_eq!((pool.bench.watched.len(), pool.bench.runner.next_wake()), (2, None));
    pool.add("b", 999);
    assert_eq!(pool.bench.running.len(), 10);
}

#[test]
fn a_queue_saves_up_no_starts_while_it_is_empty() {
    let mut pool = Pooled::new(Pool::weighted(4, [("a", 1), ("b", 1)]), &[], &[("a", 999)]);
    pool.finish(500);
    pool.add("b", 999);
    let [a, b] = counts(&pool.finish(20), ['a', 'b']);
    assert!(a.abs_diff(b) <= 2, "{a} to {b}");
}

#[test]
fn a_queues_own_concurrency_caps_it_and_the_rest_goes_to_the_others() {
    let pool = Pooled::new(Pool::strict(10, ["a", "b"]), &[("a", 3)], &[("a", 99), ("b", 99)]);
    assert_eq!(counts(&pool.starts, ['a', 'b']), [3, 7]);
}

#[test]
fn a_queue_that_is_limited_or_behind_a_closed_gate_leaves_its_slots_to_the_next() {
    let gate: Arc<dyn Gate> = Arc::new(|| false);
    let mut bench = Bench::gated(&[], Gates::from([("a".to_owned(), vec![gate])]));
    let queues = ["a", "b", "c"].map(|name| (name.to_owned(), 1.into())).into();
    let pools = vec![Pool::strict(1, ["a", "b", "c"])];
    bench.tell([Event::Planned(Plan { queues, pools, ..Plan::default() })]);
    assert_eq!(&*bench.answer(&[], Supply::Limited(LONGEST_HOLD)).lane.queue, "b");
    assert_eq!(&*bench.answer(&["job"], Supply::More).lane.queue, "c");
}
