//! `locks` and `unlock`.

use serde_json::json;

use super::list::Length;
use super::table::Column::Text;
use super::table::Table;
use super::{Context, Result, select, text};
use crate::api::UniqueLock;

#[derive(Debug, clap::Args)]
pub(super) struct ListArgs {
    /// Only those whose token, or whose holder's jid, contains this
    #[arg(value_parser = select::word)]
    text: Option<String>,
    #[command(flatten)]
    length: Length,
}

impl ListArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (api, limit) = (cx.api().await?, self.length.limit(cx));
        let locks = api.locks(&self.text.unwrap_or_default(), limit.saturating_add(1)).await?;
        let columns = [Text("TOKEN", usize::MAX), Text("HOLDER", 60), Text("EXPIRES", 20)];
        let (mut table, mut records) = (Table::new(columns), Vec::new());
        for UniqueLock { token, jid, expires_at } in locks.iter().take(limit) {
            table.row([
                token,
                jid,
                &expires_at.map_or_else(|| "with its job".into(), text::relative),
            ]);
            records.push(json!({ "expires_at": expires_at.map(text::timestamp), "jid": jid, "token": token }));
        }
        cx.out
            .report(&records, &if locks.is_empty() { "No locks.".into() } else { table.take() })?;
        Length::note_rest(locks.len() > limit);
        Ok(())
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct UnlockArgs {
    /// The lock's token
    #[arg(value_parser = select::exact)]
    token: String,
}

impl UnlockArgs {
    pub async fn run(self, cx: &mut Context) -> Result {
        if !cx.api().await?.release_lock(&self.token).await? {
            return Err(
                format!("no lock has the token {:?}; `locks` lists them", self.token).into()
            );
        }
        cx.out.report(&json!({ "released": 1 }), "Released the lock.")
    }
}
