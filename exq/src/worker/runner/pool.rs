//! Shares a pool's slots among its queues.
//!
//! Each free slot is for the first queue that wants it: by the listed order in a strict pool, and in a
//! weighted one by which queue has started the fewest jobs for its weight. No slot is set aside. A
//! queue that asks works out which of the free slots would be its own, and leaves the rest.

use super::QueueId;
use crate::Pool;

/// What a start costs a queue of weight 1.
const STRIDE: u128 = 1 << 40;

pub(super) struct PoolRoom {
    size: usize,
    members: Vec<Member>,
}

struct Member {
    queue: QueueId,
    /// What each start adds to `used`. In a strict pool it is 0, so the order alone decides.
    stride: u128,
    used: u128,
    need: Need,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Need {
    /// The jobs that a queue holds or has asked for.
    pub load: usize,
    /// How many more it would fetch, or 0 if it is not known to have any.
    pub appetite: usize,
}

impl PoolRoom {
    pub fn new(pool: &Pool, id_of: impl Fn(&str) -> QueueId) -> Self {
        let member = |(name, weight): &(String, u32)| Member {
            queue: id_of(name),
            stride: if pool.is_strict { 0 } else { STRIDE / u128::from((*weight).max(1)) },
            used: 0,
            need: Need::default(),
        };
        Self { size: pool.concurrency.get(), members: pool.queues.iter().map(member).collect() }
    }

    /// How many of the free slots are for this queue, which has this need.
    pub fn share(&mut self, queue: QueueId, need: Need) -> usize {
        let is_shared = need.appetite > 0 && self.size < usize::MAX;
        let Some(own) = self.index_of(queue).filter(|_| is_shared) else { return need.appetite };
        let before = std::mem::replace(&mut self.members[own].need, need);
        let free = self.free();
        let mut wants: Vec<_> = self.members.iter().map(|it| (it.used, it.need.appetite)).collect();
        // The change is told to the others by `note`.
        self.members[own].need = before;

        let least = wants.iter().filter(|(_, appetite)| *appetite > 0).map(|(used, _)| *used).min();
        let is_idle: Vec<_> = wants.iter().map(|(_, appetite)| *appetite == 0).collect();

        for _ in 0..free {
            let hungry = wants.iter_mut().zip(&self.members).filter(|((_, left), _)| *left > 0);
            let Some(((used, left), member)) = hungry.min_by_key(|((used, _), _)| *used) else {
                break;
            };
            (*used, *left) = (*used + member.stride, *left - 1);
            if wants[own].1 == 0 {
                break;
            }
        }
        let share = need.appetite - wants[own].1;
        // A queue saves up no starts while the others get slots that it doesn't want.
        for (member, _) in
            self.members.iter_mut().zip(is_idle).filter(|(_, is_idle)| *is_idle && share > 0)
        {
            member.used = member.used.max(least.unwrap_or(0));
        }
        share
    }

    /// Counts the jobs that a queue has asked for.
    pub fn charge(&mut self, queue: QueueId, jobs: usize) {
        let own = self.members.iter_mut().filter(|member| member.queue == queue);
        own.for_each(|member| member.used += member.stride * jobs as u128);
    }

    /// Takes back those that did not come.
    pub fn refund(&mut self, queue: QueueId, jobs: usize) {
        let own = self.members.iter_mut().filter(|member| member.queue == queue);
        own.for_each(|it| it.used = it.used.saturating_sub(it.stride * jobs as u128));
    }

    /// Notes a queue's need. Gives the other queues that should ask again.
    pub fn note(&mut self, queue: QueueId, need: Need) -> Vec<QueueId> {
        let Some(own) = self.index_of(queue) else { return Vec::new() };
        if std::mem::replace(&mut self.members[own].need, need) == need || self.free() == 0 {
            return Vec::new();
        }
        let others = self.members.iter().filter(|it| it.queue != queue && it.need.appetite > 0);
        others.map(|member| member.queue).collect()
    }

    fn free(&self) -> usize {
        self.size.saturating_sub(self.members.iter().map(|member| member.need.load).sum())
    }

    fn index_of(&self, queue: QueueId) -> Option<usize> {
        self.members.iter().position(|member| member.queue == queue)
    }
}
