//! Holds one job in a lane of its own, as a worker would.

use std::sync::Arc;

use bytes::Bytes;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::Result;
use crate::api::{Location, StoredJob};
use crate::run::{Holder, Reply};
use crate::store::{
    Destination, End, Entry, Exchange, Exchanged, Fate, Fence, Lane, Moved, Note, Noted,
};
use crate::store::{Owner, Place, Store, Tally};
use crate::wire::{Route, Timestamp, new_boot_id};

/// The job is in slot 0.
pub(super) struct Seat<'a> {
    store: &'a dyn Store,
    lane: Lane,
    exchanges: u64,
}

impl<'a> Seat<'a> {
    /// Takes one particular job, unless someone else has, or it waits behind another of its sequence.
    pub async fn take(
        store: &'a dyn Store,
        job: &StoredJob,
        payload: &Bytes,
        queue: &Arc<str>,
    ) -> Result<Option<Self>> {
        // A job joins its sequence on its way through the queue. A short delay may have run out already.
        let entry = || Entry { payload: payload.clone(), position: 0, time: None };
        let set = match job.location() {
            Location::Retries => Place::Retry,
            Location::Resting => Place::Resting,
            _ => Place::Scheduled,
        };
        store
            .transfer(&set, &[(entry(), Destination::Queue(queue.to_string(), End::Front).into())])
            .await?;

        let lists = Place::Queue(queue.to_string()).homes_of(Route::of(payload).as_ref());
        let Some(list) = lists.last() else { return Ok(None) };
        if store.transfer(list, &[(entry(), Destination::Handed.into())]).await? != [Moved::Yes] {
            return Ok(None);
        }
        let id: Arc<str> = new_boot_id("test").into();
        store.join(&Owner::unwatched(Arc::clone(&id))).await?;
        let lane = Lane { owner: id, number: 0, queue: Arc::clone(queue) };
        store.restore(&lane, &[(0, payload.clone())], 1).await?;
        Ok(Some(Self { store, lane, exchanges: 0 }))
    }

    fn next_exchange(&mut self) -> Exchange {
        self.exchanges += 1;
        Exchange::new(self.lane.clone(), self.exchanges)
    }

    pub async fn write(&mut self, note: Note) -> Result<Option<(Noted, Timestamp)>> {
        let exchange = Exchange { notes: vec![note], ..self.next_exchange() };
        Ok(match self.store.exchange(&exchange).await? {
            Exchanged::Done(mut fetched) => {
                fetched.answers.pop().map(|answer| (answer, fetched.time))
            }
            Exchanged::Lost | Exchanged::Fenced => None,
        })
    }

    pub async fn leave(mut self, fate: Fate, tally: Tally) -> Result<()> {
        let exchange = Exchange { fates: vec![(0, fate)], tally, ..self.next_exchange() };
        self.store.exchange(&exchange).await?;
        self.store.fence(&self.lane.owner, Fence::Leaving).await?;
        self.store.settle(&self.lane.id(), &[]).await.map(drop)
    }
}

/// How a run's notes reach its driver.
#[derive(Debug)]
pub(super) struct Courier(pub mpsc::UnboundedSender<(Note, Reply)>, pub Handle);

impl Holder for Courier {
    fn send(&self, _key: usize, note: Note, reply: Reply) {
        _ = self.0.send((note, reply));
    }

    fn runtime(&self) -> &Handle {
        &self.1
    }
}
