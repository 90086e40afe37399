//! The job that every worker runs, and the record of it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::time::Duration;
use std::{future, io, mem, process, thread};

use anyhow::Result;

use crate::protocol::scramble;
use crate::{Body, NOISY, ORDER, Report, Span, Tally, now};

static COUNT: AtomicU64 = AtomicU64::new(0);
static CHECKSUM: AtomicU64 = AtomicU64::new(0);
static FIRST: AtomicU64 = AtomicU64::new(0);
static LAST: AtomicU64 = AtomicU64::new(0);
static SPANS: Mutex<Vec<Span>> = Mutex::new(Vec::new());

/// Starts the clock, if it has not started. It is for a job that does much before it is counted.
pub fn begin() {
    if FIRST.load(Ordering::Relaxed) == 0 {
        FIRST.store(now(), Ordering::Relaxed);
    }
}

/// The body of every subject's job.
pub async fn perform(id: u64) {
    let from = now();
    LAST.fetch_max(from, Ordering::Relaxed);
    CHECKSUM.fetch_add(scramble(id), Ordering::Relaxed);
    if COUNT.fetch_add(1, Ordering::Relaxed) == 0 {
        begin();
    }
    match ORDER.body {
        Body::Nothing | Body::Fail | Body::Steps | Body::Family | Body::Rest => {}
        Body::Stamp | Body::Answer => note(Span { id, from, to: from }),
        Body::Brief => {
            if id < NOISY {
                note(Span { id, from, to: from });
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Body::Sleep => {
            tokio::time::sleep(Duration::from_millis(10 + scramble(id) % 41)).await;
            note(Span { id, from, to: now() });
        }
        Body::Hang => future::pending().await,
    }
}

/// Starts to answer the benchmark, and blocks until it says to work.
pub fn await_start() -> Result<()> {
    let (start, started) = mpsc::channel();
    thread::spawn(move || {
        for (number, _) in io::stdin().lines().map_while(Result::ok).enumerate() {
            let tally = Tally {
                count: COUNT.load(Ordering::Relaxed),
                checksum: CHECKSUM.load(Ordering::Relaxed),
            };
            let (first, last) = (FIRST.load(Ordering::Relaxed), LAST.load(Ordering::Relaxed));
            report(tally, first, last);
            if number == 1 {
                _ = start.send(());
            }
        }
        process::exit(0);
    });
    Ok(started.recv()?)
}

pub(crate) fn note(span: Span) {
    spans().push(span);
}

pub(crate) fn report(tally: Tally, first: u64, last: u64) {
    let report = Report { tally, first, last, spans: mem::take(&mut spans()) };
    println!("{}", serde_json::to_string(&report).expect("a report holds only numbers"));
}

fn spans() -> MutexGuard<'static, Vec<Span>> {
    SPANS.lock().unwrap_or_else(PoisonError::into_inner)
}
