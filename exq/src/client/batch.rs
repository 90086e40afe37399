//! Batches: jobs that are counted together, and the jobs that follow them.

use std::collections::HashSet;
use std::fmt::Display;
use std::pin::Pin;

use sha2::{Digest as _, Sha256};

use super::{BatchStatus, Client, Enqueue, Enqueued, Request, Role, Submission, WrittenBatch};
use crate::store::{Callbacks, NewJob, Opening};
use crate::wire::{BATCH_FIELD, CALLBACK_FIELD, Payload, new_jid};
use crate::{Error, Result};

/// The most callbacks of one batch. They are all enqueued in one step.
const MOST_CALLBACKS: usize = 100;
const MOST_NAME_BYTES: usize = 255;

/// Prepares to enqueue jobs as the members of a new batch. Add its callbacks, then `.await` it.
///
/// ```
/// #[exq::job]
/// async fn resize(photo: u64) {}
///
/// #[exq::job]
/// async fn publish(album: u64) {}
///
/// # #[tokio::main] async fn main() -> exq::Result<()> {
/// # exq::init(exq::Config::default().url("memory://")).await?;
/// let batch = exq::batch((1..=1000).map(Resize::enqueue)).on_success(Publish::enqueue(7)).await?;
/// assert_eq!(batch.status().await?.pending, 1000);
/// # Ok(()) }
/// ```
///
/// There may be any number of members, on any queues. One that is refused as a duplicate of a
/// unique job is not counted or waited for, and a batch without members ends at once. Only exq
/// workers report a member's result.
pub fn batch(jobs: impl IntoIterator<Item = Enqueue>) -> NewBatch {
    NewBatch { members: jobs.into_iter().collect(), header: Header::default() }
}

/// A batch that is ready to be stored. Add its callbacks, then `.await` it.
///
/// A callback is enqueued exactly once, in the same step as the result that makes it due. It keeps
/// its queue, delay and other options, but takes no unique lock.
///
/// Every job is checked before any is stored. They are then stored some hundreds at a time, and
/// may start at once. If the last step is never reached, because the process dies or the future is
/// dropped, the members that are stored still run, and no callback does until the batch is made
/// again with the same [`id`](Self::id).
///
/// # Errors
///
/// Those of [`Enqueue`]; [`Error::PartialBatch`] if a step after the first fails; and
/// [`Error::InvalidInput`] for jobs of different clients, a `jid` that is used twice, more than
/// 100 callbacks, a name of more than 255 bytes, or an `id` whose batch has another number of members.
#[derive(Debug)]
#[must_use = "nothing is enqueued until this is awaited"]
pub struct NewBatch {
    members: Vec<Enqueue>,
    header: Header,
}

/// What a batch is made with, beside its members.
#[derive(Debug, Default)]
struct Header {
    id: Option<String>,
    name: String,
    callbacks: Callbacks<Enqueue>,
}

impl NewBatch {
    /// Says what the batch is for, on the dashboard and the command line. It need not be unique.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.header.name = name.into();
        self
    }

    /// Adds a job to enqueue when every member has succeeded. A dead member counts once it has been
    /// retried and has succeeded.
    pub fn on_success(mut self, job: Enqueue) -> Self {
        self.header.callbacks.on_success.push(job);
        self
    }

    /// Adds a job to enqueue when every member has succeeded, died or been deleted.
    pub fn on_complete(mut self, job: Enqueue) -> Self {
        self.header.callbacks.on_complete.push(job);
        self
    }

    /// Makes the batch safe to make twice, as a job that crashes may. A repeat with the same id finds
    /// the batch, stores the members that an earlier call didn't reach, and otherwise stores nothing.
    ///
    /// A repeat must list the same members in the same order. The id is known for as long as the batch
    /// is kept. It may be any text, and is the batch's name unless it has another.
    pub fn id(mut self, id: impl Display) -> Self {
        self.header.id = Some(id.to_string());
        self
    }

    /// Checks and writes every job, so that a bad one is found before any is stored.
    pub(super) fn write(
        self,
        client: &Client,
        submission: &mut Submission<'_>,
    ) -> Result<WrittenBatch> {
        let Self { members, header: Header { id: chosen, mut name, callbacks } } = self;
        if name.len() > MOST_NAME_BYTES {
            return Err(Error::input(format!(
                "a batch's name has at most {MOST_NAME_BYTES} bytes"
            )));
        }
        if callbacks.iter().count() > MOST_CALLBACKS {
            return Err(Error::input(format!(
                "a batch takes at most {MOST_CALLBACKS} callbacks; let one of them enqueue the rest"
            )));
        }
        if chosen.as_ref().is_some_and(String::is_empty) {
            return Err(Error::input("a batch's `id` is empty; leave it out to get a random one"));
        }
        if let Some(id) = chosen.as_ref().filter(|_| name.is_empty()) {
            name = id[..id.floor_char_boundary(MOST_NAME_BYTES)].to_owned();
        }

        let id = chosen.as_deref().map_or_else(new_jid, key_of_batch);
        let batch = Batch { client: client.clone(), id, is_own: false };
        let members = batch.write(members, Role::Member, submission)?;
        let mut write = |jobs| -> Result<_> {
            batch.write(jobs, Role::Callback, submission)?.into_iter().map(without_time).collect()
        };
        let callbacks = Callbacks {
            on_success: write(callbacks.on_success)?,
            on_complete: write(callbacks.on_complete)?,
        };
        check_jids(callbacks.iter())?;
        let opening = Some(Opening { name, callbacks });
        Ok(WrittenBatch {
            id: batch.id,
            members,
            opening,
            has_chosen_id: chosen.is_some(),
            is_own: false,
        })
    }

    pub(super) fn client(&self) -> Client {
        let first = self.members.iter().chain(self.header.callbacks.iter()).next();
        first.map_or_else(Client::current_or_none, |job| job.client.clone())
    }

    async fn store(self) -> Result<Batch> {
        let client = self.client();
        let mut submission = Submission::begin(&client)?;
        let written = self.write(&client, &mut submission)?;
        let id = written.id.clone();
        written.store(&client, submission, None).await?;
        Ok(Batch::with_id(client, id))
    }
}

/// The id under which the batch with a chosen one is stored. The bytes that are hashed must never change.
pub(crate) fn key_of_batch(chosen: &str) -> String {
    Sha256::digest(chosen).iter().take(12).map(|byte| format!("{byte:02x}")).collect()
}

impl IntoFuture for NewBatch {
    type Output = Result<Batch>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.store())
    }
}

/// A batch that is stored. [`batch`] makes one, and its members and callbacks get it from
/// [`JobContext::batch`](crate::JobContext::batch).
#[derive(Clone, Debug)]
pub struct Batch {
    client: Client,
    id: String,
    /// Whether this is a running member's handle. The batch can't end while that member runs.
    is_own: bool,
}

impl Batch {
    pub(crate) fn with_id(client: Client, id: String) -> Self {
        Self { client, id, is_own: false }
    }

    /// The batch that a job is a member or a callback of.
    pub(crate) fn of(job: &Payload<'_>, client: Client) -> Option<Self> {
        let id = job.batch().map(String::from).or_else(|| job.field(CALLBACK_FIELD))?;
        Some(Self { client, id, is_own: job.batch().is_some() })
    }

    /// Its id, by which [`Api::batch`](crate::Api::batch) finds it from any process. For a batch that
    /// was [given one](NewBatch::id), it is a hash of that.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Reads its counts.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownBatch`] once it has expired.
    pub async fn status(&self) -> Result<BatchStatus> {
        BatchStatus::read(&*self.client.backend()?.store, &self.id).await
    }

    /// Enqueues further members, and answers for each in order.
    ///
    /// A member can rely on this, since its batch can't end while it runs. For anyone else the
    /// batch may have ended already.
    ///
    /// # Errors
    ///
    /// Those of [`NewBatch`], [`Error::UnknownBatch`], and [`Error::InvalidInput`] if the batch
    /// has ended.
    pub fn add<I: IntoIterator<Item = Enqueue>>(
        &self,
        jobs: I,
    ) -> impl Future<Output = Result<Vec<Enqueued>>> + Send + use<I> {
        // The jobs are collected now, so that the future is `Send` whatever the iterator is.
        self.clone().submit(jobs.into_iter().collect())
    }

    async fn submit(self, members: Vec<Enqueue>) -> Result<Vec<Enqueued>> {
        let mut submission = Submission::begin(&self.client)?;
        let members = self.write(members, Role::Member, &mut submission)?;
        let (id, is_own) = (self.id.clone(), self.is_own);
        let written = WrittenBatch { id, members, opening: None, has_chosen_id: false, is_own };
        let stored = written.store(&self.client, submission, None).await?;
        Ok(stored.into_iter().flatten().map(Enqueued).collect())
    }

    /// Writes members or callbacks, each marked with the batch's id.
    fn write(
        &self,
        jobs: Vec<Enqueue>,
        role: Role,
        submission: &mut Submission<'_>,
    ) -> Result<Vec<NewJob>> {
        let mark = |Enqueue { client, request }| {
            let mut request: Request = request?;
            if !self.client.is(&client) {
                return Err(Error::input(
                    "a batch's members and callbacks must all belong to one client",
                ));
            }
            request.role = role;
            request.set_own_field(
                if role == Role::Member { BATCH_FIELD } else { CALLBACK_FIELD },
                &self.id,
            );
            Ok(request)
        };
        let jobs = submission.prepare(jobs.into_iter().map(mark).collect::<Result<Vec<_>>>()?)?;
        check_jids(&jobs).map(|()| jobs)
    }
}

/// The store writes a callback's `enqueued_at` when it fires.
fn without_time(job: NewJob) -> Result<NewJob> {
    let unreadable = |why| Error::input(format!("a callback is unreadable: {why}"));
    let mut payload = Payload::parse(job.payload.as_bytes()).map_err(unreadable)?.rewrite();
    let payload = String::from_utf8_lossy(&payload.remove("enqueued_at").to_bytes()).into_owned();
    Ok(NewJob { payload, ..job })
}

/// Members are counted by jid, so the first of two with one jid would stand for both.
fn check_jids<'a>(jobs: impl IntoIterator<Item = &'a NewJob>) -> Result<()> {
    let mut seen = HashSet::new();
    match jobs.into_iter().find(|job| !seen.insert(&job.jid)) {
        Some(NewJob { jid, .. }) => Err(Error::input(format!(
            "two jobs of the batch have the jid {jid:?}; give each its own, or leave `jid` out"
        ))),
        None => Ok(()),
    }
}
