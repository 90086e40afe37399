//! The command line: flags for the settings, and subcommands that work through [`Api`].
//!
//! A subcommand is a variant of [`Command`], and a function that is given a [`Context`].

mod batches;
mod change;
mod check;
mod classes;
mod doctor;
mod enqueue;
mod flags;
mod invocation;
mod list;
mod locks;
mod output;
mod overview;
mod partitions;
mod pause;
mod processes;
mod program;
mod schedules;
mod select;
mod show;
mod steps;
mod table;
mod terminal;
mod text;
mod web;

pub(crate) use invocation::Invocation;
use output::Output;

use crate::run::describe;
use crate::{Api, BoxError, Client, Config, Mode};

/// An error here ends the program with the code 1.
type Result<T = ()> = std::result::Result<T, BoxError>;

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Show the totals
    Stats,
    /// List the queues, with their sizes, latencies, pauses and limits
    Queues,
    /// List a queue's partitions and why they wait, or one with its sequences
    Partitions(partitions::PartitionsArgs),
    /// Show how often each class runs and fails, and how long it takes and waits, the slowest first
    Classes(classes::ClassesArgs),
    /// List the worker processes
    Processes,
    /// List the batches, those with pending members first
    Batches(batches::BatchesArgs),
    /// Show one batch
    Batch(batches::BatchArgs),
    /// Cancel every pending member of a batch
    CancelBatch(batches::CancelArgs),
    /// Drop a batch and its callbacks, and leave its members to run as ordinary jobs
    ForgetBatch(batches::BatchArgs),
    /// List the cron schedules that live workers declare, and those that are kept in Redis
    Schedules(schedules::ListArgs),
    /// Keep a cron schedule in Redis, or change the one with this name
    PutSchedule(schedules::PutArgs),
    /// Remove a schedule that is kept in Redis
    RemoveSchedule(schedules::RemoveArgs),
    /// List the unique locks that are held
    Locks(locks::ListArgs),
    /// Release a unique lock, so that an equal job can be enqueued
    Unlock(locks::UnlockArgs),
    /// List this program's jobs, with their arguments and options
    Jobs,
    /// List the settings in force, and where each came from
    Settings,
    /// List the jobs of a set or a queue
    List(list::ListArgs),
    /// Show all of one job, with its steps
    Show(show::ShowArgs),
    /// Run a job, or those of a set, now
    Retry(change::RetryArgs),
    /// Delete a job, or those of a set that match
    Delete(change::DeleteArgs),
    /// Delete every job of a set, a queue or a partition
    Clear(change::ClearArgs),
    /// Enqueue a job, with its arguments as JSON
    Enqueue(enqueue::EnqueueArgs),
    /// Stop every worker fetching from a queue or a partition
    Pause(pause::QueueArgs),
    /// Let workers fetch from a paused queue or partition again
    Resume(pause::QueueArgs),
    /// Give one partition limits of its own
    Limit(partitions::LimitArgs),
    /// Tell a node or a process to stop fetching
    Quiet(processes::NodeArgs),
    /// Tell a node or a process to shut down
    Stop(processes::NodeArgs),
    /// Stop a running job, or one with steps or a result wherever it is, and put it in the dead set
    Cancel(steps::CancelArgs),
    /// Send a job the event that it waits for
    Send(steps::SendArgs),
    /// Check that the stored jobs fit this program's types
    Check,
    /// Check that this Redis will do, and name the fix for whatever won't
    Doctor,
    /// Return the jobs of dead processes to their queues
    Recover,
    /// Return the jobs that stopped Elixir nodes left unfinished
    RecoverExqBackups,
    /// Serve the dashboard
    Web(web::WebArgs),
}

impl Command {
    /// Whether a user could expect `--queues` to choose which jobs this command acts on.
    fn picks_jobs(&self) -> bool {
        use Command::{Clear, Delete, Enqueue, List, PutSchedule, Retry};
        matches!(self, List(_) | Retry(_) | Delete(_) | Clear(_) | Enqueue(_) | PutSchedule(_))
    }

    async fn run(self, cx: &mut Context) -> Result {
        match self {
            Self::Stats => overview::stats(cx).await,
            Self::Queues => overview::queues(cx).await,
            Self::Partitions(list) => list.run(cx).await,
            Self::Limit(limit) => limit.run(cx).await,
            Self::Classes(classes) => classes.run(cx).await,
            Self::Processes => processes::list(cx).await,
            Self::Batches(list) => list.run(cx).await,
            Self::Batch(one) => one.show(cx).await,
            Self::CancelBatch(one) => one.run(cx).await,
            Self::ForgetBatch(one) => one.forget(cx).await,
            Self::Schedules(list) => list.run(cx).await,
            Self::PutSchedule(put) => put.run(cx).await,
            Self::RemoveSchedule(remove) => remove.run(cx).await,
            Self::Locks(list) => list.run(cx).await,
            Self::Unlock(unlock) => unlock.run(cx).await,
            Self::Jobs => program::jobs(cx),
            Self::Settings => program::settings(cx),
            Self::List(list) => list.run(cx).await,
            Self::Show(show) => show.run(cx).await,
            Self::Retry(retry) => retry.run(cx).await,
            Self::Delete(delete) => delete.run(cx).await,
            Self::Clear(clear) => clear.run(cx).await,
            Self::Enqueue(enqueue) => enqueue.run(cx).await,
            Self::Pause(queue) => queue.pause(cx).await,
            Self::Resume(queue) => queue.resume(cx).await,
            Self::Quiet(node) => node.quiet(cx).await,
            Self::Stop(node) => node.stop(cx).await,
            Self::Cancel(cancel) => cancel.run(cx).await,
            Self::Send(send) => send.run(cx).await,
            Self::Check => check::run(cx).await,
            Self::Doctor => doctor::run(cx).await,
            Self::Recover => processes::recover(cx).await,
            Self::RecoverExqBackups => processes::recover_exq_backups(cx).await,
            Self::Web(web) => web.run(cx).await,
        }
    }
}

/// A subcommand that is ready to run.
#[derive(Debug)]
pub(crate) struct ReadyCommand {
    command: Command,
    json: bool,
}

impl ReadyCommand {
    pub async fn run(self, config: Config) -> Result {
        let mut cx = Context { config, out: Output::new(self.json) };
        // An error may quote a job.
        let result = self.command.run(&mut cx).await;
        result.map_err(|error| text::escape(&describe(&*error)).into())
    }
}

/// What a subcommand works with.
struct Context {
    config: Config,
    out: Output,
}

impl Context {
    /// Connects. `mode` limits what the application does, not its operator.
    async fn client(&self) -> Result<Client> {
        if self.config.resolve()?.is_in_memory() {
            terminal::warn(
                "the url is memory://, so this command sees a new, empty store and no other \
                 process's jobs; give the address of Redis with --url",
            );
        }
        Ok(Client::connect(self.config.clone().mode(Mode::ApiEnqueuer).lazy_connect(false)).await?)
    }

    async fn api(&self) -> Result<Api> {
        Ok(self.client().await?.api())
    }
}
