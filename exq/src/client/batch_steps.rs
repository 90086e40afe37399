//! Stores a batch's members in bounded steps, and keeps the batch from ending between them.

use super::{Client, Submission};
use crate::store::{BatchStep, Grown, Guard, NewJob, Opening, Resumable, Store, Stored, next_page};
use crate::{Error, Result};

/// Members that are ready to be stored.
pub(crate) struct WrittenBatch {
    pub id: String,
    pub members: Vec<NewJob>,
    /// `None` if the members are added to a batch that exists.
    pub opening: Option<Opening>,
    pub has_chosen_id: bool,
    /// Whether a running member adds them. It takes no hold: if its process died here, the member's
    /// next run could never release the hold.
    pub is_own: bool,
}

impl WrittenBatch {
    /// Answers for each member, or `None` if the guard has stopped a step. A member that an earlier call
    /// has offered is a conflict.
    pub async fn store(
        mut self,
        client: &Client,
        submission: Submission<'_>,
        guard: Option<Guard>,
    ) -> Result<Option<Vec<Stored>>> {
        let (backend, members) = (client.backend()?, std::mem::take(&mut self.members));
        let mut is_whole = true;
        let grow = async |members: Vec<NewJob>| {
            let mut stored = Vec::new();
            match self.grow(&*backend.store, &members, guard, &mut stored).await {
                Ok(is_admitted) => is_whole = is_admitted,
                Err(error) if stored.is_empty() => return Err(error),
                Err(error) => {
                    let (id, stored, total) = (self.id.clone(), stored.len(), members.len());
                    return Err(Error::PartialBatch { id, stored, total, cause: Box::new(error) });
                }
            }
            Ok(stored)
        };
        let stored = submission.store(members, grow).await?;
        if let Some(observer) = &backend.observer {
            observer.batch_changed(&self.id).await?;
        }
        Ok(is_whole.then_some(stored))
    }

    /// Answers whether the guard has admitted every step.
    async fn grow(
        &self,
        store: &dyn Store,
        members: &[NewJob],
        guard: Option<Guard>,
        stored: &mut Vec<Stored>,
    ) -> Result<bool> {
        let (id, total, mut refused) = (&self.id, members.len(), 0);
        let (mut opening, is_resumable) =
            (self.opening.clone(), self.has_chosen_id || guard.is_some());
        let size = |jobs: &[NewJob]| jobs.iter().map(|job| job.payload.len()).sum::<usize>();
        let mut bytes_left = size(members);
        loop {
            let offset = stored.len();
            let jobs = next_page(&mut members[offset..].iter().cloned(), |job| job.payload.len());
            let is_held = |offered| i32::from(0 < offered && offered < total && !self.is_own);
            let holds = is_held(offset + jobs.len()) - is_held(offset);
            let resumable = is_resumable.then(|| Resumable { offset, total, guard: guard.clone() });
            bytes_left -= size(&jobs);
            let step = BatchStep {
                opening: opening.take(),
                holds,
                jobs,
                bytes_to_come: bytes_left,
                resumable,
            };
            match store.grow_batch(id, step).await? {
                Grown::Yes(answers) => {
                    refused +=
                        answers.iter().filter(|it| matches!(it, Stored::Conflict(_))).count();
                    stored.extend(answers);
                }
                Grown::At(offered) => {
                    let (earlier, rest) = members.split_at(offered.min(total));
                    stored.truncate(offered);
                    stored.extend(
                        earlier[stored.len()..].iter().map(|job| Stored::Conflict(job.jid.clone())),
                    );
                    bytes_left = size(rest);
                }
                Grown::Overtaken => return Ok(false),
                Grown::Unknown => return Err(Error::UnknownBatch { id: id.clone() }),
                Grown::Ended => {
                    return Err(Error::input(format!(
                        "batch {id} has ended, so it takes no more members; \
                         add them from a running member, or make a new batch"
                    )));
                }
                Grown::OtherTotal(first) => {
                    return Err(Error::input(format!(
                        "batch {id} was made with {first} members, and now its `id` is given with \
                         {total}; list the same members, or choose another id"
                    )));
                }
            }
            if stored.len() >= total {
                self.warn_of(refused);
                return Ok(true);
            }
        }
    }

    /// A batch that is made twice without an id would otherwise fire its callbacks early without a word.
    fn warn_of(&self, refused: usize) {
        if refused > 0 && self.opening.is_some() && !self.has_chosen_id {
            tracing::warn!(
                event = "batch_members_refused",
                batch = self.id,
                refused,
                "members of a batch are refused as duplicates, so its callbacks won't wait for them; \
                 if the batch may be made twice, give it an `id`"
            );
        }
    }
}
