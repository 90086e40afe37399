//! A worker whose one job follows a script. `exq_tests::workers` starts it.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use exq::{JobContext, Limit, Outcome};
use exq_tests::script::{self, DIRECTORY, Event, Step};

const MOMENT: Duration = Duration::from_millis(10);

#[exq::job(backoff = at_once)]
async fn script(
    steps: Vec<Step>,
    #[state] directory: Arc<Path>,
    #[context] job: JobContext,
) -> Result<Outcome> {
    script::record(&directory, Event::Started, &job)?;
    let result = follow(steps, &directory, &job).await;
    let event = match result {
        Ok(Outcome::Done) => Event::Finished,
        Ok(Outcome::Snooze(_)) => Event::Snoozed,
        Ok(_) => Event::Discarded,
        Err(_) => Event::Failed,
    };
    script::record(&directory, event, &job)?;
    result
}

fn at_once(_attempt: u32) -> Duration {
    Duration::ZERO
}

fn follow_boxed<'a>(
    steps: Vec<Step>,
    directory: &'a Path,
    job: &'a JobContext,
) -> Pin<Box<dyn Future<Output = Result<Outcome>> + Send + 'a>> {
    Box::pin(follow(steps, directory, job))
}

async fn follow(steps: Vec<Step>, directory: &Path, job: &JobContext) -> Result<Outcome> {
    for step in steps {
        match step {
            Step::Sleep(millis) => tokio::time::sleep(Duration::from_millis(millis)).await,
            Step::WaitAt(gate) => {
                while !directory.join(&gate).exists() {
                    tokio::time::sleep(MOMENT).await;
                }
            }
            Step::Block(millis) => std::thread::sleep(Duration::from_millis(millis)),
            Step::BlockAt(gate) => {
                while !directory.join(&gate).exists() {
                    std::thread::sleep(MOMENT);
                }
            }
            Step::WaitForShutdown => job.shutting_down().await,
            Step::Abort => std::process::abort(),
            Step::Panic => panic!("the script says to panic"),
            Step::FailTimes(times) if job.attempt() <= times => bail!("the script says to fail"),
            Step::SnoozeTimes(times) if snoozes(directory, job)? < times => {
                return Ok(Outcome::Snooze(MOMENT));
            }
            Step::FailTimes(_) | Step::SnoozeTimes(_) => {}
            Step::Discard => return Ok(Outcome::discard("the script says to discard")),
            Step::Spawn(steps) => _ = Script::enqueue(steps).queue(job.queue()).await?,
            Step::AddMembers(count) => {
                let members = (0..count).map(|_| Script::enqueue(Vec::new()));
                job.batch().context("not in a batch")?.add(members).await?;
            }
            Step::Saved(name, steps) => {
                let work = async {
                    script::record(directory, Event::Stepped, job)?;
                    Ok(follow_boxed(steps, directory, job).await.map(drop)?)
                };
                job.step(&name, work).await?;
            }
            Step::Rest(millis) => job.sleep("rest", Duration::from_millis(millis)).await?,
            Step::Call(all) => {
                _ = job.call_all("call", all.into_iter().map(|steps| Script { steps })).await?
            }
            Step::AdvanceAndAbort(times) => {
                let done = job.checkpoint().await?.unwrap_or(0);
                if done < times {
                    job.save_checkpoint(&(done + 1)).await?;
                    std::process::abort();
                }
            }
            Step::Schedule(secs) => {
                Script::enqueue_in(Duration::from_secs(secs), Vec::new()).await?;
            }
        }
    }
    Ok(Outcome::Done)
}

fn snoozes(directory: &Path, job: &JobContext) -> Result<usize> {
    let journal = script::journal(directory)?;
    Ok(journal.iter().filter(|run| run.event == Event::Snoozed && run.jid == job.jid()).count())
}

// Without `EXQ_URL`, this must not find a real Redis at the default address.
#[exq::main(url = "memory://")]
async fn main(app: &mut exq::App) -> Result<()> {
    let directory = std::env::var_os(DIRECTORY).context(DIRECTORY)?;
    let directory = Arc::<Path>::from(Path::new(&directory));
    ensure!(directory.is_dir(), "{DIRECTORY} must name a directory");
    app.state(directory);
    if let Ok(limit) = std::env::var(script::LIMIT) {
        let limit = match serde_json::from_str(&limit)? {
            (jobs, None) => Limit::concurrency(jobs),
            (jobs, Some(period)) => Limit::rate(jobs, period),
        };
        let is_per_partition = std::env::var_os(script::PER_PARTITION).is_some();
        app.limit("default", if is_per_partition { limit.per_partition() } else { limit });
    }
    Ok(())
}
