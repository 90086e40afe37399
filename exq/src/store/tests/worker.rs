//! Stands for a worker, in the tests of what a fetch gives.

use std::collections::HashMap;

use bytes::Bytes;

use super::support::*;
use crate::Limit;
use crate::store::{
    Declaration, Exchange, Fate, Fetched, LONGEST_HOLD, Lane, Owner, Slot, Supply, Topic,
};

/// An owner with one lane on the queue `q`.
pub struct Worker {
    store: Subject,
    pub lane: Lane,
    exchanges: u64,
    pub held: Vec<Slot>,
    payloads: HashMap<Slot, Bytes>,
}

impl Worker {
    pub async fn join(store: &Subject, id: &str, limits: &[Limit]) -> Self {
        let declared =
            Declaration { topic: Topic::Limits("q".into()), json: Limit::encode(limits) };
        let declarations = Vec::from_iter((!limits.is_empty()).then_some(declared));
        store.join(&Owner { declarations, ..owner(id) }).await.unwrap();
        assert!(store.restore(&lane(id, 1), &[], 1).await.unwrap());
        Self {
            store: store.clone(),
            lane: lane(id, 1),
            exchanges: 0,
            held: Vec::new(),
            payloads: HashMap::new(),
        }
    }

    /// An exchange that finishes so many jobs, and asks for so many.
    pub fn next(&mut self, finish: usize, want: usize) -> Exchange {
        self.exchanges += 1;
        let spare = (0..).filter(|slot| !self.held.contains(slot)).take(want).collect();
        let done: Vec<_> = self.held.drain(..finish).collect();
        let routes = routes(done.iter().map(|slot| &self.payloads[slot]));
        Exchange { done, routes, spare, want, ..exchange(&self.lane, self.exchanges) }
    }

    pub async fn send(&mut self, exchange: &Exchange) -> Fetched {
        let fetched = self.store.fetch(exchange).await;
        self.held.extend(exchange.offered().take(fetched.jobs.len()));
        self.payloads.extend(exchange.offered().zip(fetched.jobs.iter().cloned()));
        fetched
    }

    pub async fn swap(&mut self, finish: usize, want: usize) -> (Vec<Bytes>, Supply) {
        let exchange = self.next(finish, want);
        let Fetched { jobs, supply, problem, .. } = self.send(&exchange).await;
        assert_eq!(problem, None);
        (jobs, supply)
    }

    /// Gives the oldest job that it holds a fate, and asks for so many.
    pub async fn end(&mut self, fate: impl Into<Fate>, want: usize) -> Fetched {
        let exchange = self.next(0, want);
        let fates = vec![(self.held.remove(0), fate.into())];
        self.send(&Exchange { fates, ..exchange }).await
    }

    /// Asks for a job until it gets one.
    pub async fn persist(&mut self) -> Bytes {
        loop {
            match self.swap(0, 1).await {
                (_, Supply::Limited(wait)) => tokio::time::sleep(wait.min(LONGEST_HOLD / 10)).await,
                (mut jobs, _) => return jobs.remove(0),
            }
        }
    }

    pub async fn is_woken(&self) {
        assert_eq!(soon(self.store.inbox(&self.lane.owner).next()).await.unwrap(), "WAKE:q");
    }
}
