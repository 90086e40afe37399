//! [`Changes`] in memory.

use async_trait::async_trait;
#[cfg(any(feature = "web", test))]
use {crate::Result, std::time::Duration};

use crate::store::Changes;
use crate::store::backend::memory::MemoryStore;

#[async_trait]
impl Changes for MemoryStore {
    #[cfg(any(feature = "web", test))]
    async fn note_change(
        &self,
        id: &str,
        text: &str,
        kept_for: Duration,
        only_if_new: bool,
    ) -> Result<bool> {
        let state = &mut *self.step().await;
        let may_write = !only_if_new || state.changes.get(id).is_none();
        if may_write {
            state.changes.insert(id.to_owned(), text.to_owned(), state.now.plus(kept_for));
        }
        Ok(may_write)
    }

    #[cfg(any(feature = "web", test))]
    async fn change(&self, id: &str) -> Result<Option<String>> {
        Ok(self.step().await.changes.get(id).cloned())
    }
}
