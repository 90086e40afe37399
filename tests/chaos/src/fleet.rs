//! The worker processes, each behind a proxy of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{env, mem, thread};

use anyhow::Result;
use exq_harness::{DEADLINE, Process, Proxy, Redis};

use crate::check::{Boot, Exit};
use crate::events::UNHEARD;
use crate::journal::{self, Entry};
use crate::{remains, worker};

/// The node id of each seat's workers. `None` is a new id at every boot.
const NODE_IDS: [Option<&str>; SEATS] = [Some("shared"), Some("shared"), Some("steady"), None];
pub const SEATS: usize = 4;

/// A place in the fleet, which one worker after another fills.
pub struct Seat {
    pub proxy: Proxy,
    worker: Mutex<Option<Worker>>,
}

struct Worker {
    process: Process,
    number: usize,
}

pub struct Fleet {
    pub seats: [Seat; SEATS],
    directory: PathBuf,
    booted: AtomicUsize,
    ended: Mutex<Vec<(usize, Exit)>>,
}

impl Fleet {
    pub fn start(redis: &Redis, directory: &Path) -> Self {
        let fleet = Self {
            seats: NODE_IDS.map(|_| Seat { proxy: Proxy::start(redis), worker: Mutex::default() }),
            directory: directory.to_owned(),
            booted: AtomicUsize::new(0),
            ended: Mutex::default(),
        };
        (0..SEATS).for_each(|seat| _ = fleet.boot(seat));
        fleet
    }

    /// Kills a worker, and starts another after `pause`.
    pub fn kill(&self, seat: usize, pause: Duration) {
        self.vacate(seat).into_iter().for_each(|worker| self.end(worker));
        thread::sleep(pause);
        self.boot(seat);
    }

    /// Starts a worker before the old one has stopped, as a rolling deploy does.
    pub fn restart(&self, seat: usize) {
        self.stop(self.boot(seat));
    }

    /// A restart whose SIGKILL comes after `grace`, long before `shutdown_timeout` has passed.
    pub fn deploy(&self, seat: usize, grace: Duration) {
        if let Some(worker) = self.boot(seat) {
            worker.process.terminate();
            thread::sleep(grace);
            self.end(worker);
        }
    }

    pub fn freeze(&self, seat: usize, duration: Duration) {
        if let Some(Worker { process, .. }) = &*self.seats[seat].worker.lock().unwrap() {
            process.freeze();
            thread::sleep(duration);
            process.thaw();
        }
    }

    /// Lets the workers finish the jobs, and stops them.
    pub fn finish(&self, redis: &Redis) {
        let mut drained = drain(redis, &self.pids());
        let mut left: Vec<_> = (0..SEATS).flat_map(|seat| self.stop(self.vacate(seat))).collect();
        // On a loaded machine a goodbye may time out. Such a worker is the next one's to clear up.
        while drained && left.iter().any(|&number| self.left_unheard(number)) {
            self.boot(0);
            drained = drain(redis, &self.pids());
            left = self.stop(self.vacate(0)).into_iter().collect();
        }
    }

    /// The record of every worker, in the order in which they started.
    pub fn boots(&self) -> Result<Vec<Boot>> {
        let mut ended = mem::take(&mut *self.ended.lock().unwrap());
        ended.sort_by_key(|&(number, _)| number);
        let boot = |(number, exit)| Ok(Boot { exit, entries: journal::read(&self.path(number))? });
        ended.into_iter().map(boot).collect()
    }

    /// Puts a new worker in the seat, and returns the one that was there.
    fn boot(&self, seat: usize) -> Option<Worker> {
        let number = self.booted.fetch_add(1, Ordering::Relaxed);
        let node_id = NODE_IDS[seat].map_or_else(|| format!("node-{number}"), str::to_owned);
        let Seat { proxy, worker } = &self.seats[seat];
        let mut command = Command::new(env::current_exe().expect("can't find this program"));
        command.env_clear().args([worker::ROLE, &proxy.url(), &node_id]).arg(self.path(number));
        let process = Process::spawn(&mut command);
        process.wait_for_line(worker::BOOTED);
        worker.lock().unwrap().replace(Worker { process, number })
    }

    fn pids(&self) -> Vec<u32> {
        let pid = |seat: &Seat| Some(seat.worker.lock().unwrap().as_ref()?.process.id());
        self.seats.iter().filter_map(pid).collect()
    }

    fn vacate(&self, seat: usize) -> Option<Worker> {
        self.seats[seat].worker.lock().unwrap().take()
    }

    fn stop(&self, worker: Option<Worker>) -> Option<usize> {
        let Worker { process, number } = worker?;
        process.terminate();
        let exit = exit_of(&process);
        self.ended.lock().unwrap().push((number, exit));
        Some(number)
    }

    /// Kills a worker, unless it has exited.
    fn end(&self, Worker { process, number }: Worker) {
        let exit = if process.is_running() { Exit::Killed } else { exit_of(&process) };
        process.kill();
        self.ended.lock().unwrap().push((number, exit));
    }

    fn left_unheard(&self, number: usize) -> bool {
        let says_so = |(_, entry): &(_, Entry)| entry.is_event(&UNHEARD);
        journal::read(&self.path(number)).is_ok_and(|entries| entries.iter().any(says_so))
    }

    fn path(&self, number: usize) -> PathBuf {
        self.directory.join(format!("worker-{number}.jsonl"))
    }
}

fn exit_of(process: &Process) -> Exit {
    match process.wait() {
        status if status.success() => Exit::Stopped,
        status => Exit::Failed(format!("{status}: {}", process.stderr().trim())),
    }
}

/// Waits until Redis holds no unfinished job and knows only the `live` workers. Gives up once
/// there has long been no progress, and leaves it to the checker to say what is wrong.
fn drain(redis: &Redis, live: &[u32]) -> bool {
    let (mut least, mut since) = (usize::MAX, Instant::now());
    while since.elapsed() < DEADLINE {
        match remains::unfinished(redis, live) {
            Some(0) => return true,
            Some(left) if left < least => (least, since) = (left, Instant::now()),
            _ => {}
        }
        thread::sleep(Duration::from_millis(100));
    }
    false
}
