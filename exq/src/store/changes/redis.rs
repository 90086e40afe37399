//! [`Changes`] on Redis.

use async_trait::async_trait;
#[cfg(any(feature = "web", test))]
use {crate::Result, crate::store::backend::redis::Script, redis::Cmd, std::time::Duration};

use crate::store::Changes;
use crate::store::backend::redis::RedisStore;

#[async_trait]
impl Changes for RedisStore {
    #[cfg(any(feature = "web", test))]
    async fn note_change(
        &self,
        id: &str,
        text: &str,
        kept_for: Duration,
        only_if_new: bool,
    ) -> Result<bool> {
        static NOTE: Script = Script::writing(include_str!("note.lua"), &[]);

        self.call(&NOTE).arg(id).arg(text).arg(kept_for.as_millis()).arg(only_if_new).run().await
    }

    #[cfg(any(feature = "web", test))]
    async fn change(&self, id: &str) -> Result<Option<String>> {
        self.server.query(&Cmd::get(self.server.keys.change(id))).await
    }
}
