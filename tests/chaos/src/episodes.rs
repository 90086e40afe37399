//! Callers that keep hold of a job after its enqueue, and what each answer promises them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use exq::{Client, Config, Error, JobContext, Outcome, Schedule, StepError};
use exq_harness::DEADLINE;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::flows::{QUEUE, Run};
use crate::journal::Journal;
use crate::worker::REDIS_TIMEOUT;

const PAUSE: Duration = Duration::from_millis(100);
/// How long a job waits for its caller. The caller is sometimes later than that.
const PATIENCE: Duration = Duration::from_millis(300);
const SCHEDULE: &str = "stored";

/// Each names a piece of work.
#[derive(Debug)]
pub enum Promise {
    Done(String),
    Undone(String),
}

#[exq::job(queue = QUEUE)]
async fn note(work: String, #[state] journal: Arc<Journal>, #[context] job: JobContext) {
    Run::begin(&journal, &job).work(work);
}

#[exq::job(queue = QUEUE, debounce = "300ms", unique_by = [episode])]
async fn edit(
    episode: u64,
    version: u32,
    #[state] journal: Arc<Journal>,
    #[context] job: JobContext,
) {
    Run::begin(&journal, &job).work(format!("edit {episode} {version}"));
}

#[exq::job(queue = QUEUE, unique_for = "1d", unique_until = "serial", unique_by = [episode])]
async fn turn(
    episode: u64,
    version: u32,
    #[state] journal: Arc<Journal>,
    #[context] job: JobContext,
) {
    let run = Run::begin(&journal, &job);
    run.work(format!("turn {episode} {version}"));
    sleep(PATIENCE).await;
}

#[exq::job(queue = QUEUE, keep_result = "1m", on_dead = Mourn)]
async fn ask(
    episode: u64,
    #[state] journal: Arc<Journal>,
    #[context] job: JobContext,
) -> Result<(), StepError> {
    let run = Run::begin(&journal, &job);
    if job.wait_for::<()>("answer", PATIENCE).await?.is_some() {
        run.work(format!("answer {episode}"));
    }
    run.work(format!("end {episode}"));
    Ok(())
}

#[exq::job(queue = QUEUE, on_dead = Mourn)]
async fn die(episode: u64, #[state] journal: Arc<Journal>, #[context] job: JobContext) -> Outcome {
    let _run = Run::begin(&journal, &job);
    Outcome::discard(format!("{episode} dies as planned"))
}

#[exq::job(queue = QUEUE)]
async fn mourn(episode: u64, #[state] journal: Arc<Journal>, #[context] job: JobContext) {
    let run = Run::begin(&journal, &job);
    run.learn("hook", &episode.to_string(), job.jid());
    run.work(format!("end {episode}"));
}

#[exq::job(queue = QUEUE)]
async fn beat(#[state] journal: Arc<Journal>, #[context] job: JobContext) {
    let run = Run::begin(&journal, &job);
    run.learn("tick", &format!("{:?}", job.tick()), job.jid());
    run.work(SCHEDULE.to_owned());
}

/// Plays episodes until `is_over`, while a stored schedule fires every second.
#[tokio::main(flavor = "current_thread")]
pub async fn produce(url: &str, is_over: impl Fn() -> bool) -> Result<Vec<Promise>> {
    let config = Config::default().url(url).redis_timeout(REDIS_TIMEOUT).lazy_connect(true);
    let client = Client::connect(config).await?;
    let api = client.api();
    insist(|| api.put_schedule(Schedule::new("* * * * * *", Beat).name(SCHEDULE))).await?;

    let mut episodes = JoinSet::new();
    for episode in (0..).take_while(|_| !is_over()) {
        episodes.spawn(play(client.clone(), episode));
        sleep(PAUSE).await;
    }
    let mut promises = vec![Promise::Done(SCHEDULE.to_owned())];
    for outcome in episodes.join_all().await {
        match outcome {
            Ok(more) => promises.extend(more),
            Err(Error::Unavailable { .. } | Error::Unconfirmed { .. }) => {}
            Err(Error::EventRefused { .. }) => {}
            Err(error) => bail!("no fault explains this error: {error}"),
        }
    }
    insist(|| api.remove_schedule(SCHEDULE)).await?;
    Ok(promises)
}

async fn play(client: Client, episode: u64) -> exq::Result<Vec<Promise>> {
    let hesitate = || sleep(PATIENCE.mul_f64(fastrand::f64() * 1.5));
    let done = |work: &str| Promise::Done(format!("{work} {episode}"));
    let token = format!("episode {episode}");
    let remind = |work: &str| {
        let job = client.enqueue(Note { work: format!("{work} {episode}") }).delay(PATIENCE);
        job.unique_for(Duration::from_hours(24)).unique_token(&token).replace()
    };
    Ok(match episode % 7 {
        0 => {
            for version in 0..3 {
                client.enqueue(Edit { episode, version }).await?;
                hesitate().await;
            }
            vec![Promise::Done(format!("edit {episode} 2"))]
        }
        1 => {
            let mut promises = Vec::new();
            for version in 0..3 {
                if !client.enqueue(Turn { episode, version }).await?.is_conflict() {
                    promises.push(Promise::Done(format!("turn {episode} {version}")));
                }
                hesitate().await;
            }
            promises
        }
        2 => {
            remind("replaced").await?;
            hesitate().await;
            remind("replacement").await?;
            vec![done("replacement")]
        }
        3 => {
            remind("reminder").await?;
            hesitate().await;
            let promise =
                if client.withdraw(&token).await? { Promise::Undone } else { Promise::Done };
            vec![promise(format!("reminder {episode}"))]
        }
        4 => {
            let sent = client.enqueue(Ask { episode }).await?;
            hesitate().await;
            client.track::<Ask>(sent.jid()).send("answer", ()).await?;
            vec![done("answer")]
        }
        5 => {
            let sent = client.enqueue(Ask { episode }).await?;
            hesitate().await;
            client.track::<Ask>(sent.jid()).cancel().await?;
            vec![done("end")]
        }
        _ => {
            client.enqueue(Die { episode }).await?;
            vec![done("end")]
        }
    })
}

/// Repeats a call until it gets through the faults.
async fn insist<T, F: Future<Output = exq::Result<T>>>(call: impl Fn() -> F) -> Result<()> {
    let start = Instant::now();
    while let Err(error) = call().await {
        ensure!(start.elapsed() < DEADLINE, "can't change the stored schedule: {error}");
        sleep(PAUSE).await;
    }
    Ok(())
}
