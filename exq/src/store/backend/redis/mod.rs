//! The store on Redis: one Lua script a transition. Only the store names the `redis` crate.

mod abridge;
mod batcher;
mod connection;
mod keys;
mod packing;
mod queries;
mod script;
mod server;

use std::sync::Arc;

pub(crate) use abridge::{ABRIDGE, MaybeAbridged};
use batcher::Batcher;
#[cfg(feature = "cli")]
pub(crate) use connection::Verification;
pub(crate) use connection::{PerRuntime, Tracker, Tracking};
pub(crate) use packing::MOST_ARGUMENTS;
pub(crate) use queries::PIPELINE;
pub(crate) use script::{COUNTS, Call, FORMAT, Library, PAGES, Script, UPGRADE};
pub(crate) use server::{BLOCK, Blocking, Server, Side};

use crate::Result;
use crate::clock::Clock;
use crate::config::Settings;
use crate::store::backups::redis::BackupSearch;
use crate::store::queue::lookout::Lookouts;

pub(crate) struct RedisStore {
    pub server: Arc<Server>,
    pub batcher: Batcher,
    pub backup_search: BackupSearch,
    pub lookouts: Lookouts,
}

impl RedisStore {
    pub fn new(settings: &Settings, clock: Clock) -> Result<Self> {
        let server = Arc::new(Server::new(settings, clock)?);
        Ok(Self {
            batcher: Batcher::new(Arc::clone(&server)),
            server,
            backup_search: BackupSearch::default(),
            lookouts: Lookouts::new(),
        })
    }

    /// Begins a call of a script. The caller adds `ARGV`.
    pub fn call(&self, script: &'static Script) -> Call<'_> {
        Call::new(&self.server, script, &[])
    }
}
