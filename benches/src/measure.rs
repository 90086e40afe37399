//! Takes one measurement, on a Redis of its own.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use exq_bench_subject::{Body, Load, Order, Report, Role, Span, Tally, Tenants};
use exq_harness::{Postgres, Redis};
use redis::{Commands, Connection, InfoDict, Value};

use crate::build_cost;
use crate::child::Child;
use crate::proxy::Proxy;
use crate::report::{Figures, Metric};
use crate::scenarios::{Case, Method};
use crate::subjects::{DBOS, SCHEDULE_DELAY};

const POLL: Duration = Duration::from_millis(25);
/// For the last acknowledgements to reach Redis, and for a repeated job to show.
const SETTLE: Duration = Duration::from_millis(50);
/// How long a subject may go without progress before its jobs count as lost.
const PATIENCE: Duration = Duration::from_secs(20);
/// Jobs that open connections and load scripts, whose latency doesn't count.
const WARM_UP: u64 = 20;
const IDLE_WINDOW: Duration = Duration::from_secs(10);
/// Five turns of a rate of one second, with its margin.
const THROTTLED_WINDOW: Duration = Duration::from_millis(5 * 1050);
/// How many jobs the neighbours of a noisy tenant send.
const NEIGHBOURS_JOBS: u64 = 1_000 + WARM_UP;

pub fn run(case: &Case, scale: f64) -> Result<Figures> {
    let jobs = ((case.jobs as f64 * scale) as u64).max(2 * WARM_UP);
    let trial = || Trial::new(case);
    match case.method {
        Method::Drain => trial()?.drain(jobs),
        Method::Enqueue { tasks, batch } => {
            trial()?.enqueue(Load { jobs: u64::MAX, seconds: scale, tasks, batch })
        }
        Method::Latency => trial()?.latency(jobs),
        Method::Neighbours => trial()?.neighbours(jobs),
        Method::Throttled => trial()?.throttled(jobs, THROTTLED_WINDOW.mul_f64(scale)),
        Method::Idle => trial()?.idle(IDLE_WINDOW.mul_f64(scale)),
        Method::Hold => trial()?.hold(jobs),
        #[cfg(feature = "current")]
        Method::Here(measure) => measure((case.jobs as f64 * scale).ceil() as u64, scale),
        Method::Build => build_cost::measure(case.subject, scale),
    }
}

struct Trial<'a> {
    case: &'a Case,
    // Before the server, so that they end first.
    workers: Vec<Child>,
    spans: Vec<Span>,
    connection: Connection,
    redis: Redis,
    postgres: Option<Postgres>,
}

impl<'a> Trial<'a> {
    fn new(case: &'a Case) -> Result<Self> {
        let slow_log = ["--slowlog-log-slower-than", "500", "--slowlog-max-len", "100000"];
        let redis = Redis::builder().args(slow_log);
        let redis = if case.syncs { redis.aof() } else { redis }.start();
        let mut connection = redis.connection();
        redis::cmd("PING").exec(&mut connection)?;
        Ok(Self { case, workers: Vec::new(), spans: Vec::new(), connection, redis, postgres: None })
    }

    fn drain(mut self, jobs: u64) -> Result<Figures> {
        let proxy = self.case.far.then(|| Proxy::start(self.redis.port())).transpose()?;
        if *self.case.subject == DBOS {
            let url = self.postgres.insert(Postgres::start()).url();
            self.boot_as(Order { url, own_jobs: jobs, ..self.case.order.clone() })?;
        } else {
            self.fill(jobs)?;
            self.boot(&proxy.as_ref().map_or_else(|| self.redis.url(), Proxy::url))?;
        }
        redis::cmd("SLOWLOG").arg("RESET").exec(&mut self.connection)?;
        let before = (self.redis_cpu()?, self.sum(Child::cpu_seconds)?);
        let report = self.work_through(jobs)?;
        self.check_acknowledged(jobs)?;

        let per_job = |seconds| seconds * 1e6 / jobs as f64;
        let processes = self.case.processes as f64;
        let mut figures = Figures::from([
            (Metric::Jobs, jobs as f64),
            (Metric::Rate, (jobs - 1) as f64 / seconds(&report)),
            (Metric::RedisCpu, per_job(self.redis_cpu()? - before.0)),
            (Metric::WorkerCpu, per_job(self.sum(Child::cpu_seconds)? - before.1)),
            (Metric::Memory, self.sum(Child::peak_megabytes)?),
            (Metric::LongestScript, self.longest_command()?),
            // One of the clients is this program.
            (Metric::Connections, (self.info("connected_clients")? - 1.0) / processes),
        ]);
        if let (Body::Sleep, Some(slots)) = (self.case.order.body, self.case.order.concurrency) {
            // Once the last job has started, there is none for a free slot.
            let busy = |span: &Span| span.to.min(report.last).saturating_sub(span.from);
            let busy = self.spans.iter().map(busy).sum::<u64>() as f64 / 1e6;
            figures.insert(Metric::Busy, 100.0 * busy / (slots as f64 * seconds(&report)));
        }
        Ok(figures)
    }

    fn enqueue(mut self, load: Load) -> Result<Figures> {
        let before = self.redis_cpu()?;
        let report = self.produce(load)?;
        let (cpu, jobs) = (self.redis_cpu()? - before, report.tally.count);
        let stored: u64 = match self.case.subject.inbox {
            Some(inbox) => self.connection.zcard(inbox)?,
            None => self.connection.llen(self.case.subject.key)?,
        };
        ensure!(stored == jobs, "{jobs} jobs were enqueued, but {stored} are waiting");
        Ok(Figures::from([
            (Metric::Jobs, jobs as f64),
            (Metric::Rate, jobs as f64 / seconds(&report)),
            (Metric::RedisCpu, cpu * 1e6 / jobs as f64),
        ]))
    }

    fn latency(mut self, jobs: u64) -> Result<Figures> {
        self.boot(&self.redis.url())?;
        self.ask()?;
        sleep(4 * SETTLE);
        let sent = self.produce(Load { jobs, seconds: 3600.0, tasks: 1, batch: 1 })?;
        self.work_through(jobs)?;
        Ok(self.waits(&sent))
    }

    fn neighbours(mut self, backlog: u64) -> Result<Figures> {
        let load = Load { jobs: backlog, seconds: 3600.0, tasks: 2, batch: 1_000 };
        self.produce_as(load, Order { tenants: Tenants::Noisy, ..self.case.order.clone() })?;
        self.boot(&self.redis.url())?;
        self.ask()?;
        sleep(4 * SETTLE);
        let sent = self.produce(Load { jobs: NEIGHBOURS_JOBS, tasks: 1, batch: 1, ..load })?;
        let (start, mut ran) = (Instant::now(), 0);
        while self.spans.len() < NEIGHBOURS_JOBS as usize {
            ensure!(start.elapsed() < PATIENCE, "only {} neighbours' jobs ran", self.spans.len());
            sleep(POLL);
            ran = self.ask()?.tally.count;
        }
        ensure!(ran < backlog, "the noisy tenant's backlog ran out");
        Ok(self.waits(&sent))
    }

    fn throttled(mut self, backlog: u64, window: Duration) -> Result<Figures> {
        self.fill(backlog)?;
        self.boot(&self.redis.url())?;
        self.ask()?;
        // Past the first burst, and between two later ones.
        sleep(Duration::from_millis(1500));
        let mut read = || -> Result<_> {
            Ok([
                self.ask()?.tally.count as f64,
                self.redis_cpu()?,
                self.info("total_commands_processed")?,
            ])
        };
        let before = read()?;
        sleep(window);
        let after = read()?;
        let [jobs, cpu, commands] = [0, 1, 2].map(|index| after[index] - before[index]);
        ensure!(after[0] < backlog as f64, "the backlog ran out");
        Ok(Figures::from([
            (Metric::Rate, jobs / window.as_secs_f64()),
            (Metric::RedisCpu, cpu * 1e6 / jobs),
            (Metric::Commands, commands / window.as_secs_f64()),
        ]))
    }

    /// How long the jobs that a producer has sent took to start, or their results to reach it.
    fn waits(&self, sent: &Report) -> Figures {
        let sent: HashMap<_, _> = sent.spans.iter().map(|span| (span.id, span)).collect();
        let started = self.spans.iter().filter(|span| span.id >= WARM_UP);
        let wait = |ran: &Span| match self.case.order.body {
            Body::Answer => sent[&ran.id].to.saturating_sub(ran.to),
            _ => ran.from.saturating_sub(sent[&ran.id].from),
        };
        let mut waits: Vec<_> = started.map(wait).collect();
        waits.sort_unstable();
        let percentile = |rank: usize| waits[(waits.len() * rank).div_ceil(100) - 1] as f64 / 1e3;
        Figures::from([(Metric::Median, percentile(50)), (Metric::Tail, percentile(99))])
    }

    fn idle(mut self, window: Duration) -> Result<Figures> {
        // One job shows that the worker is up.
        self.fill(1)?;
        self.boot(&self.redis.url())?;
        self.work_through(1)?;
        sleep(window / 10);
        let before = self.info("total_commands_processed")?;
        sleep(window);
        // One of them is the first INFO.
        let commands = self.info("total_commands_processed")? - before - 1.0;
        self.ask()?;
        Ok(Figures::from([
            (Metric::Commands, commands / window.as_secs_f64()),
            (Metric::Memory, self.sum(Child::peak_megabytes)?),
        ]))
    }

    fn hold(mut self, jobs: u64) -> Result<Figures> {
        self.fill(jobs)?;
        self.boot(&self.redis.url())?;
        self.work_through(jobs)?;
        if self.case.subject.is_exq() {
            // A heartbeat lists running jobs, which takes memory too.
            sleep(Duration::from_millis(3200));
        }
        let memory = self.sum(Child::peak_megabytes)?;
        Ok(Figures::from([(Metric::Jobs, jobs as f64), (Metric::Memory, memory)]))
    }

    fn fill(&mut self, jobs: u64) -> Result<()> {
        let Case { subject, order, .. } = self.case;
        let batch = (4_000_000 / (order.text_bytes as u64 + 1)).clamp(1, 1_000);
        let (tasks, batch) = if subject.has_bulk { (2, batch) } else { (32, 1) };
        self.produce(Load { jobs, seconds: 3600.0, tasks, batch })?;
        if let Some(inbox) = subject.inbox {
            // apalis's worker moves them all in one call, and stops if there are 8,000 or more.
            let ids: Vec<String> = self.connection.zrange(inbox, 0, -1)?;
            redis::pipe().rpush(subject.key, ids).del(inbox).exec(&mut self.connection)?;
        }
        if order.scheduled {
            let scheduled: u64 = self.connection.zcard("exq:schedule")?;
            ensure!(scheduled == jobs, "only {scheduled} of {jobs} jobs are in the schedule");
            sleep(SCHEDULE_DELAY);
        }
        Ok(())
    }

    fn produce(&self, load: Load) -> Result<Report> {
        self.produce_as(load, self.case.order.clone())
    }

    fn produce_as(&self, load: Load, order: Order) -> Result<Report> {
        let order = Order { url: self.redis.url(), role: Role::Produce(load), ..order };
        Child::spawn(self.case.subject, &order)?.read().context("the producer failed")
    }

    /// Starts the workers' processes. They begin to work, all together, when next asked.
    fn boot(&mut self, url: &str) -> Result<()> {
        self.boot_as(Order { url: url.into(), ..self.case.order.clone() })
    }

    fn boot_as(&mut self, order: Order) -> Result<()> {
        for _ in 0..self.case.processes {
            self.workers.push(Child::spawn(self.case.subject, &order)?);
        }
        self.ask().map(drop)
    }

    /// Waits until `jobs` have started, and checks that each did so once.
    fn work_through(&mut self, jobs: u64) -> Result<Report> {
        let (mut count, mut progressed) = (0, Instant::now());
        while count < jobs || (self.case.order.body == Body::Sleep && self.spans.len() < jobs as _)
        {
            sleep(POLL);
            let now = self.ask()?.tally.count;
            if now > count {
                (count, progressed) = (now, Instant::now());
            } else if progressed.elapsed() > PATIENCE {
                bail!("only {count} of {jobs} jobs ran\n{}", self.workers[0].last_logs()?);
            }
        }
        sleep(SETTLE);
        let report = self.ask()?;
        let ran = report.tally;
        ensure!(ran == Tally::of(jobs), "not each of {jobs} jobs ran once, in {} runs", ran.count);
        Ok(report)
    }

    /// Checks that exq has recorded every outcome, so that its cost is in the figures.
    fn check_acknowledged(&mut self, jobs: u64) -> Result<()> {
        if !self.case.subject.is_exq() {
            return Ok(());
        }
        let failures = if self.case.order.body == Body::Fail { jobs } else { 0 };
        // A parent runs twice, beside its three children.
        let runs = if self.case.order.body == Body::Family { 5 * jobs } else { jobs };
        let start = Instant::now();
        loop {
            let processed: Option<u64> = self.connection.get("exq:stat:processed")?;
            let retries: u64 = self.connection.zcard("exq:retry")?;
            if (processed, retries) == (Some(runs), failures) {
                return Ok(());
            }
            ensure!(start.elapsed() < PATIENCE, "Redis has {processed:?} runs, {retries} retries");
            sleep(POLL);
        }
    }

    /// The workers' reports, as one.
    fn ask(&mut self) -> Result<Report> {
        let mut all = Report { first: u64::MAX, ..Report::default() };
        for worker in &mut self.workers {
            let Report { tally, first, last, spans } = worker.ask().context("a worker failed")?;
            self.spans.extend(spans);
            if tally.count > 0 {
                all.tally = all.tally.plus(tally);
                (all.first, all.last) = (all.first.min(first), all.last.max(last));
            }
        }
        Ok(all)
    }

    fn sum(&self, figure: fn(&Child) -> Result<f64>) -> Result<f64> {
        self.workers.iter().map(figure).sum()
    }

    fn redis_cpu(&mut self) -> Result<f64> {
        Ok(self.info("used_cpu_sys")? + self.info("used_cpu_user")?)
    }

    fn info(&mut self, field: &str) -> Result<f64> {
        let info: InfoDict = redis::cmd("INFO").query(&mut self.connection)?;
        info.get(field).with_context(|| format!("INFO has no {field}"))
    }

    /// In milliseconds, or 0 if none reached the slow log.
    fn longest_command(&mut self) -> Result<f64> {
        let log: Vec<Vec<Value>> =
            redis::cmd("SLOWLOG").arg("GET").arg(-1).query(&mut self.connection)?;
        log.iter().try_fold(0.0, |longest: f64, entry| match entry.get(2) {
            Some(&Value::Int(micros)) => Ok(longest.max(micros as f64 / 1e3)),
            _ => bail!("{entry:?} is not an entry of the slow log"),
        })
    }
}

fn seconds(report: &Report) -> f64 {
    report.last.saturating_sub(report.first).max(1) as f64 / 1e6
}
