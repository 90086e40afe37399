//! What clicks on the dashboard have done. Every process that serves it sees the same notes, so a
//! request that is sent twice is carried out once.

mod memory;
mod redis;
#[cfg(test)]
mod tests;

#[cfg(any(feature = "web", test))]
use {crate::Result, std::time::Duration};

use async_trait::async_trait;

#[async_trait]
pub(crate) trait Changes {
    /// Keeps a text for a while, even in a full store, and answers whether it did.
    #[cfg(any(feature = "web", test))]
    async fn note_change(
        &self,
        id: &str,
        text: &str,
        kept_for: Duration,
        only_if_new: bool,
    ) -> Result<bool>;

    #[cfg(any(feature = "web", test))]
    async fn change(&self, id: &str) -> Result<Option<String>>;
}
