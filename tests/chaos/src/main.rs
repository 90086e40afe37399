//! The chaos run: producers and worker processes work on while a nemesis injects faults, and then
//! a checker holds the record to exq's promise. `docs/guarantee.md` describes it.
//!
//! A new kind of job goes in [`workload`], a new fault in [`nemesis`], and a new rule in [`check`].

mod batches;
mod check;
mod episodes;
mod events;
mod fleet;
mod flows;
mod journal;
mod nemesis;
mod outbox;
mod pauser;
mod producer;
mod remains;
mod report;
mod usage;
mod worker;
mod workload;

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use exq_harness::{Proxy, Redis};

use crate::check::History;
use crate::fleet::Fleet;
use crate::nemesis::Nemesis;
use crate::producer::Producers;

const USAGE: &str = "usage: exq-chaos [--jobs N] [--faults N] [--seed N]";

/// The producers spread the jobs over at least this much time for each fault.
const TIME_PER_FAULT: Duration = Duration::from_millis(750);

struct Options {
    jobs: u64,
    faults: u32,
    /// Fixes the jobs and the faults, though not how the processes interleave.
    seed: u64,
}

impl Options {
    fn parse(args: &[String]) -> Result<Self> {
        let mut options = Self { jobs: 20_000, faults: 30, seed: fastrand::u32(..).into() };
        let mut words = args.iter().flat_map(|arg| arg.splitn(2, '='));
        while let Some(flag) = words.next() {
            let value = words.next().unwrap_or_default().trim();
            let problem = || format!("{flag} takes a whole number, but got {value:?}");
            match flag {
                "--jobs" => options.jobs = value.parse().with_context(problem)?,
                "--faults" => options.faults = value.parse().with_context(problem)?,
                "--seed" => options.seed = value.parse().with_context(problem)?,
                _ => bail!("unknown option {flag:?}\n{USAGE}"),
            }
        }
        ensure!(options.jobs > 0, "--jobs must be at least 1");
        Ok(options)
    }
}

fn main() -> Result<ExitCode> {
    match &env::args().skip(1).collect::<Vec<_>>()[..] {
        [role, url, node_id, journal] if role == worker::ROLE => {
            worker::serve(url, node_id, journal.as_ref())?;
        }
        [role, redis, postgres] if role == outbox::ROLE => outbox::relay(redis, postgres)?,
        [flag] if flag == "--help" || flag == "-h" => println!("{USAGE}"),
        args => return run(&Options::parse(args)?),
    }
    Ok(ExitCode::SUCCESS)
}

fn run(&Options { jobs, faults, seed }: &Options) -> Result<ExitCode> {
    report::line("seed", seed);
    let (started, directory) = (Instant::now(), tempfile::tempdir()?);
    // A short log keeps a restart short.
    let redis = Redis::builder().aof().args(["--auto-aof-rewrite-min-size", "16mb"]);
    let redis = redis.args(["--maxclients", &nemesis::MAX_CLIENTS.to_string()]).start();
    let fleet = Fleet::start(&redis, directory.path());
    let proxies = [Proxy::start(&redis), Proxy::start(&redis)];
    let producers = Producers::new(seed, jobs, TIME_PER_FAULT * faults);
    let plan = nemesis::plan(seed, faults);

    let nemesis = Nemesis::new(&redis, &fleet, &proxies);
    let (mut pauses, mut flows, mut promises) = (Ok(Vec::new()), Vec::new(), Ok(Vec::new()));
    let is_over = || producers.progress() >= 1.0;
    let (offers, outbox) = thread::scope(|scope| {
        let outbox = scope.spawn(|| outbox::run(&redis, seed, is_over));
        scope.spawn(|| pauses = pauser::run(&redis.url(), is_over));
        scope.spawn(|| flows = flows::produce(&proxies[0].url(), is_over));
        scope.spawn(|| promises = episodes::produce(&proxies[1].url(), is_over));
        scope.spawn(|| producers.watch_backlog(&redis));
        scope.spawn(|| nemesis.carry_out(&plan, || producers.progress()));
        (producers.run(&proxies), outbox.join().expect("the outbox's part has panicked"))
    });
    let (offers, dropped_replies) = (offers?, nemesis.retire());
    let outbox = outbox?.conclude(&redis)?;

    fleet.finish(&redis);
    let statuses = flows::conclude(&redis.url(), flows)?;
    let mut history = History::new(offers, fleet.boots()?, remains::read(&redis)?)?;
    (history.pauses, history.flows.statuses, history.outbox) = (pauses?, statuses, outbox);
    history.promises = promises?;
    let violations = check::all(&history);
    report::print(&plan, dropped_replies, &history, started.elapsed(), &violations);
    if violations.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    println!("the workers' journals are in {}", directory.keep().display());
    Ok(ExitCode::FAILURE)
}
