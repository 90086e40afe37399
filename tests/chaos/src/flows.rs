//! Jobs with steps and children, and their producer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use exq::api::Filter;
use exq::{Client, Config, JobContext, JobResult, JobStatus, StepError};

use crate::journal::{Ending, Entry, Journal};
use crate::worker::REDIS_TIMEOUT;

pub const QUEUE: &str = "flows";
/// Stands in the journal for the id of any of these jobs.
pub const ANY_FLOW: u64 = u64::MAX;
const PAUSE: Duration = Duration::from_millis(40);

/// One run, whose end is noted even if it is put to rest.
pub struct Run<'a> {
    number: u64,
    journal: &'a Journal,
    job: &'a JobContext,
}

impl<'a> Run<'a> {
    pub fn begin(journal: &'a Journal, job: &'a JobContext) -> Self {
        let number = journal.next_run();
        journal.write(Entry::Start { run: number, job: ANY_FLOW, attempt: job.attempt() });
        Self { number, journal, job }
    }

    /// Notes something that every run of the job with this jid must find the same.
    pub fn learn(&self, jid: &str, name: &str, value: impl ToString) {
        self.journal
            .write(Entry::Fact { about: format!("{jid} {name}"), value: value.to_string() });
    }

    pub fn work(&self, about: String) {
        self.journal.write(Entry::Work { run: self.number, about });
    }

    /// A step whose value differs each time that its work is done.
    async fn roll(&self, name: &str) -> Result<(), StepError> {
        let work = async {
            self.work(format!("{} {name}", self.job.jid()));
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..100))).await;
            Ok(fastrand::u32(..))
        };
        self.job.step(name, work).await.map(|value| self.learn(self.job.jid(), name, value))
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.journal.write(Entry::End { run: self.number, ending: Ending::Done });
    }
}

#[exq::job(queue = QUEUE, keep_result = "1d")]
async fn flow(
    parts: u32,
    #[state] journal: Arc<Journal>,
    #[context] job: JobContext,
) -> Result<()> {
    let (run, part) =
        (Run::begin(&journal, &job), |index| Part { parent: job.jid().to_owned(), index });
    run.roll("before").await?;
    let (values, ()) =
        tokio::try_join!(job.call_all("parts", (0..parts).map(part)), run.roll("beside"))?;
    ensure!(values.into_iter().eq(0..parts), "the children's values are wrong");
    let is_timer = tokio::select! {
        result = job.sleep("timer", Duration::from_millis(100)) => result.map(|()| true)?,
        result = job.wait_for::<()>("event", Duration::from_millis(100)) => result.map(|_| false)?,
    };
    run.roll("after").await?;
    run.learn(job.jid(), "race", is_timer);
    Ok(job.sleep("replay", Duration::from_millis(10)).await?)
}

#[exq::job(queue = QUEUE, keep_result = "1s")]
async fn part(
    parent: String,
    index: u32,
    #[state] journal: Arc<Journal>,
    #[context] job: JobContext,
) -> JobResult<u32> {
    let run = Run::begin(&journal, &job);
    run.learn(&parent, &format!("child {index}"), job.jid());
    Ok(run.roll("work").await.map(|()| index)?)
}

/// Enqueues flows until `is_over`, and gives the jids of those that were accepted.
#[tokio::main(flavor = "current_thread")]
pub async fn produce(url: &str, is_over: impl Fn() -> bool) -> Vec<String> {
    let (mut client, mut jids) = (None, Vec::new());
    while !is_over() {
        tokio::time::sleep(PAUSE).await;
        let Some(client) = &client else {
            client =
                Client::connect(Config::default().url(url).redis_timeout(REDIS_TIMEOUT)).await.ok();
            continue;
        };
        let sent = Client::enqueue(client, Flow { parts: fastrand::u32(..5) }).await;
        jids.extend(sent.map(|sent| sent.jid().to_owned()));
    }
    jids
}

/// Reads how each flow has ended, and deletes those that are dead, with what they have left.
#[tokio::main(flavor = "current_thread")]
pub async fn conclude(url: &str, jids: Vec<String>) -> Result<Vec<(String, JobStatus)>> {
    let (api, mut statuses) =
        (Client::connect(Config::default().url(url)).await?.api(), Vec::new());
    for jid in jids {
        let status = api.record(&jid).status().await?;
        statuses.push((jid, status));
    }
    api.dead().matching(Filter::new().queue(QUEUE)).clear().await?;
    Ok(statuses)
}
